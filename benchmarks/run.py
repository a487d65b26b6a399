"""`run.py` makes the benchmark report. `run.py lists.serving` runs one benchmark and prints its rows as JSON."""

import json
import sys
import tempfile
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    if sys.argv[1:]:
        module, name = sys.argv[1].split(".")
        with tempfile.TemporaryDirectory() as folder:
            print(json.dumps(list(getattr(import_module(module), name)(Path(folder)))))
    else:
        from fairexplain.commands.reproduce import write_index
        from fairexplain.io.staging import all_or_nothing
        from fairexplain.report.notebooks import run_notebook

        with all_or_nothing() as stage:
            run_notebook("benchmarks", {}, stage.folder("reports"), "benchmarks")
        write_index(Path("reports"))
