"""Expected occupancy times and limiting distributions of a Markov chain."""

import contextlib
import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
lazy from scipy import sparse

from bnsim.markov import elimination
from bnsim.markov import occupancy_kernels as kernels
from bnsim.markov.components import CLOSED, find_components
from bnsim.markov.graph import CsrGraph, Graph, build_rate_matrix, compute_group_flux
from bnsim.markov.iteration import MAX_ITERATIONS, iterate_to_convergence
from bnsim.utils.errors import ConvergenceError
from bnsim.utils.parallel import Workers
lazy from bnsim.markov import aggregation, extended_range

type Smoother = Callable[[np.ndarray, np.ndarray], None]
"""Refines in place its first argument, the occupancy of some vertices, from its second, their inflow."""

_MIN_COMPARABLE_RATIO = 0.25
_MASS_TOLERANCE = 1e-8
_AGREEMENT_TOLERANCE = 1e-9
"""The maximum L1 distance between a component's solutions from two initial vectors."""
_NO_ESTIMATE = np.empty(0)


def are_rates_comparable(rates: np.ndarray) -> bool:
    """Return whether the positive `rates` are too similar for a short path to cause metastability."""
    positive_rates = rates[rates > 0]
    return not positive_rates.size or bool(
        positive_rates.min() >= _MIN_COMPARABLE_RATIO * positive_rates.max()
    )


class OccupancySolver:
    """Solves the strongly connected components of `graph` one at a time, in topological order.

    `has_comparable_rates` is `are_rates_comparable` of the graph's rates. For a large component,
    `build_smoother(members, killing_rate)` may return a faster replacement for the Gauss-Seidel sweeps.
    """

    def __init__(
        self,
        graph: Graph,
        has_comparable_rates: bool,
        workers: Workers,
        build_smoother: Callable[[np.ndarray, float], Smoother | None] = lambda members, killing_rate: None,
    ) -> None:
        self.graph = graph
        self.has_comparable_rates = has_comparable_rates
        self.workers = workers
        self.build_smoother = build_smoother
        self.components = find_components(graph, workers)
        self.workspace = kernels.allocate_workspace(graph)

    @cached_property
    def recurrent_vertices(self) -> np.ndarray:
        return self.components.list_closed()[0]

    def compute_occupancy(self, mass: np.ndarray, killing_rate: float = 0.0, absorb: bool = False) -> None:
        """Replace `mass`, the inflow to each vertex, by the expected time that it spends at each vertex.

        Mass is removed from every vertex at `killing_rate`. If that is 0, the time in a closed component is
        infinite, so its limiting distribution is stored instead; with `absorb`, only its total is valid.
        """
        inflow = None if self.has_comparable_rates else mass.copy()
        try:
            self._solve_components(mass, killing_rate, absorb)
        except elimination.UnderflowError:
            if inflow is None:
                raise
            mass[:] = extended_range.compute_occupancy(
                build_rate_matrix(self.graph), inflow, killing_rate, counts_jumps=False, workers=self.workers
            )

    def approximate_occupancy(
        self, mass: np.ndarray, killing_rate: float, estimate: np.ndarray, sweep_count: int
    ) -> None:
        """Run `compute_occupancy`, but with only `sweep_count` sweeps from `estimate` in large components."""
        self._propagate_mass(mass, killing_rate, estimate=estimate, sweep_count=sweep_count)

    def compute_limit(self, distribution: np.ndarray) -> None:
        """Replace the initial `distribution` by its time-averaged limit."""
        self.compute_occupancy(distribution)
        recurrent = self.recurrent_vertices
        limit = distribution[recurrent]
        distribution[:] = 0.0
        distribution[recurrent] = limit / limit.sum()

    def _solve_components(self, mass: np.ndarray, killing_rate: float, absorb: bool) -> None:
        """Run `compute_occupancy` in floating point, and raise UnderflowError unless mass is conserved."""
        total_inflow = mass.sum()
        start, stop = self._propagate_mass(mass, killing_rate, absorb)
        while start < stop:
            component = _ComponentSolver(self, killing_rate, start, stop)
            self.workspace.weights[: stop - start] = component.solve()
            inflow = mass[component.members].sum()
            is_closed = bool(self.components.flags[start] & CLOSED)
            kernels.propagate_outflow(self.graph, component.members, self.workspace, mass, inflow, is_closed)
            start, stop = self._propagate_mass(mass, killing_rate, absorb, start=stop)
        with np.errstate(over="ignore", invalid="ignore"):
            total_time = mass.sum()
            total_outflow = killing_rate * total_time if killing_rate else mass[self.recurrent_vertices].sum()
        if not (
            np.isfinite(total_time) and math.isclose(total_outflow, total_inflow, rel_tol=_MASS_TOLERANCE)
        ):
            raise elimination.UnderflowError

    def _propagate_mass(
        self,
        mass: np.ndarray,
        killing_rate: float,
        absorb: bool = False,
        start: int = 0,
        estimate: np.ndarray = _NO_ESTIMATE,
        sweep_count: int = 0,
    ) -> tuple[int, int]:
        return self.workers.run_interruptibly(
            None if sweep_count else "Solving",
            kernels.propagate_mass,
            self.graph.size,
            self.graph.max_degree,
            self.graph,
            self.components,
            self.workspace,
            mass,
            killing_rate,
            estimate,
            sweep_count,
            absorb,
            self.has_comparable_rates,
            start,
        )


