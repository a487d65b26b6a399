"""Write README.md from nbs/index.ipynb, with its links pointing into the checkout."""

import re
from pathlib import Path

import nbformat
from nbformat import NotebookNode

NOTICE = "<!-- Made from nbs/index.ipynb by `make export`. -->"
LINK_WITHIN_NBS = re.compile(r"\]\((?!https?:|#|reports/)")  # the start of such a link's address


def as_markdown(cell: NotebookNode) -> str:
    if cell.cell_type == "markdown":
        return cell.source
    return f"```python\n{cell.source}\n```"


def main() -> None:
    cells = nbformat.read("nbs/index.ipynb", as_version=4).cells
    text = "\n\n".join(map(as_markdown, cells))
    text = text.replace("```\n\n```python\n", "\n")  # adjacent code cells make one block
    text = LINK_WITHIN_NBS.sub("](nbs/", text)
    Path("README.md").write_text(f"{NOTICE}\n\n{text}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
