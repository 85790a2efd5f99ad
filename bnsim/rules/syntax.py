"""Parsing and formatting of expressions. Each dialect is a `Syntax`: a table of its operators.

The parser uses the shunting-yard algorithm. It is iterative because exported models nest parentheses
thousands deep. A generated parser would take longer to read a small model than the solver takes to solve it.
"""

import re
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NoReturn

from bnsim.rules.expression import Expression, Op, find_repeated_argument
from bnsim.utils.errors import ModelError, SourceLocation

MAX_NESTING = 200
"""The maximum depth of an expression tree. A chain of one associative operator counts as one level."""

NAME = r"\w+(?:[-./:']+\w+)*(?:[-+']+(?![-+'\w(!>]))?"
"""The pattern of an unquoted node name, such as p53, 4EBP1, NF-κB, TSC1/2, Ca2+."""

_HINTS = {"=": "; for a value write A or !A", ",": "; give one expression at a time"}
_ASSOCIATIVE_OPERATORS = frozenset({"and", "or", "xor", "+"})
# The precedence of an infix operator lies between the last two.
_BRACKET_PRECEDENCE, _TERNARY_PRECEDENCE, _PREFIX_PRECEDENCE = 0, 1, 100


@dataclass(frozen=True)
class Syntax:
    """An expression dialect. Keywords in its tables are lower case, and match case-insensitively."""

    token_pattern: str
    """A regular expression for names, numbers and operators of several characters."""
    prefix: Mapping[str, str]
    """Each prefix symbol's operator."""
    infix: Mapping[str, tuple[str, int]]
    """Each infix symbol's operator and precedence. `?` opens `condition ? if_true : if_false`."""
    parse_atom: Callable[[str], Expression | None]
    """Converts a token to a leaf, or returns None if it is not an operand."""
    build_call: Callable[[str, tuple[Expression, ...]], Expression] | None = None
    """Builds `name(operands)`, or raises ModelError."""
    is_right_associative: bool = False
    ambiguous_operators: frozenset[str] = field(default_factory=frozenset)
    """Operators that require parentheses when adjacent to a different operator."""

    @cached_property
    def token_regex(self) -> re.Pattern[str]:
        return re.compile(rf"{self.token_pattern}|\S")

    @cached_property
    def classify_token(self) -> Callable[[str], tuple[str | None, Expression | None]]:
        """A cached function from a token to its prefix operator and its leaf, either of which may be None."""
        return lru_cache(4096)(self._classify_token)

    def _classify_token(self, token: str) -> tuple[str | None, Expression | None]:
        keyword = token.lower()
        return self.prefix.get(keyword), None if keyword in self.infix else self.parse_atom(token)


@dataclass(slots=True)
class _PendingOperator:
    """An operator or opening bracket, whose operands start at `first_operand` on the operand stack."""

    operator: str
    precedence: int
    first_operand: int
    token_index: int


@dataclass(slots=True)
class _OperandChain:
    """The operands of one associative operator, in a form that can be extended at either end."""

    operator: str
    operands: deque[Expression]


def _to_expression(item: Expression | _OperandChain) -> Expression:
    return Op(item.operator, tuple(item.operands)) if isinstance(item, _OperandChain) else item


