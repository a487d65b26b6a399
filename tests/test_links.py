"""The notebooks' links lead to files. `make test-site` checks anchors too, once the site is built."""

import json
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
NOTEBOOKS = ROOT / "nbs"
LINK = re.compile(r"\]\(([^)#:\s]+)[)#]")


def prose_of(notebook):
    cells = json.loads(notebook.read_bytes())["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")


def is_in_the_site(target):
    "The site has the reports beside the notebooks, and lacks the experiments."
    place = target.resolve().relative_to(NOTEBOOKS.resolve())
    home = ROOT if place.parts[0] == "reports" else NOTEBOOKS
    return place.parts[0] != "experiments" and (home / place).exists()


def test_every_link_leads_to_a_file():
    pages = [
        page for page in [*NOTEBOOKS.glob("*.ipynb"), *NOTEBOOKS.glob("*/*.ipynb")] if "experiments" not in page.parts
    ]
    links = [(page, link) for page in pages for link in LINK.findall(prose_of(page))]
    assert len(links) > 100
    assert [(page.name, link) for page, link in links if not is_in_the_site(page.parent / link)] == []


def test_the_index_of_reports_links_to_their_verdicts():
    reports = ROOT / "reports"
    verdicts = re.findall(r"\]\((.*?\.html)#(verdict-\d+)\)", (reports / "README.md").read_text(encoding="utf-8"))
    assert len(verdicts) > 50
    for page, anchor in verdicts:
        assert f'id="{anchor}"' in (reports / page).read_text(encoding="utf-8")


def test_each_summary_shows_the_verdicts_that_its_reports_hold_now():
    for page in ("01_acfr", "02_configre"):
        cells = json.loads((NOTEBOOKS / f"results/{page}.ipynb").read_bytes())["cells"]
        shown = "".join("".join(output["data"]["text/html"]) for cell in cells for output in cell.get("outputs", []))
        cited = re.findall(r'<td>([^<]*)<br><a href="../(.*?).html#(.*?)">(.*?)</a>', shown)
        assert len(cited) > 20
        for ours, report, anchor, verdict in cited:
            rows = json.loads((ROOT / f"{report}.json").read_bytes())["verdicts"]
            assert (anchor, verdict, ours) in [(row["anchor"], row["verdict"], row["ours"]) for row in rows]
