"""The tutorial's recipes, run with the real libraries. Run `make peers` first."""

import json
import os
import subprocess
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest

import fairexplain as fx
from fairexplain.data.splits import split
from fairexplain.io.lists import read_lists
from fairexplain.io.output import write_table
from fairexplain.measures.accuracy import list_accuracy
from fairexplain.models.ease import EASE
from fairexplain.models.ials import IALS
from fairexplain.models.rankers import item_knn

ROOT = Path(__file__).parents[1]
PYTHON = Path(os.environ.get("FAIREXPLAIN_PEERS", ROOT / ".venv-peers/bin/python"))
pytestmark = pytest.mark.skipif(not PYTHON.exists(), reason="needs the peers' environment")

BEST_FOR_USER_7 = {  # as each library itself says
    "cornac": "model.recommend('007', k=5, remove_seen=True, train_set=model.train_set)",
    "implicit": "items[model.recommend(users.get_loc('007'), matrix[users.get_loc('007')], N=5)[0]]",
    "surprise": "sorted(set(train.item) - set(train.item[train.user == '007']),"
    " key=lambda item: -model.predict('007', item, clip=False).est)[:5]",
    "lenskit": "__import__('lenskit').recommend(pipeline, '007', n=5).ids()",
}


@pytest.mark.parametrize("library", BEST_FOR_USER_7)
def test_recipe(library, small, tmp_path):
    cells = nbformat.read(ROOT / "nbs/tutorials/08_recipes.ipynb", 4).cells
    (recipe,) = (cell.source for cell in cells if cell.cell_type == "code" and f" {library}" in cell.source)
    train, groups = small.ratings.frame(), small.items.assign(item=small.items.item.map("{:03}".format))
    train = train.assign(user=train.user.map("{:03}".format), item=train.item.map("{:03}".format))
    train.to_csv(tmp_path / "train.csv", index=False)
    code = f"{recipe}\nprint(__import__('json').dumps(list({BEST_FOR_USER_7[library]})))"
    expected = json.loads(subprocess.check_output([PYTHON, "-c", code], cwd=tmp_path).splitlines()[-1])
    lists = read_lists(tmp_path / "recs.parquet")
    assert lists.top(5).frame().query("user == '007'").item.tolist() == expected
    assert not lists.within(fx.load(train).ratings).any()
    assert fx.rerank(lists, train, groups).after.disparity["continent"] < 0.01


def test_ndcg_and_precision_equal_trec_evals(small, tmp_path):
    known, held = split(small.ratings)
    fair = fx.rerank(item_knn(known), known, small.groups, attention="exposure")
    write_table(fair.lists, tmp_path / "lists.trec")
    held.frame().to_parquet(tmp_path / "test.parquet")
    theirs = json.loads(subprocess.check_output([PYTHON, ROOT / "benchmarks/peers.py", "trec_eval", tmp_path]))
    ours = fx.measure(fair.lists, known, small.groups, test=held).accuracy
    assert [ours["ndcg"], ours["precision"]] == pytest.approx([theirs["ndcg_cut_10"], theirs["P_10"]])


@pytest.mark.parametrize(
    ("ours", "theirs", "tolerance"),
    [(EASE(), "lenskit_ease", 1e-4), (IALS(), "implicit_ials", 1e-4), (IALS(), "lenskit_ials", 0.05)],
)
def test_recommenders_score_as_the_peers_do(ours, theirs, tolerance, small, tmp_path):
    small.ratings.frame().to_parquet(tmp_path / "train.parquet")
    subprocess.run([PYTHON, ROOT / "benchmarks/peers.py", theirs, tmp_path], check=True, capture_output=True)
    expected = np.load(tmp_path / "scores.npz")["scores"]
    scores = ours.fit(small.ratings).scores(np.arange(len(expected)))
    assert np.linalg.norm(scores - expected) < tolerance * np.linalg.norm(expected)


def ask(name, folder, **frames):
    for file, frame in frames.items():
        frame.to_parquet(folder / f"{file}.parquet")
    return json.loads(subprocess.check_output([PYTHON, ROOT / "benchmarks/peers.py", name, folder]).splitlines()[-1])


def test_accuracy_and_gini_equal_lenskits(small, tmp_path):
    train, test = (part.frame() for part in split(small.ratings))
    recs = fx.recommend(train, "ease", n=10)
    theirs = ask("lenskit_measures", tmp_path, recs=recs, train=train, test=test)["found"]
    ours = fx.measure(recs, train, test=test).frame().value
    assert len(theirs) == 4 and ours[list(theirs)].to_dict() == pytest.approx(theirs)


def test_exposure_equals_fairranktunes(small, tmp_path):
    recs = fx.recommend(small, "ease", n=10)
    groups = small.items[["item"]].assign(group=small.items.item % 3)
    per_item = pd.Series(ask("fairranktune_exposure", tmp_path, recs=recs, groups=groups))
    theirs = per_item.to_numpy() * groups.group.value_counts().sort_index().to_numpy()
    ours = fx.measure(recs, small.ratings, groups, targets="equal")
    assert ours.shares.exposure.tolist() == pytest.approx(theirs / theirs.sum())
    assert ours.exposure["group"] == pytest.approx(abs(theirs / theirs.sum() - 1 / 3).sum())


def test_group_means_and_their_gap_equal_fairlearns(tmp_path):
    data = fx.synthetic()
    known, held = split(data.ratings)
    lists = item_knn(known, 10)
    own = list_accuracy(lists, held, 10)[["ndcg"]].dropna()
    own["is_light"] = pd.Series(known.counts("user") < 30, known.users.labels)
    theirs = ask("fairlearn_gap", tmp_path, own=own)["found"]

    ours = fx.measure(lists, known, test=held, by="activity:30")
    gap = ours.measures["gap.activity"]
    assert sorted(ours.user_groups.query("measure == 'ndcg'").value) == pytest.approx(theirs["groups"])
    assert gap.value == pytest.approx(theirs["gap"])
    # This gap is far from 0, so a plain bootstrap is sound too.
    assert theirs["low"] > 0.02 and [gap.low, gap.high] == pytest.approx([theirs["low"], theirs["high"]], abs=0.015)
