"""Parsing and tabulating the conditions and readouts that users write over node names."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from bnsim.dynamics.exact.truth_tables import tabulate_conditions
from bnsim.rules.expression import Expression, build_state_condition, list_node_names
from bnsim.rules.syntax import parse_expression
from bnsim.utils.errors import ModelError, SourceLocation, require_valid_names
from bnsim.utils.parallel import Workers
from bnsim.utils.validation import validate_node_names

type Condition = str | Mapping[str, int]
"""An expression such as "p65 & !IkB", or node values such as {"p65": 1, "IkB": 0}."""


def parse_condition(condition: Condition, valid_names: Iterable[str]) -> Expression:
    """Convert `condition` to an expression. Raises ModelError if it uses a node outside `valid_names`."""
    valid_names = tuple(valid_names)
    if isinstance(condition, str):
        expression = (
            condition
            if condition in valid_names
            else parse_expression(condition, SourceLocation(f"in {condition!r}"))
        )
    elif hasattr(condition, "items") and all(value in (0, 1) for _, value in condition.items()):
        expression = build_state_condition(condition.items())
    else:
        raise ModelError(
            f"a condition must be an expression or a mapping from node names to 0 or 1, got {condition!r}"
        )
    require_valid_names(list_node_names(expression), valid_names)
    return expression


def parse_readouts(readouts: str | Iterable[str], valid_names: Iterable[str]) -> dict[str, Expression]:
    """Map the text of each readout, which is also its column name, to its expression."""
    if isinstance(readouts, Mapping):
        raise ModelError("readouts must be a list of expressions; rename the result's columns afterwards")
    return {text: parse_condition(text, valid_names) for text in validate_node_names(readouts)}


def build_state_mask(condition: Expression, nodes: Sequence[str], fixed: Mapping[str, int]) -> np.ndarray:
    """Return whether `condition` is true in each state of `nodes`, by state index."""
    return tabulate_conditions([condition], nodes[::-1], fixed, Workers()).astype(bool)
