"""Write README.md from nbs/index.ipynb, with its links pointing into the checkout."""

import re
from pathlib import Path

import nbformat

cells = nbformat.read("nbs/index.ipynb", 4).cells
parts = [cell.source if cell.cell_type == "markdown" else f"```python\n{cell.source}\n```" for cell in cells]
text = "\n\n".join(parts).replace("```\n\n```python\n", "\n")  # adjacent code cells make one block
text = re.sub(r"\]\((?!https?:|#|reports/)", "](nbs/", text)
Path("README.md").write_text(f"<!-- Made from nbs/index.ipynb by `make export`. -->\n\n{text}\n", encoding="utf-8")
