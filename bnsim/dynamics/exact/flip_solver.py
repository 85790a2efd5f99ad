"""The stationary distribution of a chain that is perturbed by flips.

A sweep advances the distribution from one flip to the next: `flip_kernels` computes the inflow through
flips, and `OccupancySolver` propagates it along the rules' transitions. Neither the cost of a sweep nor
the number of sweeps depends on p, except that mass moves slowly between attractors. There are two
corrections for that:

- Attractors that single flips connect equilibrate in tens or hundreds of flips. For deterministic rules, a
  small chain of basins extrapolates that far after each sweep; otherwise Anderson acceleration does.
- Metastable sets, which only several simultaneous flips can leave, could need 1e18 sweeps. Their masses are
  computed from the exact flux between them, at the cost of one pass for each set.
"""

from collections.abc import Callable

import numpy as np
lazy from scipy import sparse

from bnsim.dynamics.exact.transitions import Transitions
from bnsim.markov.components import find_basins
from bnsim.markov.graph import CsrGraph, compute_group_flux
from bnsim.markov.iteration import iterate_to_convergence
from bnsim.utils.errors import ConvergenceError
from bnsim.utils.jit import allocate_staggered, compile_loop, compile_reduction
from bnsim.utils.validation import require_memory
lazy from bnsim.markov import aggregation

type PerturbationOperator = Callable[[np.ndarray, np.ndarray], None]
"""Writes to its second argument the inflow that perturbations carry from the distribution in its first."""

_INNER_SWEEP_COUNT = 3
_CHUNK_SIZE = 1 << 19
_IMBALANCE_TOLERANCE = 1e-8


