"""Asynchronous attractors of networks that are too large to enumerate, computed by AEON."""

import importlib.util
import itertools
import math

import numpy as np
lazy import biodivine_aeon as aeon

from bnsim.dynamics.attractor_table import COMPLEX, CYCLE, FIXED_POINT, VARYING, AttractorTable
from bnsim.dynamics.chain import Chain
from bnsim.dynamics.exact.builders import reorder_nodes
from bnsim.rules.expression import Expression, expand_operators, rewrite_expression
from bnsim.rules.syntax import format_expression
from bnsim.rules.types import build_boolean_rule
from bnsim.utils.errors import ModelError, TooLargeError

_MAX_COUNT = 100_000
"""The limit on the number of attractors, and on the number of states that are enumerated for one."""


def find_attractors(chain: Chain) -> AttractorTable:
    """Find the attractors that are reachable from the initial distribution."""
    if chain.is_synchronous:
        raise ModelError("the symbolic method needs asynchronous update")
    if not importlib.util.find_spec("biodivine_aeon"):
        raise TooLargeError(
            f"the attractors of {len(chain.nodes)} free nodes need AEON: pip install biodivine-aeon"
        )
    chain = reorder_nodes(chain)
    initialized_nodes = {
        node
        for joint in chain.initial
        for node, probability in joint.marginals.items()
        if probability in (0, 1)
    }
    _check_count(2 ** len(set(chain.network.inputs) - initialized_nodes), "attractors", "; fix some inputs")
    aliases = {node: f"x{index}" for index, node in enumerate(chain.nodes)}
    network = _build_network(chain, aliases)
    graph = aeon.AsynchronousGraph(network)
    reachable = _build_initial_support(chain, graph, aliases)
    if reachable != graph.mk_unit_colored_vertices():
        reachable = aeon.Reachability.forward_superset(graph, reachable)
    _check_count(
        aeon.FixedPoints.symbolic(graph, reachable).cardinality(), "fixed points", "; fix some nodes"
    )
    attractors = [attractor.vertices() for attractor in aeon.Attractors.attractors(graph, reachable)]
    variables = network.variables()

    def list_states(row: int) -> np.ndarray:
        _check_count(attractors[row].cardinality(), "states in this attractor")
        return np.array([[state[variable] for variable in variables] for state in attractors[row]], np.int8)

    subspaces = [attractor.enclosing_subspace() for attractor in attractors]
    levels = [[subspace.get(variable, VARYING) for variable in variables] for subspace in subspaces]
    return AttractorTable(
        nodes=chain.nodes,
        kinds=np.array([_classify_attractor(graph, attractor) for attractor in attractors]),
        sizes=np.array([attractor.cardinality() for attractor in attractors], object),
        probabilities=np.full(len(attractors), 1.0 if len(attractors) == 1 else np.nan),
        basin_sizes=None,
        levels=np.array(levels, np.int8),
        list_states=list_states,
    )


def _build_network(chain: Chain, aliases: dict[str, str]) -> aeon.BooleanNetwork:
    """Translate the rules, with each free node named by its alias and each fixed node by its value."""
    substitutions: dict[str, Expression] = {
        **aliases,
        **{node: bool(value) for node, value in chain.network.fixed.items()},
    }
    network = aeon.BooleanNetwork(list(aliases.values()))
    for node, terms in zip(chain.bits, chain.terms, strict=True):
        rule = rewrite_expression(
            build_boolean_rule(node, terms),
            lambda operand: substitutions[operand] if isinstance(operand, str) else operand,
        )
        for regulator in {node, *chain.network.rules[node].regulators} & aliases.keys():
            network.add_regulation(f"{aliases[regulator]} -?? {aliases[node]}")
        network.set_update_function(
            aliases[node], format_expression(expand_operators(rule, ["xor"]), ("false", "true"))
        )
    return network


def _build_initial_support(
    chain: Chain, graph: aeon.AsynchronousGraph, aliases: dict[str, str]
) -> aeon.ColoredVertexSet:
    """Return the set of states that have a positive initial probability."""
    support = graph.mk_unit_colored_vertices()
    for joint in chain.initial:
        joint_support = graph.mk_empty_colored_vertices()
        for state in itertools.compress(joint.states, joint.probabilities):
            values = {aliases[node]: bool(value) for node, value in zip(joint.nodes, state, strict=True)}
            joint_support = joint_support.union(graph.mk_subspace(values))
        support = support.intersect(joint_support)
    return support


def _classify_attractor(graph: aeon.AsynchronousGraph, attractor: aeon.VertexSet) -> int:
    """Return the kind of `attractor`. A cycle has as many transitions as states."""
    size = attractor.cardinality()
    if size == 1:
        return FIXED_POINT
    states = graph.mk_unit_colored_vertices().intersect_vertices(attractor)
    transition_count = sum(
        graph.var_can_post(variable, states).cardinality() for variable in graph.network_variables()
    )
    return CYCLE if transition_count == size else COMPLEX


def _check_count(count: int, item_name: str, hint: str = "") -> None:
    if count > _MAX_COUNT:
        raise TooLargeError(
            f"at least 10^{math.log10(count):.0f} {item_name} exceed the limit of {_MAX_COUNT:,}{hint}"
        )
