"""95% score intervals, which have nonzero width even at an error of 0 or an AUC of 1."""

from collections.abc import Callable

import numpy as np

_CANDIDATE_VALUES = np.linspace(0, 1, 10_001)
_NORMAL_QUANTILE = 1.959964


def compute_error_interval(error: float, sample_count: int) -> tuple[float, float]:
    """Compute Wilson's interval for an error rate."""
    return _invert_score_test(error, lambda p: p * (1 - p) / sample_count)


def compute_auc_interval(auc: float, positive_count: int, negative_count: int) -> tuple[float, float]:
    """Compute the interval for an AUC, with Hanley and McNeil's variance at the mean of the class sizes."""
    mean_count = (positive_count + negative_count) / 2

    def compute_variance(a: np.ndarray) -> np.ndarray:
        inflation = 1 + (mean_count - 1) * ((1 - a) / (2 - a) + a / (1 + a))
        return a * (1 - a) * inflation / (positive_count * negative_count)

    return _invert_score_test(auc, compute_variance)


def _invert_score_test(
    estimate: float, compute_variance: Callable[[np.ndarray], np.ndarray]
) -> tuple[float, float]:
    """Return the minimum and maximum true value in [0, 1] that a score test of `estimate` does not reject."""
    squared_deviations = np.square(_CANDIDATE_VALUES - estimate)
    is_accepted = squared_deviations <= _NORMAL_QUANTILE**2 * compute_variance(_CANDIDATE_VALUES)
    accepted_values = _CANDIDATE_VALUES[is_accepted]
    return float(accepted_values.min(initial=estimate)), float(accepted_values.max(initial=estimate))