class _Parser:
    """The parser's stacks. `_read_operand` and `_read_operator` return whether an operand must follow."""

    def __init__(self, text: str, syntax: Syntax, location: SourceLocation) -> None:
        self.text, self.syntax, self.location = text, syntax, location
        self.tokens = syntax.token_regex.findall(text)
        self.operands: list[Expression | _OperandChain] = []
        self.depths: list[int] = []  # The tree depth of each of `operands`.
        self.pending = [_PendingOperator("", _BRACKET_PRECEDENCE, 0, 0)]

    def parse(self) -> Expression:
        expects_operand = True
        for token_index, token in enumerate(self.tokens):
            read_token = self._read_operand if expects_operand else self._read_operator
            expects_operand = read_token(token, token_index)
        token_count = len(self.tokens)
        if expects_operand:
            self._raise_syntax_error(
                token_count,
                f"a name is missing after {self.tokens[-1]!r}" if token_count else "the expression is empty",
            )
        opener = self._reduce_to_bracket()
        if len(self.pending) > 1:
            self._raise_syntax_error(
                opener.token_index,
                "this '?' has no ':'" if opener.operator == "?" else "this '(' is never closed",
            )
        return _to_expression(self.operands[0])

    def _read_operand(self, token: str, token_index: int) -> bool:
        pending, top = self.pending, self.pending[-1]
        if token == "(":
            if not (top.operator == "call" and top.token_index == token_index):
                pending.append(_PendingOperator("(", _BRACKET_PRECEDENCE, len(self.operands), token_index))
            return True
        prefix, atom = self.syntax.classify_token(token)
        if prefix:
            pending.append(_PendingOperator(prefix, _PREFIX_PRECEDENCE, len(self.operands), token_index))
        elif atom is None:
            if token == ")" and top.operator == "call" and top.token_index == token_index - 1:
                return self._read_operator(token, token_index)
            self._raise_syntax_error(token_index, f"expected a name, but found {token!r}")
        elif self.syntax.build_call and self.tokens[token_index + 1 : token_index + 2] == ["("]:
            pending.append(_PendingOperator("call", _BRACKET_PRECEDENCE, len(self.operands), token_index + 1))
        else:
            self.operands.append(atom)
            self.depths.append(0)
            return False
        return True

    def _read_operator(self, token: str, token_index: int) -> bool:
        if infix := self.syntax.infix.get(token.lower()):
            self._read_infix(*infix, token_index)
            return True
        opener = self._reduce_to_bracket()
        if token == ")" and opener.operator in ("(", "call"):
            if self.pending.pop().operator == "call":
                self._reduce_operator(opener)
            return False
        if token == ":" and opener.operator == "?":
            self.pending[-1] = _PendingOperator(
                "if", _TERNARY_PRECEDENCE, opener.first_operand, opener.token_index
            )
        elif token != "," or opener.operator != "call":
            if token == ")":
                self._raise_syntax_error(token_index, "this ')' has no matching '('")
            self._raise_syntax_error(
                token_index, f"expected an operator, but found {token!r}{_HINTS.get(token, '')}"
            )
        return True

    def _read_infix(self, operator: str, precedence: int, token_index: int) -> None:
        if self.syntax.ambiguous_operators:
            self._require_parentheses(operator, token_index)
        is_right_associative = operator == "?" or (
            self.syntax.is_right_associative and operator not in _ASSOCIATIVE_OPERATORS
        )
        while self.pending[-1].precedence >= precedence + is_right_associative:
            self._reduce_operator(self.pending.pop())
        if operator == "?":  # It acts as an opening bracket until its ':'.
            precedence = _BRACKET_PRECEDENCE
        self.pending.append(_PendingOperator(operator, precedence, len(self.operands) - 1, token_index))

    def _require_parentheses(self, operator: str, token_index: int) -> None:
        while self.pending[-1].precedence == _PREFIX_PRECEDENCE:
            self._reduce_operator(self.pending.pop())
        previous = self.pending[-1]
        if (
            previous.precedence
            and previous.operator != operator
            and not self.syntax.ambiguous_operators.isdisjoint((operator, previous.operator))
        ):
            symbols = f"{self.tokens[previous.token_index]!r} and {self.tokens[token_index]!r}"
            self._raise_syntax_error(
                token_index, f"add parentheses: tools disagree on which of {symbols} comes first"
            )

    def _reduce_to_bracket(self) -> _PendingOperator:
        while self.pending[-1].precedence:
            self._reduce_operator(self.pending.pop())
        return self.pending[-1]

    def _reduce_operator(self, pending: _PendingOperator) -> None:
        """Replace the operands of `pending` on the operand stack by its result."""
        operator, start = pending.operator, pending.first_operand
        operands, depths = self.operands, self.depths
        if operator in _ASSOCIATIVE_OPERATORS:
            right, right_depth = _to_chain(operator, operands.pop(), depths.pop())
            left, left_depth = _to_chain(operator, operands[-1], depths[-1])
            operands[-1], depths[-1] = _concatenate_chains(left, right), max(left_depth, right_depth)
        else:
            arguments = tuple(map(_to_expression, operands[start:]))
            if operator == "call":
                operands[start:] = [self._build_call(pending.token_index - 1, arguments)]
            else:
                operands[start:] = [Op(operator, arguments)]
            depths[start:] = [max(depths[start:], default=0) + 1]
        if depths[-1] > MAX_NESTING:
            self._raise_syntax_error(
                pending.token_index, f"the expression nests more than {MAX_NESTING} operators deep"
            )

    def _build_call(self, token_index: int, operands: tuple[Expression, ...]) -> Expression:
        assert self.syntax.build_call
        try:
            return self.syntax.build_call(self.tokens[token_index], operands)
        except ModelError as error:
            self._raise_syntax_error(token_index, str(error))

    def _raise_syntax_error(self, token_index: int, cause: str) -> NoReturn:
        offsets = [match.start() for match in self.syntax.token_regex.finditer(self.text)]
        offsets.append(len(self.text.rstrip()))
        raise self.location.skip_text(self.text[: offsets[token_index]]).build_error(cause) from None


def _to_chain(operator: str, operand: Expression | _OperandChain, depth: int) -> tuple[_OperandChain, int]:
    if isinstance(operand, _OperandChain) and operand.operator == operator:
        return operand, depth
    return _OperandChain(operator, deque([_to_expression(operand)])), depth + 1


def _concatenate_chains(left: _OperandChain, right: _OperandChain) -> _OperandChain:
    """Concatenate two chains in place, copying only the shorter one."""
    if len(left.operands) >= len(right.operands):
        left.operands.extend(right.operands)
        return left
    right.operands.extendleft(reversed(left.operands))
    return right


_CONSTANTS = {"0": False, "1": True, "false": False, "true": True}
_is_name = re.compile(NAME).fullmatch


