project:
  type: website
  output-dir: _docs

format:
  html:
    theme: [cosmo, theme.scss]
    toc: true
    html-math-method: mathml
    code-overflow: wrap
    grid: { body-width: 960px, margin-width: 200px }

website:
  title: fairexplain
  search: false
  page-navigation: true
  sidebar:
    style: docked
    collapse-level: 1
    contents:
      - index.ipynb
      - section: Tutorials
        contents:
          - guide/01_audit.ipynb
          - guide/08_measure.ipynb
          - guide/09_attribute.ipynb
          - guide/02_rerank.ipynb
          - guide/02_serve.ipynb
          - guide/03_explain.ipynb
          - guide/04_rerun.ipynb
          - guide/05_method.ipynb
          - guide/06_recipes.ipynb
          - guide/07_extend.ipynb
      - section: Reference
        contents:
          - guide/10_commands.ipynb
          - guide/09_measures.ipynb
          - guide/11_formats.ipynb
          - guide/12_settings.ipynb
          - guide/13_limits.ipynb
          - guide/16_architecture.ipynb
      - section: Results
        contents:
          - guide/14_acfr.ipynb
          - guide/14_configre.ipynb
          - guide/14_findings.ipynb
          - guide/15_departures.ipynb
      - { section: Data, contents: "data/*.ipynb" }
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
      - registry.ipynb
