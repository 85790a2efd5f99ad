"""Asynchronous transitions. A vertex is a state, and its edges are a bit mask of its unstable nodes."""

import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bnsim.dynamics.chain import Chain
from bnsim.dynamics.circuit_kernels import compute_transition_rates
from bnsim.dynamics.exact.cube_sweeps import BLOCK_SIZE, CubeSweeps
from bnsim.dynamics.exact.transitions import Transitions
from bnsim.dynamics.exact.truth_tables import tabulate_circuit
from bnsim.markov.graph import register_edges
from bnsim.markov.occupancy import are_rates_comparable
from bnsim.rules.circuit import Circuit
from bnsim.utils.parallel import Workers
from bnsim.utils.simd import find_lowest_bit


class UnitRateGraph(NamedTuple):
    """A subgraph of the hypercube in which every edge has rate 1."""

    size: int
    max_degree: int
    unstable_masks: np.ndarray
    """Shape (size,): bit i is set if node i can change in that state."""


class WeightedGraph(NamedTuple):
    """A subgraph of the hypercube with arbitrary rates. Its first fields are those of `UnitRateGraph`."""

    size: int
    max_degree: int
    unstable_masks: np.ndarray
    constant_rates: np.ndarray
    """Shape (node_count, 2): the rates up and down, or NaN where `circuit` must be evaluated."""
    circuit: Circuit


@register_edges(UnitRateGraph)
def _list_unit_rate_edges(
    graph: UnitRateGraph, vertex: int, targets: np.ndarray, rates: np.ndarray
) -> tuple[int, float]:
    mask, edge_count = np.int64(graph.unstable_masks[vertex]), 0
    while mask:
        targets[edge_count], rates[edge_count] = vertex ^ (mask & -mask), 1.0
        mask &= mask - 1
        edge_count += 1
    return edge_count, float(edge_count)


@register_edges(WeightedGraph)
def _list_weighted_edges(
    graph: WeightedGraph, vertex: int, targets: np.ndarray, rates: np.ndarray
) -> tuple[int, float]:
    mask, edge_count, exit_rate = np.int64(graph.unstable_masks[vertex]), 0, 0.0
    while mask:
        node = find_lowest_bit(mask)
        value = np.int64(vertex) >> node & 1
        rate = graph.constant_rates[node, value]
        if np.isnan(rate):
            rate = compute_transition_rates(graph.circuit, node, vertex)[value]
        targets[edge_count], rates[edge_count] = vertex ^ 1 << node, rate
        mask &= mask - 1
        edge_count, exit_rate = edge_count + 1, exit_rate + rate
    return edge_count, exit_rate


class AsynchronousTransitions(Transitions):
    graph: UnitRateGraph | WeightedGraph

    def __init__(self, chain: Chain, workers: Workers) -> None:
        circuit, node_count = chain.circuit, len(chain.nodes)
        unstable_masks = tabulate_circuit(circuit, circuit.rates > 0, node_count, workers)
        self.constant_rates = circuit.get_constant_rates()
        self.graph = UnitRateGraph(1 << node_count, node_count, unstable_masks)
        if not np.isin(self.constant_rates, (0, 1)).all():
            self.graph = WeightedGraph(*self.graph, self.constant_rates, circuit)
        self.has_comparable_rates = are_rates_comparable(circuit.rates)
        self.workers = workers

    @cached_property
    def cube_sweeps(self) -> CubeSweeps | None:
        if self.graph.size < BLOCK_SIZE or np.isnan(self.constant_rates).any():
            return None
        return CubeSweeps(
            self.graph.unstable_masks, self.constant_rates, self.compute_exit_rates(), self.workers
        )

    def sum_by_vertex(self, vector: np.ndarray) -> np.ndarray:
        return vector

    def scatter_to_states(self, occupancy: np.ndarray, inflow: np.ndarray) -> None:
        if occupancy is not inflow:
            inflow[:] = occupancy

    def get_state_values(self, values: np.ndarray, states: np.ndarray | slice = slice(None)) -> np.ndarray:
        return values[states]

    def list_visited_states(self, vertices: np.ndarray) -> np.ndarray:
        return np.sort(vertices).astype(np.int64)

    def find_successors(self, states: np.ndarray) -> np.ndarray:
        masks = self.graph.unstable_masks[states]
        return np.where(np.bitwise_count(masks) <= 1, states ^ masks, -1)

    def make_absorbing(self, is_target: np.ndarray) -> Self:
        absorbing = copy.copy(self)
        absorbing.graph = self.graph._replace(unstable_masks=self.graph.unstable_masks * ~is_target)
        return absorbing
