"""Detection of samples on a different scale from the training data, whose predictions are unreliable."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bnsim.classify.expression_scale import apply_log_transform
from bnsim.classify.scale_summary import ScaleSummary, summarize_scale

_MARGIN = 0.25
"""A value is an outlier if it is outside its gene's training range by more than this fraction of it."""

_MIN_SAMPLE_COUNT = 5
"""Genes are correlated, so in fewer samples many can be outside their ranges without a change of scale."""

_MAX_MAGNITUDE_RATIO = 5


class TrainingRanges(NamedTuple):
    """The minimum and maximum of each gene, before any transform. Methods take values by sample and gene."""

    minima: np.ndarray
    maxima: np.ndarray
    has_log_transform: bool

    def find_outlier_samples(self, values: np.ndarray) -> np.ndarray:
        """Return a mask of the samples in which over half of the genes, and at least three, are outliers."""
        return self._find_outliers(values).sum(axis=1) >= max(values.shape[1] // 2 + 1, 3)

    def has_scale_mismatch(self, values: np.ndarray) -> bool:
        """Return whether over half of the values are out of range, by magnitude or in enough samples."""
        magnitude = np.abs([self.minima, self.maxima]).max()
        if not magnitude / _MAX_MAGNITUDE_RATIO <= np.abs(values).max() <= _MAX_MAGNITUDE_RATIO * magnitude:
            return bool(((values < self.minima) | (values > self.maxima)).mean() > 0.5)
        return len(values) >= _MIN_SAMPLE_COUNT and bool(self._find_outliers(values).mean() > 0.5)

    def has_batch_shift(self, values: np.ndarray) -> bool:
        """Return whether over a third of the values are out of range on the same side."""
        fraction = max((values < self.minima).mean(), (values > self.maxima).mean())
        return bool(len(values) >= _MIN_SAMPLE_COUNT and fraction > 1 / 3)

    def _find_outliers(self, values: np.ndarray) -> np.ndarray:
        arrays = values, self.minima, self.maxima
        values, minima, maxima = map(apply_log_transform, arrays) if self.has_log_transform else arrays
        margin = _MARGIN * (maxima - minima)
        return (values < minima - margin) | (values > maxima + margin)


class LevelCheck(NamedTuple):
    """A test for a shift of all genes, which the ranges of a few samples are too wide to show."""

    takes_logs: bool
    """Whether the test is on log2(1 + x), as it is for non-negative data, where a shift is a factor."""
    center: np.ndarray
    summary: ScaleSummary

    def describe_shift(self, values: np.ndarray) -> str | None:
        return self.summary.describe_shift(
            (apply_log_transform(values) if self.takes_logs else values) - self.center
        )


def fit_level_check(values: np.ndarray, labels: np.ndarray | None) -> LevelCheck:
    """Summarize `values` by class, or as one class if `labels` is None or does not group the samples."""
    class_indices = np.zeros(len(values), int)
    if labels is not None and labels.shape == (len(values),):
        indices = pd.factorize(labels, use_na_sentinel=False)[0]
        class_indices = indices if 2 * indices.max() < len(values) else class_indices
    takes_logs = bool(values.min() >= 0)
    values = apply_log_transform(values) if takes_logs else values
    center = values.mean(axis=0)
    return LevelCheck(takes_logs, center, summarize_scale(values - center, class_indices))
