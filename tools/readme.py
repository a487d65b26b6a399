"""Write README.md from nbs/index.ipynb, with its links pointing into the checkout."""

import re
from pathlib import Path

import nbformat
from nbformat import NotebookNode

NOTICE = "<!-- Made from nbs/index.ipynb by `make export`. -->"
LINK_WITHIN_NBS = re.compile(r"\]\((?!https?:|#|reports/)")  # the start of such a link's address
PICTURE = "readme.svg"
DESCRIPTION = "Countries' shares of the clicks, of the top tens, and after re-ranking"


def saved_picture(cell: NotebookNode) -> str:
    """Markdown cannot hold the page's one plot, so it gets a file beside the notebook."""
    plot = cell.outputs[0].data
    Path("nbs", PICTURE).write_text(plot["image/svg+xml"], encoding="utf-8")
    return f"![{DESCRIPTION}]({PICTURE})"


def as_markdown(cell: NotebookNode) -> str:
    if cell.cell_type == "markdown":
        return cell.source
    if cell.source.startswith("#| echo: false"):
        return saved_picture(cell)
    return f"```python\n{cell.source}\n```"


def main() -> None:
    cells = nbformat.read("nbs/index.ipynb", as_version=4).cells
    text = LINK_WITHIN_NBS.sub("](nbs/", "\n\n".join(map(as_markdown, cells)))
    Path("README.md").write_text(f"{NOTICE}\n\n{text}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
