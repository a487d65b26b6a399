"""The commands: start-up, growth with size, and a cluster."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from harness import command, process, row, timed

import fairexplain as fx
from fairexplain.models.rankers import item_knn

Rows = Iterator[dict[str, Any]]


def catalogue(folder: Path, users: int, items: int, ratings: int, n: int = 1000) -> list[Any]:
    "Write a synthetic catalogue, and return the options that name it."
    code = f"""
import fairexplain as fx
from fairexplain.models.rankers import item_knn
data = fx.synthetic({users}, {items}, {ratings})
data.ratings.frame().to_parquet({str(folder / "ratings.parquet")!r})
data.items.to_csv({str(folder / "groups.csv")!r}, index=False)
if {n}:
    item_knn(data.ratings, {n}).frame().drop(columns="rank").to_parquet({str(folder / "recs.parquet")!r})
"""
    process(sys.executable, "-c", code)
    return ["--ratings", folder / "ratings.parquet", "--groups", folder / "groups.csv", "--levels", "continent,country"]


def start_up(folder: Path) -> Rows:
    data, pandas = fx.synthetic(100, 200, 3000), process(sys.executable, "-c", "import pandas", repeats=7).seconds
    data.ratings.frame().to_csv(folder / "ratings.csv", index=False)
    data.items.to_csv(folder / "groups.csv", index=False)
    item_knn(data.ratings, 50).frame().to_csv(folder / "recs.csv", index=False)
    given = [folder / "recs.csv", "--ratings", folder / "ratings.csv", "--groups", folder / "groups.csv"]
    for words, target in [
        (["--help"], 1),
        (["measure", *given], 3),
        (["rerank", *given, "--out", folder / "out.csv"], 3),
    ]:
        yield row(
            f"fairexplain {words[0]}",
            "100 users × 50, synthetic",
            command(*words, repeats=7),
            "python -c 'import pandas'",
            pandas,
            target,
        )
    ours = command("explain", folder / "ratings.csv", "--out", folder / "out.csv", repeats=3)
    yield row(
        "fairexplain explain",
        "3,000 ratings, synthetic",
        ours,
        "python -c 'import torch'",
        process(sys.executable, "-c", "import torch", repeats=3).seconds,
    )


def _audited(folder: Path) -> str:
    summary = json.loads((folder / "audit/summary.json").read_text())
    disparity = max(summary["providers"]["after"]["disparity"].values())
    return f"RMSE {summary['model']['SVD++']['rmse']:.3f}, disparity {disparity:.3%}"


def growth(folder: Path) -> Rows:
    "From the shape of MovieLens 1M to that of MovieLens 10M."
    first = {}
    for scale, items in [(1, 3700), (3, 6100), (10, 10_700)]:
        given, recs = catalogue(folder, 6040 * scale, items, 10**6 * scale), folder / "recs.parquet"
        for words in [
            ["measure", recs, *given],
            ["rerank", recs, *given, "--out", folder / "out.csv"],
            ["explain", given[1], "--out", folder / "out.csv"],
            ["audit", *given[1:], "--out", folder / "audit"],
        ][: 2 if scale == 3 else 4]:
            ours = command(*words)
            more = {"size": scale, "limit": 4, "quality": _audited(folder) if words[0] == "audit" else None}
            base = first.setdefault(words[0], ours.seconds)
            yield row(
                f"fairexplain {words[0]}",
                f"{scale} million ratings, synthetic",
                ours,
                "1 million",
                base,
                12 if scale == 10 else None,
                **more,
            )


def largest(folder: Path) -> Rows:
    given = catalogue(folder, 162_000, 62_000, 25_000_000, n=0)
    ours = command("audit", *given[1:], "--out", folder / "audit")
    yield row(
        "fairexplain audit",
        "162,000 × 62,000, 25 million ratings, synthetic",
        ours,
        "",
        np.nan,
        limit=12,
        quality=_audited(folder),
    )


def on_a_cluster(folder: Path) -> Rows:
    from distributed import Client

    for users in (6040, 30_200):
        data, parts = fx.synthetic(users, 3700, 100 * users), folder / str(users)
        recs = item_knn(data.ratings)
        parts.mkdir()
        for first in range(0, users, 3020):
            recs.between(first, first + 3020).frame().drop(columns="rank").to_parquet(parts / f"{first:06}.parquet")
        size = len(recs)
        del recs
        local = timed(lambda p=parts, d=data: fx.rerank(p, d).certificate, 2)
        with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
            ours = timed(lambda p=parts, d=data, c=client: fx.rerank(p, d, scheduler=c).certificate, 2)
        quality = f"{ours.result.score / local.result.score:.5f} of the local score"
        yield row(
            "rerank on two Dask workers",
            f"{size / 1e6:.0f} million candidates, synthetic",
            ours,
            "one process",
            local.seconds,
            quality=quality,
            candidates=size,
        )
