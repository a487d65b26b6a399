"""What release 0.1.0 stored still opens. It wrote the files in `stored/` from `synthetic(120, 80, 3000)`.

The policies are for lists of 5, fitted to 60 of item-KNN's candidates a user, or to 7 for the runaway one.
`policy-1-served.json` holds what that release served to twelve users. The verdicts are of a quick run of CONFIGRE.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest

import fairexplain as fx
from fairexplain.auditing.saved import Audit
from fairexplain.commands.reproduce import write_index
from fairexplain.models.rankers import item_knn

STORED = Path(__file__).with_name("stored")


def stored(name):
    return json.loads((STORED / f"{name}.json").read_bytes())


@pytest.fixture(scope="module")
def offered(small):
    return {user: rows for user, rows in item_knn(small.ratings, 60).frame().groupby("user") if user <= 12}


@pytest.mark.parametrize("name", ["policy-1", "policy-1-exposure-capped", "policy-1-runaway"])
def test_a_policy_loads_whole_and_survives_saving_again(name, tmp_path):
    fx.Policy.load(STORED / f"{name}.json").save(tmp_path / "again.json")
    for path in (STORED / f"{name}.json", tmp_path / "again.json"):
        policy = fx.Policy.load(path)
        for field in ("k", "reorder", "cap", "groups", "unknown", "items"):
            assert getattr(policy, field) == stored(name)[field]


@pytest.mark.parametrize("name", ["policy-1", "policy-1-exposure-capped"])
def test_sound_prices_rank_as_they_did(name, offered):
    policy = fx.Policy.load(STORED / f"{name}.json")
    lists = {str(user): rows.item.iloc[policy.rank(rows.item, rows.score)].tolist() for user, rows in offered.items()}
    assert lists == stored("policy-1-served")[name]


def test_runaway_prices_are_not_served(offered):
    policy = fx.Policy.load(STORED / "policy-1-runaway.json")
    for rows in offered.values():
        with pytest.warns(UserWarning, match="Fit it again"):
            assert policy.rank(rows.item, rows.score).tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    "name",
    [
        "fairexplain.cli:app",
        "fairexplain.models.rankers:item_knn",
        "fairexplain.report.notebooks:bundled",
        *(f"fairexplain.papers.significance:{name}" for name in ["below_zero", "tukey"]),
        *(f"fairexplain.papers.trials:{name}" for name in "Method Setup Trial acfr_method baselines evaluate".split()),
    ],
)
def test_what_the_guide_of_that_release_imports_is_still_there(name):
    assert callable(resolve_name(name))


def test_serving_needs_numpy_alone():
    code = "import sys, fairexplain as fx; fx.Policy.load(sys.argv[1]).rank([1, 2], [1, .6])\n"
    code += "print({'pandas', 'scipy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code, STORED / "policy-1.json"], text=True) == "set()\n"


def test_an_earlier_audit_is_recognised_and_replaced(small, tmp_path):
    shutil.copy(STORED / "audit-1.json", tmp_path / "summary.json")
    for name in set(stored("audit-1")["files"]) - {"summary.json"}:
        (tmp_path / name).write_text("earlier")
    assert Audit.open(tmp_path).summary == stored("audit-1")
    summary = fx.audit(small, out=tmp_path).summary
    assert set(stored("audit-1")) <= set(summary)
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(summary["files"])
    assert b"earlier" not in {path.read_bytes() for path in tmp_path.iterdir()}


def test_earlier_verdicts_are_all_indexed(tmp_path):
    (tmp_path / "configre").mkdir()
    shutil.copy(STORED / "verdicts-1.json", tmp_path / "configre/synthetic.json")
    index = write_index(tmp_path).read_text()
    assert all(
        f"[{row['verdict']}](configre/synthetic.html#{row['anchor']})" in index
        for row in stored("verdicts-1")["verdicts"]
    )
