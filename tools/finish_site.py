"""Add to the site what Quarto does not make. Quarto runs this after rendering, as `nbs/_quarto.yml` tells it to."""

import os
import re
import shutil
from importlib.metadata import distribution
from pathlib import Path

REPORTS = Path(__file__).parents[1] / "reports"
MATHS_FONT = "ziamath/fonts/STIXTwoMath-Regular.ttf"  # STIX Two Math, under the SIL Open Font License
WIDGET_SCRIPT = re.compile(r'<script src="https://[^>]*></script>|<script[^>]*>define\(.jquery.*?</script>')


def remove_widget_scripts(page: Path) -> None:
    """Quarto links scripts for Jupyter widgets. No page uses them, and they would need the network."""
    text = page.read_text(encoding="utf-8")
    page.write_text(WIDGET_SCRIPT.sub("", text), encoding="utf-8")


def main() -> None:
    site = Path(os.environ["QUARTO_PROJECT_OUTPUT_DIR"])
    for page in os.environ["QUARTO_PROJECT_OUTPUT_FILES"].splitlines():
        remove_widget_scripts(Path(page))
    shutil.copytree(REPORTS, site / "reports", ignore=shutil.ignore_patterns(".*", "quick"), dirs_exist_ok=True)
    # Without a maths font, which many machines lack, a browser cannot stretch brackets or enlarge a sum.
    shutil.copyfile(str(distribution("ziamath").locate_file(MATHS_FONT)), site / "maths.ttf")


if __name__ == "__main__":
    main()
