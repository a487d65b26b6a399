"""The figures of `measure` and `compare`, against their definitions written out in pandas."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairexplain as fx
from fairexplain.data.splits import split


@pytest.fixture(scope="module")
def shop():
    "Clicks, with lists of unequal lengths, a user whom the log lacks, and a shown item that nobody has clicked on."
    data = fx.synthetic(users=500, items=150, ratings=12_000)
    train, test = (part.frame()[["user", "item"]] for part in split(data.ratings))
    recs = fx.recommend(train, "ease", n=12)
    recs = recs[recs["rank"] <= 4 + recs.user % 9]
    recs.loc[(recs.user == 5) & (recs["rank"] == 2), "item"] = 9999
    random = np.random.default_rng(0)
    users = data.users[["user"]].assign(gender=random.choice(["F", "M"], 500), age=random.integers(18, 70, 500))
    return {"recs": recs, "ratings": train[train.user != 8], "test": test[test.user > 3], "users": users}


def each_users_figures(shop):
    top = shop["recs"].query("rank <= 10")
    counts = shop["ratings"].item.value_counts()
    rows = {}
    for user, own in top.groupby("user"):
        wanted = set(shop["test"].item[shop["test"].user == user])
        rows[user] = {"slots": len(own), "popularity": own.item.map(counts).fillna(0).sum()}
        if wanted:
            hit = own.item.isin(wanted)
            best = sum(1 / np.log2(2 + place) for place in range(min(10, len(wanted))))
            gain = (hit / np.log2(1 + own["rank"])).sum()
            rows[user] |= {"ndcg": gain / best, "recall": hit.sum() / len(wanted), "precision": hit.sum() / 10}
    return pd.DataFrame(rows).T.join(shop["users"].set_index("user"))


def test_every_figure_is_its_definition(shop):
    own, top = each_users_figures(shop), shop["recs"].query("rank <= 10")
    counts = shop["ratings"].item.value_counts()
    head = counts[counts >= counts[counts.cumsum() >= 0.8 * counts.sum()].iloc[0]].index
    slots = top.item.value_counts().reindex(counts.index.union(top.item.unique()), fill_value=0).to_numpy()
    by_gender = own.groupby("gender")
    crossed = own.groupby(["gender", own.age >= 40]).ndcg.mean()
    expected = own[["ndcg", "recall", "precision"]].mean().to_dict() | {
        "popularity": own.popularity.sum() / len(top),
        "tail": 1 - top.item.isin(head).mean(),
        "gini": abs(slots[:, None] - slots).mean() / (2 * slots.mean()),
        "coverage": (slots > 0).mean(),
        "gap.gender": np.ptp(by_gender.ndcg.mean()),
        "gap.gender*age": np.ptp(crossed),
        "gap.age": np.ptp(own.groupby(pd.qcut(own.age, 4)).ndcg.mean()),
        "popularity_gap.gender": np.ptp(by_gender.popularity.sum() / by_gender.slots.sum()),
    }
    found = fx.measure(**shop, by="gender,age,gender*age:40")
    assert found.frame().value[list(expected)].to_dict() == pytest.approx(expected)
    assert all(each.low <= each.value <= each.high for each in found.measures.values())

    groups = found.user_groups.query("attribute == 'gender' and measure == 'ndcg'")
    assert groups.users.tolist() == by_gender.ndcg.count().tolist()
    assert (groups.high - groups.low).tolist() == pytest.approx(2 * 1.97 * by_gender.ndcg.sem(), rel=0.02)


def test_the_adjusted_gap_is_a_least_squares_fit(shop):
    shop = shop | {"recs": shop["recs"].query("user != 8")}
    own, log = each_users_figures(shop).dropna(), shop["ratings"]
    log = log.assign(popularity=np.log1p(log.groupby("item").user.transform("size")))
    habits = log.groupby("user").popularity.agg(["size", "mean"]).loc[own.index]
    activity, taste = np.log1p(habits["size"]), habits["mean"]
    design = np.column_stack([own.gender == "F", own.gender == "M", activity, activity**2, taste, taste**2])
    women, men, *_ = np.linalg.lstsq(design.astype(float), own.ndcg.to_numpy(float))[0]

    found = fx.measure(**shop, by="gender")
    assert found.measures["adjusted_gap.gender"].value == pytest.approx(abs(women - men), rel=1e-5)


def test_habits_explain_a_gap_that_only_they_cause(shop):
    activity = shop["ratings"].user.value_counts().reindex(shop["users"].user, fill_value=0).to_numpy()
    noise = np.random.default_rng(0).normal(scale=0.2, size=len(activity))
    users = shop["users"].assign(plan=np.where(np.log1p(activity) + noise > np.log(20), "paid", "free"))
    found = fx.measure(**shop | {"users": users}, by="plan").measures
    assert found["popularity_gap.plan"].low > 0 and found["adjusted_gap.plan"].low == 0


def test_position_weights_change_exposure_alone(two_countries):
    recs = pd.DataFrame({"user": 1, "item": ["fra", "ita"], "rank": [1, 2]})
    for weights in ([3, 1], "3,1", pd.DataFrame({"rank": [2, 3, 1], "weight": [1, 0, 3]})):
        found = fx.measure(recs, **two_countries, k=2, weights=weights)
        assert (found.disparity, found.exposure) == ({"country": 0}, {"country": 0.5})


def test_figures_do_not_depend_on_the_order_of_rows_or_on_how_ids_are_typed(shop):
    shuffled = {name: frame.sample(frac=1, random_state=0) for name, frame in shop.items()}
    as_text = {name: frame.astype({"user": str}) for name, frame in shuffled.items()}
    as_text["users"]["gender"] = np.where(
        as_text["users"].age % 5, as_text["users"].gender, " " + as_text["users"].gender.str.lower()
    )
    pd.testing.assert_frame_equal(fx.measure(**shop).frame(), fx.measure(**as_text).frame())


def test_a_users_table_alone_gives_every_attribute_that_names_nobody(shop):
    users = shop["users"].assign(email=shop["users"].user.map("person{}@example.org".format), team="same")
    found = fx.measure(**shop | {"users": users})
    assert list(found.user_groups.attribute.unique()) == ["gender", "age", "activity"]
    assert "example.org" not in json.dumps(found.summary())


def test_small_groups_are_pooled_or_left_out(shop):
    def groups(jobs):
        found = fx.measure(**shop | {"users": shop["users"].assign(job=jobs), "test": None}, by="job")
        return found.user_groups.groupby("group", sort=False).users.first().to_dict(), found.notes[-1]

    assert groups(np.repeat(["cook", "poet", "pilot", "", "vet"], [300, 160, 15, 15, 10])) == (
        {"cook": 300, "poet": 160, "small groups, pooled": 40},
        "job: 40 users in 3 group(s) of under 20 are pooled.",
    )
    assert groups(np.repeat(["cook", "", "vet"], [300, 190, 10]))[0] == {"cook": 300, "unknown": 190}


def test_cells_without_an_answer_are_one_group_and_do_not_stop_the_bands(shop):
    users = shop["users"].astype("str").assign(zip=range(10_000, 10_500), tags=[["a"]] * 500)
    users.loc[:149, "age"] = "prefer not to say"
    users.loc[:99, "gender"] = ["", "Unknown", "N/A", "null"] * 25
    found = fx.measure(shop["recs"], shop["ratings"], users=users[:-20])
    sizes = found.user_groups.groupby(["attribute", "group"]).users.first()
    assert list(sizes["gender"].index) == ["F", "M", "unknown"] and sizes["gender", "unknown"] == 120
    assert len(sizes["age"]) == 5 and sizes["age", "unknown"] == 170 and "zip" not in sizes
    assert "gender: 120 users have none, and are in the group 'unknown'." in found.notes


def test_lists_without_a_gap_are_not_said_to_have_gained_one(shop):
    for_everyone = pd.merge(shop["users"][["user"]], pd.DataFrame({"item": range(1, 11)}), how="cross")
    found = fx.compare([shop["recs"], for_everyone], shop["ratings"], users=shop["users"], by="gender")
    assert found.changes["lists 2"]["popularity_gap.gender"].high <= 1e-9


def test_a_result_is_false_if_a_rule_is_broken(shop):
    assert fx.measure(**shop, require="gini<=1") and not fx.measure(**shop, require="gini<0.1")


def test_a_folder_of_partitions_reads_as_one_file(shop, tmp_path):
    shop["recs"].assign(part=shop["recs"].user % 3).to_parquet(tmp_path / "recs", partition_cols=["part"])
    assert fx.measure(**shop | {"recs": tmp_path / "recs"}).measures == fx.measure(**shop).measures


def test_a_comparison_finds_a_planted_loss_and_who_pays_it(shop):
    old = shop["recs"]
    is_woman = old.user.isin(shop["users"].user[shop["users"].gender == "F"])
    new = old[~(is_woman & (old["rank"] == 1))].sample(frac=1, random_state=0)
    options = {name: frame for name, frame in shop.items() if name != "recs"}
    found = fx.compare({"old": old, "new": new, "copy": old}, **options, by="gender")

    loss = each_users_figures(shop | {"recs": new.assign(rank=new.groupby("user")["rank"].rank())}).ndcg
    loss -= each_users_figures(shop).ndcg
    change = found.changes["new"]["ndcg"]
    assert change.value == pytest.approx(loss.mean()) and change.high < 0
    assert change.high - change.low == pytest.approx(2 * 1.98 * loss.sem(), rel=0.2)
    assert not found.frame().query("lists == 'copy'").real.any()

    payers = found.user_groups.query("lists == 'new'").set_index(["measure", "group"]).value
    assert payers["replaced"].tolist() == [1, 0] and payers["ndcg", "M"] == 0
    assert found.summary()["who_pays"]["new"]["lose"] == (loss < -1e-9).sum()
    assert found.measurements["old"].measures == fx.measure(**shop, by="gender").measures


@pytest.fixture
def folder(shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, frame in (
        shop | {"worse": shop["recs"].query("rank > 2"), "some": shop["recs"].query("user > 9")}
    ).items():
        frame.to_csv(f"{name}.csv", index=False)
    twice = pd.concat([shop["users"], shop["users"].head(1).assign(age=99)])
    twice.to_csv("twice.csv", index=False)
    return ["--ratings", "ratings.csv", "--test", "test.csv"]


def test_the_gate_has_a_line_for_each_broken_rule(folder, run):
    rules = ["--require", "gini<=0.1", "--require", "ndcg>=1%", "--require", "Tail >= 90 %"]
    result = run("measure", "recs.csv", *folder, *rules, "--json")
    broken = [line for line in result.stderr.splitlines() if not line.startswith("Note")]
    assert result.exit_code == 1 and [line.split(". ")[0] for line in broken] == [
        "Broken: gini<=0.1",
        "Broken: Tail >= 90 %",
    ]
    summary = json.loads(result.stdout, parse_constant=pytest.fail)
    assert [rule["passed"] for rule in summary["rules"]] == [False, True, False] and not summary["passed"]
    assert set(summary["measures"]["gini"]) == {"value", "low", "high", "chance"}

    ndcg = summary["measures"]["ndcg"]
    limit = (ndcg["low"] + ndcg["value"]) / 2
    close = run("measure", "recs.csv", *folder, "--require", f"ndcg>={limit}")
    assert close.exit_code == 0 and "limit is inside the interval" in close.stdout
    assert run("measure", "recs.csv", *folder, "--require", f"low(ndcg)>={limit}").exit_code == 1


def test_a_comparison_gates_every_set_but_the_first(folder, run):
    limit = fx.measure("recs.csv", "ratings.csv", test="test.csv").accuracy["ndcg"]
    for rule in (f"ndcg>={limit}", "change(ndcg)>=-0.01"):
        assert run("compare", "worse.csv", "recs.csv", *folder, "--require", rule).exit_code == 0
        result = run("compare", "recs.csv", "recs.csv", "worse.csv", *folder, "--require", rule, "--plot", "plot.svg")
        assert (
            result.exit_code == 1 and result.stderr.count("Broken for worse.csv") == result.stderr.count("Broken") == 1
        )
    assert "Accuracy against fairness" in Path("plot.svg").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (
            "measure recs.csv --users users.csv --by sex",
            "users.csv has no column 'sex'. Its columns are 'gender', 'age'",
        ),
        ("measure recs.csv --by gender", "Pass --users FILE"),
        ("measure recs.csv --users users.csv --by gender:3", "cannot be cut into bands"),
        ("measure recs.csv --users users.csv --by age:20-30", "like age:25/50"),
        ("measure recs.csv --users users.csv --by age,age:30", "names 'age' twice"),
        ("measure recs.csv --users users.csv --by age --min-group 400", "no two groups of 400"),
        ("measure recs.csv --users twice.csv", "twice.csv, line 502, column 'user': '1' is listed again"),
        ("measure recs.csv --require gini=0.9", "Write each like"),
        ("measure recs.csv --require gini=<0.9", "Write each like"),
        ("measure recs.csv --by activity --require gap<=0.1", "Did you mean gap.activity?"),
        ("measure recs.csv --require gini<=0,9", "decimal point"),
        ("measure recs.csv --require gini<=90", "between 0 and 1"),
        ("measure recs.csv --require popularity<=5%", "number of interactions"),
        ("measure recs.csv --require gimi<=0.9", "The measures are: ndcg, recall"),
        ("measure recs.csv --require disparity.country<=5%", "It needs --groups"),
        ("measure recs.csv --require change(ndcg)>=0", "Use compare"),
        ("measure recs.csv -k 2 --weights 1,0.5", "weights would have no effect"),
        ("measure recs.csv --weights 1,0.5", "2 numbers for lists of 10"),
        ("measure recs.csv -k 2 --weights 1,-1", "not negative"),
        ("compare recs.csv", "two or more"),
        ("compare recs.csv some.csv", "9 of the 500 in recs.csv, such as '1', have no list in some.csv"),
        ("compare some.csv recs.csv", "have no list in some.csv"),
        ("compare recs.csv worse.csv --require change(ndcg)>=-1%", "could mean points"),
        ("compare recs.csv worse.csv --plot plot.doc", "Use one of: .png"),
    ],
)
def test_bad_input_names_its_cause(words, message, folder, run):
    result = run(*words.split(), *folder)
    assert result.exit_code == 2 and message in result.stderr and result.stderr.count("\n") == 1


def test_plots_and_pages_keep_users_text_as_text(shop):
    evil = "<script>$x^2$"
    users = shop["users"].assign(gender=shop["users"].gender.replace("F", evil))
    options = {"ratings": shop["ratings"], "users": users, "by": "gender"}
    measured = fx.measure(shop["recs"], **options, test=shop["test"])
    compared = fx.compare({evil: shop["recs"], "new": shop["recs"].query("rank > 1")}, **options)
    for result in (measured, compared):
        for page in (result._repr_html_(), result.plot()._repr_mimebundle_()["image/svg+xml"]):
            assert "<script>" not in page and "&lt;script&gt;$x^2$" in page
    assert measured.plot("items")._repr_mimebundle_()["text/plain"] == "Who gets the slots"
