"""An audit from end to end: its report is true of its inputs, and safe to pass around."""

import hashlib
import json
import re
import shlex
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest

import fairexplain as fx
from fairexplain.auditing.evidence import hold_out
from fairexplain.data.interactions import in_both
from fairexplain.data.splits import split
from fairexplain.findings.advice import advised
from fairexplain.io.planted import PROMOTION, REAL_USERS


@pytest.fixture(scope="module")
def data():
    return fx.synthetic(users=200, items=150, ratings=5000)


@pytest.fixture(scope="module")
def clicks(data):
    return data.ratings.frame()[["user", "item"]]


@pytest.fixture(scope="module")
def audited(data, clicks, tmp_path_factory):
    "An audit of the user's own lists, in a folder that also has its inputs."
    folder = tmp_path_factory.mktemp("audited")
    test = clicks.sample(frac=0.2, random_state=0)
    train = clicks.drop(test.index)
    tables = {"ratings": train, "test": test, "recs": fx.recommend(train, n=60), "groups": data.items}
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return fx.audit(**{name: folder / f"{name}.csv" for name in tables}, levels="country", out=folder)


def page_of(report):
    return (report.folder / "report.html").read_text()


def options_of(report):
    return {option.name: option for option in report.facts.options}


def test_the_figures_are_those_of_measure(audited, monkeypatch):
    monkeypatch.chdir(audited.folder)
    measured = fx.measure("recs.csv", "ratings.csv", "groups.csv", "country", test="test.csv").measures
    for name in ["ndcg", "tail", "gini", "disparity.country", "exposure.country"]:
        figure = audited.facts.measures[name]
        assert (figure.value, figure.low, figure.high) == pytest.approx(measured[name][:3])


def test_the_stages_equal_a_count_by_hand(audited):
    groups = pd.read_csv(audited.folder / "groups.csv")
    origins = groups.assign(country=groups.country.str.split("|")).explode("country")
    origins["part"] = 1 / origins.groupby("item").item.transform("size")
    log, recs = (pd.read_csv(audited.folder / f"{name}.csv") for name in ("ratings", "recs"))
    top = recs[recs["rank"] <= 10]
    stages = {
        "catalogue": groups[["item"]].assign(weight=1),
        "interactions": log.assign(weight=1),
        "candidates": recs.assign(weight=1),
        "lists": top.assign(weight=1),
        "exposure": top.assign(weight=1 / np.log2(1 + top["rank"])),
    }
    found = audited.table("stages").query("level == 'country'").set_index("group")
    for stage, rows in stages.items():
        shares = rows.merge(origins, on="item").eval("got = weight * part").groupby("country").got.sum()
        assert found[stage][shares.index].to_numpy() == pytest.approx(shares / rows.weight.sum())


def test_each_printed_command_gives_the_lists_that_the_report_describes(audited, run, monkeypatch):
    monkeypatch.chdir(audited.folder)
    rerankings = [option for option in audited.facts.options if option.kind == "rerank"]
    assert len(rerankings) >= 3
    for option in rerankings:
        assert run(*shlex.split(option.command)[1:]).exit_code == 0
        again = fx.measure("fair.csv", "ratings.csv", "groups.csv", "country", test="test.csv").measures
        for name in ["ndcg", "tail", "disparity.country", "exposure.country"]:
            assert again[name].value == pytest.approx(option.measures[name], abs=0.004)
    for command in [audited.facts.attribution.command, options_of(audited)["Repair the data"].command]:
        assert run(*shlex.split(command)[1:]).exit_code == 0
    assert audited.facts.attribution.segments[0].segment in Path("scores.csv").read_text()


def test_the_shipped_lists_are_the_advised_ones(audited, monkeypatch):
    monkeypatch.chdir(audited.folder)
    chosen = advised(audited.facts)
    shipped = fx.measure("lists.csv", "ratings.csv", "groups.csv", "country").measures
    assert chosen.name == audited.facts.shipped == "Re-rank for providers and the tail"
    for name in ["tail", "disparity.country"]:
        assert shipped[name].value == pytest.approx(chosen.measures[name], abs=0.01)


