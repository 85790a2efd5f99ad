"""Lines of `target, rule`: .bnet, and BoolNet with its probabilistic networks."""

import itertools
import re
from collections import defaultdict
from typing import NamedTuple

from bnsim.formats.booleannet import is_booleannet, parse_booleannet
from bnsim.formats.export import IDENTIFIER, RULE_KEYWORDS, Export, rename_nodes
from bnsim.formats.lines import iterate_code_lines, parse_logic_rule, parse_node_name
from bnsim.formats.network_fields import NetworkFields
from bnsim.rules.expression import Expression, Op, build_disjunction, evaluate
from bnsim.rules.syntax import format_expression
from bnsim.rules.types import LogicRule, Rule, TableRule, WeightedRule
from bnsim.utils.errors import ModelError, SourceLocation, format_names
from bnsim.utils.files import get_suffix
from bnsim.utils.validation import validate_probability

_HEADER = re.compile(
    r"(targets?|nodes?)\s*[,;\t ]\s*(factors?|functions?|rules?)"
    r"(\s*[,;\t ]\s*probabilit(y|ies))?[\s,;]*",
    re.IGNORECASE,
)
_TARGET = re.compile(r'\s*+("[^"]++"|[^,;\t]*+)(?:\s*+[,;]| *+\t)')
_WEIGHT = re.compile(r"[,;\t] *([-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d+)?)$")
_NAME_IN_RULE = re.compile(r"\b[A-Za-z_]\w*+(?!\()")
_OPERATOR_NAMES = ("all", "any", "maj", "sumgt", "sumlt", "sumis", "timegt", "timelt", "timeis")


class _RuleLine(NamedTuple):
    rule: LogicRule
    weight: float | None
    location: SourceLocation


def parse_boolnet(text: str, source: str) -> NetworkFields:
    """Parse lines of `target, rule` or `target, rule, probability`. Text above the header is a title.

    A node whose only rule is constant is fixed, as in BoolNet, unless `source` is a .bnet file.
    """
    if is_booleannet(text):
        return parse_booleannet(text, source)
    lines = list(iterate_code_lines(text, source))
    header_indexes = [
        index for index, (line, _) in enumerate(lines) if _HEADER.fullmatch(line.replace('"', "").strip())
    ]
    if header_indexes and not any(_is_rule(*line) for line in lines[: header_indexes[0]]):
        lines = lines[header_indexes[0] + 1 :]
    elif header_indexes:
        raise lines[header_indexes[0]][1].build_error(
            "the header must come before the rules; start a title with '#'"
        )
    if not lines:
        raise SourceLocation(source).build_error("there are no rules")
    lines_by_target: dict[str, list[_RuleLine]] = defaultdict(list)
    for line, location in lines:
        target, rule_line = _parse_line(line, location)
        lines_by_target[target].append(rule_line)
    rules = {
        target: _combine_rule_lines(target, rule_lines) for target, rule_lines in lines_by_target.items()
    }
    if get_suffix(source) == ".bnet":
        return NetworkFields(rules=rules)
    fixed = {}
    for node, rule in rules.items():
        if isinstance(rule, LogicRule) and not rule.regulators:
            fixed[node] = int(evaluate(rule.expression, {}))
        for value in (False, True):
            if isinstance(rule, LogicRule) and rule.expression == _build_free_constant(node, value):
                rules[node] = LogicRule(value)
    return NetworkFields(rules=rules, fixed=fixed)


def _build_free_constant(node: str, value: bool) -> Expression:
    """Return `1 | node` or `0 & node`: a constant that BoolNet does not fix, because it names a node."""
    return Op("or" if value else "and", (value, node))


def _is_rule(line: str, location: SourceLocation) -> bool:
    try:
        _parse_line(line, location)
    except ModelError:
        return False
    return True


def _parse_line(line: str, location: SourceLocation) -> tuple[str, _RuleLine]:
    if not (head := _TARGET.match(line)):
        raise location.build_error(f"expected 'target, rule' or 'target* = rule', not {line.strip()[:60]!r}")
    target = parse_node_name(head[1].strip(), location)
    rule_text, weight = line[head.end() :], None
    if (match := _WEIGHT.search(rule_text)) and rule_text[: match.start()].strip():
        rule_text, weight = rule_text[: match.start()], float(match[1])
    return target, _RuleLine(parse_logic_rule(rule_text, location.skip_text(head[0])), weight, location)


def _combine_rule_lines(target: str, lines: list[_RuleLine]) -> Rule:
    """Combine all lines for `target` into one rule, which is weighted if there are several."""
    first_line = lines[0]
    if len(lines) == 1 and first_line.weight in (None, 1):
        return first_line.rule
    choices = []
    for rule, weight, location in lines:
        if weight is None:
            other_location = lines[1].location if location == first_line.location else first_line.location
            raise location.build_error(
                f"{target} has another rule on line {other_location.line}; "
                "keep one, or give each a probability"
            )
        with location.add_error_location():
            choices.append((rule, validate_probability(weight, "the last column")))
    with first_line.location.add_error_location():
        return WeightedRule(tuple(choices))


def format_boolnet(export: Export, is_bnet: bool) -> str:
    """Return the text of a BoolNet file.

    A .bnet file has no counting operators and no fixed nodes. Other files need valid BoolNet names.
    """
    network = export.network
    export.record_omitted_defaults()
    new_names = {}
    if not is_bnet:
        new_names = export.assign_node_identifiers(reserved=(*RULE_KEYWORDS, *_OPERATOR_NAMES))
    elif nonportable_names := [
        node for node in network.nodes if not IDENTIFIER.fullmatch(format_expression(node))
    ]:
        export.notes.append(f"has names that other tools may not read: {format_names(nonportable_names)}")
    rows = []
    for node in network.nodes:
        name = new_names.get(node, node)
        if node in network.fixed and not is_bnet:
            rows.append((name, str(network.fixed[node]), "1.0"))
            continue
        choices = _list_weighted_rules(export, node)
        for rule, weight in choices:
            if any(new_names.get(regulator, regulator) != regulator for regulator in rule.regulators):
                rule = LogicRule(rename_nodes(rule.expression, new_names))
            text = rule.to_portable_text(allow_counting=not is_bnet)
            if not is_bnet and len(choices) == 1 and not _NAME_IN_RULE.search(text):
                value = bool(evaluate(rule.expression, dict.fromkeys(rule.regulators, 0)))
                text = format_expression(_build_free_constant(name, value))
            rows.append((format_expression(name), text, repr(weight)))
    column_count = 3 if len(rows) > len(network.nodes) else 2
    return "".join(
        ", ".join(row[:column_count]) + "\n" for row in [("targets", "factors", "probabilities"), *rows]
    )


def _list_weighted_rules(export: Export, node: str) -> list[tuple[LogicRule, float]]:
    """Express the rule of `node` as Boolean rules and their probabilities."""
    network, rule = export.network, export.network.rules[node]
    if node in network.fixed or not isinstance(rule, WeightedRule | TableRule):
        return [(export.convert_to_logic_rule(node), 1.0)]
    if isinstance(rule, WeightedRule):
        return list(rule.choices)
    export.record_parameter_substitution(rule.parameters)
    cells = [(term.condition, term.if_true.up) for term in network.build_terms(node)]
    # The cells are disjoint, so one uniform variate can be compared with all their probabilities.
    thresholds = sorted({0.0, *(theta for _, theta in cells)})
    return [
        (LogicRule(build_disjunction(cell for cell, theta in cells if theta >= high)), high - low)
        for low, high in itertools.pairwise(thresholds)
    ]
