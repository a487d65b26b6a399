"""`run.py` makes the benchmark reports, and `run.py tracing-speed` just that one.

`run.py lists.serving` runs one benchmark and prints its rows as JSON.
"""

import json
import sys
import tempfile
from importlib import import_module
from pathlib import Path

REPORTS = ["benchmarks", "tracing-speed", "reranking", "audit-speed", "growth", "intervals"]


def print_rows(benchmark: str) -> None:
    module, name = benchmark.split(".")
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(list(getattr(import_module(module), name)(Path(folder)))))


def make_report(name: str) -> None:
    from fairexplain.commands.reproduce import write_index
    from fairexplain.io.staging import all_or_nothing
    from fairexplain.report.notebooks import run_notebook

    with all_or_nothing() as stage:
        run_notebook(name, {}, stage.folder("reports"), name)
    write_index(Path("reports"))


if __name__ == "__main__":
    for name in sys.argv[1:] or REPORTS:
        if name in REPORTS:
            make_report(name)
        else:
            print_rows(name)
