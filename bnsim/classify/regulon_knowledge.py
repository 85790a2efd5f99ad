"""From a graph or a network, interventions and a signature to each gene's expected direction."""

import functools
import itertools
import warnings
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from bnsim.classify.knowledge import match_label_subset
from bnsim.classify.regulon_scores import Expectations
from bnsim.network.network import Network
from bnsim.utils.errors import ModelError, format_names, require_valid_names
from bnsim.utils.estimator_validation import find_columns
from bnsim.utils.names import resolve_names
lazy from bnsim.dynamics.steady_state import steady_state

type Interventions = Mapping[Any, Mapping[Any, int]]
type Signature = pd.Series | pd.DataFrame | Mapping[Any, float]

MAX_PATHWAY_NODES = 200
"""A graph with more nodes is an interaction database, in which some path joins almost any two genes."""

_MIN_MARGINAL_DIFFERENCE = 0.02
"""Smaller differences between steady states come from the perturbation or from sampling error."""


def build_expectations(
    graph: nx.DiGraph | Network | None,
    interventions: Interventions | None,
    signature: Signature | None,
    labels: Sequence[Any],
    columns: Sequence[Hashable],
) -> list[Expectations]:
    """Return the expectations of each pair of `labels`, in the order of `itertools.combinations`."""
    if graph is not None and not isinstance(graph, nx.DiGraph | Network):
        raise ModelError(f"graph must be a networkx DiGraph, a Network or None, not a {type(graph).__name__}")
    fixed_values = _resolve_interventions(graph, interventions or {}, labels)
    class_effects = _align_signature(signature, labels, columns)
    expectations = []
    for first, second in itertools.combinations(range(len(labels)), 2):
        regulators, targets = _compare_classes(graph, fixed_values[first], fixed_values[second])
        regulator_signs, target_support = np.zeros((2, len(columns)))
        for gene, column in find_columns(regulators | targets, columns).items():
            regulator_signs[column], target_support[column] = regulators.get(gene, 0), targets.get(gene, 0)
        effects = class_effects[second] - class_effects[first]
        expectations.append(
            Expectations(np.sign(target_support), np.abs(target_support), regulator_signs, effects)
        )
    if graph is not None and not any(pair.directions.any() for pair in expectations):
        cause = (
            "none of the targets is a column of X" if any(fixed_values) else "no class has an intervention"
        )
        warnings.warn(f"the graph predicts no gene's direction and is not used: {cause}", stacklevel=3)
    if graph is None:
        nodes = dict.fromkeys(node for values in fixed_values for node in values)
        measured_nodes = find_columns(nodes, columns)
        if absent_nodes := [node for node in nodes if node not in measured_nodes]:
            warnings.warn(
                f"the graph predicts no direction for the interventions on {format_names(absent_nodes)}: "
                "graph is None (no --knowledge), and they are not columns of X",
                stacklevel=3,
            )
    return expectations


def _resolve_interventions(
    graph: nx.DiGraph | Network | None, interventions: Interventions, labels: Sequence[Any]
) -> list[dict[Any, int]]:
    """Return each class's fixed nodes, under the graph's names."""
    if not isinstance(interventions, Mapping) or not all(
        isinstance(values, Mapping) and all(value in (0, 1) for value in values.values())
        for values in interventions.values()
    ):
        raise ModelError(
            f"interventions must map labels to node values, as in {{'MUT': {{'TP53': 0}}}}, "
            f"not {interventions!r}"
        )
    keys = match_label_subset(labels, list(interventions), "interventions")
    fixed_values = [{} if key is None else dict(interventions[key]) for key in keys]
    if graph is None or all(node in graph.nodes for values in fixed_values for node in values):
        return fixed_values
    nodes = list(graph.nodes)
    fixed_values = [
        dict(zip(resolve_names(values, nodes), values.values(), strict=True)) for values in fixed_values
    ]
    require_valid_names((node for values in fixed_values for node in values), list(map(str, nodes)))
    return fixed_values


