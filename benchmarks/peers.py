"""The peers' side of the benchmarks. It runs in their own environment: `peers.py NAME FOLDER` prints JSON."""

import json
import sys
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

FOLDER = Path(sys.argv[2])


def read(name: str) -> pd.DataFrame:
    return pd.read_parquet(FOLDER / f"{name}.parquet")


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def errors(predict: Callable[[int, int], float]) -> dict[str, float]:
    parts = {name: read(name).to_numpy()[:, :3] for name in ("validation", "test")}
    return {n: float(np.sqrt(np.mean([(predict(int(u), int(i)) - r) ** 2 for u, i, r in p]))) for n, p in parts.items()}


def surprise_runs(name: str, grid: list[dict[str, Any]]) -> list[dict[str, Any]]:
    import surprise

    ratings = read("train")[["user", "item", "rating"]]
    train, runs = surprise.Dataset.load_from_df(ratings, surprise.Reader()).build_full_trainset(), []
    for settings in grid:
        model = getattr(surprise, name)(random_state=0, **settings)
        seconds, _ = timed(lambda model=model: model.fit(train))
        runs.append({"seconds": seconds, **errors(lambda u, i, model=model: model.predict(u, i).est)})
    return runs


def surprise_svdpp() -> list[dict[str, Any]]:
    return surprise_runs("SVDpp", [{"cache_ratings": True}])


GRID = list(product([20, 40, 80], [0.04, 0.08, 0.12]))  # epochs and penalties, at 20 factors


def surprise_svd() -> list[dict[str, Any]]:
    return surprise_runs("SVD", [{"n_factors": 20, "n_epochs": e, "lr_all": 0.01, "reg_all": r} for e, r in GRID])


def cornac_mf() -> list[dict[str, Any]]:
    import cornac

    train, runs = (
        cornac.data.Dataset.from_uir(
            list(read("train").iloc[:, :3].sample(frac=1, random_state=0).itertuples(index=False))
        ),
        [],
    )
    for epochs, penalty in GRID:
        model = cornac.models.MF(k=20, max_iter=epochs, learning_rate=0.01, lambda_reg=penalty)  # no seed: all cores
        seconds, _ = timed(lambda model=model: model.fit(train))

        def predict(user: int, item: int, model: Any = model) -> float:
            if user not in train.uid_map or item not in train.iid_map:
                return train.global_mean
            u, i = train.uid_map[user], train.iid_map[item]
            return min(
                5,
                max(
                    1,
                    model.global_mean + model.u_biases[u] + model.i_biases[i] + model.u_factors[u] @ model.i_factors[i],
                ),
            )

        runs.append({"seconds": seconds, **errors(predict)})
    return runs


def implicit_knn() -> float:
    from implicit.nearest_neighbours import CosineRecommender

    train = read("train")
    matrix = sparse.csr_matrix((np.ones(len(train)), (train.user, train.item)))
    users = np.unique(train.user).astype(np.int32)

    def recommend() -> Any:
        model = CosineRecommender(K=50)
        model.fit(matrix, show_progress=False)
        return model.recommend(users, matrix[users], N=1000)

    seconds, (ids, scores) = min((timed(recommend) for _ in range(3)), key=lambda run: run[0])
    np.savez(FOLDER / "implicit.npz", users=users, ids=ids, scores=scores)
    return seconds


def save_scores(users: Any, items: Any, scores: Any) -> None:
    np.savez(FOLDER / "scores.npz", users=users, items=items, scores=scores)


def lenskit_model(scorer: Any) -> float:
    "Train on the clicks, save every score, and return the seconds of the best of three trainings."
    from lenskit.data import ItemList, RecQuery, from_interactions_df

    train = read("train")[["user", "item"]]
    data = from_interactions_df(train, user_col="user", item_col="item")
    seconds = min(timed(lambda: scorer.train(data))[0] for _ in range(3))
    users, items = np.unique(train.user), np.unique(train.item)
    queries = [RecQuery(user_id=user, history_items=data.user_row(user)) for user in users]
    save_scores(users, items, [scorer(query, ItemList(item_ids=items)).scores() for query in queries])
    return seconds


