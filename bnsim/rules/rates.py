"""Rules that specify a node's up and down rates as formulas, as in MaBoSS."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bnsim.rules.expression import (
    Expression,
    Op,
    build_conjunction,
    build_disjunction,
    build_truth_table,
    evaluate,
    expand_operators,
    find_operators,
    list_node_names,
    negate_expression,
    rewrite_expression,
    walk_expression,
)
from bnsim.rules.signs import compute_regulator_signs
from bnsim.rules.syntax import MAX_NESTING, format_expression
from bnsim.rules.types import LogicRule, ParameterValues, Rule, Term, TransitionRates, build_boolean_rule
from bnsim.utils.errors import ModelError, format_names

MAX_CONDITIONS = 12
"""The maximum number of distinct Boolean conditions in the arithmetic of one node's rates."""

_MAX_INLINED_SIZE = 1_000_000
_BOOLEAN_OPERATORS = ("not", "and", "or", "xor")
_DEFAULT_RATES = {
    "rate_up": Op("if", (Op("@", (), "logic"), True, False)),
    "rate_down": Op("if", (Op("@", (), "logic"), False, True)),
}


@dataclass(frozen=True)
class RateRule(Rule):
    """A MaBoSS node, whose attributes `rate_up` and `rate_down` are its transition rates.

    Attributes
    ----------
    node : str
        The name of the node.
    formulas : tuple of (str, Expression)
        The name and formula of each attribute. `@name` references an attribute, and `$name` a parameter.
    """

    node: str
    formulas: tuple[tuple[str, Expression], ...]
    _terms_cache: list[Any] = field(default_factory=lambda: [None], init=False, repr=False, compare=False)
    """A one-entry cache of (parameter values, terms), which all mutants of a model share."""
    is_boolean = True

    def __post_init__(self) -> None:
        self._rates  # noqa: B018 - Validates the attribute references.

    @cached_property
    def _rates(self) -> Op:
        """The pair of `rate_up` and `rate_down`, with every `@` reference inlined."""
        attributes = dict(self.formulas)
        formulas = (
            _DEFAULT_RATES if "logic" in attributes else dict.fromkeys(_DEFAULT_RATES, False)
        ) | attributes
        size = 0

        def inline_references(subexpression: Expression, depth: int) -> Expression:
            nonlocal size
            size += 1
            if depth > MAX_NESTING or size > _MAX_INLINED_SIZE:
                raise ModelError(f"the formulas of {self.node} refer to themselves, or nest too deeply")
            if not isinstance(subexpression, Op):
                return subexpression
            if subexpression.operator == "text":
                raise ModelError(f"the rates of {self.node} use the text {subexpression.label}")
            if subexpression.operator != "@":
                return subexpression._replace(
                    operands=tuple(
                        [inline_references(operand, depth + 1) for operand in subexpression.operands]
                    )
                )
            if subexpression.label not in formulas:
                raise ModelError(
                    f"{self.node} has no attribute {subexpression.label!r}; "
                    "attribute names are case-sensitive"
                )
            return inline_references(formulas[str(subexpression.label)], depth + 1)

        return Op("pair", tuple(inline_references(formulas[name], -2) for name in _DEFAULT_RATES))

    @cached_property
    def regulators(self) -> tuple[str, ...]:
        return list_node_names(self._rates)

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        references = (op for _, formula in self.formulas for op in find_operators(formula, "$"))
        return tuple(dict.fromkeys(str(reference.label) for reference in references))

    def build_terms(self, values: ParameterValues) -> list[Term]:
        key = tuple(values[name] for name in self.parameters)
        entry = self._terms_cache[0]
        if entry is None or entry[0] != key:
            entry = self._terms_cache[0] = key, self._tabulate_terms(values)
        return entry[1]

    def _tabulate_terms(self, values: ParameterValues) -> list[Term]:
        """Tabulate the rates over their Boolean conditions, or over the regulators if those are fewer."""
        rates = [_fold_constants(rate, values) for rate in self._rates.operands]
        conditions = list(dict.fromkeys(condition for rate in rates for condition in _list_conditions(rate)))
        if len(regulators := list_node_names(*rates)) < len(conditions):
            conditions = list(regulators)
        if len(conditions) > MAX_CONDITIONS:
            raise ModelError(
                f"the rates of {self.node} combine more than the limit of {MAX_CONDITIONS} conditions"
            )
        table = build_truth_table(conditions)
        up, down = (np.broadcast_to(evaluate(rate, table), 1 << len(conditions)) * 1.0 for rate in rates)
        self._clear_unused_rates("rate_up", up, conditions, negate_expression(self.node))
        self._clear_unused_rates("rate_down", down, conditions, self.node)
        cell_rates = list(map(TransitionRates, up.tolist(), down.tolist(), strict=True))
        if len(conditions) <= 1:
            return [Term(conditions[0] if conditions else True, cell_rates[-1], cell_rates[0])]
        return [
            Term(_build_cell_condition(conditions, (up == pair.up) & (down == pair.down)), pair)
            for pair in dict.fromkeys(cell_rates)
        ]

    def _clear_unused_rates(
        self, name: str, rates: np.ndarray, conditions: list[Expression], applicability: Expression
    ) -> None:
        """Set the invalid `rates` to 0, or raise if one occurs in a state where `applicability` is true."""
        invalid_rates = {repr(rate): rate for rate in rates.tolist() if not 0 <= rate < math.inf}
        for rate in invalid_rates.values():
            cells = np.isnan(rates) if math.isnan(rate) else rates == rate
            if _is_satisfiable(
                self.node, build_conjunction([applicability, _build_cell_condition(conditions, cells)])
            ):
                raise ModelError(f"{name} of {self.node} can be {rate:g}, which is not a rate")
            rates[cells] = 0

    def build_synchronous_terms(self, values: ParameterValues) -> list[Term]:
        """Build the terms of the Boolean rule that makes every transition with a nonzero rate."""
        return LogicRule(build_boolean_rule(self.node, self.build_terms(values))).build_terms(values)

    def is_identity(self, node: str, values: ParameterValues) -> bool:
        if set(self.regulators) - {node}:
            return False
        if set(self.parameters) - set(values):
            return dict(self.formulas).get("logic") == node
        return build_boolean_rule(node, self.build_terms(values)) == node

    def __str__(self) -> str:
        return "; ".join(f"{name} = {format_expression(formula)}" for name, formula in self.formulas)


