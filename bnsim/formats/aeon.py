"""AEON's format: regulations such as `A -> B`, and rules such as `$B: A & f(C)`, which may be partial."""

import re
import warnings
from collections import defaultdict

from bnsim.formats.export import RULE_KEYWORDS, Export, build_identifiers, rename_nodes
from bnsim.formats.lines import iterate_code_lines
from bnsim.formats.network_fields import NetworkFields
from bnsim.formats.partial_rules import build_partial_or_logic_rule, find_sign_conflicts
from bnsim.rules.expression import (
    Expression,
    Op,
    build_conjunction,
    build_disjunction,
    expand_operators,
    rewrite_expression,
)
from bnsim.rules.syntax import Syntax, format_expression, parse_expression
from bnsim.rules.types import (
    LogicRule,
    PartialRule,
    Regulation,
    Rule,
    TableRule,
    list_partial_rule_parameters,
)
from bnsim.utils.errors import SourceLocation

_NAME = r"[\w{}]++"
_REGULATION = re.compile(rf"\s*+({_NAME})\s*+-([>|?])(\??)\s*+({_NAME})")
_RULE = re.compile(rf"\s*+\$\s*+({_NAME})\s*+:")
_SIGNS = {">": 1, "|": -1, "?": 0}
_ARROWS = {sign: arrow for arrow, sign in _SIGNS.items()}
_CONSTANTS = {"true": True, "True": True, "1": True, "false": False, "False": False, "0": False}

_SYNTAX = Syntax(
    token_pattern=rf"{_NAME}|<=>|=>",
    prefix={"!": "not"},
    infix={"^": ("xor", 6), "&": ("and", 5), "|": ("or", 4), "=>": ("implies", 3), "<=>": ("iff", 2)},
    parse_atom=lambda token: _CONSTANTS.get(token, token) if re.fullmatch(_NAME, token) else None,
    build_call=lambda name, operands: Op("call", operands, name),
    is_right_associative=True,
)


def parse_aeon(text: str, source: str) -> NetworkFields:
    """Parse an .aeon file. A variable with regulators and no rule has an unknown function of its name."""
    formulas: dict[str, tuple[Expression, SourceLocation]] = {}
    declarations: dict[str, dict[str, Regulation]] = defaultdict(dict)
    first_locations: dict[str, SourceLocation] = {}
    for line, location in iterate_code_lines(text, source):
        if match := _REGULATION.fullmatch(line):
            regulator, arrow, nonessential_marker, target = match.groups()
            declaration = Regulation(_SIGNS[arrow], not nonessential_marker)
            if declarations[target].setdefault(regulator, declaration) != declaration:
                raise location.build_error(
                    f"the regulation of {target} by {regulator} conflicts with an earlier declaration"
                )
            first_locations.setdefault(target, location)
        elif not (head := _RULE.match(line)):
            raise location.build_error(
                f"expected 'A -> B', 'A -| B', 'A -? B' or '$B: rule', not {line.strip()[:60]!r}"
            )
        elif head[1] in formulas:
            raise location.build_error(f"{head[1]} has another rule on line {formulas[head[1]][1].line}")
        else:
            formulas[head[1]] = (
                parse_expression(line[head.end() :], location.skip_text(head[0]), _SYNTAX),
                location,
            )
    for target in sorted(declarations.keys() - formulas.keys()):
        formulas[target] = Op("call", tuple(sorted(declarations[target])), target), first_locations[target]
    if not formulas:
        raise SourceLocation(source).build_error("there are no regulations or rules")
    variables = {*formulas, *(name for regulators in declarations.values() for name in regulators)}
    arities: dict[str | int, int] = {}
    rules: dict[str, Rule] = {}
    for node, (formula, location) in formulas.items():
        expression = rewrite_expression(
            formula,
            lambda part: Op("call", (), part) if type(part) is str and part not in variables else part,
        )
        with location.add_error_location():
            rules[node] = build_partial_or_logic_rule(expression, arities)
        for regulator in find_sign_conflicts(node, expression, declarations[node]):
            arrow = _ARROWS[declarations[node][regulator].sign]
            message = f"the rule for {node} contradicts the sign of '{regulator} -{arrow} {node}'"
            warnings.warn(str(location.build_error(message)), stacklevel=3)
    rules |= {name: LogicRule(name) for name in sorted(variables - rules.keys())}
    regulations = {
        (regulator, node): declaration
        for node, rule in rules.items()
        if isinstance(rule, PartialRule)
        for regulator, declaration in declarations[node].items()
    }
    return NetworkFields(rules=rules, parameters=list_partial_rule_parameters(rules), regulations=regulations)


def format_aeon(export: Export) -> str:
    """Return the text of an .aeon file: all regulations, then all rules."""
    network = export.network
    export.record_omitted_defaults()
    identifiers = export.assign_node_identifiers(reserved=RULE_KEYWORDS)
    constant_names = build_identifiers(network.open_cells, reserved=set(map(str.lower, identifiers.values())))
    regulation_lines, rule_lines = [], []
    for node, target in identifiers.items():
        formula = _build_formula(export, node, constant_names)
        regulations = export.infer_regulations(node, formula) or {node: Regulation(0, False)}
        for regulator, (sign, is_essential) in regulations.items():
            arrow = f"-{_ARROWS[sign]}{'' if is_essential else '?'}"
            regulation_lines.append(f"{identifiers[regulator]} {arrow} {target}")
        if not (isinstance(formula, Op) and formula.label == node):  # Otherwise the function is implicit.
            expression = rename_nodes(expand_operators(formula, ["xor", "implies", "iff"]), identifiers)
            rule_lines.append(f"${target}: {format_expression(expression, ('false', 'true'))}")
    return "\n".join([*regulation_lines, *rule_lines, ""])


def _build_formula(export: Export, node: str, constant_names: dict[str, str]) -> Expression:
    """Return the formula of `node`, with each open cell as an unknown constant from `constant_names`."""
    network, rule = export.network, export.network.rules[node]
    if node in network.fixed or not isinstance(rule, TableRule | PartialRule):
        return export.convert_to_logic_rule(node).expression
    default = 0.5 if isinstance(rule, TableRule) else None
    if modified_parameters := [name for name in rule.parameters if network.parameters[name].value != default]:
        export.record_unsupported_feature("the values of open cells", *modified_parameters)
    if isinstance(rule, PartialRule):
        return rule.expression
    export.notes.append("stores open cells as unknown constants, which have no default value")
    return build_disjunction(
        [
            rule.on,
            *(build_conjunction([cell, Op("call", (), constant_names[theta])]) for cell, theta in rule.cells),
        ]
    )
