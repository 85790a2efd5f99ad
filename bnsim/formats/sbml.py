"""Reading SBML-qual, through libSBML."""

import itertools
import operator
import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any
from xml.parsers import expat

import libsbml

from bnsim.formats.network_fields import NetworkFields
from bnsim.formats.partial_rules import build_partial_or_logic_rule
from bnsim.rules.expression import (
    Expression,
    Op,
    build_disjunction,
    build_state_condition,
    list_node_names,
    negate_expression,
)
from bnsim.rules.model_defaults import JointDistribution, ModelDefaults
from bnsim.rules.syntax import MAX_NESTING, format_expression
from bnsim.rules.types import LogicRule, PartialRule, Regulation, Rule, list_partial_rule_parameters
from bnsim.utils.errors import ModelError, SourceLocation

MAX_XML_DEPTH = 2000

SIGNS = {libsbml.INPUT_SIGN_POSITIVE: 1, libsbml.INPUT_SIGN_NEGATIVE: -1, libsbml.INPUT_SIGN_UNKNOWN: 0}
CONNECTIVES = {
    libsbml.AST_LOGICAL_AND: "and",
    libsbml.AST_LOGICAL_OR: "or",
    libsbml.AST_LOGICAL_XOR: "xor",
    libsbml.AST_LOGICAL_NOT: "not",
    libsbml.AST_LOGICAL_IMPLIES: "implies",
}
_COMPARISONS = {
    libsbml.AST_RELATIONAL_EQ: operator.eq,
    libsbml.AST_RELATIONAL_NEQ: operator.ne,
    libsbml.AST_RELATIONAL_GEQ: operator.ge,
    libsbml.AST_RELATIONAL_LEQ: operator.le,
    libsbml.AST_RELATIONAL_GT: operator.gt,
    libsbml.AST_RELATIONAL_LT: operator.lt,
}


def parse_sbml(text: str, source: str) -> NetworkFields:
    """Parse an SBML-qual document.

    libSBML's diagnostics are ignored, because most published files trigger some. This module validates the
    elements that it uses.
    """
    text = '<?xml version="1.0" encoding="UTF-8"?>' + re.sub(r"\A(\s*+)<\?xml[^>]*>", r"\1", text)
    essential_flags = _scan_xml(text, source)
    document = libsbml.readSBMLFromString(text)
    qual = document.getModel() and document.getModel().getPlugin("qual")
    if not qual or not qual.getNumQualitativeSpecies():
        raise SourceLocation(source).build_error(
            "this is not an SBML-qual model: it has no qualitative species"
        )
    nodes_by_id, fixed, initial = _read_species(list(qual.getListOfQualitativeSpecies()), source)
    transition_rules: dict[str, Rule] = {}
    regulations: dict[tuple[str, str], Regulation] = {}
    arities: dict[str | int, int] = {}
    for index, transition in enumerate(qual.getListOfTransitions()):
        with SourceLocation(source, transition.getLine()).add_error_location():
            for output in transition.getListOfOutputs():
                node = _get_node(output, nodes_by_id)
                if output.getTransitionEffect() == libsbml.OUTPUT_TRANSITION_EFFECT_PRODUCTION:
                    raise ModelError(f"{node} is produced as in a Petri net, which is not supported")
                if node in transition_rules:
                    raise ModelError(f"{node} is the output of two transitions")
                expression = _read_function(transition, node, nodes_by_id, essential_flags[index])
                transition_rules[node] = build_partial_or_logic_rule(expression, arities)
                if isinstance(transition_rules[node], PartialRule):
                    declarations = _read_regulations(
                        transition, expression, nodes_by_id, essential_flags[index]
                    )
                    regulations |= {(regulator, node): value for regulator, value in declarations.items()}
    if defined_functions := [
        label for label in arities if document.getModel().getFunctionDefinition(str(label))
    ]:
        raise SourceLocation(source).build_error(
            f"calls of the functionDefinition {defined_functions[0]!r} are not supported"
        )
    if collisions := [node for node in nodes_by_id.values() if arities.get(node) == 0]:
        raise SourceLocation(source).build_error(
            f"{collisions[0]} is both a species and a function without arguments"
        )
    rules = {node: transition_rules.get(node, LogicRule(node)) for node in nodes_by_id.values()}
    return NetworkFields(
        rules=rules,
        fixed=fixed,
        parameters=list_partial_rule_parameters(rules),
        defaults=ModelDefaults(initial=tuple(initial)),
        regulations=regulations,
    )


