project:
  type: website
  output-dir: _docs
  render: ["*.ipynb", "!experiments/"]
  post-render: python ../tools/finish_site.py

format:
  html:
    theme: [cosmo, theme.scss]
    css: maths.css
    toc: true
    html-math-method: mathml
    code-overflow: wrap
    tbl-colwidths: false
    grid: { sidebar-width: 290px, body-width: 900px, margin-width: 200px }

website:
  title: fairexplain
  search: { location: navbar, type: textbox }
  bread-crumbs: false
  page-navigation: true
  navbar:
    background: light
    left:
      - { text: Tutorials, href: tutorials/01_first.ipynb }
      - { text: Reference, href: reference/01_api.ipynb }
      - { text: Methods, href: methods/01_acfr.ipynb }
      - { text: Results, href: results/01_acfr.ipynb }
      - { text: Source, href: architecture.ipynb }
  sidebar:
    - title: Tutorials
      style: docked
      contents: "tutorials/*.ipynb"

    - title: Reference
      style: docked
      contents:
        - section: Python
          contents:
            - reference/01_api.ipynb
            - reference/02_measure.ipynb
            - reference/03_attribute.ipynb
            - reference/04_rerank.ipynb
            - reference/05_audit.ipynb
            - reference/06_explain.ipynb
            - reference/07_data.ipynb
            - reference/08_models.ipynb
            - reference/09_extending.ipynb
            - reference/10_research.ipynb
        - section: Commands, measures and files
          contents:
            - reference/20_commands.ipynb
            - reference/21_measures.ipynb
            - reference/22_formats.ipynb
            - reference/23_settings.ipynb
            - reference/24_limits.ipynb

    - title: Methods
      style: docked
      contents: "methods/*.ipynb"

    - title: Results
      style: docked
      contents:
        - { section: In brief, contents: "results/*.ipynb" }
        - section: Benchmarks
          contents:
            - { text: Against peers, href: reports/benchmarks.html }
            - { text: Re-ranking and serving, href: reports/reranking.html }
            - { text: Attribution and repair, href: reports/tracing-speed.html }
            - { text: Audits, href: reports/audit-speed.html }
        - section: Reports on ACFR
          contents:
            - { text: "Toys, authors' model", href: reports/acfr/toys-authors.html }
            - { text: "Beauty, authors' model", href: reports/acfr/beauty-authors.html }
            - { text: "MovieLens 100K, authors' model", href: reports/acfr/ml-100k-authors.html }
            - { text: "Toys, SVD++", href: reports/acfr/toys.html }
            - { text: "Beauty, SVD++", href: reports/acfr/beauty.html }
            - { text: "MovieLens 100K, SVD++", href: reports/acfr/ml-100k.html }
            - { text: The head of MovieLens 25M, href: reports/acfr/ml-25m.html }
            - { text: Synthetic data in its shape, href: reports/acfr/synthetic-25m.html }
        - section: Reports on CONFIGRE
          contents:
            - { text: Movies, href: reports/configre/movies.html }
            - { text: AMBAR, href: reports/configre/ambar.html }
        - section: Reports on refit
          contents:
            - { text: Toys, href: reports/refit/toys.html }
            - { text: Beauty, href: reports/refit/beauty.html }
            - { text: MovieLens 100K, href: reports/refit/ml-100k.html }
            - { text: MovieLens 1M, href: reports/refit/ml-1m.html }
        - section: Reports on attribution
          contents:
            - { text: Beauty, href: reports/tracing/beauty.html }
            - { text: Last.fm, href: reports/tracing/lastfm-2k.html }
            - { text: MovieLens 100K, href: reports/tracing/ml-100k.html }
            - { text: MovieLens 1M, href: reports/tracing/movies.html }
            - { text: Steam, href: reports/tracing/steam.html }

    - title: Source
      style: docked
      collapse-level: 1
      contents:
        - architecture.ipynb
        - { section: Data, contents: "data/*.ipynb" }
        - registry.ipynb
        - { section: Files, contents: "io/*.ipynb" }
        - { section: Models, contents: "models/*.ipynb" }
        - { section: Measures, contents: "measures/*.ipynb" }
        - { section: Tracing lists, contents: "tracing/*.ipynb" }
        - { section: Explaining ratings, contents: "attribution/*.ipynb" }
        - { section: Rules, contents: "rules/*.ipynb" }
        - { section: Re-rankers, contents: "rerankers/*.ipynb" }
        - { section: Serving, contents: "serving/*.ipynb" }
        - { section: The two papers, contents: "papers/*.ipynb" }
        - { section: Reports, contents: "report/*.ipynb" }
        - { section: Commands, contents: "commands/*.ipynb" }
        - { section: Computing an audit, contents: "auditing/*.ipynb" }
        - { section: Wording an audit, contents: "findings/*.ipynb" }
        - { section: Reproductions, contents: "reproductions/*.ipynb" }
        - { section: The command line, contents: ["terminal/*.ipynb", cli.ipynb] }
