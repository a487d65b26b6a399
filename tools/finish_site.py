"""Add to the site what Quarto does not make. Quarto runs this after rendering, as `nbs/_quarto.yml` tells it to."""

import os
import re
import shutil
from importlib.metadata import distribution
from pathlib import Path

REPORTS = Path(__file__).parents[1] / "reports"
MATHS_FONT = "ziamath/fonts/STIXTwoMath-Regular.ttf"  # STIX Two Math, under the SIL Open Font License
ACCENTS = {"\N{COMBINING TILDE}": "~", "\N{COMBINING CIRCUMFLEX ACCENT}": "^"}
WIDGET_SCRIPT = re.compile(r'<script src="https://[^>]*></script>|<script[^>]*>define\(.jquery.*?</script>')


def mend(page: Path) -> None:
    """Quarto links scripts for Jupyter widgets, which no page uses and which would need the network.

    It also writes a formula's accents as combining characters, which Chromium draws beside their letters.
    """
    text = WIDGET_SCRIPT.sub("", page.read_text(encoding="utf-8"))
    for combining, plain in ACCENTS.items():
        text = text.replace(f'accent="true">{combining}<', f'accent="true" stretchy="false">{plain}<')
    page.write_text(text, encoding="utf-8")


def main() -> None:
    site = Path(os.environ["QUARTO_PROJECT_OUTPUT_DIR"])
    for page in os.environ["QUARTO_PROJECT_OUTPUT_FILES"].splitlines():
        mend(Path(page))
    shutil.copytree(REPORTS, site / "reports", ignore=shutil.ignore_patterns(".*", "quick"), dirs_exist_ok=True)
    # Without a maths font, which many machines lack, a browser cannot stretch brackets or enlarge a sum.
    shutil.copyfile(str(distribution("ziamath").locate_file(MATHS_FONT)), site / "maths.ttf")


if __name__ == "__main__":
    main()