def _read_species(
    all_species: list[libsbml.QualitativeSpecies], source: str
) -> tuple[dict[str, str], dict[str, int], list[JointDistribution]]:
    """Return the node name of each species id, the fixed values, and the initial distributions.

    Nodes take the species' names if all have distinct ones, and otherwise their ids.
    """
    nodes = [" ".join(species.getName().split()) for species in all_species]
    if len(set(nodes)) < len(nodes) or not all(node and '"' not in node for node in nodes):
        nodes = [species.getId() for species in all_species]
    nodes_by_id: dict[str, str] = {}
    fixed, initial = {}, []
    for species, node in zip(all_species, nodes, strict=True):
        with SourceLocation(source, species.getLine()).add_error_location():
            if not species.getId() or species.getId() in nodes_by_id:
                raise ModelError("a species has a missing or duplicate id")
            nodes_by_id[species.getId()] = node
            if species.isSetMaxLevel():
                _validate_level(species.getMaxLevel(), node)
            if species.isSetInitialLevel():
                level = _validate_level(species.getInitialLevel(), node)
                if species.getConstant():
                    fixed[node] = level
                else:
                    initial.append(JointDistribution.from_marginal(node, float(level)))
    return nodes_by_id, fixed, initial


def _scan_xml(text: str, source: str) -> dict[int, dict[str, bool]]:
    """Check that `text` is well formed, shallow, and free of entities to fetch or expand.

    Returns AEON's `essential` attributes, which libSBML discards, by transition index and species id.
    """
    parser = expat.ParserCreate()
    open_tags: list[str] = []
    essential_flags: dict[int, dict[str, bool]] = defaultdict(dict)
    transition_index = -1

    def raise_error(message: str) -> None:
        raise SourceLocation(source, parser.CurrentLineNumber).build_error(message)

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal transition_index
        open_tags.append(tag.rpartition(":")[2])
        if len(open_tags) > MAX_XML_DEPTH:
            raise_error(f"the XML nests more than {MAX_XML_DEPTH:,} elements deep")
        if len(open_tags) == 4 and open_tags[2:] == ["listOfTransitions", "transition"]:
            transition_index += 1
        elif len(open_tags) == 6 and open_tags[3:] == ["transition", "listOfInputs", "input"]:
            values = {key.rpartition(":")[2]: value for key, value in attributes.items()}
            if "essential" in values:
                species_id = values.get("qualitativeSpecies", "")
                essential_flags[transition_index][species_id] = values["essential"] == "true"

    parser.StartDoctypeDeclHandler = lambda *_: raise_error("a DOCTYPE is not allowed in SBML")
    parser.StartElementHandler = start_element
    parser.EndElementHandler = lambda _: open_tags.pop()
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise SourceLocation(source, error.lineno).build_error(
            f"malformed XML: {expat.ErrorString(error.code)}"
        ) from None
    return essential_flags


def _validate_level(level: int, node: str) -> int:
    if level not in (0, 1):
        raise ModelError(f"{node} has the level {level}; multi-valued species are not supported")
    return level


def _get_node(element: libsbml.Input | libsbml.Output, nodes_by_id: dict[str, str]) -> str:
    if element.getQualitativeSpecies() not in nodes_by_id:
        raise ModelError(f"the species {element.getQualitativeSpecies()!r} is not declared")
    return nodes_by_id[element.getQualitativeSpecies()]


def _read_regulations(
    transition: libsbml.Transition,
    expression: Expression,
    nodes_by_id: dict[str, str],
    essential_flags: dict[str, bool],
) -> dict[str, Regulation]:
    """Return the declaration of each input.

    As in AEON, an input without an `essential` attribute is essential if `expression` uses it.
    """
    regulators = list_node_names(expression)
    return {
        _get_node(element, nodes_by_id): Regulation(
            SIGNS.get(element.getSign(), 0),
            essential_flags.get(
                element.getQualitativeSpecies(), _get_node(element, nodes_by_id) in regulators
            ),
        )
        for element in transition.getListOfInputs()
    }


def _read_function(
    transition: libsbml.Transition, node: str, nodes_by_id: dict[str, str], essential_flags: dict[str, bool]
) -> Expression:
    """Return the Boolean function of `transition` for its output `node`.

    A transition without terms has an unknown function of its inputs, unless `node` is an input node.
    """
    inputs = list(transition.getListOfInputs())
    terms = list(transition.getListOfFunctionTerms())
    if any(
        element.getTransitionEffect() == libsbml.INPUT_TRANSITION_EFFECT_CONSUMPTION for element in inputs
    ):
        raise ModelError(f"the inputs of {node} are consumed as in a Petri net, which is not supported")
    if not terms and not transition.isSetDefaultTerm():
        call = Op("call", tuple(sorted({_get_node(element, nodes_by_id) for element in inputs})), node)
        # A self-loop alone denotes an input node, unless its declaration allows another function.
        identity_signs = [(1, True)] if essential_flags else [(1, True), (0, True)]
        declarations = _read_regulations(transition, call, nodes_by_id, essential_flags)
        is_input = declarations.keys() <= {node} and all(
            value in identity_signs for value in declarations.values()
        )
        return node if is_input else call
    if not transition.isSetDefaultTerm():
        raise ModelError(f"the transition of {node} has no defaultTerm")
    thresholds = {
        element.getId(): element.getThresholdLevel() for element in inputs if element.isSetThresholdLevel()
    }

    def resolve_symbol(symbol: str) -> str | float:
        if symbol not in nodes_by_id and symbol not in thresholds:
            raise ModelError(
                f"the rule for {node} uses {symbol!r}, which is neither a species nor a threshold"
            )
        return nodes_by_id[symbol] if symbol in nodes_by_id else thresholds[symbol]

    default = _validate_level(transition.getDefaultTerm().getResultLevel(), node)
    non_default_terms = [term for term in terms if _validate_level(term.getResultLevel(), node) != default]
    if not all(term.isSetMath() for term in non_default_terms):
        raise ModelError(f"a term of {node} has no readable MathML")
    condition = build_disjunction(
        _convert_mathml(term.getMath(), resolve_symbol, 0) for term in non_default_terms
    )
    return negate_expression(condition) if default else condition


