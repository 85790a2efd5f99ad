"""10,000 synchronous trajectories of 200 steps with flips at 1e-3, one thread: vectorised NumPy"""

import numpy as np

import bnsim
from benchmarks.harness import evaluate_expression, list_published_models, measure_time

STEP_COUNT, TRAJECTORY_COUNT, FLIP_PROBABILITY = 200, 10_000, 1e-3


def run_peer(network):
    generator = np.random.default_rng(0)
    shape = (len(network.nodes), TRAJECTORY_COUNT)
    states, marginals = generator.random(shape) < 0.5, []
    for _ in range(STEP_COUNT):
        values = dict(zip(network.nodes, states, strict=True))
        next_states = np.empty_like(states)
        for row, rule in enumerate(network.rules.values()):
            next_states[row] = evaluate_expression(rule.expression, values)
        flips = generator.random(shape, np.float32) < FLIP_PROBABILITY
        states = np.where(flips.any(axis=0), states ^ flips, next_states)
        marginals.append(states.mean(axis=1))
    return marginals[-1]


def run_bnsim(network):
    time_course = bnsim.simulate(
        network,
        STEP_COUNT,
        TRAJECTORY_COUNT,
        perturbation=FLIP_PROBABILITY,
        method="sampled",
        n_jobs=1,
        progress=False,
    )
    return time_course.marginals().iloc[-1]


def run_benchmark(input_directory):
    for path, node_count in list_published_models(input_directory, 30, 321):
        network = bnsim.read(path)
        bnsim_seconds, bnsim_result = measure_time(run_bnsim, network)
        peer_seconds, peer_result = measure_time(run_peer, network)
        row = {
            "model": path.stem,
            "nodes": node_count,
            "bnsim s": bnsim_seconds,
            "NumPy s": peer_seconds,
            "ratio": peer_seconds / bnsim_seconds,
        }
        yield row | {"max difference": np.abs(bnsim_result - peer_result).max()}
