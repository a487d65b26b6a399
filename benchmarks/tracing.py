"""Attribution and repair, against one training of implicit's ALS on the same log."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from harness import command, row, timed

import fairexplain as fx
from fairexplain.commands.cases import open_case
from fairexplain.commands.measuring import Question
from fairexplain.data.interactions import Interactions
from fairexplain.models.ease import EASE
from fairexplain.models.ials import IALS
from fairexplain.models.rankers import ItemKNN
from fairexplain.models.top import candidates_of
from fairexplain.tracing.factors import Factors
from fairexplain.tracing.ridge import Ridge
from fairexplain.tracing.rows import Log
from fairexplain.tracing.stand_ins import Recipe
from fairexplain.tracing.trace import Case, trace

Rows = Iterator[dict[str, Any]]
ALS = IALS(factors=64, sweeps=15)
BASELINE = "one training of implicit's ALS"
RECOMMENDERS = {"item-KNN": ItemKNN(), "EASE": EASE(), "iALS": IALS()}


def against_als(folder: Path) -> Rows:
    "The function, from lists and a log in memory."
    for name in ("ml-1m", "steam", "beauty"):
        log = fx.load(name).ratings
        als = timed(partial(ALS.fit, log)).seconds
        for family, recommender in RECOMMENDERS.items():
            attribute = partial(fx.attribute, candidates_of(recommender, log, 40), log, min_agreement=0)
            works = {
                "search, and score users": attribute,
                "score users, settings known": partial(attribute, recommender=recommender),
                "score rows, settings known": partial(attribute, to="interaction", recommender=recommender),
            }
            for work, call in works.items():
                yield row(f"{family}: {work}", name, timed(call, repeats=2), BASELINE, als, 1)


def _saved(folder: Path, log: Interactions, recs: pd.DataFrame) -> list[Any]:
    "The arguments of a command on these."
    log.frame()[["user", "item"]].to_parquet(folder / "log.parquet")
    recs[["user", "item", "rank"]].to_parquet(folder / "recs.parquet")
    return [folder / "recs.parquet", "--ratings", folder / "log.parquet", "--out", folder / "out.parquet"]


def growth(folder: Path) -> Rows:
    "Ten times the users and rows, with the same catalogue."
    smaller: dict[str, float] = {}
    for scale in (1, 10):
        log = fx.synthetic(10_000 * scale, 3700, 500_000 * scale).ratings
        for family, recommender in RECOMMENDERS.items():
            recs = candidates_of(recommender, log, 40)
            ours = timed(partial(fx.attribute, recs, log, recommender=recommender, min_agreement=0), repeats=2)
            seconds = smaller.setdefault(family, ours.seconds)
            if scale == 10:
                yield row(f"{family}: score users", "100,000 users, synthetic", ours, "10,000 users", seconds, 12)


def largest(folder: Path) -> Rows:
    "The shape of MovieLens 25M. Exact EASE cannot be trained at this size, so its stand-in is timed on KNN's lists."
    log = fx.synthetic(162_000, 62_000, 25_000_000).ratings
    als = timed(partial(ALS.fit, log), repeats=1).seconds
    recs = candidates_of(ItemKNN(), log, 40)
    shape = "162,000 × 62,000, 25 million rows, synthetic"

    arguments = _saved(folder, log, recs.frame())
    for to, target in [("user", 1), ("interaction", None)]:
        ours = command("attribute", *arguments, "--to", to)
        yield row(f"fairexplain attribute --to {to}, item-KNN", shape, ours, BASELINE, als, target, limit=8)

    case = open_case(Question(log), recs, "popularity", ItemKNN(), min_agreement=0).case
    for family, recipe in {"EASE": Ridge(), "iALS": Factors(32, 20, 3)}.items():
        ours = timed(partial(_trace_afresh, case, recipe), repeats=1)
        yield row(f"{family}'s stand-in: score users", shape, ours, BASELINE, als, 1, limit=8)


def _trace_afresh(case: Case, recipe: Recipe) -> None:
    trace(case, Log(case.data), recipe, "user")


def on_a_cluster(folder: Path) -> Rows:
    log = fx.load("ml-1m").ratings
    attribute = partial(fx.attribute, candidates_of(EASE(), log, 40), log, recommender=EASE())
    here = timed(attribute, repeats=2)
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster, Client(cluster) as client:
        there = timed(partial(attribute, scheduler=client), repeats=2)
    apart = np.abs(there.result.by_number - here.result.by_number).max() / here.result.by_number.std()
    quality = f"scores differ by {apart:.0e} of their spread"
    yield row("EASE: score users, on two workers", "ml-1m", there, "this process", here.seconds, quality=quality)
