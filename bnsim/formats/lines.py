"""Parsing helpers for the formats that have one statement on each line."""

import re
from collections.abc import Iterator

from bnsim.rules.syntax import RULE_SYNTAX, Syntax, parse_expression
from bnsim.rules.types import LogicRule
from bnsim.utils.errors import SourceLocation

_CODE = re.compile(r'(?:[^#"]+|"[^"]*"|")*')
_TEMPORAL_OPERATOR = re.compile(r"\[\s*(-\s*\w|\w+\s*=)|\btime(is|gt|lt)\s*\(", re.IGNORECASE)
_QUOTED_NAME = re.compile(r'"[^"]*"')


def iterate_code_lines(text: str, source: str) -> Iterator[tuple[str, SourceLocation]]:
    """Yield each non-empty line and its location, without its comment and trailing separators."""
    for line_number, line in enumerate(text.split("\n"), start=1):
        code = _CODE.match(line)[0].rstrip().rstrip(",; \t")  # type: ignore[index]
        if code:
            yield code, SourceLocation(source, line_number)


def parse_node_name(text: str, location: SourceLocation, syntax: Syntax = RULE_SYNTAX) -> str:
    name = syntax.parse_atom(text) if syntax.token_regex.findall(text) == [text] else None
    if not isinstance(name, str):
        raise location.build_error(f"{text[:60]!r} is not a node name")
    return name


def parse_logic_rule(text: str, location: SourceLocation, syntax: Syntax = RULE_SYNTAX) -> LogicRule:
    """Parse a Boolean rule, and reject BoolNet's temporal operators with a specific error."""
    if "[" in text or "time" in text.lower():  # A fast filter for the regular expressions.
        masked_text = _QUOTED_NAME.sub(lambda match: "_" * len(match[0]), text)
        if match := _TEMPORAL_OPERATOR.search(masked_text):
            raise location.skip_text(text[: match.start()]).build_error(
                "time delays and other temporal operators are not supported"
            )
    return LogicRule(parse_expression(text, location, syntax), text.strip())
