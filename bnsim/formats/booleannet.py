"""The BooleanNet dialect: `X* = A and not B`, and initial values such as `A = B = True`."""

import re
from dataclasses import replace

from bnsim.formats.lines import iterate_code_lines, parse_logic_rule, parse_node_name
from bnsim.formats.network_fields import NetworkFields
from bnsim.rules.expression import Expression
from bnsim.rules.model_defaults import JointDistribution, ModelDefaults
from bnsim.rules.syntax import RULE_SYNTAX
from bnsim.rules.types import LogicRule
from bnsim.utils.errors import SourceLocation

_RULE = re.compile(r"\s*+(?:(\d++)\s*+:)?([^*=]++)\*\s*+=")
_INITIAL_PROBABILITIES = {"true": 1.0, "false": 0.0, "1": 1.0, "0": 0.0, "random": None}
_NAME = re.compile(r"[\w+-][\w+./:'-]*")  # BooleanNet allows + and - anywhere in a name.


def _parse_atom(token: str) -> Expression | None:
    is_standard_token = token.isalnum() or not _NAME.fullmatch(token)
    return RULE_SYNTAX.parse_atom(token) if is_standard_token else token


_SYNTAX = replace(
    RULE_SYNTAX, token_pattern=f"{_NAME.pattern}|{RULE_SYNTAX.token_pattern}", parse_atom=_parse_atom
)


def is_booleannet(text: str) -> bool:
    """Return whether `text` has a rule of the form `X* = ...`."""
    return "*" in text and any(_RULE.match(line) for line, _ in iterate_code_lines(text, ""))


def parse_booleannet(text: str, source: str) -> NetworkFields:
    """Parse a BooleanNet file. A node that has an initial value and no rule is an input."""
    rules: dict[str, tuple[LogicRule, SourceLocation]] = {}
    initial_probabilities: dict[str, float | None] = {}
    ranks = set()
    for line, location in iterate_code_lines(text, source):
        if not (head := _RULE.match(line)):
            *targets, value = (part.strip() for part in line.split("="))
            if not targets or value.lower() not in _INITIAL_PROBABILITIES:
                raise location.build_error("expected a rule such as 'X* = A', or 'X = True', False or Random")
            initial_probabilities |= {
                parse_node_name(target, location, _SYNTAX): _INITIAL_PROBABILITIES[value.lower()]
                for target in targets
            }
            continue
        target = parse_node_name(head[2].strip(), location, _SYNTAX)
        rule = parse_logic_rule(line[head.end() :], location.skip_text(head[0]), _SYNTAX)
        ranks.add(head[1] or "1")
        if len(ranks) > 1:
            raise location.build_error("ranks, which order the updates of nodes, are not supported")
        if "Random" in rule.regulators:
            raise location.build_error(
                "Random within a rule is not supported; write a probabilistic network instead"
            )
        if target in rules:
            raise location.build_error(f"{target} has another rule on line {rules[target][1].line}")
        rules[target] = rule, location
    if not rules:
        raise SourceLocation(source).build_error("there are no rules")
    initial = tuple(
        JointDistribution.from_marginal(node, probability)
        for node, probability in initial_probabilities.items()
        if probability is not None
    )
    inputs = {node: LogicRule(node) for node in initial_probabilities if node not in rules}
    return NetworkFields(
        rules={node: rule for node, (rule, _) in rules.items()} | inputs,
        defaults=ModelDefaults(initial=initial),
    )
