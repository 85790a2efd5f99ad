"""The rule types. Each reduces to a list of `Term`s, which is the only form that the solvers read."""

import itertools
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple

from bnsim.rules.expression import (
    Expression,
    Op,
    build_conjunction,
    build_disjunction,
    build_state_condition,
    expand_operators,
    find_operators,
    list_node_names,
    negate_expression,
    rewrite_expression,
)
from bnsim.rules.syntax import RULE_SYNTAX, format_expression
from bnsim.utils.errors import ModelError

MAX_OPEN_CELLS = 4096
"""The maximum number of open cells in one rule."""

type ParameterValues = Mapping[str, float]

_UNPORTABLE = re.compile(r"\w\s*+\(|!\s*+!")  # A call, or adjacent negations.


class TransitionRates(NamedTuple):
    """A node's transition rates, `up` (0 to 1) and `down` (1 to 0).

    Under synchronous update they are the probabilities that its next value is 1 and 0.
    """

    up: float = 0.0
    down: float = 0.0


class Term(NamedTuple):
    """One summand of a node's transition rates: `if_true` where `condition` is true, else `if_false`."""

    condition: Expression
    if_true: TransitionRates
    if_false: TransitionRates = TransitionRates()


@dataclass(frozen=True)
class Parameter:
    """A named number in the rules: the probability θ of an open cell, or a rate constant.

    Attributes
    ----------
    name : str
        The key in `Network.parameters`.
    node : str
        The first node whose rule uses the parameter.
    cause : str
        A description of why the parameter exists, such as the statements that conflict.
    value : float or None
        The current value, or None if it is unset.
    is_open_cell : bool
        True for a probability θ, and False for a rate constant.
    """

    name: str
    node: str
    cause: str
    value: float | None = 0.5
    is_open_cell: bool = True


class Regulation(NamedTuple):
    """The declared constraints on one regulator of an unknown function.

    Attributes
    ----------
    sign : int
        +1 if it can only activate, -1 if it can only inhibit, and 0 if it may do either.
    essential : bool
        Whether it must have an effect in some state.
    """

    sign: int
    essential: bool