def _compare_classes(
    graph: nx.DiGraph | Network | None, first: dict[Any, int], second: dict[Any, int]
) -> tuple[dict[Any, float], dict[Any, float]]:
    """Return the sign of each regulator's change, and the signed support of each target's.

    In a graph, a regulator that a class does not fix lies between 0 and 1.
    """
    changes = {node: np.sign(second.get(node, 0.5) - first.get(node, 0.5)) for node in first | second}
    regulators = {node: float(sign) for node, sign in changes.items() if sign}
    targets: dict[Any, float] = defaultdict(float)
    if isinstance(graph, Network) and regulators:
        differences = _compute_marginals(graph.fix(second)) - _compute_marginals(graph.fix(first))
        targets |= differences[differences.abs() > _MIN_MARGINAL_DIFFERENCE].to_dict()
    elif graph is not None:
        for regulator, sign in regulators.items():
            for target, support in _find_targets(graph, regulator, set(changes)).items():
                targets[target] += sign * support
    return regulators, {gene: support for gene, support in targets.items() if gene not in changes}


@functools.lru_cache(16)
def _compute_marginals(network: Network) -> pd.Series:
    """Cached, because cross-validation refits with the same networks."""
    return steady_state(network, random_state=0).marginals()


def _find_targets(graph: nx.DiGraph, regulator: Any, fixed_nodes: set[Any]) -> dict[Any, float]:
    """Return each target's sign times its reference count.

    A pathway also has indirect targets. Each has the sign of its shortest paths and, as no reference
    supports the whole path, at most half the support of its predecessors.
    """
    targets: dict[Any, float] = {}
    frontier, visited = {regulator: 1.0}, set(fixed_nodes)
    while frontier:
        successors: dict[Any, float] = defaultdict(float)
        for source, target, attributes in graph.out_edges(frontier, data=True):
            if (sign := attributes.get("sign")) not in (1, -1, 0):
                raise ModelError(
                    f"the edge from {source} to {target} needs a sign of 1, -1 or 0, not {sign!r}"
                )
            if target not in visited:
                support = _get_reference_count(attributes) if source == regulator else 0.5
                successors[target] += sign * support * min(max(frontier[source], -1), 1)
        targets |= successors
        visited |= successors.keys()
        frontier = successors if len(graph) <= MAX_PATHWAY_NODES else {}
    return targets


def _get_reference_count(attributes: Mapping[str, Any]) -> float:
    references = attributes.get("references")
    try:
        return 1.0 if references is None or pd.isna(references) else max(float(references), 1.0)
    except TypeError, ValueError:
        raise ModelError(f"an edge's references must be a count, not {references!r}") from None


def _align_signature(
    signature: Signature | None, labels: Sequence[Any], columns: Sequence[Hashable]
) -> np.ndarray:
    """Return the effect sizes by class and column, with 0 where the signature has none."""
    effects = np.zeros((len(labels), len(columns)))
    if signature is None:
        return effects
    if isinstance(signature, pd.DataFrame):
        keys = match_label_subset(labels, list(signature.columns), "signature")
        table = signature.reindex(columns=keys)
    elif len(labels) == 2:
        table = pd.Series(signature).to_frame("second").reindex(columns=["first", "second"])
    else:
        raise ModelError(f"with {len(labels)} classes, signature must be a DataFrame with a column per label")
    try:
        table = table.astype(float).replace([np.inf, -np.inf], np.nan)
    except (TypeError, ValueError) as error:
        raise ModelError(f"signature must hold numbers: {error}") from None
    if table.index.has_duplicates:
        table = table.groupby(level=0).mean()
    if not (matches := find_columns(table.index, columns)):
        raise ModelError(f"no gene of the signature ({format_names(table.index, 5)}) is a column of X")
    effects[:, list(matches.values())] = table.loc[list(matches)].fillna(0).to_numpy().T
    return effects
