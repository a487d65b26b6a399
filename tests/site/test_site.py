"""The built site with its reports, served from this machine and opened in Chromium. `make test-site` runs this."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect, sync_playwright

SITE = Path(__file__).parents[2] / "_docs"
PAGES = sorted(page.relative_to(SITE).as_posix() for page in SITE.rglob("*.html"))
PHONE, DESKTOP = {"width": 375, "height": 740}, {"width": 1280, "height": 900}
FOR_READERS = ("index", "tutorials/", "reference/", "methods/", "results/")

# What is wrong with the page as it is laid out now.
FAULTS = """(mustFit) => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const isShown = (node) => node.checkVisibility();
  const overflows = (node) => node.scrollWidth > node.clientWidth + 2;
  const name = (node) => `${node.tagName}: ${node.textContent.trim().slice(0, 40)}`;
  const edge = document.documentElement.clientWidth;
  const canScroll = (node) => node && (getComputedStyle(node).overflowX == "auto" || canScroll(node.parentElement));
  const isCutOff = (node) => node.getBoundingClientRect().right > edge + 1 && !canScroll(node.parentElement);
  return [
    ...(overflows(document.documentElement) ? ["the page scrolls sideways"] : []),
    ...all("img").filter((image) => !image.naturalWidth).map((image) => `not drawn: ${image.src}`),
    ...all("span.math").filter((formula) => !formula.querySelector("math")).map((each) => `left as TeX: ${name(each)}`),
    ...all("table, math, img, svg").filter(isShown).filter(isCutOff).map((each) => `cut off: ${name(each)}`),
    ...(mustFit ? all(mustFit) : []).filter(overflows).map((each) => `too wide: ${name(each)}`),
  ];
}"""


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def address():
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=SITE)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def tab(address):
    "A browser tab that is offline, but for the site."
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(base_url=address)
        tab.route(lambda url: not url.startswith(address), lambda route: route.abort())
        yield tab


def test_links_land_on_their_targets_and_nothing_needs_the_network():
    ids, links = {}, []
    for page in PAGES:
        tags = BeautifulSoup((SITE / page).read_bytes(), "html.parser").find_all()
        ids[SITE / page] = {tag.get("id") for tag in tags}
        links += [(SITE / page, tag.name, urlsplit(tag.get("href") or tag.get("src") or "")) for tag in tags]

    def lands(page, url):
        target = (page.parent / unquote(url.path)).resolve() if url.path else page
        return target.exists() and (not url.fragment or unquote(url.fragment) in ids[target])

    assert len(PAGES) > 150
    assert {(page.name, url.geturl()) for page, tag, url in links if url.netloc and tag != "a"} == set()
    assert {(page.name, url.geturl()) for page, _, url in links if not url.scheme and not lands(page, url)} == set()


def test_the_navigation_has_every_report():
    sidebar = BeautifulSoup((SITE / "results/acfr.html").read_bytes(), "html.parser").select("#quarto-sidebar a[href]")
    reports = {page for page in PAGES if page.startswith("reports/") and "sample" not in page}
    assert reports - {link["href"].removeprefix("../") for link in sidebar} == set()


@pytest.mark.parametrize("size", [PHONE, DESKTOP], ids=["phone", "desktop"])
@pytest.mark.parametrize(
    ("word", "target"),
    [("rerank", "reference/rerank.html"), ("min_agreement", "reference/attribute.html"), ("ACFR", "methods/acfr.html")],
)
def test_search_finds(tab, size, word, target):
    tab.set_viewport_size(size)
    tab.goto("index.html")
    if size is PHONE:  # where the box is behind a button
        tab.locator("#quarto-search button").click()
    tab.locator(".aa-Input").fill(word)
    results = tab.locator(".aa-Item a.search-result-link")
    expect(results.first).to_be_visible()

    first_few = [link.get_attribute("href") for link in results.all()[:6]]
    place = next((place for place, link in enumerate(first_few) if target in link), None)
    assert place is not None, first_few
    results.nth(place).click()
    tab.wait_for_url(f"**/{target}*")


def test_formulas_have_the_sites_own_font(tab):
    tab.goto("methods/acfr.html")
    assert tab.evaluate("""document.fonts.load('1em "Site Maths"').then((fonts) => fonts.length)""") == 1


@pytest.mark.parametrize("page", PAGES)
def test_a_page_fits_at_both_widths(tab, page):
    "A wide table or formula may scroll by itself on a phone, except that the chapters' formulas fit there too."
    tab.set_viewport_size(DESKTOP)
    tab.goto(page)
    tab.evaluate("document.fonts.ready")
    tables = ", table, .cell-output-display > div" if page.startswith(FOR_READERS) else ""
    assert tab.evaluate(FAULTS, f"math[display=block]{tables}") == []

    tab.set_viewport_size(PHONE)
    assert tab.evaluate(FAULTS, "math[display=block]" if page.startswith("methods/") else None) == []