def _parse_rule_atom(token: str) -> Expression | None:
    if token.isidentifier() or _is_name(token):
        return _CONSTANTS.get(token.lower(), token)
    return token[1:-1] if len(token) > 2 else None


def _build_rule_call(name: str, operands: tuple[Expression, ...]) -> Expression:
    """Build a call of one of BoolNet's counting operators."""
    function = name.lower()
    is_counting = function in ("maj", "sumgt", "sumlt", "sumis")
    if is_counting and (repeated := find_repeated_argument(operands)) is not None:
        raise ModelError(
            f"the repeated argument {format_expression(repeated)[:60]} of {name} is ambiguous: BoolNet "
            "discards duplicates, although its manual counts them; remove it, or write the rule with & and |"
        )
    if function in ("all", "any", "maj") and operands:
        operator = {"all": "and", "any": "or"}.get(function, function)
        return Op(operator, operands) if len(operands) > 1 else operands[0]
    if function in ("sumgt", "sumlt", "sumis") and len(operands) > 1:
        *summands, threshold = operands
        if isinstance(threshold, bool) or (
            isinstance(threshold, str) and threshold.isdecimal() and len(threshold) < 10
        ):
            if function == "sumis":
                bounds = [("sumgt", int(threshold) - 1), ("sumlt", int(threshold) + 1)]
                return Op("and", tuple(Op(operator, tuple(summands), bound) for operator, bound in bounds))
            return Op(function, tuple(summands), int(threshold))
        raise ModelError(f"the last argument of {name} must be a non-negative integer")
    raise ModelError(
        f"{name}(...) is not a call of all, any, maj, sumgt, sumlt or sumis; is an operator missing?"
    )


RULE_SYNTAX = Syntax(
    token_pattern=rf'{NAME}|&&|\|\||"[^"\n]+"',
    prefix=dict.fromkeys(["!", "~", "¬", "not"], "not"),
    infix={
        **dict.fromkeys(["&", "&&", "∧", "and"], ("and", 4)),
        **dict.fromkeys(["|", "||", "∨", "or"], ("or", 3)),
        **dict.fromkeys(["^", "xor"], ("xor", 2)),
    },
    parse_atom=_parse_rule_atom,
    build_call=_build_rule_call,
    ambiguous_operators=frozenset({"xor"}),
)
"""The dialect of rules in Python, on the command line, and in .bnet, BoolNet and BooleanNet files."""


def parse_expression(text: str, location: SourceLocation, syntax: Syntax = RULE_SYNTAX) -> Expression:
    """Parse an expression that begins at `location`."""
    return _Parser(text, syntax, location).parse()


def _needs_quotes(name: str) -> bool:
    """Whether `name`, if unquoted, would be parsed as anything other than that name."""
    is_keyword = name.lower() in RULE_SYNTAX.prefix or name.lower() in RULE_SYNTAX.infix
    return (
        is_keyword or RULE_SYNTAX.token_regex.findall(name) != [name] or RULE_SYNTAX.parse_atom(name) != name
    )


_INFIX_SYMBOLS = {"and": "&", "or": "|", "xor": "^", "implies": "=>", "iff": "<=>"}
_PREFIX_SYMBOLS = {"not": "!", "minus": "-", "plus": "+", "$": "$", "@": "@", "text": ""}


def format_expression(expression: Expression, constants: tuple[str, str] = ("0", "1")) -> str:
    """Format an expression fully parenthesized, so that it is independent of a dialect's precedence.

    `constants` are the texts of false and true.
    """

    def format_subexpression(subexpression: Expression, omit_parentheses: bool = False) -> str:
        if isinstance(subexpression, bool):
            return constants[subexpression]
        if isinstance(subexpression, str):
            return f'"{subexpression}"' if _needs_quotes(subexpression) else subexpression
        if not isinstance(subexpression, Op):
            return repr(subexpression).removesuffix(".0")
        operator, operands, label = subexpression
        if operator == "not" and isinstance(operands[0], Op) and operands[0].operator == "not":
            return f"!({format_subexpression(operands[0])})"  # BoolNet cannot parse `!!`.
        if operator in _PREFIX_SYMBOLS:
            return _PREFIX_SYMBOLS[operator] + (format_subexpression(operands[0]) if operands else str(label))
        if operator in ("call", "maj", "sumgt", "sumlt", "log", "exp"):
            arguments = [format_subexpression(operand, omit_parentheses=True) for operand in operands]
            if operator == "call":
                return f"{label}({', '.join(arguments)})" if arguments else str(label)
            return f"{operator}({', '.join(arguments + [str(label)] * (label != ''))})"
        texts = [format_subexpression(operand) for operand in operands]
        text = (
            "{} ? {} : {}".format(*texts)
            if operator == "if"
            else f" {_INFIX_SYMBOLS.get(operator, operator)} ".join(texts)
        )
        return text if omit_parentheses else f"({text})"

    return format_subexpression(expression, omit_parentheses=True)
