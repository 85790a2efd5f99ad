"""Aggregation of metastable sets: sets of states that the chain leaves too rarely for iteration to converge.

A solver partitions the states into metastable sets. In each iteration it computes the exact flux between
them, and sets their masses to the stationary distribution of that aggregated chain (Koury, McAllister and
Stewart 1984).
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from bnsim.markov import elimination, extended_range
from bnsim.markov.components import find_components
from bnsim.markov.graph import CsrGraph, Graph, allocate_edge_buffers, list_edges
from bnsim.utils.errors import ConvergenceError
from bnsim.utils.jit import compile_loop
from bnsim.utils.parallel import Workers

_MIN_FLUX_FRACTION = 2e-3
"""An edge that carries a smaller fraction of a group's flux does not connect the group to another."""
_ELIMINATION_WORK_LIMIT = 1e8


def find_max_rate_basins(graph: Graph, vertices: np.ndarray) -> tuple[np.ndarray, int]:
    """Group `vertices` by their basin in the subgraph of each one's highest-rate edge into `vertices`.

    Returns a label for every vertex of `graph`, and the basin count, which labels the remaining vertices.
    """
    labels = np.full(graph.size, -1, np.int32)
    labels[vertices] = indices = np.arange(len(vertices))
    successors = indices.copy()
    _find_max_rate_successors(graph, vertices, labels, successors, *allocate_edge_buffers(graph))
    adjacency = sparse.csr_array((np.ones(len(indices)), (indices, successors)), shape=(len(indices),) * 2)
    basin_count, basins = csgraph.connected_components(adjacency, connection="weak")
    labels[:] = basin_count
    labels[vertices] = basins
    return labels, basin_count


@compile_loop
def _find_max_rate_successors(
    graph: Graph,
    vertices: np.ndarray,
    indices: np.ndarray,
    successors: np.ndarray,
    targets: np.ndarray,
    rates: np.ndarray,
) -> None:
    """Set `successors[i]` to the index of the highest-rate successor of `vertices[i]`, if it has one.

    `indices` has shape (graph.size,), and maps a vertex to its index in `vertices`, or to -1.
    """
    for i in range(len(vertices)):
        max_rate = 0.0
        for edge in range(list_edges(graph, vertices[i], targets, rates)[0]):
            if rates[edge] > max_rate and indices[targets[edge]] >= 0:
                max_rate, successors[i] = rates[edge], indices[targets[edge]]


def find_metastable_sets(flux: sparse.csr_array) -> tuple[np.ndarray, int]:
    """Return each group's metastable set and the set count, from the `flux` between and within groups.

    Without the edges below `_MIN_FLUX_FRACTION`, each closed component is the core of one set, and every
    other group joins the nearest core.
    """
    edges = flux.tocoo()
    is_frequent = (edges.data >= _MIN_FLUX_FRACTION * flux.sum(axis=1)[edges.row]) & (edges.data > 0)
    sources, targets = edges.row[is_frequent], edges.col[is_frequent]
    transposed = sparse.csr_array((np.ones(len(sources)), (targets, sources)), shape=flux.shape)
    component_count, labels = csgraph.connected_components(transposed, connection="strong")
    is_closed = np.ones(component_count, bool)
    is_closed[labels[sources[labels[sources] != labels[targets]]]] = False
    if (set_count := int(is_closed.sum())) == 1:
        return np.zeros(len(labels), np.int32), 1
    core_groups = np.flatnonzero(is_closed[labels])
    *_, nearest = csgraph.dijkstra(transposed, indices=core_groups, min_only=True, return_predecessors=True)
    return (np.cumsum(is_closed, dtype=np.int32) - 1)[labels[nearest]], set_count


def compute_balancing_factors(flux: sparse.csr_array, mass: np.ndarray) -> np.ndarray:
    """Return the factor on each metastable set's `mass` that balances `flux` and preserves the total mass."""
    support = np.flatnonzero(mass)
    rates = sparse.diags_array(1 / mass[support]) @ flux[support][:, support]
    try:
        distribution = elimination.solve_sparse(rates, _ELIMINATION_WORK_LIMIT)
    except elimination.UnderflowError:
        with Workers() as workers:
            _, closed_labels = find_components(CsrGraph.from_matrix(rates), workers).list_closed()
            if closed_labels[-1] > 0:  # With several closed components, the flux does not determine the mass.
                raise
            distribution = extended_range.compute_occupancy(
                rates, mass[support] / mass.sum(), killing_rate=0.0, counts_jumps=False, workers=workers
            )
    if distribution is None:
        raise ConvergenceError(
            f"aggregation failed: eliminating {len(support):,} metastable sets exceeds the work limit of "
            f"{_ELIMINATION_WORK_LIMIT:.0e} matrix entries"
        )
    factors = np.ones(len(mass))
    factors[support] = np.maximum(distribution, 1e-250) * mass.sum() / mass[support]
    return factors