def build_rule(node: str, formulas: Mapping[str, Expression]) -> Rule:
    """Build a `RateRule` from MaBoSS attributes, or a `LogicRule` if the only one is a Boolean `logic`."""
    if list(formulas) == ["logic"] and _is_boolean(formulas["logic"]):
        return LogicRule(formulas["logic"])
    return RateRule(node, tuple(formulas.items()))


def replace_logic(current: Rule, replacement: Rule) -> Rule:
    """Combine the logic of `replacement` with the rates and other attributes of `current`, if it has any.

    A `replacement` that is a `RateRule` is returned unchanged. Raises ModelError if the rates of `current`
    are inseparable from its logic, or if it has rates and `replacement` is random.
    """
    if not isinstance(current, RateRule) or isinstance(replacement, RateRule):
        return replacement
    node, formulas = current.node, dict(current.formulas)
    if not current.regulators and not any(current._rates.operands):  # An input has only zero rates.
        formulas = {name: formula for name, formula in formulas.items() if name not in _DEFAULT_RATES}
    has_rates = not formulas.keys().isdisjoint(_DEFAULT_RATES)
    hint = "pass keep_rates=False to discard the rates"
    if not isinstance(replacement, LogicRule):
        if has_rates:
            raise ModelError(f"{node} has rates, which cannot be combined with a random rule; {hint}")
        return replacement
    if has_rates and not _has_logic_reference(node, formulas):
        if current.regulators:
            raise ModelError(
                f"the rates of {node} read {format_names(current.regulators)} directly, not through @logic, "
                f"so its logic cannot be replaced separately; {hint}"
            )
        logic, (rate_up, rate_down) = Op("@", (), "logic"), current._rates.operands
        formulas["rate_up"] = Op("if", (logic, rate_up, False))
        formulas["rate_down"] = Op("if", (logic, False, rate_down))
    return build_rule(node, formulas | {"logic": expand_operators(replacement.expression, ["xor"])})


def _is_boolean(expression: Expression) -> bool:
    """Whether a formula is a Boolean expression of nodes, with no arithmetic."""
    subexpressions = walk_expression(expression)
    return all(
        subexpression.operator in _BOOLEAN_OPERATORS
        if isinstance(subexpression, Op)
        else type(subexpression) is not float
        for subexpression in subexpressions
    )


def _has_logic_reference(node: str, formulas: dict[str, Expression]) -> bool:
    """Whether a rate depends on the attribute `logic`, directly, indirectly or by default."""
    marker = "@logic"
    return (
        "logic" in formulas
        and marker in RateRule(node, tuple((formulas | {"logic": marker}).items())).regulators
    )


def _is_satisfiable(node: str, condition: Expression) -> bool:
    """Whether a condition is true in the all-zero state, or else is not constant."""
    regulators = list_node_names(condition)
    return bool(
        evaluate(condition, dict.fromkeys(regulators, 0))
        or compute_regulator_signs(node, LogicRule(condition).build_terms({}), regulators)
    )


def _fold_constants(formula: Expression, values: ParameterValues) -> Expression:
    """Substitute the parameter `values`, and evaluate the constant subexpressions."""

    def fold_operator(subexpression: Expression) -> Expression:
        if not isinstance(subexpression, Op):
            return subexpression
        operator, operands, label = subexpression
        if operator == "$":
            return float(values[str(label)])
        is_constant = [not isinstance(operand, Op | str) for operand in operands]
        if all(is_constant):
            return float(evaluate(subexpression, {}))
        if operator == "if" and is_constant[0]:
            return operands[1 if operands[0] else 2]
        if operator in _BOOLEAN_OPERATORS:
            return Op(
                operator,
                tuple(operand if isinstance(operand, Op | str) else bool(operand) for operand in operands),
            )
        return subexpression

    return rewrite_expression(formula, fold_operator)


def _list_conditions(formula: Expression) -> list[Expression]:
    """List the maximal subexpressions that are Boolean expressions of nodes."""
    if not isinstance(formula, Op):
        return [formula] if isinstance(formula, str) else []
    if _is_boolean(formula):
        return [formula]
    return [condition for operand in formula.operands for condition in _list_conditions(operand)]


def _build_cell_condition(conditions: list[Expression], cells: np.ndarray) -> Expression:
    """Build the Shannon expansion that is true in the masked `cells` of the truth table of `conditions`."""
    if cells.all() or not cells.any():
        return bool(cells[0])
    low, high = (_build_cell_condition(conditions[1:], half) for half in np.split(cells, 2))
    if low == high:
        return low
    return build_disjunction(
        [build_conjunction([negate_expression(conditions[0]), low]), build_conjunction([conditions[0], high])]
    )
