"""Asynchronous trajectories to time 50, one thread: MaBoSS, which keeps only the last states"""

import tempfile
import warnings
from pathlib import Path

import numpy as np

import bnsim
from benchmarks.harness import build_maboss_simulation, list_published_models, measure_time

TRAJECTORY_COUNT = 10_000


def compare_with_maboss(name, path, until):
    """Return one row. MaBoSS runs fewer trajectories on a slow model, and its time is extrapolated."""
    network = bnsim.read(path)
    options = {"method": "sampled", "random_state": 0, "n_jobs": 1, "progress": False}
    bnsim_seconds, marginals = measure_time(
        lambda: bnsim.simulate(network, until, TRAJECTORY_COUNT, **options).marginals()
    )
    peer_count = int(np.clip(TRAJECTORY_COUNT * 0.1 / bnsim_seconds, 500, TRAJECTORY_COUNT))
    simulation = build_maboss_simulation(path, len(network.nodes), peer_count, marginals.index[-1])
    peer_seconds, result = measure_time(simulation.run, only_last_state=True)
    peer_marginals, _, nodes = result.get_last_nodes_probtraj()[:3]
    final_marginals = marginals.iloc[-1][nodes].to_numpy()
    errors = np.sqrt(
        (final_marginals * (1 - final_marginals) + 1 / peer_count) * (1 / peer_count + 1 / TRAJECTORY_COUNT)
    )
    row = {
        "model": name,
        "nodes": len(network.nodes),
        "bnsim s": bnsim_seconds,
        "MaBoSS s": peer_seconds * TRAJECTORY_COUNT / peer_count,
    }
    return row | {
        "ratio": row["MaBoSS s"] / bnsim_seconds,
        "max z": np.max(np.abs(peer_marginals[0] - final_marginals) / errors),
    }


def run_benchmark(input_directory):
    with tempfile.TemporaryDirectory() as temporary_directory, warnings.catch_warnings(action="ignore"):
        for path, _ in list_published_models(input_directory, 30, 321):
            bnsim.read(path).write(bnd_path := Path(temporary_directory, "model.bnd"), lossy=True)
            yield compare_with_maboss(path.stem, bnd_path, 50)
