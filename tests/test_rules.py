"""Tables of bounds, exclusions and pins as people write them, and what the command makes of them."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import fairexplain as fx
from fairexplain.cli import app
from fairexplain.models.rankers import item_knn
from fairexplain.rerankers import market, optimal
from fairexplain.rules.exclusions import read_exclusions


@pytest.fixture(scope="module")
def recs(small):
    return item_knn(small.ratings, 50).frame()


@pytest.fixture
def run(small, recs, tmp_path, monkeypatch):
    "Run the command with some tables, given as text."
    monkeypatch.chdir(tmp_path)
    recs.to_csv("recs.csv", index=False)
    small.ratings.frame().to_csv("log.csv", index=False)
    small.items.to_csv("items.csv", index=False)

    def rerank(*words, **tables):
        for name, text in tables.items():
            (tmp_path / f"{name}.csv").write_text(text)
            words += (f"--{name}", f"{name}.csv")
        return CliRunner().invoke(app, ["rerank", "recs.csv", "--ratings", "log.csv", "--out", "lists.csv", *words])

    return rerank


GROUPS = ("--groups", "items.csv", "--levels", "continent,country")


@pytest.mark.parametrize(
    "text",
    [
        "level,group,min,max\npopularity,tail,0.3,\n",
        "Level;Group;Min;Max\nPopularity;tail;0,3;\n",
        "level,group,floor\npopularity, tail ,30 %\n",
        "popularity,min\ntail,30%\n",
        "level,group,min,max,why\npopularity,tail,0.1,,law\npopularity,tail,0.3,0.9,contract\n",
    ],
)
def test_a_floor_however_it_is_written(run, text):
    assert run("--costs", "costs.csv", bounds=text).exit_code == 0
    assert fx.measure("lists.csv", "log.csv").measures["tail"].value == pytest.approx(0.3)
    assert list(pd.read_csv("costs.csv").status) == ["floor"]


@pytest.mark.parametrize(
    ("table", "text", "message"),
    [
        ("bounds", "level,group,min,max\npopularity,tail,30,\n", "line 2.*Write a fifth as 0.2"),
        ("bounds", "level,group,min,max\nstudio,Acme,,0.1\n", "is not a level"),
        ("bounds", "level,group,min,max\ncountry,United Kingdon,,0.1\n", "Is it 'United Kingdom'"),
        ("bounds", "level,group,min,max\nitem,99999,,0.1\n", "is not an item of"),
        ("bounds", "level,group,min,max\npopularity,tail,0.5,0.4\n", "min above its max"),
        ("bounds", "level,group,share\npopularity,tail,0.5\n", "no min or max"),
        ("pins", "item,rank\n5,0\n", "not a rank from 1 to 10"),
        ("pins", "item,rank\n5,1\n5,2\n", "second rank"),
        ("exclude", "Customer No,item\n1,5\n", "'Customer No' is not understood.*--columns user="),
        ("pins", "Customer No,item,rank\n1,5,1\n", "'Customer No' is not understood"),
        ("bounds", "popularity,min,mx\ntail,0.1,0.2\n", "'mx' is not understood"),
        ("bounds", "user,popularity,max\n1,tail,0\n", "'user' is not understood"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(run, table, text, message):
    result = run(*GROUPS, **{table: text})
    assert result.exit_code == 2
    assert pd.Series([result.stderr]).str.contains(message).all(), result.stderr


@pytest.mark.parametrize(
    "text", ["item\n{}\n{}\n", "{}\n{}\n", "user,item\n,{}\n*,{}\n", "sku,why\n{},sold\n{},sold\n"]
)
@pytest.mark.parametrize("options", [(), (*GROUPS, "--tolerance", "0.9"), (*GROUPS, "--method", "configre")])
def test_exclusions_however_they_are_written(run, recs, text, options):
    favourites = recs[recs["rank"] <= 10].item.value_counts().index[:2]
    assert run(*options, exclude=text.format(*favourites)).exit_code == 0
    lists = pd.read_csv("lists.csv")
    assert not lists.item.isin(favourites).any() and len(lists) == 10 * recs.user.nunique()


def test_empty_tables_change_nothing(run, recs):
    assert run(exclude="item\n", pins="item,rank\n", bounds="level,group,min,max\n").exit_code == 0
    assert list(pd.read_csv("lists.csv").item) == list(recs[recs["rank"] <= 10].item)


def test_bounds_in_conflict_give_the_closest_lists_and_exit_code_1(run):
    text = "level,group,min,max\npopularity,tail,0.4,\npopularity,head,0.7,\nitem,*,,0.9\n"
    result = run(bounds=text)
    assert result.exit_code == 1
    assert "tail (popularity) at least 40%" in result.stderr and "head (popularity) at least 70%" in result.stderr
    assert "(item)" not in result.stderr
    assert 0.3 - 1e-9 <= fx.measure("lists.csv", "log.csv").measures["tail"].value <= 0.4


def test_a_table_of_rules_is_never_overwritten(run):
    result = run("--costs", "bounds.csv", bounds="popularity,min\ntail,30%\n")
    assert result.exit_code == 2 and pd.read_csv("bounds.csv").shape == (1, 2)


@pytest.mark.parametrize("attention", ["visibility", "exposure"])
def test_lists_within_their_bounds_come_back_unchanged(small, recs, attention):
    bounds = pd.DataFrame({"level": ["popularity", "country"], "group": ["head", "*"], "min": [0.2, None], "max": 1.0})
    fair = fx.rerank(recs.assign(score=recs.score.round()), small, bounds=bounds, attention=attention)
    assert list(fair.lists.item) == list(recs[recs["rank"] <= 10].item)


def test_a_ceiling_makes_no_more_swaps_than_it_needs(small, recs):
    shown = recs[recs["rank"] <= 10].item
    favourite = shown.mode()[0]
    fair = fx.rerank(recs, small, bounds=pd.DataFrame({"item": [favourite], "max": [10 / len(shown)]}))
    assert fair.losses.replaced.sum() == (shown == favourite).sum() - 10


def test_a_lone_column_of_text_ids_loses_its_header(save):
    assert list(read_exclusions(save("item\nb\n0037\nc\n")).items.keys) == ["b", "c", "0037"]


def test_a_policy_keeps_users_01_and_1_apart_and_refuses_a_table_of_ids():
    recs = pd.DataFrame({"user": ["01", "01", "1", "1"], "item": ["fra", "ita"] * 2, "score": [2, 1, 2, 1]})
    policy = fx.rerank(recs, recs[["user", "item"]], k=1, exclude=recs.head(1)[["user", "item"]]).policy
    assert [policy.recommend(["fra", "ita"], [2, 1], user) for user in ("01", "1")] == [["ita"], ["fra"]]
    with pytest.raises(fx.InputError, match="column of items"):
        policy.recommend(["fra", "ita"], [2, 1], "1", exclude=recs)
    with pytest.raises(fx.InputError, match="column of items"):
        policy.learn(recs)


def test_a_pin_in_a_short_list_moves_up_and_a_new_item_is_shown(two_countries):
    recs = pd.DataFrame({"user": [1, 1, 2], "item": ["fra", "ita", "fra"], "score": [0.9, 0.5, 0.4]})
    fair = fx.rerank(recs, two_countries["ratings"], k=3, pins=pd.DataFrame({"item": ["new"], "rank": [3]}))
    assert fair.lists.to_numpy().tolist() == [
        [1, "fra", 1, 0.9],
        [1, "ita", 2, 0.5],
        [1, "new", 3, 0.5],
        [2, "fra", 1, 0.4],
        [2, "new", 2, 0.4],
    ]


@pytest.mark.parametrize("attention", ["visibility", "exposure"])
@pytest.mark.parametrize("floor", [0, 0.5], ids=["in reach", "out of reach"])
def test_thousands_of_sellers(monkeypatch, attention, floor):
    "Each of 2,500 sellers has two items. The first 50 are in nobody's candidates."
    monkeypatch.setattr(optimal, "best_mixture", None)  # neither a flow nor the direct road needs it
    rng = np.random.default_rng(0)
    users = 3000
    items = np.concatenate([100 + rng.choice(4900, 60, replace=False) for _ in range(users)])
    recs = pd.DataFrame({"user": np.repeat(range(users), 60), "item": items})
    recs["score"] = rng.random(len(recs)) - recs.item / 5000
    sellers = pd.DataFrame({"item": range(5000), "seller": np.arange(5000) // 2})
    fair_share = 1 / 2500
    bounds = pd.DataFrame({"seller": range(2500), "max": 1.5 * fair_share})
    bounds["min"] = np.where(bounds.seller < 50, floor, 0.5) * fair_share
    assert len(recs) > market.FEW_ENTRIES

    fair = fx.rerank(recs, recs[["user", "item"]].head(9000), sellers, bounds=bounds, attention=attention)
    reached = fair.bounds[fair.bounds.group.astype(int) >= 50]
    assert reached.miss.max() <= (0 if attention == "visibility" else 0.5)
    assert sorted(fair.certificate.conflicts) == sorted(f"seller: {number}" for number in range(50 if floor else 0))
    assert fair.certificate.gap < (1e-4 if attention == "visibility" else 5e-3)
