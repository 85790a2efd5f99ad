"""What a report concludes from the cross-validation and from the data, in words and tables."""

import itertools

import numpy as np
import pandas as pd
from scipy.stats import beta, mannwhitneyu

from bnsim.classify.expression_scale import MIN_PROFILE_GENES, compute_depths, detect_kind
from bnsim.classify.regulon import RegulonClassifier
from bnsim.workflows.classification.controls import (
    DLDA_ROW,
    LOGISTIC_ROW,
    MODEL_ROW,
    NO_KNOWLEDGE_ROW,
    SHUFFLED_ROW,
)

_MIN_AUC_GAIN = 0.005
_MAX_CONTRADICTION_P_VALUE = 0.025
_MIN_DEPTH_AUC, _MAX_DEPTH_P_VALUE = 0.85, 0.1
_CONFIDENCE_EDGES = (0, 0.6, 0.7, 0.8, 0.9, 0.99, 1)


def format_conclusion(results: pd.DataFrame) -> str:
    """State whether the classifier in the first row of `results` works, and whether its knowledge helped."""
    beats_guessing = results.auc_low.iloc[0] > 0.5
    if MODEL_ROW not in results.index:
        outcome = "does better than guessing" if beats_guessing else "cannot be told from guessing"
        return f"The classifier, which had no knowledge, {outcome}.{_describe_better_baselines(results)}"
    if not beats_guessing:
        return "The knowledge does not help here: the classifier cannot be told from guessing."
    uninformed_row = NO_KNOWLEDGE_ROW if NO_KNOWLEDGE_ROW in results.index else LOGISTIC_ROW
    controls = results.loc[[uninformed_row, SHUFFLED_ROW]]
    if (controls.gain_low > 0).all():
        conclusion = "The knowledge helps: its AUC leads both controls by more than chance explains."
    elif (controls.gain > _MIN_AUC_GAIN).all():
        conclusion = "The knowledge may help: its AUC leads both controls, but chance could explain that."
    else:
        rows = (
            f"a {row}" if row == SHUFFLED_ROW else row
            for row in controls.index[controls.gain <= _MIN_AUC_GAIN]
        )
        conclusion = f"The knowledge does not help here: the AUC is no better than with {' or '.join(rows)}."
    return conclusion + _describe_better_baselines(results)


def _describe_better_baselines(results: pd.DataFrame) -> str:
    rows = [
        row for row in (DLDA_ROW, LOGISTIC_ROW) if DLDA_ROW in results.index and results.gain_high[row] < 0
    ]
    return f" The AUC of {' and of '.join(rows)} is higher." if rows else ""


def describe_contradictions(classifier: RegulonClassifier) -> list[str]:
    """Name each pair of classes in which the targets move against their expected directions."""
    messages, class_counts = [], classifier.model_.summary.class_counts
    pairs = itertools.combinations(range(len(class_counts)), 2)
    for (first, second), correlation in zip(pairs, classifier.concordance_, strict=True):
        shape = max(class_counts[first] + class_counts[second] - 2, 1) / 2
        if (
            beta.cdf((1 + correlation) / 2, shape, shape) < _MAX_CONTRADICTION_P_VALUE
        ):  # Pearson's exact test.
            messages.append(
                f"The data contradict the stated intervention (--class): between "
                f"{classifier.classes_[first]} and {classifier.classes_[second]} the targets move against "
                "their expected directions. Check the labels and the fixed values."
            )
    return messages


def describe_depth_confounding(values: np.ndarray, labels: np.ndarray) -> list[str]:
    """Report if the sums of unlogged `values`, by sample, separate a class from the others."""
    if values.shape[1] < MIN_PROFILE_GENES or detect_kind(values) == "log":
        return []
    depths = compute_depths(values)
    for label in np.unique(labels).tolist():
        inside, outside = depths[labels == label], depths[labels != label]
        test = mannwhitneyu(inside, outside)
        auc, ratio = test.statistic / (len(inside) * len(outside)), np.median(inside) / np.median(outside)
        if (
            max(auc, 1 - auc) >= _MIN_DEPTH_AUC
            and test.pvalue <= _MAX_DEPTH_P_VALUE
            and abs(ratio - 1) > 0.01
        ):
            return [
                f"Depth alone separates the classes (AUC {max(auc, 1 - auc):.2f}): the median total of "
                f"{label} is {ratio:.2g} times that of the others. Normalization removes depth, but not "
                "other differences between batches."
            ]
    return []


def tabulate_calls(probabilities: np.ndarray, labels: pd.Series) -> pd.DataFrame:
    """Return each sample's label, its out-of-fold call, and its mean class probabilities."""
    classes, means = np.unique(labels), probabilities.mean(axis=0)
    calls = pd.DataFrame({"label": labels, "call": classes[means.argmax(axis=1)]})
    calls[[f"P({label})" for label in classes]] = means
    return calls


def tabulate_calibration(probabilities: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    """Group the out-of-fold calls by their probability, and compare that with how often they are correct."""
    is_correct = probabilities.argmax(axis=2) == np.unique(labels, return_inverse=True)[1]
    calls = pd.DataFrame({"probability": probabilities.max(axis=2).ravel(), "correct": is_correct.ravel()})
    groups = calls.groupby(
        pd.cut(calls.probability.clip(upper=1), _CONFIDENCE_EDGES).rename("range"), observed=True
    )
    return groups.mean().assign(fraction_of_calls=groups.size() / len(calls))
