"""All single mutants of the Montagud model to a standard error of 0.01, one core: a loop over MaBoSS"""

import numpy as np

import bnsim
from benchmarks.harness import build_maboss_simulation, measure_time

READOUTS, TRAJECTORY_COUNT, MUTANT_STRIDE = ["Proliferation", "Apoptosis"], 2500, 14


def run_peer(path, node_count, mutants):
    """Return the final probabilities of READOUTS, with a row for each of `mutants`."""
    rows = []
    for mutant in mutants:
        node, value = mutant.split("=")
        mutant_config = f"$u_{node} = 0; $d_{node} = 0; [{node}].istate = 1 [{value}];"
        result = build_maboss_simulation(path, node_count, TRAJECTORY_COUNT, 50, mutant_config).run(
            only_last_state=True
        )
        rows.append(result.get_last_nodes_probtraj(READOUTS)[0][0])
    return np.array(rows)


def run_benchmark(input_directory):
    network = bnsim.read(path := input_directory / "models/maboss_montagud.bnd")
    options = {"method": "sampled", "tolerance": 0.01, "n_jobs": 1, "progress": False}
    measurements = {
        until: measure_time(bnsim.screen, network, READOUTS, until=until, **options) for until in (50, np.inf)
    }
    # MaBoSS is timed on a subset of the mutants, and its time is extrapolated.
    subset = measurements[50][1].index[1::MUTANT_STRIDE]
    subset_seconds, peer_result = measure_time(
        run_peer, path, len(network.nodes), measurements[50][1].mutant[subset]
    )
    for until, (bnsim_seconds, table) in measurements.items():
        peer_seconds = subset_seconds * len(table) / len(subset)
        row = {
            "until": until,
            "bnsim s": bnsim_seconds,
            "MaBoSS to 50, s": peer_seconds,
            "ratio": peer_seconds / bnsim_seconds,
        }
        yield row | {"max difference": np.abs(table.loc[subset, READOUTS] - peer_result).max(axis=None)}
