"""The API reference is complete, and says what the source says now. `nbdev-test --save nbs/reference` renews it."""

import inspect
import json
import re
from annotationlib import Format, get_annotations
from dataclasses import dataclass
from pathlib import Path

import pytest
import typer

import fairexplain as fx
from fairexplain.cli import app
from tools.reference import Undescribed, describe

NOTEBOOKS = Path(__file__).parents[1] / "nbs"
PAGES = sorted(NOTEBOOKS.glob("reference/[01]*.ipynb"))
IMPORT = re.compile(r"^(?:from|import) .*", re.MULTILINE)
ENTRY = re.compile(r"^describe\(([\w.]+).*", re.MULTILINE)


def cells_of(page):
    return [cell | {"source": "".join(cell["source"])} for cell in json.loads(page.read_bytes())["cells"]]


def text_of(page):
    return "\n".join(cell["source"] for cell in cells_of(page))


def described():
    return {entry[1].removeprefix("fx.") for page in PAGES for entry in ENTRY.finditer(text_of(page))}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_each_entry_is_whole_and_current_and_has_an_example(page):
    cells = [cell for cell in cells_of(page) if cell["cell_type"] == "code"]
    names = {}
    exec("\n".join(line for cell in cells for line in IMPORT.findall(cell["source"])), names)

    for cell, following in zip(cells, [*cells[1:], None]):
        if entry := ENTRY.search(cell["source"]):
            assert "".join(cell["outputs"][0]["data"]["text/markdown"]) == eval(entry[0], names).data
            assert following and not ENTRY.search(following["source"]), f"{entry[1]} has no example"


def test_every_name_of_the_package_has_an_entry():
    assert set(fx.__all__) - described() == set()


def test_the_overview_lists_every_entry():
    overview = text_of(PAGES[0])
    assert [name for name in described() if f"`{name}`" not in overview and f"## {name}" not in overview] == []


def test_what_the_functions_return_has_an_entry():
    functions = filter(inspect.isfunction, (getattr(fx, name) for name in fx.__all__))
    returned = {get_annotations(function, format=Format.STRING)["return"] for function in functions}
    assert returned - described() == {"pd.DataFrame", "list[Path]"}


def test_the_tutorials_import_only_what_is_public():
    pages = [NOTEBOOKS / "index.ipynb", *NOTEBOOKS.glob("tutorials/*.ipynb")]
    shown = [cell["source"] for page in pages for cell in cells_of(page) if "#| echo: false" not in cell["source"]]
    imports = re.findall(r"from fairexplain\S* import (.*)", "\n".join(shown))
    assert {name for line in imports for name in line.split(", ")} - described() == {"registry"}


def test_a_function_takes_its_commands_options_but_for_those_that_the_page_names():
    on_the_command_line_alone = set()
    for name, command in typer.main.get_command(app).commands.items():
        flags = {max(option.opts, key=len).lstrip("-").replace("-", "_") for option in command.params}
        keywords = set(inspect.signature(getattr(fx, name)).parameters)
        assert keywords <= flags
        on_the_command_line_alone |= flags - keywords

    page = text_of(NOTEBOOKS / "reference/20_commands.ipynb")
    assert [flag for flag in on_the_command_line_alone if f"`--{flag}`" not in page] == []


def half_described(
    first: int,  # has a comment
    second: int = 2,
) -> None:
    "One of its parameters has no comment."


def without_docstring() -> None:
    pass


@dataclass
class Result:
    "One of its fields has no comment."

    score: float  # has one
    count: int


@pytest.mark.parametrize(
    ("thing", "lack"), [(half_described, "second"), (without_docstring, "without_docstring"), (Result, "count")]
)
def test_a_missing_description_is_an_error(thing, lack):
    with pytest.raises(Undescribed, match=lack):
        describe(thing)
