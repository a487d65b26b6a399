"""What every implementation of a protocol must do. A new entry in the registry is tested here with no more work."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import fairexplain as fx
from fairexplain import registry
from fairexplain.attribution.edits import Add, Remove
from fairexplain.attribution.interventions import Adding, Erasing
from fairexplain.commands.inputs import Grouping
from fairexplain.commands.measuring import Question, Segmenting
from fairexplain.data.interactions import SIDES, in_both
from fairexplain.data.splits import split
from fairexplain.measures.accuracy import list_accuracy
from fairexplain.measures.lists import Mean
from fairexplain.measures.protocol import evaluate
from fairexplain.measures.setting import Shown
from fairexplain.measures.unfairness import Objective, SummedUnfairness, Unfairness, predictions_of
from fairexplain.models.adapter import Custom
from fairexplain.models.dense import DenseSVDpp
from fairexplain.models.factors import random_model
from fairexplain.models.imputer import spectral_imputer
from fairexplain.models.protocol import Servable
from fairexplain.models.rankers import item_knn
from fairexplain.models.top import candidates_of
from fairexplain.papers.adam import ModelG
from fairexplain.papers.imputers import IMPUTERS, train_imputer
from fairexplain.reproductions.subjects import grid
from fairexplain.rerankers.protocol import Heuristic


def entries(table):
    return {name: registry.look_up(table, name, "name") for name in table}


def same(one, other):
    return all(np.array_equal(getattr(one, name), getattr(other, name)) for name in ("user", "item", "value"))


RECOMMENDERS = {name: kind() for name, kind in entries(registry.RECOMMENDERS).items()} | {
    "model G": ModelG(rate=3e-3),
    "implicit's cosine": grid("item-KNN")["K 100"],
    "custom": Custom(lambda matrix: lambda users: matrix[users] @ (matrix.T @ matrix)),
}


@pytest.mark.parametrize("name", RECOMMENDERS)
def test_recommender(name, small):
    recommender = RECOMMENDERS[name]
    known, held = split(small.ratings)
    known = known[(known.user != 0) & (known.item != 0)]  # a user and an item that the model knows nothing of
    data_before, settings_before = deepcopy(known), dict(vars(recommender))
    everyone = np.arange(len(known.users))

    scorer = recommender.fit(known)
    scores = scorer.scores(everyone)
    assert scores.shape == (len(known.users), len(known.items)) and np.isfinite(scores).all()
    assert np.allclose(scorer.scores(np.array([7, 2, 7])), scores[[7, 2, 7]], atol=1e-5)
    assert same(known, data_before) and vars(recommender) == settings_before

    if isinstance(scorer, Servable):
        assert np.allclose(scorer.serving(known).scores(everyone), scores, atol=0.02)
        assert not np.allclose(scorer.serving(held).scores(everyone), scores, atol=0.02)

    other = recommender.fit(held).scores(everyone)
    assert not np.allclose(other, scores) and np.array_equal(scorer.scores(everyone), scores)
    assert np.allclose(recommender.fit(known).scores(everyone), scores, atol=1e-4)

    lists = candidates_of(recommender, known, 10)
    at_random = replace(lists, item=np.random.default_rng(0).integers(len(known.items), size=len(lists)))
    assert not lists.within(known).any()
    assert list_accuracy(lists, held, 10).ndcg.mean() > 1.3 * list_accuracy(at_random, held, 10).ndcg.mean()


@pytest.mark.parametrize("name", registry.RECOMMENDERS)
def test_a_recommender_takes_clicks_or_says_that_it_needs_stars(name, small):
    ratings = small.ratings.frame()
    try:
        from_clicks = fx.recommend(ratings[["user", "item"]], name, n=5)
    except fx.InputError as error:
        assert "no ratings that differ" in str(error) and name == "svd++"
    else:
        assert from_clicks.item.equals(fx.recommend(ratings, name, n=5).item)


def check_that_users_add_up(measure, whole, parts):
    "The rows of separately measured parts add up to the whole's, and the value needs nothing else."
    totals = np.asarray(measure.per_user(whole).sum(0))
    of_parts = sum(measure.per_user(part).sum(0) for part in parts)
    assert np.allclose(of_parts, totals) and np.isfinite(evaluate(measure, whole))
    assert float(measure.value(of_parts)) == pytest.approx(evaluate(measure, whole))
    assert float(measure.value(3 * of_parts)) == pytest.approx(evaluate(measure, whole))  # three copies of everyone


@pytest.mark.parametrize("name", registry.LIST_MEASURES)
def test_list_measure(name, small):
    known, held = split(small.ratings)
    lists = item_knn(known, 20)
    lists = lists.take(np.flatnonzero(lists.rank <= lists.user % 20))  # ragged, and some are empty
    question = Question(known, 5, held, Grouping(small.groups), Segmenting(small.users, "taste,activity", 10))
    (shown,), _ = question.prepare({"lists": lists})
    setting = shown.setting
    parts = [Shown(lists.between(0, 50), setting), Shown(lists.between(50, len(lists.users)), setting)]
    measures = entries(registry.LIST_MEASURES)[name].named(name, setting)
    assert measures and all(key.partition(".")[0] == name for key in measures)
    for measure in measures.values():
        rows = measure.per_user(shown)
        assert rows.shape[0] == len(lists.users) and abs(rows[lists.lengths == 0]).sum() == 0
        check_that_users_add_up(measure, shown, parts)

        least, most = measure.bounds
        one_by_one = [evaluate(measure, part) for part in parts]
        at_once = measure.value(np.column_stack([measure.per_user(part).sum(0) for part in parts]))
        assert at_once == pytest.approx(one_by_one) and least <= min(one_by_one) and max(one_by_one) <= most


@pytest.mark.parametrize("name", registry.UNFAIRNESS)
def test_unfairness(name, small):
    measure, ratings = entries(registry.UNFAIRNESS)[name](), small.ratings
    model = random_model(ratings)
    model = model.having([table.double() for table in model.weights])
    z, v = model.vectors()

    # Each short cut agrees with the definition, which wrapping it in a plain function forces.
    fast, plain = Objective(model, measure), Objective(model, lambda predictions: measure(predictions))
    assert fast.unit * fast(z, v).item() == pytest.approx(plain(z, v).item())
    for ours, theirs, free in zip(fast.gradient(z, v), plain.gradient(z, v), model.free):
        assert torch.allclose(fast.unit * ours * free, theirs * free, atol=1e-9)

    step = torch.zeros_like(z)
    step[0, 3] = 0.5 * model.free[0]
    if (curvature := measure.curvature(z[0], v[0], "user")) is not None:
        bend = (fast(z + step, v) + fast(z - step, v)) / 2 - fast(z, v)
        assert (step[0, 3] @ curvature @ step[0, 3]).item() == pytest.approx(bend.item())

    if isinstance(measure, SummedUnfairness):
        with torch.no_grad():
            dense = DenseSVDpp(model)
            whole = predictions_of(dense, ratings)
            parts = [some_users(whole, 0, 50), some_users(whole, 50, len(ratings.users))]
            check_that_users_add_up(measure, whole, parts)


def some_users(predictions, first, end):
    kept = (predictions.user >= first) & (predictions.user < end)
    matrix = predictions.matrix[first:end]
    return replace(
        predictions,
        user=predictions.user[kept] - first,
        item=predictions.item[kept],
        truth=predictions.truth[kept],
        shape=matrix.shape,
        predict=lambda user, item: matrix[user, item],
        everything=lambda: matrix,
    )


@pytest.mark.parametrize("by", SIDES)
@pytest.mark.parametrize("kind", ["remove", "add"])
def test_edit(kind, by, small):
    data, before = small.ratings, deepcopy(small.ratings)

    def edit(entities):
        return Remove(by, entities) if kind == "remove" else Add(by, entities, spectral_imputer(data))

    entities = np.array([9, 3])
    edited = edit(entities).apply(data)
    assert same(data, before) and edited.in_order and not same(edited, data)
    assert edited.users is data.users and edited.items is data.items
    assert same(edited[~np.isin(edited.rows(by), entities)], data[~np.isin(data.rows(by), entities)])
    assert same(edited[in_both(edited, data)], data[in_both(data, edited)])  # no real rating changes its value
    assert same(edit(entities).apply(edited), edited) and same(edit(entities[:0]).apply(data), data)


@pytest.mark.parametrize("by", SIDES)
@pytest.mark.parametrize("erases", [True, False])
def test_an_interventions_rows_say_what_its_edit_does(erases, by, small):
    data, model = small.ratings, random_model(small.ratings)
    change = Erasing(data, by) if erases else Adding(data, by, spectral_imputer(data))
    rows = change.rows(model, np.array([[4]]))
    difference = (change.edit(np.array([4])).apply(data).matrix() - data.matrix()).toarray()
    assert np.allclose(
        (rows.weight * model.in_stars(rows.target))[0, 0],
        difference[4] if by == "user" else difference[:, 4],
        atol=1e-5,
    )


@pytest.mark.parametrize("kind", ["spectral", *IMPUTERS])
def test_imputer(kind, small):
    data = small.ratings
    imputer = spectral_imputer(data) if kind == "spectral" else train_imputer(data, kind)
    everything = imputer.rows("user", np.arange(len(data.users)))
    assert everything.shape == (len(data.users), len(data.items)) and 1 <= everything.min() < everything.max() <= 5
    some = imputer.rows("item", np.array([7, 2]), np.array([5, 3]))
    assert torch.allclose(some, everything[[5, 3]][:, [7, 2]].T, atol=1e-5)


class Newest:
    def fit(self, data):
        return Custom(lambda matrix: lambda users: np.tile(range(matrix.shape[1]), (len(users), 1))).fit(data)


class Length(Mean):
    def per_user(self, shown):
        return np.column_stack([shown.top.lengths, shown.top.lengths > 0])


class Overrating(Unfairness):
    def __call__(self, predictions):
        return (predictions.rated - predictions.truth).relu().square().mean()


class Last(Heuristic):
    def lists(self, task):
        candidates = task.candidates
        return candidates.take(np.flatnonzero(candidates.rank > candidates.lengths[candidates.user] - task.goal.k))


def test_one_line_in_the_registry_makes_a_new_class_usable(files, run, small, monkeypatch):
    monkeypatch.setitem(registry.RECOMMENDERS, "newest", f"{__name__}:Newest")
    monkeypatch.setitem(registry.LIST_MEASURES, "length", f"{__name__}:Length")
    monkeypatch.setitem(registry.UNFAIRNESS, "overrating", f"{__name__}:Overrating")
    monkeypatch.setitem(registry.RERANKERS, "last", f"{__name__}:Last")

    assert fx.recommend("ratings.csv", "newest", n=1).score.max() == len(small.ratings.items) - 1
    assert "Met: length>=7" in run("measure", "recs.csv", *files, "-k", 7, "--require", "length>=7").stdout
    run("explain", "ratings.csv", "--fairness", "overrating", "--verify", 8, "--out", "scores.csv")
    assert pd.read_csv("scores.csv")[["score", "retrained"]].corr().iloc[0, 1] > 0.9
    run("rerank", "recs.csv", *files, "--method", "last", "-k", 1, "--out", "lists.csv")
    assert pd.read_csv("lists.csv").item.tolist() == pd.read_csv("recs.csv").groupby("user").item.last().tolist()
