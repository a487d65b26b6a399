"""A short run of the benchmarks' simulation: do the intervals hold the truth about 95% of the time?"""

import runpy
from pathlib import Path

import pandas as pd
import pytest

import fairexplain as fx
from fairexplain.commands.inputs import Grouping
from fairexplain.commands.measuring import Question, Segmenting
from fairexplain.data.splits import split

simulation = runpy.run_path(Path(__file__).parents[1] / "benchmarks/intervals.py")
TRIALS = 200  # a true rate of 95% then shows as 90% or more, but for one time in a thousand


def rates(sets, users):
    return pd.DataFrame(simulation["rates"](sets, users, TRIALS)).set_index(["kind", "measure"]).holds


@pytest.mark.parametrize("users", [300, 6000])
def test_intervals_for_ease_on_a_synthetic_catalogue(users):
    data = fx.synthetic(users=3000, items=300, ratings=60_000)
    known, held = split(data.ratings)
    sets = {name: fx.recommend(known, name, n=10) for name in ("ease", "item-knn")}
    question = Question(known, 10, held, Grouping(data.groups, "country"), Segmenting(by="activity"))
    holds = rates(question.prepare(sets).shown, users)
    assert holds["figure"].drop("coverage").min() >= 0.9, holds
    assert holds.min() >= 0.84, holds  # coverage and some changes rest on a handful of rare items here
    assert 0.935 <= holds["figure"].mean() <= 0.975, holds  # and they are not simply too wide
    assert holds["figure"][["ndcg", "recall", "precision", "popularity"]].mean() <= 0.97, holds


def test_lists_that_are_fair_but_for_luck_are_seldom_called_unfair():
    sets = simulation["fair"](users=30_000, items=500)
    holds = rates(sets, 300)
    assert holds.min() >= 0.9 and holds["figure", "disparity.seller"] < 1, holds
