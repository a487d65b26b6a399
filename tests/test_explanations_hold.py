"""An explanation depends on the ratings alone, and says when it is empty or inexact."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import fairexplain as fx
from fairexplain.attribution import influence, refit
from fairexplain.data.errors import StoppedShort
from fairexplain.data.splits import split
from fairexplain.measures.accuracy import rmse
from fairexplain.models.factors import Ridge
from fairexplain.models.imputer import spectral_imputer
from fairexplain.models.loss import invert
from fairexplain.models.rankers import item_knn
from fairexplain.models.solver import solve, starting_point, train
from fairexplain.models.spectrum import baseline
from fairexplain.models.svdpp import SVDpp, choose_ridge
from fairexplain.models.top import top_n
from fairexplain.papers.imputers import train_imputer


def with_other_ids(frame):
    "The same ratings under ids that sort differently, and the way back."
    rng = np.random.default_rng(0)
    new = {by: {old: f"{rng.integers(10**6)}-{old}" for old in frame[by].unique()} for by in ("user", "item")}
    return frame.assign(user=frame.user.map(new["user"]), item=frame.item.map(new["item"]))


def top_ten(why):
    return {str(name).split("-")[-1] for name in why.scores.id[:10]}


@pytest.mark.parametrize(("by", "fairness"), [("user", "user"), ("item", "item")])
def test_neither_the_seed_nor_the_ids_change_the_top_ten(small, by, fairness):
    frame = small.ratings.frame()
    first = fx.explain(frame, by, fairness)
    again = fx.explain(with_other_ids(frame), by, fairness, seed=1)
    assert top_ten(again) == top_ten(first)
    assert np.allclose(again.scores.score, first.scores.score, atol=0.05 * first.scores.score.std())


@pytest.mark.real
def test_other_ids_give_movielens_the_same_penalties():
    "Two values of one penalty all but tie here, and they give different top tens."
    frame = fx.load("ml-100k").ratings.frame()
    assert choose_ridge(fx.load(frame).ratings) == choose_ridge(fx.load(with_other_ids(frame)).ratings)


@pytest.mark.real
def test_the_SVDpp_of_toys_has_factors():
    assert SVDpp().fit(fx.load("toys").ratings).weights[1][0, :, 2:].abs().max() > 0.05


@pytest.mark.real
def test_the_default_imputer_is_as_accurate_as_deepfm():
    known, held = split(fx.load("ml-100k").ratings, seed=1)
    everyone = np.arange(len(known.users))
    ours, deepfm = (
        rmse(imputer.rows("user", everyone).numpy()[held.user, held.item], held)
        for imputer in (spectral_imputer(known), train_imputer(known))
    )
    assert ours < deepfm


def test_the_baseline_equals_ridge_regression(small):
    ratings = small.ratings
    design = np.hstack([np.eye(len(ratings.users))[ratings.user], np.eye(len(ratings.items))[ratings.item]])
    exact = np.linalg.solve(
        design.T @ design + 5 * np.eye(design.shape[1]), design.T @ (ratings.value - ratings.value.mean())
    )
    ours = baseline(ratings, 5)
    assert np.allclose(np.append(ours.user, ours.item), exact, atol=0.01)


def test_scores_that_are_all_zero_name_nobody(two_countries):
    french = pd.DataFrame({"user": [1, 2, 3], "item": "fra", "score": 1.0})
    why = fx.explain(two_countries["ratings"], "user", "provider", recs=french, groups=two_countries["groups"])
    assert (why.scores.score == 0).all()
    assert why.findings()[1] == "Every score is 0, so none stands out."


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fairness": "provider", "intervention": "banana"}, "intervention is 'banana'"),
        ({"fairness": "provider", "model": "banana"}, "model would have no effect"),
        ({"fairness": "provider", "verify": 3}, "verify would have no effect"),
        ({"levels": "country", "k": 5}, "levels, k would have no effect"),
        ({"attention": "banana"}, "attention would have no effect"),
        ({"verify": 2.5}, "whole number"),
    ],
)
def test_no_option_is_silently_ignored(small, options, message):
    recs = item_knn(small.ratings, 20) if options.get("fairness") else None
    with pytest.raises(fx.InputError, match=message):
        fx.explain(small, recs=recs, **options)


def test_solvers_say_when_they_stop_short(small, monkeypatch):
    model = replace(starting_point(small.ratings), ridge=Ridge())
    with pytest.warns(StoppedShort, match="limit of 3 steps"):
        solve(model, limit=3)
    monkeypatch.setattr(influence, "MOST_STEPS", 1)
    assert any("Hessian solve stopped" in note for note in fx.explain(small).notes)


def test_a_block_that_cholesky_cannot_factor_is_still_inverted():
    blocks = torch.tensor([[[2.0, 1], [1, 2]], [[1, 2], [2, 1]]])
    assert torch.allclose(invert(blocks, torch.ones(2)) @ blocks, torch.eye(2), atol=1e-5)


def test_the_seed_reaches_the_screens_sample(small, monkeypatch):
    seeds, screen = [], refit.screen
    monkeypatch.setattr(refit, "screen", lambda *given, seed: seeds.append(seed) or screen(*given, seed=seed))
    fx.explain(small, seed=7)
    assert seeds == [7]


def test_ranking_leaves_the_callers_scores_alone(small):
    scores = np.random.default_rng(0).random((len(small.ratings.users), len(small.ratings.items)))
    before = scores.copy()
    top_n(small.ratings, lambda first, end: scores[first:end], 5)
    assert np.array_equal(scores, before)


def test_permuted_ratings_mean_the_same(small):
    order = np.random.default_rng(0).permutation(len(small.ratings))
    permuted = small.ratings[order]
    assert np.array_equal(permuted.matrix().toarray(), small.ratings.matrix().toarray())
    assert item_knn(permuted, 5).frame().equals(item_knn(small.ratings, 5).frame())
    model = train(permuted, Ridge())
    assert np.allclose(model.predict(permuted), train(small.ratings, Ridge()).predict(small.ratings)[order])
