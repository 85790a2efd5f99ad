"""Conversion of pathway statements to rules (Appendix B of Esfahani 2014, after Knight et al. 2012).

In each cell of a target's truth table, the applicable statements with the most conditions determine the
value. If they conflict, or if none applies, the cell is open and gets a parameter θ.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnsim.rules.expression import (
    Expression,
    build_conjunction,
    build_disjunction,
    build_state_condition,
    negate_expression,
)
from bnsim.rules.syntax import NAME
from bnsim.rules.types import MAX_OPEN_CELLS, LogicRule, Parameter, Rule, TableRule
from bnsim.utils.errors import SourceLocation, format_names

MAX_REGULATORS = 20
"""The maximum number of distinct nodes in the conditions of one target's statements."""

_ARROW = re.compile(r"=+>|-+>|⇒|⟹|→")
_SEPARATOR = re.compile(r",|&+|(?<=\s)and(?=\s)", re.IGNORECASE)
_ASSIGNMENT = re.compile(rf"({NAME})\s*==?\s*(\w+)")
_LEVELS = {"0": 0, "1": 1, "off": 0, "on": 1, "false": 0, "true": 1}


class Statement(NamedTuple):
    """If the current state satisfies `condition`, then `target` has `value` at the next step."""

    condition: dict[str, int]
    target: str
    value: int
    location: SourceLocation

    def __str__(self) -> str:
        return f"{_format_assignments(self.condition)} => {self.target} = {self.value}".lstrip()


def _format_assignments(assignments: dict[str, int]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in assignments.items())


def parse_statements(text: str, source: str) -> tuple[list[str], list[Statement]]:
    """Return the nodes declared on `nodes:` lines, and the statements, split to have one target each."""
    declared_nodes: list[str] = []
    statements: list[Statement] = []
    for line_number, line in enumerate(text.removeprefix("\ufeff").split("\n"), start=1):
        location = SourceLocation(source, line_number)
        for clause in filter(str.strip, line.partition("#")[0].split(";")):
            heading, colon, names_text = clause.partition(":")
            if colon and heading.strip().lower() == "nodes":
                declared_nodes += _parse_names(names_text, location)
                continue
            if len(sides := _ARROW.split(clause)) != 2:
                raise location.build_error(
                    f"expected a statement such as 'A = 1, B = 0 => C = 1', not {clause.strip()!r}"
                )
            condition = _parse_assignments(sides[0], location) if sides[0].strip() else {}
            effects = _parse_assignments(sides[1], location)
            statements += [Statement(condition, target, value, location) for target, value in effects.items()]
    if declared_nodes:
        valid_names = set(declared_nodes)
        for statement in statements:
            if undeclared := [
                name for name in (*statement.condition, statement.target) if name not in valid_names
            ]:
                raise statement.location.build_error(f"{undeclared[0]!r} is not on the 'nodes:' line")
    return declared_nodes, statements


def _parse_names(text: str, location: SourceLocation) -> list[str]:
    names = text.replace(",", " ").split()
    if invalid_names := [name for name in names if not re.fullmatch(NAME, name)]:
        raise location.build_error(f"{invalid_names[0]!r} is not a node name")
    return names


def _parse_assignments(text: str, location: SourceLocation) -> dict[str, int]:
    assignments: dict[str, int] = {}
    for part in map(str.strip, _SEPARATOR.split(text)):
        if not (match := _ASSIGNMENT.fullmatch(part)) or match[2].lower() not in _LEVELS:
            raise location.build_error(f"expected 'NAME = 0' or 'NAME = 1', not {part!r}")
        level = _LEVELS[match[2].lower()]
        if assignments.setdefault(match[1], level) != level:
            raise location.build_error(f"{match[1]} cannot be both 0 and 1")
    return assignments


def resolve_statements(statements: Iterable[Statement]) -> tuple[dict[str, Rule], list[Parameter]]:
    """Return each target's rule, and the parameters of the open cells, numbered alphabetically by target."""
    statements_by_target: dict[str, list[Statement]] = defaultdict(list)
    for statement in statements:
        statements_by_target[statement.target].append(statement)
    rules: dict[str, Rule] = {}
    parameters: list[Parameter] = []
    for target in sorted(statements_by_target, key=str.casefold):
        target_statements = statements_by_target[target]
        cells = []
        for cell, cause in _find_open_cells(target_statements):
            parameters.append(Parameter(f"theta{len(parameters) + 1}", target, cause))
            cells.append((build_state_condition(cell.items()), parameters[-1].name))
        on_set, off_set = (_build_value_condition(target_statements, value) for value in (1, 0))
        rules[target] = TableRule(on_set, off_set, tuple(cells)) if cells else LogicRule(on_set)
    return {target: rules[target] for target in statements_by_target}, parameters


def _build_value_condition(statements: Sequence[Statement], value: int) -> Expression:
    """Build the condition under which one target's `statements` determine that it takes `value`."""
    return build_disjunction(
        _build_unopposed_condition(statement, statements)
        for statement in statements
        if statement.value == value
    )


def _build_unopposed_condition(statement: Statement, statements: Sequence[Statement]) -> Expression:
    """Build the condition that `statement` applies, and no conflicting one that is at least as specific."""
    condition = statement.condition
    # For each conflicting statement, the assignments that it requires in addition to `condition`.
    exceptions = [
        other.condition.items() - condition.items()
        for other in statements
        if other.value != statement.value
        and len(other.condition) >= len(condition)
        and all(condition.get(name, level) == level for name, level in other.condition.items())
    ]
    minimal_exceptions = [
        exception
        for index, exception in enumerate(exceptions)
        if exception not in exceptions[:index] and not any(map(exception.__gt__, exceptions))
    ]
    exclusions = (
        negate_expression(build_state_condition(sorted(exception))) for exception in minimal_exceptions
    )
    return build_conjunction([build_state_condition(condition.items()), *exclusions])


def _find_open_cells(statements: Sequence[Statement]) -> Iterator[tuple[dict[str, int], str]]:
    """Yield the regulator values and the `Parameter.cause` of each open cell of one target."""
    target, location = statements[0].target, statements[0].location
    regulators = sorted({name for statement in statements for name in statement.condition}, key=str.casefold)
    if len(regulators) > MAX_REGULATORS:
        raise location.build_error(
            f"{target} has {len(regulators)} regulators; the limit is {MAX_REGULATORS}"
        )
    # specificity[value, *cell] is the length of the longest applicable condition for `value`, or -1.
    specificity = np.full((2,) + (2,) * len(regulators), -1, np.int8)
    for statement in sorted(statements, key=lambda statement: len(statement.condition)):
        covered_cells = tuple(statement.condition.get(name, slice(None)) for name in regulators)
        specificity[statement.value, *covered_cells] = len(statement.condition)
    is_open = specificity[0] == specificity[1]
    if (open_count := is_open.sum()) > MAX_OPEN_CELLS:
        raise location.build_error(
            f"{open_count:,} cells of {target} are open; the limit is {MAX_OPEN_CELLS:,}"
        )
    for levels in np.argwhere(is_open).tolist():
        cell = dict(zip(regulators, levels, strict=True))
        max_specificity = specificity[0, *levels]
        conflicting_statements = [
            f"'{statement}'"
            for statement in statements
            if len(statement.condition) == max_specificity and statement.condition.items() <= cell.items()
        ]
        # These texts are part of the job hash of version 1 checkpoints.
        cell_text = _format_assignments(cell) or "all times"
        if conflicting_statements:
            yield cell, f"conflict at {cell_text}: {format_names(conflicting_statements)}"
        else:
            yield cell, f"silence at {cell_text}: no statement applies"