def test_a_few_users_test_items_need_not_be_in_their_log(tmp_path):
    clicks = pd.DataFrame({"user": np.repeat(range(4), 5), "item": range(20)})
    recs = pd.DataFrame({"user": np.repeat(range(4), 30), "item": np.tile(range(30), 4)})
    test = pd.DataFrame({"user": range(4), "item": [20, 21, 22, 23]})
    assert fx.audit(clicks, recs=recs, test=test, k=25, out=tmp_path).facts.measures["recall"].value == 1


def test_the_record_identifies_each_file(audited):
    page = page_of(audited)
    for name in ["ratings.csv", "recs.csv", "test.csv", "groups.csv"]:
        content = (audited.folder / name).read_bytes()
        assert f"{name}</td><td>{len(content):,} bytes</td><td><code>{hashlib.sha256(content).hexdigest()}" in page
    assert f"fairexplain {fx.__version__}" in page and "stand-in" not in audited.summary["findings"][0]


def test_the_notebook_gives_its_saved_outputs_when_run_again(audited, monkeypatch):
    monkeypatch.chdir(audited.folder)
    names = {}
    for cell in nbformat.read("report.ipynb", 4).cells:
        *statements, last = cell.source.splitlines()
        exec("\n".join(statements), names)
        assert eval(last, names)._repr_html_() == cell.outputs[0].data["text/html"]


