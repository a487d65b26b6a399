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


def for_quarto(path: Path) -> None:
    notebook = nbformat.read(path, 4)
    title, question = re.fullmatch(r"# (.*)\n\n> (.*)", notebook.cells[0].source.strip()).groups()
    cells = [nbformat.v4.new_raw_cell(f"---\ntitle: {json.dumps(title)}\nsubtitle: {json.dumps(question)}\n---")]
    for cell in notebook.cells[1:]:
        directive, _, code = cell.source.partition("\n")
        names = re.findall(r"^(?:def |class )?(\w+)(?:\(| =|: \w+ =|:$)", code, re.MULTILINE)
        if directive == "#| exports":
            cell.source = code
        elif directive == "#| export" and names:
            summary = ", ".join([name for name in names if name[0] != "_"] or ["helpers"])
            cell.source = f"#| code-fold: true\n#| code-summary: {json.dumps(summary)}\n{code}"
        elif directive.startswith(("#| export", "#| hide", "#| default_exp")):
            continue
        cells.append(cell)
    notebook.cells = cells
    nbformat.write(notebook, path)


if not shutil.which("quarto"):
    sys.exit("The site needs Quarto: https://quarto.org/docs/get-started/")
for folder in ("_proc", "_docs"):
    shutil.rmtree(folder, ignore_errors=True)
shutil.copytree("nbs", "_proc", ignore=shutil.ignore_patterns("experiments", ".*"))
for path in Path("_proc").rglob("*.ipynb"):
    for_quarto(path)
subprocess.run(["quarto", "render", "--quiet"], cwd="_proc", check=True)
shutil.move("_proc/_docs", "_docs")
shutil.copytree("reports", "_docs/reports", ignore=shutil.ignore_patterns(".*", "quick"))
for page in Path("_docs").rglob("*.html"):  # Quarto links scripts for Jupyter widgets, which no page uses
    text = page.read_text(encoding="utf-8")
    text = re.sub(r'<script src="https://[^>]*></script>|<script[^>]*>define\(.jquery.*?</script>', "", text)
    page.write_text(text, encoding="utf-8")
