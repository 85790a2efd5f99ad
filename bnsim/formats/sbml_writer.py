"""Writing SBML-qual, through libSBML."""

import contextlib
from collections.abc import Container, Mapping

import libsbml

from bnsim.formats.export import Export, build_identifiers
from bnsim.formats.sbml import CONNECTIVES, SIGNS
from bnsim.rules.expression import (
    Expression,
    Op,
    build_conjunction,
    build_disjunction,
    expand_operators,
    list_node_names,
    negate_expression,
    rewrite_expression,
)
from bnsim.rules.signs import compute_regulator_signs
from bnsim.rules.types import LogicRule
from bnsim.utils.errors import TooLargeError

_AST_TYPES = {connective: ast_type for ast_type, connective in CONNECTIVES.items()}
_SIGN_CODES = {sign: code for code, sign in SIGNS.items()}


def format_sbml(export: Export) -> str:
    """Return an SBML-qual document.

    Each species has its node's name, and an id derived from it. A fixed node is a constant species.
    """
    network = export.network
    export.record_omitted_defaults(supports_initial_values=True)
    initial_levels = dict(network.fixed)
    for distribution in network.defaults.initial:
        if max(distribution.probabilities) == 1:
            state = distribution.states[distribution.probabilities.index(1)]
            initial_levels = dict(zip(distribution.nodes, state, strict=True)) | initial_levels
        elif not distribution.is_uniform:
            export.record_unsupported_feature("a random initial distribution", *distribution.nodes)
    document = libsbml.SBMLDocument(libsbml.QualPkgNamespaces(3, 1, 1))
    document.setPackageRequired("qual", True)
    model = document.createModel()
    species_ids = build_identifiers(network.nodes, reserved=["default_compartment"])
    _set_attributes(model.createCompartment(), Id="default_compartment", Constant=True)
    qual = model.getPlugin("qual")
    for node in network.nodes:
        species = qual.createQualitativeSpecies()
        _set_attributes(
            species, Id=species_ids[node], Name=node, Compartment="default_compartment", MaxLevel=1
        )
        species.setConstant(node in network.fixed)
        if node in initial_levels:
            species.setInitialLevel(initial_levels[node])
        if node not in network.fixed:
            _fill_transition(qual.createTransition(), export, node, species_ids)
    return libsbml.writeSBMLToString(document)


def _set_attributes(element: libsbml.SBase, **attributes: object) -> None:
    for attribute, value in attributes.items():
        getattr(element, f"set{attribute}")(value)


def _fill_transition(
    transition: libsbml.Transition, export: Export, node: str, species_ids: Mapping[str, str]
) -> None:
    rule = expand_operators(export.convert_to_logic_rule(node).expression, [])  # BoolNet misreads <xor/>.
    signs = dict.fromkeys(list_node_names(rule), 0)
    with contextlib.suppress(TooLargeError):  # An unknown sign is always valid.
        signs = compute_regulator_signs(node, LogicRule(rule).build_terms({}), list(signs))
    if len(signs) < len(list_node_names(rule)):  # AEON rejects a rule that names a regulator without effect.
        rule = _restrict_to_regulators(rule, signs)
    for regulator, sign in signs.items():
        effect = libsbml.INPUT_TRANSITION_EFFECT_NONE
        input_element = transition.createInput()
        _set_attributes(
            input_element,
            QualitativeSpecies=species_ids[regulator],
            TransitionEffect=effect,
            Sign=_SIGN_CODES[sign],
        )
    effect = libsbml.OUTPUT_TRANSITION_EFFECT_ASSIGNMENT_LEVEL
    _set_attributes(transition.createOutput(), QualitativeSpecies=species_ids[node], TransitionEffect=effect)
    transition.createDefaultTerm().setResultLevel(int(rule is True))
    if not isinstance(rule, bool):
        _set_attributes(transition.createFunctionTerm(), ResultLevel=1, Math=_build_mathml(rule, species_ids))


def _restrict_to_regulators(rule: Expression, regulators: Container[str]) -> Expression:
    """Set every other name in a rule of `not`, `and` and `or` to 0, and fold the constants."""

    def fold_constants(part: Expression) -> Expression:
        if not isinstance(part, Op):
            return part if isinstance(part, bool) or part in regulators else False
        if part.operator == "not":
            return negate_expression(part.operands[0])
        return (build_conjunction if part.operator == "and" else build_disjunction)(part.operands)

    return rewrite_expression(rule, fold_constants)


def _build_mathml(expression: Expression, species_ids: Mapping[str, str]) -> libsbml.ASTNode:
    """Convert `expression` to MathML, in which a node is the comparison `id == 1`."""
    if isinstance(expression, Op):
        ast_node = libsbml.ASTNode(_AST_TYPES[expression.operator])
        children = [_build_mathml(operand, species_ids) for operand in expression.operands]
        if ast_node.getType() == children[0].getType() == libsbml.AST_LOGICAL_NOT:
            # BoolNet cannot parse adjacent negations; a unary <and/> makes it insert parentheses.
            children = [_build_mathml(Op("and", expression.operands), species_ids)]
    elif isinstance(expression, str):
        ast_node = libsbml.ASTNode(libsbml.AST_RELATIONAL_EQ)
        children = [libsbml.ASTNode(libsbml.AST_NAME), libsbml.ASTNode(libsbml.AST_INTEGER)]
        children[0].setName(species_ids[expression])
        children[1].setValue(1)
    else:
        return libsbml.ASTNode(libsbml.AST_CONSTANT_TRUE if expression else libsbml.AST_CONSTANT_FALSE)
    for child in children:
        ast_node.addChild(child)
    return ast_node
