"""Each re-ranker against an independent answer. What they all promise is in test_reranker_contract.py."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import linprog

import fairexplain as fx
from fairexplain.attribution.provider import provider_scores
from fairexplain.measures.providers import slot_weights
from fairexplain.models.rankers import item_knn
from fairexplain.papers.configre import configre_phases

LEVELS = ["continent", "country"]


def case(seed, scores="smooth", users=None):
    "Ragged lists over co-productions, with targets that the candidates may not reach."
    rng = np.random.default_rng(seed)
    users = users or int(rng.integers(3, 40))
    items = 24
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


def whole_program(fair, tolerance, whole=False):
    "HiGHS on a variable for every candidate and rank: the least excess in slots, then the best score."
    lists = fair.inputs.candidates
    providers = fair.inputs.providers
    k = fair.k
    entry, place = np.nonzero(np.arange(k) < lists.lengths[lists.user][:, None])
    w = slot_weights(k, fair.attention)[place]
    user = lists.user[entry]
    count = len(entry)
    load = providers.a.toarray()[lists.item[entry]] * w[:, None]
    excess, allowance = providers.excess(load).T, (tolerance * providers.by_level(load)).T
    groups, levels = len(excess), len(providers.levels)

    def sums(keys):
        return np.eye(keys.max() + 1)[keys].T[np.unique(keys)]

    slots, newcomers = sums(user * k + place), sums(user) * (lists.rank[entry] > k)
    blocks = [
        [excess, -np.eye(groups), None],
        [-excess, -np.eye(groups), None],
        [-allowance, sums(providers.level), -np.eye(levels)],
        [sums(entry), None, None],
        [newcomers, None, None],
    ]
    upper = sparse.block_array([[b if b is None else sparse.csr_array(b) for b in row] for row in blocks])
    limits = [0] * (2 * groups + levels) + [1] * len(lists) + [k if fair.cap is None else fair.cap] * len(newcomers)
    equal = {"A_eq": np.pad(slots, [(0, 0), (0, groups + levels)]), "b_eq": np.ones(len(slots))}
    miss = np.append(np.zeros(count + groups), np.ones(levels))
    least = linprog(miss, upper, limits, **equal).fun
    low, span = lists.score.min(), np.ptp(lists.score) or 1
    gain = np.pad(w * (lists.score[entry] - low) / span, (0, groups + levels))
    integrality = whole * (np.arange(len(gain)) < count)
    rows = sparse.vstack([upper, miss[None]]), [*limits, least + 1e-9]
    best = linprog(-gain, *rows, **equal, integrality=integrality, options={"mip_rel_gap": 1e-3})
    return least, -best.fun * span + low * (w @ best.x[:count]), span


def disparity_of(fair):
    providers = fair.inputs.providers
    return providers.disparity(providers.load(fair.chosen, fair.attention))


def assert_valid(fair):
    lists, offered = fair.lists, fair.inputs.candidates.frame()
    assert not lists.duplicated(["user", "item"]).any()
    assert len(lists.merge(offered, on=["user", "item", "score"])) == len(lists)
    assert lists.groupby("user").size().equals(offered.groupby("user").size().clip(upper=fair.k))


SCORES = ["smooth", "stars", "popularity", "equal", "negative", "tiny", "shifted", "heavy"]


@pytest.mark.parametrize("seed", range(56))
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
    least, best, span = whole_program(fair, options["tolerance"])
    providers, proof = fair.inputs.providers, fair.certificate
    slots = providers.by_level(providers.load(fair.chosen, fair.attention))
    beyond = np.maximum(disparity_of(fair) - options["tolerance"], 0) * slots
    assert beyond.sum() <= least + len(providers.target)
    assert proof.score <= proof.bound + 1e-9 * max(span, abs(proof.bound))
    if proof.score < best - 1e-3 * abs(best) - 1e-5 * span:  # then no whole lists that are as fair can do better
        reached = np.maximum(disparity_of(fair), options["tolerance"]) + 1e-9
        best = whole_program(fair, reached, whole=True)[1]
        assert proof.score >= best - 1e-3 * abs(best) - 1e-5 * span


@pytest.mark.parametrize("seed", range(32))
def test_the_bound_covers_all_lists_that_are_as_fair(seed):
    options = {"counting": ["split", "full"][seed // 8 % 2], "tolerance": [0, 0.1][seed // 16]}
    fair = fx.rerank(**case(seed, SCORES[seed % 8], users=1 + seed % 7), k=3, **options)
    _, best, span = whole_program(fair, np.maximum(disparity_of(fair), options["tolerance"]) + 1e-9, whole=True)
    assert fair.certificate.bound >= best - 1e-5 * span
    assert fair.certificate.score >= best - 2e-3 * max(abs(best), span)


@pytest.mark.parametrize("counting", ["split", "full"])
def test_a_tolerance_is_kept_and_its_bound_holds(counting):
    given = case(3, users=150)
    fair = fx.rerank(**given, k=3, counting=counting, tolerance=0.05)
    least, best, span = whole_program(fair, 0.05)
    assert least < 1e-9 and not fair.certificate.unreachable
    assert 0.04 < disparity_of(fair).max() <= 0.05
    assert fair.certificate.bound >= best - 1e-6 * span and fair.certificate.score >= 0.995 * best


def test_the_bound_can_be_recomputed_from_the_prices(small):
    fair = fx.rerank(item_knn(small.ratings), small, levels="continent", k=5)
    recs, providers = fair.inputs.candidates, fair.inputs.providers
    net = pd.Series(recs.score - (providers.a @ fair.certificate.prices)[recs.item])
    assert net.groupby(recs.user).nlargest(5).sum() == pytest.approx(fair.certificate.bound, rel=1e-6)
    assert (np.abs(fair.shares.after - fair.shares.target) * len(fair.lists) < 1).all()


@pytest.mark.parametrize("method", ["optimal", "pfair"])
@pytest.mark.parametrize("ceiling", [0.5, 0])
def test_ranks_break_ties(small, method, ceiling):
    recs = item_knn(small.ratings, 40).frame()
    tied = recs.assign(score=recs.score.clip(upper=recs.score.quantile(ceiling)))
    by_score, by_rank = (fx.rerank(each, small, method=method) for each in (recs, tied))
    assert by_rank.losses.replaced.mean() < 1.15 * by_score.losses.replaced.mean()
    assert_valid(by_rank)


def test_masked_scores_change_nothing(small):
    recs = item_knn(small.ratings, 40).frame().drop(columns="rank")
    masked = np.arange(len(recs)) % 7 == 0
    expected = fx.rerank(recs[~masked], small).lists
    assert fx.rerank(recs.assign(score=recs.score.mask(masked, -1e10)), small).lists.equals(expected)


@pytest.mark.parametrize("options", [{"tolerance": 0.05}, {"cap": 1}, {"method": "configre"}, {"method": "pfair"}])
def test_a_share_of_zero_gets_no_slot(small, options):
    recs = item_knn(small.ratings, 40).frame()
    banned = small.items.item[small.items.country.str.contains("United Kingdom")]
    fair = fx.rerank(recs, small, targets=pd.DataFrame({"group": ["United Kingdom"], "share": [0]}), **options)
    assert fair.shares.set_index("group").before["United Kingdom"] > 0
    assert not fair.lists.item.isin(banned).any()
    if fair.certificate:
        assert len(fair.policy.rank(banned.to_numpy(), np.ones(len(banned)))) == 0


def test_configre_lowers_disparity_under_full_counting(small):
    fair = fx.rerank(item_knn(small.ratings), small, method="configre", counting="full")
    assert fair.after.disparity["country"] < fair.before.disparity["country"] / 2


def test_an_absent_group_is_named(two_countries):
    french = pd.DataFrame({"user": [1, 2], "item": "fra", "score": 1.0})
    fair = fx.rerank(french, k=1, **two_countries)
    assert fair.certificate.unreachable == ["country: Italy"] and fair.after.disparity == {"country": 1}


def test_candidates_that_are_already_rated_are_noted(two_countries):
    even = pd.DataFrame({"user": [1, 1, 2, 2], "item": ["fra", "ita", "ita", "fra"], "score": [9.0, 8, 2, 1]})
    assert any(
        "2 candidates are items that their user has already rated" in n for n in fx.rerank(even, **two_countries).notes
    )


def naive_configre(lists, providers, k):
    a = providers.a.toarray()
    room = np.minimum(lists.lengths, k)
    budget = providers.target * providers.overlap * room.sum() + 1e-9
    load = np.zeros(a.shape[1])
    phases = np.zeros(len(lists), int)
    by_score = np.argsort(-lists.score)
    user = lists.user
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
                phases[e] = phase
                load += row
                room[user[e]] -= 1
    return phases


@pytest.mark.parametrize("seed", range(12))
def test_configre(seed):
    given = case(seed, users=1500 if seed == 0 else None)
    fair = fx.rerank(**given, k=3, method="configre", counting=["split", "full"][seed % 2])
    lists, providers = fair.inputs.candidates, fair.inputs.providers
    phases = configre_phases(lists, providers, 3)
    assert (phases == naive_configre(lists, providers, 3)).all()
    for phase in (1, 2):
        load = providers.a[lists.item[(phases > 0) & (phases <= phase)]].sum(axis=0)
        assert (load <= providers.target * providers.overlap * len(fair.lists) + 1e-6)[
            providers.level <= 2 - phase
        ].all()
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


@pytest.mark.real
def test_movies_targets():
    from fairexplain.data.splits import split

    data = fx.load("movies")
    train, test = split(data.ratings)
    recs = item_knn(train)
    ranks = recs.frame().drop(columns="score")  # CONFIGRE's best form
    theirs = fx.rerank(ranks, train, data.groups, method="configre").chosen
    ours = fx.rerank(recs, train, data.groups).chosen
    before, paper, ours = (fx.measure(lists, train, data.groups, test=test) for lists in (recs, theirs, ours))
    assert max(ours.disparity.values()) <= 1e-3 < paper.disparity["country"]
    assert 0.98 * before.accuracy["ndcg"] < paper.accuracy["ndcg"] < ours.accuracy["ndcg"]
