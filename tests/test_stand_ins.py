"""The maths of tracing, against whole matrices and real retraining. Every family of stand-ins passes the same tests."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import fairexplain as fx
from fairexplain import registry
from fairexplain.commands.inputs import Grouping
from fairexplain.commands.measuring import Question, Segmenting
from fairexplain.data.splits import split
from fairexplain.measures.lists import list_measures
from fairexplain.measures.protocol import evaluate
from fairexplain.measures.setting import Shown
from fairexplain.models.ease import EASE
from fairexplain.models.rankers import item_knn
from fairexplain.models.top import candidates_of
from fairexplain.tracing import factors
from fairexplain.tracing.choosing import FAMILIES, Jury, choose
from fairexplain.tracing.directions import RANK, main_directions
from fairexplain.tracing.factors import Factors
from fairexplain.tracing.neighbours import Neighbours
from fairexplain.tracing.ridge import Ridge
from fairexplain.tracing.rows import Log, Rows
from fairexplain.tracing.stand_ins import ENTITIES

ITEMS = 40


@pytest.fixture(scope="module")
def data():
    "Synthetic, with a user and an item that have no rows."
    whole = fx.synthetic(users=500, items=ITEMS, ratings=5000).ratings
    return whole[(whole.user != 0) & (whole.item != 0)]


@pytest.fixture(scope="module")
def d(data):
    shape = data.pattern().shape
    normal = np.random.default_rng(0).normal
    return sparse.random_array(shape, density=0.2, format="csr", dtype=np.float32, rng=0, data_sampler=normal)


@pytest.mark.parametrize("family", FAMILIES)
def test_stand_in_contract(family, data, d):
    log = Log(data)
    start = family.starts(log)[-1]
    assert len({len(recipe.nearby()) for recipe in [start, *start.nearby()]}) == 1
    assert len({start, replace(start)}) == 1 and str(start)

    recipe = start.nearby()[0]
    for model in [recipe.fit(log), *recipe.thinned(log)]:
        scores = model.scores(np.arange(len(data.users)))
        assert np.isfinite(scores).all() and not scores[0].any()
        assert model.scores_at(Rows(d)) == pytest.approx(scores[d.nonzero()], abs=0.02)
        for to, count in zip(ENTITIES, [len(data.users), len(data.items), len(data)]):
            found = model.pull_back(Rows(d), to)
            assert found.shape == (count,) and np.isfinite(found).all() and found.any()
            assert model.pull_back(Rows(-2 * d), to) == pytest.approx(-2 * found, abs=1e-2 * float(abs(found).max()))
            assert to == "interaction" or abs(found[0]) < 1e-6


def ease_scores(training, served):
    p = np.linalg.inv(training.T @ training + 50 * np.eye(ITEMS))
    return served @ (np.eye(ITEMS) - p / p.diagonal())


def cosine_scores(training, served):
    root = np.sqrt(np.maximum(training.sum(axis=0), 1))
    similarity = training.T @ training / (np.outer(root, root) + 30)
    return served @ (similarity * (1 - np.eye(ITEMS)))


def als_scores(training, served):
    def fitted(x, other):
        weights = 1 + 2 * x
        h = np.einsum("ui,if,ig->ufg", weights, other, other, optimize=True) + 5 * np.eye(1)
        return np.linalg.solve(h, ((weights * x) @ other)[..., None])[..., 0]

    q = np.ones((ITEMS, 1))
    for _ in range(150):
        q = fitted(training.T, fitted(training, q))
    return fitted(served, q) @ q.T


CASES = {
    "ridge": (lambda log: Ridge(50).fit(log), ease_scores),
    "asking": (lambda log: Neighbours(ITEMS, shrinkage=30).fit(log), cosine_scores),
    "voting": (lambda log: Neighbours(ITEMS, voting=True, shrinkage=30).fit(log), cosine_scores),
    "factors": (lambda log: Factors(1, 5, 3).trained(log, np.ones(len(log.data.users), bool), 150), als_scores),
}


@pytest.mark.parametrize("to", ENTITIES)
@pytest.mark.parametrize("name", CASES)
def test_the_pull_back_is_what_retraining_does(name, to, data, d):
    fit, plain_scores = CASES[name]
    x = data.pattern().toarray().astype(float)
    exact = {"echoes": 150} if name == "factors" else {}
    predicted = fit(Log(data)).pull_back(Rows(d), to, **exact)
    entities = np.random.default_rng(0).choice(len(predicted), 12, replace=False)

    def fall_without(entity):
        rows = np.arange(len(data)) if to == "interaction" else data.rows(to)
        training = data[rows != entity].pattern().toarray().astype(float)
        change = plain_scores(x, x) - plain_scores(training, training if to == "item" else x)
        if to == "item":
            change[:, entity] = 0  # that it cannot be shown is no part of the pull-back
        return (d * change).sum()

    real = np.array([fall_without(entity) for entity in entities])
    tolerance = 0.25 if to == "item" else 0.1  # an item is a fortieth of this log, which is far for a slope
    assert np.linalg.norm(predicted[entities] - real) < tolerance * np.linalg.norm(real)


def test_few_directions_are_differentiated_as_a_whole_inverse_would_be(data, d):
    log = Log(data)
    x, ell = data.pattern().toarray(), main_directions(log, 8)
    gram = ell @ ell.T
    np.fill_diagonal(gram, x.sum(axis=0))
    p = np.linalg.inv(gram + 50 * np.eye(ITEMS))
    e = x.T @ d.toarray()
    a = e / p.diagonal() - np.diag((p @ e).diagonal() / p.diagonal() ** 2)
    m = p @ (a + a.T) @ p / 2

    model = Ridge(50, rank=8).fit(log)
    by_user = ((x @ m) * x).sum(axis=1) / (1 - ((x @ p) * x).sum(axis=1))
    by_interaction = (2 * x @ m - m.diagonal())[data.user, data.item]
    assert ell.shape[1] == 8
    assert model.pull_back(Rows(d), "user") == pytest.approx(by_user, abs=1e-3)
    assert model.pull_back(Rows(d), "interaction") == pytest.approx(by_interaction, abs=1e-3)


def test_a_dense_log_gets_more_directions():
    dense = fx.synthetic(users=2000, items=700, ratings=250_000).ratings
    lists = candidates_of(EASE(100), dense, 10)
    recipe, agreement = choose(Log(dense), lists)
    assert recipe.rank > RANK and agreement > Jury(Log(dense), lists).agreement(Ridge(100)) + 0.1


def test_each_thinned_factor_model_lacks_another_quarter(data):
    trains = np.hstack([model.trains for model in Factors(4).thinned(Log(data))])
    assert (trains.sum(axis=1) == len(factors.SIZES) - 1).all()


@pytest.mark.parametrize("name", registry.LIST_MEASURES)
def test_gains_predict_what_swapping_a_slot_does(name):
    catalogue = fx.synthetic(users=300, items=400, ratings=6000)
    known, held = split(catalogue.ratings, 0.4)
    lists = item_knn(known, 60)
    question = Question(known, 5, held, Grouping(catalogue.groups), Segmenting(catalogue.users, "habit"))
    (shown,), _ = question.prepare({"lists": lists})
    measure = list(list_measures(shown.setting, [name]).values())[-1]
    gains = measure.gains(shown, lists).reshape(-1, 60)
    items = lists.item.reshape(-1, 60)

    random = np.random.default_rng(0)
    predicted, real = [], []
    for _ in range(40):
        users = random.choice(len(items), 30, replace=False)
        out, into = random.integers(5), random.integers(5, 60, len(users))
        swapped = items.copy()
        swapped[users, out] = items[users, into]
        predicted.append(measure.attention()[out] * (gains[users, into] - gains[users, out]).sum())
        real.append(evaluate(measure, Shown(replace(lists, item=swapped.ravel()), shown.setting)))

    is_blurred = name in ("disparity", "exposure", "coverage")  # on purpose, since retraining moves many slots
    assert np.corrcoef(predicted, real)[0, 1] > (0.75 if is_blurred else 0.95)
    assert np.polyfit(predicted, real, 1)[0] == pytest.approx(1, abs=0.4 if is_blurred else 0.1)
