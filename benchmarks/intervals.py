"""How often the 95% intervals hold the truth.

A set of lists stands for a whole population, whose figures are therefore known. Each trial draws users from it, with
replacement, and asks whether the intervals from those users alone hold the population's figures.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import fairexplain as fx
from fairexplain.commands.inputs import Grouping
from fairexplain.commands.measuring import Question, Segmenting
from fairexplain.data.ids import Ids
from fairexplain.data.splits import split
from fairexplain.measures.lists import list_measures
from fairexplain.measures.resampling import deal, replicate
from fairexplain.measures.setting import Shown

TRIALS = 1000  # a rate of 95% is then measured to within ±1.4 points
SIZES = (300, 6000)


def real(name: str, by: str) -> list[Shown]:
    "The lists of EASE and of iALS for a data set's users."
    data = fx.load(name)
    known, test = split(data.ratings)
    sets = {model: fx.recommend(known, model, n=10) for model in ("ease", "ials")}
    question = Question(known, 10, test, Grouping(data.groups), Segmenting(data.users, by))
    return question.prepare(sets).shown


def fair(users: int = 100_000, items: int = 2000) -> list[Shown]:
    "Two sets of synthetic lists with no disparity and no gap, which is where luck inflates a figure most."
    random = np.random.default_rng(0)
    appeal = random.lognormal(size=items)
    appeal /= appeal.sum()

    def drawn(each: int) -> pd.DataFrame:
        frame = pd.DataFrame({"user": np.repeat(np.arange(users), each)})
        return frame.assign(item=random.choice(items, len(frame), p=appeal)).drop_duplicates()

    sets = {"one": drawn(10), "other": drawn(10)}
    sellers = pd.DataFrame({"item": range(items), "seller": random.integers(100, size=items)})
    shares = sets["one"].merge(sellers).seller.value_counts(normalize=True)
    targets = pd.DataFrame({"group": shares.index, "share": shares.to_numpy()})
    lots = pd.DataFrame({"user": range(users), "lot": random.integers(4, size=users)})
    question = Question(drawn(20), 10, drawn(20), Grouping(sellers, targets=targets), Segmenting(lots, "lot"))
    return question.prepare(sets).shown


def rates(sets: list[Shown], size: int, trials: int = TRIALS) -> Iterator[dict[str, Any]]:
    "For each measure, how often its interval holds the first set's figure, and the change to the second."
    everyone = len(sets[0].top.users)
    samples = np.random.default_rng(size).integers(everyone, size=(trials, size))
    buckets = deal(Ids.encode(pd.RangeIndex(size))[0])
    for name, measure in list_measures(sets[0].setting).items():
        rows = [measure.per_user(shown) for shown in sets]
        pairs = [[replicate(each[sample], measure.value, buckets) for each in rows] for sample in samples]
        if name == "coverage":  # its truth is the mean for this many users
            before, after = np.mean([[each.whole for each in pair] for pair in pairs], axis=0)
        else:
            before, after = (measure.value(each.sum(axis=0)) for each in rows)
        figures = pd.DataFrame(measure.estimate(first) for first, _ in pairs)
        changes = pd.DataFrame(measure.change(*pair) for pair in pairs)
        for kind, found, truth in [("figure", figures, before), ("change", changes, after - before)]:
            holds = (found.low <= truth + 1e-12) & (truth - 1e-12 <= found.high)
            yield {"measure": name, "kind": kind, "users": size, "holds": holds.mean()}


def _rates_of(population: str, sets: list[Shown], size: int) -> list[dict[str, Any]]:
    return [{"population": population, **row} for row in rates(sets, size)]


def holding(_: Path) -> Iterator[dict[str, Any]]:
    populations = {"movies": real("movies", "gender,age"), "steam": real("steam", "activity"), "synthetic": fair()}
    jobs = [delayed(_rates_of)(name, sets, size) for size in SIZES for name, sets in populations.items()]
    for rows in Parallel(n_jobs=2)(jobs):
        yield from rows
