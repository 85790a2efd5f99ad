"""Out-of-fold predictions of a `RegulonClassifier` and its controls."""

import functools
import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

from bnsim.classify.base import resolve_class_prior
from bnsim.classify.expression_scale import fit_scale
from bnsim.classify.gene_statistics import compute_class_means
from bnsim.classify.regulon import RegulonClassifier
from bnsim.classify.regulon_knowledge import build_expectations
from bnsim.classify.regulon_model import (
    compute_class_probabilities,
    compute_cohort_offsets,
    split_class_pairs,
)
from bnsim.classify.regulon_scores import Expectations, fit_pair_rule
from bnsim.utils import blas
from bnsim.utils.estimator_validation import list_column_names
from bnsim.utils.parallel import Workers
from bnsim.workflows.classification.controls import (
    DLDA_ROW,
    LOGISTIC_ROW,
    MODEL_ROW,
    NO_KNOWLEDGE_ROW,
    SHUFFLED_ROW,
    Folds,
    get_final_step,
)

_DLDA_GENE_COUNT = 50


def predict_regulon_folds(
    model: Any,
    X: pd.DataFrame,
    y: np.ndarray,
    cohort_indices: np.ndarray | None,
    splits: list[Folds],
    generator: np.random.Generator,
    workers: Workers,
) -> dict[str, np.ndarray]:
    """Return the probabilities of `model` and of each control, with shape (repeats, samples, classes)."""
    classifier: RegulonClassifier = get_final_step(model)
    classes, class_indices, class_counts = np.unique(y, return_inverse=True, return_counts=True)
    class_prior = resolve_class_prior(classifier.class_prior, classes.tolist(), np.ones_like(class_counts))
    preprocessor = model[:-1] if isinstance(model, Pipeline) and len(model) > 1 else None

    @functools.cache
    def get_expectations(columns: tuple[Hashable, ...] | range) -> list[Expectations]:
        knowledge = classifier.graph, classifier.interventions, classifier.signature
        return build_expectations(*knowledge, classes.tolist(), columns)

    def predict_fold(task: tuple[int, np.ndarray, np.ndarray]) -> dict[str, np.ndarray]:
        repeat, train, test = task
        table = clone(preprocessor).fit(X.iloc[train], y[train]).transform(X) if preprocessor else X
        columns, values = _unpack_table(table) if preprocessor else unpacked_X
        expectations = get_expectations(columns)
        values = fit_scale(values[train], classifier.scale).normalize(values)
        if cohort_indices is not None:
            values = values - compute_cohort_offsets(values, cohort_indices, train)
        data = values[train], class_indices[train], values[test]
        permutation = np.random.default_rng(seeds[repeat]).permutation(values.shape[1])
        variants = {
            MODEL_ROW: expectations,
            NO_KNOWLEDGE_ROW: [Expectations(*np.zeros_like(pair)) for pair in expectations],
            SHUFFLED_ROW: [pair.permute_genes(permutation) for pair in expectations],
        }
        rows = variants if has_knowledge else [NO_KNOWLEDGE_ROW]
        pairs, (class_means, _) = split_class_pairs(*data[:2]), compute_class_means(*data[:2], len(classes))
        probabilities = {}
        for row in rows:
            rules = map(fit_pair_rule, pairs, variants[row], strict=True)
            weights, slope_probabilities, _ = zip(*rules, strict=True)
            probabilities[row] = compute_class_probabilities(
                values[test], class_means, weights, slope_probabilities, class_prior
            )
        return probabilities | {DLDA_ROW: predict_dlda(*data), LOGISTIC_ROW: predict_logistic(*data)}

    has_knowledge = bool(classifier.interventions) or classifier.signature is not None
    unpacked_X = _unpack_table(X)
    seeds = generator.integers(2**63, size=len(splits))
    tasks = [(repeat, train, test) for repeat, folds in enumerate(splits) for train, test in folds]
    results: dict[str, np.ndarray] = {}
    with blas.limit_to_one_thread(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the graph predicts no")  # The fit on all samples reports it.
        fold_results = workers.map_with_progress("Cross-validating", predict_fold, tasks)
        for (repeat, _, test), probabilities in zip(tasks, fold_results, strict=True):
            for row, values in probabilities.items():
                results.setdefault(row, np.empty((len(splits), len(y), len(classes))))[repeat, test] = values
    return results


def _unpack_table(table: Any) -> tuple[tuple[Hashable, ...] | range, np.ndarray]:
    return list_column_names(table), np.ascontiguousarray(table, float)


def predict_dlda(
    training_values: np.ndarray, class_indices: np.ndarray, test_values: np.ndarray
) -> np.ndarray:
    """Return the probabilities of a diagonal linear discriminant on the 50 best genes.

    The median variance is added to each gene's, without which small samples select genes by luck.
    """
    means, _ = compute_class_means(training_values, class_indices, class_indices.max() + 1)
    squares = np.nansum(np.square(training_values - means[class_indices]), axis=0)
    variances = squares / max(len(class_indices) - len(means), 1)
    variances += np.median(variances[variances > 0]) if variances.any() else 1.0
    genes = np.argsort(-means.var(axis=0) / variances, kind="stable")[:_DLDA_GENE_COUNT]
    distances = np.nansum(np.square(test_values[:, None, genes] - means[:, genes]) / variances[genes], axis=2)
    # Without the division by the gene count, probabilities would round to 0 and 1, and tie in the AUC.
    return softmax(-distances / (2 * len(genes)), axis=1)


def predict_logistic(
    training_values: np.ndarray, class_indices: np.ndarray, test_values: np.ndarray
) -> np.ndarray:
    """Return the probabilities of L2-penalized logistic regression on all genes, not standardized.

    Its weights lie in the span of the training samples, so it is fitted in a basis of that span.
    """
    (center,), _ = compute_class_means(training_values, np.zeros_like(class_indices), 1)
    training, test = (np.nan_to_num(values - center) for values in (training_values, test_values))
    eigenvalues, eigenvectors = np.linalg.eigh(training @ training.T)
    scales = np.sqrt(np.maximum(eigenvalues, 1e-10 * eigenvalues[-1] or 1.0))
    model = LogisticRegression(max_iter=1000).fit(eigenvectors * scales, class_indices)
    return model.predict_proba(test @ training.T @ eigenvectors / scales)
