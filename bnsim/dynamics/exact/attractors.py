"""Attractors as the closed components of the full state transition graph."""

import numpy as np

from bnsim.dynamics.attractor_table import COMPLEX, CYCLE, FIXED_POINT, VARYING, AttractorTable
from bnsim.dynamics.chain import Chain
from bnsim.dynamics.exact.builders import (
    build_initial_vector,
    build_scaled_transitions,
    build_uniform_vector,
    reorder_nodes,
)
from bnsim.utils.parallel import Workers

_SIZE_HINT = "fix some nodes, or use asynchronous update, which has a symbolic method"


def enumerate_attractors(chain: Chain, workers: Workers) -> AttractorTable:
    """Find all attractors of an unperturbed chain, and their absorption probabilities."""
    chain = reorder_nodes(chain)
    state_index = chain.state_index
    _, transitions = build_scaled_transitions(chain, workers, _SIZE_HINT)
    solver = transitions.build_occupancy_solver()
    vertices, vertex_labels = solver.components.list_closed()

    def compute_absorption_probabilities(distribution: np.ndarray) -> np.ndarray:
        distribution = transitions.sum_by_vertex(distribution)
        solver.compute_occupancy(distribution, absorb=True)
        return np.bincount(vertex_labels, distribution[vertices])

    probabilities, basin_sizes = compute_absorption_probabilities(build_initial_vector(chain)), None
    if transitions.is_boolean:
        basin_fractions = (
            compute_absorption_probabilities(build_uniform_vector(chain)) if chain.initial else probabilities
        )
        basin_sizes = np.rint(basin_fractions * state_index.size).astype(np.int64)

    # Group the states by attractor: those of row i are states[offsets[i] : offsets[i] + sizes[i]].
    label_by_vertex = np.empty(transitions.graph.size, np.int32)
    label_by_vertex[vertices] = vertex_labels
    states = transitions.list_visited_states(vertices)
    state_labels = transitions.get_state_values(label_by_vertex, states)
    states = states[np.argsort(state_labels, kind="stable")]
    sizes = np.bincount(state_labels)
    offsets = np.cumsum(sizes) - sizes

    successors = transitions.find_successors(states)
    is_branching = np.minimum.reduceat(successors, offsets) < 0
    kinds = np.select([is_branching, sizes > 1], [COMPLEX, CYCLE], FIXED_POINT)
    min_levels = state_index.decode(np.bitwise_and.reduceat(states, offsets))
    max_levels = state_index.decode(np.bitwise_or.reduceat(states, offsets))
    levels = np.where(min_levels == max_levels, min_levels, VARYING)

    def list_states(row: int) -> np.ndarray:
        span = slice(offsets[row], offsets[row] + sizes[row])
        members = states[span].copy()
        if kinds[row] == CYCLE:
            successor_by_state = dict(zip(members.tolist(), successors[span].tolist(), strict=True))
            for step in range(1, len(members)):
                members[step] = successor_by_state[members[step - 1]]
        return state_index.decode(members)

    return AttractorTable(chain.nodes, kinds, sizes, probabilities, basin_sizes, levels, list_states)
