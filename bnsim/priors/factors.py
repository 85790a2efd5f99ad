"""Densities that are mixtures of products of Student regressions, with one factor for each gene."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln


class Factor(NamedTuple):
    """The conditional Student density of one gene, for each class."""

    gene: int
    columns: np.ndarray
    """(regressors,): gene indexes, where -1 is the intercept."""
    slopes: np.ndarray
    """(classes, regressors): the posterior means of the coefficients."""
    covariances: np.ndarray
    """(classes, regressors, regressors): the posterior covariances of the coefficients."""
    residual_variances: np.ndarray
    """(classes,)."""
    degrees_of_freedom: np.ndarray
    """(classes,)."""

    def compute_log_densities(self, design: np.ndarray) -> np.ndarray:
        """Return log densities by class and point, for a `design` from `standardize_points`."""
        regressors, nu = design[self.columns], self.degrees_of_freedom[:, None]
        mean_variances = np.einsum("yip,ip->yp", self.covariances @ regressors, regressors)
        scales = nu * (mean_variances + self.residual_variances[:, None])
        squared_residuals = np.square(design[self.gene] - self.slopes @ regressors)
        constants = gammaln((nu + 1) / 2) - gammaln(nu / 2) - np.log(np.pi) / 2
        return constants + nu / 2 * np.log(scales) - (nu + 1) / 2 * np.log(scales + squared_residuals)


def compute_log_densities(
    points: np.ndarray,
    center: np.ndarray,
    scale: np.ndarray,
    components: Sequence[tuple[float, list[Factor]]],
) -> np.ndarray:
    """Return a mixture's log densities by point and class. Each component is a log weight and its factors."""
    design = standardize_points(points, center, scale)
    log_terms = [
        log_weight + sum(factor.compute_log_densities(design) for factor in factors)
        for log_weight, factors in components
    ]
    return np.logaddexp.reduce(log_terms).T - np.log(scale).sum()


def standardize_points(points: np.ndarray, center: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return the transposed design matrix: a standardized row for each gene, and then a row of ones."""
    return np.ascontiguousarray(np.vstack([((points - center) / scale).T, np.ones(len(points))]))
