"""Reading, training, ranking and explaining."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import Run, peer, row, share, timed

import fairexplain as fx
from fairexplain.attribution.influence import Influence
from fairexplain.attribution.interventions import Adding
from fairexplain.attribution.refit import refit
from fairexplain.data.splits import split
from fairexplain.io.interactions import read_interactions
from fairexplain.io.lists import read_lists
from fairexplain.io.named import fetch
from fairexplain.measures.accuracy import list_accuracy, rmse
from fairexplain.models.dense import DenseSVDpp
from fairexplain.models.ease import EASE
from fairexplain.models.ials import IALS
from fairexplain.models.imputer import spectral_imputer
from fairexplain.models.rankers import item_knn
from fairexplain.models.solver import train
from fairexplain.models.svdpp import SVDpp, choose_ridge
from fairexplain.models.top import top_n
from fairexplain.papers.acfr import acfr
from fairexplain.papers.plain_acfr import plain_acfr

Rows = Iterator[dict[str, Any]]
SETS = ["ml-100k", "ml-1m"]


def reading(folder: Path) -> Rows:
    for name in SETS:
        ratings, target = fx.load(name).ratings, 2 if name == "ml-1m" else None
        frame = ratings.frame().sample(frac=1, random_state=0)
        text = frame.assign(rating=frame.rating.astype(int), timestamp=10**9 + np.arange(len(frame))).to_csv(
            index=False
        )
        (folder / "r.csv").write_text(text)
        (folder / "r.dat").write_text(text.replace(",", "::"))
        base = timed(lambda: pd.read_csv(folder / "r.csv"), 5).seconds
        for file, form in [("r.csv", "CSV"), ("r.dat", "::")]:
            yield row(
                f"Read shuffled ratings, {form}",
                name,
                timed(lambda f=file: read_interactions(folder / f), 5),
                "pandas.read_csv, with commas",
                base,
                target,
            )
        item_knn(ratings).frame().drop(columns="rank").astype({"user": int, "item": int}).to_parquet(
            folder / "c.parquet"
        )
        base = timed(
            lambda: [pd.factorize(f[c]) for f in [pd.read_parquet(folder / "c.parquet")] for c in ("user", "item")], 5
        )
        ours = timed(lambda: read_lists(folder / "c.parquet"), 5)
        yield row(
            "Read 1,000 candidates a user, Parquet", name, ours, "read_parquet and factorize", base.seconds, target
        )


def training(folder: Path) -> Rows:
    for name in SETS:
        known, test = split(fx.load(name).ratings)
        fit, validation = split(known, 0.1)
        share(folder, train=fit, validation=validation, test=test)
        ridge = choose_ridge(fit)  # as the peers' settings are, it is chosen outside the timing
        svdpp = timed(partial(train, fit, ridge))
        mf = timed(partial(train, fit, ridge, implicit=False, tolerance=1e-4))
        for work, ours, rival, label, target in [
            ("Train SVD++", svdpp, "surprise_svdpp", "Surprise SVDpp", 1 / 5),
            ("Train biased MF", mf, "surprise_svd", "Surprise SVD, tuned", 1 / 2),
            ("Train biased MF", mf, "cornac_mf", "Cornac MF, tuned", None),
        ]:
            runs = peer(rival, folder)
            goal = max(rmse(ours.result.predict(validation), validation), min(r["validation"] for r in runs)) + 1e-3
            best = min((r for r in runs if r["validation"] <= goal), key=lambda r: r["seconds"])
            quality = f"test RMSE {rmse(ours.result.predict(test), test):.4f} against {best['test']:.4f}"
            yield row(work, name, ours, label, best["seconds"], target, quality=quality)


def ranking(folder: Path) -> Rows:
    for name in SETS:
        known, test = split(fx.load(name).ratings)
        share(folder, train=known)
        ours, seconds = timed(lambda k=known: item_knn(k)), peer("implicit_knn", folder)
        theirs = read_lists(tuple(np.load(folder / "implicit.npz").values()))
        a, b = (list_accuracy(lists, test, 10).ndcg.mean() for lists in (ours.result, theirs))
        yield row(
            "Item-KNN, top 1,000",
            name,
            ours,
            "implicit's cosine KNN",
            seconds,
            1,
            quality=f"NDCG@10 {a:.3f} against {b:.3f}",
        )


def recommenders(folder: Path) -> Rows:
    "Training alone. Both sides have the same settings, and their scores are ranked by the same code."
    rivals = [
        ("Train EASE", EASE(), "lenskit_ease", "LensKit's EASE", 1 / 2),
        ("Train iALS", IALS(), "lenskit_ials", "LensKit's implicit MF", 1 / 2),
        ("Train iALS", IALS(), "implicit_ials", "implicit, which ours calls", None),
    ]
    for name in SETS:
        known, test = split(fx.load(name).ratings)
        known = known.compact()
        share(folder, train=known)
        for work, recommender, rival, label, target in rivals:
            ours = timed(partial(recommender.fit, known))
            seconds = peer(rival, folder)
            both = ours.result.scores(np.arange(len(known.users))), np.load(folder / "scores.npz")["scores"]
            lists = [top_n(known, lambda first, end, scores=scores: scores[first:end], 10) for scores in both]
            a, b = (list_accuracy(each, test, 10).ndcg.mean() for each in lists)
            yield row(work, name, ours, label, seconds, target, quality=f"NDCG@10 {a:.3f} against {b:.3f}")


def _acfr_rows(name: str, ratings: Any, cases: list[tuple[str, str]], plain_count: int, target: float) -> Rows:
    model, imputer = SVDpp().fit(ratings), spectral_imputer(ratings)
    fast = {
        case: timed(lambda b=case[0], f=case[1]: acfr(model, Adding(ratings, b, imputer), f, np.arange(200)), 2)
        for case in cases
    }
    for (by, fairness), ours in fast.items():
        given = DenseSVDpp(model), Adding(ratings, by, imputer), fairness, np.arange(plain_count)
        plain = timed(lambda given=given: plain_acfr(*given, scale=model.scale), min(plain_count, 2))
        error = (ours.result.score[:plain_count] / plain.result.score - 1).abs().max()
        each, quality = Run(ours.seconds / 200, ours.gib), f"scores agree to {error:.0e}"
        yield row(
            f"ACFR, one {by} for {fairness} unfairness",
            name,
            each,
            "the plain loop",
            plain.seconds / plain_count,
            target,
            quality=quality,
            limit=2,
        )


def acfr_dense(_: Path) -> Rows:
    cases = [(by, fairness) for by in ("user", "item") for fairness in ("user", "item")]
    yield from _acfr_rows("ml-100k", split(fx.load("ml-100k").ratings)[0], cases, 10, 1 / 10)


def acfr_sparse(_: Path) -> Rows:
    from fairexplain.data.splits import k_core

    ratings = k_core(read_interactions(fetch("amazon/ratings_Beauty.csv")), 5)
    yield from _acfr_rows("Beauty 5-core", ratings, [("user", "user")], 1, 1 / 100)


def refitting(_: Path) -> Rows:
    for name in SETS:
        ratings = fx.load(name).ratings
        trained = timed(partial(train, ratings, choose_ridge(ratings)), 2)

        def rank(ratings: Any = ratings, model: Any = trained.result) -> float:
            imputer, influence = spectral_imputer(ratings), Influence(model, "user")
            return pd.concat(
                [refit(influence, Adding(ratings, by, imputer))[0] for by in ("user", "item")]
            ).estimate.mean()

        ours, target = timed(rank, 1), 10 if name == "ml-1m" else None
        quality = f"{1 - ours.result:.0%} refitted, the rest screened"
        yield row(
            "Refit all users and items, with the imputer's training",
            name,
            ours,
            "one training",
            trained.seconds,
            target,
            quality=quality,
            limit=2,
        )
