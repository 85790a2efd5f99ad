"""The language that MaBoSS's .bnd and .cfg files share."""

import math
import re
from collections.abc import Collection, Mapping

from bnsim.rules.expression import Expression, Op, rewrite_expression
from bnsim.rules.syntax import Syntax, format_expression, parse_expression
from bnsim.utils.errors import ModelError, SourceLocation

NAME = r"[^\W\d]\w*+"
EMPTY_STATEMENTS = re.compile(r";[\s;]*+")
MODEL_KEYWORDS = ("not", "and", "or", "xor", "node", "single_expression")
"""The words that cannot name a node in a .bnd file."""
CONFIG_KEYWORDS = ("true", "false", "custom_pop_output")
"""The words that can name a node in a .bnd file, but not in a .cfg file."""

_NUMBER = r"(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"
_HEXADECIMAL = r"0x(?:[0-9a-fA-F]++\.?[0-9a-fA-F]*+|\.[0-9a-fA-F]++)p[-+]?[0-9]++"
_STRING = r'"(?:[^"\\]|\\.)*+"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?(?:\*/|(\Z))|^[ \t]*+#[^\n]*", re.DOTALL | re.MULTILINE)
_STRING_VALUE = re.compile(rf"({_STRING})\s*+;")
_UNTIL_SEMICOLON = re.compile(r"([^;{}]*+);")
_SPACE = re.compile(r"\s*")
_OPERAND_END = re.compile(r"[\w.)]")
_BOOLEAN_LITERALS = frozendict(true=True, false=False)


def _parse_atom(token: str) -> Expression | None:
    if re.fullmatch(_NUMBER, token):
        return bool(float(token)) if float(token) in (0, 1) else float(token)
    if re.fullmatch(_HEXADECIMAL, token):
        try:
            return float.fromhex(token)
        except OverflowError:
            return math.inf
    if re.fullmatch(rf"[$@]\s*+{NAME}", token):
        return Op(token[0], (), token[1:].lstrip())
    return token if re.fullmatch(NAME, token) else None


def _build_call(function_name: str, arguments: tuple[Expression, ...]) -> Expression:
    if function_name not in ("log", "exp"):
        raise ModelError(f"unknown function {function_name!r}; MaBoSS has log and exp")
    if len(arguments) not in (1, 2):
        raise ModelError(
            f"{function_name} takes a value and an optional base, not {len(arguments)} arguments"
        )
    return Op(function_name, arguments)


SYNTAX = Syntax(
    token_pattern=rf"{_HEXADECIMAL}|{_NUMBER}|(?:\$|@\s*+)?{NAME}|&&|\|\||[<>=!]=",
    prefix={"!": "not", "not": "not", "-": "minus", "+": "plus"},
    infix={
        **{symbol: (symbol, 8) for symbol in "*/"},
        **{symbol: (symbol, 7) for symbol in "+-"},
        **{symbol: (symbol, 6) for symbol in ("<", ">", "<=", ">=")},
        **{symbol: (symbol, 5) for symbol in ("==", "!=")},
        **dict.fromkeys(["&", "&&", "and"], ("and", 4)),
        **dict.fromkeys(["|", "||", "or"], ("or", 3)),
        **dict.fromkeys(["^", "xor"], ("xor", 2)),
        "?": ("?", 1),
    },
    parse_atom=_parse_atom,
    build_call=_build_call,
)


def resolve_boolean_literals(formula: Expression, nodes: Collection[str] = ()) -> Expression:
    """Replace the names TRUE and FALSE, in any letter case, by constants.

    Declared `nodes` with those names take precedence, as in MaBoSS.
    """
    literals = dict(_BOOLEAN_LITERALS)
    for node in nodes:
        literals.pop(node.lower(), None)
    return rewrite_expression(
        formula, lambda part: literals.get(part.lower(), part) if isinstance(part, str) else part
    )


def format_formula(formula: Expression, identifiers: Mapping[str, str]) -> str:
    """Format `formula` in MaBoSS's syntax. `identifiers` are never quoted, even if one is TRUE."""

    def format_leaf(part: Expression) -> Expression:
        if isinstance(part, str):
            return Op("text", (), identifiers.get(part, part))
        return Op("text", (), "1e999") if part == math.inf else part

    return format_expression(rewrite_expression(formula, format_leaf))


class Scanner:
    """A cursor over the text of a file, with comments masked. `location` is that of the next token."""

    def __init__(self, text: str, source: str) -> None:
        def mask_comment(match: re.Match[str]) -> str:
            if match[2] is not None:
                raise (
                    SourceLocation(source, 1)
                    .skip_text(text[: match.start()])
                    .build_error("this '/*' is never closed")
                )
            return match[1] or re.sub(r"[^\n]", " ", match[0])

        self._text = _COMMENT.sub(mask_comment, text)
        self._position, self.location = 0, SourceLocation(source, 1)
        self.accept_pattern(_SPACE)

    def is_at_end(self) -> bool:
        return self._position == len(self._text)

    def accept_pattern(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Consume `pattern` and any whitespace after it, if it matches at the current position."""
        if match := pattern.match(self._text, self._position):
            self._advance_to(match.end())
        return match

    def _advance_to(self, offset: int) -> None:
        end = _SPACE.match(self._text, offset).end()  # type: ignore[union-attr]
        self._position, self.location = end, self.location.skip_text(self._text[self._position : end])

    def expect_pattern(self, pattern: re.Pattern[str], description: str) -> re.Match[str]:
        """Consume `pattern`, or raise a `ModelError` that says that `description` was expected."""
        if match := self.accept_pattern(pattern):
            return match
        next_text = self._text[self._position : self._position + 40].partition("\n")[0].strip()
        raise self.location.build_error(
            f"expected {description}, but found {repr(next_text) if next_text else 'the end of the file'}"
        )

    def read_to_semicolon(self) -> tuple[str, SourceLocation]:
        """Consume the remainder of the statement, and return its text and start location."""
        location = self.location
        return self.expect_pattern(_UNTIL_SEMICOLON, "a formula that ends in ';'")[1], location

    def read_formula(self) -> Expression:
        return parse_expression(*self.read_to_semicolon(), SYNTAX)

    def read_short_formula(self) -> Expression:
        """Read the formula of `A: formula`, which ends at ';' or where the next declaration starts."""
        end, follows_operand = len(self._text), False
        for match in SYNTAX.token_regex.finditer(self._text, self._position):
            token = match[0].lower()
            is_operator = token in SYNTAX.infix or token in SYNTAX.prefix
            if token == ";" or (follows_operand and token.isidentifier() and not is_operator):
                end = match.start()
                break
            follows_operand = not is_operator and bool(_OPERAND_END.match(token[-1]))
        formula = parse_expression(self._text[self._position : end], self.location, SYNTAX)
        self._advance_to(end)
        return formula

    def read_string_value(self) -> Op | None:
        """Consume a string literal and its semicolon, or return None if there is none."""
        match = self.accept_pattern(_STRING_VALUE)
        return Op("text", (), match[1]) if match else None