def test_the_planted_causes_are_found(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planted = fx.load("planted")
    planted.ratings.frame().drop(columns="rating").to_csv("clicks.csv", index=False)
    planted.items.to_csv("groups.csv", index=False)
    fx.recommend("clicks.csv", n=100).to_csv("recs.csv", index=False)
    facts = fx.audit("clicks.csv", "groups.csv", "country", "recs.csv").facts
    named = {cause.attribute: cause.segment for cause in reversed(facts.attribution.segments)}
    assert named["period"] == f"week of {PROMOTION.date()}"

    run(*shlex.split(facts.attribution.command)[1:])
    number, _, _ = named["look-alikes"].partition("with")
    scores = pd.read_csv("scores.csv")
    suspects = scores.user[scores["look-alikes"].str.startswith(number)].drop_duplicates()
    assert (suspects > REAL_USERS).mean() > 0.8


def test_a_broken_rule_fails_the_command_and_its_fix_meets_it(files, run):
    pd.read_csv("ratings.csv")[["user", "item"]].to_csv("ratings.csv", index=False)
    rules = ["--require", "disparity.country<=5%", "--require", "gini<=1"]
    result = run("audit", *files[1:], "--recs", "recs.csv", *rules, "--out", "out")
    assert result.exit_code == 1 and "must be at most 5%" in result.stderr
    summary = json.loads(Path("out/summary.json").read_text())
    assert [ruling["passed"] for ruling in summary["rules"]] == [False, True]
    assert run("measure", "out/lists.csv", *files, *rules).exit_code == 0


def test_bounds_are_checked_and_then_met(data, clicks, tmp_path):
    bounds = pd.DataFrame({"level": "country", "group": ["India", "United States"], "min": [0.1, 0], "max": [1, 0.9]})
    report = fx.audit(clicks, data.items, "country", fx.recommend(clicks, n=80), bounds=bounds, out=tmp_path)
    assert not report and report.table("bound_checks").set_index("group").passed.to_dict() == {
        "India": False,
        "United States": True,
    }
    assert advised(report.facts).name == "Re-rank within your bounds"
    groups = fx.measure(tmp_path / "lists.csv", clicks, data.items, "country").shares.set_index("group")
    assert groups.visibility["India"] == pytest.approx(0.1, abs=0.001)


def test_lists_that_copy_the_log_are_called_fair(data, tmp_path):
    "Each list is ten clicks drawn at random from the whole log."
    clicks = fx.synthetic(users=1500, items=150, ratings=20_000).ratings.frame()[["user", "item"]]
    users = np.repeat(clicks.user.unique(), 10)
    drawn = clicks.item.sample(len(users), replace=True, random_state=0).to_numpy()
    recs = pd.DataFrame({"user": users, "item": drawn}).drop_duplicates()
    findings = fx.audit(clicks, data.items, "continent", recs, keep_seen=True, out=tmp_path).summary["findings"]
    assert findings[0].startswith("Is it unfair? No,") and findings[3].startswith("What should we do? Nothing.")


def test_two_users_get_no_verdict(two_countries, tmp_path):
    recs = pd.DataFrame({"user": [1, 2], "item": ["ita", "fra"]})
    clicks = two_countries["ratings"][["user", "item"]]
    findings = fx.audit(clicks, two_countries["groups"], recs=recs, out=tmp_path).summary["findings"]
    assert "Cannot tell: 2 lists" in findings[0] and "more users" in findings[3]


def test_the_fix_takes_no_credit_for_dropping_rated_items(audited, data, tmp_path):
    train, test, new = (pd.read_csv(audited.folder / f"{name}.csv") for name in ("ratings", "test", "recs"))
    with_rated = pd.concat([train.assign(score=new.score.max() + 1), new[["user", "item", "score"]]])
    options = options_of(fx.audit(train, data.items, "country", with_rated, test=test, out=tmp_path))
    plain = options_of(audited)
    assert options["Drop what users already have"].measures["ndcg"] == plain["Do nothing"].measures["ndcg"]
    changes = [each["Re-rank to the targets"].accuracy_change.value for each in (options, plain)]
    assert changes[0] == pytest.approx(changes[1], abs=0.003)


def test_a_plain_top_ten_is_not_called_fixed(data, clicks, tmp_path):
    advice = fx.audit(clicks, data.items, recs=fx.recommend(clicks, n=10), out=tmp_path).summary["findings"][-1]
    assert "nothing to swap in" in advice and "? Re-rank" not in advice


def test_your_own_lists_need_no_test_clicks(data, clicks, tmp_path):
    one_each, recs = clicks.drop_duplicates("user"), fx.recommend(clicks, n=30)
    report = fx.audit(one_each, data.items, recs=recs, out=tmp_path)
    assert report.summary["providers"]["before"]["disparity"] == fx.measure(recs, one_each, data.items).disparity


def test_a_test_set_that_is_the_log_is_named_for_that(clicks, tmp_path):
    with pytest.raises(fx.InputError, match="Every row"):
        fx.audit(clicks, test=clicks, out=tmp_path)


def test_own_lists_are_never_scored_on_ratings_they_may_have_seen(small):
    known, held = split(small.ratings)
    assert hold_out(small.ratings, None, False, True, 0).for_lists is None
    leaked = hold_out(small.ratings, held, False, True, 0)
    assert leaked.for_lists is None and not in_both(leaked.train, held).any()
    assert len(hold_out(known, held, False, True, 0).for_lists) == len(held)


def test_audit_keeps_users_text_as_text_and_replaces_only_its_own_files(small, tmp_path):
    evil = '=<script>alert("`$x^2$`")</script>日本'
    ratings, groups = small.ratings.frame(), small.items.assign(title=evil)
    groups["country"] = groups.country.str.replace("United States", evil)
    source = tmp_path / 'it\'s `$HOME` "r".csv'
    ratings.assign(user=evil + ratings.user.astype(str)).to_csv(source, index=False)
    out = tmp_path / "out $HOME"
    summary = fx.audit(source, groups, ["continent", "country"], out=out).summary
    page = (out / "report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and "import " not in page and "://" not in page
    assert "--recs" in summary["findings"][0] and 'id="ratings"' in page
    assert pd.read_csv(out / "user_scores_user.csv").id.str.startswith("'=").all()
    assert len(pd.read_csv(out / "item_scores_item.csv")) == len(small.ratings.items)
    assert summary["providers"]["after"]["disparity"] == pytest.approx(
        fx.measure(out / "lists.csv", source, groups).disparity
    )

    (out / "mine.txt").write_text("keep")
    before = {path: path.read_bytes() for path in out.iterdir()}
    with pytest.raises(fx.InputError, match="row 1"):
        fx.audit(ratings.assign(rating="x"), out=out)
    assert {path: path.read_bytes() for path in out.iterdir()} == before

    findings = fx.audit(ratings.drop(columns="rating"), out=out).summary["findings"]
    assert "pass --groups" in findings[1] and 'id="ratings"' not in (out / "report.html").read_text()
    names = {path.name for path in out.iterdir()}
    assert "mine.txt" in names and not names & {"shares.csv", "user_scores_user.csv"}


def test_audit_of_own_lists_with_other_methods(files, run):
    words = ["--recs", "recs.csv", "--method", "configre", "--explainer", "acfr", "--out", "out"]
    assert run("audit", *files[1:], *words).exit_code == 0
    summary = json.loads(Path("out/summary.json").read_text())
    assert summary["providers"]["before"]["accuracy"] == {} and "(--test)" in Path("out/report.html").read_text()
    assert "validity" in pd.read_csv("out/user_scores_user.csv")


def test_an_audit_ships_nothing_that_was_rated(small, tmp_path):
    known, held = (part.frame().drop(columns="rating") for part in split(small.ratings))
    everything = pd.merge(small.users[["user"]], small.items[["item"]], how="cross")
    recs = everything.assign(score=np.random.default_rng(0).random(len(everything)))
    for options in [{"core": 15}, {"recs": recs}]:
        report = fx.audit(known, small.items, test=held, out=tmp_path, **options)
        lists = report.table("lists").astype({"user": int, "item": int})
        assert lists.merge(small.ratings.frame()).empty and lists["rank"].max() == 10
        assert report.summary["providers"]["after"]["accuracy"]["ndcg"] > 0.05
    assert report.summary["providers"]["before"]["disparity"] == fx.measure(recs, known, small.items).disparity
    kept = fx.audit(known, small.items, recs=recs, keep_seen=True, out=tmp_path).table("lists")
    assert len(kept.astype({"user": int, "item": int}).merge(known)) > 100


def test_the_report_names_no_user_and_no_folder(small, tmp_path):
    (private := tmp_path / "project-nightjar").mkdir()
    emails = "person" + small.users.user.astype(str) + "@example.org"
    ratings = small.ratings.frame()
    ratings.assign(user=emails.to_numpy()[ratings.user - 1]).to_csv(private / "ratings.csv", index=False)
    names = {"first_name": ["Zoltan", "Yevgenia"] * 60, "surname": ["Quixote"] * 60 + ["Xanthos"] * 60}
    small.users.assign(user=emails, **names).to_csv(private / "users.csv", index=False)
    small.items.to_csv(private / "groups.csv", index=False)
    report = fx.audit(private / "ratings.csv", private / "groups.csv", users=private / "users.csv", out=private / "out")

    secrets = re.compile("example.org|Zoltan|Yevgenia|Quixote|Xanthos|nightjar|partial-")
    telling = {path.name for path in report.folder.iterdir() if secrets.search(path.read_text())}
    assert telling == set(report.summary["personal"]) and "lists.csv" in telling
    assert all(name in (report.folder / "report.html").read_text() for name in telling)
    assert "taste: A" in set(report.table("traits").trait)


def test_a_fault_in_the_targets_is_refused_before_any_other_work(tmp_path, monkeypatch):
    monkeypatch.setattr("fairexplain.auditing.subject.candidates_of", None)
    ratings = pd.DataFrame({"user": np.arange(9000) % 7, "item": np.arange(9000) // 3, "rating": np.arange(9000) % 5})
    with pytest.raises(fx.InputError, match="not a group"):
        sellers = pd.DataFrame({"item": range(3000), "seller": range(3000)})
        fx.audit(ratings, sellers, targets=pd.DataFrame({"group": ["Acme"], "share": [0.5]}), out=tmp_path)
