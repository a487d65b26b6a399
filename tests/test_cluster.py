"""A real cluster of two processes on loopback gives the local results."""

import json
import os
import threading

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream

import fairexplain as fx
from fairexplain.data.executor import ThisMachine, Workers, executor, running_on
from fairexplain.models.rankers import item_knn


@pytest.fixture
def client():
    "A cluster for each test, because Dask does not always replace a worker that was killed."
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def kill_a_worker(client, monkeypatch):
    "Kill a worker shortly after the `nth` round of work is handed out."

    def arm(nth):
        client.wait_for_workers(2, timeout=60)
        victim, rounds, original = min(client.run(os.getpid).values()), [], Workers.map

        def counted(self, *arguments, **options):
            rounds.append(self.executor.remote)
            if self.executor.remote and sum(rounds) == nth:
                threading.Timer(0.02, os.kill, [victim, 9]).start()
            return original(self, *arguments, **options)

        monkeypatch.setattr(Workers, "map", counted)
        return victim

    return arm


@pytest.mark.parametrize("method", ["refit", "acfr"])
def test_explanation_survives_a_killed_worker(small, client, kill_a_worker, method):
    local = fx.explain(small, method=method).scores.set_index("id").score
    victim = kill_a_worker(1)
    remote = fx.explain(small, method=method, scheduler=client.scheduler.address).scores.set_index("id").score
    assert np.allclose(remote[local.index], local, atol=1e-2 * local.std())
    assert victim not in client.run(os.getpid).values()


def test_partitioned_reranking_survives_a_killed_worker(small, client, kill_a_worker, tmp_path):
    recs = item_knn(small.ratings, 50).frame()
    for part, rows in recs.groupby(recs.user % 3):
        rows.to_parquet(tmp_path / f"part-{part}.parquet")
    local = fx.rerank(tmp_path, small, k=5)
    victim = kill_a_worker(12)
    remote = fx.rerank(tmp_path, small, k=5, scheduler=client)
    assert victim not in client.run(os.getpid).values()
    assert (
        len(remote.inputs.candidates) == len(remote.lists.merge(recs, on=["user", "item", "score"])) == len(local.lists)
    )
    assert (
        remote.certificate.bound == pytest.approx(local.certificate.bound, rel=5e-4) and remote.certificate.gap < 3e-3
    )
    assert remote.before.disparity == pytest.approx(local.before.disparity)
    assert np.abs(remote.shares.after - local.shares.after).max() * len(local.lists) < 2
    recs.head(1).to_parquet(tmp_path / "again.parquet")
    with pytest.raises(fx.InputError, match="several files"):
        fx.rerank(tmp_path, small, scheduler=client)


def test_rules_hold_on_a_cluster(small, client, tmp_path):
    recs = item_knn(small.ratings, 50).frame()
    for part, rows in recs.groupby(recs.user % 3):
        rows.to_parquet(tmp_path / f"part-{part}.parquet")
    rules = {
        "bounds": pd.DataFrame({"popularity": ["tail"], "min": [0.4]}),
        "exclude": recs[recs["rank"] <= 6][["user", "item"]],  # more than the top that this process holds
        "pins": pd.DataFrame({"item": [9999], "rank": [2]}),
    }
    local, remote = (fx.rerank(tmp_path, small, k=5, **rules, scheduler=where) for where in (None, client))
    assert remote.passed and remote.lists.sort_values(["user", "rank"], ignore_index=True).equals(local.lists)
    assert remote.policy.groups["popularity"] == pytest.approx(local.policy.groups["popularity"])


def test_partitioned_lists_measure_as_one_file_does(small, client, tmp_path):
    recs = item_knn(small.ratings, 30).frame()
    for part, rows in recs.groupby(recs.user % 3):
        rows.to_parquet(tmp_path / f"part-{part}.parquet")
    local = fx.measure(recs, small, by="activity").frame()
    assert np.allclose(fx.measure(tmp_path, small, by="activity", scheduler=client).frame(), local, equal_nan=True)
    assert not fx.compare([recs, tmp_path], small, scheduler=client).users.replaced.any()


@pytest.mark.parametrize("recommender", ["ease", "item-knn", "ials"])
def test_attribution_survives_a_killed_worker(recommender, client, kill_a_worker):
    data = fx.synthetic(users=400, items=150, ratings=12_000)  # enough for a block on each worker
    recs = fx.recommend(data, recommender, n=40)
    local = fx.attribute(recs, data, to="interaction", recommender=recommender, verify=10)
    victim = kill_a_worker(3)
    remote = fx.attribute(recs, data, to="interaction", recommender=recommender, verify=10, scheduler=client)
    assert victim not in client.run(os.getpid).values()
    assert np.allclose(remote.by_number, local.by_number, atol=1e-2 * local.by_number.std())
    assert np.allclose(remote.verification.trials, local.verification.trials, atol=0.05)


