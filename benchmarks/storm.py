"""Asynchronous limit from a uniform start, model construction included: Storm, at its faster setting"""

import numpy as np

import bnsim
from benchmarks.harness import compute_successors, list_published_models, measure_in_subprocess


def run_peer(path, use_classic):
    from stormpy import analysis, datastructures, environments, models

    network = bnsim.read(path)
    node_count = len(network.nodes)
    state_count = 1 << node_count
    states = np.arange(state_count, dtype=np.int32)
    unstable_bits = compute_successors(network) ^ states
    can_flip = (unstable_bits[:, None] >> np.arange(node_count, dtype=np.int32) & 1).astype(bool)
    targets = np.where(can_flip, states[:, None] ^ 1 << np.arange(node_count, dtype=np.int32), state_count)
    targets[unstable_bits == 0, 0] = states[unstable_bits == 0]
    targets.sort(axis=1)
    rows, columns = np.nonzero(targets < state_count)
    columns = targets[rows, columns]
    if use_classic:  # An extra initial state has a transition to every other state.
        rows = np.append(rows, np.full(state_count, state_count))
        columns = np.append(columns, states)
    builder = datastructures.SparseMatrixBuilder(
        state_count + use_classic, state_count + use_classic, len(rows)
    )
    for start in range(0, len(rows), 1 << 20):
        chunk = slice(start, start + (1 << 20))
        builder.add_next_values(rows[chunk].tolist(), columns[chunk].tolist(), [1.0] * len(rows[chunk]), [])
    del can_flip, targets, rows, columns
    labels = models.StateLabeling(state_count + use_classic)
    labels.add_label("init")
    labels.set_states(
        "init",
        datastructures.BitVector(state_count + 1, [state_count])
        if use_classic
        else datastructures.BitVector(state_count, True),
    )
    chain = models.SparseCtmc(models.SparseModelComponents(builder.build(), labels, rate_transitions=True))
    environment = environments.Environment()
    if use_classic:
        environment.modelchecker().steady_state_distribution_algorithm = (
            environments.SteadyStateDistributionAlgorithm.CLASSIC
        )
    probabilities = np.array(
        analysis.compute_steady_state_distribution(chain, environment=environment).get_finite_value_vector()[
            :state_count
        ]
    )
    return bnsim.Distribution(probabilities / probabilities.sum(), network.nodes).marginals()


def run_bnsim(path):
    return bnsim.steady_state(
        bnsim.read(path), 0, "asynchronous", "exact", n_jobs=1, progress=False
    ).marginals()


def run_benchmark(input_directory):
    warm_up_path = list_published_models(input_directory, 1, 12)[0][0]
    for path, node_count in list_published_models(input_directory, 16, 22):
        run_bnsim(path)
        bnsim_seconds, bnsim_bytes, marginals = measure_in_subprocess(run_bnsim, (warm_up_path,), (path,))
        # From 20 nodes on, the default is several times slower.
        settings = (True, False) if node_count < 20 else (True,)
        runs = [
            measure_in_subprocess(run_peer, (warm_up_path, use_classic), (path, use_classic))
            for use_classic in settings
        ]
        peer_seconds, peer_bytes, peer_marginals = min(runs, key=lambda measurement: measurement[0])
        row = {
            "model": path.stem,
            "nodes": node_count,
            "bnsim s": bnsim_seconds,
            "Storm s": peer_seconds,
            "ratio": peer_seconds / bnsim_seconds,
        }
        memory = {"bnsim MB": round(bnsim_bytes / 1e6), "Storm MB": round(peer_bytes / 1e6)}
        yield row | memory | {"max difference": (marginals - peer_marginals).abs().max()}