class FlipSolver:
    """Solves the chain of `transitions` and of the perturbation `apply_perturbation`.

    `perturbation_rate` is the rate of perturbations out of every state, in units of the rules' rates. From
    the states in the mask `is_target`, the perturbation need not be a flip.
    """

    def __init__(
        self,
        transitions: Transitions,
        apply_perturbation: PerturbationOperator,
        perturbation_rate: float,
        is_target: np.ndarray | None = None,
    ) -> None:
        self.transitions = transitions
        self.apply_perturbation = apply_perturbation
        self.perturbation_rate = perturbation_rate
        self.is_target = is_target
        self.workers = transitions.workers
        self.occupancy_solver = transitions.build_occupancy_solver()
        self.components = self.occupancy_solver.components
        sweeps = transitions.cube_sweeps if transitions.has_comparable_rates else None
        self.smoother = sweeps.build_global_smoother(self.components, perturbation_rate) if sweeps else None
        self.extrapolator: _BasinExtrapolator | None = None
        self.metastable_set_count = 1
        self.imbalance = 0.0

    def solve(self, distribution: np.ndarray) -> np.ndarray:
        """Return the stationary distribution, iterating from `distribution`, which is overwritten."""
        buffer = allocate_staggered(distribution, 1)
        self._run_sweep(distribution, buffer)
        self._run_sweep(buffer, distribution)
        self._prepare_corrections(distribution)
        acceleration_threshold = 120 if self.transitions.is_boolean else 0
        distribution = iterate_to_convergence(
            self._compute_next_iterate, distribution, buffer, self.workers, acceleration_threshold
        )
        if self.imbalance > _IMBALANCE_TOLERANCE:
            raise ConvergenceError(
                f"aggregation did not converge: the masses of {self.metastable_set_count:,} metastable sets "
                f"have a relative imbalance of {self.imbalance:.1e} (tolerance {_IMBALANCE_TOLERANCE:.0e})"
            )
        return distribution

    def _run_sweep(self, distribution: np.ndarray, next_iterate: np.ndarray) -> None:
        transitions = self.transitions
        self.apply_perturbation(distribution, next_iterate)
        if self.smoother:
            self.smoother(distribution, next_iterate)
            return
        occupancy = transitions.sum_by_vertex(next_iterate)
        estimate = occupancy if transitions.is_boolean else transitions.sum_by_vertex(distribution)
        self.occupancy_solver.approximate_occupancy(
            occupancy, self.perturbation_rate, estimate, _INNER_SWEEP_COUNT
        )
        if self.extrapolator:
            self.extrapolator.correct_occupancy(distribution, next_iterate, occupancy)
        transitions.scatter_to_states(occupancy, next_iterate)

    def _compute_next_iterate(self, distribution: np.ndarray, next_iterate: np.ndarray) -> None:
        if self.metastable_set_count == 1:
            self._run_sweep(distribution, next_iterate)
            return
        self._balance_metastable_sets(distribution, next_iterate)
        self._run_sweep(self.workspace, next_iterate)
        for _ in range(1 + self.metastable_set_count // 8):
            self._run_sweep(next_iterate, self.workspace)
            self._run_sweep(self.workspace, next_iterate)

    def _prepare_corrections(self, distribution: np.ndarray) -> None:
        """Build the basin extrapolator and find the metastable sets, where the chain needs them."""
        transitions, state_count = self.transitions, len(distribution)
        has_comparable_rates = transitions.has_comparable_rates
        if has_comparable_rates:
            basins, basin_count = find_basins(transitions.graph, self.components, self.workers)
        else:
            basins, basin_count = aggregation.find_max_rate_basins(transitions.graph, self.components.order)
        if basin_count == 1:
            return
        if self.is_target is not None:
            merged_labels = np.arange(1, basin_count + 1, dtype=np.int32)
            merged_labels[transitions.get_state_values(basins, self.is_target)] = 0
            basins = np.unique(merged_labels, return_inverse=True)[1].astype(np.int32)[basins]
            basin_count = int(basins.max()) + 1
        flux = self._compute_single_flip_flux(distribution, basins, basin_count)
        # The single-flip chain omits events of relative frequency `perturbation_rate`, which limits how many
        # flips it is valid for.
        affordable_flips = max(8, (state_count + 100_000) / (flux.nnz + basin_count))
        flip_count = int(min(0.5 / self.perturbation_rate, 100, affordable_flips))
        if transitions.is_boolean and self.is_target is None and flip_count > 1:
            recurrent_vertices, _ = self.components.list_closed()
            self.extrapolator = _BasinExtrapolator(transitions, recurrent_vertices, basins, flux, flip_count)
        if not has_comparable_rates:
            flux = flux + self._compute_rule_flux(distribution, basins, basin_count)
        if not has_comparable_rates and basin_count <= 32:
            set_by_basin, set_count = np.arange(basin_count), basin_count
        else:
            set_by_basin, set_count = aggregation.find_metastable_sets(flux)
        self.metastable_set_count = set_count
        if set_count > 1:
            require_memory(10 * state_count, f"aggregating {set_count:,} metastable sets")
            self.set_by_vertex = set_by_basin.astype(np.min_scalar_type(set_count))[basins]
            self.set_by_state = transitions.get_state_values(self.set_by_vertex)
            self.workspace = allocate_staggered(distribution, 2)

    def _compute_single_flip_flux(
        self, distribution: np.ndarray, basins: np.ndarray, basin_count: int
    ) -> sparse.csr_array:
        """Return the flux between `basins` by single flips out of attractors, which dominates at small p."""
        node_count = len(distribution).bit_length() - 1
        states = self.transitions.list_visited_states(self.components.list_closed()[0])
        if self.is_target is not None:
            states = states[~self.is_target[states]]
        require_memory(
            16 * node_count * min(len(states), basin_count**2),
            f"the flux matrix of {basin_count:,} attractors",
        )
        sources = self.transitions.get_state_values(basins, states)
        flux_per_bit = (distribution[states] + 1e-200) * (self.perturbation_rate / node_count)
        flux = sparse.csr_array((basin_count, basin_count))
        batch_count = min(node_count, 1 + len(states) // _CHUNK_SIZE * node_count)
        for bits in np.array_split(np.arange(node_count), batch_count):
            targets = self.transitions.get_state_values(basins, (states ^ 1 << bits[:, None]).ravel())
            flux += sparse.csr_array(
                (np.tile(flux_per_bit, len(bits)), (np.tile(sources, len(bits)), targets)), flux.shape
            )
        return flux

    def _compute_rule_flux(
        self, distribution: np.ndarray, labels: np.ndarray, group_count: int
    ) -> sparse.csr_array:
        """Return the flux between groups of vertices through the rules' transitions."""
        graph = self.transitions.graph
        vertices, mass = np.arange(graph.size, dtype=np.uint32), self.transitions.sum_by_vertex(distribution)
        return compute_group_flux(graph, vertices, mass, labels, group_count)

    def _balance_metastable_sets(self, distribution: np.ndarray, buffer: np.ndarray) -> None:
        """Write to `workspace` the `distribution` rescaled to balance the flux between metastable sets."""
        set_count = self.metastable_set_count

        def rescale_sets(factors: np.ndarray) -> None:
            arguments = distribution, self.set_by_state, factors, self.workspace
            self.workers.run_chunks(_scale_by_label, len(distribution), _CHUNK_SIZE, *arguments)

        perturbation_flux, mass = np.zeros((set_count, set_count)), np.zeros(set_count)
        for source_set in range(set_count):
            rescale_sets(np.eye(1, set_count, source_set)[0])
            mass[source_set] = self.workspace.sum()
            self.apply_perturbation(self.workspace, buffer)
            perturbation_flux[source_set] = np.bincount(
                self.set_by_vertex, self.transitions.sum_by_vertex(buffer), set_count
            )
        flux = sparse.csr_array(perturbation_flux)
        if not self.transitions.is_boolean:
            flux += self._compute_rule_flux(distribution, self.set_by_vertex.astype(np.int32), set_count)
        factors = aggregation.compute_balancing_factors(flux, mass)
        self.imbalance = np.abs(factors - 1)[mass > 1e-200].max()
        rescale_sets(factors)


@compile_loop
def _scale_by_label(
    vector: np.ndarray, labels: np.ndarray, factors: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """Set `out = vector * factors[labels]` in the range `start:stop`. `out` may be `vector`."""
    for index in range(np.uint64(start), np.uint64(stop)):
        out[index] = vector[index] * factors[labels[index]]


class _BasinExtrapolator:
    """Extrapolates the last change of the attractors' masses by `flip_count` flips on a chain of basins.

    The correction is 0 at convergence, so the chain's approximation error affects only the speed.
    """

    def __init__(
        self,
        transitions: Transitions,
        recurrent_vertices: np.ndarray,
        basins: np.ndarray,
        flux: sparse.csr_array,
        flip_count: int,
    ) -> None:
        self.recurrent_vertices, self.basins, self.flip_count = recurrent_vertices, basins, flip_count
        self.states = transitions.list_visited_states(recurrent_vertices)
        self.state_basins = transitions.get_state_values(basins, self.states)
        self.transposed_chain = CsrGraph.from_matrix((flux / (flux.sum(axis=1)[:, None] + 1e-300)).T)

    def correct_occupancy(self, distribution: np.ndarray, inflow: np.ndarray, occupancy: np.ndarray) -> None:
        """Rescale `occupancy` by basin, before it is added to `inflow` to form the next iterate."""
        vertices = self.recurrent_vertices
        old_mass = np.bincount(self.state_basins, distribution[self.states])
        new_mass = np.bincount(self.state_basins, inflow[self.states])
        new_mass += np.bincount(self.basins[vertices], occupancy[vertices])
        extrapolated = old_mass * (new_mass.sum() / old_mass.sum())
        change = (new_mass - extrapolated) / 2
        _accumulate_changes(
            self.transposed_chain, change, np.empty_like(change), extrapolated, 2 * self.flip_count
        )
        total = occupancy.sum()
        factors = np.maximum(extrapolated / (new_mass + 1e-300), 1e-3)
        _scale_by_label(occupancy, self.basins, factors, occupancy, 0, len(occupancy))
        # An iterate that gained mass in every sweep could pass the convergence test without being stationary.
        occupancy *= total / occupancy.sum()


@compile_reduction
def _accumulate_changes(
    transposed_chain: CsrGraph, change: np.ndarray, buffer: np.ndarray, total: np.ndarray, step_count: int
) -> None:
    """Add `change @ L**t` to `total` for t < `step_count`. `change` and `buffer` are overwritten.

    L = (I + P) / 2 is aperiodic even if the chain P is not. The vectors have shape (basin_count,).
    """
    for _ in range(step_count):
        for basin in range(np.uint64(transposed_chain.size)):
            total[basin] += change[basin]
            inflow = change[basin]
            for entry in range(
                np.uint64(transposed_chain.row_starts[basin]),
                np.uint64(transposed_chain.row_starts[basin + np.uint64(1)]),
            ):
                inflow += change[transposed_chain.targets[entry]] * transposed_chain.rates[entry]
            buffer[basin] = inflow / 2
        change, buffer = buffer, change
