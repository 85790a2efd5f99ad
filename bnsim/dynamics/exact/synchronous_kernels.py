"""The graph of `synchronous`, and its kernels.

The parameters `states` and `probabilities` are the buffers from `allocate_edge_buffers`.
"""

from typing import NamedTuple

import numpy as np

from bnsim.dynamics.circuit_kernels import compute_transition_rates
from bnsim.markov.graph import register_edges
from bnsim.rules.circuit import Circuit
from bnsim.utils.jit import compile_inline, compile_loop


class RowGraph(NamedTuple):
    """The distinct rows of T. Each is a product distribution over the random nodes, expanded on demand."""

    size: int
    max_degree: int
    row_by_state: np.ndarray
    """Shape (state_count,): the row of each state."""
    deterministic_values: np.ndarray
    """Shape (size,): the next values of the nodes that have Boolean rules, as the bits of a state."""
    representatives: np.ndarray
    """Shape (size,): a state that has the row, or -1 if `deterministic_values` is its only successor."""
    random_bits: np.ndarray
    """The bit of each node whose rule is not Boolean."""
    random_circuit: Circuit
    """The rules of those nodes."""


@compile_inline
def _expand_row(graph: RowGraph, row: int, states: np.ndarray, probabilities: np.ndarray) -> int:
    """Write the successor `states` of `row` and their `probabilities`, and return their count."""
    count, deterministic_values = 1, np.int64(graph.deterministic_values[row])
    states[0], probabilities[0] = 0, 1.0
    for node in range(len(graph.random_bits) if graph.representatives[row] >= 0 else 0):
        up, down = compute_transition_rates(graph.random_circuit, node, graph.representatives[row])
        if up and down:
            for k in range(count):
                states[count + k] = states[k] | 1 << graph.random_bits[node]
                probabilities[count + k] = probabilities[k] * up
                probabilities[k] *= down
            count *= 2
        elif up:
            deterministic_values |= 1 << graph.random_bits[node]
    for k in range(count):
        states[k] |= deterministic_values
    return count


@register_edges(RowGraph)
def _list_row_edges(
    graph: RowGraph, vertex: int, targets: np.ndarray, rates: np.ndarray
) -> tuple[int, float]:
    edge_count, exit_rate = 0, 0.0
    for k in range(_expand_row(graph, vertex, targets, rates)):
        row = graph.row_by_state[targets[k]]
        if row != vertex:
            targets[edge_count], rates[edge_count] = row, rates[k]
            exit_rate += rates[k]
            edge_count += 1
    return edge_count, exit_rate


@compile_loop
def mark_indices(indices: np.ndarray, mask: np.ndarray, start: int, stop: int) -> None:
    """Set `mask[indices[start:stop]] = True`."""
    for index in indices[start:stop]:
        if not mask[index]:  # Skipping redundant writes avoids cache-line contention between threads.
            mask[index] = True


@compile_loop
def gather_values(values: np.ndarray, indices: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    """Set `out = values[indices]` in the range `start:stop`. `out` may be `indices`."""
    for i in range(np.uint64(start), np.uint64(stop)):
        out[i] = values[indices[i]]


@compile_loop
def sum_by_row(
    row_by_state: np.ndarray, vector: np.ndarray, sums: np.ndarray, chunk_size: int, start: int, stop: int
) -> None:
    """Add `vector[start:stop]`, by row, to this chunk's part of `sums`, of shape (chunk_count, row_count)."""
    chunk_sums = sums[start // chunk_size]
    # Adjacent states often have the same row. Interleaving seven distant streams breaks the dependency
    # between consecutive additions.
    stream_length = np.uint64((stop - start) // 7)
    for offset in range(np.uint64(start), np.uint64(start) + stream_length):
        for stream in range(np.uint64(7)):
            state = offset + stream * stream_length
            chunk_sums[row_by_state[state]] += vector[state]
    for tail_state in range(start + (stop - start) // 7 * 7, stop):
        chunk_sums[row_by_state[tail_state]] += vector[tail_state]


@compile_loop
def add_row_outflow(
    graph: RowGraph, occupancy: np.ndarray, inflow: np.ndarray, states: np.ndarray, probabilities: np.ndarray
) -> None:
    """Add to `inflow`, of shape (state_count,), the rows weighted by `occupancy`, of shape (graph.size,)."""
    for row in range(graph.size):
        if occupancy[row]:
            for k in range(_expand_row(graph, row, states, probabilities)):
                inflow[states[k]] += occupancy[row] * probabilities[k]


@compile_loop
def find_unique_successors(
    graph: RowGraph, rows: np.ndarray, states: np.ndarray, probabilities: np.ndarray
) -> None:
    """Replace each of the int64 `rows` by its only successor state, or by -1 if it has several."""
    for i in range(len(rows)):
        rows[i] = np.int64(states[0]) if _expand_row(graph, rows[i], states, probabilities) == 1 else -1
