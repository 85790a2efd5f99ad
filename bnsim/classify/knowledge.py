"""Alignment of per-label arguments with the labels and columns of the training data."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bnsim.dynamics.distribution import BaseDistribution
from bnsim.uncertainty.finite import UncertaintyClass
from bnsim.uncertainty.random import RandomClass
from bnsim.utils.errors import ModelError, format_names
from bnsim.utils.meta_estimators import decode_labels, is_encoding_worker, is_fitting_class_pair
from bnsim.utils.names import match_names
from bnsim.utils.validation import validate_distribution

type PerLabel[Value] = Mapping[Any, Value] | Sequence[Value] | np.ndarray
"""One value per class: a mapping by label, or a sequence in the order of the sorted labels."""

type DistributionLike = BaseDistribution | ArrayLike
type KnowledgeLike = UncertaintyClass | RandomClass | DistributionLike | None
type Knowledge = UncertaintyClass | RandomClass | UniformClass
"""The knowledge of one label, after validation and alignment."""


class UniformClass:
    """The uncertainty class whose only member is the uniform distribution. It uses O(1) memory."""

    variance = 0.0

    def __init__(self, bins: int) -> None:
        self.bins = bins
        self.squared_norm = 1 / bins

    @property
    def mean(self) -> np.ndarray:
        return np.broadcast_to(1 / self.bins, self.bins)

    @property
    def members(self) -> np.ndarray:
        return self.mean[None]


def order_by_label(values: object, labels: Sequence[Any], parameter_name: str) -> list[Any]:
    """Return the entry of a `PerLabel` argument for each of the sorted `labels`."""
    if isinstance(values, Mapping | pd.Series):
        return [values[key] for key in _match_labels(labels, list(values.keys()), parameter_name)]
    if not isinstance(values, list | tuple | np.ndarray) or len(values) != len(labels):
        raise ModelError(
            f"{parameter_name} must have an entry for each of the labels {format_names(map(repr, labels))}"
        )
    return list(values)


def _match_labels(labels: Sequence[Any], keys: list[Any], parameter_name: str) -> list[Any]:
    """Return the key of each label, which a meta-estimator may have encoded."""
    decoded = decode_labels(labels)
    if is_encoding_worker() and set(decoded) != set(keys):
        if decoded != list(range(len(keys))):
            raise ModelError(
                f"{parameter_name} has the labels {format_names(map(repr, keys))}, but a parallel job "
                f"received the codes {format_names(decoded)}; pass entries only for the labels in y, "
                "or set n_jobs=1"
            )
        warnings.warn(
            "a parallel job cannot access the original labels, and assumes that y had "
            f"{format_names(sorted(keys))}",
            stacklevel=2,
        )
        return sorted(keys)
    if set(decoded) <= set(keys):
        return decoded
    matches = match_names(decoded, keys)
    if all(len(indexes) == 1 for indexes in matches):
        return [keys[index] for (index,) in matches]
    if set(labels) == set(keys):
        return list(labels)
    missing = [repr(label) for label, indexes in zip(decoded, matches, strict=True) if len(indexes) != 1]
    raise ModelError(
        f"{parameter_name} has no entry for the label {format_names(missing)}, "
        f"only for {format_names(map(repr, keys))}"
    )


def match_label_subset(labels: Sequence[Any], keys: list[Any], parameter_name: str) -> list[Any]:
    """Return the key of each label, or None for a label without one. Every key must be a label."""
    if keys and is_encoding_worker():
        return _match_labels(labels, keys, parameter_name)
    decoded = decode_labels(labels)
    matches = [keys[indexes[0]] if indexes else None for indexes in match_names(decoded, keys)]
    if (unknown_keys := [key for key in keys if key not in matches]) and not is_fitting_class_pair():
        raise ModelError(
            f"{parameter_name} has the label {format_names(map(repr, unknown_keys))}, "
            f"but y has only {format_names(map(repr, decoded))}"
        )
    return matches


def convert_to_label_dict(argument: object) -> dict[Any, Any] | None:
    """Convert a `PerLabel` argument to a dict by label or position; return None for any other value."""
    if isinstance(argument, Mapping | pd.Series):
        return {label: argument[label] for label in sorted(argument.keys())}
    return dict(enumerate(argument)) if isinstance(argument, list | tuple) else None


def get_knowledge_nodes(knowledge: object) -> tuple[str, ...] | None:
    """Return the node names of the first entry that has any, after checking that all entries agree."""
    node_lists = [
        entry.nodes
        for entry in (convert_to_label_dict(knowledge) or {}).values()
        if isinstance(entry, UncertaintyClass | RandomClass | BaseDistribution) and entry.nodes
    ]
    for nodes in node_lists[1:]:
        if mismatched := set(nodes) ^ set(node_lists[0]):
            raise ModelError(
                "all entries of knowledge must cover the same nodes, but some lack "
                f"{format_names(sorted(mismatched))}"
            )
    return node_lists[0] if node_lists else None


def align_knowledge(knowledge: object, labels: Sequence[Any], bin_count: int) -> list[Knowledge]:
    """Return the knowledge of each label, in one node order.

    None becomes a `UniformClass`, and a distribution becomes a class with one member.
    """
    if knowledge is None:
        return [UniformClass(bin_count)] * len(labels)
    nodes = get_knowledge_nodes(knowledge)
    aligned: list[Knowledge] = []
    for label, entry in zip(labels, order_by_label(knowledge, labels, "knowledge"), strict=True):
        if entry is None:
            aligned.append(UniformClass(bin_count))
            continue
        if isinstance(entry, BaseDistribution):
            entry = UncertaintyClass([entry])
        elif isinstance(entry, list | tuple | np.ndarray):
            entry = UncertaintyClass(np.atleast_2d(entry))
        elif not isinstance(entry, UncertaintyClass | RandomClass):
            raise ModelError(
                f"the knowledge of {label!r} must be an UncertaintyClass, not a {type(entry).__name__}"
            )
        if entry.bins != bin_count:
            raise ModelError(
                f"the knowledge of {label!r} has {entry.bins:,} bins, but the data have {bin_count:,}"
            )
        aligned.append(entry.marginal(nodes) if entry.nodes else entry)
    return aligned


def align_true_distributions(truth: object, labels: Sequence[Any], nodes: Sequence[str] | None) -> np.ndarray:
    """Return the two true distributions as rows.

    Those with node names are marginalized to `nodes`, by default the nodes of the first.
    """
    entries = order_by_label(truth, labels, "truth")
    nodes = nodes or get_knowledge_nodes(entries)
    rows = [
        entry.marginal(nodes or ()).probabilities if isinstance(entry, BaseDistribution) else entry
        for entry in entries
    ]
    first = validate_distribution(rows[0], "the first distribution")
    return np.array([first, validate_distribution(rows[1], "the second distribution", len(first))])
