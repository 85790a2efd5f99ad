"""Repeated cross-validation of a classifier and its controls on identical folds."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from bnsim.classify.regulon import RegulonClassifier
from bnsim.utils import blas
from bnsim.utils.cluster import distribute_tasks
from bnsim.utils.errors import ModelError, format_names
from bnsim.utils.parallel import Workers
from bnsim.utils.replicates import split_folds
from bnsim.utils.validation import RandomState
from bnsim.workflows.classification.controls import (
    LOGISTIC_ROW,
    MODEL_ROW,
    SHUFFLED_ROW,
    Folds,
    build_logistic_regression,
    get_final_step,
    with_shuffled_knowledge,
)
from bnsim.workflows.classification.intervals import compute_auc_interval, compute_error_interval
from bnsim.workflows.classification.regulon_folds import predict_regulon_folds

_MAX_FOLDS = 5
_BOOTSTRAP_RESAMPLES = 1000
_TASK_BYTES_PER_VALUE = 400
"""The estimated peak memory of one task, per element of X."""


class _RepeatTask(NamedTuple):
    """One repeat of the cross-validation of one classifier."""

    task_index: int
    model: Any
    X: pd.DataFrame
    y: np.ndarray
    folds: Folds

    @blas.limit_to_one_thread()
    def predict_out_of_fold(self, thread_count: int) -> tuple[int, np.ndarray]:
        """Return `task_index` and the out-of-fold probabilities, of shape (samples, classes)."""
        probabilities = np.empty((len(self.y), len(np.unique(self.y))))
        for fold_index, (train, test) in enumerate(self.folds):
            with warnings.catch_warnings():
                if self.task_index or fold_index:  # The first fit has already reported the absent genes.
                    warnings.filterwarnings("ignore", "X lacks these genes")
                fitted_model = clone(self.model).fit(self.X.iloc[train], self.y[train])
            probabilities[test] = fitted_model.predict_proba(self.X.iloc[test])
        return self.task_index, probabilities


def cross_validate(
    model: Any,
    X: pd.DataFrame,
    y: np.ndarray,
    groups: np.ndarray,
    cohort_indices: np.ndarray | None,
    repeats: int,
    random_state: RandomState,
    workers: Workers,
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return `Report.results`, and the out-of-fold probabilities of `model` by repeat, sample and class.

    Samples with the same value in `groups` are assigned to one fold, and count once in the intervals.
    """
    labels, class_indices = np.unique(y, return_inverse=True)
    group_counts = np.array([len(np.unique(groups[class_indices == k])) for k in range(len(labels))])
    if len(labels) < 2 or group_counts.min() < 2:
        class_sizes = format_names(
            f"{count} of {label!r}" for label, count in zip(labels.tolist(), group_counts, strict=True)
        )
        raise ModelError(
            "cross-validation needs two classes or more, with two independent samples in each, "
            f"not {class_sizes}"
        )
    generator = np.random.default_rng(random_state)
    fold_count = min(_MAX_FOLDS, group_counts.min())
    splits = [split_folds(y, groups, fold_count, seed) for seed in generator.integers(2**31, size=repeats)]
    if isinstance(get_final_step(model), RegulonClassifier):
        predictions = predict_regulon_folds(model, X, y, cohort_indices, splits, generator, workers)
    else:
        predictions = _predict_folds(model, X, y, splits, generator, workers)
    probabilities = np.array(list(predictions.values()))
    metrics = _compute_metrics(probabilities, class_indices, groups, group_counts, generator)
    return metrics.set_axis(pd.Index(predictions, name="classifier")), probabilities[0]


