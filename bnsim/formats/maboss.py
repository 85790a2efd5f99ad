"""MaBoSS models: a .bnd file of nodes with their rates, and a .cfg file of parameters and defaults."""

import re
from collections.abc import Sequence
from dataclasses import replace

from bnsim.formats.export import Export
from bnsim.formats.maboss_config import format_config, parse_configs
from bnsim.formats.maboss_syntax import (
    CONFIG_KEYWORDS,
    EMPTY_STATEMENTS,
    MODEL_KEYWORDS,
    NAME,
    Scanner,
    format_formula,
    resolve_boolean_literals,
)
from bnsim.formats.network_fields import NetworkFields
from bnsim.rules.expression import Expression, Op, expand_operators
from bnsim.rules.model_defaults import resolve_initial_distribution
from bnsim.rules.rates import RateRule, build_rule
from bnsim.rules.types import LogicRule, Parameter, Rule, Term
from bnsim.utils.errors import ModelError, SourceLocation, format_names, require_valid_names

_DECLARATION = re.compile(rf"(?i:node)\s++({NAME})\s*+{{|({NAME})\s*+[:,]")
_HEADER = re.compile(r"targets\s*+,\s*+factors\b")
_ATTRIBUTE = re.compile(rf"({NAME})\s*+=")
_END = re.compile(r"}")
_STANDARD_ATTRIBUTES = ("logic", "rate_up", "rate_down")
_BOOLEAN_LITERAL = re.compile(r"\b(?:true|false)\b", re.IGNORECASE)


def parse_maboss(text: str, source: str, configs: Sequence[tuple[str, str]] = ()) -> NetworkFields:
    """Parse the text of a .bnd file, and apply `configs`, which are (text, file name) pairs, in order.

    Without `configs` the parameters are unset. Raises `ModelError` if a file is invalid or ambiguous, or if
    `configs` leave a parameter unset.
    """
    rules, locations = _parse_rules(text, source)
    values, defaults = parse_configs(configs, rules)
    parameters: dict[str, Parameter] = {}
    for node, rule in rules.items():
        with locations[node].add_error_location():
            require_valid_names([name for name in rule.regulators if name not in rules], rules)
            for name in rule.parameters:
                if configs and name not in values:
                    raise ModelError(
                        f"${name} is not set in {format_names(config_name for _, config_name in configs)}; "
                        "to apply several .cfg files, list them in config= (repeat --config in the shell)"
                    )
                parameters.setdefault(
                    name, Parameter(name, node, "a constant in rates", values.get(name), False)
                )
            if configs:
                rule.build_terms(values)  # Validates the rates.
    unused_values = {name: value for name, value in values.items() if name not in parameters}
    return NetworkFields(
        rules=rules, parameters=parameters, defaults=defaults.add_unused_parameters(unused_values)
    )


def _parse_rules(text: str, source: str) -> tuple[dict[str, Rule], dict[str, SourceLocation]]:
    """Parse a .bnd file into each node's rule and source location."""
    scanner = Scanner(text, source)
    attributes: dict[str, dict[str, Expression]] = {}
    locations: dict[str, SourceLocation] = {}
    while not scanner.is_at_end():
        if scanner.accept_pattern(EMPTY_STATEMENTS) or scanner.accept_pattern(_HEADER):
            continue
        location = scanner.location
        block_name, short_name = scanner.expect_pattern(
            _DECLARATION, "'node NAME {' or 'NAME: formula;'"
        ).groups()
        if (node := block_name or short_name) in locations:
            raise location.build_error(f"{node} was already declared on line {locations[node].line}")
        locations[node] = location
        attributes[node] = (
            _parse_attributes(scanner, node) if block_name else {"logic": scanner.read_short_formula()}
        )
    if not attributes:
        raise SourceLocation(source).build_error("there are no nodes")
    has_literals = _BOOLEAN_LITERAL.search(text)
    literal_nodes = list(filter(_BOOLEAN_LITERAL.fullmatch, attributes))
    rules = {}
    for node, formulas in attributes.items():
        for name, formula in formulas.items() if has_literals else ():
            formulas[name] = resolve_boolean_literals(formula, literal_nodes)
        with locations[node].add_error_location():
            rules[node] = build_rule(node, formulas)
    return rules, locations


def _parse_attributes(scanner: Scanner, node: str) -> dict[str, Expression]:
    """Parse a node's block. The last of repeated attributes applies, but no string replaces a formula."""
    formulas: dict[str, Expression] = {}
    formula_names = set()
    while not scanner.accept_pattern(_END):
        if scanner.accept_pattern(EMPTY_STATEMENTS):
            continue
        location = scanner.location
        name = scanner.expect_pattern(_ATTRIBUTE, "'attribute = formula;' or '}'")[1]
        if name != name.lower() and name.lower() in _STANDARD_ATTRIBUTES:
            raise location.build_error(
                f"the attribute {name} of {node} is ambiguous: MaBoSS is case-sensitive, and does not read "
                f"it as {name.lower()}; write {name.lower()}, or choose another name"
            )
        if (string := scanner.read_string_value()) is None:
            formulas[name] = scanner.read_formula()
            formula_names.add(name)
        elif name not in formula_names:
            formulas[name] = string
    return formulas


def format_maboss(export: Export) -> tuple[str, str]:
    """Return the texts of the .bnd and .cfg files.

    Raises `ModelError` if a parameter is unset, or a rate is invalid at the current parameter values.
    """
    network = export.network
    initial_distribution = resolve_initial_distribution(
        network.fixed, network.nodes, network.defaults.initial
    )
    defaults = replace(network.defaults, initial=initial_distribution)
    configured_names = {
        *defaults.internal,
        *(node for distribution in defaults.initial for node in distribution.nodes),
        *(statement.partition(".")[0] for statement in defaults.unused),
    }
    config_keywords = {name.lower() for name in configured_names}.intersection(CONFIG_KEYWORDS)
    identifiers = export.assign_node_identifiers({*MODEL_KEYWORDS, *config_keywords})
    if defaults.update is None:
        export.notes.append("is a MaBoSS model, and so by default asynchronous and unperturbed")
    blocks = []
    for node in network.nodes:
        lines = (
            f"  {name} = {format_formula(formula, identifiers)};\n"
            for name, formula in _build_attributes(export, node)
        )
        blocks.append(f"node {identifiers[node]} {{\n{''.join(lines)}}}\n")
    return "\n".join(blocks), format_config(defaults, network.parameters.values(), identifiers)


def _build_attributes(export: Export, node: str) -> tuple[tuple[str, Expression], ...]:
    """Return the name and formula of each attribute in the block of `node`."""
    network, rule = export.network, export.network.rules[node]
    if node in network.fixed or isinstance(rule, LogicRule):
        return (("logic", expand_operators(export.convert_to_logic_rule(node).expression, ["xor"])),)
    terms = network.build_terms(node)  # Also validates the parameter values.
    if isinstance(rule, RateRule):
        return rule.formulas
    export.record_unsupported_feature("random rules and open cells, which would become rates", node)
    return ("rate_up", _build_rate_formula(terms, 0)), ("rate_down", _build_rate_formula(terms, 1))


def _build_rate_formula(terms: list[Term], direction: int) -> Expression:
    """Sum the conditional rates of `terms`. `direction` is 0 for `rate_up` and 1 for `rate_down`."""
    parts = [
        Op(
            "if",
            (expand_operators(condition, ["xor"]), float(if_true[direction]), float(if_false[direction])),
        )
        for condition, if_true, if_false in terms
    ]
    return Op("+", tuple(parts))
