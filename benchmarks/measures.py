"""Measuring lists: against other toolkits, and at larger sizes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import RECTOOLS, command, peer, row, timed

import fairexplain as fx
from fairexplain.data.splits import split
from fairexplain.io.lists import read_lists
from fairexplain.measures.accuracy import list_accuracy

Rows = Iterator[dict[str, Any]]
WHOLE_IDS = {"user": int, "item": int}


def _disagreement(ours: Any, theirs: dict[str, float]) -> str:
    worst = max(abs(ours.measures[name].value / value - 1) for name, value in theirs.items())
    return f"{', '.join(theirs)} agree to {worst:.0e}"


def against_peers(folder: Path) -> Rows:
    "Everyone starts from the same data frames, with whole numbers as ids."
    data = fx.load("movies")
    known, held = split(data.ratings)
    frames = {"recs": fx.recommend(known, "ials", n=10), "train": known.frame(), "test": held.frame()}
    frames = {name: frame.astype(WHOLE_IDS) for name, frame in frames.items()}
    frames["train"] = frames["train"][["user", "item"]]
    frames["test"] = frames["test"][["user", "item"]]
    users = data.users.astype({"user": int})
    own = list_accuracy(read_lists(frames["recs"]), held, 10)[["ndcg"]].join(users.set_index("user").gender).dropna()
    for name, frame in (frames | {"own": own}).items():
        frame.to_parquet(folder / f"{name}.parquet")

    def measure(**more: Any) -> Any:
        return timed(lambda: fx.measure(frames["recs"], frames["train"], test=frames["test"], **more), repeats=7)

    every = measure(groups=data.groups, users=users, by="gender")
    work = f"measure: all {len(every.result.measures)} figures, with intervals"
    rivals = {"LensKit": peer("lenskit_measures", folder), "rectools": peer("rectools_measures", folder, RECTOOLS)}
    cases = [(work, every, name, 1 / 2) for name in rivals]
    cases.append(("measure: the 7 that need no groups, with intervals", measure(), "rectools", None))
    for job, ours, name, target in cases:
        theirs = rivals[name]
        baseline = f"{name}: {len(theirs['found'])} figures, no intervals"
        quality = _disagreement(ours.result, theirs["found"])
        yield row(job, "movies", ours, baseline, theirs["seconds"], target, quality=quality)

    theirs = peer("fairlearn_gap", folder)
    gap = every.result.measures["gap.gender"]
    ends = f"ours {gap.low:.4f} to {gap.high:.4f}; theirs {theirs['found']['low']:.4f} to {theirs['found']['high']:.4f}"
    baseline = "fairlearn: one gap, 1,000 bootstrap draws"
    yield row(work, "movies", every, baseline, theirs["seconds"], 1 / 20, quality=f"the gap's interval: {ends}")


def _synthetic(folder: Path, users: int, items: int = 50_000) -> list[Any]:
    "Write two sets of lists, with 20 clicks and 3 test clicks a user, and return the options that name the rest."
    random = np.random.default_rng(0)
    appeal = random.lognormal(sigma=1.5, size=items)
    for name, each in {"train": 20, "test": 3, "old": 10, "new": 10}.items():
        frame = pd.DataFrame({"user": np.repeat(np.arange(users), each)})
        frame["item"] = random.choice(items, len(frame), p=appeal / appeal.sum())
        if name in ("old", "new"):
            frame["score"] = random.random(len(frame))
        frame.to_parquet(folder / f"{name}.parquet")
    people = {"user": range(users), "gender": random.choice(["F", "M"], users), "age": random.integers(18, 80, users)}
    pd.DataFrame(people).to_parquet(folder / "users.parquet")
    pd.DataFrame({"item": range(items), "seller": random.integers(500, size=items)}).to_parquet(
        folder / "groups.parquet"
    )
    options = {"--ratings": "train", "--test": "test", "--users": "users", "--groups": "groups"}
    return [word for flag, name in options.items() for word in (flag, folder / f"{name}.parquet")]


def growth(folder: Path) -> Rows:
    "Whole commands, with users grouped by gender, age and activity."
    smaller: dict[str, float] = {}
    for users in (100_000, 1_000_000):
        options = _synthetic(folder, users)
        old, new = folder / "old.parquet", folder / "new.parquet"
        for words in [("measure", old), ("compare", old, new)]:
            ours = command(*words, *options)
            target = 12 if words[0] in smaller else None
            seconds = smaller.setdefault(words[0], ours.seconds)
            yield row(
                f"fairexplain {words[0]}", f"{users:,} users, synthetic", ours, "100,000", seconds, target, limit=4
            )
