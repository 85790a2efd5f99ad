"""Exact first passage, from the occupancy of the chain in which the target states are absorbing."""

import math

import numpy as np

from bnsim.dynamics.chain import Chain
from bnsim.dynamics.exact.builders import (
    build_initial_vector,
    build_scaled_transitions,
    build_uniform_vector,
    compute_flip_inflow,
    reorder_nodes,
)
from bnsim.dynamics.exact.flip_solver import FlipSolver
from bnsim.dynamics.exact.transitions import Transitions
from bnsim.dynamics.exact.truth_tables import tabulate_conditions
from bnsim.dynamics.rate_scaling import NARROWED_GAP_BITS, RateScaling
from bnsim.rules.expression import Expression
from bnsim.utils.errors import ConvergenceError
from bnsim.utils.jit import allocate_staggered
from bnsim.utils.parallel import Workers

_PROBE_BITS = 10
_SIZE_HINT = "first passage has no sampled method, so fix some nodes"


def compute_passage_statistics(chain: Chain, condition: Expression, workers: Workers) -> np.ndarray:
    """Return the `probability`, `mean_time`, `mean_time_if_reached` and `at_start` of a `Passage`."""
    chain = reorder_nodes(chain)
    scaling, values = _solve_scaled(chain, condition, workers, NARROWED_GAP_BITS)
    is_time = np.array([0, 1, 1, 0])
    exponents = scaling.time_exponent * is_time
    if scaling.removed_gap_bits:
        # Each value is proportional to an integer power of the gap, which a second solve determines.
        probe, probe_values = _solve_scaled(chain, condition, workers, NARROWED_GAP_BITS - _PROBE_BITS)
        with np.errstate(invalid="ignore"):
            log_ratios = np.log2(values / probe_values) + exponents - probe.time_exponent * is_time
        exponents += np.rint(np.nan_to_num(log_ratios) / _PROBE_BITS).astype(int) * scaling.removed_gap_bits
    with np.errstate(over="ignore"):
        return np.ldexp(values, exponents)


def _solve_scaled(
    chain: Chain, condition: Expression, workers: Workers, gap_bits: int
) -> tuple[RateScaling, np.ndarray]:
    """Return the scaling of the rates, and the passage statistics in the scaled time unit."""
    scaling, transitions = build_scaled_transitions(chain, workers, _SIZE_HINT, gap_bits)
    chain = scaling.chain
    is_target = tabulate_conditions([condition], chain.bits, chain.network.fixed, workers).astype(bool)
    if not is_target.any():
        return scaling, np.array([0.0, math.inf, math.nan, 0.0])
    outside_probability, at_start = np.bincount(is_target, build_initial_vector(chain)).tolist()
    if not outside_probability:
        return scaling, np.array([1.0, 0.0, 0.0, 1.0])
    transitions = transitions.make_absorbing(is_target)
    if not chain.is_perturbed:
        return scaling, np.array([*_solve_unperturbed(chain, transitions, is_target), at_start])
    mean_time = (_solve_with_flips if chain.flip else _solve_with_restarts)(chain, transitions, is_target)
    return scaling, np.array([1.0, mean_time, mean_time, at_start])


def _compute_time_scale(chain: Chain, transitions: Transitions) -> np.ndarray | float:
    """Return the reported time for each unit of the solver's time, at each vertex."""
    if chain.update == "jump":
        return chain.relative_perturbation_rate + transitions.compute_exit_rates()
    return 1 / chain.rule_rate


def _solve_unperturbed(
    chain: Chain, transitions: Transitions, is_target: np.ndarray
) -> tuple[float, float, float]:
    """Return the hitting probability, the mean time, and the mean time conditional on hitting."""
    solver = transitions.build_occupancy_solver()
    is_target_vertex = transitions.sum_by_vertex(is_target.astype(float)) > 0
    recurrent_vertices, _ = solver.components.list_closed()
    occupancy = transitions.sum_by_vertex(build_initial_vector(chain))
    solver.compute_occupancy(occupancy, absorb=True)
    hit_probability = occupancy[is_target_vertex].sum()
    miss_probability = occupancy[recurrent_vertices[~is_target_vertex[recurrent_vertices]]].sum()
    if not hit_probability:
        return 0.0, math.inf, math.nan
    occupancy[recurrent_vertices] = 0.0
    occupancy *= _compute_time_scale(chain, transitions)
    with np.errstate(over="ignore"):
        absorption_time = float(occupancy.sum())
    if not miss_probability:
        return 1.0, absorption_time, absorption_time
    if absorption_time == math.inf:
        raise ConvergenceError("the mean time to absorption exceeds 1e308")
    # A second solve weights the time at each vertex by the probability of hitting the target from it.
    solver.compute_occupancy(occupancy, absorb=True)
    conditional_time = float(occupancy[is_target_vertex].sum() / hit_probability)
    return float(hit_probability / (hit_probability + miss_probability)), math.inf, conditional_time


def _solve_with_restarts(chain: Chain, transitions: Transitions, is_target: np.ndarray) -> float:
    """Return the mean passage time, by renewal at each restart."""
    solver = transitions.build_occupancy_solver()
    is_target_vertex = transitions.sum_by_vertex(is_target.astype(float)) > 0
    restart_rate = chain.relative_perturbation_rate

    def solve_until_restart(occupancy: np.ndarray) -> tuple[float, float, float]:
        """From a distribution, return the mean time to a hit or a restart, and the probability of each."""
        occupancy = transitions.sum_by_vertex(occupancy)
        solver.compute_occupancy(occupancy, restart_rate)
        return (
            (occupancy * _compute_time_scale(chain, transitions))[~is_target_vertex].sum(),
            restart_rate * occupancy[is_target_vertex].sum(),
            restart_rate * occupancy[~is_target_vertex].sum(),
        )

    first_duration, _, restart_probability = solve_until_restart(build_initial_vector(chain))
    renewal_duration, hit_probability, _ = solve_until_restart(build_uniform_vector(chain))
    return float(first_duration + restart_probability * renewal_duration / hit_probability)


def _solve_with_flips(chain: Chain, transitions: Transitions, is_target: np.ndarray) -> float:
    """Return the mean passage time, from the stationary flux of the chain that resets at the target."""
    initial_vector = build_initial_vector(chain)
    buffer = allocate_staggered(initial_vector, 2)
    perturbation_rate = chain.relative_perturbation_rate

    def compute_inflow(distribution: np.ndarray, inflow: np.ndarray) -> None:
        compute_flip_inflow(
            chain, transitions.workers, np.multiply(distribution, ~is_target, out=buffer), inflow
        )
        inflow += initial_vector * (perturbation_rate * distribution[is_target].sum())

    stationary = FlipSolver(transitions, compute_inflow, perturbation_rate, is_target).solve(
        build_initial_vector(chain)
    )
    transient_time = (stationary * _compute_time_scale(chain, transitions))[~is_target].sum()
    return float(transient_time / (perturbation_rate * stationary[is_target].sum()))
