"""Re-ranking within bounds, from frames to lists, against OR-Tools' solvers on the whole problem."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from harness import command, row, timed
from ortools.graph.python.min_cost_flow import SimpleMinCostFlow
from ortools.pdlp import solvers_pb2
from ortools.pdlp.python import pdlp
from scipy import sparse

import fairexplain as fx
from fairexplain.data.running import cores
from fairexplain.measures.providers import slot_weights
from fairexplain.models.rankers import item_knn
from fairexplain.rerankers.program import one_hot

Rows = Iterator[dict[str, Any]]
K = 10


class Shop(NamedTuple):
    recs: pd.DataFrame
    log: pd.DataFrame
    sellers: pd.DataFrame  # item, seller

    def rerank(self, **options: Any) -> Any:
        fair = fx.rerank(*self, k=K, **options)
        return fair, fair.lists

    def shares(self) -> pd.Series:
        "Each seller's share of the log, but no more than half of its candidates could fill."
        seller = self.sellers.set_index("item").seller
        rated = self.log.item.map(seller).value_counts(normalize=True)
        offered = self.recs[["user"]].assign(seller=self.recs.item.map(seller)).value_counts().clip(upper=K)
        within_reach = offered.groupby("seller").sum() / (2 * K * self.recs.user.nunique())
        shares = pd.concat([rated, within_reach], axis=1).fillna(0).min(axis=1).sort_index()
        return shares / shares.sum()

    def bounds(self) -> pd.DataFrame:
        "From 30% below that share to 30% above it, eased to whole slots."
        slots = K * self.recs.user.nunique()
        load = slots * self.shares()
        return (pd.DataFrame({"min": np.floor(0.7 * load), "max": np.ceil(1.3 * load)}) / slots).reset_index(
            names="seller"
        )


def shop(data: Any, depth: int, sellers: int | None) -> Shop:
    "Item-KNN's candidates, with made-up sellers of very different sizes, or with each item as its own seller."
    log = data.ratings.frame()[["user", "item"]].astype(int)
    items = np.unique(log.item)
    seller = items
    if sellers:
        rng = np.random.default_rng(1)
        size = np.arange(1, sellers + 1) ** -0.7
        seller = rng.permutation([*range(sellers), *rng.choice(sellers, len(items) - sellers, p=size / size.sum())])
    recs = item_knn(data.ratings, depth).frame().drop(columns="rank").astype({"user": int, "item": int})
    return Shop(recs, log, pd.DataFrame({"item": items, "seller": seller}))


def whole_flow(given: Shop, fewest: pd.Series, most: pd.Series, steps: int) -> pd.DataFrame:
    "OR-Tools' flow on every candidate, with scores in this many steps. The floors are demands, so it needs no penalty."
    user, users = pd.factorize(given.recs.user)
    seller_of_item = pd.Series(fewest.index.get_indexer(given.sellers.seller), given.sellers.item)
    seller = len(users) + given.recs.item.map(seller_of_item).to_numpy()
    score = given.recs.score.to_numpy()
    root = len(users) + len(fewest)

    solver = SimpleMinCostFlow()
    cost = np.rint(-score * (steps / np.ptp(score))).astype(np.int64)
    arcs = solver.add_arcs_with_capacity_and_unit_cost(user, seller, np.ones(len(user), np.int64), cost)
    nothing = np.zeros(len(fewest), np.int64)
    solver.add_arcs_with_capacity_and_unit_cost(np.arange(len(users), root), nothing + root, most - fewest, nothing)
    supply = np.concatenate([np.full(len(users), K), -fewest, [fewest.sum() - K * len(users)]])
    solver.set_nodes_supplies(np.arange(root + 1), supply)
    assert solver.solve() == solver.OPTIMAL
    return given.recs[solver.flows(arcs) > 0]


def _against_flow(work: str, name: str, given: Shop, target: float | None, **options: Any) -> dict[str, Any]:
    "The peer rounds scores coarsely or finely. Its time is the shorter, among those within 0.01% of its best score."
    ours = timed(lambda: given.rerank(**options))
    fair, lists = ours.result
    if "bounds" in options:
        slots = options["bounds"].set_index("seller") * len(lists)
        fewest, most = np.ceil(slots["min"] - 1e-6).astype(int), np.floor(slots["max"] + 1e-6).astype(int)
    else:  # it cannot round targets, so it is given our whole numbers
        fewest = most = lists.merge(given.sellers).seller.value_counts().reindex(given.shares().index, fill_value=0)
    runs = [timed(lambda steps=steps: whole_flow(given, fewest, most, steps), 1) for steps in (10**4, 10**7)]
    best = runs[-1].result.score.sum()
    seconds = min(run.seconds for run in runs if run.result.score.sum() >= best * (1 - 1e-4))
    quality = f"{lists.score.sum() / best:.6f} of its best score; slack {fair.certificate.slack:g}"
    return row(work, name, ours, "OR-Tools' min-cost flow", seconds, target, quality=quality)


def against_flow(_: Path) -> Rows:
    large = fx.synthetic(users=30_000, items=20_000, ratings=2_000_000, seed=1)
    name = "30,000 users × 300, synthetic"
    given = shop(large, 300, sellers=5000)
    yield _against_flow("5,000 bounded sellers", name, given, 1 / 2, bounds=given.bounds())
    given = shop(large, 300, sellers=1000)
    targets = given.shares().rename("share").reset_index().set_axis(["seller", "share"], axis=1)
    yield _against_flow("Exact targets for 1,000 sellers", name, given, 1 / 2, targets=targets)
    given = shop(fx.load("ml-1m"), 500, sellers=None)
    yield _against_flow("Every item bounded", "ml-1m, 6,040 users × 500", given, None, bounds=given.bounds())


PDLP_SECONDS = 90


def whole_pdlp(fair: Any, gap: float) -> Any:
    "PDLP on a variable for each candidate, and under exposure for each rank. It ends with fractions, not lists."
    lists, limits = fair.inputs.candidates, fair.goal.limits(fair.inputs.providers)
    weights = slot_weights(K, fair.attention)
    seats = K if fair.attention == "exposure" else 1
    entry, seat = np.divmod(np.arange(len(lists) * seats), seats)
    total = len(lists.users) * weights.sum()
    families = [
        (limits.a[lists.item[entry]] * weights[seat][:, None], limits.low * total, limits.high * total),
        (one_hot(lists.user[entry] * seats + seat, len(lists.users) * seats), K / seats, K / seats),
        *([(one_hot(entry, len(lists)), 0, 1)] if seats > 1 else []),
    ]
    program = pdlp.QuadraticProgram()
    program.objective_vector = -weights[seat] * lists.score[entry]
    program.constraint_matrix = sparse.csc_matrix(sparse.hstack([rows for rows, _, _ in families]).T)
    program.constraint_lower_bounds = np.concatenate([np.broadcast_to(low, a.shape[1]) for a, low, _ in families])
    program.constraint_upper_bounds = np.concatenate([np.broadcast_to(high, a.shape[1]) for a, _, high in families])
    program.variable_lower_bounds = np.zeros(len(entry))
    program.variable_upper_bounds = np.ones(len(entry))

    options = solvers_pb2.PrimalDualHybridGradientParams(num_threads=cores())
    options.termination_criteria.time_sec_limit = PDLP_SECONDS
    options.termination_criteria.simple_optimality_criteria.eps_optimal_relative = gap / 2  # of primal plus dual
    result = pdlp.primal_dual_hybrid_gradient(program, options)
    return -program.objective_vector @ result.primal_solution, result.solve_log.solve_time_sec >= PDLP_SECONDS


LEAST_GAP = 1e-4  # where ours is smaller, PDLP need reach only this


def _against_pdlp(work: str, name: str, *inputs: Any, **options: Any) -> dict[str, Any]:
    ours = timed(lambda: (fair := fx.rerank(*inputs, **options), fair.lists)[0])
    proof = ours.result.certificate
    assert not proof.conflicts
    theirs = timed(lambda: whole_pdlp(ours.result, max(proof.gap, LEAST_GAP)), 1)
    score, was_stopped = theirs.result
    outcome = "PDLP was stopped short of that gap" if was_stopped else f"{proof.score / score:.5f} of PDLP's score"
    quality = f"gap {proof.gap:.3%}, slack {proof.slack:.2f}; {outcome}"
    return row(work, name, ours, "OR-Tools' PDLP", theirs.seconds, 1 / 10, quality=quality)


def against_pdlp(_: Path) -> Rows:
    for name, level, depth, attention in [
        ("movies", "country", 200, "visibility"),
        ("steam", "publisher", 50, "exposure"),
    ]:
        data = fx.load(name)
        recs = item_knn(data.ratings, depth).frame()
        shares = fx.measure(recs, data, levels=level).shares.query("target > 0.005")
        bounds = pd.DataFrame({level: shares.group, "min": 0.9 * shares.target, "max": 1.1 * shares.target})
        work = f"{len(bounds)} bounds, " + ("co-productions" if name == "movies" else "exposure")
        size = f"{name}, {recs.user.nunique():,} users × {depth}"
        yield _against_pdlp(work, size, recs, data, bounds=bounds, attention=attention)

    given = shop(fx.load("ml-1m"), 50, sellers=1000)
    options = {"bounds": given.bounds(), "attention": "exposure"}
    yield _against_pdlp("1,000 bounded sellers, exposure", "ml-1m, 6,040 users × 50", *given, **options)


def write_market(folder: Path, users: int, sellers: int) -> None:
    "Made-up candidates, 100 a user, in which low item numbers are popular and score well. Each seller has three items."
    rng = np.random.default_rng(0)
    items = 3 * sellers
    (folder / "recs").mkdir(exist_ok=True)
    for part, first in enumerate(range(0, users, 50_000)):
        user = np.arange(first, min(first + 50_000, users), dtype=np.int32)
        place = np.sort(rng.random((len(user), 100)), axis=1) ** 2
        item = (place * (items - 100)).astype(np.int32) + np.arange(100, dtype=np.int32)
        score = (rng.normal(size=item.shape) - 2 * place).astype(np.float32)
        order = np.argsort(-score, axis=1)
        item, score = (np.take_along_axis(each, order, axis=1).ravel() for each in (item, score))
        pq.write_table(
            pa.table({"user": user.repeat(100), "item": item, "score": score}), folder / f"recs/{part}.parquet"
        )
    log = pd.DataFrame({"user": np.arange(users).repeat(3), "item": (rng.random(3 * users) ** 2 * items).astype(int)})
    log.to_parquet(folder / "log.parquet")
    pd.DataFrame({"item": range(items), "seller": np.arange(items) % sellers}).to_parquet(folder / "sellers.parquet")
    (folder / "bounds.csv").write_text(f"seller,min,max\n*,{0.5 / sellers:.10f},{2 / sellers:.10f}\n")


def growth(folder: Path) -> Rows:
    files = {name: folder / f"{name}.parquet" for name in ("log", "sellers", "lists")}
    words = [
        "rerank",
        folder / "recs",
        "--ratings",
        files["log"],
        "--groups",
        files["sellers"],
        "--out",
        files["lists"],
    ]
    smaller = None
    for users in (100_000, 1_000_000):
        write_market(folder, users, sellers=users // 10)
        ours = command(*words, "--bounds", folder / "bounds.csv")
        smaller = smaller or ours
        size = f"{users:,} users × 100 and {users // 10:,} sellers, synthetic"
        lines = ours.result.splitlines()
        yield row(
            "fairexplain rerank --bounds",
            size,
            ours,
            "100,000",
            smaller.seconds,
            limit=8,
            quality=f"{lines[0]} {lines[-2]}",
        )
