"""Time and memory per state, on all cores, against the time to copy one vector"""

import numpy as np

import bnsim
from benchmarks.harness import measure_in_subprocess, measure_time

SYNCHRONOUS_MODELS = [
    "bbm091",
    "bbm026",
    "bbm003",
    "bbm022",
    "bbm033",
    "bbm279",
    "bbm061",
    "bbm005",
    "bbm008",
]


def solve_steady_state(path, update, p):
    return len(bnsim.steady_state(bnsim.read(path), p, update, "exact", progress=False).marginals())


def run_benchmark(input_directory):
    warm_up_path = next(input_directory.glob("models/bbm091*.bnet"))
    for name, update, p in [
        *((name, "synchronous", 1e-3) for name in SYNCHRONOUS_MODELS),
        ("bbm008", "asynchronous", 0),
    ]:
        path = next(input_directory.glob(f"models/{name}*.bnet"))
        seconds, peak_bytes, node_count = measure_in_subprocess(
            solve_steady_state, (warm_up_path, update, p), (path, update, p)
        )
        copy_seconds, _ = measure_time(np.copyto, np.ones(1 << node_count), np.ones(1 << node_count))
        per_state = {
            "ns/state": 1e9 * seconds,
            "copy ns/state": 1e9 * copy_seconds,
            "bytes/state": peak_bytes,
        }
        row = {"model": path.stem, "nodes": node_count, "update": update, "p": p, "s": seconds}
        yield row | {name: value / 2**node_count for name, value in per_state.items()}
