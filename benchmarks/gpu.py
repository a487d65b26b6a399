"""`explain` on a GPU, against the same machine's CPU. `python benchmarks/gpu.py` prints the table in the docs."""

import time
from functools import partial

import pandas as pd
import torch

import fairexplain as fx
from fairexplain.data.running import cores
from fairexplain.models.svdpp import SVDpp

TOP = 10


def clocked(work):
    "The result of some work, and its seconds once the GPU has finished too."
    start = time.perf_counter()
    result = work()
    torch.cuda.synchronize()
    return result, time.perf_counter() - start


def training(data, device):
    SVDpp(device=device).fit(data.ratings)


def explaining(data, device, **options):
    return fx.explain(data, device=device, **options).scores


WORK = {
    "Training": training,
    "explain": explaining,
    "explain --method acfr": partial(explaining, method="acfr"),
    "explain --model paper": partial(explaining, model="paper"),
}
CASES = [
    *[("ml-100k", work) for work in WORK],
    *[("ml-1m", work) for work in ["Training", "explain", "explain --method acfr"]],
]


def compared(name, work):
    "One row of the table."
    data = fx.load(name)
    on_cpu, cpu_seconds = clocked(lambda: WORK[work](data, "cpu"))
    on_gpu, gpu_seconds = clocked(lambda: WORK[work](data, "cuda"))
    row = {"data": name, "work": work, "CPU s": cpu_seconds, "GPU s": gpu_seconds, "ratio": cpu_seconds / gpu_seconds}
    if on_cpu is not None:
        row["correlation"] = on_cpu.set_index("id").score.corr(on_gpu.set_index("id").score)
        row["top ten shared"] = len(set(on_cpu.id[:TOP]) & set(on_gpu.id[:TOP]))
    print(row, flush=True)
    return row


if __name__ == "__main__":
    for device in ["cpu", "cuda"]:  # libraries load, and kernels compile
        explaining(fx.synthetic(120, 80, 3000), device)
    table = pd.DataFrame([compared(name, work) for name, work in CASES])
    print(f"{torch.cuda.get_device_name()}, {cores()} cores, torch {torch.__version__}")
    print(table.round(4).to_string(index=False))
