"""Conversions that the writers share, and a record of the features that a format cannot represent."""

import contextlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING

from bnsim.rules.expression import Expression, Op, list_node_names, rewrite_expression, walk_expression
from bnsim.rules.signs import compute_regulator_signs
from bnsim.rules.types import LogicRule, Regulation, build_boolean_rule
from bnsim.utils.errors import ModelError, TooLargeError, format_names

if TYPE_CHECKING:
    from bnsim.network.network import Network

IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
RULE_KEYWORDS = ("true", "false", "not", "and", "or", "xor")
"""The identifiers that `format_expression` quotes, which no other tool can read as names."""


class Export:
    """The state of one conversion of `network` to a file format.

    An unsupported feature changes the model, so it is an error unless the caller passes `lossy=True`.
    `notes` only produce warnings.
    """

    def __init__(self, network: Network) -> None:
        self.network = network
        self.notes: list[str] = []
        self._names_by_unsupported_feature: dict[str, list[str]] = defaultdict(list)

    def record_unsupported_feature(self, feature: str, *names: str) -> None:
        """Record that the format cannot represent `feature` for the nodes or parameters `names`."""
        self._names_by_unsupported_feature[feature] += names

    def record_parameter_substitution(self, parameter_names: Iterable[str]) -> None:
        self.record_unsupported_feature(
            "parameters, which would be replaced by their values", *parameter_names
        )

    def record_omitted_defaults(self, supports_initial_values: bool = False) -> None:
        """Record the effects of writing a format that does not store `network.defaults`."""
        defaults = self.network.defaults
        initialized_nodes = [
            node
            for distribution in defaults.initial
            if not distribution.is_uniform
            for node in distribution.nodes
        ]
        if initialized_nodes and not supports_initial_values:
            self.record_unsupported_feature("the initial distribution", *initialized_nodes)
        if defaults.update == "jump":
            self.record_unsupported_feature("discrete time")
        if defaults.update:
            self.notes.append("does not record the update, perturbation, time horizon or internal nodes")

    def describe_unsupported_features(self) -> list[str]:
        return [
            f"{feature} ({format_names(dict.fromkeys(names))})" if names else feature
            for feature, names in self._names_by_unsupported_feature.items()
        ]

    def convert_to_logic_rule(self, node: str) -> LogicRule:
        """Return the Boolean rule of `node`. Raises `ModelError` if its rule is probabilistic."""
        network, rule = self.network, self.network.rules[node]
        if node in network.fixed:
            self.record_unsupported_feature("fixed nodes, which would get constant rules", node)
            return LogicRule(bool(network.fixed[node]))
        if isinstance(rule, LogicRule):
            return rule
        terms = network.build_terms(node)
        rates = {rate for term in terms for rate in (*term.if_true, *term.if_false)}
        if not rates <= {0, 1}:
            if not rule.is_boolean:
                raise ModelError(f"the rule for {node} is random, which this format cannot express")
            self.record_unsupported_feature("rates", node)
        if rule.parameters:
            self.record_parameter_substitution(rule.parameters)
        return LogicRule(build_boolean_rule(node, terms))

    def infer_regulations(self, node: str, formula: Expression) -> dict[str, Regulation]:
        """Return the sign and essentiality to declare for each regulator in the `formula` of `node`."""
        regulations = dict.fromkeys(list_node_names(formula), Regulation(0, False))
        if any(isinstance(part, Op) and part.operator == "call" for part in walk_expression(formula)):
            return regulations | {
                regulator: regulation
                for (regulator, target), regulation in self.network.regulations.items()
                if target == node
            }
        with contextlib.suppress(TooLargeError):  # An unconstrained regulation is always valid.
            signs = compute_regulator_signs(node, LogicRule(formula).build_terms({}), list(regulations))
            regulations |= {name: Regulation(sign, True) for name, sign in signs.items()}
        return regulations

    def assign_node_identifiers(self, reserved: Collection[str]) -> dict[str, str]:
        """Map each node to an identifier, and record each changed name as unsupported."""
        identifiers = build_identifiers(self.network.nodes, reserved)
        if changes := [f"{node} as {new_name}" for node, new_name in identifiers.items() if node != new_name]:
            self.record_unsupported_feature(f"these names, which would be written {', '.join(changes)}")
        return identifiers


def build_identifiers(names: Iterable[str], reserved: Collection[str] = ()) -> dict[str, str]:
    """Map each name to a distinct ASCII identifier: itself if valid, and never a `reserved` word."""
    identifiers = {
        name: name if IDENTIFIER.fullmatch(name) and name.lower() not in reserved else "" for name in names
    }
    used_identifiers = set(identifiers.values())
    for name in [name for name, identifier in identifiers.items() if not identifier]:
        stem = re.sub(r"\W", "_", _replace_greek_letters(name), flags=re.ASCII)
        if not IDENTIFIER.fullmatch(stem):
            stem = f"_{stem}"
        candidate, number = stem, 1
        while candidate in used_identifiers or candidate.lower() in reserved:
            number += 1
            candidate = f"{stem}_{number}"
        used_identifiers.add(candidate)
        identifiers[name] = candidate
    return identifiers


def _replace_greek_letters(name: str) -> str:
    return re.sub("[α-ω]", lambda letter: unicodedata.name(letter[0]).split()[-1].lower(), name)


def rename_nodes(expression: Expression, new_names: Mapping[str, str]) -> Expression:
    return rewrite_expression(
        expression, lambda part: new_names.get(part, part) if isinstance(part, str) else part
    )
