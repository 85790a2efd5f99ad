"""Code common to the two optimal Bayesian classifiers: pathway alignment and the Bayesian error estimate."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bnsim.classify.knowledge import PerLabel, convert_to_label_dict, order_by_label
from bnsim.priors.constraints import Constraints, Pathway, as_graph
from bnsim.utils.errors import ModelError, format_names
from bnsim.utils.estimator_validation import find_columns
from bnsim.utils.validation import validate_probability

type Pathways = Pathway | PerLabel[Pathway | None] | None


class ErrorEstimate(NamedTuple):
    """The Bayesian estimate of a classifier's true error.

    Attributes
    ----------
    mean : float
        The posterior mean.
    low, high : float
        The bounds of the central credible interval.
    """

    mean: float
    low: float
    high: float


def build_error_estimate(mean: float, posterior_draws: np.ndarray, level: float) -> ErrorEstimate:
    tail = (1 - validate_probability(level, "level")) / 2
    return ErrorEstimate(float(mean), *np.quantile(posterior_draws, [tail, 1 - tail]).tolist())


def count_prior_samples(prior_fraction: float, sample_count: int) -> int:
    """Return how many samples construct the prior: the fraction, rounded up except for roundoff."""
    return math.ceil(validate_probability(prior_fraction, "prior_fraction") * sample_count - 1e-9)


def build_class_constraints(
    pathways: Pathways,
    labels: Sequence[Any],
    column_names: Sequence[str] | None,
    column_count: int,
    measured_columns: Sequence[int] | None = None,
) -> list[Constraints]:
    """Build each label's constraints on `measured_columns`, by default all columns.

    A single pathway applies to all labels. Unnamed columns are the nodes 0, 1, ... if the pathways have
    such nodes, and otherwise all nodes in order.
    """
    if convert_to_label_dict(pathways) is None:
        class_pathways = [pathways] * len(labels)
    else:
        class_pathways = order_by_label(pathways, labels, "pathways")
    graphs = [None if pathway is None else as_graph(pathway) for pathway in class_pathways]
    nodes = list(dict.fromkeys(node for graph in graphs if graph is not None for node in graph))
    columns: Sequence[Hashable] = range(column_count) if column_names is None else column_names
    if nodes and not find_columns(nodes, columns):
        if column_names is not None or len(nodes) != column_count:
            raise ModelError(
                f"no column of X ({format_names(columns, 5)}) is a gene of the pathways "
                f"({format_names(nodes, 5)}); pass a DataFrame whose columns are gene names"
            )
        columns = nodes
    indexes = measured_columns or range(column_count)
    constraints = []
    for graph in graphs:
        node_by_column = {index: node for node, index in find_columns(graph or (), columns).items()}
        measured_genes = [node_by_column.get(index, columns[index]) for index in indexes]
        constraints.append(Constraints.from_pathway(graph, measured_genes))
    return constraints
