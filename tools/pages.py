"""How a source notebook becomes a page. nbdev calls `show_source` on each cell, as `pyproject.toml` tells it to.

Left to itself, nbdev puts a generated signature between each formula and its code. Here an algorithm (`#| exports`)
stands directly under its formula, and plumbing (`#| export`) is folded away under the names that it defines.
"""

import json
import re

from fastcore.nbio import NbCell

DEFINED_NAME = re.compile(r"^(?:def |class )?(\w+)(?:\(|\[| =|: \w+ =|:$)", re.MULTILINE)


def folded(code: str, names: list[str]) -> str:
    """Code that opens at a click on the public names that it defines."""
    public = [name for name in names if not name.startswith("_")]
    summary = ", ".join(public) or "helpers"
    return f"#| code-fold: true\n#| code-summary: {json.dumps(summary)}\n{code}"


def show_source(cell: NbCell) -> None:
    """Fold a cell of plumbing, and drop one that only imports or names the module."""
    if not cell.directives_.keys() & {"export", "default_exp"}:
        return
    names = DEFINED_NAME.findall(cell.source)
    cell.source = folded(cell.source, names) if names else None
