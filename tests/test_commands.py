import ast
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairexplain as fx
from fairexplain.auditing.evidence import hold_out
from fairexplain.data.interactions import in_both
from fairexplain.data.splits import split


def test_rerank_then_measure_in_every_format(files, run):
    before = json.loads(run("measure", "recs.csv", *files, "--json").stdout)["disparity"]
    results = []
    for name in ["lists.csv", "lists.parquet", "lists.trec"]:
        assert run("rerank", "recs.csv", *files, "--attention", "exposure", "--out", name).exit_code == 0
        results.append(json.loads(run("measure", name, *files, "--json").stdout) | {"notes": None})
    assert results[0] == results[1] == results[2] and results[0]["disparity"]["country"] < before["country"]
    assert list(pd.read_csv("lists.csv")) == ["user", "item", "rank", "score"]
    assert (pd.read_csv("lists.trec", sep=" ", header=None).groupby(0)[4].diff().dropna() < 0).all()


def test_explain(files, run):
    assert run("explain", "ratings.csv", "--by", "item", "--verify", 5, "--out", "scores.csv").exit_code == 0
    scores = pd.read_csv("scores.csv")
    assert (
        list(scores)[:2] == ["id", "score"] and scores.score.is_monotonic_decreasing and scores.retrained.count() == 5
    )
    run("explain", "ratings.csv", "--entity", 3, "--intervention", "erase", "--out", "scores.csv")
    assert set(pd.read_csv("scores.csv").id) == set(pd.read_csv("ratings.csv").query("user == 3").item)
    run("explain", *files[1:], "--fairness", "provider", "--recs", "recs.csv", "--out", "scores.csv")
    assert len(pd.read_csv("scores.csv")) == 120


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-k 0 --out x.csv", "k is 0"),
        ("--method best --out x.csv", "Use one of: optimal"),
        ("--method configre --cap 1 --out x.csv", "configre has no cap option"),
        ("--levels region --out x.csv", "no column 'region'"),
        ("--targets equl --out x.csv", "equl"),
        ("--columns user --out x.csv", "user=cust"),
        ("--out x.docx", "ending"),
        ("--out ./ratings.csv", "is an input"),
    ],
)
def test_a_fault_is_one_message_and_exit_code_2(files, run, words, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run("rerank", "recs.csv", *files, *words.split())
    assert result.exit_code == 2 and message in result.stderr and result.stderr.count("\n") == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_every_help_has_an_example_and_loads_nothing_heavy(run):
    for command in ["audit", "explain", "rerank", "measure", "compare", "reproduce"]:
        assert f"Example: fairexplain {command}" in run(command, "--help").stdout
    code = "import sys, fairexplain.cli; print({'numpy', 'pandas', 'torch', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_commands_on_lists_never_import_torch(files):
    code = """
import sys, pandas as pd, fairexplain as fx
clicks = pd.read_csv("ratings.csv")[["user", "item"]]
recs = fx.recommend(clicks, "ease", 30)
fx.measure(recs, clicks, "groups.csv")
fx.rerank(recs, clicks, "groups.csv", method="configre")
fx.explain(clicks, fairness="provider", recs=recs, groups="groups.csv")
report = fx.audit(clicks, "groups.csv", recommender="ials")
print("torch" in sys.modules, "(ials;" in report.summary["findings"][0])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False True\n"


def test_a_fault_names_flags_on_the_command_line_and_keywords_in_python(files, run):
    assert "Pass --groups FILE" in run("rerank", "recs.csv", "--ratings", "ratings.csv", "--out", "x.csv").stderr
    with pytest.raises(fx.InputError, match="Pass groups=FILE and levels='continent,country'"):
        fx.rerank("recs.csv", "ratings.csv")


def test_imports_run_one_way():
    layers = [["data"], ["registry"], ["io"], ["models"], ["measures"], ["rules"]]
    layers += [
        ["attribution", "rerankers", "tracing"],
        ["serving"],
        ["report"],
        ["papers", "findings", "terminal"],
        ["commands"],
        ["auditing", "reproductions"],
    ]
    height = {name: number for number, layer in enumerate(layers) for name in layer}
    edges = set()
    for path in Path(fx.__file__).parent.glob("*/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and (node.level == 2 or node.module.startswith("fairexplain.")):
                edges.add((path.parent.name, node.module.removeprefix("fairexplain.").split(".")[0]))
    assert ("attribution", "models") in edges
    assert [(a, b) for a, b in edges if a != b and height[a] <= height[b]] == []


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
    assert "not about your own recommender" in page and page.count("<img") >= 4
    assert "stderr" not in (out / "report.ipynb").read_text()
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
    assert "no ratings that differ" in findings[0] and "pass --groups" in findings[1]
    assert {path.name for path in out.iterdir()} == {"mine.txt", "report.html", "report.ipynb", "summary.json"}


def test_audit_of_own_lists_with_other_methods(files, run):
    words = ["--recs", "recs.csv", "--method", "configre", "--explainer", "acfr", "--out", "out"]
    assert run("audit", *files[1:], *words).exit_code == 0
    summary = json.loads(Path("out/summary.json").read_text())
    assert summary["providers"]["before"]["accuracy"] == {} and "pass --test" in Path("out/report.html").read_text()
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
    monkeypatch.setattr("fairexplain.commands.provider_study.candidates_of", None)
    ratings = pd.DataFrame({"user": np.arange(9000) % 7, "item": np.arange(9000) // 3, "rating": np.arange(9000) % 5})
    with pytest.raises(fx.InputError, match="not a group"):
        sellers = pd.DataFrame({"item": range(3000), "seller": range(3000)})
        fx.audit(ratings, sellers, targets=pd.DataFrame({"group": ["Acme"], "share": [0.5]}), out=tmp_path)
