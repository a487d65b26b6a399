"""Build the site from nbs/ into _docs/, with Quarto.

nbdev's own build puts a generated signature between each formula and its code. Here an algorithm (`#| exports`) stands
directly under its formula, and plumbing (`#| export`) is folded away under the names that it defines.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
from nbformat import NotebookNode

WORKING_COPY = Path("_proc")
SITE = Path("_docs")
OPENING = re.compile(r"# (?P<title>.*)\n\n> (?P<question>.*)")  # the first cell of every notebook
DEFINED_NAME = re.compile(r"^(?:def |class )?(\w+)(?:\(| =|: \w+ =|:$)", re.MULTILINE)
WIDGET_SCRIPT = re.compile(r'<script src="https://[^>]*></script>|<script[^>]*>define\(.jquery.*?</script>')


def front_matter(first_cell: NotebookNode) -> NotebookNode:
    """A notebook's title and question, in the form that Quarto reads."""
    opening = OPENING.fullmatch(first_cell.source.strip())
    title = json.dumps(opening["title"])
    subtitle = json.dumps(opening["question"])
    return nbformat.v4.new_raw_cell(f"---\ntitle: {title}\nsubtitle: {subtitle}\n---")


def folded(code: str, names: list[str]) -> str:
    """Code that opens at a click on the public names that it defines."""
    public = [name for name in names if not name.startswith("_")]
    summary = ", ".join(public) or "helpers"
    return f"#| code-fold: true\n#| code-summary: {json.dumps(summary)}\n{code}"


def as_shown(source: str) -> str | None:
    """A cell's source as the site shows it, or None if the cell is left out."""
    directive, _, code = source.partition("\n")
    names = DEFINED_NAME.findall(code)
    if directive == "#| exports":
        return code
    if directive == "#| export" and names:
        return folded(code, names)
    if directive.startswith(("#| export", "#| hide", "#| default_exp")):
        return None
    return source


def rewrite_for_quarto(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    first, *rest = notebook.cells
    notebook.cells = [front_matter(first)]
    for cell in rest:
        source = as_shown(cell.source)
        if source is not None:
            cell.source = source
            notebook.cells.append(cell)
    nbformat.write(notebook, path)


def remove_widget_scripts(page: Path) -> None:
    """Quarto links scripts for Jupyter widgets. No page uses them, and they would need the network."""
    text = page.read_text(encoding="utf-8")
    page.write_text(WIDGET_SCRIPT.sub("", text), encoding="utf-8")


def main() -> None:
    if not shutil.which("quarto"):
        sys.exit("The site needs Quarto: https://quarto.org/docs/get-started/")
    for folder in (WORKING_COPY, SITE):
        shutil.rmtree(folder, ignore_errors=True)

    shutil.copytree("nbs", WORKING_COPY, ignore=shutil.ignore_patterns("experiments", ".*"))
    for path in WORKING_COPY.rglob("*.ipynb"):
        rewrite_for_quarto(path)
    subprocess.run(["quarto", "render", "--quiet"], cwd=WORKING_COPY, check=True)

    shutil.move(WORKING_COPY / "_docs", SITE)
    shutil.copytree("reports", SITE / "reports", ignore=shutil.ignore_patterns(".*", "quick"))
    for page in SITE.rglob("*.html"):
        remove_widget_scripts(page)


if __name__ == "__main__":
    main()
