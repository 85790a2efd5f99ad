"""The interface through which the solvers read a chain: the outgoing edges of a vertex, with their rates.

A graph is a named tuple with the fields of `Graph` and a registered implementation of `list_edges`. The
kernels of this package are compiled once for each graph type, so a chain with billions of transitions is
never stored. Self-loops do not affect a limiting distribution and are omitted, so a transition probability
can be treated as a rate.

In every kernel, the parameters `targets` and `rates` are the buffers from `allocate_edge_buffers`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numba.extending import overload
lazy from scipy import sparse

from bnsim.utils.jit import compile_kernel
from bnsim.utils.validation import require_memory


class Graph(Protocol):
    @property
    def size(self) -> int:
        """The number of vertices."""

    @property
    def max_degree(self) -> int:
        """An upper bound on the number of outgoing edges of a vertex."""


def list_edges(graph: Graph, vertex: int, targets: np.ndarray, rates: np.ndarray) -> tuple[int, float]:
    """Write the outgoing edges of `vertex` to `targets` and `rates`; return their count and total rate.

    A target may repeat.
    """
    raise TypeError("list_edges can be called only from compiled code")


def register_edges[Function: Callable[..., Any]](graph_type: type) -> Callable[[Function], Function]:
    """Return a decorator that registers the implementation of `list_edges` for `graph_type`."""

    def register_implementation(function: Function) -> Function:
        @overload(
            list_edges, strict=False, jit_options={"_nrt": False, "forceinline": True, "error_model": "numpy"}
        )
        def select_implementation(graph: Any, vertex: Any, targets: Any, rates: Any) -> Function | None:
            return function if graph.instance_class is graph_type else None

        return function

    return register_implementation


def allocate_edge_buffers(graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """Return the buffers `targets` and `rates` for `list_edges`, each of shape (graph.max_degree,)."""
    return np.empty(graph.max_degree, np.uint32), np.empty(graph.max_degree)


class CsrGraph(NamedTuple):
    """A graph in compressed sparse row format."""

    size: int
    max_degree: int
    row_starts: np.ndarray
    """The entries of vertex v in `targets` and `rates` are `row_starts[v]:row_starts[v + 1]`."""
    targets: np.ndarray
    rates: np.ndarray

    @classmethod
    def from_matrix(cls, matrix: sparse.csr_array) -> CsrGraph:
        matrix = matrix.tocsr()
        row_starts = matrix.indptr.astype(np.int64)
        max_degree = int(np.diff(row_starts).max())
        return cls(len(row_starts) - 1, max_degree, row_starts, matrix.indices.astype(np.uint32), matrix.data)

    def to_matrix(self) -> sparse.csr_array:
        """Return the stored rates, self-loops included."""
        return sparse.csr_array((self.rates, self.targets, self.row_starts), shape=(self.size, self.size))


@register_edges(CsrGraph)
def _list_csr_edges(
    graph: CsrGraph, vertex: int, targets: np.ndarray, rates: np.ndarray
) -> tuple[int, float]:
    edge_count, exit_rate = 0, 0.0
    for entry in range(graph.row_starts[vertex], graph.row_starts[vertex + 1]):
        if graph.targets[entry] != vertex and graph.rates[entry] > 0:
            targets[edge_count], rates[edge_count] = graph.targets[entry], graph.rates[entry]
            exit_rate += rates[edge_count]
            edge_count += 1
    return edge_count, exit_rate


def compute_group_flux(
    graph: Graph, vertices: np.ndarray, mass: np.ndarray, labels: np.ndarray, group_count: int
) -> sparse.csr_array:
    """Return the flux from each group to each group, when `vertices[i]` has probability `mass[i]`.

    `labels` has shape (graph.size,), and maps each vertex to its group.
    """
    order = np.argsort(labels[vertices], kind="stable")
    csr_arrays = _accumulate_group_flux(
        graph, vertices[order], mass[order], labels, group_count, *allocate_edge_buffers(graph)
    )
    return sparse.csr_array(csr_arrays, shape=(group_count, group_count))


def build_rate_matrix(graph: Graph) -> sparse.csr_array:
    """Return the rates between all vertices, without self-loops."""
    require_memory(60 * graph.size * min(graph.max_degree, 16), f"the rate matrix of {graph.size:,} states")
    vertices = np.arange(graph.size, dtype=np.uint32)
    return compute_group_flux(graph, vertices, np.ones(graph.size), vertices.astype(np.int32), graph.size)


@compile_kernel
def _accumulate_group_flux(
    graph: Graph,
    vertices: np.ndarray,
    mass: np.ndarray,
    labels: np.ndarray,
    group_count: int,
    targets: np.ndarray,
    rates: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return (data, indices, indptr) for `compute_group_flux`. `vertices` and `mass` are sorted by group."""
    row_starts = np.zeros(group_count + 1, np.int64)
    entry_by_column = np.full(group_count, -1)
    flux, columns = [0.0 for _ in range(0)], [0 for _ in range(0)]
    index = 0
    for group in range(group_count):
        while index < len(vertices) and labels[vertices[index]] == group:
            for edge in range(list_edges(graph, vertices[index], targets, rates)[0]):
                column = np.int64(labels[targets[edge]])
                if entry_by_column[column] < row_starts[group]:
                    entry_by_column[column] = len(flux)
                    flux.append(0.0)
                    columns.append(int(column))
                flux[entry_by_column[column]] += mass[index] * rates[edge]
            index += 1
        row_starts[group + 1] = len(flux)
    return np.array(flux), np.array(columns), row_starts
