"""Evaluation of a Gaussian kernel sum in time that is nearly independent of its number of centers.

The centers in each narrow box are summed by one Hermite series about its midpoint, as in the fast Gauss
transform. Far from all the centers the series would lose relative accuracy, so there the non-negligible terms
are summed directly.
"""

import math
from typing import NamedTuple

import numpy as np

from bnsim.utils.errors import ConvergenceError
from bnsim.utils.jit import compile_inline, compile_kernel

_BOX_WIDTH, _TERM_COUNT = 0.25, 16
_MAX_SERIES_DISTANCE = 4.0
"""The series are used at points that have a center within this distance."""
_LOG_ROOT_2PI = math.log(2 * math.pi) / 2


class KernelMixture(NamedTuple):
    """An equally weighted sum of unit-variance normal densities."""

    centers: np.ndarray
    """Shape (n,), sorted."""
    midpoints: np.ndarray
    """Of the nonempty boxes; shape (box_count,), sorted."""
    moments: np.ndarray
    """The sums of (center - midpoint)^k / k! over each box; shape (box_count, _TERM_COUNT)."""

    @classmethod
    def from_centers(cls, centers: np.ndarray) -> KernelMixture:
        centers = np.sort(centers)
        midpoints = np.round(centers / _BOX_WIDTH) * _BOX_WIDTH
        box_starts = np.flatnonzero(np.diff(midpoints, prepend=-np.inf))
        powers = np.vander(centers - midpoints, _TERM_COUNT, increasing=True)
        moments = np.add.reduceat(powers, box_starts) / np.cumprod([1.0, *range(1, _TERM_COUNT)])
        return cls(centers, midpoints[box_starts], moments)

    def compute_log_density(self, points: np.ndarray) -> np.ndarray:
        return _compute_log_sums(self, points, False) - math.log(len(self.centers))

    def compute_log_cdf(self, points: np.ndarray) -> np.ndarray:
        return np.minimum(_compute_log_sums(self, points, True) - math.log(len(self.centers)), 0.0)

    def compute_quantiles(self, log_levels: np.ndarray) -> np.ndarray:
        """Invert `compute_log_cdf` by Newton's method, safeguarded by bisection."""
        low, high = (np.full(len(log_levels), end) for end in self.centers[[0, -1]] + [-40, 40])
        points = self.centers[(np.exp(log_levels) * (len(self.centers) - 1)).astype(int)]
        for _ in range(200):
            residuals = (values := self.compute_log_cdf(points)) - log_levels
            low, high = np.where(residuals < 0, points, low), np.where(residuals < 0, high, points)
            is_converged = (np.abs(residuals) < 1e-13 * (1 - log_levels)) | (
                high - low < 1e-13 * (1 + np.abs(points))
            )
            if is_converged.all():
                return points
            candidates = points - residuals * np.exp(
                np.minimum(values - self.compute_log_density(points), 50)
            )
            candidates = np.where((low < candidates) & (candidates < high), candidates, (low + high) / 2)
            points = np.where(is_converged, points, candidates)
        raise ConvergenceError("the quantiles of the density did not converge in 200 iterations")


@compile_kernel
def _compute_log_sums(mixture: KernelMixture, points: np.ndarray, is_cumulative: bool) -> np.ndarray:
    """Compute log Σ φ(point - center), or log Σ Φ if `is_cumulative`; `points` and the result are (m,)."""
    sums, centers = np.empty(len(points)), mixture.centers
    for i, point in enumerate(points):
        right = min(np.searchsorted(centers, point), len(centers) - 1)
        distance = min(abs(point - centers[right]), abs(point - centers[max(right - 1, 0)]))
        cutoff = math.sqrt(distance**2 + 80) * (1 + 1e-12)  # More distant terms are below rounding error.
        if distance < _MAX_SERIES_DISTANCE or (is_cumulative and point > centers[0]):
            sums[i] = math.log(_sum_box_series(mixture, point, min(cutoff, 12.0), is_cumulative))
            continue
        total = 0.0
        for center in centers[
            np.searchsorted(centers, point - cutoff) : np.searchsorted(centers, point + cutoff)
        ]:
            ratio = _compute_mills_ratio(center - point) if is_cumulative else 1.0
            total += ratio * math.exp((distance**2 - (point - center) ** 2) / 2)
        sums[i] = math.log(total) - distance**2 / 2 - _LOG_ROOT_2PI
    return sums


@compile_inline
def _sum_box_series(mixture: KernelMixture, point: float, cutoff: float, is_cumulative: bool) -> float:
    """Sum the series of the boxes within `cutoff` of `point`. The sorted midpoints allow an early exit.

    φ(z - d) = φ(z) Σ He_k(z) d^k / k!, and Φ(z - d) = Φ(z) - φ(z) Σ He_(k-1)(z) d^k / k!.
    """
    total = 0.0
    for box, midpoint in enumerate(mixture.midpoints):
        z, moments = point - midpoint, mixture.moments[box]
        if z < -cutoff:
            break
        if z > cutoff:
            total += moments[0] * is_cumulative
            continue
        series, previous_hermite, hermite = 0.0, 0.0, 1.0
        for k in range(_TERM_COUNT - is_cumulative):
            series += hermite * moments[k + is_cumulative]
            previous_hermite, hermite = hermite, z * hermite - k * previous_hermite
        series *= math.exp(-(z**2) / 2 - _LOG_ROOT_2PI)
        total += moments[0] * math.erfc(-z / math.sqrt(2)) / 2 - series if is_cumulative else series
    return total


@compile_inline
def _compute_mills_ratio(z: float) -> float:
    """Compute Φ(-z) / φ(z) by its continued fraction, for z ≥ `_MAX_SERIES_DISTANCE`."""
    fraction = z
    for k in range(40, 0, -1):
        fraction = z + k / fraction
    return 1 / fraction
