"""A policy's speed for one user, and its fairness when users are replayed in order of time."""

from collections.abc import Iterator
from pathlib import Path
from timeit import repeat
from typing import Any

import numpy as np
import pandas as pd
from harness import Run, peer, row
from lists import one_group_each, prepared, share_task

import fairexplain as fx
from fairexplain.data.lists import spans
from fairexplain.models.rankers import item_knn

Rows = Iterator[dict[str, Any]]


def _each(work: Any) -> float:
    return min(repeat(work, number=1000, repeat=5)) / 1000


def _top_k(scores: Any) -> Any:
    top = np.argpartition(-scores, 9)[:10]
    return top[np.argsort(-scores[top])]


def speed(_: Path) -> Rows:
    known, _, groups, knn, _ = prepared()
    policy = fx.rerank(knn, known, groups).policy
    one = knn.between(0, 1).frame().sample(frac=1, random_state=0)
    scores, numbers, texts = one.score.to_numpy(), one.item.astype(int).to_numpy(), list(one.item)
    plain = _each(lambda: _top_k(scores))
    many = np.tile(scores, (20, 1))
    for work, seconds, target in [
        ("rank, integer ids", _each(lambda: policy.rank(numbers, scores)), 3),
        ("rank, text ids", _each(lambda: policy.rank(texts, scores)), 3),
        ("rank_batch, text ids that the users share", _each(lambda: policy.rank_batch(texts, many)) / len(many), 3),
        ("learn, from one list", _each(lambda: policy.learn(texts[:10])), None),
    ]:
        yield row(work, "each user's 1,000 candidates", Run(seconds), "a plain top-k", plain, target)


def _served(policy: Any, candidates: Any, users: Any, learn_every: int | None) -> Any:
    "The entries that a policy shows to these users, in turn."
    ids = np.array(candidates.items.keys, object)[candidates.item]
    shown = []
    for user in users:
        first, end = candidates.starts[user : user + 2]
        shown.append(first + policy.rank(ids[first:end], candidates.score[first:end]))
        if learn_every and len(shown) % learn_every == 0:
            policy.learn([ids[entries] for entries in shown[-learn_every:]])
    return np.concatenate(shown)


def _replay(folder: Path, name: str) -> Rows:
    data = fx.load(name)
    log = data.ratings
    groups = one_group_each(log, data.groups)
    candidates = item_knn(log, 300)
    arrivals = pd.Series(log.time).groupby(log.user).min().sort_values(kind="stable").index.to_numpy()
    early, later = np.split(arrivals, [len(arrivals) // 4])
    batch = fx.rerank(candidates.of(np.sort(later)), log, groups)
    providers = batch.inputs.providers
    original = batch.inputs.candidates.top(10)

    def outcome(method: str, item: Any, score: Any) -> dict[str, Any]:
        disparity = providers.disparity(np.bincount(item, minlength=len(log.items)) @ providers.a)[0]
        lost = 1 - score.sum() / original.score.sum()
        return {"data": f"{name}, {len(later):,} users", "method": method, "disparity": disparity, "score lost": lost}

    yield outcome("the recommender's lists", original.item, original.score)
    yield outcome("the batch, which sees all users at once", batch.chosen.item, batch.chosen.score)
    for method, fitted_to, learn_every in [
        ("the policy, without learning", early, None),
        ("the policy, learning from each list", early, 1),
        ("the policy, learning every 100 lists", early, 100),
        ("the policy, fitted to 100 users, learning from each list", early[:100], 1),
    ]:
        policy = fx.rerank(candidates.of(np.sort(fitted_to)), log, groups).policy
        entries = _served(policy, candidates, later, learn_every)
        yield outcome(method, candidates.item[entries], candidates.score[entries])

    entries = spans(candidates.starts[later], candidates.lengths[later])
    turn = np.repeat(range(len(later)), candidates.lengths[later])
    offered = pd.Series(candidates.score[entries], [turn, candidates.item[entries]])
    share_task(folder, turn, candidates.item[entries], candidates.score[entries], providers)
    for method, lists in peer("pmmf_replay", folder).items():
        pairs = pd.MultiIndex.from_arrays([np.repeat(range(len(later)), 10), np.ravel(lists)])
        yield outcome(method, np.ravel(lists), offered.reindex(pairs, fill_value=0))


def replay(folder: Path) -> Rows:
    yield from _replay(folder, "steam")
    yield from _replay(folder, "movies")
