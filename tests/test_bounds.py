"""Bounds, exclusions and pins against HiGHS on the whole program, which is written here from the frames alone."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

import fairexplain as fx
from fairexplain.rerankers import market, optimal, sifting
from fairexplain.rerankers.warm_start import warm_start

ITEMS = 30


def shop(seed, users=None, nested=None):
    "Random inputs with a random mix of rules. Sellers nest in countries, unless items are shared or bands cross them."
    rng = np.random.default_rng(seed)
    users = users or int(rng.integers(4, 70))
    k = int(rng.integers(1, 5))
    nested = rng.random() < 0.5 if nested is None else nested
    sellers = [rng.choice(8, 1 if nested else rng.choice([1, 1, 2]), replace=False) for _ in range(ITEMS)]
    groups = pd.DataFrame({"item": range(ITEMS), "country": [own // 3 for own in sellers], "seller": sellers})
    ratings = pd.DataFrame({"user": rng.integers(users, size=90), "item": (ITEMS * rng.random(90) ** 2).astype(int)})
    pairs = [(user, item) for user in range(users) for item in rng.choice(ITEMS, rng.integers(9, 16), replace=False)]
    recs = pd.DataFrame(pairs, columns=["user", "item"])
    recs["score"] = rng.random(len(recs)) - recs.item / ITEMS

    present = np.unique(np.concatenate(sellers))
    possible = [
        ("seller", rng.choice(present), rng.uniform(0.1, 0.3), None),
        ("seller", "*", rng.choice([None, 0.03]), rng.uniform(0.15, 0.4)),
        ("country", present[0] // 3, rng.uniform(0.1, 0.3), rng.uniform(0.35, 0.5)),
        ("item", "*", None, rng.uniform(0.05, 0.2)),
        ("item", recs.item.max(), rng.uniform(0.01, 0.1), None),
        *([] if nested else [("popularity", "tail", rng.uniform(0.2, 0.6), None)]),
    ]
    chosen = rng.choice(len(possible), rng.integers(1, 5), replace=False)
    given = {"recs": recs, "ratings": ratings.drop_duplicates(), "groups": groups, "levels": ["country", "seller"]}
    given["k"] = k
    given["bounds"] = pd.DataFrame([possible[each] for each in chosen], columns=["level", "group", "min", "max"])
    given["attention"] = "visibility" if nested else ["visibility", "exposure"][rng.integers(2)]
    given["counting"] = ["split", "full"][rng.integers(2)]
    given["cap"] = [None, None, 1][rng.integers(3)]
    given["exclude_seen"] = bool(rng.integers(2))
    if rng.random() < 0.5:
        blocked = recs.sample(users, random_state=seed)[["user", "item"]]
        given["exclude"] = pd.concat([blocked, pd.DataFrame({"user": ["*"], "item": [3]})])
    if rng.random() < 0.5:
        given["pins"] = pd.DataFrame({"user": ["*", 1, 2], "item": [7, 8, 7], "rank": [k, k, 1]})
    return given


def members(given, level):
    "How much each item counts for each group of a level."
    if level == "item":
        return pd.DataFrame(np.eye(ITEMS))
    if level == "popularity":
        counts = given["ratings"].item.value_counts()
        least = counts[counts.cumsum() >= 0.8 * counts.sum()].iloc[0]
        in_head = counts.reindex(range(ITEMS), fill_value=0) >= least
        return pd.DataFrame({"head": in_head, "tail": ~in_head}).astype(float)
    table = pd.get_dummies(given["groups"][level].explode()).groupby(level=0).max().astype(float)
    return table if given["counting"] == "full" else table.div(table.sum(axis=1), axis=0)


def rules_of(given):
    "For each floor and ceiling, what one showing of each item adds to the amount by which it is broken."
    rules = {}
    for level, rows in given["bounds"].groupby("level"):
        table = members(given, level)
        listed = {row.group: row for row in rows.itertuples()}
        offered = set(given["recs"].item) - ({3} if "exclude" in given else set())
        for group in table:
            row = listed.get(group) or (listed.get("*") if level != "item" or group in offered else None)
            if row and pd.notna(row.min):
                rules[level, group, "min"] = row.min * table.sum(axis=1) - table[group]
            if row and pd.notna(row.max):
                rules[level, group, "max"] = table[group] - row.max * table.sum(axis=1)
    return pd.DataFrame(rules)


def options_of(given):
    "Every item that a user may have at each rank."
    k = given["k"]
    banned = {tuple(row) for row in given.get("exclude", pd.DataFrame()).to_numpy()}
    banned |= {tuple(row) for row in given["ratings"].to_numpy()} if given["exclude_seen"] else set()
    rows = []
    for user, own in given["recs"].sort_values("score", ascending=False).groupby("user"):
        allowed = {row.item: row.score for row in own.itertuples() if not {(user, row.item), ("*", row.item)} & banned}
        pins = {1: {k: 8}, 2: {1: 7}}.get(user, {k: 7}) if "pins" in given else {}
        pins = {rank: item for rank, item in pins.items() if (user, item) not in banned}
        free = [item for item in allowed if item not in pins.values()]
        for rank in range(1, k + 1):
            if rank in pins:
                rows.append((user, rank, pins[rank], allowed.get(pins[rank], min(allowed.values())), False))
            else:
                rows += [(user, rank, item, allowed[item], n >= k - len(pins)) for n, item in enumerate(free)]
    return pd.DataFrame(rows, columns=["user", "rank", "item", "score", "newcomer"])


def weights(given, rows):
    return (1 / np.log2(1 + rows["rank"]) if given["attention"] == "exposure" else np.ones(len(rows))).astype(float)


class Best(NamedTuple):
    is_possible: bool
    score: float


def by_highs(given, whole, slack=0.0):
    "The best lists that break no rule by more than its `slack`."
    options = options_of(given)
    w = np.asarray(weights(given, options))

    def sums(*columns):
        number = options.groupby(list(columns)).ngroup()
        return sparse.csr_array((np.ones(len(options)), (number, range(len(options)))))

    constraints = [
        LinearConstraint(sums("user", "rank"), 1, 1),
        LinearConstraint(sums("user", "item"), 0, 1),
        LinearConstraint(sums("user") * options.newcomer.to_numpy(), 0, given["cap"] or given["k"]),
        LinearConstraint(rules_of(given).loc[options.item].to_numpy().T * w, ub=slack + 1e-7),
    ]
    found = milp(-w * options.score, constraints=constraints, bounds=Bounds(0, 1), integrality=int(whole))
    return Best(found.success, -found.fun if found.success else np.nan)


def checked(given):
    "Our result and how far it breaks each rule, after checking that its lists are valid."
    fair = fx.rerank(**given)
    lists = fair.lists
    shown = lists.merge(options_of(given), on=["user", "rank", "item", "score"])
    assert len(shown) == len(lists) == given["k"] * given["recs"].user.nunique()
    assert not lists.duplicated(["user", "item"]).any()
    assert shown.groupby("user").newcomer.sum().max() <= (given["cap"] or given["k"])

    w = np.asarray(weights(given, lists))
    broken = np.maximum(w @ rules_of(given).loc[lists.item].to_numpy(), 0)
    assert fair.certificate.score == pytest.approx(w @ lists.score)
    assert fair.certificate.slack == pytest.approx(broken.max(), abs=1e-5)
    return fair, broken


@pytest.fixture(params=["all at once", "sifted, in parts"])
def any_size(request, monkeypatch):
    "Small inputs, solved as small ones are and as large ones are."
    if request.param != "all at once":
        monkeypatch.setattr(market, "FEW_ENTRIES", 0)
        monkeypatch.setattr(optimal, "ONE_PART", 0)
        monkeypatch.setattr(sifting, "warm_start", partial(warm_start, passes=2))  # so that sifting needs its rounds


@pytest.mark.parametrize("seed", range(40))
def test_nested_bounds_are_met_exactly_and_at_the_best_score(seed, any_size):
    given = shop(seed, nested=True)
    fair, broken = checked(given)
    best = by_highs(given, whole=True)
    assert fair.passed == best.is_possible == (broken.max() < 1e-6)
    if best.is_possible:
        assert fair.certificate.score == pytest.approx(best.score, abs=1e-3)
        assert fair.certificate.bound == pytest.approx(best.score, abs=1e-3)
    else:
        assert fair.certificate.conflicts


@pytest.mark.parametrize("seed", range(100, 136))
def test_other_bounds_are_met_within_their_slack_and_the_certificate_holds(seed):
    given = shop(seed, nested=False)
    fair, broken = checked(given)
    proof = fair.certificate
    in_fractions = by_highs(given, whole=False)
    if not in_fractions.is_possible:
        assert proof.conflicts and not fair.passed
    elif not fair.passed:
        assert not by_highs(given, whole=True).is_possible
    else:
        assert broken.max() < 1
        assert proof.score >= in_fractions.score - 1.5  # a few swaps, for rounding
    if len(fair.lists) < 40:
        assert proof.bound >= by_highs(given, whole=True, slack=broken).score - 1e-3


@pytest.mark.parametrize("seed", range(200, 206))
def test_many_users_come_close_to_the_best_lists_in_fractions(seed, any_size):
    given = shop(seed, users=300, nested=False)
    fair, broken = checked(given)
    assert fair.passed == by_highs(given, whole=False).is_possible
    best = by_highs(given, whole=False, slack=broken).score
    assert fair.certificate.score >= best - 0.005 * len(fair.lists)


@pytest.mark.parametrize("seed", range(36))
def test_the_bounds_that_are_named_conflict_by_themselves(seed):
    given = shop(seed, users=12)
    fair = fx.rerank(**given)
    if fair.certificate.conflicts:
        named = fair.bounds[fair.bounds.status.isin(["missed", "conflict"])]
        alone = named[["level", "group", "min", "max"]].assign(
            group=[int(group) if group.isdigit() else group for group in named.group]
        )
        assert not by_highs(given | {"bounds": alone}, whole=True).is_possible


@pytest.mark.parametrize("seed", range(8))
def test_a_price_is_the_most_that_easing_a_bound_regains(seed):
    given = shop(seed, users=150, nested=seed < 4) | {"cap": None, "counting": "split"}
    given["bounds"] = pd.DataFrame({"level": "item", "group": [0, ITEMS - 1], "min": [None, 0.06], "max": [0.04, None]})
    fair = fx.rerank(**given)
    rules = rules_of(given).columns
    here = by_highs(given, whole=seed < 4).score
    for row in fair.bounds.itertuples():
        regained = (
            by_highs(given, whole=seed < 4, slack=1.0 * (rules.get_level_values(1) == int(row.group))).score - here
        )
        assert row.status in ("floor", "ceiling") and 0.95 * regained <= row.price <= 2 * regained


@pytest.mark.parametrize("nested", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_bounds_come_before_targets(seed, nested):
    given = shop(seed, users=80, nested=nested) | {"cap": None}
    alone = fx.rerank(**given)
    both, broken = checked(given | {"targets": "ratings", "tolerance": [0, 0.05][seed % 2]})
    assert broken.sum() <= alone.bounds.miss.sum() + 1
    assert sum(both.after.of(both.attention).values()) < sum(alone.after.of(both.attention).values()) + 1e-9
    assert both.passed == alone.passed


def test_a_long_chain_of_swaps_is_still_cheaper_than_a_miss():
    "The last item has a floor, and the others are full. Every one of 300 users must move up by one item."
    users = np.arange(300)
    recs = pd.DataFrame({"user": np.tile(users, 2), "item": [*users, *users + 1], "score": np.repeat([1, 0], 300)})
    bounds = pd.DataFrame({"item": users + 1, "min": 1 / 300})
    fair = fx.rerank(recs, recs[["user", "item"]], k=1, bounds=bounds)
    assert fair.passed and (fair.lists.item == users + 1).all()
