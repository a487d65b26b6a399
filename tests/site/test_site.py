"""The built site and the committed reports, opened in a real browser. Run `make docs` first."""

import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).parents[1]
SITE = ROOT / "_docs"
pytestmark = pytest.mark.skipif(not SITE.is_dir() or not shutil.which("chromium"), reason="needs the site and Chromium")

PROBE = """<body><script>
const pages = %s, frame = document.body.appendChild(document.createElement("iframe")), lines = [];
frame.onload = () => {
  const page = frame.contentDocument, all = (selector) => [...page.querySelectorAll(selector)];
  const drawn = (node) => node.getBoundingClientRect().width > 0;
  const counts = [all("img"), all("img").filter((i) => i.naturalWidth), all("math"), all("math").filter(drawn)];
  lines.push("PAGE " + counts.map((found) => found.length).join(" "));
  lines.length < pages.length ? (frame.src = pages[lines.length]) : (document.body.textContent = lines.join("\\n"));
};
frame.src = pages[0];
</script>"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.links, self.loads, self.ids, self.text = [], [], set(), path.read_text(encoding="utf-8")
        self.feed(self.text)

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        self.ids.add(found.get("id"))
        (self.links if tag == "a" else self.loads).extend(filter(None, [found.get("href"), found.get("src")]))


def test_links_lead_somewhere_and_nothing_needs_the_network():
    pages, broken = {path: Page(path) for path in SITE.rglob("*.html")}, []
    assert len(pages) > 60
    for path, page in pages.items():
        assert not [url for url in page.loads if urlsplit(url).netloc], path
        assert not re.search(r'<span class="math (inline|display)">\$', page.text), f"{path} has a formula left as TeX"
        for url in map(urlsplit, page.links + page.loads):
            target = (path.parent / unquote(url.path)).resolve() if url.path else path
            missing = url.fragment and target in pages and unquote(url.fragment) not in pages[target].ids
            if not url.scheme and (not target.exists() or missing):
                broken.append((path.name, url.geturl()))
    assert broken == []


def test_images_and_formulas_are_drawn(tmp_path):
    own = [page for page in SITE.rglob("*.html") if "reports" not in page.parts]
    drawn = [page for page in own if re.search("<img|<math", page.read_text())]
    pages = [SITE / "reports/configre/movies.html", *drawn]
    (tmp_path / "probe.html").write_text(PROBE % [page.as_uri() for page in pages])
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync allow-file-access-from-files virtual-time-budget=60000 dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    words = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    dom = subprocess.run(
        [*words, (tmp_path / "probe.html").as_uri()], capture_output=True, text=True, timeout=180
    ).stdout
    counts = [list(map(int, line.split())) for line in re.findall(r"PAGE ([\d ]+)", dom)]
    assert len(counts) == len(pages) and counts[0][0] > 0 and sum(c[2] for c in counts) > 100
    assert [page for page, c in zip(pages, counts) if c[0] != c[1] or c[2] != c[3]] == []