class ExtendedRangeOccupancySolver(OccupancySolver):
    """A solver that always uses `extended_range.compute_occupancy`, which documents `counts_jumps`."""

    graph: CsrGraph

    def __init__(self, graph: CsrGraph, counts_jumps: bool, workers: Workers) -> None:
        super().__init__(graph, has_comparable_rates=False, workers=workers)
        self.counts_jumps = counts_jumps

    def compute_occupancy(self, mass: np.ndarray, killing_rate: float = 0.0, absorb: bool = False) -> None:
        mass[:] = extended_range.compute_occupancy(
            self.graph.to_matrix(), mass, killing_rate, self.counts_jumps, self.workers
        )


class _ComponentSolver:
    """Solves the component at positions `start:stop`, which is large, mixes slowly or has disparate rates.

    `kernels.propagate_mass` has already written its entry distribution and escape rates to the workspace.
    """

    def __init__(self, parent: OccupancySolver, killing_rate: float, start: int, stop: int) -> None:
        self.parent, self.graph, self.workspace = parent, parent.graph, parent.workspace
        self.killing_rate = killing_rate
        self.start, self.stop, self.size = start, stop, stop - start
        self.members = parent.components.order[start:stop]
        self.weights = self.workspace.weights[: self.size]
        self.escape_rates = self.workspace.escape_rates[: self.size]
        self.entry_distribution = self.workspace.entry_distribution[: self.size]
        self.metastable_sets: tuple[np.ndarray, int] | None = None

    @cached_property
    def _smoother(self) -> Smoother | None:
        return self.parent.build_smoother(self.members, self.killing_rate)

    def solve(self) -> np.ndarray:
        """Return the relative occupancy of the members, by the fastest method that is reliable for them."""
        if self.parent.has_comparable_rates:
            with contextlib.suppress(ConvergenceError):
                return self._solve_by_iteration(np.ones(self.size), max_iterations=150)
        if (solution := self._solve_by_elimination()) is not None:
            return solution
        self.metastable_sets = self._find_metastable_sets()
        solution = self._solve_by_iteration(np.ones(self.size))
        # An undetected metastable set retains its initial mass, which a second initial vector reveals.
        second_solution = self._solve_by_iteration(solution * np.linspace(0.1, 1.0, self.size) ** 2)
        if (distance := np.abs(solution - second_solution).sum()) > _AGREEMENT_TOLERANCE:
            raise ConvergenceError(
                f"a component of {self.size:,} states is too large to eliminate, and iteration did not "
                f"converge: two initial vectors give solutions {distance:.1e} apart in L1 (tolerance "
                f"{_AGREEMENT_TOLERANCE:.0e})"
            )
        return solution

    def _solve_by_iteration(self, weights: np.ndarray, max_iterations: int = MAX_ITERATIONS) -> np.ndarray:
        return iterate_to_convergence(
            self._compute_next_iterate,
            weights / weights.sum(),
            np.empty(self.size),
            self.parent.workers,
            acceleration_threshold=0,
            max_iterations=max_iterations,
        )

    def _compute_next_iterate(self, weights: np.ndarray, next_iterate: np.ndarray) -> None:
        self.weights[:] = weights
        if self.metastable_sets:
            labels, set_count = self.metastable_sets
            member_labels = labels[self.members]
            mass = np.append(np.bincount(member_labels, weights, set_count), float(self.escape_rates.any()))
            flux = self._compute_flux(weights, labels, set_count)
            self.weights *= aggregation.compute_balancing_factors(flux, mass)[member_labels]
        if self._smoother:
            outflow = np.einsum("i,i", self.weights, self.escape_rates)
            self._smoother(self.weights, self.entry_distribution * outflow)
        else:
            kernels.prepare_component(
                self.graph, self.parent.components, self.workspace, self.killing_rate, self.start, self.stop
            )
            for _ in range(3):
                kernels.sweep_component(self.graph, self.members, self.workspace, self.killing_rate)
        next_iterate[:] = self.weights

    def _compute_flux(self, weights: np.ndarray, labels: np.ndarray, group_count: int) -> sparse.csr_array:
        """Return the flux between groups of members, and a last group that reinjects the outflow."""
        member_labels = labels[self.members]
        flux = compute_group_flux(self.graph, self.members, weights, labels, group_count + 1)
        flux = flux[:group_count, :group_count]
        outflow = np.bincount(member_labels, weights * self.escape_rates, group_count)[:, None]
        inflow = np.bincount(member_labels, self.entry_distribution, group_count)[None, :]
        return sparse.block_array(
            [[flux, sparse.csr_array(outflow)], [sparse.csr_array(inflow), None]], format="csr"
        )

    def _solve_by_elimination(self) -> np.ndarray | None:
        """Return the relative occupancy, or None if the rate matrix or its fill-in would be too large."""
        if self.size * min(self.size, self.graph.max_degree) > 2e7 and not isinstance(self.graph, CsrGraph):
            return None
        labels = np.full(self.graph.size, self.size, np.int32)
        labels[self.members] = np.arange(self.size)
        rates = self._compute_flux(np.ones(self.size), labels, self.size)
        if not self.escape_rates.any():
            rates = rates[: self.size, : self.size]
        distribution = elimination.solve_sparse(rates, work_limit=5e7 + 10 * rates.nnz)
        return None if distribution is None else distribution[: self.size]

    def _find_metastable_sets(self) -> tuple[np.ndarray, int]:
        """Return a label for every vertex of the graph, and the set count, which labels the non-members."""
        basins, basin_count = aggregation.find_max_rate_basins(self.graph, self.members)
        if basin_count <= 500:
            return basins, basin_count
        weights = np.ones(self.size)
        for _ in range(5):
            self._compute_next_iterate(weights, weights)
        flux = self._compute_flux(weights, basins, basin_count)[:basin_count, :basin_count]
        set_by_basin, set_count = aggregation.find_metastable_sets(flux)
        return np.append(set_by_basin, np.int32(set_count))[basins], set_count
