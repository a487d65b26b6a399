"""Timing and peak memory, for functions, commands and peers."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
import psutil

from fairexplain.data.interactions import Interactions

PEERS = os.environ.get("FAIREXPLAIN_PEERS", ".venv-peers/bin/python")

RECTOOLS = os.environ.get("FAIREXPLAIN_RECTOOLS", ".venv-rectools/bin/python")  # it needs an older numpy


@dataclass
class Run:
    seconds: float = 0
    gib: float = 0  # the peak of a process and its children together
    result: Any = None


@contextmanager
def watching(process: psutil.Process) -> Iterator[Run]:
    run, done = Run(), threading.Event()

    def sample() -> None:
        while True:
            with suppress(psutil.Error):
                size = sum(p.memory_info().rss for p in [process, *process.children(recursive=True)])
                run.gib = max(run.gib, size / 2**30)
            if done.wait(0.05):
                return

    watcher, start = threading.Thread(target=sample), time.perf_counter()
    watcher.start()
    try:
        yield run
    finally:
        run.seconds = time.perf_counter() - start
        done.set()
        watcher.join()


def timed(work: Callable[[], Any], repeats: int = 3) -> Run:
    "The fastest of some calls."
    runs = []
    for _ in range(repeats):
        with watching(psutil.Process()) as run:
            run.result = work()
        runs.append(run)
    return min(runs, key=lambda run: run.seconds)


def process(*words: Any, repeats: int = 1) -> Run:
    "The fastest of some runs of a program, with its output."
    runs = []
    for _ in range(repeats):
        child = psutil.Popen(list(map(str, words)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        with watching(child) as run:
            run.result, errors = child.communicate()
        if child.returncode:
            raise RuntimeError(errors)
        runs.append(run)
    return min(runs, key=lambda run: run.seconds)


def command(*words: Any, repeats: int = 1) -> Run:
    return process(Path(sys.executable).with_name("fairexplain"), *words, repeats=repeats)


def notebook(code: str, folder: Path) -> Run:
    "A notebook of one cell, from the start of its kernel to its end."
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)]), folder / "one.ipynb")
    return process(Path(sys.executable).with_name("jupyter-execute"), folder / "one.ipynb")


def peer(name: str, folder: Path, python: str = PEERS) -> Any:
    return json.loads(process(python, Path(__file__).with_name("peers.py"), name, folder).result.splitlines()[-1])


def share(folder: Path, **parts: Interactions) -> None:
    "Hand ratings to the peers, with whole numbers as ids."
    for name, ratings in parts.items():
        ratings.frame().astype({"user": int, "item": int}).to_parquet(folder / f"{name}.parquet")


def row(
    work: str, data: str, ours: Run, baseline: str, seconds: float, target: float | None = None, **more: Any
) -> dict[str, Any]:
    "One line of the report. `target` is the most that our time over the baseline's may be."
    return {
        "work": work,
        "input": data,
        "seconds": ours.seconds,
        "GiB": ours.gib,
        "baseline": baseline,
        "its seconds": seconds,
        "target": target,
        **more,
    }