def lenskit_ease() -> float:
    from lenskit.knn import EASEScorer

    return lenskit_model(EASEScorer(regularization=250))


def lenskit_ials() -> float:
    "LensKit's weight is what a click adds to a confidence of 1."
    from lenskit.als import ImplicitMFScorer

    return lenskit_model(ImplicitMFScorer(embedding_size=32, regularization=20, weight=2, epochs=15))


def implicit_ials() -> float:
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    train = read("train")
    (row, users), (column, items) = pd.factorize(train.user, sort=True), pd.factorize(train.item, sort=True)
    matrix = sparse.csr_matrix((np.ones(len(train), np.float32), (row, column)))

    def fit() -> Any:
        model = AlternatingLeastSquares(factors=32, regularization=20, alpha=3, iterations=15, random_state=0)
        model.fit(matrix, show_progress=False)
        return model

    with threadpool_limits(1, "blas"):
        seconds, model = min((timed(fit) for _ in range(3)), key=lambda run: run[0])
    save_scores(users, items, model.user_factors @ model.item_factors.T)
    return seconds


def save_lists(name: str, lists: list[Any]) -> None:
    rows = [(user, item, rank) for user, items in enumerate(lists) for rank, item in enumerate(items, 1)]
    pd.DataFrame(rows, columns=["user", "item", "rank"]).to_parquet(FOLDER / f"{name}.parquet")


def pmmf(floor_weight: float, rate: float) -> tuple[float, Any]:
    "P-MMF's seconds and lists. Users, items and groups are row numbers, and users come in the order of theirs."
    from fairdiverse.recommendation.rerank_model.PMMF import PMMF

    recs, group, target = read("recs"), read("groups").group.to_numpy(), read("targets").share.to_numpy()
    scores = np.full((recs.user.max() + 1, len(group)), -1e3)
    scores[recs.user, recs.item] = recs.score / recs.score.max()
    model = object.__new__(PMMF)  # its constructor reads the toolkit's own data files
    sizes = {"group_num": len(target), "item_num": len(group)}
    model.config = {"lambda": floor_weight, "learning_rate": rate, "gamma": 0.4, **sizes}
    model.weights, model.M = target, np.eye(len(target))[group]
    return timed(lambda: model.rerank(scores, 10))


def pmmf_replay() -> dict[str, Any]:
    "Its lists at two settings, side by side, since they are not timed."
    from joblib import Parallel, delayed

    weights = (0.1, 1)
    runs = Parallel(2, backend="multiprocessing")(delayed(pmmf)(weight, 1e-3) for weight in weights)
    return {f"P-MMF, λ = {weight:g}": np.array(lists).tolist() for weight, (_, lists) in zip(weights, runs)}


def rerankers() -> dict[str, float]:
    from FairRankTune import DETCONSTSORT

    recs, group, target = read("recs"), read("groups").group.to_numpy(), read("targets").share.to_numpy()
    seconds = {}
    seconds["P-MMF"], lists = pmmf(0.1, 1e-3)
    save_lists("P-MMF", lists)
    of_item, shares = dict(enumerate(group)), dict(enumerate(target))
    frames = [(pd.DataFrame(f.item.to_numpy()), pd.DataFrame(f.score.to_numpy())) for _, f in recs.groupby("user")]
    # It loops for ever once every group with a share has run out of items; 1,000 candidates for 10 slots never do.
    seconds["DetConstSort"], lists = timed(lambda: [DETCONSTSORT(i, of_item, s, shares, 10)[0][0] for i, s in frames])
    save_lists("DetConstSort", lists)
    return seconds


