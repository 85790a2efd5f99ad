"""Signed edge lists as graphs, and CellNOptR's AND gates as rules."""

import re
from collections import defaultdict
from collections.abc import Sequence

lazy import networkx as nx

from bnsim.formats.edge_records import EdgeRecord, parse_records
from bnsim.rules.expression import Expression, build_disjunction, build_state_condition
from bnsim.rules.types import LogicRule
from bnsim.utils.errors import SourceLocation

_GATE_NAME = re.compile(r"and\d+", re.IGNORECASE)
_MAJORITY_RATIO = 3


def parse_edge_model(text: str, source: str) -> tuple[nx.DiGraph, dict[str, LogicRule]]:
    """Return the graph of an edge list, and its rules, which are empty unless it has AND gates.

    A file with gates is a CellNOptR model: a target is the OR of its incoming edges and gates, and a sign
    of -1 negates the source.
    """
    records = parse_records(text, source)
    gates = _find_gates(records, source)
    graph = _build_graph(records, gates, source)
    if not gates:
        return graph, {}
    reactions: dict[str, list[Expression]] = defaultdict(list)
    for record in records:
        if record.target and record.target not in gates:
            inputs = gates.get(record.source, [record])
            reactions[record.target].append(
                build_state_condition(dict.fromkeys((edge.source, edge.sign > 0) for edge in inputs))
            )
    return graph, {
        node: LogicRule(build_disjunction(dict.fromkeys(reactions.get(node, [node])))) for node in graph
    }


def parse_edge_graph(text: str, source: str) -> nx.DiGraph:
    """Parse an edge list as a graph. The inputs of an AND gate are connected to its targets.

    An edge that is listed with both signs has `sign` 0, unless one has three times the references of the
    other. If the file has references, `references` is their count for the edge's sign.
    """
    records = parse_records(text, source)
    return _build_graph(records, _find_gates(records, source), source)


def _find_gates(records: Sequence[EdgeRecord], source: str) -> dict[str, list[EdgeRecord]]:
    """Find the input edges of each CellNOptR gate: `and1`, `and2` and so on, with inputs and targets."""
    gates: dict[str, list[EdgeRecord]] = defaultdict(list)
    for record in records:
        if record.target and _GATE_NAME.fullmatch(record.target):
            gates[record.target].append(record)
    regulators = {record.source for record in records if record.target} if gates else set()
    if regulators.isdisjoint(gates):
        return {}
    for line, regulator, target, sign, _ in records:
        location = SourceLocation(source, line)
        if _GATE_NAME.fullmatch(regulator) and (regulator not in gates or sign != 1 or target in gates):
            raise location.build_error(
                f"the AND gate {regulator} needs inputs, the sign 1, and a node as target"
            )
        if target in gates and target not in regulators:
            raise location.build_error(f"the AND gate {target} has no target")
        if target and not sign:
            raise location.build_error("an edge in a model with AND gates needs the sign 1 or -1")
    return dict(gates)


def _build_graph(
    records: Sequence[EdgeRecord], gates: dict[str, list[EdgeRecord]], source: str
) -> nx.DiGraph:
    graph = nx.DiGraph()
    nodes = dict.fromkeys(node for record in records for node in (record.source, record.target))
    graph.add_nodes_from(node for node in nodes if node and node not in gates)
    records_by_edge: dict[tuple[str, str], list[EdgeRecord]] = defaultdict(list)
    for record in records:
        if record.target and record.target not in gates:
            for edge in gates.get(record.source, [record]):
                records_by_edge[edge.source, record.target].append(edge)
    if not records_by_edge:
        raise SourceLocation(source).build_error("there are no edges")
    graph.add_edges_from((*pair, _merge_records(edges)) for pair, edges in records_by_edge.items())
    return graph


def _merge_records(records: Sequence[EdgeRecord]) -> dict[str, int]:
    """Compute the attributes of an edge from all its records."""
    counts = _count_references(records)
    sign = records[0].sign
    if len(counts) > 1:
        positive, negative = (max(counts[key], 1) if key in counts else 0 for key in (1, -1))
        sign = (positive >= _MAJORITY_RATIO * negative) - (negative >= _MAJORITY_RATIO * positive)
    attributes = {"line": records[-1].line, "sign": sign}
    if records[0].references is not None:
        attributes["references"] = counts.get(sign, 0)
    return attributes


def _count_references(records: Sequence[EdgeRecord]) -> dict[int, int]:
    """Count the distinct references for each sign. A record without any counts as one."""
    identifiers: dict[int, set[str]] = defaultdict(set)
    counts: dict[int, int] = {}
    for _, _, _, sign, references in records:
        if isinstance(references, int):
            count = references
        else:
            identifiers[sign].update(references or ())
            count = max(len(identifiers[sign]), 1)
        counts[sign] = max(counts.get(sign, 0), count)
    return counts
