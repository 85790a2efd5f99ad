"""Rules compiled to arrays, so that one compiled kernel serves every network.

Each condition becomes a branching program: a directed acyclic graph of tests that ends in `FALSE` or `TRUE`.
A test reads one network node, and has a low successor for the value 0 and a high successor for 1. The number
of tests is linear in the size of the rule, not exponential in its regulators. A kernel either follows one
path for one state, or evaluates all tests bit-parallel for hundreds of states.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bnsim.rules.expression import Expression, Op, to_core
from bnsim.rules.types import Term
from bnsim.utils.errors import TooLargeError

FALSE, TRUE = 0, 1
"""The indices of the two terminal tests, which all branching programs share."""

MAX_TESTS = 5_000_000


class Circuit(NamedTuple):
    """The compiled terms of several nodes. A test's successors have smaller indices than the test."""

    tests: np.ndarray
    """int32, shape (tests, 3): the index of the tested node, the low successor and the high successor."""
    roots: np.ndarray
    """Shape (terms,): the first test of each term's condition."""
    rates: np.ndarray
    """float64, shape (terms, 2, 2): `rates[term, condition value, node value]` is the rate of switching."""
    term_starts: np.ndarray
    """Shape (nodes + 1,): node i has the terms in `range(term_starts[i], term_starts[i + 1])`."""

    @property
    def size(self) -> int:
        """The number of nodes."""
        return len(self.term_starts) - 1

    def get_constant_rates(self) -> np.ndarray:
        """Return each node's (up, down) rates where they take at most one nonzero value, and NaN elsewhere.

        A node with several terms always gets NaN.
        """
        constant_rates = np.full((self.size, 2), np.nan)
        single_term_nodes = np.flatnonzero(np.diff(self.term_starts) == 1)
        term_rates = self.rates[self.term_starts[single_term_nodes]]
        min_rates, max_rates = term_rates.min(axis=1), term_rates.max(axis=1)
        is_constant = (min_rates == 0) | (min_rates == max_rates)
        constant_rates[single_term_nodes] = np.where(is_constant, max_rates, np.nan)
        return constant_rates

    def with_rates(self, terms: Iterable[Sequence[Term]]) -> Circuit:
        """Return a copy with the rates of `terms`, whose conditions must equal the compiled ones."""
        rates = [(*term.if_false, *term.if_true) for node_terms in terms for term in node_terms]
        return self._replace(rates=np.array(rates, float).reshape(-1, 2, 2))


def compile_terms(terms: Sequence[Sequence[Term]], nodes: Sequence[str], fixed: Mapping[str, int]) -> Circuit:
    """Compile each node's terms. Tests refer to indices in `nodes`; `fixed` nodes are constant-folded."""
    builder = _ProgramBuilder(nodes, fixed)
    roots = [
        builder.compile_expression(term.condition, FALSE, TRUE) for node_terms in terms for term in node_terms
    ]
    term_starts = np.cumsum([0, *map(len, terms)])
    # Sort by depth, so that consecutive tests have no data dependency and the CPU can pipeline them.
    depths = [0, 0]
    for _, low, high in itertools.islice(builder.tests, 2, None):
        depths.append(1 + max(depths[low], depths[high]))
    order = np.argsort(depths, kind="stable")
    tests = np.array(list(builder.tests), np.int32)[order]
    new_indices = np.argsort(order)
    tests[:, 1:] = new_indices[tests[:, 1:]]
    circuit = Circuit(tests, new_indices[roots], np.empty(0), term_starts)
    return circuit.with_rates(terms)


class _ProgramBuilder:
    """Accumulates tests, and deduplicates them by (node index, low successor, high successor)."""

    def __init__(self, nodes: Sequence[str], fixed: Mapping[str, int]) -> None:
        self.node_indices = {name: index for index, name in enumerate(nodes)}
        self.fixed = fixed
        self.tests = {(0, FALSE, FALSE): FALSE, (0, TRUE, TRUE): TRUE}
        self.test_count_bound = 0

    def compile_expression(self, expression: Expression, low: int, high: int) -> int:
        """Return a test that leads to `high` where `expression` is true, and otherwise to `low`."""
        if low == high:
            return low
        if isinstance(expression, str):
            if expression in self.fixed:
                return high if self.fixed[expression] else low
            return self.tests.setdefault((self.node_indices[expression], low, high), len(self.tests))
        if not isinstance(expression, Op):
            return high if expression else low
        operator, operands, label = to_core(expression)
        if operator == "not":
            return self.compile_expression(operands[0], high, low)
        if operator == "sumgt":
            return self._compile_threshold(operands, int(label), low, high)
        self._reserve_tests(len(operands))
        for operand in reversed(operands):
            if operator == "and":
                high = self.compile_expression(operand, low, high)
            elif operator == "or":
                low = self.compile_expression(operand, low, high)
            else:
                low, high = (
                    self.compile_expression(operand, low, high),
                    self.compile_expression(operand, high, low),
                )
        return high if operator == "and" else low

    def _compile_threshold(self, operands: Sequence[Expression], threshold: int, low: int, high: int) -> int:
        """Return a test that leads to `high` if more than `threshold` operands are true, else to `low`."""
        if not 0 <= threshold < len(operands):
            return high if threshold < 0 else low
        self._reserve_tests(len(operands) * (threshold + 1))
        # successors[k] is the next test if k of the preceding operands are true.
        successors = [low] * (threshold + 1) + [high]
        for operand in reversed(operands):
            successors[:-1] = [
                self.compile_expression(operand, successors[k], successors[k + 1])
                for k in range(threshold + 1)
            ]
        return successors[0]

    def _reserve_tests(self, count: int) -> None:
        self.test_count_bound += count
        if self.test_count_bound > MAX_TESTS:
            raise TooLargeError(f"the rules expand to more than {MAX_TESTS:,} tests")