def trec_eval() -> dict[str, float]:
    import pytrec_eval

    judged = {str(u): dict.fromkeys(f.item.astype(str), 1) for u, f in read("test").groupby("user")}
    with open(FOLDER / "lists.trec") as lines:
        found = pytrec_eval.RelevanceEvaluator(judged, {"ndcg_cut.10", "P.10"}).evaluate(pytrec_eval.parse_run(lines))
    return pd.DataFrame(found).T.mean().to_dict()


def fastest(work: Callable[[], Any], repeats: int = 7) -> dict[str, Any]:
    seconds, found = min((timed(work) for _ in range(repeats)), key=lambda run: run[0])
    return {"seconds": seconds, "found": found}


def with_usual_names(name: str) -> pd.DataFrame:
    return read(name).rename(columns={"user": "user_id", "item": "item_id"})


def lenskit_measures() -> dict[str, Any]:
    "From frames, as a user would: accuracy and Gini of the top 10."
    from lenskit.data import ItemListCollection, Vocabulary
    from lenskit.metrics import NDCG, ListGini, LogRankWeight, MeasurementCollector, Precision, Recall

    recs, train, test = map(with_usual_names, ["recs", "train", "test"])

    def analyse() -> dict[str, float]:
        metrics = {"ndcg": NDCG(10, weight=LogRankWeight(offset=1)), "recall": Recall(), "precision": Precision(10)}
        gini = ListGini(n=10, items=Vocabulary(train.item_id.unique()))
        collector = MeasurementCollector()
        for name, metric in (metrics | {"gini": gini}).items():
            collector.add_metric(metric, name)
        lists = [ItemListCollection.from_df(frame, "user_id") for frame in (recs, test[["user_id", "item_id"]])]
        overall, by_user = collector.measure_run(*lists)
        means = by_user[list(metrics)].dropna().mean()  # over the users with tests
        return means.to_dict() | {"gini": overall["gini"]}

    return fastest(analyse, repeats=3)


def rectools_measures() -> dict[str, Any]:
    "Accuracy, popularity and coverage of the top 10. It needs an environment of its own."
    from rectools.metrics import NDCG, AvgRecPopularity, CatalogCoverage, Precision, Recall, calc_metrics

    recs, train, test = map(with_usual_names, ["recs", "train", "test"])
    metrics = {
        "ndcg": NDCG(10, divide_by_achievable=True),
        "recall": Recall(10),
        "precision": Precision(10),
        "popularity": AvgRecPopularity(10),
        "coverage": CatalogCoverage(10, normalize=True),
    }
    return fastest(lambda: calc_metrics(metrics, recs, test, train, catalog=train.item_id.unique()))


def fairlearn_gap() -> dict[str, Any]:
    "Each group's mean of a figure that is given for each user, and their gap, with a bootstrap of 1,000 draws."
    from fairlearn.metrics import MetricFrame, mean_prediction

    users = read("own")

    def bootstrap() -> dict[str, Any]:
        frame = MetricFrame(
            metrics=mean_prediction,
            y_true=users.ndcg,
            y_pred=users.ndcg,
            sensitive_features=users.drop(columns="ndcg"),
            n_boot=1000,
            ci_quantiles=[0.025, 0.975],
            random_state=0,
        )
        low, high = frame.difference_ci()
        return {"gap": frame.difference(), "low": low, "high": high, "groups": sorted(frame.by_group)}

    return fastest(bootstrap, repeats=1)


def fairranktune_exposure() -> dict[str, float]:
    "Each group's mean exposure for an item, added up over rankings of all the items."
    from FairRankTune.Metrics import EXP

    rankings = read("recs").pivot(index="rank", columns="user", values="item")
    groups = read("groups")
    _, exposure = EXP(rankings, dict(zip(groups.item, groups.group)), "MinMaxRatio")
    return {str(group): mean for group, mean in exposure.items()}


if __name__ == "__main__":
    print("\n" + json.dumps(globals()[sys.argv[1]]()))
