"""Kernels of `occupancy.OccupancySolver`, which propagate probability through the components of a graph.

Each component is solved by reinjecting its outflow with the distribution of its inflow. That chain is
irreducible, and its stationary distribution is proportional to the occupancy times.

Throughout, `mass` has shape (graph.size,), and a component's `members` are `components.order[start:stop]`.
"""

from typing import NamedTuple

import numpy as np

from bnsim.markov.components import CLOSED, LAST, Components
from bnsim.markov.elimination import eliminate_states, has_underflow, substitute_backward
from bnsim.markov.graph import Graph, allocate_edge_buffers, list_edges
from bnsim.utils.jit import compile_loop
from bnsim.utils.parallel import CANCELLED, DONE

_MAX_ELIMINATION_SIZE = 12
_MAX_SWEEP_SIZE = 5000  # For larger components, acceleration outweighs the cost of returning to Python.
_MAX_SWEEPS = 150
_TOLERANCE = 1e-11


class Workspace(NamedTuple):
    """Buffers for solving one component. Vectors have shape (graph.size,), and are indexed like `members`."""

    targets: np.ndarray
    rates: np.ndarray
    weights: np.ndarray
    """Each member's occupancy, up to a common factor."""
    escape_rates: np.ndarray
    """Each member's rate of leaving the component, by an edge or by killing."""
    entry_distribution: np.ndarray
    """Each member's fraction of the inflow."""
    pending_inflow: np.ndarray
    """Indexed by vertex: the flux into it since a sweep last updated it."""
    dense_rates: np.ndarray
    """The rate matrix of a component to be eliminated, with its exit rates in one more row."""


def allocate_workspace(graph: Graph) -> Workspace:
    # The operating system commits only the pages of these vectors that a component writes to.
    return Workspace(
        *allocate_edge_buffers(graph),
        weights=np.zeros(graph.size),
        escape_rates=np.zeros(graph.size),
        entry_distribution=np.zeros(graph.size),
        pending_inflow=np.zeros(graph.size),
        dense_rates=np.empty((_MAX_ELIMINATION_SIZE + 1, _MAX_ELIMINATION_SIZE)),
    )


@compile_loop
def propagate_mass(
    graph: Graph,
    components: Components,
    workspace: Workspace,
    mass: np.ndarray,
    killing_rate: float,
    estimate: np.ndarray,
    sweep_count: int,
    absorb: bool,
    has_comparable_rates: bool,
    start: int,
    signal: np.ndarray,
) -> tuple[int, int]:
    """Convert `mass` from inflow to occupancy, from position `start` to a component that Python must solve.

    Returns that component's range of positions, or an empty range at the end. With `sweep_count` > 0 it
    always reaches the end: a large component gets that many sweeps from `estimate`, which is indexed by
    vertex, or empty for uniform weights.
    """
    order, _, flags = components
    targets, rates = workspace.targets, workspace.rates
    while start < graph.size and not signal[CANCELLED]:
        signal[DONE], stop = start, start + 1
        if flags[start] & LAST:
            vertex = order[start]
            if mass[vertex]:
                edge_count, exit_rate = list_edges(graph, vertex, targets, rates)
                if exit_rate + killing_rate:
                    mass[vertex] = occupancy = mass[vertex] / (exit_rate + killing_rate)
                    for edge in range(edge_count):
                        mass[targets[edge]] += occupancy * rates[edge]
        else:
            while not flags[stop - 1] & LAST:
                stop += 1
            is_closed = flags[start] >= CLOSED
            inflow = (
                0.0 if absorb and is_closed else _collect_inflow(order[start:stop], workspace, mass, estimate)
            )
            if inflow:
                is_cycle = prepare_component(graph, components, workspace, killing_rate, start, stop)
                if is_cycle:
                    _solve_simple_cycle(graph, order[start:stop], workspace, killing_rate)
                elif stop - start <= _MAX_ELIMINATION_SIZE:
                    if (
                        not _solve_by_elimination(graph, components, workspace, start, stop)
                        and not sweep_count
                    ):
                        return start, stop
                elif sweep_count:
                    for _ in range(sweep_count):
                        sweep_component(graph, order[start:stop], workspace, killing_rate)
                elif (
                    not has_comparable_rates
                    or stop - start > _MAX_SWEEP_SIZE
                    or not _solve_by_sweeps(graph, order[start:stop], workspace, killing_rate)
                ):
                    return start, stop
                propagate_outflow(graph, order[start:stop], workspace, mass, inflow, is_closed)
        start = stop
    return start, start


@compile_loop
def _collect_inflow(
    members: np.ndarray, workspace: Workspace, mass: np.ndarray, estimate: np.ndarray
) -> float:
    """Set `entry_distribution` and the initial `weights`, and return the total inflow to `members`."""
    inflow = 0.0
    for vertex in members:
        inflow += mass[vertex]
    for i, vertex in enumerate(members):
        workspace.entry_distribution[i] = mass[vertex] / inflow
        workspace.weights[i] = estimate[vertex] + 1e-300 if len(estimate) else 1.0
    return inflow


@compile_loop
def prepare_component(
    graph: Graph, components: Components, workspace: Workspace, killing_rate: float, start: int, stop: int
) -> bool:
    """Set `escape_rates`, and set `pending_inflow` as if a sweep had just produced `weights`.

    Returns whether the component is a simple cycle.
    """
    targets, rates, weights, escape_rates, _, pending_inflow, _ = workspace
    is_cycle = True
    for i, vertex in enumerate(components.order[start:stop]):
        pending_inflow[vertex] = 0.0
        internal_degree, escape_rate = 0, killing_rate
        for edge in range(list_edges(graph, vertex, targets, rates)[0]):
            is_internal = components.position[targets[edge]] < stop
            internal_degree += is_internal
            escape_rate += rates[edge] * (not is_internal)
            pending_inflow[targets[edge]] += weights[i] * rates[edge]
        escape_rates[i] = escape_rate
        is_cycle &= internal_degree == 1
    return is_cycle


