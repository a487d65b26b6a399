import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import ndcg_score

import fairexplain as fx
from fairexplain.attribution.influence import Influence
from fairexplain.attribution.interventions import Adding, Erasing
from fairexplain.attribution.refit import refit
from fairexplain.attribution.retraining import CONVERGED, falls_from_scratch, retrained_fall
from fairexplain.attribution.screen import screen
from fairexplain.attribution.single_ratings import refit_ratings
from fairexplain.data.splits import split
from fairexplain.measures.accuracy import list_accuracy, rmse
from fairexplain.measures.unfairness import unfairness
from fairexplain.models.dense import DenseSVDpp
from fairexplain.models.factors import Ridge
from fairexplain.models.imputer import spectral_imputer
from fairexplain.models.rankers import item_knn
from fairexplain.models.solver import solve, train
from fairexplain.models.svdpp import SVDpp
from fairexplain.papers.acfr import acfr
from fairexplain.papers.adam import adam_steps, stop_early
from fairexplain.papers.imputers import IMPUTERS, train_imputer
from fairexplain.papers.plain_acfr import Settings, plain_acfr

four_cases = pytest.mark.parametrize(("by", "fairness"), [(b, f) for b in ("user", "item") for f in ("user", "item")])


@pytest.fixture(scope="module")
def model(small):
    return train(small.ratings, Ridge(9, 5, 20))


@pytest.fixture(scope="module")
def imputer(small):
    return spectral_imputer(small.ratings)


def double(model):
    return model.having([w.double() for w in model.weights])


def test_the_solver_ends_where_autograd_finds_no_slope(model):
    dense, ratings = DenseSVDpp(solve(double(model), tolerance=1e-14)), model.ratings
    errors = (dense(torch.tensor(ratings.user), torch.tensor(ratings.item)) - torch.tensor(ratings.value)) / model.scale
    ridges = {"p": 9, "q": 9, "y": 20, "b_user": 5, "b_item": 5}
    (errors.square().sum() + sum(ridges[name] * w.square().sum() for name, w in dense.named_parameters())).backward()
    assert max(w.grad.abs().max() for w in dense.parameters()) < 1e-3 and dense.q.abs().max() > 0.1


def test_the_papers_training_equals_dense_adam(model):
    fast, ratings = double(model), model.ratings
    dense, user, item = DenseSVDpp(fast), torch.tensor(ratings.user), torch.tensor(ratings.item)
    optimiser = torch.optim.Adam(dense.parameters(), 1e-3)
    for _ in range(5):
        errors = (dense(user, item) - torch.tensor(ratings.value)) / model.scale
        used = [dense.p[user], dense.b_user[user], dense.q[item], dense.b_item[item], dense.y[item]]
        optimiser.zero_grad()
        ((errors.square().sum() + 1e-3 * sum(w.square().sum() for w in used)) / 2).backward()
        optimiser.step()
    adam_steps(fast, 1e-3)(5)
    assert np.allclose(fast.predict(ratings), dense(user, item).detach(), atol=1e-7)


def test_diverged_training_is_reported():
    with pytest.raises(fx.InputError, match="diverged"):
        stop_early([torch.zeros(1)], lambda: np.nan, patience=2, limit=9)


@pytest.mark.parametrize("kind", IMPUTERS)
def test_imputed_rows_equal_pairwise_predictions(small, kind):
    imputer = train_imputer(small.ratings, kind=kind)
    pairs = imputer(torch.tensor([3, 5]), torch.tensor([7, 7])).clamp(1, 5)
    assert torch.allclose(imputer.rows("user", np.array([3, 5]))[:, 7], pairs, atol=1e-5)
    assert torch.allclose(imputer.rows("item", np.array([7]), np.array([3, 5]))[0], pairs, atol=1e-5)
    assert (float(imputer.rho) in (0, 1)) == (kind != "fwfm")


