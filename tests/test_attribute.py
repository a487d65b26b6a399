"""`attribute` and `repair`, as their users meet them. All data is synthetic."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fairexplain as fx
from fairexplain import registry
from fairexplain.io.planting import burst, ring
from fairexplain.models.adapter import Custom
from fairexplain.models.ease import EASE
from fairexplain.models.ials import IALS
from fairexplain.reproductions.subjects import PlainEASE, grid
from fairexplain.tracing.choosing import Jury
from fairexplain.tracing.stand_ins import ENTITIES


@pytest.fixture(scope="module")
def shop():
    return fx.synthetic(users=500, items=200, ratings=10_000)


@pytest.fixture(scope="module")
def log(shop):
    return shop.ratings.frame()[["user", "item"]]


@pytest.fixture(scope="module")
def recs(log):
    return fx.recommend(log, PlainEASE(200), n=40)


def by_id(found):
    return found.scores.set_index("id").score.sort_index()


@pytest.mark.parametrize(("family", "least"), [("EASE", 0.8), ("item-KNN", 0.7), ("iALS", 0.55)])
def test_ranks_alone_predict_retraining(family, least, log):
    real = list(grid(family).values())[1]
    ranks = fx.recommend(log, real, n=40).drop(columns="score")
    checked = fx.attribute(ranks, log).verify(real, trials=40)
    assert (
        checked.low <= checked.lds <= checked.high and checked.lds > least and (family == "iALS" or not checked.notes)
    )
    assert (checked.ceiling < 1) == (family == "iALS")


@pytest.mark.parametrize("to", ["item", "interaction"])
def test_so_do_the_scores_of_items_and_interactions(to, recs, log):
    checked = fx.attribute(recs, log, to=to).verify(PlainEASE(200), trials=30)
    assert checked.lds > 0.6
    assert 0.5 < np.polyfit(checked.trials.predicted, checked.trials.real, 1)[0] < 2  # in the measure's own units


@pytest.mark.parametrize("name", registry.LIST_MEASURES)
def test_every_measure_is_traced_to_every_kind_of_entity(name, small):
    clicks = small.ratings.frame()
    test = clicks.sample(frac=0.2, random_state=0)
    train = clicks.drop(test.index)
    lists = fx.recommend(train, "ease", n=20)
    for to, count in zip(ENTITIES, [train.user.nunique(), train.item.nunique(), len(train)]):
        found = fx.attribute(
            lists, train, name, to, small.items, "country", test=test, by="activity", recommender="ease"
        )
        scores = found.scores
        assert list(scores) == (["user", "item", "score"] if to == "interaction" else ["id", "score"])
        assert len(scores) == count and scores.score.is_monotonic_decreasing and scores.score.std() > 0
        assert found.segments.groupby("attribute").score.sum().to_numpy() == pytest.approx(scores.score.sum(), abs=1e-4)
        assert ("partly luck" in repr(found)) == (name in ("ndcg", "recall", "precision", "gap", "adjusted_gap"))


def test_users_with_only_obscure_items_do_not_swamp_the_scores(log):
    "A factor model gives them scores close to 0, so their lists turn on next to nothing."
    loners = pd.DataFrame({"user": 1000 + np.arange(200), "item": 1000 + np.arange(200) // 2})
    both = pd.concat([log, loners, pd.DataFrame({"user": [1000, 1002, 1004], "item": [1001, 1002, 3]})])
    real = IALS(8, 10, 3)
    checked = fx.attribute(fx.recommend(both, real, n=40), both, recommender=real).verify(trials=20)
    assert checked.trials.predicted.std() < 2 * checked.trials.real.std()


def test_scores_ignore_the_scale_of_scores_and_the_order_of_rows(recs, log):
    squashed = recs.assign(score=np.tanh(9 * recs.score)).drop(columns="rank").sample(frac=1, random_state=0)
    assert by_id(fx.attribute(squashed, log[::-1])).equals(by_id(fx.attribute(recs, log)))


def test_the_top_ten_alone_give_nearly_the_same_scores(recs, log):
    assert by_id(fx.attribute(recs[recs["rank"] <= 10], log)).corr(by_id(fx.attribute(recs, log))) > 0.98


def test_lists_for_some_users_and_for_strangers(recs, log):
    some = recs[recs.user % 2 == 0].astype({"user": "str", "item": "str"})
    newcomer = some[some.user == "2"].assign(user="newcomer")
    some.loc[some["rank"] == 7, "item"] = "new item"
    for to in ("user", "item"):
        found = fx.attribute(pd.concat([some, newcomer]), log, to=to)
        assert sorted(map(int, found.scores.id)) == sorted(log[to].unique())
        assert by_id(found).rename(int).corr(by_id(fx.attribute(recs, log, to=to))) > 0.8


def test_lists_that_owe_nothing_to_the_log_get_no_ranking(files, run):
    lists = pd.read_csv("recs.csv")
    lists.assign(score=np.random.default_rng(0).random(len(lists))).drop(columns="rank").to_csv("recs.csv", index=False)
    for command in ("attribute", "repair"):
        result = run(command, "recs.csv", *files, "--out", "out.csv")
        assert result.exit_code == 2 and "no scores could be trusted" in result.stderr and not Path("out.csv").exists()
    result = run("attribute", "recs.csv", *files, "--out", "out.csv", "--min-agreement", 0)
    assert result.exit_code == 0 and "rough match" in result.stdout


@pytest.mark.parametrize("command", ["attribute", "repair"])
def test_an_agreement_like_bprs_gets_no_ranking(command, files, run, monkeypatch):
    "On real data, BPR's lists agreed at up to 0.38 while their scores predicted nothing."
    monkeypatch.setattr(Jury, "agreement", lambda jury, recipe: 0.38)
    assert run(command, "recs.csv", *files, "--out", "out.csv").exit_code == 2
    with pytest.raises(fx.InputError, match="no scores could be trusted"):
        getattr(fx, command)("recs.csv", "ratings.csv")


def test_a_fitted_implicit_model_is_used_and_left_as_it_was(log, shop):
    from implicit.cpu.als import AlternatingLeastSquares

    with warnings.catch_warnings(action="ignore"):
        model = AlternatingLeastSquares(8, 1, 5, random_state=3)
    model.fit(sparse.csr_matrix(shop.ratings.pattern()), show_progress=False)
    vectors = model.item_factors.copy()
    items, scores = model.recommend(np.arange(500), sparse.csr_matrix(shop.ratings.pattern()), N=40)
    lists = shop.ratings.users.labels, shop.ratings.items.labels.to_numpy()[items], scores

    found = fx.attribute(lists, log, recommender=model, verify=10)
    assert found.agreement > 0.97 > fx.attribute(lists, log).agreement
    assert np.array_equal(model.item_factors, vectors) and len(found.verification.trials) == 10

    model.item_factors = vectors[::-1]  # as if its rows stood for other ids
    assert 0.3 < fx.attribute(lists, log, recommender=model).agreement < 0.97


def test_a_model_that_cannot_serve_strangers_is_verified_on_the_others(log):
    def train(matrix):
        together = (matrix.T @ matrix).toarray()
        cosine = together / np.sqrt(np.outer(together.diagonal(), together.diagonal()) + 1e-9)
        return lambda users: matrix[users] @ cosine

    found = fx.attribute(fx.recommend(log, Custom(train), n=40), log, "gini", recommender=Custom(train))
    assert found.verify(trials=30).lds > 0.5
    assert "not the one that made yours" in found.verify(IALS(64, 0.1), trials=10).notes[0]


@pytest.mark.parametrize("recommender", [EASE(), IALS(16, 10, 2)], ids=["EASE", "iALS"])
def test_planted_causes_are_found(recommender, log):
    by_popularity = log.item.value_counts().index
    pushed = list(by_popularity[15:27])
    sellers = pd.DataFrame({"item": by_popularity, "seller": np.where(by_popularity.isin(pushed), "acme", "other")})
    days = pd.date_range("2024-01-01", periods=30)
    timed = log.assign(time=np.random.default_rng(0).choice(days, len(log)))

    def worst(plant, to, attribute):
        both = pd.concat([timed, plant.assign(time=days[9])])
        found = fx.attribute(fx.recommend(both, recommender, n=40), both, "disparity", to, sellers)
        return found, found.segments[found.segments.attribute == attribute].nlargest(1, "score").segment.item()

    assert worst(burst(log, pushed, 0.2), "interaction", "period")[1] == "2024-01-10"
    found, group = worst(ring(log, pushed, 40), "user", "look-alikes")
    members = found.labelled().query("`look-alikes` == @group").id.astype("str")
    assert members.str.startswith("ring").sum() > 0.75 * max(40, len(members))


def test_the_command_writes_scores_and_segments(files, run):
    words = "--measure exposure --to item --labelled --segments segments.csv --recommender item-knn --verify 10"
    result = run("attribute", "recs.csv", *files, *words.split(), "--out", "scores.csv")
    assert result.exit_code == 0 and "The LDS is" in result.stdout and "'exposure.country'" in result.stderr
    scores, segments = pd.read_csv("scores.csv"), pd.read_csv("segments.csv")
    sums = segments[segments.attribute == "popularity"].set_index("segment").score
    assert scores.groupby("popularity").score.sum()[sums.index].to_numpy() == pytest.approx(sums.to_numpy())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("attribute --to users", "Use one of: user, item, interaction"),
        ("attribute --measure fairness", "Use one of: ndcg"),
        ("attribute --measure disparity.city", "disparity.continent, disparity.country"),
        ("attribute --measure gap --by activity", "It needs --test"),
        ("attribute --verify 50", "--recommender"),
        ("attribute --verify 3 --recommender ease", "10 or more"),
        ("attribute --period week", "no dates"),
        ("attribute --segments ratings.csv", "is an input"),
        ("repair --budget 2", "such as 0.02 or 2%"),
        ("repair --budget nan", "such as 0.02 or 2%"),
        ("repair --budget 0.0001", "less than one"),
    ],
)
def test_a_fault_is_named_and_nothing_is_written(files, run, words, message):
    pd.read_csv("ratings.csv")[["user", "item"]].to_csv("ratings.csv", index=False)
    command, *options = words.split()
    result = run(command, "recs.csv", *files, *options, "--out", "out.csv")
    assert result.exit_code == 2 and message in result.stderr and not Path("out.csv").exists()


@pytest.mark.parametrize("rows", [["ax", "bx", "by"], ["ax", "ay", "bx", "by", "cz"], ["ax", "bx", "cx", "cy"]])
@pytest.mark.parametrize("to", ENTITIES)
def test_a_tiny_log_gives_finite_scores(rows, to):
    tiny = pd.DataFrame(map(list, rows), columns=["user", "item"])
    found = fx.attribute(fx.recommend(tiny, "ease"), tiny, "gini", to, min_agreement=0)
    assert np.isfinite(found.scores.score).all() and repr(found)


@pytest.mark.parametrize(("name", "sign"), [("popularity", 1), ("disparity.country", 1), ("tail", -1)])
def test_a_repair_from_lists_alone_really_helps(name, sign, recs, log, shop):
    repaired = fx.repair(recs, log, name, 0.05, shop.items, "country")
    new = fx.recommend(repaired.ratings, PlainEASE(200), n=60).merge(log, how="left_anti")
    before, after = (fx.measure(lists, log, shop.items, "country").measures[name].value for lists in (recs, new))
    predicted = repaired.effect.loc[name]

    assert sign * (before - after) > 0.05 * before
    assert predicted.before == pytest.approx(before) and predicted.after - before == pytest.approx(
        after - before, rel=0.4
    )


def test_a_repair_keeps_the_users_own_rows_and_empties_nobody(small, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clicks = small.ratings.frame()[["user", "item"]].astype("str")
    loners = pd.DataFrame({"user": [f"loner {n}" for n in range(40)], "item": clicks.item.mode()[0]})
    rows = pd.concat([clicks, clicks.sample(900, random_state=0), loners]).sample(frac=1, random_state=0)
    rows = pd.DataFrame({"note": '=a, "b"', "Movie ID": "00" + rows.item, "customer": "@" + rows.user})
    rows = rows.assign(line=[f"{n:05}" for n in range(len(rows))])
    rows.to_csv("log.csv", index=False)
    fx.recommend("log.csv", "ease", n=40).to_csv("recs.csv", index=False)

    assert run("repair", "recs.csv", "--ratings", "log.csv", "--budget", "30%", "--out", "out.csv").exit_code == 0
    given, kept = Path("log.csv").read_text().splitlines(), Path("out.csv").read_text().splitlines()
    assert kept == [line for line in given if line in set(kept)] and kept[0] == given[0]
    assert 0.1 * len(rows) < len(given) - len(kept) <= 0.3 * len(rows)

    out = pd.read_csv("out.csv", dtype=str)
    assert set(out.customer) == set(rows.customer) and set(out["Movie ID"]) == set(rows["Movie ID"])
    gone = rows[~rows.line.isin(out.line)]
    assert gone.merge(out, on=["customer", "Movie ID"]).empty  # a repeated pair goes whole


def test_a_repaired_file_has_no_header_if_the_input_had_none(files, run):
    pd.read_csv("ratings.csv").to_csv("bare.tsv", sep="\t", header=False, index=False)
    run("repair", "recs.csv", "--ratings", "bare.tsv", "--out", "out.tsv")
    assert set(Path("out.tsv").read_text().splitlines()) < set(Path("bare.tsv").read_text().splitlines())


def test_a_file_with_semicolons_keeps_them(files, run):
    pd.read_csv("ratings.csv").to_csv("semicolons.csv", sep=";", decimal=",", index=False)
    run("repair", "recs.csv", "--ratings", "semicolons.csv", "--out", "out.csv")
    assert set(Path("out.csv").read_text().splitlines()) < set(Path("semicolons.csv").read_text().splitlines())


def test_rows_that_were_never_text_are_guarded_in_a_csv(recs, log, tmp_path):
    fx.repair(recs, log.assign(note="=1+1")).save(tmp_path / "out.csv")
    assert set(pd.read_csv(tmp_path / "out.csv").note) == {"'=1+1"}


def test_a_repair_of_accuracy_is_not_judged_on_the_rows_that_steered_it(log):
    test = log.sample(frac=0.3, random_state=0)
    train = log.drop(test.index)
    repaired = fx.repair(fx.recommend(train, "ease", n=80), train, "ndcg", 0.05, test=test)
    steered = repaired.rounds.predicted.iloc[-1] - repaired.rounds.predicted.iloc[0]
    assert repaired.effect.after.ndcg - repaired.effect.before.ndcg < steered / 3
    assert "fresh test rows" in repr(repaired)


@pytest.mark.parametrize("recommender", [None, EASE(200)], ids=["predicted", "retrained"])
@pytest.mark.parametrize("kind", ["short", "with own items"])
def test_a_repair_starts_from_lists_like_the_users_own(kind, recommender, recs, log, shop):
    lists = recs[recs["rank"] <= 3]
    if kind == "with own items":
        lists = shop.ratings.users.labels, shop.ratings.items.labels, EASE(200).fit(shop.ratings).scores(np.arange(500))
    repaired = fx.repair(lists, log, recommender=recommender)
    assert repaired.rounds.iloc[0, 1] == pytest.approx(fx.measure(lists, log).measures["popularity"].value, rel=0.02)
    assert ("still hide" in repr(repaired)) == (kind == "short")


def test_a_repair_says_if_the_recommender_is_another(recs, log):
    assert "not the one that made yours" in fx.repair(recs, log, recommender=EASE(20)).notes[0]


def test_a_few_users_all_judge(recs, log):
    assert "for all the users" in repr(fx.repair(recs[recs.user < 20], log, recommender=EASE(200)))


def test_held_out_users_do_not_steer_a_repair(recs, log):
    class Scrambling:
        "EASE, but with random scores for some users."

        def __init__(self, users, scorer=None):
            self.users, self.scorer = users, scorer

        def fit(self, data):
            return Scrambling(self.users, EASE(200).fit(data))

        def scores(self, users):
            scores = self.scorer.scores(users)
            return np.where(np.isin(users, self.users)[:, None], np.random.default_rng(0).random(scores.shape), scores)

    held_out = np.random.default_rng(0).permutation(500)[:100]
    plain, scrambled = (fx.repair(recs, log, recommender=Scrambling(users)) for users in ([], held_out))
    assert plain.removed.equals(scrambled.removed)
    assert (
        plain.effect.high.popularity < 0 and scrambled.effect.before.popularity < plain.effect.before.popularity / 1.5
    )
