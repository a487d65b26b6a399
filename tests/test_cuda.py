"""Everything that takes `device`, on a GPU, against the CPU. Without a GPU these tests skip."""

import numpy as np
import pandas as pd
import pytest
import torch

import fairexplain as fx
from fairexplain.attribution import batches
from fairexplain.auditing.evidence import Sources, read_evidence
from fairexplain.auditing.rating_study import Explaining, study_ratings
from fairexplain.commands.inputs import Grouping
from fairexplain.io.reading import USUAL
from fairexplain.measures.accuracy import rmse
from fairexplain.models.svdpp import SVDpp
from fairexplain.papers.imputers import IMPUTERS
from fairexplain.papers.trials import Setup, Trial, acfr_method, evaluate, refit_method

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")

DEVICES = ["cpu", "cuda"]


def scores_on(device, data, **options):
    return fx.explain(data, device=device, **options).scores.set_index("id")


def assert_alike(cpu, gpu, within=0.02):
    "The two columns differ by a small share of their length."
    assert np.linalg.norm(gpu[cpu.index] - cpu) < within * np.linalg.norm(cpu)


def test_training_reaches_the_same_model(small):
    cpu, gpu = (SVDpp(device=device).fit(small.ratings) for device in DEVICES)
    assert gpu.device.type == "cuda"
    assert gpu.ridge == cpu.ridge
    assert rmse(gpu.predict(small.ratings), small.ratings) == pytest.approx(
        rmse(cpu.predict(small.ratings), small.ratings), rel=1e-3
    )


@pytest.mark.parametrize("method", ["refit", "acfr"])
@pytest.mark.parametrize("intervention", ["add", "erase"])
@pytest.mark.parametrize(("by", "fairness"), [("user", "user"), ("item", "user"), ("item", "item")])
def test_scores_agree(small, method, intervention, by, fairness):
    options = {"method": method, "intervention": intervention, "by": by, "fairness": fairness}
    cpu, gpu = (scores_on(device, small, **options) for device in DEVICES)
    assert_alike(cpu.score, gpu.score)


def test_single_ratings_agree(small):
    cpu, gpu = (scores_on(device, small, entity=small.ratings.users.labels[3]) for device in DEVICES)
    assert_alike(cpu.score, gpu.score)


def test_retraining_agrees(small):
    cpu, gpu = (scores_on(device, small, verify=5).retrained.dropna() for device in DEVICES)
    assert_alike(cpu, gpu, within=0.05)


def test_a_measure_of_ones_own_agrees(small):
    def spread(predictions):
        return predictions.rated.var()

    cpu, gpu = (scores_on(device, small, fairness=spread) for device in DEVICES)
    assert_alike(cpu.score, gpu.score)


def test_the_same_call_gives_the_same_scores(small):
    first, second = (scores_on("cuda", small) for _ in range(2))
    assert_alike(first.score, second.score, within=1e-3)


def test_batches_shrink_when_the_card_is_full(monkeypatch):
    data = fx.synthetic(users=2000, items=500, ratings=100_000)
    roomy = scores_on("cuda", data)
    monkeypatch.setattr(batches, "BYTES_A_NUMBER", 1)  # so that the first batch is far too large
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2**30 / torch.cuda.mem_get_info()[1])
    failures = torch.cuda.memory_stats()["num_ooms"]
    try:
        tight = scores_on("cuda", data)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > failures
    assert_alike(roomy.score, tight.score)


def test_the_audits_study_of_ratings_agrees(small):
    evidence = read_evidence(Sources(small), Grouping(), USUAL, seed=0)
    cpu, gpu = (study_ratings(evidence, Explaining(device=device)) for device in DEVICES)
    assert gpu.accuracy["SVD++"] == pytest.approx(cpu.accuracy["SVD++"], rel=0.01, abs=1e-3)
    for on_cpu, on_gpu in zip(cpu.advice, gpu.advice):
        assert_alike(on_cpu.scores.score, on_gpu.scores.score)


@pytest.mark.parametrize("imputer", list(IMPUTERS))
def test_the_papers_trial_agrees(small, imputer):
    "The imputers draw other random numbers on a GPU, so only the model's own figures must be close."
    methods = [acfr_method("user", "user"), refit_method("item", "item")]
    tables = []
    for device in DEVICES:
        setup = Setup(sizes=(5,), rate=1e-2, retrain_steps=20, imputer=imputer, device=device)
        tables.append(evaluate(Trial(small.ratings, setup), methods).set_index(["protocol", "method", "N"]))
    cpu, gpu = tables
    assert gpu.notna().all(axis=None)
    pd.testing.assert_frame_equal(gpu.xs(0, level="N")[["rmse"]], cpu.xs(0, level="N")[["rmse"]], rtol=0.01)
