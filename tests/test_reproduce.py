from dataclasses import replace

import pandas as pd
import pytest

import fairexplain as fx
from fairexplain.papers.trials import Method, Setup, Trial, evaluate
from fairexplain.reproductions import store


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
