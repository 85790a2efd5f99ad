"""The fitted state of a `RegulonClassifier`, which is also what a saved one predicts with."""

import itertools
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bnsim.classify.expression_scale import (
    MIN_PROFILE_GENES,
    ExpressionScale,
    compute_depths,
    describe_kind_mismatch,
    detect_kind,
    fit_scale,
)
from bnsim.classify.gene_statistics import PairData, compute_class_means
from bnsim.classify.regulon_scores import (
    compute_pair_probabilities,
)
from bnsim.classify.scale_summary import ScaleSummary
from bnsim.utils.errors import ModelError, format_names
from bnsim.utils.estimator_validation import align_samples

MIN_COHORT_SIZE = 4

_MAX_MISSING_WEIGHT, _NOTABLE_MISSING_WEIGHT = 1 / 3, 0.05
_NOTABLE_DISTANCE_RATIO = 2.0
_MAX_DISPERSION_RATIO = 2.5


@dataclass(frozen=True)
class RegulonModel:
    """One linear rule for each pair of classes, in the order of `itertools.combinations`."""

    scale: ExpressionScale
    summary: ScaleSummary
    """Of the deviations from the mean of `class_means`."""
    class_means: np.ndarray
    """Shape (classes, genes), after normalization."""
    weights: np.ndarray
    """Shape (pairs, genes)."""
    slope_probabilities: np.ndarray
    """Shape (pairs, slopes)."""
    class_prior: np.ndarray
    centers_cohorts: bool

    @cached_property
    def importances(self) -> np.ndarray:
        """Each gene's fraction of the score's difference between two classes, with shape (pairs, genes)."""
        differences = [second - first for first, second in itertools.combinations(self.class_means, 2)]
        contributions = np.abs(self.weights * differences)
        return contributions / np.maximum(contributions.sum(axis=1, keepdims=True), 1e-300)

    @cached_property
    def _linear_profile(self) -> np.ndarray:
        return np.exp2(np.clip(self.class_means, 0, 500)).mean(axis=0) - 1

    def predict_probabilities(
        self, values: np.ndarray, samples: Sequence[object], genes: Sequence[object], center: bool | None
    ) -> np.ndarray:
        """Return the class probabilities of `values`, which are on the scale of the training data.

        Raises ModelError if they are not, or if too much of the weight is missing.
        `samples` and `genes` name the rows and the columns.
        """
        self._check_missing_weight(values, samples, genes)
        normalized, mismatch = self.normalize(values, center)
        if mismatch:
            message = (
                f"X is not on the scale of the training data: {mismatch}; process both in the same way, or "
                "for another cohort pass center=True (--center in the shell)"
            )
            if values.shape[1] >= MIN_PROFILE_GENES:
                raise ModelError(message)
            warnings.warn(message, stacklevel=3)  # With few genes the evidence is only statistical.
        self._warn_about_samples(values, normalized, samples)
        return compute_class_probabilities(
            normalized, self.class_means, self.weights, self.slope_probabilities, self.class_prior
        )

    def normalize(self, values: np.ndarray, center: bool | None) -> tuple[np.ndarray, str | None]:
        """Return the normalized `values`, and how they differ from the training data's scale, if they do."""
        kind_mismatch = describe_kind_mismatch(values, self.scale.detected_kind)
        if self.centers_cohorts if center is None else center:
            scale = fit_scale(values) if kind_mismatch else self.scale
            return self._center_cohort(scale.normalize(values, self._linear_profile))
        if kind_mismatch:
            return values, kind_mismatch
        normalized = self.scale.normalize(values, self._linear_profile)
        deviations = normalized - self.class_means.mean(axis=0)
        shift = self.summary.describe_shift(deviations) if self.scale.total is None else None
        return normalized, shift or self.summary.describe_distance(deviations)

    def _center_cohort(self, values: np.ndarray) -> tuple[np.ndarray, str | None]:
        """Move each gene's mean to its mean in the training data."""
        if len(values) < MIN_COHORT_SIZE:
            raise ModelError(
                f"centering needs a cohort of at least {MIN_COHORT_SIZE} samples, and X has {len(values)}"
            )
        deviations = values - compute_class_means(values, np.zeros(len(values), int), 1)[0]
        training_mean = np.average(self.class_means, axis=0, weights=self.summary.class_counts)
        ratio = np.median(self.summary.compute_distance_ratios(deviations)) * math.sqrt(
            1 + 1 / (len(values) - 1)
        )
        is_comparable = 1 / _MAX_DISPERSION_RATIO <= ratio <= _MAX_DISPERSION_RATIO
        mismatch = None if is_comparable else f"its genes vary {ratio:.2g} times as much as theirs"
        return deviations + training_mean, mismatch

    def _check_missing_weight(
        self, values: np.ndarray, samples: Sequence[object], genes: Sequence[object]
    ) -> None:
        if not (is_missing := np.isnan(values)).any():
            return
        fractions = (is_missing @ self.importances.T).max(axis=1)
        # Among a few genes, one missing value can exceed the limit and still leave a meaningful call.
        checked = fractions if values.shape[1] >= MIN_PROFILE_GENES else fractions.mean()
        is_refused = np.any(checked > _MAX_MISSING_WEIGHT)
        threshold = _MAX_MISSING_WEIGHT if is_refused else _NOTABLE_MISSING_WEIGHT
        if names := list(itertools.compress(samples, fractions > threshold)):
            missing_weights = is_missing.sum(axis=0) * self.importances.max(axis=0)
            leading = np.argsort(-missing_weights)[: np.count_nonzero(missing_weights)]
            leading_genes = format_names((genes[index] for index in leading), 5)
            message = (
                f"genes with up to {fractions.max():.0%} of the classifier's weight are missing "
                f"({leading_genes}) in the samples {format_names(names)}"
            )
            if is_refused:
                raise ModelError(f"{message}; the limit is {threshold:.0%}, so fit on the shared genes")
            warnings.warn(f"{message}, whose calls are less certain", stacklevel=4)

    def _warn_about_samples(
        self, values: np.ndarray, normalized: np.ndarray, samples: Sequence[object]
    ) -> None:
        max_ratio = (
            _NOTABLE_DISTANCE_RATIO if values.shape[1] >= MIN_PROFILE_GENES else 2 * _NOTABLE_DISTANCE_RATIO
        )
        ratios = self.summary.compute_distance_ratios(normalized - self.class_means.mean(axis=0))
        if names := list(itertools.compress(samples, ratios > max_ratio)):
            warnings.warn(
                f"these samples are unlike the training data, so their calls may be wrong: "
                f"{format_names(names)}",
                stacklevel=4,
            )
        if (
            self.scale.kind == detect_kind(values, "counts") == "counts"
            and self.scale.median_depth
            and self.scale.total
        ):
            depth, training_depth = (
                np.median(compute_depths(values, self._linear_profile)),
                self.scale.median_depth,
            )
            is_shallow = min(depth, training_depth) < self.scale.total  # One read is worth more than 1.
            if is_shallow and not 0.5 <= depth / training_depth <= 2:
                warnings.warn(
                    f"the median depth is {depth:,.0f} counts, against {training_depth:,.0f} in training; "
                    "data this shallow stay sensitive to depth after normalization",
                    stacklevel=4,
                )