class Rule(ABC):
    """The immutable update rule of one node. `str(rule)` is its text.

    Attributes
    ----------
    is_boolean : bool
        Whether a synchronous update is deterministic for all parameter values.
    """

    is_boolean: ClassVar[bool] = False

    @abstractmethod
    def build_terms(self, values: ParameterValues) -> list[Term]:
        """Build the terms whose sum is the node's transition rates.

        Parameters
        ----------
        values : mapping of str to float
            The value of each of `parameters`.

        Returns
        -------
        list of Term
        """

    @property
    @abstractmethod
    def regulators(self) -> tuple[str, ...]:
        """The nodes that the rule references, in order of first occurrence."""

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the parameters that the rule references."""
        return ()

    def build_synchronous_terms(self, values: ParameterValues) -> list[Term]:
        """Build the terms for synchronous update, where `up` and `down` sum to 1 in every state.

        Parameters
        ----------
        values : mapping of str to float
            The value of each of `parameters`.

        Returns
        -------
        list of Term
        """
        return self.build_terms(values)

    def is_identity(self, node: str, values: ParameterValues) -> bool:
        """Test whether the rule only retains the value of its node, which makes that node an input.

        Parameters
        ----------
        node : str
            The node to which the rule belongs.
        values : mapping of str to float
            The values of the parameters that are set.

        Returns
        -------
        bool
        """
        return False


def _build_logic_term(condition: Expression, weight: float = 1.0) -> Term:
    """Build the term that sets a node to the value of `condition` at rate `weight`."""
    return Term(condition, TransitionRates(up=weight), TransitionRates(down=weight))


def build_boolean_rule(node: str, terms: list[Term]) -> Expression:
    """Build the Boolean rule that enables the same asynchronous transitions of `node` as `terms`."""
    if len(terms) == 1:
        condition, if_true, if_false = terms[0]
        if if_true.up and if_false.down and not if_true.down + if_false.up:
            return condition
    cases = [(term.condition, term.if_true) for term in terms]
    cases += [(negate_expression(term.condition), term.if_false) for term in terms]
    up_condition = build_disjunction(condition for condition, rates in cases if rates.up)
    down_condition = build_disjunction(condition for condition, rates in cases if rates.down)
    return build_disjunction(
        [
            build_conjunction([negate_expression(node), up_condition]),
            build_conjunction([node, negate_expression(down_condition)]),
        ]
    )


@dataclass(frozen=True)
class LogicRule(Rule):
    """A deterministic Boolean rule.

    Attributes
    ----------
    expression : Expression
        The node's next value.
    text : str
        The source text if it is in the syntax of `Network.from_rules`, and otherwise empty.
    """

    expression: Expression
    text: str = field(default="", compare=False)
    is_boolean = True

    def build_terms(self, values: ParameterValues) -> list[Term]:
        return [_build_logic_term(self.expression)]

    @cached_property
    def regulators(self) -> tuple[str, ...]:
        return list_node_names(self.expression)

    def is_identity(self, node: str, values: ParameterValues) -> bool:
        return self.expression == node

    def __str__(self) -> str:
        return self.text or format_expression(self.expression)

    def to_portable_text(self, allow_counting: bool = False) -> str:
        """Format the rule with only `!`, `&` and `|`, which all Boolean network tools can parse.

        Parameters
        ----------
        allow_counting : bool, default=False
            Whether BoolNet's `maj`, `sumgt` and `sumlt` may also be used.

        Returns
        -------
        str
            The source text if it is already portable, and otherwise an equivalent expression.

        Raises
        ------
        ModelError
            If expanding another operator exceeds the size limit.
        """
        symbols = {"!", "&", "|", "(", ")", "0", "1", *self.regulators}
        tokens = RULE_SYNTAX.token_regex.findall(self.text)
        if tokens and symbols.issuperset(tokens) and not _UNPORTABLE.search(self.text):
            return self.text
        return format_expression(
            expand_operators(self.expression, ["maj", "sumgt", "sumlt"] if allow_counting else [])
        )


@dataclass(frozen=True)
class WeightedRule(Rule):
    """The rule of a probabilistic Boolean network, which samples one Boolean rule at each update.

    Attributes
    ----------
    choices : tuple of (LogicRule, float)
        The Boolean rules and their probabilities, which must sum to 1 within 1e-4.
    """

    choices: tuple[tuple[LogicRule, float], ...]

    def __post_init__(self) -> None:
        total = sum(weight for _, weight in self.choices)
        if abs(total - 1) > 1.000001e-4:
            raise ModelError(f"the probabilities of the rules sum to {total:.6g}, not to 1")

    def build_terms(self, values: ParameterValues) -> list[Term]:
        total = math.fsum(weight for _, weight in self.choices)
        return [_build_logic_term(rule.expression, weight / total) for rule, weight in self.choices if weight]

    @cached_property
    def regulators(self) -> tuple[str, ...]:
        return list_node_names(*(rule.expression for rule, _ in self.choices))

    def __str__(self) -> str:
        return "; ".join(f"{rule} with probability {weight:g}" for rule, weight in self.choices)


@dataclass(frozen=True)
class TableRule(Rule):
    """The truth table that pathway statements define, with open cells.

    Attributes
    ----------
    on, off : Expression
        The conditions under which the next value is 1, and 0.
    cells : tuple of (Expression, str)
        Each open cell's condition, and the name of θ, the probability that the next value is 1 there.
    """

    on: Expression
    off: Expression
    cells: tuple[tuple[Expression, str], ...]

    def build_terms(self, values: ParameterValues) -> list[Term]:
        determined_terms = [Term(self.on, TransitionRates(up=1.0)), Term(self.off, TransitionRates(down=1.0))]
        return determined_terms + [
            Term(cell, TransitionRates(values[theta], 1 - values[theta])) for cell, theta in self.cells
        ]

    @cached_property
    def regulators(self) -> tuple[str, ...]:
        return list_node_names(self.on, self.off, *(cell for cell, _ in self.cells))

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(theta for _, theta in self.cells)

    def __str__(self) -> str:
        return "; ".join(
            [
                format_expression(self.on),
                *(f"{theta} where {format_expression(cell)}" for cell, theta in self.cells),
            ]
        )


def _list_cell_names(function: str, arity: int) -> list[str]:
    """List the parameter names of an unknown function's cells, in truth table order."""
    cells = itertools.product("01", repeat=arity)
    return [f"{function}[{''.join(cell)}]" for cell in cells] if arity else [function]


