"""Every feature through its function, its command and a notebook, on a small and a large input."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from harness import command, notebook, process, timed

import fairexplain as fx
from fairexplain.data.splits import split

Rows = Iterator[dict[str, Any]]
CANDIDATES = 100
SELLERS = 200
BOUNDS = [("seller", "*", None, "5%"), ("popularity", "tail", "4%", None)]
WORTH_REPEATING = 8  # seconds; a shorter call is made again, since the first one loads libraries
READING = "import pandas; [pandas.read_parquet(path) for path in {!r}]"


class Feature(NamedTuple):
    function: str
    files: list[str]  # its positional arguments
    options: dict[str, str]
    writes: bool = False  # whether its command needs --out
    has_command: bool = True


def _write_shop(folder: Path, data: fx.Dataset) -> None:
    "Ratings, clicks, two models' candidates, and made-up sellers of very different sizes."
    train, test = split(data.ratings)
    random = np.random.default_rng(0)
    sellers = pd.DataFrame({"item": data.ratings.items.labels})
    sellers["seller"] = (SELLERS * random.random(len(sellers)) ** 2).astype(int)
    tables = {
        "ratings": train.frame(),
        "clicks": train.frame()[["user", "item"]],
        "test": test.frame()[["user", "item"]],
        "recs": fx.recommend(train, "item-knn", CANDIDATES),
        "other": fx.recommend(train, "ials", 10),
        "sellers": sellers,
        "bounds": pd.DataFrame(BOUNDS, columns=["level", "group", "min", "max"]),
    }
    for name, table in tables.items():
        table.to_parquet(folder / f"{name}.parquet")


def _features(folder: Path) -> dict[str, Feature]:
    path = {file.stem: str(file) for file in folder.glob("*.parquet")}
    recs = [path["recs"]]
    shop = {"ratings": path["clicks"], "groups": path["sellers"]}
    tested = shop | {"test": path["test"]}
    report = {"recs": path["recs"], "groups": path["sellers"], "out": str(folder / "report")}
    return {
        "recommend": Feature("recommend", [path["clicks"]], {}, has_command=False),
        "measure": Feature("measure", recs, tested),
        "compare": Feature("compare", [*recs, path["other"]], tested),
        "rerank, to targets": Feature("rerank", recs, shop, writes=True),
        "rerank, within bounds": Feature("rerank", recs, shop | {"bounds": path["bounds"]}, writes=True),
        "rerank, by CONFIGRE": Feature("rerank", recs, shop | {"method": "configre"}, writes=True),
        "attribute": Feature("attribute", recs, shop, writes=True),
        "repair": Feature("repair", recs, shop, writes=True),
        "audit": Feature("audit", [path["clicks"]], report),
        "explain, by refit": Feature("explain", [path["ratings"]], {"by": "item"}, writes=True),
        "explain, by ACFR": Feature("explain", [path["ratings"]], {"by": "item", "method": "acfr"}, writes=True),
    }


def _warm_seconds(work: Any) -> float:
    first = timed(work, repeats=1).seconds
    return first if first > WORTH_REPEATING else min(first, timed(work, repeats=1).seconds)


def _seconds(feature: Feature, folder: Path) -> dict[str, float]:
    argument = feature.files if len(feature.files) > 1 else feature.files[0]
    seconds = {"function": _warm_seconds(partial(getattr(fx, feature.function), argument, **feature.options))}
    if feature.has_command:
        flags = [f"--{name}={value}" for name, value in feature.options.items()]
        flags += [f"--out={folder / 'out.csv'}"] if feature.writes else []
        seconds["command"] = command(feature.function, *feature.files, *flags).seconds
    cell = f"import fairexplain as fx\nfx.{feature.function}({argument!r}, **{feature.options!r})"
    return seconds | {"notebook": notebook(cell, folder).seconds}


def _only_reading(folder: Path) -> dict[str, float]:
    "The least that any tool would need: to read the candidates and the clicks with pandas."
    code = READING.format([str(folder / f"{name}.parquet") for name in ("recs", "clicks")])
    return {
        "function": timed(partial(exec, code, {"pandas": pd})).seconds,
        "command": process(sys.executable, "-c", code, repeats=3).seconds,
        "notebook": min(notebook(code, folder).seconds for _ in range(2)),
    }


def _every_feature(folder: Path, name: str, data: fx.Dataset, left_out: str = "") -> Rows:
    _write_shop(folder, data)
    floor = _only_reading(folder)
    for work, feature in _features(folder).items():
        if work == left_out:
            continue
        for interface, seconds in _seconds(feature, folder).items():
            yield {"work": work, "input": name, "by": interface, "seconds": seconds, "its seconds": floor[interface]}


def small(folder: Path) -> Rows:
    data = fx.load("toys")
    yield from _every_feature(folder, f"Amazon Toys: {len(data.ratings):,} ratings", data)


def large(folder: Path) -> Rows:
    data = fx.synthetic(30_000, 8000, 1_500_000, seed=7)
    yield from _every_feature(folder, "Synthetic: 1.5 million ratings by 30,000 users", data, "explain, by ACFR")
