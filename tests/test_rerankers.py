import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import linprog

import fairexplain as fx
from fairexplain.explainers.provider import provider_scores
from fairexplain.metrics.visibility import slot_weights
from fairexplain.models.rankers import item_knn
from fairexplain.rerankers.configre import configre_phases

LEVELS = ["continent", "country"]


def case(seed, scores="smooth", users=None):
    "Ragged lists over co-productions, with targets that the candidates may not reach."
    rng = np.random.default_rng(seed)
    users, items = users or int(rng.integers(3, 40)), 24
    origins = [
        rng.choice(6, rng.choice([1, 1, 2, 3]), replace=False, p=[0.4, 0.2, 0.2, 0.1, 0.05, 0.05]) for _ in range(items)
    ]
    groups = pd.DataFrame({"item": range(items), "continent": [o // 2 for o in origins], "country": origins})
    ratings = pd.DataFrame({"user": rng.integers(30, size=150), "item": rng.integers(items, size=150)})
    offered = rng.choice([14, items])
    pairs = [(u, i) for u in range(users) for i in rng.choice(offered, rng.integers(2, 14), replace=False)]
    recs = pd.DataFrame(pairs, columns=["user", "item"])
    noise = rng.random(len(recs))
    kinds = {
        "smooth": noise,
        "stars": np.ceil(5 * noise),
        "popularity": recs.item % 7,
        "equal": 1.0,
        "negative": -1e6 * noise,
        "tiny": 1e-9 * (noise - 0.3),
        "shifted": 1e4 + noise,
        "heavy": np.exp(12 * noise),
    }
    return {"recs": recs.assign(score=kinds[scores]), "ratings": ratings, "groups": groups, "levels": LEVELS}


def whole_program(fair, tolerance):
    "HiGHS on a variable for every candidate and rank: the least excess in slots, then the best score."
    lists, providers, k = fair.inputs.candidates, fair.inputs.providers, fair.k
    entry, place = np.nonzero(np.arange(k) < lists.lengths[lists.user][:, None])
    w, user, count = slot_weights(k, fair.attention)[place], lists.user[entry], len(entry)
    excess = (providers.excess(providers.a.toarray())[lists.item[entry]] * w[:, None]).T
    groups, levels = len(excess), len(providers.levels)

    def sums(keys):
        return np.eye(keys.max() + 1)[keys].T[np.unique(keys)]

    slots, newcomers = sums(user * k + place), sums(user) * (lists.rank[entry] > k)
    allowance = tolerance * providers.by_level(providers.load(lists.top(k), fair.attention)).min()
    blocks = [
        [excess, -np.eye(groups), None],
        [-excess, -np.eye(groups), None],
        [None, sums(providers.level), -np.eye(levels)],
        [sums(entry), None, None],
        [newcomers, None, None],
    ]
    upper = sparse.block_array([[b if b is None else sparse.csr_array(b) for b in row] for row in blocks])
    limits = (
        [0] * 2 * groups
        + [allowance] * levels
        + [1] * len(lists)
        + [k if fair.cap is None else fair.cap] * len(newcomers)
    )
    equal = {"A_eq": np.pad(slots, [(0, 0), (0, groups + levels)]), "b_eq": np.ones(len(slots))}
    miss = np.append(np.zeros(count + groups), np.ones(levels))
    least = linprog(miss, upper, limits, **equal).fun
    low, span = lists.score.min(), np.ptp(lists.score) or 1
    gain = np.pad(w * (lists.score[entry] - low) / span, (0, groups + levels))
    best = linprog(-gain, sparse.vstack([upper, miss[None]]), [*limits, least + 1e-9], **equal)
    return least, allowance, -best.fun * span + low * (w @ best.x[:count]), span


def assert_valid(fair):
    lists, offered = fair.lists, fair.inputs.candidates.frame()
    assert not lists.duplicated(["user", "item"]).any()
    assert len(lists.merge(offered, on=["user", "item", "score"])) == len(lists)
    assert lists.groupby("user").size().equals(offered.groupby("user").size().clip(upper=fair.k))


SCORES = ["smooth", "stars", "popularity", "equal", "negative", "tiny", "shifted", "heavy"]


@pytest.mark.parametrize("seed", range(160))
def test_optimal_against_highs(seed):
    rng = np.random.default_rng(seed)
    options = {
        "counting": ["split", "full"][rng.integers(2)],
        "attention": ["visibility", "visibility", "exposure"][rng.integers(3)],
        "tolerance": [0, 0, 0.1][rng.integers(3)],
        "cap": [None, None, 1][rng.integers(3)],
    }
    fair = fx.rerank(**case(seed, SCORES[seed % 8]), k=int(rng.integers(1, 5)), **options)
    assert_valid(fair)
    assert options["cap"] is None or fair.losses.replaced.max() <= 1
    least, allowance, best, span = whole_program(fair, options["tolerance"])
    providers, proof = fair.inputs.providers, fair.certificate
    excess = providers.by_level(np.abs(providers.excess(providers.load(fair.chosen, fair.attention))))
    assert np.maximum(excess - allowance, 0).sum() <= least + len(providers.target)
    assert proof.bound >= best - 1e-5 * span
    assert proof.score >= best - 1e-3 * abs(best) - 1e-5 * span
    assert proof.gap <= 1e-3 or proof.bound - proof.score < 1e-5 * span


def test_the_bound_can_be_recomputed_from_the_policy(small):
    recs = item_knn(small.ratings).frame()
    fair = fx.rerank(recs, small, levels="continent", k=5)
    net = recs.score - fair.policy.prices(recs.item.to_numpy())
    assert net.groupby(recs.user).nlargest(5).sum() == pytest.approx(fair.certificate.bound, rel=1e-6)
    assert (np.abs(fair.shares.after - fair.shares.target) * len(fair.lists) < 1).all()


def test_an_absent_group_is_named_and_fair_lists_are_unchanged(two_countries):
    french = pd.DataFrame({"user": [1, 2], "item": "fra", "score": 1.0})
    fair = fx.rerank(french, k=1, **two_countries)
    assert fair.certificate.unreachable == ["country: Italy"] and fair.after.disparity == {"country": 1}
    even = pd.DataFrame({"user": [1, 1, 2, 2], "item": ["fra", "ita", "ita", "fra"], "score": [9.0, 8, 2, 1]})
    for method in ["optimal", "configre", "pfair", "cpfair"]:
        assert fx.rerank(even, k=1, method=method, **two_countries).lists.item.tolist() == ["fra", "ita"]
    assert any(
        "2 candidates are items that their user has already rated" in n for n in fx.rerank(even, **two_countries).notes
    )


def naive_configre(lists, providers, k):
    a, room = providers.a.toarray(), np.minimum(lists.lengths, k)
    budget, load, phases = providers.target * room.sum() + 1e-9, np.zeros(a.shape[1]), np.zeros(len(lists), int)
    by_score, user = np.argsort(-lists.score), lists.user
    fine = sorted(np.flatnonzero(providers.level == 1), key=lambda g: providers.target[g])
    buckets = [e for g in fine for e in by_score if a[lists.item[e], g]]
    for phase, order, bound in [
        (1, buckets, providers.level < 2),
        (2, buckets, providers.level < 1),
        (3, by_score, False),
    ]:
        for e in order:
            row = a[lists.item[e]]
            if not phases[e] and room[user[e]] and not ((load + row > budget) & (row > 0) & bound).any():
                phases[e], load = phase, load + row
                room[user[e]] -= 1
    return phases


@pytest.mark.parametrize("seed", range(12))
def test_configre(seed):
    given = case(seed, users=1500 if seed == 0 else None)
    fair = fx.rerank(**given, k=3, method="configre", counting=["split", "full"][seed % 2])
    assert_valid(fair)
    lists, providers = fair.inputs.candidates, fair.inputs.providers
    phases = configre_phases(lists, providers, 3)
    assert (phases == naive_configre(lists, providers, 3)).all()
    for phase in (1, 2):
        load = providers.a[lists.item[(phases > 0) & (phases <= phase)]].sum(axis=0)
        assert (load <= providers.target * len(fair.lists) + 1e-6)[providers.level <= 2 - phase].all()
    renamed = {
        name: given[name]
        .assign(**{c: 9999 - given[name][c] for c in ("user", "item") if c in given[name]})
        .sample(frac=1, random_state=1)
        for name in ("recs", "ratings", "groups")
    }
    again = fx.rerank(**renamed, levels=LEVELS, k=3, method="configre", counting=fair.inputs.counting).lists
    assert set(zip(9999 - again.user, 9999 - again.item)) == set(zip(fair.lists.user, fair.lists.item))


@pytest.mark.parametrize("seed", range(5))
def test_baselines(seed):
    swapped, nudged = (fx.rerank(**case(seed, "tiny", 40), k=3, method=method) for method in ("pfair", "cpfair"))
    assert_valid(swapped)
    assert_valid(nudged)
    assert swapped.after.disparity["country"] < swapped.before.disparity["country"]
    largest = nudged.shares.query("level == 'continent'").nlargest(1, "target").iloc[0]
    assert largest.after < largest.before


@pytest.mark.parametrize("attention", ["visibility", "exposure"])
@pytest.mark.parametrize("by", ["user", "item"])
def test_provider_scores_equal_removing_and_measuring(by, attention):
    inputs = fx.rerank(**case(1), k=3, method="cpfair").inputs
    lists, providers = inputs.candidates, inputs.providers

    def disparity(candidates):
        return providers.disparity(providers.load(candidates.top(3), attention)).sum()

    scores = provider_scores(lists, providers, by, 3, attention).score
    without = [disparity(lists.take(np.flatnonzero(getattr(lists, by) != e))) for e in scores.index]
    assert np.allclose(scores, disparity(lists) - np.array(without))


@pytest.mark.parametrize("options", [{}, {"attention": "exposure"}, {"cap": 1}])
def test_a_saved_policy_serves_the_same_lists(small, tmp_path, options):
    recs = item_knn(small.ratings).frame()
    fair = fx.rerank(recs, small, k=5, **options)
    fair.policy.save(tmp_path / "policy.json")
    policy, same = fx.Policy.load(tmp_path / "policy.json"), 0
    for (_, offered), (_, chosen) in zip(recs.groupby("user"), fair.lists.groupby("user")):
        items, top = offered.item.to_numpy(), policy.rank(offered.item.to_numpy(), offered.score)
        assert (top == policy.rank([f"{i}.0" for i in items], offered.score)).all()
        same += len(set(items[top]) & set(chosen.item))
    assert same > 0.93 * len(fair.lists)
    assert (policy.prices(np.array([-1, 10**9])) == policy.unknown).all()


def test_policy_version_1_opens_with_numpy_alone(save):
    stored = {"format": "fairexplain-policy", "version": 1, "k": 1, "reorder": False, "cap": None, "groups": {}}
    path = save(json.dumps(stored | {"unknown": 0.0, "items": {"a": 0.5}}), "policy.json")
    code = "import sys, fairexplain as fx; policy = fx.Policy.load(sys.argv[1])\n"
    code += "print(policy.rank(['a', 'b'], [1, .6]), 'pandas' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "[1] False\n"
    with pytest.raises(fx.InputError, match="version 2"):
        fx.Policy.load(save(json.dumps(stored | {"version": 2})))
    with pytest.raises(fx.InputError, match="not a policy"):
        fx.Policy.load(save("[1]"))


@pytest.mark.real
def test_movies_targets():
    from fairexplain.data.ratings import split

    data = fx.load("movies")
    train, test = split(data.ratings)
    recs = item_knn(train)
    lists = [recs, *(fx.rerank(recs, train, data.groups, method=method).chosen for method in ("configre", "optimal"))]
    before, paper, ours = (fx.measure(each, train, data.groups, test=test) for each in lists)
    assert max(ours.disparity.values()) <= 1e-3
    assert before.accuracy["ndcg"] - ours.accuracy["ndcg"] <= (before.accuracy["ndcg"] - paper.accuracy["ndcg"]) / 10