class _Case(NamedTuple):
    """The rule reduces to `expression` where `condition` is true and the cells have `cell_values`."""

    condition: Expression
    cell_values: dict[str, bool]
    expression: Expression


@dataclass(frozen=True)
class PartialRule(Rule):
    """A Boolean rule that calls unknown functions. Each cell of their truth tables is open.

    Attributes
    ----------
    expression : Expression
        The node's next value, with a `call` operator for each unknown function.
    """

    expression: Expression

    def __post_init__(self) -> None:
        if math.prod(2 ** (len(call.operands) + 1) for call in self.calls) > 2 * MAX_OPEN_CELLS:
            raise ModelError(
                f"the unknown functions leave more than {MAX_OPEN_CELLS:,} cells of one rule open"
            )

    @cached_property
    def calls(self) -> tuple[Op, ...]:
        """The distinct calls of unknown functions."""
        return tuple(dict.fromkeys(find_operators(self.expression, "call")))

    @cached_property
    def _cases(self) -> list[_Case]:
        return list(_expand_calls(_Case(True, {}, self.expression)))

    def build_terms(self, values: ParameterValues) -> list[Term]:
        terms = []
        for condition, cell_values, expression in self._cases:
            weight = math.prod(
                values[cell] if value else 1 - values[cell] for cell, value in cell_values.items()
            )
            outcomes = [
                (expression, TransitionRates(up=weight)),
                (negate_expression(expression), TransitionRates(down=weight)),
            ]
            terms += [
                Term(build_conjunction([condition, outcome]), rates)
                for outcome, rates in outcomes
                if outcome is not False
            ]
        return terms

    @property
    def with_cells_as_nodes(self) -> Expression:
        """The rule as a Boolean expression whose variables are the regulators and the cells' names."""
        return build_disjunction(
            build_conjunction([condition, build_state_condition(cell_values.items()), reduced_expression])
            for condition, cell_values, reduced_expression in self._cases
        )

    @cached_property
    def regulators(self) -> tuple[str, ...]:
        return list_node_names(self.expression)

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        cells = (
            cell for call in self.calls for cell in _list_cell_names(str(call.label), len(call.operands))
        )
        return tuple(dict.fromkeys(cells))

    def __str__(self) -> str:
        return format_expression(self.expression)


def list_partial_rule_parameters(rules: Mapping[str, Rule]) -> dict[str, Parameter]:
    """Return a parameter, with no default value, for each cell of the unknown functions in `rules`."""
    parameters: dict[str, Parameter] = {}
    for node, rule in rules.items():
        for call in rule.calls if isinstance(rule, PartialRule) else ():
            cause = f"a cell of the unknown function {format_expression(call)}"
            for cell in _list_cell_names(str(call.label), len(call.operands)):
                parameters.setdefault(cell, Parameter(cell, node, cause, None))
    return parameters


def _expand_calls(case: _Case) -> Iterator[_Case]:
    """Split `case` on the selected cell and the value of each call, until no call remains."""
    if not (calls := find_operators(case.expression, "call")):
        yield case
        return
    call = calls[-1]  # The last call in preorder has no call among its arguments.
    cells = _list_cell_names(str(call.label), len(call.operands))
    for value in (False, True):
        reduced_expression = _substitute_call(case.expression, call, value)
        for cell, arguments in zip(cells, itertools.product((0, 1), repeat=len(call.operands)), strict=True):
            if case.cell_values.get(cell, value) == value:
                condition = build_conjunction(
                    [case.condition, build_state_condition(zip(call.operands, arguments, strict=True))]
                )
                yield from _expand_calls(
                    _Case(condition, {**case.cell_values, cell: value}, reduced_expression)
                )


def _substitute_call(expression: Expression, call: Op, value: bool) -> Expression:
    return rewrite_expression(
        expression, lambda subexpression: value if subexpression == call else subexpression
    )
