"""Exact long-run distributions.

In units of the rate at which the rules apply, every chain is the rules' `Transitions` plus a perturbation
whose total rate is the same out of every state. Without perturbation the result is the time-averaged limit
of the initial distribution. With restarts it is the occupancy between two restarts. With flips it is the
fixed point of an iteration.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bnsim.dynamics.chain import Chain
from bnsim.dynamics.exact.builders import (
    build_initial_vector,
    build_scaled_transitions,
    build_transitions,
    build_uniform_vector,
    compute_flip_inflow,
    reorder_nodes,
)
from bnsim.dynamics.exact.flip_solver import FlipSolver
from bnsim.dynamics.exact.synchronous import SynchronousTransitions
from bnsim.dynamics.exact.transitions import Transitions
from bnsim.markov.elimination import UnderflowError
from bnsim.utils.parallel import Workers

_CONCURRENT_NODE_COUNTS = range(14, 23)
"""Chains of these sizes are solved concurrently. Smaller ones hold the GIL; larger ones need the memory."""


def compute_exact_distributions(
    chains: Sequence[Chain], observed_nodes: Sequence[str], workers: Workers
) -> Iterator[np.ndarray]:
    """Yield the long-run joint distribution of `observed_nodes` in chains that differ only in parameters."""
    first_chain = chains[0]
    nodes = reorder_nodes(first_chain).nodes
    can_reuse_graph = first_chain.is_synchronous and len(chains) > 1
    template = build_transitions(first_chain, workers) if can_reuse_graph else None

    def solve_chain(chain: Chain, workers: Workers) -> np.ndarray:
        chain = replace(chain, nodes=nodes)
        transitions: Transitions
        if isinstance(template, SynchronousTransitions):
            transitions = template.with_parameters_of(chain, workers)
        else:
            (chain, _, _), transitions = build_scaled_transitions(chain, workers)
        distribution = (_compute_stationary if chain.is_perturbed else _compute_limit)(chain, transitions)
        del transitions  # Lowers the peak memory of the projection.
        if nodes == tuple(observed_nodes):
            return distribution
        return chain.state_index.project(distribution, observed_nodes, chain.network.fixed)

    def solve_on_one_thread(chain: Chain) -> np.ndarray:
        with Workers() as serial_workers:
            return solve_chain(chain, serial_workers)

    if len(chains) == 1:
        yield solve_chain(first_chain, workers)
    elif len(nodes) in _CONCURRENT_NODE_COUNTS:
        yield from workers.map_with_progress("Solving members", solve_on_one_thread, chains)
    else:
        with Workers(workers.thread_count, progress=False) as inner_workers:
            for index, chain in enumerate(chains):
                workers.report_progress("Solving members", index / len(chains))
                yield solve_chain(chain, inner_workers)


def _compute_stationary(chain: Chain, transitions: Transitions) -> np.ndarray:
    """Return the stationary distribution of a perturbed chain."""
    perturbation_rate = chain.relative_perturbation_rate
    if chain.flip:
        compute_inflow = functools.partial(compute_flip_inflow, chain, transitions.workers)
        solver = FlipSolver(transitions, compute_inflow, perturbation_rate)
        distribution = solver.solve(build_uniform_vector(chain))
        del solver
    else:
        distribution = np.ones(chain.state_index.size)
        occupancy = transitions.sum_by_vertex(distribution)
        transitions.build_occupancy_solver().compute_occupancy(occupancy, perturbation_rate)
        transitions.scatter_to_states(occupancy, distribution)
    if chain.update == "jump":
        distribution *= perturbation_rate + transitions.compute_exit_rates()
    if not 0 < (total := distribution.sum()) < np.inf:
        raise UnderflowError
    distribution /= total
    return distribution


def _compute_limit(chain: Chain, transitions: Transitions) -> np.ndarray:
    """Return the time-averaged limit of the initial distribution of an unperturbed chain."""
    distribution = build_initial_vector(chain)
    limit = transitions.sum_by_vertex(distribution)
    solver = transitions.build_occupancy_solver()
    solver.compute_limit(limit)
    if chain.update == "jump":  # Within each attractor, weight the states by visits instead of time.
        states, labels = solver.components.list_closed()
        exit_rates = transitions.compute_exit_rates()[states]
        visits = limit[states] * np.where(exit_rates > 0, exit_rates, 1.0)
        fractions = visits / np.maximum(np.bincount(labels, visits), 1e-300)[labels]
        limit[states] = fractions * np.bincount(labels, limit[states])[labels]
    if limit is not distribution:
        distribution[:] = 0.0
    transitions.scatter_to_states(limit, distribution)
    return distribution
