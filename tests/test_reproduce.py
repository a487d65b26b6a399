import json
from dataclasses import replace

import pandas as pd
import pytest

import fairexplain as fx
from fairexplain.papers.trials import Method, Setup, Trial, evaluate
from fairexplain.reproductions import store
from fairexplain.reproductions.own import defined_in


def saved_tables(folder):
    """The files in which joblib keeps the steps' tables."""
    return sorted(folder.rglob("output.pkl"))


def test_a_misspelt_setting_is_refused(tmp_path, save):
    with pytest.raises(fx.InputError, match="'kk'. Use one of"):
        fx.reproduce("configre", quick=True, out=tmp_path, settings=save("[configre]\nkk = 5", "own.ini"))


def constant_step(data, setup, part):
    return pd.DataFrame({"x": [1]})


def test_other_data_settings_or_code_are_never_reused(small, tmp_path, monkeypatch):
    def tables_after(data, setup):
        store.Store(data, tmp_path).run(constant_step, setup)
        return len(saved_tables(tmp_path))

    reversed_stars = replace(small, ratings=replace(small.ratings, value=6 - small.ratings.value))
    assert tables_after(small, Setup()) == 1
    assert tables_after(small, Setup()) == 1
    assert tables_after(reversed_stars, Setup()) == 2
    assert tables_after(small, Setup(draws=1)) == 3
    monkeypatch.setattr(store, "_code", lambda: ["other code"])
    assert tables_after(small, Setup()) == 4


def test_parts_that_finished_before_a_failure_are_kept(small, tmp_path):
    def step(data, setup, part):
        return pd.DataFrame({"x": [1 / part]})

    with pytest.raises(ZeroDivisionError):
        store.Store(small, tmp_path).run(step, Setup(), [2, 1, 0])
    assert len(saved_tables(tmp_path)) == 2


def test_a_damaged_table_is_computed_again(small, tmp_path):
    first = store.Store(small, tmp_path).run(constant_step, Setup())
    (saved,) = saved_tables(tmp_path)
    saved.write_bytes(b"")
    assert store.Store(small, tmp_path).run(constant_step, Setup()).equals(first)


OWN_STEP = """
import pandas as pd

OFFSET = {offset}

class Scale:
    def of(self, x):
        return {scale} * x

def helper(x={default}):
    return Scale().of(x) + OFFSET

def step(data, setup, part):
    return pd.DataFrame({{"x": [helper() + {constant}]}})
"""


@pytest.mark.parametrize("edited", ["offset", "scale", "default", "constant"])
def test_an_edited_step_of_ones_own_runs_again(small, tmp_path, edited):
    def result(**values):
        cell = {"__name__": "__main__"}
        exec(OWN_STEP.format(**values), cell)
        return store.Store(small, tmp_path).run(cell["step"], Setup()).x.item()

    ones = {"offset": 1, "scale": 1, "default": 1, "constant": 1}
    assert result(**ones) == result(**ones) == 3
    assert len(saved_tables(tmp_path)) == 1
    assert result(**ones | {edited: 2}) == 4


def test_a_method_that_aims_at_item_unfairness_beats_its_opposite(small):
    trial = Trial(small.ratings, Setup(sizes=(10,), rate=1e-3, retrain_steps=50))
    methods = [Method(str(s), "user", lambda t, _, s=s: s * t.scores("user", "item"), "item") for s in (1, -1)]
    before = [w.clone() for w in trial.model.weights]
    results = evaluate(trial, methods).pivot_table("item", "protocol", "method")
    assert (results["1"] < results["-1"]).all() and all(a.equal(b) for a, b in zip(before, trial.model.weights))


OWN_CODE = """
from dataclasses import dataclass

from fairexplain.papers.trials import Method
from fairexplain.rerankers.protocol import Heuristic


class Base(Heuristic):
    def lists(self, task):
        return task.candidates.top(task.goal.k - {short})


@dataclass
class Unchanged(Base):
    note: "str" = ""


reranker = Unchanged()
least_active = Method("Quiet", "user", lambda trial, rng: {sign} * trial.train.counts("user"), "item")
"""


def step_with(data, setup, part, thing):
    return pd.DataFrame({"x": [1]})


@pytest.mark.parametrize("name, edit", [("reranker", {"short": 1}), ("least_active", {"sign": +1})])
def test_ones_own_method_is_reused_only_until_it_is_edited(small, tmp_path, save, name, edit):
    def tables_after(**values):
        thing = defined_in(f"{save(OWN_CODE.format(**values), 'mine.py')}:{name}")
        store.Store(small, tmp_path).run(step_with, Setup(), [0], thing)
        return len(saved_tables(tmp_path))

    first = {"short": 0, "sign": -1}
    assert [tables_after(**first), tables_after(**first), tables_after(**first | edit)] == [1, 1, 2]


def verdicts_of(page):
    rows = json.loads(page.with_suffix(".json").read_bytes())["verdicts"]
    return {row["claim"]: row["verdict"] for row in rows}


def test_ones_own_clicks_groups_and_reranker_get_verdicts(small, tmp_path, save):
    small.ratings.frame()[["user", "item"]].to_csv(tmp_path / "my clicks.csv", index=False)
    small.items.rename(columns={"continent": "label", "country": "band"}).to_csv(tmp_path / "items.csv", index=False)
    page, index = fx.reproduce(
        "configre",
        tmp_path / "my clicks.csv",
        quick=True,
        groups=tmp_path / "items.csv",
        levels="label,band",
        method=f"{save(OWN_CODE.format(short=0, sign=-1), 'mine.py')}:Unchanged",
        out=tmp_path,
    )
    verdicts = verdicts_of(page)
    assert verdicts["Unchanged [yours] lowers both disparities"] == "does not hold"
    assert verdicts["Unchanged [yours] costs under a tenth of the NDCG"] != "does not hold"
    assert "CONFIGRE leaves less band disparity than P-Fair and CP-Fair" in verdicts
    assert "configre/own-my-clicks.html#" in index.read_text()


def test_ones_own_ratings_and_way_of_picking_get_verdicts(small, tmp_path, save):
    small.ratings.frame().rename(columns={"user": "who"}).to_csv(tmp_path / "stars.csv", index=False)
    settings = '[acfr:quick]\nparts = ["tables"]\nmodel = "authors"\nprotocols = ["fit"]\nfolds = 3'
    page, _ = fx.reproduce(
        "acfr",
        tmp_path / "stars.csv",
        quick=True,
        columns={"user": "who"},
        method=[f"{save(OWN_CODE.format(short=0, sign=-1), 'mine.py')}:least_active"],
        settings=save(settings, "own.ini"),
        out=tmp_path,
    )
    assert verdicts_of(page)["Quiet [yours] leaves less item unfairness than ACFR (fit)"] == "does not hold"
    assert 'aria-label="Contents"' in page.read_text()


@pytest.mark.parametrize(
    "options, message",
    [
        ({"dataset": "planted"}, "Name the paper to run on planted"),
        ({"paper": "acfr", "dataset": "toyz"}, "no such file"),
        ({"paper": "acfr", "groups": "items.csv"}, "name the paper: configre"),
        ({"paper": "configre", "method": print}, "FILE.py:NAME"),
        ({"paper": "configre", "dataset": pd.DataFrame()}, "Pass data as files"),
    ],
)
def test_inputs_that_no_experiment_can_use_are_refused_at_once(tmp_path, options, message):
    with pytest.raises(fx.InputError, match=message):
        fx.reproduce(**options, out=tmp_path)
