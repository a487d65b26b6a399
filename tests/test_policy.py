"""Serving is never worse than not serving, whatever the depth, the ties or the masks."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fairexplain as fx
from fairexplain.models.rankers import item_knn
from fairexplain.serving.spreading import Fitted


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


@pytest.fixture(scope="module")
def ruled(data, forms):
    "A batch under every kind of rule. Item 1 is out of stock, and the pinned item is one that few are offered."
    recs = forms["deep"]
    best = recs[recs["rank"] == 1]
    rare = recs.item.value_counts().index[-1]
    rules = {
        "bounds": pd.DataFrame({"popularity": ["tail"], "min": [0.25]}),
        "exclude": pd.concat([best[["user", "item"]].head(100), pd.DataFrame({"user": ["*"], "item": [1]})]),
        "pins": pd.DataFrame({"user": ["*", 5], "item": [rare, 2], "rank": [3, 3]}),
        "exclude_seen": True,
    }
    with_seen = pd.concat([recs.drop(columns="rank"), data.ratings.frame()[["user", "item"]].assign(score=99.0)])
    return with_seen, rules, fx.rerank(with_seen, data, **rules)


def test_exclusions_and_pins_hold_in_a_saved_policy_as_in_the_batch(data, ruled, tmp_path):
    recs, rules, fair = ruled
    fair.policy.save(tmp_path / "policy.json")
    policy = fx.Policy.load(tmp_path / "policy.json")
    rows = [
        (user, item, rank)
        for user, own in recs.groupby("user")
        for rank, item in enumerate(policy.recommend(own.item, own.score, user), 1)
    ]
    online = pd.DataFrame(rows, columns=["user", "item", "rank"])
    forbidden = pd.concat([data.ratings.frame(), rules["exclude"].head(100)])[["user", "item"]].astype(int)
    for lists in (fair.lists, online):
        assert len(lists) == 10 * recs.user.nunique() and not lists.duplicated(["user", "item"]).any()
        assert lists.merge(forbidden).empty and 1 not in set(lists.item)
        assert fx.measure(lists, data).measures["tail"].value == pytest.approx(0.25, abs=0.005)
    pinned = fair.lists[(fair.lists["rank"] == 3) & fair.lists.item.isin(rules["pins"].item)]
    assert len(pinned.merge(online)) == len(pinned) > 0.9 * recs.user.nunique()


def test_a_request_that_forgets_its_user_or_its_pinned_item_is_told(ruled):
    _, rules, fair = ruled
    with pytest.raises(fx.InputError, match="Pass user="):
        fair.policy.rank([3, 4], [0.5, 0.4])
    with pytest.warns(UserWarning, match="Use recommend"):
        fair.policy.rank([3, 4], [0.5, 0.4], user="a stranger")
    assert fair.policy.recommend([3, 4], [0.5, 0.4], "a stranger", exclude=[4]) == [3, rules["pins"].item[0]]


@pytest.mark.parametrize("form", [np.array, set, pd.Series, lambda ids: list(map(str, ids))])
def test_a_requests_own_exclusions_hold_for_known_and_unknown_items(form):
    policy = fx.Policy({"1": 0.0, "2": -9.0}, unknown=0, k=3, fitted=Fitted(depth=9, scale=1))
    assert policy.rank(np.array([1, 2, 8, 9]), [4, 3, 2, 1], exclude=form([2, 8])).tolist() == [0, 3]


@pytest.mark.parametrize("repeated", ["known", "new"])
def test_a_candidate_that_is_there_twice_is_shown_once(repeated):
    policy = fx.Policy({"known": 0.0, "other": 0.0}, unknown=0, k=2, fitted=Fitted(depth=9, scale=1))
    assert policy.recommend([repeated, repeated, "other"], [2, 3, 1]) == [repeated, "other"]


def test_a_batch_of_users_is_ranked_as_each_would_be(data, forms):
    policy = fx.rerank(forms["deep"], data).policy
    rng = np.random.default_rng(0)
    shared, scores = np.arange(1, 101), 5 * rng.random((20, 100))
    own = rng.permuted(np.tile(shared, (20, 1)), axis=1)
    excluded = own[:, :30]
    for items, each in [(shared, [shared] * 20), (own, own), (own.astype(str).tolist(), own)]:
        expected = [policy.rank(ids, row, exclude=out) for ids, row, out in zip(each, scores, excluded)]
        assert np.array_equal(policy.rank_batch(items, scores, exclude=excluded), expected)
    with pytest.raises(fx.InputError, match="for as many"):
        policy.rank_batch(own[:5], scores)


@pytest.fixture(scope="module")
def drifting():
    "Users in order of how much of the largest country they are offered, so the first are unlike the rest."
    data = fx.synthetic(users=2400, items=400, ratings=60_000)
    recs = item_knn(data.ratings, 100).frame()
    first_country = data.items.set_index("item").country.str.contains(data.items.country.mode()[0], regex=False)
    order = recs[recs["rank"] <= 10].item.map(first_country).groupby(recs.user).sum().sort_values().index
    by_user = dict(list(recs.groupby("user")))
    requests = [(user, by_user[user].item.to_numpy(), by_user[user].score.to_numpy()) for user in order]
    return data, recs[recs.user.isin(order[:400])], requests[400:]


def replayed(policy, requests, learn_every):
    rows, shown = [], []
    for user, items, scores in requests:
        shown.append(items[policy.rank(items, scores)])
        rows += [(user, item) for item in shown[-1]]
        if len(shown) == learn_every:
            policy.learn(shown if learn_every > 1 else shown[0])
            shown = []
    return pd.DataFrame(rows, columns=["user", "item"])


@pytest.mark.parametrize("attention", ["visibility", "exposure"])
def test_learning_keeps_drifting_traffic_on_target(drifting, attention):
    data, early, requests = drifting

    def left(learn_every):
        lists = replayed(fx.rerank(early, data, attention=attention).policy, requests, learn_every)
        return fx.measure(lists, data).of(attention)["country"]

    assert left(learn_every=1) < 0.01 and left(learn_every=100) < 0.03 and left(learn_every=None) > 0.1


def test_learning_holds_a_ceiling_that_did_not_bind_in_the_fit(drifting):
    data, early, requests = drifting
    largest = data.items.country.mode()[0]

    def share(lists):
        return fx.measure(lists, data).shares.set_index("group").visibility[largest]

    ceiling = share(early[early["rank"] <= 10]) + 0.02
    policy = fx.rerank(early, data, bounds=pd.DataFrame({"country": [largest], "max": [ceiling]})).policy
    assert policy.groups == {"country": {largest: 0}}
    assert share(replayed(policy, requests, learn_every=None)) > ceiling + 0.1
    assert ceiling - 0.01 < share(replayed(policy, requests, learn_every=1)) < ceiling + 0.005


def test_what_was_learnt_survives_a_restart(drifting, tmp_path):
    data, early, requests = drifting
    policy = fx.rerank(early, data).policy
    replayed(policy, requests[:200], learn_every=1)
    policy.save(tmp_path / "policy.json")
    restarted = fx.Policy.load(tmp_path / "policy.json")
    assert replayed(restarted, requests[200:400], 1).equals(replayed(policy, requests[200:400], 1))
    assert restarted.items == policy.items and restarted.fitted.flat_below == 0 and restarted.learner.lists == 400
