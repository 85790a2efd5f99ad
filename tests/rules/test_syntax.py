import re

import pytest

from bnsim import ModelError
from bnsim.rules.syntax import format_expression, parse_expression
from bnsim.utils.errors import SourceLocation

LOCATION = SourceLocation("rule")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A | not B && C", "A | (!B & C)"),
        ("((A & B) & (C & D))", "A & B & C & D"),
        ("!!A", "!(!A)"),
        ('"and" & "a b" & "IL-2"', '"and" & "a b" & IL-2'),
        ("sumis(A, B, 1)", "sumgt(A, B, 0) & sumlt(A, B, 2)"),
    ],
)
def test_formatted_text_parses_to_the_same_expression(text, expected):
    expression = parse_expression(text, LOCATION)
    assert format_expression(expression) == expected
    assert parse_expression(expected, LOCATION) == expression


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A & B)", "column 6: this ')' has no matching '('"),
        ("A ^ B & C", "column 7: add parentheses"),
        ("sumgt(A, B)", "column 1: the last argument of sumgt must be a non-negative integer"),
        ("!" * 201 + "A", "nests more than 200 operators deep"),
    ],
)
def test_syntax_errors_name_their_cause(text, message):
    with pytest.raises(ModelError, match=re.escape(message)):
        parse_expression(text, LOCATION)
