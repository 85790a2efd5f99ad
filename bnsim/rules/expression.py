"""Expressions over node names, as immutable trees.

A leaf is a node name, a Boolean constant or, in rate formulas, a number. The Boolean operators are:

- `not`, `and`, `or`, `xor`, and `sumgt` (more than `label` operands are true): the core;
- `implies`, `iff`, `maj` and `sumlt`, which `to_core` rewrites;
- `call`, the unknown function named `label`, which `PartialRule` expands into cells.

Rate formulas add arithmetic, comparisons, `if`, `log` and `exp` (whose optional second operand is the base),
and the leaves `$` (a parameter), `@` (an attribute) and `text` (a string), identified by their `label`.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bnsim.utils.errors import ModelError

MAX_EXPANSION = 1_000_000
"""The maximum number of node references when an operator is expanded into `not`, `and` and `or`."""

_FUNCTIONS: dict[str, Any] = {
    **{"not": np.logical_not, "minus": np.negative, "plus": np.positive},
    "log": lambda value, base=math.e: np.log(value) / np.log(base),
    "exp": lambda value, base=math.e: np.exp(value * np.log(base)),  # As in MaBoSS: exp(0, 0) is NaN.
}
_BINARY_OPERATORS: dict[str, Any] = {
    **{"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor},
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide},
    **{"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal},
    **{"==": np.equal, "!=": np.not_equal},
}


class Op(NamedTuple):
    """An operator applied to operands. `label` is a threshold or a name, if the operator has one."""

    operator: str
    operands: tuple[Expression, ...]
    label: str | int = ""


type Expression = str | bool | float | Op


def negate_expression(operand: Expression) -> Expression:
    if isinstance(operand, bool):
        return not operand
    if isinstance(operand, Op) and operand.operator == "not":
        return operand.operands[0]
    return Op("not", (operand,))


def _build_associative(operator: str, operands: Iterable[Expression], identity: bool) -> Expression:
    """Build a flattened `and` or `or`, with constant operands folded."""
    flattened: list[Expression] = []
    for operand in operands:
        if operand is (not identity):
            return operand
        if isinstance(operand, Op) and operand.operator == operator:
            flattened += operand.operands
        elif operand is not identity:
            flattened.append(operand)
    if len(flattened) > 1:
        return Op(operator, tuple(flattened))
    return flattened[0] if flattened else identity


def build_conjunction(operands: Iterable[Expression]) -> Expression:
    return _build_associative("and", operands, identity=True)


def build_disjunction(operands: Iterable[Expression]) -> Expression:
    return _build_associative("or", operands, identity=False)


def build_state_condition(values: Iterable[tuple[Expression, int]]) -> Expression:
    """Build the condition that each expression equals its paired value, 0 or 1."""
    return build_conjunction(operand if value else negate_expression(operand) for operand, value in values)


def walk_expression(expression: Expression) -> Iterator[Expression]:
    """Yield every subexpression in preorder."""
    stack = [expression]
    while stack:
        yield (subexpression := stack.pop())
        if isinstance(subexpression, Op):
            stack += reversed(subexpression.operands)


def find_operators(expression: Expression, operator: str) -> list[Op]:
    """Find the applications of `operator` in `expression`, in preorder."""
    return [op for op in walk_expression(expression) if isinstance(op, Op) and op.operator == operator]


def list_node_names(*expressions: Expression) -> tuple[str, ...]:
    """List the distinct node names in `expressions`, in order of first occurrence."""
    return tuple(
        dict.fromkeys(
            subexpression
            for expression in expressions
            for subexpression in walk_expression(expression)
            if isinstance(subexpression, str)
        )
    )


def rewrite_expression(expression: Expression, transform: Callable[[Expression], Expression]) -> Expression:
    """Apply `transform` to every subexpression in postorder."""
    if isinstance(expression, Op):
        expression = expression._replace(
            operands=tuple([rewrite_expression(operand, transform) for operand in expression.operands])
        )
    return transform(expression)


def to_core(op: Op) -> Op:
    """Rewrite `implies`, `iff`, `maj` or `sumlt` at the root of `op` with core operators."""
    match op.operator:
        case "implies":
            return Op("or", (negate_expression(op.operands[0]), op.operands[1]))
        case "iff":
            return Op("not", (Op("xor", op.operands),))
        case "maj":
            return Op("sumgt", op.operands, len(op.operands) // 2)
        case "sumlt":
            return Op("not", (Op("sumgt", op.operands, int(op.label) - 1),))
    return op


def find_repeated_argument(arguments: Iterable[Expression]) -> Expression | None:
    """Find the first argument of a counting operator that BoolNet would discard as a duplicate.

    `arguments` are the operands, followed by the threshold if there is one. A threshold of 0 or 1 equals
    that constant. Double negations are ignored in the comparison.
    """
    seen: set[Expression] = set()
    for argument in arguments:
        normalized = rewrite_expression(argument, _cancel_negations)
        if normalized in seen:
            return argument
        seen.add(normalized)
    return None


def _cancel_negations(subexpression: Expression) -> Expression:
    match subexpression:
        case Op("not", (Op("not", (operand,)),)):
            return operand
    return subexpression


def _is_portable(op: Op) -> bool:
    """Whether BoolNet evaluates `op` correctly: it rejects sumgt(..., -1) and miscomputes sumlt(..., 0)."""
    if op.operator in ("sumgt", "sumlt"):
        threshold = int(op.label)
        min_threshold = 1 if op.operator == "sumlt" else 0
        return threshold >= min_threshold and find_repeated_argument([*op.operands, threshold]) is None
    return op.operator != "maj" or find_repeated_argument(op.operands) is None


def expand_operators(expression: Expression, operators: Iterable[str]) -> Expression:
    """Return an equivalent expression that uses only `not`, `and`, `or`, `call` and `operators`."""
    allowed_operators = {"not", "and", "or", "call", *operators}

    def expand_operator(subexpression: Expression) -> Expression:
        if not isinstance(subexpression, Op) or (
            subexpression.operator in allowed_operators and _is_portable(subexpression)
        ):
            return subexpression
        core = to_core(subexpression)
        if core.operator == "not":
            return negate_expression(expand_operator(core.operands[0]))
        if core.operator in allowed_operators and _is_portable(core):
            return core
        operands = core.operands
        if core.operator == "xor":
            _check_expansion_size(subexpression, copy_count=2 * len(operands))
            return _expand_xor(operands)
        min_true_count = max(int(core.label) + 1, 0)
        _check_expansion_size(
            subexpression, copy_count=math.comb(len(operands) - 1, max(min_true_count - 1, 0))
        )
        return build_disjunction(
            build_conjunction(subset) for subset in itertools.combinations(operands, min_true_count)
        )

    return rewrite_expression(expression, expand_operator)


def _expand_xor(operands: tuple[Expression, ...]) -> Expression:
    if len(operands) == 1:
        return operands[0]
    left = _expand_xor(operands[: len(operands) // 2])
    right = _expand_xor(operands[len(operands) // 2 :])
    return build_disjunction(
        [
            build_conjunction([left, negate_expression(right)]),
            build_conjunction([negate_expression(left), right]),
        ]
    )


def _check_expansion_size(op: Op, copy_count: int) -> None:
    if (
        copy_count * sum(isinstance(subexpression, str) for subexpression in walk_expression(op))
        > MAX_EXPANSION
    ):
        raise ModelError(f"expanding '{op.operator}' exceeds the limit of {MAX_EXPANSION:,} terms")


def build_truth_table(variables: Sequence[Expression]) -> dict[Expression, np.ndarray]:
    """Build each variable's 0/1 column. The first variable is the most significant bit of the row index."""
    rows = np.arange(1 << len(variables))
    return {variable: rows >> bit & 1 for bit, variable in enumerate(reversed(variables))}


def evaluate(expression: Expression, values: Mapping[Any, Any]) -> Any:
    """Evaluate to floats. `values` maps names or subexpressions to numbers or arrays; nonzero is true."""
    if not isinstance(expression, Op):
        return np.float64(1) * (values[expression] if isinstance(expression, str) else expression)
    if expression in values:
        return np.float64(1) * values[expression]
    operator, operands, label = to_core(expression)
    arguments = [evaluate(operand, values) for operand in operands]
    with np.errstate(all="ignore"):
        if operator == "sumgt":
            return 1.0 * (sum(argument != 0 for argument in arguments) > int(label))
        if operator == "if":
            return np.where(*arguments)
        if operator in _FUNCTIONS:
            return 1.0 * _FUNCTIONS[operator](*arguments)
        return 1.0 * functools.reduce(_BINARY_OPERATORS[operator], arguments)
