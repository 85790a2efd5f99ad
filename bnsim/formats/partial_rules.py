"""Rules that may call unknown functions, as AEON writes them in its own format and in SBML."""

from collections.abc import Iterator, Mapping

from bnsim.rules.expression import Expression, Op, list_node_names, rewrite_expression
from bnsim.rules.signs import compute_regulator_signs
from bnsim.rules.types import LogicRule, PartialRule, Regulation, Rule
from bnsim.utils.errors import ModelError, TooLargeError


def build_partial_or_logic_rule(expression: Expression, arities: dict[str | int, int]) -> Rule:
    """Return a `PartialRule` if `expression` calls an unknown function, and otherwise a `LogicRule`.

    `arities` has the argument count of each unknown function seen so far, and is updated in place. Raises
    `ModelError` if a call disagrees with it, or the calls have too many open cells.
    """
    rule = PartialRule(expression)
    for call in rule.calls:
        if arities.setdefault(call.label, len(call.operands)) != len(call.operands):
            raise ModelError(f"{call.label} has {arities[call.label]} arguments elsewhere")
    return rule if rule.calls else LogicRule(expression)


def find_sign_conflicts(
    node: str, expression: Expression, regulations: Mapping[str, Regulation]
) -> list[str]:
    """List the regulators whose effect in `expression` contradicts their sign in `regulations`.

    The sign of an argument of an unknown function is a constraint, and is not checked. The list is empty
    if the rule is too large to analyze.
    """
    polarities = set(_iterate_polarities(expression, 1))
    candidates = [name for name, (sign, _) in regulations.items() if (name, -sign) in polarities]
    if not candidates:
        return []
    calls = PartialRule(expression).calls
    arguments = list_node_names(*calls)
    rule = LogicRule(rewrite_expression(expression, _replace_call))
    try:
        signs = compute_regulator_signs(node, rule.build_terms({}), rule.regulators)
    except TooLargeError:
        return []
    # An unknown function can disable either direction of a non-monotonic effect.
    return [
        name
        for name in candidates
        if name not in arguments
        and (signs.get(name) == -regulations[name].sign or (signs.get(name) == 0 and not calls))
    ]


def _replace_call(part: Expression) -> Expression:
    """Replace a call with a distinct variable."""
    return repr(part) if isinstance(part, Op) and part.operator == "call" else part


def _iterate_polarities(expression: Expression, polarity: int) -> Iterator[tuple[str, int]]:
    """Yield each name with the signs that its position allows. A `polarity` of 0 stands for both signs."""
    if isinstance(expression, str):
        yield from ((expression, sign) for sign in (1, -1) if polarity in (sign, 0))
    elif isinstance(expression, Op) and expression.operator != "call":
        factor = {"and": 1, "or": 1, "not": -1}.get(expression.operator, 0)
        for operand in expression.operands:
            yield from _iterate_polarities(operand, polarity * factor)