@compile_loop
def sweep_component(graph: Graph, members: np.ndarray, workspace: Workspace, killing_rate: float) -> float:
    """Apply one Gauss-Seidel sweep to `weights`, after `prepare_component` or an earlier sweep.

    Returns the largest relative change, disregarding a common factor.
    """
    targets, rates, weights, escape_rates, entry_distribution, pending_inflow, _ = workspace
    outflow, min_ratio, max_ratio = 0.0, np.inf, 0.0
    for i in range(len(members)):
        outflow += weights[i] * escape_rates[i]
    for i, vertex in enumerate(members):
        edge_count, exit_rate = list_edges(graph, vertex, targets, rates)
        weight = (pending_inflow[vertex] + outflow * entry_distribution[i]) / (exit_rate + killing_rate)
        ratio = (weight + 1e-280) / (weights[i] + 1e-280)
        min_ratio, max_ratio = min(min_ratio, ratio), max(max_ratio, ratio)
        weights[i], pending_inflow[vertex] = weight, 0.0
        for edge in range(edge_count):
            pending_inflow[targets[edge]] += weight * rates[edge]
    return max_ratio / min_ratio - 1


@compile_loop
def _solve_by_sweeps(graph: Graph, members: np.ndarray, workspace: Workspace, killing_rate: float) -> bool:
    """Sweep `weights` up to `_MAX_SWEEPS` times, and return whether they converged."""
    previous_change = np.inf
    for _ in range(_MAX_SWEEPS):
        change = sweep_component(graph, members, workspace, killing_rate)
        if change < 1e-14 or (
            previous_change < np.inf and change < _TOLERANCE * (1 - change / previous_change)
        ):
            return True
        previous_change = change
    return False


@compile_loop
def _solve_simple_cycle(graph: Graph, members: np.ndarray, workspace: Workspace, killing_rate: float) -> None:
    """Set the exact `weights` of a simple cycle, whose `members` the depth-first search listed in order.

    `pending_inflow` is reused for each member's probability of continuing to the next.
    """
    targets, rates, weights, escape_rates, entry_distribution, continuation, _ = workspace
    return_probability, survival_probability, escape_probability = 0.0, 1.0, 0.0
    for i, vertex in enumerate(members):
        edge_count, exit_rate = list_edges(graph, vertex, targets, rates)
        cycle_rate = 0.0
        for edge in range(edge_count):
            cycle_rate += rates[edge] * (targets[edge] == members[(i + 1) % len(members)])
        weights[i] = 1 / (exit_rate + killing_rate)
        continuation[vertex] = cycle_rate / (exit_rate + killing_rate)
        return_probability = (return_probability + entry_distribution[i]) * continuation[vertex]
        escape_probability += survival_probability * escape_rates[i] * weights[i]
        survival_probability *= continuation[vertex]
    # The geometric series divides this term by `escape_probability`, which can be 0. The other terms are
    # multiplied by it instead.
    flux = return_probability
    for i, vertex in enumerate(members):
        flux += escape_probability * entry_distribution[i]
        weights[i] *= flux
        flux *= continuation[vertex]


@compile_loop
def _solve_by_elimination(
    graph: Graph, components: Components, workspace: Workspace, start: int, stop: int
) -> bool:
    """Set the `weights` of at most `_MAX_ELIMINATION_SIZE` members; return whether nothing underflowed."""
    targets, rates, weights, escape_rates, entry_distribution, _, dense_rates = workspace
    size, exit_rates = stop - start, dense_rates[_MAX_ELIMINATION_SIZE]
    for i, vertex in enumerate(components.order[start:stop]):
        exit_rates[i] = 0.0
        for j in range(size):
            dense_rates[i, j] = escape_rates[i] * entry_distribution[j]
        for edge in range(list_edges(graph, vertex, targets, rates)[0]):
            j = components.position[targets[edge]] - start
            if j < size:
                dense_rates[i, j] += rates[edge]
    eliminate_states(dense_rates, exit_rates, 0, size)
    substitute_backward(dense_rates, exit_rates, weights, size)
    total_weight = 0.0
    for i in range(size):
        total_weight += weights[i]
    return not has_underflow(weights, exit_rates[: size - 1], total_weight)


@compile_loop
def propagate_outflow(
    graph: Graph, members: np.ndarray, workspace: Workspace, mass: np.ndarray, inflow: float, is_closed: bool
) -> None:
    """Write to `mass` the occupancy of `members`, and add their outflow to the components downstream.

    The occupancy is `weights` scaled so that the outflow equals `inflow`; in a closed component without
    killing, so that the sum does.
    """
    targets, rates, weights, escape_rates, _, _, _ = workspace
    outflow, total_weight = 0.0, 0.0
    for i in range(len(members)):
        outflow += weights[i] * escape_rates[i]
        total_weight += weights[i]
    normalizer = outflow if outflow or not is_closed else total_weight
    for i in range(0 if is_closed else len(members)):
        occupancy = weights[i] / normalizer * inflow
        for edge in range(list_edges(graph, members[i], targets, rates)[0]):
            mass[targets[edge]] += occupancy * rates[edge]
    for i, vertex in enumerate(members):
        mass[vertex] = weights[i] / normalizer * inflow
