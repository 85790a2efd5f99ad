import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg

from bnsim.priors.conjugate import compute_evidence_terms, compute_posterior_moments
from bnsim.priors.conjugate_kernels import Regression


@given(st.integers(1, 3), st.integers(1, 5), st.integers(1, 11), st.integers(0, 1000))
def test_sweeps_match_dense_algebra(class_count, regressor_count, ratio_count, seed):
    generator = np.random.default_rng(seed)
    tables = generator.normal(size=(class_count, 4, regressor_count + 1))
    roots = generator.normal(size=(3, regressor_count, class_count, class_count)) * generator.integers(
        2, size=(3, regressor_count, 1, class_count)
    )
    prior_means, prior_covariances = (
        generator.normal(size=(3, class_count, regressor_count)),
        roots @ roots.swapaxes(2, 3),
    )
    ratios, weights = (
        generator.uniform(0.3, 3, (ratio_count, class_count)),
        generator.random((3, ratio_count)),
    )
    regression = Regression(tables.swapaxes(1, 2) @ tables, prior_means, prior_covariances, ratios)
    log_determinants, sums_of_squares = compute_evidence_terms(regression)
    means, covariance = compute_posterior_moments(regression, weights)

    X, y, expected_covariance = linalg.block_diag(*tables[:, :, :-1]), tables[:, :, -1].ravel(), 0
    for prior, row in np.ndindex(weights.shape):
        prior_covariance = np.einsum(
            "iyz,ij->yizj", prior_covariances[prior], np.eye(regressor_count)
        ).reshape(class_count * regressor_count, -1)
        residual_variances, residuals = np.repeat(ratios[row], 4), y - X @ prior_means[prior].ravel()
        marginal = np.diag(residual_variances) + X @ prior_covariance @ X.T
        gain = prior_covariance @ X.T @ np.linalg.inv(marginal)
        expected_covariance += weights[prior, row] * (prior_covariance - gain @ X @ prior_covariance)
        assert np.isclose(
            log_determinants[prior, row], np.linalg.slogdet(marginal)[1] - np.log(residual_variances).sum()
        )
        assert np.isclose(sums_of_squares[prior, row], residuals @ np.linalg.solve(marginal, residuals))
        np.testing.assert_allclose(
            means[prior, row].ravel(), prior_means[prior].ravel() + gain @ residuals, atol=1e-8
        )
    np.testing.assert_allclose(covariance.reshape(expected_covariance.shape), expected_covariance, atol=1e-8)