def split_class_pairs(values: np.ndarray, class_indices: np.ndarray) -> list[PairData]:
    """Return the normalized samples of each pair of classes."""
    pairs = []
    for first, second in itertools.combinations(range(class_indices.max() + 1), 2):
        in_pair = (class_indices == first) | (class_indices == second)
        pairs.append(PairData(values if in_pair.all() else values[in_pair], class_indices[in_pair] == second))
    return pairs


def compute_class_probabilities(
    values: np.ndarray,
    class_means: np.ndarray,
    weights: Sequence[np.ndarray] | np.ndarray,
    slope_probabilities: Sequence[np.ndarray] | np.ndarray,
    class_prior: np.ndarray,
) -> np.ndarray:
    """Couple the pairs' probabilities (step 9). A missing value adds nothing to a score."""
    odds_against = np.zeros((len(values), len(class_means)))
    for pair, (first, second) in enumerate(itertools.combinations(range(len(class_means)), 2)):
        deviations = values - (class_means[first] + class_means[second]) / 2
        deviations[np.isnan(deviations)] = 0.0
        scores = deviations @ weights[pair]
        for_first, for_second = (
            np.maximum(compute_pair_probabilities(sign * scores, slope_probabilities[pair]), 1e-100)
            for sign in (-1, 1)
        )
        odds_against[:, first] += for_second / for_first
        odds_against[:, second] += for_first / for_second
    probabilities = class_prior / (1 + odds_against)
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def encode_cohorts(X: ArrayLike, cohorts: ArrayLike, labels: np.ndarray) -> np.ndarray:
    """Return the index of each sample's cohort, after matching `cohorts` to the rows of X."""
    indices, names = pd.factorize(np.ravel(align_samples(X, cohorts, "cohorts")))
    if len(indices) != np.shape(X)[0] or indices.min() < 0:
        raise ModelError(f"cohorts needs an entry for each of the {np.shape(X)[0]} samples")
    if len(small_cohorts := names[np.bincount(indices) < MIN_COHORT_SIZE]):
        raise ModelError(
            f"centering needs at least {MIN_COHORT_SIZE} samples per cohort, "
            f"and {format_names(small_cohorts)} has fewer"
        )
    if len(set(zip(indices, labels, strict=True))) == len(names):
        raise ModelError(
            f"each cohort ({format_names(names)}) has only one class, so centering within cohorts would "
            "remove the difference between the classes"
        )
    return indices


def compute_cohort_offsets(values: np.ndarray, cohorts: np.ndarray, training_rows: np.ndarray) -> np.ndarray:
    """Return each sample's cohort means minus the overall means, both over the `training_rows`."""
    training_cohorts, cohort_indices = np.unique(cohorts[training_rows], return_inverse=True)
    means, counts = compute_class_means(values[training_rows], cohort_indices, len(training_cohorts))
    overall_means = (means * counts).sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    return (cohorts[:, None] == training_cohorts) @ (means - overall_means)
