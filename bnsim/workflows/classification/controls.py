"""The control classifiers against which the contribution of prior knowledge is measured."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from bnsim.classify.knowledge import convert_to_label_dict, get_knowledge_nodes
from bnsim.classify.transformers import LogScale
from bnsim.dynamics.distribution import BaseDistribution
from bnsim.priors.constraints import shuffle_pathways
from bnsim.sparse.classifier import NetworkSparseClassifier, get_prior_genes
from bnsim.uncertainty.finite import UncertaintyClass
from bnsim.utils.errors import ModelError
from bnsim.utils.estimator_validation import find_columns

type Folds = list[tuple[np.ndarray, np.ndarray]]
"""The training and the test indices of each fold."""

MODEL_ROW = "with the pathway"
NO_KNOWLEDGE_ROW = "no knowledge"
SHUFFLED_ROW = "shuffled pathway"
DLDA_ROW = "top-50 DLDA"
LOGISTIC_ROW = "logistic regression"


def get_final_step(model: Any) -> Any:
    """Return the last step of a pipeline, or `model` itself if it is not a pipeline."""
    return model[-1] if isinstance(model, Pipeline) else model


def with_shuffled_knowledge(model: Any, generator: np.random.Generator, columns: Iterable[Any] = ()) -> Any:
    """Return an unfitted copy of `model` whose knowledge has its gene names permuted.

    All classes get the same permutation. A `NetworkSparseClassifier` is permuted over `columns`, the
    column names of X.
    """
    control = clone(model)
    classifier = get_final_step(control)
    if isinstance(classifier, NetworkSparseClassifier):
        classifier.graph, classifier.prior_inclusion = _shuffle_sparse_prior(
            classifier, list(columns), generator
        )
    elif (pathways := getattr(classifier, "pathways", None)) is not None:
        classifier.pathways = _transform_class_entries(
            pathways, lambda entries: shuffle_pathways(entries, generator)
        )
    elif (knowledge := getattr(classifier, "knowledge", None)) is not None:
        classifier.knowledge = _shuffle_uncertainty_classes(knowledge, generator)
    else:
        raise ModelError(f"{type(classifier).__name__} has no pathways or knowledge to evaluate")
    return control


def _transform_class_entries(knowledge: Any, transform: Callable[[list[Any]], Sequence[Any]]) -> Any:
    """Apply `transform` to the list of per-class entries, and preserve the form of `knowledge`.

    The form is a mapping from labels, a sequence in label order, or a single entry for all classes.
    """
    entries_by_label = convert_to_label_dict(knowledge)
    if not entries_by_label:
        return transform([knowledge])[0]
    entries = transform(list(entries_by_label.values()))
    return dict(zip(entries_by_label, entries, strict=True)) if isinstance(knowledge, Mapping) else entries


def _shuffle_uncertainty_classes(knowledge: Any, generator: np.random.Generator) -> Any:
    if not (nodes := get_knowledge_nodes(knowledge)):
        raise ModelError("the knowledge must name its nodes, so that they can be shuffled")
    permuted_nodes = generator.permutation(nodes).tolist()

    def permute_nodes(entry: Any) -> UncertaintyClass:
        uncertainty_class = UncertaintyClass([entry]) if isinstance(entry, BaseDistribution) else entry
        members = uncertainty_class.marginal(permuted_nodes).members
        return UncertaintyClass(members, nodes, uncertainty_class.parameters)

    return _transform_class_entries(knowledge, lambda entries: list(map(permute_nodes, entries)))


def _shuffle_sparse_prior(
    classifier: NetworkSparseClassifier, columns: list[Any], generator: np.random.Generator
) -> tuple[Any, Any]:
    """Return the classifier's `graph` and `prior_inclusion` under one permutation of `columns`."""
    permutation = generator.permutation(len(columns))

    def map_to_shuffled_columns(genes: Iterable[Any]) -> dict[Any, Any]:
        return {gene: columns[permutation[index]] for gene, index in find_columns(genes, columns).items()}

    graph = classifier.graph and nx.relabel_nodes(classifier.graph, map_to_shuffled_columns(classifier.graph))
    prior: Any = classifier.prior_inclusion
    if (genes := get_prior_genes(prior)) is None:
        return graph, generator.permutation(prior) if np.ndim(prior) == 1 else prior
    shuffled_columns = map_to_shuffled_columns(genes)
    if isinstance(prior, Mapping | pd.Series):
        return graph, {column: prior[gene] for gene, column in shuffled_columns.items()}
    return graph, set(shuffled_columns.values())


def build_logistic_regression() -> Pipeline:
    """Build the control that uses no prior knowledge."""
    return make_pipeline(LogScale(), StandardScaler(), LogisticRegression(max_iter=1000))
