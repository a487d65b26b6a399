"""Serving is never worse than not serving, whatever the depth, the ties or the masks."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fairexplain as fx
from fairexplain.models.rankers import item_knn
from fairexplain.rerankers.policy import Fitted


@pytest.fixture(scope="module")
def data():
    return fx.synthetic(users=400, items=300, ratings=12_000)


@pytest.fixture(scope="module")
def forms(data):
    "One recommender's candidates, at several depths and with several kinds of tie."
    recs = item_knn(data.ratings, 150).frame()
    ragged = recs[recs["rank"] <= np.where(recs.user % 10, 15, 150)]
    return {
        "deep": recs,
        "shallow": recs[recs["rank"] <= 15],
        "ragged": ragged,
        "clipped": recs.assign(score=recs.score.clip(upper=recs.score.median())),
        "rounded": recs.assign(score=recs.score.round()),
        "constant": recs.assign(score=1.0),
    }


def served(policy, recs):
    items, scores = recs.item.to_numpy(), recs.score.to_numpy()
    rows = [rows[policy.rank(items[rows], scores[rows])] for rows in recs.groupby("user").indices.values()]
    return recs.iloc[np.concatenate(rows)][["user", "item"]]


def disparity(lists, data):
    return fx.measure(lists, data).disparity["country"]


@pytest.mark.parametrize("fitted_to", ["deep", "shallow", "ragged", "clipped", "rounded", "constant"])
def test_serving_is_never_worse_than_no_policy(data, forms, fitted_to, tmp_path):
    fair = fx.rerank(forms[fitted_to], data)
    fair.policy.save(tmp_path / "policy.json")
    policy = fx.Policy.load(tmp_path / "policy.json")
    after = {name: disparity(served(policy, recs), data) for name, recs in forms.items()}
    assert max(after.values()) < fair.before.disparity["country"]
    assert max(map(abs, policy.groups["country"].values())) <= max(np.ptp(forms["deep"].score), 20)
    if fitted_to != "ragged":
        assert after[fitted_to] < fair.after.disparity["country"] + 0.01


def test_stretching_softens_the_overshoot_on_a_second_page(data, forms):
    policy = fx.rerank(forms["deep"], data).policy
    second_page = forms["deep"].query("rank > 10")
    stretched = disparity(served(policy, second_page), data)
    policy.fitted = replace(policy.fitted, flat_below=0)
    assert stretched < 0.75 * disparity(served(policy, second_page), data)


@pytest.mark.parametrize("factor", [2, 10, 1000])
def test_scores_that_have_shrunk_do_not_let_the_prices_take_over(data, forms, factor):
    fair = fx.rerank(forms["deep"], data)
    shrunk = forms["deep"].assign(score=forms["deep"].score / factor)
    assert disparity(served(fair.policy, shrunk), data) <= fair.before.disparity["country"]


def test_numpys_own_mask_is_honoured_and_strange_requests_are_named():
    policy = fx.Policy({"1": 0.0, "2": 0.0}, unknown=0, k=2)
    assert policy.rank([1, 2], np.ma.array([9, 1], mask=[True, False])).tolist() == [1]
    with pytest.raises(fx.InputError, match="one user's"):
        policy.rank([[1, 2]], [[0.9, 0.1]])
    with pytest.warns(UserWarning, match="none of these items"):
        policy.rank(["film 1", "film 2"], [0.9, 0.1])


def test_users_with_the_very_same_candidates_are_split(data):
    counts = data.ratings.frame().item.value_counts().head(100)
    recs = pd.DataFrame(
        {"user": np.arange(1, 401).repeat(100), "item": [*counts.index] * 400, "score": [*counts] * 400}
    )
    fair = fx.rerank(recs, data)
    assert disparity(served(fair.policy, recs), data) < fair.after.disparity["country"] + 0.02
    lists = {tuple(fair.policy.rank(counts.index, counts, user=user)) for user in ["ann", "bob", "ann", "bob"]}
    assert len(lists) == 2


@pytest.mark.parametrize("options", [{}, {"attention": "exposure"}, {"cap": 1}, {"tolerance": 0.05}])
def test_a_policy_serves_about_the_batchs_lists_whatever_the_form_of_the_ids(data, forms, options):
    fair = fx.rerank(forms["deep"], data, **options)
    lists = served(fair.policy, forms["deep"])
    assert len(lists.merge(fair.lists)) > 0.9 * len(fair.lists)  # the flattest lists are stretched, and differ
    as_text = forms["deep"].assign(item=forms["deep"].item.astype(float).astype(str))
    assert served(fair.policy, as_text).index.equals(lists.index)
    assert fair.policy.prices(np.array([-7, 10**9])).tolist() == [fair.policy.unknown] * 2


@pytest.mark.parametrize("mask", [-np.inf, np.nan, -3.4e38, -1e30, -1e10])
@pytest.mark.parametrize("fitted", [None, Fitted(depth=9, scale=1)])
def test_masked_items_are_never_served(mask, fitted):
    policy = fx.Policy({"1": -0.5, "2": -0.2, "3": 0.0}, unknown=0, k=3, fitted=fitted)
    assert policy.rank([1, 2, 3], [mask, 0.2, 0.4]).tolist() == [2, 1]
    assert policy.rank([1, 2], [mask, mask]).tolist() == []
    assert policy.rank(np.array([2, -1]), [0.2, 0]).tolist() == policy.rank([2, -1], [0.2, 0]).tolist() == [0]


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("decimals", [1, 9], ids=["tied", "distinct"])
@pytest.mark.parametrize("reorder", [False, True])
def test_the_short_cut_in_ranking_equals_spreading_everything(seed, decimals, reorder):
    rng = np.random.default_rng(seed)
    prices = rng.normal(size=30)
    scores = rng.normal(size=30).round(decimals)
    fitted = Fitted(depth=int(rng.integers(4, 40)), scale=0.7, flat_below=rng.uniform(0, 3))
    cap = [None, 1][seed % 2]
    policy = fx.Policy({str(item): price for item, price in enumerate(prices)}, 0, 4, reorder, cap, fitted=fitted)
    order = np.argsort(-scores, kind="stable")[: fitted.depth]
    net = fitted.spread(scores[order], k=4) - prices[order]
    allowed = [*range(4), *(4 + np.argsort(-net[4:]))[:cap]]
    best = sorted(allowed, key=lambda place: -net[place])[:4]
    assert policy.rank(np.arange(30), scores).tolist() == order[best if reorder else sorted(best)].tolist()


def test_another_kind_of_file_is_named_for_what_it_is(save):
    with pytest.raises(fx.InputError, match="'fairexplain-audit' file, not a policy"):
        fx.Policy.load(save('{"format": "fairexplain-audit", "version": 1}'))
    with pytest.raises(fx.InputError, match="version 3.*Upgrade"):
        fx.Policy.load(save('{"format": "fairexplain-policy", "version": 3}'))
    with pytest.raises(fx.InputError, match="not a policy"):
        fx.Policy.load(save("[1]"))