def _convert_mathml(
    ast_node: libsbml.ASTNode, resolve_symbol: Callable[[str], str | float], depth: int
) -> Expression:
    ast_type, child_count = ast_node.getType(), ast_node.getNumChildren()
    if depth > MAX_NESTING:
        raise ModelError(f"the expression nests more than {MAX_NESTING} operators deep")
    if ast_type in _COMPARISONS and child_count == 2:
        sides = [
            _convert_mathml(side, resolve_symbol, depth + 1)
            if _is_application(side)
            else _convert_operand(side, resolve_symbol)
            for side in (ast_node.getChild(0), ast_node.getChild(1))
        ]
        return _convert_comparison(_COMPARISONS[ast_type], sides)
    if ast_type == libsbml.AST_FUNCTION:  # AEON writes an unknown function as a <csymbol>.
        arguments = [
            _convert_mathml(ast_node.getChild(index), resolve_symbol, depth + 1)
            for index in range(child_count)
        ]
        return Op("call", tuple(arguments), ast_node.getName().strip())
    if ast_type not in CONNECTIVES:
        return value if isinstance(value := _convert_operand(ast_node, resolve_symbol), str) else bool(value)
    connective = CONNECTIVES[ast_type]
    if child_count != {"not": 1, "implies": 2}.get(connective, child_count):
        raise ModelError(f"<{connective}> cannot have {child_count} operands")
    operands, stack = [], [ast_node]
    while stack:  # Exporters write an n-ary operator as a deep binary tree.
        part = stack.pop()
        if part is ast_node or (part.getType() == ast_type and connective in ("and", "or", "xor")):
            stack += [part.getChild(index) for index in reversed(range(part.getNumChildren()))]
        else:
            operands.append(_convert_mathml(part, resolve_symbol, depth + 1))
    if connective in ("not", "implies") or len(operands) > 1:
        return Op(connective, tuple(operands))
    return operands[0] if operands else connective == "and"


def _is_application(ast_node: libsbml.ASTNode) -> bool:
    ast_type = ast_node.getType()
    return ast_type in _COMPARISONS or ast_type in CONNECTIVES or ast_type == libsbml.AST_FUNCTION


def _convert_operand(ast_node: libsbml.ASTNode, resolve_symbol: Callable[[str], str | float]) -> str | float:
    """Return the node name or the number that a MathML leaf denotes."""
    if ast_node.getType() == libsbml.AST_NAME:
        return resolve_symbol(ast_node.getName())
    if ast_node.getType() in (libsbml.AST_CONSTANT_TRUE, libsbml.AST_CONSTANT_FALSE):
        return float(ast_node.getType() == libsbml.AST_CONSTANT_TRUE)
    if ast_node.isNumber():
        return ast_node.getValue()
    raise ModelError(f"{libsbml.formulaToL3String(ast_node)[:60]!r} is not supported in a logical rule")


def _convert_comparison(compare: Callable[[float, float], bool], sides: list[Expression]) -> Expression:
    """Express `compare(*sides)` as a Boolean expression. Each side is a number or a Boolean expression."""
    variables = list(dict.fromkeys(side for side in sides if isinstance(side, str | Op)))
    if any(isinstance(side, Op) for side in sides) and all(isinstance(side, str | Op) for side in sides):
        # A truth table would copy both sides, which is exponential in the nesting depth.
        if compare in (operator.eq, operator.ne):
            return Op("iff" if compare is operator.eq else "xor", tuple(sides))
        implication = Op("implies", tuple(sides if compare in (operator.le, operator.gt) else sides[::-1]))
        return implication if compare(0, 0) else negate_expression(implication)
    if variables and (
        multivalued_levels := [side for side in sides if isinstance(side, int | float) and side >= 2]
    ):
        _validate_level(int(min(multivalued_levels[0], 1e9)), format_expression(variables[0]))
    states: list[dict[Any, int]] = [
        dict(zip(variables, levels, strict=True))
        for levels in itertools.product((0, 1), repeat=len(variables))
    ]
    satisfying_states = [state for state in states if compare(*(state.get(side, side) for side in sides))]  # type: ignore[arg-type]
    return len(satisfying_states) == len(states) or build_disjunction(
        build_state_condition(state.items()) for state in satisfying_states
    )
