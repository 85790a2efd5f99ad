"""A dense, nearly decomposable chain of 4,096 states: QuantEcon's gth_solve"""

import numpy as np
from quantecon import gth_solve

import bnsim
from benchmarks.harness import measure_time


def run_benchmark(input_directory):
    generator = np.random.default_rng(0)
    blocks = np.arange(4096) // 512
    matrix = generator.random((4096, 4096)) * np.where(blocks[:, None] == blocks, 1, 1e-12 * (1 + blocks))
    matrix /= matrix.sum(axis=1, keepdims=True)
    gth_solve(np.full((2, 2), 0.5))
    bnsim_seconds, bnsim_result = measure_time(bnsim.stationary, matrix, budget=5)
    peer_seconds, peer_result = measure_time(gth_solve, matrix)
    yield {
        "bnsim s": bnsim_seconds,
        "QuantEcon s": peer_seconds,
        "ratio": peer_seconds / bnsim_seconds,
        "max relative difference": np.abs(bnsim_result / peer_result - 1).max(),
    }
