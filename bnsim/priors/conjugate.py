"""One gene's Bayesian linear regression, with coefficients for each class, under many conjugate priors.

Results are indexed by prior and by row of `Regression.variance_ratios`.
"""

import numpy as np

from bnsim.priors.conjugate_kernels import LANES, Regression, Solution, Workspace, solve_regressions
from bnsim.utils.jit import allocate_aligned


def compute_evidence_terms(regression: Regression) -> tuple[np.ndarray, np.ndarray]:
    """Return log det(I + Rᵀ XᵀX R), where R Rᵀ is the prior covariance, and the penalized sum of squares."""
    weights = np.ones((len(regression.prior_means), len(regression.variance_ratios)))
    solution = _solve(regression, weights, with_moments=False)
    return solution.log_determinants, solution.sums_of_squares


def compute_posterior_moments(regression: Regression, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior means where `weights` is nonzero, and the weighted sum of the covariances."""
    solution = _solve(regression, weights, with_moments=True)
    return solution.means, solution.covariance


def _solve(regression: Regression, weights: np.ndarray, with_moments: bool) -> Solution:
    _, class_count, regressor_count = regression.prior_means.shape
    size = class_count * regressor_count + 1
    solution = Solution(
        log_determinants=np.zeros(weights.shape),
        sums_of_squares=np.zeros(weights.shape),
        means=np.zeros((*weights.shape, class_count, regressor_count if with_moments else 0)),
        covariance=np.zeros((class_count, regressor_count) * 2),
    )
    workspace = Workspace(
        regressors=np.empty(size, np.int64),
        loadings=np.empty((size, class_count)),
        residual_products=np.empty((class_count, regressor_count + 1)),
        precisions=allocate_aligned(class_count * LANES),
        matrix=allocate_aligned(size * size * LANES),
        column=allocate_aligned((size + 1) * LANES),
    )
    solve_regressions(regression, weights, with_moments, workspace, solution)
    return solution
