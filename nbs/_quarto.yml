project:
  type: website
  output-dir: _docs
  render: ["**/*.ipynb", "!experiments/"]

format:
  html:
    theme: [cosmo, theme.scss]
    toc: true
    html-math-method: mathml
    code-overflow: wrap

website:
  title: fairexplain
  search: false
  page-navigation: true
  sidebar:
    style: docked
    collapse-level: 1
    contents:
      - index.ipynb
      - { section: Tutorials, contents: "guide/0*.ipynb" }
      - { section: Reference, contents: "guide/1*.ipynb" }
      - { section: Data, contents: "data/*.ipynb" }
      - { section: Models, contents: "models/*.ipynb" }
      - { section: Metrics, contents: "metrics/*.ipynb" }
      - { section: Explainers, contents: "explainers/*.ipynb" }
      - { section: Re-rankers, contents: "rerankers/*.ipynb" }
      - { section: Reports, contents: "report/*.ipynb" }
      - { section: Commands, contents: "commands/*.ipynb" }
      - { section: Experiments, contents: "papers/*.ipynb" }
      - cli.ipynb
