"""The interface between an update scheme and the exact solvers."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Self

import numpy as np

from bnsim.dynamics.exact.cube_sweeps import CubeSweeps
from bnsim.markov.graph import Graph, allocate_edge_buffers, list_edges
from bnsim.markov.occupancy import OccupancySolver, Smoother
from bnsim.utils.jit import compile_loop
from bnsim.utils.parallel import Workers

_CHUNK_SIZE = 1 << 18


class Transitions(ABC):
    """The rules' transitions as a graph. A vertex is a set of states with the same outgoing transitions."""

    graph: Graph
    has_comparable_rates: bool
    """See `markov.occupancy.are_rates_comparable`."""
    is_boolean: bool = False
    """Whether each vertex has exactly one successor state, and no two vertices have the same."""
    workers: Workers

    @cached_property
    def cube_sweeps(self) -> CubeSweeps | None:
        """Vectorized sweeps, or None if the graph does not support them."""
        return None

    def build_occupancy_solver(self) -> OccupancySolver:
        return OccupancySolver(self.graph, self.has_comparable_rates, self.workers, self._build_smoother)

    def _build_smoother(self, members: np.ndarray, killing_rate: float) -> Smoother | None:
        return self.cube_sweeps.build_component_smoother(members, killing_rate) if self.cube_sweeps else None

    def compute_exit_rates(self) -> np.ndarray:
        """Return the total rate of the transitions out of each vertex."""
        graph, exit_rates = self.graph, np.empty(self.graph.size)

        def fill_chunk(start: int, stop: int) -> None:
            _fill_exit_rates(graph, exit_rates, *allocate_edge_buffers(graph), start, stop)

        self.workers.run_chunks(fill_chunk, graph.size, _CHUNK_SIZE)
        return exit_rates

    @abstractmethod
    def sum_by_vertex(self, vector: np.ndarray) -> np.ndarray:
        """Sum `vector` over the states of each vertex. The result may be `vector` itself."""

    @abstractmethod
    def scatter_to_states(self, occupancy: np.ndarray, inflow: np.ndarray) -> None:
        """Replace each state's `inflow` by its occupancy, up to a factor, from each vertex's `occupancy`."""

    @abstractmethod
    def get_state_values(self, values: np.ndarray, states: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return, for each of `states`, the entry of `values` at its vertex."""

    @abstractmethod
    def list_visited_states(self, vertices: np.ndarray) -> np.ndarray:
        """Return the sorted states that the chain visits within the closed set `vertices`."""

    @abstractmethod
    def find_successors(self, states: np.ndarray) -> np.ndarray:
        """Return the only successor of each of `states`, or -1 where there are several."""

    @abstractmethod
    def make_absorbing(self, is_target: np.ndarray) -> Self:
        """Return a copy without the transitions out of the states in the mask `is_target`."""


@compile_loop
def _fill_exit_rates(
    graph: Graph, exit_rates: np.ndarray, targets: np.ndarray, rates: np.ndarray, start: int, stop: int
) -> None:
    """Fill the range `start:stop` of `exit_rates`, which has shape (graph.size,)."""
    for vertex in range(start, stop):
        exit_rates[vertex] = list_edges(graph, vertex, targets, rates)[1]
