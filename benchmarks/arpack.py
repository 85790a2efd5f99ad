"""Synchronous steady state with flips, file to result: matrix-free ARPACK"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigs

import bnsim
from benchmarks.harness import compute_successors, list_published_models, measure_time


def run_peer(path, p):
    network = bnsim.read(path)
    successors = compute_successors(network).astype(np.intp)
    n = len(network.nodes)
    q = (1 - p) ** n

    def apply_transition(x):
        flipped = x
        for bit in range(n):
            halves = flipped.reshape(-1, 2, 1 << bit)
            flipped = (1 - p) * halves + p * halves[:, ::-1]
        return flipped.ravel() + q * (np.bincount(successors, x, len(x)) - x)

    operator = LinearOperator((1 << n,) * 2, apply_transition, dtype=float)
    vector = eigs(operator, k=1, which="LR", ncv=40, tol=1e-13, v0=np.ones(1 << n))[1].real.ravel()
    return vector / vector.sum()


def run_bnsim(path, p):
    return bnsim.steady_state(bnsim.read(path), p, method="exact", n_jobs=1).probabilities


def run_benchmark(input_directory):
    for path, node_count in list_published_models(input_directory, 15, 20):
        for p in (1e-3, 1e-5):
            run_bnsim(path, p)
            bnsim_seconds, bnsim_result = measure_time(run_bnsim, path, p)
            peer_seconds, peer_result = measure_time(run_peer, path, p)
            row = {
                "model": path.stem,
                "nodes": node_count,
                "p": p,
                "bnsim s": bnsim_seconds,
                "ARPACK s": peer_seconds,
            }
            yield row | {
                "ratio": peer_seconds / bnsim_seconds,
                "L1 distance": np.abs(bnsim_result - peer_result).sum(),
            }
