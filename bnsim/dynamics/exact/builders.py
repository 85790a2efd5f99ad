"""The parts of a chain that all exact analyses need: rule transitions, flips and the initial vector."""

from dataclasses import replace

import numpy as np

from bnsim.dynamics.chain import Chain
from bnsim.dynamics.exact.asynchronous import AsynchronousTransitions
from bnsim.dynamics.exact.flip_kernels import compute_flip_flux
from bnsim.dynamics.exact.limits import MAX_NODES, SIZE_HINT, require_feasible
from bnsim.dynamics.exact.synchronous import SynchronousTransitions
from bnsim.dynamics.exact.transitions import Transitions
from bnsim.dynamics.options import Flip
from bnsim.dynamics.rate_scaling import (
    MAX_RANGE_BITS,
    MODERATE_RANGE_BITS,
    NARROWED_GAP_BITS,
    RateScaling,
    compute_range_bits,
    scale_rates,
)
from bnsim.utils.jit import allocate_aligned
from bnsim.utils.parallel import Workers
lazy from bnsim.dynamics.exact.extended_range import ExtendedRangeTransitions

_MAX_ALWAYS_EXTENDED_NODES = 8
"""Up to this size, extreme rates are solved in extended range even if their gap could be narrowed."""


def reorder_nodes(chain: Chain) -> Chain:
    """Make the upstream nodes the high bits, which gives asynchronous transitions memory locality."""
    if chain.is_synchronous or len(chain.nodes) > MAX_NODES:
        return chain
    nodes = sorted(chain.nodes, key=lambda node: len(chain.network.upstream(node)))
    return replace(chain, nodes=tuple(nodes))


def build_transitions(chain: Chain, workers: Workers) -> Transitions:
    """Build the graph of a chain's rules. Raises TooLargeError before allocating if a solve is infeasible."""
    require_feasible(chain)
    if chain.is_synchronous:
        return SynchronousTransitions(chain, workers)
    return AsynchronousTransitions(chain, workers)


def build_scaled_transitions(
    chain: Chain, workers: Workers, hint: str = SIZE_HINT, gap_bits: int = NARROWED_GAP_BITS
) -> tuple[RateScaling, Transitions]:
    """Return an equivalent chain that can be solved whatever the rates of `chain`, and its graph."""
    require_feasible(chain, hint)
    if len(chain.nodes) > _MAX_ALWAYS_EXTENDED_NODES or compute_range_bits(chain) <= MODERATE_RANGE_BITS:
        scaling = scale_rates(chain, gap_bits)
        if compute_range_bits(scaling.chain) <= MAX_RANGE_BITS + 1:
            return scaling, build_transitions(scaling.chain, workers)
    unperturbed = replace(chain, update="asynchronous", perturbation=Flip(0))
    return RateScaling(unperturbed), ExtendedRangeTransitions(chain, workers)


def build_initial_vector(chain: Chain) -> np.ndarray:
    """Return the initial probability of each state."""
    probabilities = allocate_aligned(chain.state_index.size)
    probabilities[:] = 0.5 ** (len(chain.nodes) - sum(len(joint.nodes) for joint in chain.initial))
    tensor = probabilities.reshape((2,) * len(chain.nodes))
    for joint in chain.initial:
        axes = [chain.nodes.index(node) for node in joint.nodes]
        factor = np.zeros((2,) * len(axes))
        np.add.at(factor, tuple(np.transpose(joint.states)), joint.probabilities)
        np.moveaxis(tensor, axes, range(-len(axes), 0))[...] *= factor
    return probabilities


def build_uniform_vector(chain: Chain) -> np.ndarray:
    """Return the uniform distribution over the states."""
    return build_initial_vector(replace(chain, initial=()))


def compute_flip_inflow(chain: Chain, workers: Workers, distribution: np.ndarray, inflow: np.ndarray) -> None:
    """Write to `inflow` the probability flux that flips carry into each state from `distribution`."""
    if chain.is_synchronous:
        odds = chain.flip / (1 - chain.flip)
        scale = odds * (1 - chain.flip) ** len(chain.nodes) / chain.rule_rate
        compute_flip_flux(distribution, inflow, odds, scale, workers)
    else:
        compute_flip_flux(distribution, inflow, 0.0, chain.flip, workers)
