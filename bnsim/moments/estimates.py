"""Estimators of a class's distribution, vectorized over training sets.

Equation numbers are those of Esfahani (2014). A classifier's `fit` passes one training set, and Monte Carlo
passes thousands.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np


class Samples:
    """Training sets of one class. Row r of `bins` has `sizes[r]` sorted bin indexes, and then padding."""

    def __init__(self, bins: np.ndarray, sizes: np.ndarray) -> None:
        self.sizes = sizes
        self.is_sample = np.arange(bins.shape[1]) < sizes[:, None]
        self.bins = np.sort(np.where(self.is_sample, bins, bins.max(initial=0)), axis=1)

    @cached_property
    def earlier_counts(self) -> np.ndarray:
        """For each sample, the number of earlier samples in the same bin."""
        index = np.arange(self.bins.shape[1])
        is_first = np.diff(self.bins, axis=1, prepend=-1) != 0
        return (index - np.maximum.accumulate(index * is_first, axis=1)) * self.is_sample

    def sum_over_samples(self, values: np.ndarray) -> np.ndarray:
        """Sum per-sample `values` within each training set, excluding the padding."""
        return np.sum(values, axis=-1, where=self.is_sample)

    @property
    def impurity(self) -> np.ndarray:
        """The Gini impurity 1 - Σ (u_k / n)² of each training set."""
        n = self.sizes
        return (n * (n - 1) - 2 * self.earlier_counts.sum(axis=1)) / np.maximum(n, 1) ** 2


class Estimate(NamedTuple):
    """For training set r, the estimate of bin k is `per_count[r] * u_k + weights[r] @ basis[:, k]`."""

    per_count: np.ndarray
    weights: np.ndarray
    basis: np.ndarray

    def compute_offsets(self, bins: np.ndarray) -> np.ndarray:
        """Return the count-independent term of the estimates of `bins`, for the first training set."""
        terms = (
            weight * member[bins]
            for weight, member in zip(self.weights[0], self.basis, strict=True)
            if weight
        )
        return sum(terms, np.zeros(len(bins)))


def build_regularized_estimate(
    sizes: np.ndarray, regularization: np.ndarray | float, mean: np.ndarray
) -> Estimate:
    """Build the RML estimate (2.6). With λ = 0 it is the histogram (2.3)."""
    total = (1 - regularization) * sizes + regularization
    scale = np.divide(1.0, total, out=np.zeros(len(sizes)), where=total > 0)
    return Estimate((1 - regularization) * scale, (regularization * scale)[:, None], mean[None])


def compute_sure_regularization(samples: Samples, mean: np.ndarray, squared_norm: float) -> np.ndarray:
    """Return the λ that minimizes Stein's unbiased risk estimate: min(1, λ̃) of (2.27), or 1 if undefined."""
    n = samples.sizes
    distance = 1 + squared_norm - 2 * samples.sum_over_samples(mean[samples.bins]) / np.maximum(n, 1)
    is_defined = (n > 1) & (distance > 1e-15)
    return np.minimum(
        np.divide(n * samples.impurity, (n - 1) * distance, out=np.ones(len(n)), where=is_defined), 1.0
    )


def compute_heuristic_regularization(
    impurity: np.ndarray, sizes: np.ndarray, class_variance: float
) -> np.ndarray:
    """Return λ as the data's fraction of the total variance (2.29), with (2.31) or (2.36); 1 if undefined."""
    data_variance = impurity / np.maximum(sizes, 1)
    total = data_variance + class_variance
    return np.divide(data_variance, total, out=np.ones(len(sizes)), where=(total > 0) & (sizes > 0))


def build_map_estimate(samples: Samples, members: np.ndarray) -> Estimate:
    """Build the MAP estimate (2.39). If all likelihoods are 0, minimize the number of impossible samples."""
    observed_bins, inverse = np.unique(samples.bins, return_inverse=True)
    log_probabilities = np.log(np.maximum(members[:, observed_bins], 1e-300))
    best = np.argmax([samples.sum_over_samples(member[inverse]) for member in log_probabilities], axis=0)
    weights = np.zeros((len(best), len(members)))
    weights[np.arange(len(best)), best] = 1.0
    return Estimate(np.zeros(len(best)), weights, members)
