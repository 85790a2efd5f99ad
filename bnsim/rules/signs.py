"""The sign of each regulator's effect, computed from a rule's function and not from its syntax."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from bnsim.rules.circuit import compile_terms
from bnsim.rules.types import Term
from bnsim.utils.errors import ModelError, TooLargeError

_MAX_VERTICES = 1_000_000


class _Branch(NamedTuple):
    """An inner vertex: the index of its variable, and its successors for the values 0 and 1."""

    level: int
    low: int
    high: int


type _Vertex = _Branch | float


class _DiagramManager:
    """Reduced, ordered algebraic decision diagrams. A diagram is the index of its root in `vertices`."""

    def __init__(self) -> None:
        self.vertices: list[_Vertex] = []
        self._indices: dict[_Vertex, int] = {}
        self.build_branch: Callable[[int, int, int], int] = functools.cache(self._build_branch)
        self.add_diagrams: Callable[[int, int], int] = functools.cache(self._add_diagrams)
        self.is_less_or_equal: Callable[[int, int], bool] = functools.cache(self._is_less_or_equal)

    def insert_vertex(self, vertex: _Vertex) -> int:
        """Return the canonical index of `vertex`. Raises OverflowError beyond `_MAX_VERTICES`."""
        if isinstance(vertex, _Branch) and vertex.low == vertex.high:
            return vertex.low
        if vertex not in self._indices:
            if len(self.vertices) == _MAX_VERTICES:
                raise OverflowError
            self._indices[vertex] = len(self.vertices)
            self.vertices.append(vertex)
        return self._indices[vertex]

    def _get_top_level(self, *diagrams: int) -> int:
        roots = (self.vertices[diagram] for diagram in diagrams)
        return min(root.level if isinstance(root, _Branch) else sys.maxsize for root in roots)

    def _get_cofactors(self, diagram: int, level: int) -> tuple[int, int]:
        root = self.vertices[diagram]
        if isinstance(root, _Branch) and root.level == level:
            return root.low, root.high
        return diagram, diagram

    def _build_branch(self, level: int, low: int, high: int) -> int:
        """Build the diagram that equals `high` where the variable at `level` is 1, and `low` elsewhere."""
        top_level = min(level, self._get_top_level(low, high))
        low_cofactors, high_cofactors = (
            self._get_cofactors(low, top_level),
            self._get_cofactors(high, top_level),
        )
        if top_level == level:
            return self.insert_vertex(_Branch(level, low_cofactors[0], high_cofactors[1]))
        successors = map(self.build_branch, (level, level), low_cofactors, high_cofactors, strict=True)
        return self.insert_vertex(_Branch(top_level, *successors))

    def _add_diagrams(self, left: int, right: int) -> int:
        left_root, right_root = self.vertices[left], self.vertices[right]
        if isinstance(left_root, float) and isinstance(right_root, float):
            # Round to 13 digits, so that sums that differ only by rounding error share a leaf.
            return self.insert_vertex(float(f"{left_root + right_root:.13g}"))
        level = self._get_top_level(left, right)
        cofactors = self._get_cofactors(left, level), self._get_cofactors(right, level)
        return self.insert_vertex(_Branch(level, *map(self.add_diagrams, *cofactors, strict=True)))

    def _is_less_or_equal(self, left: int, right: int) -> bool:
        """Whether `left` <= `right` for all values of the variables."""
        left_root, right_root = self.vertices[left], self.vertices[right]
        if isinstance(left_root, float) and isinstance(right_root, float):
            return left_root <= right_root
        level = self._get_top_level(left, right)
        cofactors = self._get_cofactors(left, level), self._get_cofactors(right, level)
        return left == right or all(map(self.is_less_or_equal, *cofactors, strict=True))


def list_signed_edges(graph: Any) -> list[tuple[Any, Any, int]]:
    """Validate a user's networkx graph, and list the source, target and sign of each edge."""
    if not hasattr(graph, "is_directed") or not graph.is_directed():
        raise ModelError(f"expected a networkx DiGraph, not a {type(graph).__name__}")
    edges = list(graph.edges(data="sign"))
    for source, target, sign in edges:
        if sign not in (1, -1, 0):
            raise ModelError(f"the edge from {source} to {target} needs a sign of 1, -1 or 0, not {sign!r}")
    return [(source, target, int(sign)) for source, target, sign in edges]


def compute_regulator_signs(node: str, terms: Sequence[Term], regulators: Sequence[str]) -> dict[str, int]:
    """Return +1 for an activator, -1 for an inhibitor and 0 for both. Omit regulators without effect."""
    try:
        signs_by_level = _collect_branch_signs(terms, regulators)
    except OverflowError, RecursionError:
        raise TooLargeError(
            f"cannot compute regulator signs for {node}: its decision diagram exceeds the size or depth limit"
        ) from None
    return {
        regulators[level]: signs.pop() if len(signs) == 1 else 0
        for level, signs in sorted(signs_by_level.items())
    }


def _collect_branch_signs(terms: Sequence[Term], regulators: Sequence[str]) -> dict[int, set[int]]:
    """Collect, by regulator index, the signs of the branches in the diagram of the net rate, up - down."""
    manager = _DiagramManager()
    term_diagrams = []
    for term in terms:
        circuit = compile_terms([[term]], regulators, fixed={})
        test_diagrams = [
            manager.insert_vertex(float(rates.up - rates.down)) for rates in (term.if_false, term.if_true)
        ]
        for level, low, high in circuit.tests[2:].tolist():
            test_diagrams.append(manager.build_branch(level, test_diagrams[low], test_diagrams[high]))
        term_diagrams.append(test_diagrams[circuit.roots[0]])
    signs_by_level: dict[int, set[int]] = {}
    reachable = {functools.reduce(manager.add_diagrams, term_diagrams, manager.insert_vertex(0.0))}
    for index in reversed(range(len(manager.vertices))):  # Successors have smaller indices.
        if index in reachable and isinstance(vertex := manager.vertices[index], _Branch):
            level, low, high = vertex
            reachable |= {low, high}
            sign = (
                1 if manager.is_less_or_equal(low, high) else -1 if manager.is_less_or_equal(high, low) else 0
            )
            signs_by_level.setdefault(level, set()).add(sign)
    return signs_by_level
