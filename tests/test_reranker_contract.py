"""What every re-ranker in the registry promises, checked through the `Reranker` protocol."""

import pickle
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from fairexplain.io.groups import read_groups
from fairexplain.io.interactions import read_interactions
from fairexplain.io.lists import read_lists
from fairexplain.measures.targets import providers_of
from fairexplain.registry import RERANKERS, look_up
from fairexplain.rerankers.protocol import Goal, Task
from fairexplain.rules.bounds import read_bounds
from fairexplain.rules.pins import read_pins

K = 3
USERS = 120
ITEMS = 24
EMPTY = [0, 50, USERS - 1]  # users with no candidates: the first, one in the middle, and the last
COUNTRIES = [[0], [0], [1], [2], [3], [1, 2]]  # of the items in turn; the last is a co-production


def unfair_task(tied):
    "Ragged lists, some empty and some shorter than K, that favour country 0."
    rng = np.random.default_rng(0)
    countries = COUNTRIES * (ITEMS // len(COUNTRIES))
    continents = [[country // 2 for country in each] for each in countries]
    groups = read_groups(pd.DataFrame({"item": range(ITEMS), "continent": continents, "country": countries}))
    history = read_interactions(pd.DataFrame({"user": range(ITEMS), "item": range(ITEMS)}))

    pairs = [(user, item) for user in range(USERS) for item in rng.permutation(ITEMS)[: rng.integers(1, 16)]]
    recs = pd.DataFrame(pairs, columns=["user", "item"])
    favour = np.where([countries[item] == [0] for item in recs.item], 0.5, 0)
    score = rng.random(len(recs)) + favour
    candidates = read_lists(recs.assign(score=score.round(1) if tied else score))
    candidates = candidates.take(np.flatnonzero(~np.isin(candidates.user, EMPTY)))
    return Task(candidates, providers_of(candidates.items, history, groups), history, Goal(K))


def disparity(task, lists, attention="visibility"):
    return task.providers.disparity(task.providers.load(lists, attention)).max()


def replaced(task, lists):
    "The number of items in each user's list that were not in their top K."
    rows = lists.frame().merge(task.candidates.frame(), on=["user", "item"], suffixes=("", "_before"))
    return (rows.rank_before > K).groupby(rows.user).sum()


def valid_lists(reranker, task, **goal):
    "The re-ranker's lists, after checking the promises that hold for every task."
    task = replace(task, goal=Goal(K, **goal))
    before = pickle.dumps(task)
    lists = reranker.choose(task).lists
    assert pickle.dumps(task) == before, "the task was changed"

    shown = lists.frame()
    own = shown.merge(task.candidates.frame(), on=["user", "item", "score"])
    assert len(own) == len(shown), "an item is not its user's candidate, or has another score"
    assert not shown.duplicated(["user", "item"]).any(), "an item is repeated"
    assert np.array_equal(lists.lengths, task.candidates.top(K).lengths), "a list changed its length"
    assert reranker.choose(task).lists.frame().equals(shown), "the same task gave other lists"
    return lists


def honours_attention(reranker, task, plain):
    lists = valid_lists(reranker, task, attention="exposure")
    assert disparity(task, lists, "exposure") < disparity(task, plain, "exposure") / 2


def honours_tolerance(reranker, task, plain):
    lists = valid_lists(reranker, task, tolerance=0.1)
    assert disparity(task, lists) <= 0.1
    assert lists.score.sum() > plain.score.sum()


def honours_cap(reranker, task, plain):
    assert replaced(task, plain).max() > 1
    for cap in (0, 1):
        assert replaced(task, valid_lists(reranker, task, cap=cap)).max() == cap


def honours_bounds(reranker, task, plain):
    items = task.candidates.items
    bounds = read_bounds(pd.DataFrame({"item": ["*"], "max": [0.06]}), None, task.history, items).limits(items)
    assert bounds.broken(bounds.load(task.candidates.top(K))).any()
    assert not bounds.broken(bounds.load(valid_lists(reranker, task, bounds=bounds, targeted=False))).any()


def honours_pins(reranker, task, plain):
    pins = read_pins(pd.DataFrame({"item": [5], "rank": [1]}), K)
    lists = reranker.choose(replace(task, goal=Goal(K, pins=pins))).lists.frame()
    assert (lists[lists["rank"] == 1].item == 5).sum() == (lists.item == 5).sum() == USERS


def honours_scheduler(reranker, task, plain):
    "With a scheduler, the task holds only the top of each list, and the rest must be loaded from its parts."
    halves = [partial(task.candidates.between, 0, USERS // 2), partial(task.candidates.between, USERS // 2, USERS)]
    lists = reranker.choose(replace(task, candidates=task.candidates.top(K), parts=halves)).lists
    assert np.array_equal(lists.lengths, plain.lengths)
    assert disparity(task, lists) == pytest.approx(disparity(task, plain), abs=0.01)
    assert lists.score.sum() == pytest.approx(plain.score.sum(), rel=0.005)


OPTIONS = {
    "attention": honours_attention,
    "tolerance": honours_tolerance,
    "cap": honours_cap,
    "bounds": honours_bounds,
    "pins": honours_pins,
    "scheduler": honours_scheduler,
}


@pytest.mark.parametrize("tied", [False, True], ids=["distinct", "tied"])
@pytest.mark.parametrize("name", RERANKERS)
def test_contract(name, tied):
    reranker = look_up(RERANKERS, name, "method")()
    task = unfair_task(tied)
    original = task.candidates.top(K)
    assert set(original.lengths) == set(range(K + 1))

    plain = valid_lists(reranker, task)
    assert replaced(task, plain).any(), "nothing was re-ranked, so the checks above show nothing"

    on_target = replace(task.providers, target=task.providers.shares(task.providers.load(original)))
    unchanged = valid_lists(reranker, replace(task, providers=on_target))
    assert unchanged.frame().equals(original.frame()), "fair lists were changed"

    for option in reranker.options:
        OPTIONS[option](reranker, task, plain)
