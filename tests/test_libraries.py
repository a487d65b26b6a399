"""What the libraries underneath really do: shared pools, forks, caches, sockets and memory."""

import os
import subprocess
import sys
import tempfile

import highspy
import nbformat
import numba
import numpy as np
import pytest
import torch
from distributed import LocalCluster

import fairexplain as fx
from fairexplain.attribution import batches
from fairexplain.data import executor, running
from fairexplain.models.factors import Ridge
from fairexplain.models.rankers import item_knn
from fairexplain.models.solver import train
from fairexplain.report.notebooks import _execute


def test_our_highs_and_the_users_own_do_not_disturb_each_other(small):
    def their_solve():
        solver = highspy.Highs()
        solver.setOptionValue("output_flag", False)
        solver.setOptionValue("threads", 4)
        solver.maximize(solver.addVariable(0, 1))
        return solver.getModelStatus()

    recs = item_knn(small.ratings, 40)
    for _ in range(2):
        assert their_solve() == highspy.HighsModelStatus.kOptimal
        assert fx.rerank(recs, small).after.disparity["continent"] < 0.01


FORKING = """
import multiprocessing, torch, fairexplain as fx
from fairexplain.models.rankers import item_knn

def work(_):
    data = fx.synthetic(users=120, items=80, ratings=3000)
    torch.ones(10**6).exp().sum()  # large enough to use torch's threads
    return len(fx.rerank(item_knn(data.ratings, 40), data.ratings.frame(), data.items).lists)

torch.set_num_threads(2)
print(work(0))
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map_async(work, [0]).get(60)[0])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_do_what_its_parent_did():
    assert subprocess.check_output([sys.executable, "-c", FORKING], text=True).split() == ["1200", "1200"]


def total(values):
    return values.sum()


def test_a_scan_compiles_with_nowhere_to_cache(monkeypatch):
    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])
    with pytest.raises(RuntimeError, match="no locator available"):
        numba.njit(cache=True)(total)
    scan = running.Scan(total)
    assert scan(np.ones(10**6)) == 10**6 and scan.function is not total


def test_a_scheduler_without_workers_is_reported(small, monkeypatch):
    monkeypatch.setattr(executor, "PATIENCE", 1)
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=0, **options) as cluster, pytest.raises(fx.InputError, match="no workers"):
        fx.rerank(item_knn(small.ratings, 40), small, scheduler=cluster.scheduler_address)


def test_batches_shrink_when_a_card_is_full(small):
    def score(pattern, batch):
        if len(batch) > 3:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return torch.tensor(batch)

    model = train(small.ratings, Ridge(), tolerance=1e-3)
    assert batches.in_batches(model, score, np.arange(20), "Scoring").tolist() == list(range(20))


def test_torch_running_out_of_memory_is_an_input_error(small):
    with pytest.raises(fx.InputError, match="Out of memory"):
        fx.explain(small, fairness=lambda predictions: torch.empty(2**60, dtype=torch.int8))


@pytest.mark.skipif(os.name != "posix", reason="only POSIX kernels use socket files")
def test_a_notebook_runs_under_a_long_temporary_folder(tmp_path, monkeypatch):
    (long := tmp_path / ("t" * 95)).mkdir()
    monkeypatch.setenv("TMPDIR", str(long))
    monkeypatch.setattr(tempfile, "tempdir", None)
    cell = nbformat.v4.new_code_cell("print(6 * 7)")
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=[cell], metadata={"kernelspec": kernel}), tmp_path / "one.ipynb")
    assert _execute(tmp_path / "one.ipynb", {}).cells[-1].outputs[0].text == "42\n"


def test_an_audit_takes_a_torch_device(small, tmp_path):
    report = fx.audit(small.ratings, out=tmp_path / "report", device=torch.device("cpu"))
    assert report.summary["model"]["SVD++"]["rmse"] < 1