def test_item_knn_equals_the_dense_formula(small):
    rated = small.ratings.matrix().toarray() > 0
    w = (rated.T.astype(float) @ rated) / np.sqrt(np.outer(rated.sum(0), rated.sum(0))) * (1 - np.eye(rated.shape[1]))
    lists = item_knn(small.ratings, n=15, neighbours=len(w))
    expected = np.where(rated, -np.inf, rated @ w)
    assert np.allclose(lists.score, expected[lists.user, lists.item], atol=2e-4)
    assert np.allclose(lists.score, np.sort(expected)[lists.user, -lists.rank], atol=2e-4)


def test_ndcg_and_precision_equal_scikit_learns(small):
    known, held = split(small.ratings)
    lists, relevant = item_knn(known), held.matrix().toarray() > 0
    scores = np.full(relevant.shape, -1e9)
    scores[lists.user, lists.item] = -lists.rank
    tested, ours = relevant.any(1), list_accuracy(lists, held, 5)
    assert ours.ndcg.mean() == pytest.approx(ndcg_score(relevant[tested], scores[tested], k=5))
    assert ours.precision.mean() == pytest.approx(
        np.take_along_axis(relevant, np.argsort(-scores)[:, :5], 1)[tested].mean()
    )


@four_cases
@pytest.mark.parametrize("implicit", [True, False])
def test_acfr_equals_the_plain_loop(small, imputer, by, fairness, implicit):
    model = double(train(small.ratings, Ridge(6, 5, 20), implicit=implicit, tolerance=1e-3))
    change, entities = Adding(small.ratings, by, imputer), np.array([0, 17, 42])
    fast, plain = (
        acfr(model, change, fairness, entities),
        plain_acfr(DenseSVDpp(model), change, fairness, entities, scale=model.scale),
    )
    assert np.allclose(fast.validity, plain.validity, rtol=1e-6, atol=0)
    assert np.allclose(fast, plain, rtol=1e-4, atol=0)  # Adam magnifies rounding where the true gradient is zero


def test_erasing_without_steps_is_the_direct_effect(model):
    erasing, ratings = Erasing(model.ratings, "user"), model.ratings
    e = pd.Series((model.predict(ratings) - ratings.value) ** 2).groupby(ratings.user).mean()
    direct = [e.var(ddof=0) - e.drop(u).var(ddof=0) for u in range(5)]
    assert np.allclose(acfr(model, erasing, "user", np.arange(5), Settings(fair_steps=0)).score, direct, atol=1e-6)
    assert np.allclose(screen(Influence(model, "user"), erasing).direct[:5, 0], direct, atol=1e-6)
    assert (acfr(model, erasing, "user", np.arange(5)).validity > direct).all()


@four_cases
@pytest.mark.parametrize("add", [True, False])
def test_refit_and_its_screen_predict_retraining(model, imputer, by, fairness, add):
    change, influence = (
        (Adding(model.ratings, by, imputer) if add else Erasing(model.ratings, by)),
        Influence(model, fairness),
    )
    truth = retrained_fall(model, change, fairness, list(np.arange(12)[:, None]))
    (scores,), estimates = refit(influence, change), screen(influence, change).fall[:, 0]
    assert np.linalg.norm(scores.score[:12] - truth) < 0.3 * np.linalg.norm(truth) and not scores.estimate.any()
    assert np.corrcoef(estimates, scores.score)[0, 1] > 0.7


@four_cases
@pytest.mark.parametrize("add", [True, False])
def test_retraining_and_refit_agree_with_another_optimiser_from_scratch(by, fairness, add):
    ratings = fx.synthetic(users=60, items=40, ratings=1200).ratings
    model = SVDpp(Ridge(7, 5, 20)).fit(ratings)
    change = Adding(ratings, by, spectral_imputer(ratings)) if add else Erasing(ratings, by)
    each_alone = list(np.arange(5)[:, None])
    truth = falls_from_scratch(model, change, fairness, each_alone)
    assert np.linalg.norm(retrained_fall(model, change, fairness, each_alone) - truth) < 0.05 * np.linalg.norm(truth)
    (scores,) = refit(Influence(model, fairness), change)
    misses = np.sort(np.abs(scores.score[:5] - truth))
    assert misses[-2] < 0.05 * np.linalg.norm(truth)  # one edit may wake a factor, which refit cannot foresee


