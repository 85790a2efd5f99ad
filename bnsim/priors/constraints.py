"""A pathway's constraints on the measured genes (Section 3 of Esfahani 2014), for both families of priors."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import networkx as nx
import numpy as np

from bnsim.network.network import Network
from bnsim.rules.expression import build_truth_table, evaluate
from bnsim.rules.signs import list_signed_edges
from bnsim.rules.types import LogicRule

type Pathway = Network | nx.DiGraph
"""A graph's edges have `sign`, and optionally `unless` and `references`. Its nodes may have `fixed`."""

_FULL_SUPPORT_REFERENCES = 3
"""An edge with fewer `references` transmits a proportionally smaller intervention effect."""

_MAX_TABULATED_REGULATORS = 12


class Segment(NamedTuple):
    """A signed edge, which is active while `source` is on and the genes in `unless` are off."""

    source: int
    target: int
    sign: int
    """1 for activation, -1 for repression, and 0 if the effect is unknown or non-monotonic."""
    unless: tuple[int, ...] = ()


@dataclass(frozen=True)
class Constraints:
    """A pathway projected onto the measured genes, which are identified by column index."""

    gene_count: int
    segments: tuple[Segment, ...] = ()
    fixed_values: Mapping[int, int] = field(default_factory=dict)
    """The genes that are knocked out (0) or knocked in (1)."""
    intervention_effects: Mapping[int, float] = field(default_factory=dict)
    """The effect in [-1, 1] of the fixed genes, measured or not, on their nearest measured descendants."""
    reference_counts: Mapping[tuple[int, int], float] = field(default_factory=dict, compare=False)
    """The support of each direct edge, by source and target. A path through unmeasured genes has no entry."""

    @classmethod
    def from_pathway(cls, pathway: Pathway | None, columns: Sequence[Hashable]) -> Self:
        """Project `pathway` onto the genes named in `columns`.

        A path through unmeasured genes becomes one segment. Self-regulation is omitted.
        """
        if pathway is None:
            return cls(len(columns))
        graph = as_graph(pathway)
        column_of = {name: column for column, name in enumerate(columns)}
        fixed_values = {node: int(value) for node, value in graph.nodes(data="fixed") if value is not None}
        successors: dict[Hashable, list[tuple[Hashable, int]]] = defaultdict(list)
        for source, target, sign in list_signed_edges(graph):
            if target not in fixed_values:
                successors[source].append((target, sign))
        segments, reference_counts = [], {}
        effects: dict[int, float] = defaultdict(float)
        for source in (node for node in graph if node in column_of or node in fixed_values):
            for target, sign in _iterate_nearest_measured(source, successors, column_of):
                edge = graph.get_edge_data(source, target) or {}
                references = edge.get("references", _FULL_SUPPORT_REFERENCES)
                if source in fixed_values:
                    support = min(references / _FULL_SUPPORT_REFERENCES, 1)
                    effects[column_of[target]] += sign * (2 * fixed_values[source] - 1) * support
                if source in column_of:
                    unless = edge.get("unless", ())
                    blockers = [unless] if isinstance(unless, str | int) else unless
                    blocker_columns = tuple(column_of[name] for name in blockers if name in column_of)
                    segments.append(Segment(column_of[source], column_of[target], sign, blocker_columns))
                    if edge:
                        reference_counts[column_of[source], column_of[target]] = references
        return cls(
            len(columns),
            tuple(sorted(segments)),
            {column_of[node]: value for node, value in fixed_values.items() if node in column_of},
            {gene: min(max(effect, -1), 1) for gene, effect in effects.items() if effect},
            reference_counts,
        )

    @property
    def regulatory_sets(self) -> dict[int, list[int]]:
        """The targets of each gene that has any."""
        targets = defaultdict(list)
        for segment in self.segments:
            targets[segment.source].append(segment.target)
        return dict(targets)

    def iterate_statements(self) -> Iterator[tuple[dict[int, int], int, int]]:
        """Yield the statements of Table 3.2: a condition, a gene, and its probable value.

        The condition of an activation includes that the target's repressors are off.
        """
        for source, target, sign, unless in self.segments:
            if not sign:
                continue
            inactive_genes = list(unless)
            if sign > 0:
                inactive_genes += [
                    edge.source for edge in self.segments if edge.target == target and edge.sign < 0
                ]
            yield dict.fromkeys(inactive_genes, 0) | {source: 1}, target, int(sign > 0)
        for gene, value in self.fixed_values.items():
            yield {}, gene, value


def as_graph(pathway: Pathway) -> nx.DiGraph:
    """Validate a graph, or convert a network to one.

    If a network's repressor can be overridden only while another gene is on, that gene becomes its `unless`.
    """
    if not isinstance(pathway, Network):
        list_signed_edges(pathway)  # Raises ModelError for an invalid graph.
        return pathway
    graph = pathway.graph()
    for source, target, sign in list_signed_edges(graph):
        rule = pathway.rules[target]
        if sign < 0 and isinstance(rule, LogicRule) and len(rule.regulators) <= _MAX_TABULATED_REGULATORS:
            table = build_truth_table(rule.regulators)
            is_overridden = (evaluate(rule.expression, table) != 0) & (table[source] == 1)
            if is_overridden.any():
                candidates = (name for name in rule.regulators if name not in (source, target))
                blockers = [name for name in candidates if table[name][is_overridden].all()]
                graph[source][target]["unless"] = blockers[:1]
    return graph


def _iterate_nearest_measured(
    source: Hashable,
    successors: Mapping[Hashable, list[tuple[Hashable, int]]],
    measured: Mapping[Hashable, int],
) -> Iterator[tuple[Hashable, int]]:
    """Search breadth-first from `source`, stopping at measured genes.

    Yield each such gene with the sign of its shortest paths, or 0 if their signs differ.
    """
    visited, frontier = {source}, {source: 1}
    while frontier:
        path_signs = defaultdict(set)
        for node, path_sign in frontier.items():
            for target, sign in successors.get(node, ()):
                if target not in visited:
                    path_signs[target].add(path_sign * sign)
        visited |= path_signs.keys()
        reached = {node: signs.pop() if len(signs) == 1 else 0 for node, signs in path_signs.items()}
        yield from ((node, sign) for node, sign in reached.items() if node in measured)
        frontier = {node: sign for node, sign in reached.items() if node not in measured}


def shuffle_pathways(pathways: Sequence[Pathway], generator: np.random.Generator) -> list[nx.DiGraph]:
    """Build a negative control: the same graphs, under one random permutation of all their gene names."""
    graphs = list(map(as_graph, pathways))
    names = list(dict.fromkeys(node for graph in graphs for node in graph))
    new_names = dict(zip(names, (names[index] for index in generator.permutation(len(names))), strict=True))
    return [nx.relabel_nodes(graph, new_names) for graph in graphs]
