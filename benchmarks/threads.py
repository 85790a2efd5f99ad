"""Trajectories of random networks to time 50: the cost per node, and the speedup from a second thread"""

import bnsim
from benchmarks.harness import measure_time
from tests.networks import build_boolean_network


def run_benchmark(input_directory):
    for update, total_node_count in (("synchronous", 5 * 10**8), ("asynchronous", 5 * 10**6)):
        for node_count in (50, 500, 5000):
            network = build_boolean_network(node_count, seed=0)
            trajectory_count = max(total_node_count // node_count, 4096)
            serial_seconds, parallel_seconds = (
                measure_time(
                    bnsim.simulate,
                    network,
                    50,
                    trajectory_count,
                    update,
                    1e-3 / node_count,
                    method="sampled",
                    n_jobs=thread_count,
                )[0]
                for thread_count in (1, 2)
            )
            cost = 1e9 * serial_seconds / (50 * trajectory_count * node_count)
            yield {
                "update": update,
                "nodes": node_count,
                "ns per node and unit of time": cost,
                "speedup": serial_seconds / parallel_seconds,
            }
