"""Testing whether new samples have the level and the dispersion of the training data."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from bnsim.classify.expression_scale import MIN_PROFILE_GENES

_MIN_SHIFT = 0.5
"""The smallest shift of all genes that counts, in within-class standard deviations of a gene."""

_MAX_DISTANCE_RATIO = 2.5
_MIN_PANEL_SAMPLES = 5


class ScaleSummary(NamedTuple):
    """Statistics of the training samples' deviations from a center. A sample's level is their mean."""

    class_levels: np.ndarray
    class_counts: np.ndarray
    level_deviation: float
    """The within-class standard deviation of the level, which reflects how the genes are correlated."""
    gene_deviation: float
    """The within-class standard deviation of a gene, as a root mean square over the genes."""
    distance: float
    """The root mean square deviation that is expected of a new sample."""

    def describe_shift(self, deviations: np.ndarray) -> str | None:
        """Describe a mean level that no mixture of the classes explains; None if there is none."""
        degrees_of_freedom = self.class_counts.sum() - len(self.class_counts)
        is_profile = deviations.shape[1] >= MIN_PROFILE_GENES
        if degrees_of_freedom < 1 or (not is_profile and len(deviations) < _MIN_PANEL_SAMPLES):
            return None
        level = np.mean(_average_observed(deviations))
        nearest = np.abs(level - self.class_levels).argmin()
        shift = level - np.clip(level, self.class_levels.min(), self.class_levels.max())
        error = self.level_deviation * math.sqrt(1 / self.class_counts[nearest] + 1 / len(deviations))
        # With many genes a real shift is far past any threshold, so false alarms can be made rarer.
        significance = 1e-4 if is_profile else 5e-3
        threshold = max(-stdtrit(degrees_of_freedom, significance) * error, _MIN_SHIFT * self.gene_deviation)
        if abs(shift) <= threshold:
            return None
        return f"its mean level is {'above' if shift > 0 else 'below'} that of every training class"

    def compute_distance_ratios(self, deviations: np.ndarray) -> np.ndarray:
        """Return each sample's distance from the center, relative to the expected one."""
        return np.sqrt(_average_observed(np.square(deviations))) / (self.distance or math.inf)

    def describe_distance(self, deviations: np.ndarray) -> str | None:
        """Describe profiles of many genes that lie far from all training samples; None if they do not."""
        ratio = np.median(self.compute_distance_ratios(deviations))
        margin = 1 + 1 / len(deviations)  # A single sample may simply be an outlier.
        if deviations.shape[1] < MIN_PROFILE_GENES or ratio <= _MAX_DISTANCE_RATIO * margin:
            return None
        return f"its samples lie {ratio:.2g} times as far from their mean as they do"


def summarize_scale(deviations: np.ndarray, class_indices: np.ndarray) -> ScaleSummary:
    """Summarize training `deviations` of shape (samples, genes), in which NaN is missing."""
    class_counts, sample_count = np.bincount(class_indices), len(deviations)
    degrees_of_freedom = max(sample_count - len(class_counts), 1)
    class_means = (
        np.eye(len(class_counts))[:, class_indices] @ np.nan_to_num(deviations) / class_counts[:, None]
    )
    residuals = deviations - class_means[class_indices]
    mean_square = _average_observed(np.square(deviations)).mean()
    return ScaleSummary(
        class_means.mean(axis=1),
        class_counts,
        math.sqrt(np.square(_average_observed(residuals)).sum() / degrees_of_freedom),
        math.sqrt(_average_observed(np.square(residuals)).sum() / degrees_of_freedom),
        math.sqrt(mean_square * (sample_count + 1) / max(sample_count - 1, 1)),
    )


def _average_observed(values: np.ndarray) -> np.ndarray:
    """Return the mean of each row's values that are not NaN, or 0 if it has none."""
    return np.nansum(values, axis=1) / np.maximum((~np.isnan(values)).sum(axis=1), 1)
