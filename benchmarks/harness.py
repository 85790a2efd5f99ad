"""Time and memory measurement, and the model conversions that several peers need."""

import contextlib
import functools
import importlib
import multiprocessing
import operator
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from numba.core import event
from threadpoolctl import threadpool_limits

import bnsim
from bnsim.rules.expression import Op


def list_published_models(input_directory, min_nodes, max_nodes):
    """Return (path, node count) for the .bnet files in the inclusive size range, the smallest first."""
    models = sorted((len(bnsim.read(path).nodes), path) for path in input_directory.glob("models/*.bnet"))
    return [(path, size) for size, path in models if min_nodes <= size <= max_nodes]


def measure_time(function, *arguments, budget=2.0, threads=1, **options):
    """Return the minimum seconds of up to five runs in about `budget` seconds, and the result.

    Runs that trigger compilation are discarded. `threads` limits the BLAS and OpenMP thread pools.
    """
    times = []
    with threadpool_limits(threads):
        while len(times) < 5 and sum(times) < budget:
            start = time.perf_counter()
            with event.install_recorder("numba:compile") as compilations:
                result = function(*arguments, **options)
            if not compilations.buffer:
                times.append(time.perf_counter() - start)
    return min(times), result


def _read_memory_status(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@contextlib.contextmanager
def track_peak_memory():
    """Yield a function that returns the peak growth of resident memory in the block, in bytes. Linux only."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    initial_bytes = _read_memory_status("VmRSS")
    yield lambda: _read_memory_status("VmHWM") - initial_bytes


def _measure_after_warm_up(function, warm_up_arguments, arguments):
    function(*warm_up_arguments)
    with track_peak_memory() as get_peak_bytes:
        seconds, result = measure_time(function, *arguments)
    return seconds, get_peak_bytes(), result


def measure_in_subprocess(function, warm_up_arguments, arguments):
    """Return the seconds, the peak memory growth after a warm-up, and the result, from a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure_after_warm_up, function, warm_up_arguments, arguments).result()


def evaluate_expression(expression, values):
    """Evaluate a Boolean expression over `values`, which maps each node to a NumPy array."""
    if not isinstance(expression, Op):
        return values[expression] if isinstance(expression, str) else np.bool_(expression)
    operands = [evaluate_expression(operand, values) for operand in expression.operands]
    if expression.operator == "not":
        return ~operands[0]
    return functools.reduce({"and": operator.and_, "or": operator.or_}[expression.operator], operands)


def compute_successors(network):
    """Return the index of the synchronous successor of every state."""
    bits = list(enumerate(reversed(network.nodes)))
    states = np.arange(1 << len(bits), dtype=np.int32)
    values = {node: (states >> bit & 1).astype(bool) for bit, node in bits}
    return sum(
        evaluate_expression(network.rules[node].expression, values).astype(np.int32) << bit
        for bit, node in bits
    )


def build_maboss_simulation(path, node_count, trajectory_count, until, extra_config=""):
    """Configure MaBoSS for one thread and no internal nodes, in the smallest sufficient build."""
    size = next(size for size in (64, 128, 256, 512) if node_count <= size)
    module = importlib.import_module("cmaboss" if size == 64 else f"cmaboss_{size}n")
    config = re.sub(r"\w+\.is_internal.*", "", path.with_suffix(".cfg").read_text(encoding="latin-1"))
    config += (
        f"\nsample_count = {trajectory_count}; max_time = {until}; thread_count = 1; statdist_traj_count = 0;"
    )
    config += f"use_physrandgen = 0; display_traj = 0; {extra_config}"
    return module.MaBoSSSim(network_str=path.read_text(encoding="latin-1"), config_str=config)
