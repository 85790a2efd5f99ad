"""Synchronous attractors with their basins: BoolNet's exhaustive search (needs Rscript with BoolNet)"""

import subprocess
import tempfile
from pathlib import Path

import bnsim
from benchmarks.harness import list_published_models, measure_time

R_SCRIPT = """
library(BoolNet)
net <- loadNetwork(commandArgs(TRUE)[1])
seconds <- system.time(result <- getAttractors(net, method = "exhaustive", returnTable = FALSE))[["elapsed"]]
cat(seconds, sapply(result$attractors, function(attractor) attractor$basinSize))
"""
TIMEOUT_SECONDS = 30


def run_peer(network):
    """Return the seconds and the sorted basin sizes; on a timeout, TIMEOUT_SECONDS and None."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.bn")
        path.write_text(
            "targets, factors\n" + "".join(f"{node}, {rule}\n" for node, rule in network.rules.items())
        )
        try:
            process = subprocess.run(
                ["Rscript", "-e", R_SCRIPT, path], capture_output=True, check=True, timeout=TIMEOUT_SECONDS
            )
        except subprocess.TimeoutExpired:
            return TIMEOUT_SECONDS, None
    seconds, *basin_sizes = map(float, process.stdout.split())
    return seconds, sorted(basin_sizes)


def run_bnsim(network):
    return bnsim.attractors(network, n_jobs=1, progress=False).to_frame()


def run_benchmark(input_directory):
    for path, node_count in list_published_models(input_directory, 20, 24):
        network = bnsim.read(path)
        bnsim_seconds, attractors = measure_time(run_bnsim, network)
        peer_seconds, basin_sizes = run_peer(network)
        row = {
            "model": path.stem,
            "nodes": node_count,
            "attractors": len(attractors),
            "bnsim s": bnsim_seconds,
            "BoolNet s": peer_seconds,
        }
        yield row | {
            "ratio": peer_seconds / bnsim_seconds,
            "same basins": basin_sizes and basin_sizes == sorted(attractors.basin),
        }