def test_large_data_marks_its_estimates(model, imputer):
    (scores,) = refit(Influence(model, "user"), Adding(model.ratings, "user", imputer), budget=1)
    assert (~scores.estimate).sum() == 20 and not scores.estimate[scores.score.idxmax()]


def test_single_ratings_predict_retraining(model):
    ratings, control = model.ratings, solve(model, tolerance=CONVERGED)
    scores = refit_ratings(Influence(model, "user"), Erasing(ratings, "user"), 4).head(8)
    rests = [ratings[(ratings.user != 4) | (ratings.item != item)] for item in scores.index]
    truth = [unfairness(control, "user") - unfairness(solve(control, r, CONVERGED), "user", r) for r in rests]
    assert np.corrcoef(scores.score, truth)[0, 1] > 0.97


@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (-0.375, 0.875), (-25, 25)])
def test_planted_causes_are_found(small, shift, scale):
    frame, rng = small.ratings.frame(), np.random.default_rng(0)
    erratic, flop = frame.user.value_counts().index[40], frame.item.value_counts().index[20]
    noisy, panned = frame.copy(), frame.copy()
    noisy.loc[frame.user == erratic, "rating"] = rng.choice([1, 5], (frame.user == erratic).sum())
    panned.loc[frame.item == flop, "rating"] = 1
    for planted, by, cause in [(noisy, "user", erratic), (panned, "item", flop)]:
        why = fx.explain(planted.assign(rating=shift + scale * planted.rating), by, by, intervention="erase")
        assert why.scores.id[0] == cause


@pytest.mark.parametrize("method", ["refit", "acfr"])
def test_scale_and_row_order_change_no_ranking(small, method):
    frame = small.ratings.frame()
    base = fx.explain(frame, "item", "user", method=method).scores
    pd.testing.assert_frame_equal(fx.explain(frame[::-1], "item", "user", method=method).scores, base)
    wide = fx.explain(frame.assign(rating=25 * frame.rating - 25), "item", "user", method=method).scores
    assert list(wide.id[:3]) == list(base.id[:3]) and wide.score[0] == pytest.approx(25**4 * base.score[0], rel=0.02)


@pytest.mark.parametrize("method", ["refit", "acfr"])
def test_own_fairness_function(small, method):
    own, built_in = (
        fx.explain(small, "item", f, method=method).scores.set_index("id").score
        for f in (lambda p: p.matrix.var(1, correction=0).mean(), "item")
    )
    assert own.corr(built_in) > 0.999
    with pytest.raises(fx.InputError, match="one finite number"):
        fx.explain(small, fairness=lambda p: p.rated, method=method)


def test_own_model_is_explained_and_left_alone(model):
    dense = DenseSVDpp(SVDpp().fit(fx.synthetic(12, 10, 70).ratings))
    before = dense.matrix().detach()
    scores = fx.explain(fx.synthetic(12, 10, 70), model=dense).scores
    assert len(scores) == len(before) and (scores.validity > 0).all() and torch.equal(dense.matrix(), before)


def test_degenerate_ratings():
    tiny = pd.DataFrame({"user": [1, 1, 2], "item": [1, 2, 1], "rating": [1, 5, 3]})
    for options in [{}, {"method": "acfr"}, {"intervention": "erase"}, {"by": "item", "fairness": "item"}]:
        assert np.isfinite(fx.explain(tiny, **options).scores.score).all()
    for flat in (tiny.assign(rating=4), tiny.drop(columns="rating")):
        with pytest.raises(fx.InputError, match="no ratings that differ"):
            fx.explain(flat)


@pytest.mark.real
def test_movielens_accuracy():
    known, held = split(fx.load("ml-100k").ratings)
    assert rmse(SVDpp().fit(known).predict(held), held) <= 0.92
