"""Validation and conversion of the node names, rules and fixed values that users pass to `Network`."""

from collections.abc import Mapping
from typing import Any

from bnsim.rules.syntax import parse_expression
from bnsim.rules.types import LogicRule, Rule, WeightedRule
from bnsim.utils.errors import ModelError, SourceLocation
from bnsim.utils.validation import validate_probability

_LEVELS = {"0": 0, "1": 1, "0.0": 0, "1.0": 1}


def parse_fixed_values(values: Mapping[str, int] | str) -> dict[str, int]:
    """Return the value, 0 or 1, of each node in a mapping or in text such as "p53=0,RB=1"."""
    pairs: list[Any]
    if isinstance(values, str):
        assignments = (assignment.rpartition("=") for assignment in values.split(","))
        pairs = [(node.strip(), _LEVELS.get(level.strip(), level)) for node, _, level in assignments]
    else:
        pairs = list(values.items() if hasattr(values, "items") else values)
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 and pair[0] for pair in pairs):
        raise ModelError(f"expected nodes fixed at 0 or 1, as in p53=0,RB=1, not {values!r}")
    fixed_values: dict[str, int] = {}
    for node, value in pairs:
        if value not in (0, 1):
            raise ModelError(f"{node} can be fixed to 0 or 1, not to {value!r}")
        if fixed_values.setdefault(node, int(value)) != value:
            raise ModelError(f"{node} cannot be both 0 and 1")
    return fixed_values


def validate_new_node_name(name: object) -> str:
    """Return `name` if rules can reference it, quoted if necessary."""
    if not isinstance(name, str) or not name or not name.isprintable() or '"' in name:
        raise ModelError(f"a node name must be printable text without double quotes, not {name!r}")
    return name


def convert_rules(rules: Mapping[str, object]) -> dict[str, Rule]:
    """Convert each node's rule from any form that `Network.from_rules` accepts."""
    return {validate_new_node_name(node): _convert_rule(node, rule) for node, rule in rules.items()}


def _convert_rule(node: str, rule: object) -> Rule:
    if isinstance(rule, Rule):
        return rule
    location = SourceLocation(f"rule for {node}")
    if rule is None or isinstance(rule, float | Mapping):
        raise location.build_error(
            f"expected text, 0, 1 or a list of (rule, probability) pairs, not {rule!r}"
        )
    if not isinstance(rule, list | tuple):
        return LogicRule(parse_expression(str(rule), location), " ".join(str(rule).strip().splitlines()))
    if not all(isinstance(choice, list | tuple) and len(choice) == 2 for choice in rule):
        raise location.build_error("several rules must be given as (rule, probability) pairs")
    choices = [
        (
            LogicRule(parse_expression(str(text), location)),
            validate_probability(weight, f"a weight of {node}"),
        )
        for text, weight in rule
    ]
    with location.add_error_location():
        return WeightedRule(tuple(choices))
