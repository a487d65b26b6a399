"""Re-ranking, against sorting, against HiGHS and against other re-rankers."""

import tracemalloc
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from harness import peer, row, share, timed
from scipy import sparse
from scipy.optimize import linprog

import fairexplain as fx
from fairexplain.attribution.provider import provider_scores
from fairexplain.data.lists import discount
from fairexplain.data.splits import split
from fairexplain.io.groups import read_groups
from fairexplain.io.lists import read_lists
from fairexplain.io.output import write_table
from fairexplain.measures.accuracy import list_accuracy
from fairexplain.measures.targets import providers_of
from fairexplain.models.rankers import item_knn
from fairexplain.models.top import top_n
from fairexplain.papers.baselines import cpfair, pfair
from fairexplain.papers.configre import configre
from fairexplain.rerankers.optimal import optimal
from fairexplain.rerankers.protocol import Goal

Rows = Iterator[dict[str, Any]]


def prepared(name: str = "movies") -> tuple[Any, ...]:
    data = fx.load(name)
    known, test = split(data.ratings)
    return known, test, data.groups, item_knn(known), providers_of(known.items, known, data.groups)


def quality(lists: Any, providers: Any, test: Any, attention: str = "visibility") -> str:
    disparity = providers.disparity(providers.load(lists.top(10), attention))
    return f"disparity {disparity.max():.3%}, NDCG@10 {list_accuracy(lists, test, 10).ndcg.mean():.4f}"


def _against_sorting(name: str, targets: bool) -> Rows:
    known, test, groups, knn, providers = prepared(name)
    nested = providers_of(known.items, known, one_group_each(known, groups))
    counts = known.counts("item").astype(float)
    tied = top_n(known, lambda a, b: np.tile(counts, (b - a, 1)), 1000)
    ranks = replace(knn, score=discount(knn.rank))
    sort = timed(lambda: np.argsort(knn.score)).seconds
    for work, run, target in [
        ("Optimal", lambda: optimal(knn, providers, Goal(10))[0], 5),
        ("Optimal, exposure", lambda: optimal(knn, providers, Goal(10, attention="exposure"))[0], None),
        ("Optimal, on popularity scores (all tied)", lambda: optimal(tied, providers, Goal(10))[0], None),
        ("Optimal, all tied, one country each", lambda: optimal(tied, nested, Goal(10))[0], None),
        ("CONFIGRE", lambda: configre(knn, providers, 10), 3),
        ("CONFIGRE, on ranks", lambda: configre(ranks, providers, 10), None),
        ("P-Fair", lambda: pfair(knn, providers, 10), None),
        ("CP-Fair", lambda: cpfair(knn, providers, 10, known), None),
    ]:
        held, ours = psutil.Process().memory_info().rss / 2**30, timed(run)
        attention = "exposure" if "exposure" in work else "visibility"
        found = quality(ours.result, nested if "one country" in work else providers, test, attention)
        tracemalloc.start()  # resident memory alone would miss arrays that reuse freed pages
        run()
        extra = max(tracemalloc.get_traced_memory()[1] / 2**30, ours.gib - held)
        tracemalloc.stop()
        more = {"quality": f"{found}; {extra:.2f} GiB above the input", "limit": held + 1}
        yield row(work, name, ours, "np.argsort of item-KNN's scores", sort, target if targets else None, **more)
    ours = timed(lambda: [provider_scores(knn, providers, by, 10) for by in ("user", "item")])
    yield row(
        "Provider scores, all users and items", name, ours, "np.argsort of item-KNN's scores", sort, quality="exact"
    )


def reranking(_: Path) -> Rows:
    yield from _against_sorting("movies", True)
    yield from _against_sorting("ambar", False)


def whole_program(_: Path) -> Rows:
    _, _, _, knn, providers = prepared()
    optimal(knn, providers, Goal(10))  # loads the compiled scans
    few = knn.between(0, 300)
    ours, groups = timed(lambda: optimal(few, providers, Goal(10))), sparse.eye_array(len(providers.target))
    lists = sparse.csr_array((np.ones(len(few)), (few.user, np.arange(len(few)))))
    rows = sparse.block_array([[providers.a[few.item].T, groups, -groups], [lists, None, None]])
    cost = np.append(-few.score, np.full(2 * groups.shape[0], 100 * np.ptp(few.score)))
    bounds = [(0, 1)] * len(few) + [(0, None)] * 2 * groups.shape[0]
    highs = timed(
        lambda: linprog(cost, A_eq=rows, b_eq=np.append(3000 * providers.target, [10] * 300), bounds=bounds), 1
    )
    ratio = ours.result[1].score / (few.score @ highs.result.x[: len(few)])
    yield row(
        "Optimal",
        "movies, 300 users",
        ours,
        "HiGHS on the whole program",
        highs.seconds,
        1 / 100,
        quality=f"{ratio:.5f} of HiGHS's score",
    )


def one_group_each(ratings: Any, groups: Any) -> Any:
    "The finest level, with only each item's first group. The peers know no more."
    first = groups.weights(list(groups.levels)[-1], ratings.items).argmax(axis=1)
    return read_groups(pd.DataFrame({"item": ratings.items.labels, "provider": first}))


def share_task(folder: Path, user: Any, item: Any, score: Any, providers: Any) -> None:
    "Hand candidates, groups and targets to the peers, as row numbers."
    pd.DataFrame({"user": user, "item": item, "score": score}).to_parquet(folder / "recs.parquet")
    pd.DataFrame({"group": providers.a.argmax(axis=1)}).to_parquet(folder / "groups.parquet")
    pd.DataFrame({"share": np.maximum(providers.target, 1e-9)}).to_parquet(folder / "targets.parquet")


def other_rerankers(folder: Path) -> Rows:
    known, test, groups, knn, _ = prepared()
    providers = providers_of(known.items, known, one_group_each(known, groups))
    optimal(knn, providers, Goal(10))
    few = knn.of(np.arange(0, len(knn.users), 6))
    share_task(folder, few.user, few.item, few.score, providers)
    ours = timed(lambda: optimal(few, providers, Goal(10))[0])
    for name, seconds in peer("rerankers", folder).items():
        lists = read_lists(folder / f"{name}.parquet")
        lists = replace(lists, users=few.users, items=few.items, item=lists.items.labels.to_numpy()[lists.item])
        found = f"ours: {quality(ours.result, providers, test)}; theirs: {quality(lists, providers, test)}"
        yield row("Optimal", f"movies, {len(few.users):,} users", ours, name, seconds, 1 / 2, quality=found)


def scoring(folder: Path) -> Rows:
    _, test, _, knn, _ = prepared()
    share(folder, test=test)
    write_table(knn.top(10).frame(), folder / "lists.trec")
    ours, theirs = timed(lambda: list_accuracy(knn, test, 10).mean()), timed(lambda: peer("trec_eval", folder), 1)
    error = max(
        abs(ours.result.ndcg - theirs.result["ndcg_cut_10"]), abs(ours.result.precision - theirs.result["P_10"])
    )
    yield row(
        "NDCG and precision",
        "movies",
        ours,
        "trec_eval on our TREC run, with its start-up",
        theirs.seconds,
        quality=f"they agree to {error:.0e}",
    )
