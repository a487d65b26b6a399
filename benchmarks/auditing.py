"""A whole audit of lists from implicit's ALS, against one training of that ALS on the same clicks."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from harness import command, notebook, process, row, timed
from tracing import ALS, BASELINE

import fairexplain as fx
from fairexplain.data.dataset import Dataset
from fairexplain.findings.facts import Facts

Rows = Iterator[dict[str, Any]]
CANDIDATES = 200
MILLION = 900_000  # clicks, from which the target holds
TRAINING_SCRIPT = """
import sys, pandas, scipy.sparse, implicit
log = pandas.read_parquet(sys.argv[1])
matrix = scipy.sparse.csr_matrix(([1.0] * len(log), (log.user.factorize()[0], log.item.factorize()[0])))
implicit.als.AlternatingLeastSquares(64, iterations=15).fit(matrix, show_progress=False)
"""
NOTEBOOK_CELL = "import fairexplain as fx; fx.audit(**{!r})"


def _saved(folder: Path, data: Dataset) -> dict[str, str]:
    "The options of an audit of the data's clicks, with its table of users if it has one."
    clicks = data.ratings.frame().drop(columns="rating")
    clicks.to_parquet(folder / "ratings.parquet")
    fx.recommend(clicks, ALS, CANDIDATES).to_parquet(folder / "recs.parquet")
    options = {name: str(folder / f"{name}.parquet") for name in ("ratings", "recs")}
    if data.users is not None:
        options["users"] = str(folder / "users.parquet")
        data.users.to_parquet(options["users"])
    return options | {"out": str(folder / "report")}


def _done(facts: Facts) -> str:
    traced = "traced" if facts.attribution.model else "no stand-in agrees, so not traced"
    return f"{traced}; {len(facts.options)} options"


def against_als(folder: Path) -> Rows:
    "The function, from files to the saved report."
    cases = {
        "ml-1m": fx.load("ml-1m"),
        "movies, with providers": fx.load("movies"),
        "a million clicks, synthetic, with providers": fx.synthetic(12_000, 5000, 1_000_000),
        "steam, with providers": fx.load("steam"),
        "lastfm-2k": fx.load("lastfm-2k"),
    }
    for name, data in cases.items():
        ours = timed(partial(fx.audit, groups=data.groups, **_saved(folder, data)))
        als = timed(partial(ALS.fit, data.ratings)).seconds
        target = 5 if len(data.ratings) >= MILLION else None
        yield row("audit", name, ours, BASELINE, als, target, quality=_done(ours.result.facts))


def interfaces(folder: Path) -> Rows:
    "Whole processes."
    options = _saved(folder, fx.load("ml-1m"))
    script = process(
        "env", "OPENBLAS_NUM_THREADS=1", sys.executable, "-c", TRAINING_SCRIPT, options["ratings"], repeats=2
    )
    flags = [f"--{name}={value}" for name, value in options.items() if name != "ratings"]
    runs = {
        "fairexplain audit": command("audit", options["ratings"], *flags, repeats=2),
        "A notebook that audits": notebook(NOTEBOOK_CELL.format(options), folder),
    }
    for work, ours in runs.items():
        yield row(work, "ml-1m", ours, "a script that trains implicit's ALS", script.seconds, 5)
