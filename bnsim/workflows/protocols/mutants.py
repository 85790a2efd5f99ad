"""Parsing, listing and labeling mutants and input conditions."""

import itertools
import math
from collections.abc import Iterable, Mapping

from bnsim.network.arguments import parse_fixed_values
from bnsim.network.network import Network
from bnsim.utils.errors import TooLargeError, require_valid_names

WILD_TYPE = "wild type"
_MAX_SOLVE_COUNT = 1_000_000

type FixedValues = dict[str, int]
"""The constant value of each of some nodes."""

type Assignment = str | Mapping[str, int]
"""Node values as a user writes them: "p53=0,RB=1" or {"p53": 0, "RB": 1}."""

type Assignments = Assignment | Iterable[Assignment]


def format_label(fixed_values: FixedValues) -> str:
    """Return the name of a mutant or a condition in a table."""
    return ",".join(f"{node}={value}" for node, value in fixed_values.items()) or WILD_TYPE


def list_mutants(network: Network, mutants: Assignments) -> list[FixedValues]:
    """List the wild type, and then the "single" or "double" mutants of the free nodes, or `mutants`."""
    if isinstance(mutants, str) and mutants.isalpha():
        require_valid_names([mutants], ("single", "double"), "kind of mutant")
        sizes = (1,) if mutants == "single" else (1, 2)
        check_solve_count(sum(math.comb(len(network.free), size) << size for size in sizes))
        node_sets = (nodes for size in sizes for nodes in itertools.combinations(network.free, size))
        return [{}, *(mutant for nodes in node_sets for mutant in _enumerate_values(nodes))]
    return _remove_duplicates([{}, *_parse_assignments(mutants, network)])


def list_conditions(network: Network, conditions: Assignments | None) -> list[FixedValues]:
    """List `conditions`: one empty condition for None, and every assignment of the inputs for "all"."""
    if conditions is None:
        return [{}]
    if isinstance(conditions, str) and conditions == "all":
        check_solve_count(2 ** len(network.inputs))
        return _enumerate_values(network.inputs)
    return _remove_duplicates(_parse_assignments(conditions, network)) or [{}]


def check_solve_count(solve_count: int) -> None:
    """Raise TooLargeError if a screen would exceed the limit on solves."""
    if solve_count > _MAX_SOLVE_COUNT:
        raise TooLargeError(
            f"the screen would need {solve_count:,} solves, and the limit is {_MAX_SOLVE_COUNT:,}"
        )


def _enumerate_values(nodes: Iterable[str]) -> list[FixedValues]:
    return [dict(pairs) for pairs in itertools.product(*(((node, 0), (node, 1)) for node in nodes))]


def _parse_assignments(assignments: Assignments, network: Network) -> list[FixedValues]:
    if isinstance(assignments, str | Mapping):
        assignments = [assignments]
    return [_parse_assignment(assignment, network) for assignment in assignments]


def _parse_assignment(assignment: Assignment, network: Network) -> FixedValues:
    if isinstance(assignment, str) and assignment.strip().lower() == WILD_TYPE:
        return {}
    fixed_values = parse_fixed_values(assignment)
    require_valid_names(fixed_values, network.nodes)
    return fixed_values


def _remove_duplicates(assignments: list[FixedValues]) -> list[FixedValues]:
    return list({frozenset(values.items()): values for values in assignments}.values())
