import ast
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import fairexplain as fx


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
print("torch" in sys.modules, "(ials)" in report.summary["findings"][0])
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
            if (
                isinstance(node, ast.ImportFrom)
                and node.module
                and (node.level == 2 or node.module.startswith("fairexplain."))
            ):
                edges.add((path.parent.name, node.module.removeprefix("fairexplain.").split(".")[0]))
    assert ("attribution", "models") in edges
    assert [(a, b) for a, b in edges if a != b and height[a] <= height[b]] == []
