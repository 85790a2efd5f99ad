"""Exact moments of RML at 512 bins and n = 100: NumPy Monte Carlo, scaled to a standard error of 1e-5"""

import numpy as np

import bnsim
from benchmarks.harness import measure_time
from bnsim.reproductions.zipf import compute_zipf_distributions

CLASS_SIZE, REGULARIZATION, CLASS_PRIOR, REPEAT_COUNT = 50, 0.9, 0.5, 20_000


def run_peer(truth, means):
    generator = np.random.default_rng(0)
    pseudo_counts = REGULARIZATION / (1 - REGULARIZATION)
    scores_0, scores_1 = (
        generator.multinomial(CLASS_SIZE, probabilities, REPEAT_COUNT) + pseudo_counts * mean
        for probabilities, mean in zip(truth, means, strict=True)
    )
    return 1 - CLASS_PRIOR + (scores_1 > scores_0) @ (CLASS_PRIOR * truth[0] - (1 - CLASS_PRIOR) * truth[1])


def run_benchmark(input_directory):
    truth = compute_zipf_distributions(512, 1)
    means = [distribution / 2 + 1 / 1024 for distribution in truth]
    bnsim_seconds, exact = measure_time(
        bnsim.error_moments,
        bnsim.RMLClassifier(means, REGULARIZATION),
        truth,
        (CLASS_SIZE, CLASS_SIZE),
        CLASS_PRIOR,
    )
    seconds, errors = measure_time(run_peer, truth, means)
    peer_seconds = seconds * errors.var() / 1e-10 / REPEAT_COUNT
    yield {
        "bnsim s": bnsim_seconds,
        "NumPy s": peer_seconds,
        "ratio": peer_seconds / bnsim_seconds,
        "difference": abs(exact.mean - errors.mean()),
    }
