"""The size and memory limits of the solvers that visit every state."""

import numpy as np

from bnsim.dynamics.chain import Chain
from bnsim.dynamics.circuit_kernels import compute_transition_rates
from bnsim.rules.circuit import Circuit
from bnsim.utils.errors import TooLargeError
from bnsim.utils.jit import compile_loop
from bnsim.utils.validation import require_memory

MAX_NODES = 30
SIZE_HINT = "fix some nodes, select fewer nodes, or sample"


def estimate_memory(chain: Chain) -> int:
    """Estimate the peak bytes of a solve, excluding acceleration, which adapts to the free memory."""
    is_boolean = all(chain.network.rules[node].is_boolean for node in chain.nodes)
    if chain.is_synchronous:
        bytes_per_state = (24 if chain.is_perturbed else 22) if is_boolean else 72
    else:
        bytes_per_state = 64 if chain.flip else 40
    return bytes_per_state * chain.state_index.size


def require_feasible(chain: Chain, hint: str = SIZE_HINT) -> None:
    """Raise TooLargeError, with `hint`, if a solve would exceed the free memory or `MAX_NODES`."""
    job = f"the exact solution for {len(chain.nodes)} free nodes"
    require_memory(estimate_memory(chain), job, hint)
    if len(chain.nodes) > MAX_NODES:
        raise TooLargeError(f"{job} exceeds the limit of {MAX_NODES}; {hint}")


def is_feasible(chain: Chain) -> bool:
    """Test whether `require_feasible` accepts `chain`."""
    try:
        require_feasible(chain)
    except TooLargeError:
        return False
    return True


def is_fast(chain: Chain) -> bool:
    """Test whether the exact steady state should take at most a few seconds."""
    node_count = len(chain.nodes)
    if not chain.is_synchronous:
        return node_count <= (22 if chain.flip else 24)
    if node_count > 26:
        return False
    random_node_count = sum(len(terms) > 1 for terms in chain.terms)
    if not random_node_count or node_count + random_node_count <= 24:
        return True
    state_count = chain.state_index.size
    states = np.random.default_rng(0).integers(state_count, size=1000)
    return _compute_mean_out_degree(chain.circuit, states) * state_count <= 2**25


@compile_loop
def _compute_mean_out_degree(circuit: Circuit, states: np.ndarray) -> float:
    """Return the mean number of synchronous successors of `states`, a non-empty vector of state indices."""
    successor_count = 0
    for state in states:
        random_node_count = 0
        for node in range(len(circuit.term_starts) - 1):
            random_node_count += min(compute_transition_rates(circuit, node, state)) > 0
        successor_count += 1 << random_node_count
    return successor_count / len(states)