def _predict_folds(
    model: Any,
    X: pd.DataFrame,
    y: np.ndarray,
    splits: list[Folds],
    generator: np.random.Generator,
    workers: Workers,
) -> dict[str, np.ndarray]:
    """Return the probabilities of `model` and of each control, with shape (repeats, samples, classes)."""
    repeats = len(splits)
    models_by_row = {
        MODEL_ROW: [model] * repeats,
        LOGISTIC_ROW: [build_logistic_regression()] * repeats,
        SHUFFLED_ROW: [with_shuffled_knowledge(model, generator, X.columns) for _ in range(repeats)],
    }
    tasks = [
        _RepeatTask(row_index * repeats + repeat, models[repeat], X, y, folds)
        for row_index, models in enumerate(models_by_row.values())
        for repeat, folds in enumerate(splits)
    ]
    probabilities = np.empty((len(models_by_row), repeats, len(y), len(np.unique(y))))
    task_results = distribute_tasks(
        _RepeatTask.predict_out_of_fold, tasks, _TASK_BYTES_PER_VALUE * X.size, workers.thread_count
    )
    for completed_count, (task_index, task_probabilities) in enumerate(task_results, 1):
        probabilities[divmod(task_index, repeats)] = task_probabilities
        workers.report_progress("Cross-validating", completed_count / len(tasks))
    return dict(zip(models_by_row, probabilities, strict=True))


def _compute_metrics(
    probabilities: np.ndarray,
    class_indices: np.ndarray,
    groups: np.ndarray,
    group_counts: np.ndarray,
    generator: np.random.Generator,
) -> pd.DataFrame:
    """Compute each classifier's error and AUC, and the first one's gain in AUC over it, with 95% intervals.

    `probabilities` has shape (classifiers, repeats, samples, classes). `group_counts` is the number of
    groups in each class. The AUC is the mean of the one-versus-rest AUCs.
    """
    # Row 0 weights all samples equally. The other rows are bootstrap resamples of each class's groups.
    weights = np.ones((1 + _BOOTSTRAP_RESAMPLES, len(class_indices)))
    for class_index, group_count in enumerate(group_counts):
        in_class = class_indices == class_index
        uniform = np.full(group_count, 1 / group_count)
        multiplicities = generator.multinomial(group_count, uniform, _BOOTSTRAP_RESAMPLES)
        weights[1:, in_class] = multiplicities[:, np.unique(groups[in_class], return_inverse=True)[1]]
    class_aucs = [
        [
            _compute_weighted_aucs(scores[:, :, k], class_indices == k, weights)
            for k in range(len(group_counts))
        ]
        for scores in probabilities
    ]
    aucs = np.mean(class_aucs, axis=1)
    errors = (probabilities.argmax(axis=3) != class_indices).mean(axis=(1, 2))
    gains = aucs[0] - aucs
    independent_count = len(np.unique(groups))
    minority_count = group_counts.min()
    majority_count = group_counts.sum() - minority_count

    table = pd.DataFrame({"error": errors})
    table[["error_low", "error_high"]] = [
        compute_error_interval(error, independent_count) for error in errors
    ]
    table["auc"] = aucs[:, 0]
    table[["auc_low", "auc_high"]] = [
        compute_auc_interval(auc, minority_count, majority_count) for auc in table.auc
    ]
    table["gain"] = gains[:, 0]
    table[["gain_low", "gain_high"]] = np.quantile(gains[:, 1:], [0.025, 0.975], axis=1).T
    return table


def _compute_weighted_aucs(scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Compute the AUC for each row of sample `weights`, averaged over the rows of `scores` (the repeats)."""
    positive_weights, negative_weights = weights[:, is_positive], weights[:, ~is_positive]
    concordant_weights = np.zeros(len(weights))
    for repeat_scores in scores:
        positive_scores, negative_scores = repeat_scores[is_positive], repeat_scores[~is_positive]
        order = np.argsort(negative_scores)
        cumulative_weights = np.pad(negative_weights[:, order].cumsum(axis=1), ((0, 0), (1, 0)))
        for side in ("left", "right"):  # A concordant pair counts twice, and a tied pair once.
            ranks = np.searchsorted(negative_scores[order], positive_scores, side)
            concordant_weights += (positive_weights * cumulative_weights[:, ranks]).sum(axis=1)
    return concordant_weights / (
        2 * len(scores) * positive_weights.sum(axis=1) * negative_weights.sum(axis=1)
    )
