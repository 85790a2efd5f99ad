"""Synchronous transitions. A vertex is a distinct row of the transition matrix T.

States with the same successor distribution have the same row. Published models have fifty to a thousand
states for each distinct row, so the graph is small compared with a vector over the states.
"""

import copy
import itertools
from typing import Self

import numpy as np
lazy import pandas as pd

from bnsim.dynamics.chain import Chain
from bnsim.dynamics.exact import synchronous_kernels as kernels
from bnsim.dynamics.exact.synchronous_kernels import RowGraph
from bnsim.dynamics.exact.transitions import Transitions
from bnsim.dynamics.exact.truth_tables import tabulate_circuit, tabulate_conditions
from bnsim.markov.graph import allocate_edge_buffers
from bnsim.markov.occupancy import are_rates_comparable
from bnsim.rules.circuit import compile_terms
from bnsim.utils.parallel import Workers

_CHUNK_SIZE = 1 << 19


class SynchronousTransitions(Transitions):
    graph: RowGraph

    def __init__(self, chain: Chain, workers: Workers) -> None:
        self.workers = workers
        self._set_graph(_build_row_graph(chain, workers))

    def _set_graph(self, graph: RowGraph) -> None:
        probabilities = graph.random_circuit.rates
        self.graph = graph
        self.has_comparable_rates = are_rates_comparable(probabilities[probabilities < 1])
        self.is_boolean = graph.max_degree == 1

    def with_parameters_of(self, chain: Chain, workers: Workers) -> Self:
        """Return the transitions of a `chain` that differs only in its parameter values, reusing the rows."""
        transitions = copy.copy(self)
        transitions.workers = workers
        circuit = self.graph.random_circuit.with_rates(chain.terms[bit] for bit in self.graph.random_bits)
        transitions._set_graph(self.graph._replace(random_circuit=circuit))
        return transitions

    def sum_by_vertex(self, vector: np.ndarray) -> np.ndarray:
        graph, state_count = self.graph, len(vector)
        chunk_count = max(1, min(state_count // _CHUNK_SIZE, state_count // (8 * graph.size), 8))
        chunk_size = -(-state_count // chunk_count)
        sums = np.zeros((chunk_count, graph.size))
        self.workers.run_chunks(
            kernels.sum_by_row, state_count, chunk_size, graph.row_by_state, vector, sums, chunk_size
        )
        return sums.sum(axis=0) if chunk_count > 1 else sums[0]

    def scatter_to_states(self, occupancy: np.ndarray, inflow: np.ndarray) -> None:
        kernels.add_row_outflow(self.graph, occupancy, inflow, *allocate_edge_buffers(self.graph))

    def get_state_values(self, values: np.ndarray, states: np.ndarray | slice = slice(None)) -> np.ndarray:
        rows = self.graph.row_by_state[states]
        state_values = np.empty(len(rows), values.dtype)
        self.workers.run_chunks(kernels.gather_values, len(rows), _CHUNK_SIZE, values, rows, state_values)
        return state_values

    def list_visited_states(self, vertices: np.ndarray) -> np.ndarray:
        if self.is_boolean:
            return np.sort(self.graph.deterministic_values[vertices]).astype(np.int64)
        occupancy = np.zeros(self.graph.size)
        inflow = np.zeros(len(self.graph.row_by_state))
        occupancy[vertices] = 1.0
        self.scatter_to_states(occupancy, inflow)
        return np.flatnonzero(inflow)

    def find_successors(self, states: np.ndarray) -> np.ndarray:
        successors = self.graph.row_by_state[states].astype(np.int64)
        kernels.find_unique_successors(self.graph, successors, *allocate_edge_buffers(self.graph))
        return successors

    def make_absorbing(self, is_target: np.ndarray) -> Self:
        graph, absorbing = self.graph, copy.copy(self)
        absorbing.graph = graph._replace(  # All target states get one new row, which leads only to itself.
            size=graph.size + 1,
            row_by_state=np.where(is_target, np.uint32(graph.size), graph.row_by_state),
            deterministic_values=np.append(graph.deterministic_values, np.uint32(is_target.argmax())),
            representatives=np.append(graph.representatives, np.int32(-1)),
        )
        return absorbing


def _build_row_graph(chain: Chain, workers: Workers) -> RowGraph:
    """Partition the states by the values of the Boolean rules, and then of the other rules' conditions."""
    nodes, fixed = chain.bits, chain.network.fixed
    random_bits = [bit for bit, node in enumerate(nodes) if not chain.network.rules[node].is_boolean]
    boolean_circuit = compile_terms(
        [[] if bit in random_bits else terms for bit, terms in enumerate(chain.terms)], nodes, fixed
    )
    sets_node = np.repeat(boolean_circuit.rates[:, :, :1] > 0, 2, axis=2)
    row_by_state = tabulate_circuit(boolean_circuit, sets_node, len(nodes), workers)
    deterministic_values = _factorize_in_place(row_by_state, workers)
    representatives = np.full(len(deterministic_values), -1, np.int32)
    conditions = (term.condition for bit in random_bits for term in chain.terms[bit])
    while batch := list(itertools.islice(conditions, 32)):
        coarse_rows = row_by_state
        row_by_state, representatives = _refine_rows(
            coarse_rows, tabulate_conditions(batch, nodes, fixed, workers)
        )
        deterministic_values = deterministic_values[coarse_rows[representatives]]
    return RowGraph(
        size=len(deterministic_values),
        max_degree=1 << len(random_bits),
        row_by_state=row_by_state,
        deterministic_values=deterministic_values,
        representatives=representatives,
        random_bits=np.array(random_bits, np.int64),
        random_circuit=compile_terms([chain.terms[bit] for bit in random_bits], nodes, fixed),
    )


def _factorize_in_place(successors: np.ndarray, workers: Workers) -> np.ndarray:
    """Return the sorted distinct `successors`, and replace each successor by its index among them."""
    size = len(successors)
    is_successor = np.zeros(size, np.bool_)
    workers.run_chunks(kernels.mark_indices, size, _CHUNK_SIZE, successors, is_successor)
    distinct_successors = np.flatnonzero(is_successor).astype(np.uint32)
    indices = np.empty(size, np.uint32)
    indices[distinct_successors] = np.arange(len(distinct_successors))
    workers.run_chunks(kernels.gather_values, size, _CHUNK_SIZE, indices, successors, successors)
    return distinct_successors


def _refine_rows(row_by_state: np.ndarray, truth_table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split rows whose states differ in `truth_table`; return each state's new row, and a state of each."""
    refined_rows, keys = pd.factorize(row_by_state.astype(np.uint64) << np.uint64(32) | truth_table)
    representatives = np.empty(len(keys), np.int32)
    representatives[refined_rows] = np.arange(len(row_by_state), dtype=np.int32)
    return refined_rows.astype(np.uint32), representatives