def test_a_repair_on_a_cluster_removes_the_same_rows(small, client):
    recs = fx.recommend(small, "ease", n=40)
    assert fx.repair(recs, small, scheduler=client).removed.equals(fx.repair(recs, small).removed)


def test_experiment_steps_spread_over_folds(small, client, tmp_path):
    from fairexplain.papers.trials import Setup
    from fairexplain.reproductions.acfr import own_scores
    from fairexplain.reproductions.store import Store

    stores = Store(small, tmp_path / "here"), Store(small, tmp_path / "there", client.scheduler.address)
    local, remote = (store.run(own_scores, Setup(rate=2e-3), range(2)) for store in stores)
    assert local.part.equals(remote.part) and local.score.corr(remote.score) > 0.999


@pytest.mark.parametrize("remote", [False, True])
def test_executor_contract(client, remote):
    with running_on(client if remote else None):
        where = executor()
        chunks = where.hold(range, [3, 5])
        assert where.remote == remote and where.threads >= 1
        assert where.run(sum, [(chunk, 100) for chunk in chunks]) == [103, 110]
        assert dict(where.finishing(pow, [(2, 3), (3, 2)])) == {0: 8, 1: 9}
        with pytest.raises(ZeroDivisionError):
            where.run(divmod, [(1, 1), (1, 0)])
    assert isinstance(executor(), ThisMachine)


def test_an_audit_of_a_folder_of_candidates_equals_the_local_one(small, client, tmp_path):
    ratings = small.ratings.frame().drop(columns="rating")
    test = ratings.sample(frac=0.2, random_state=0)
    train = ratings.drop(test.index)
    recs = fx.recommend(train, n=50)
    (tmp_path / "recs").mkdir()
    for part, rows in recs.groupby(recs.user % 3):
        rows.to_parquet(tmp_path / f"recs/part-{part}.parquet")
    options = {"ratings": train, "groups": small.items, "recs": tmp_path / "recs", "test": test}
    local = fx.audit(**options, out=tmp_path / "local")
    with get_task_stream(client) as tasks:
        remote = fx.audit(**options, out=tmp_path / "remote", scheduler=client.scheduler.address)

    assert len({task["worker"] for task in tasks.data}) == 2
    assert remote.summary["files"] == local.summary["files"]
    assert remote.summary["findings"][:2] == local.summary["findings"][:2]
    assert remote.facts.provenance.inputs == local.facts.provenance.inputs
    assert [cause.segment for cause in remote.facts.attribution.segments] == [
        cause.segment for cause in local.facts.attribution.segments
    ]
    for there, here in zip(remote.facts.options, local.facts.options, strict=True):
        assert there.measures == pytest.approx(here.measures, abs=0.02)
    shipped = remote.table("lists").astype({"user": int, "item": int})
    assert len(shipped) == len(local.table("lists")) and shipped.merge(ratings).empty


def test_a_batch_runs_on_a_cluster_and_resumes_here(client, tmp_path):
    with get_task_stream(client) as tasks:
        page, index = fx.reproduce("configre", quick=True, out=tmp_path, scheduler=client)
    assert sum("table_rows" in str(task["key"]) for task in tasks.data) == 10  # five recommenders, two seeds
    verdicts = json.loads(page.with_suffix(".json").read_text())["verdicts"]
    assert index.read_text().count("configre/synthetic.html#") == len(verdicts) > 5
    assert "**not run**" in index.read_text() and "SHA-256 of the ratings" in page.read_text()
    assert all(verdict["anchor"] in page.read_text() for verdict in verdicts)
    saved = page.with_suffix(".ipynb").read_text()
    assert "stderr" not in saved and client.scheduler.address not in saved

    lost, *kept = sorted(tmp_path.rglob("output.pkl"))  # where joblib keeps the steps' tables
    before = joblib.load(lost)
    stamps = [path.stat().st_mtime_ns for path in kept]
    lost.unlink()
    fx.reproduce("configre", quick=True, out=tmp_path)
    pd.testing.assert_frame_equal(joblib.load(lost), before)
    assert [path.stat().st_mtime_ns for path in kept] == stamps
