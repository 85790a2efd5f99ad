import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp, softmax
from sklearn.utils.estimator_checks import check_estimator

import bnsim
from bnsim.reproductions import sparse_signal
from bnsim.sparse import NetworkSparseClassifier, RegulatorDiscovery, SpikeSlabRegressor
from bnsim.sparse import propagation as ep


def enumerate_posterior(X, y, noise_variance, sparsity, slab_variance):
    """Compute the posterior mean, the inclusion probabilities and the log evidence, over all supports."""
    supports, log_joints, means = np.array(list(itertools.product((0, 1), repeat=X.shape[1]))), [], []
    for support in supports:
        covariance = noise_variance * np.eye(len(y)) + slab_variance * (X * support) @ X.T
        log_joints.append(
            stats.multivariate_normal.logpdf(y, cov=covariance)
            + stats.bernoulli.logpmf(support, sparsity).sum()
        )
        means.append(slab_variance * support * (X.T @ np.linalg.solve(covariance, y)))
    return softmax(log_joints) @ means, softmax(log_joints) @ supports, logsumexp(log_joints)


@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 10**6))
def test_gaussian_posterior_matches_dense_algebra(n, d, seed):
    generator = np.random.default_rng(seed)
    X, y = generator.normal(size=(n, d)), generator.normal(size=n)
    sites = ep.Gaussian(10 ** generator.uniform(-1, 3, d), generator.normal(size=d))
    covariance = np.linalg.inv(np.diag(sites.precision) + X.T @ X / 0.3)
    posterior, variances = ep.compute_posterior(X, y, 0.3, sites), covariance.diagonal()
    np.testing.assert_allclose(posterior.cavity.precision + sites.precision, 1 / variances)
    np.testing.assert_allclose(
        posterior.cavity.shift + sites.shift,
        covariance @ (sites.shift + X.T @ y / 0.3) / variances,
        atol=1e-8,
    )
    np.testing.assert_allclose(posterior.covariance.compute_variances(X), np.diag(X @ covariance @ X.T))
    marginal = stats.multivariate_normal(X @ sites.mean, 0.3 * np.eye(n) + X / sites.precision @ X.T)
    assert posterior.log_evidence == pytest.approx(marginal.logpdf(y))


@pytest.mark.parametrize(("is_orthonormal", "tolerance"), [(True, 1e-9), (False, 0.01)])
def test_posterior_matches_enumeration(is_orthonormal, tolerance):
    generator, errors = np.random.default_rng(0), []
    for _ in range(7):
        X = generator.normal(size=(30, 7))
        X = np.linalg.qr(X)[0] if is_orthonormal else X
        y = X @ (generator.normal(size=7) * (generator.random(7) < 0.3)) + 0.5 * generator.normal(size=30)
        model = SpikeSlabRegressor(0.25, 0.3, 1.0, fit_intercept=False).fit(X, y)
        actual = model.coef_, model.inclusion_, model.log_evidence_
        errors.append(
            [
                np.abs(a - b).max()
                for a, b in zip(actual, enumerate_posterior(X, y, 0.25, 0.3, 1.0), strict=True)
            ]
        )
    assert np.median(errors, axis=0).max() < tolerance


def test_learned_hyperparameters_recover_spikes_at_any_scale():
    errors = []
    for seed in range(9):
        X, y, weights = sparse_signal.generate_problem("Gaussian", [0, seed])
        model = SpikeSlabRegressor().fit(1e4 * X + 7, 1e-3 * y + 5)
        errors.append(np.linalg.norm(model.coef_ * 1e7 - weights) / np.linalg.norm(weights))
    assert np.median(errors) < 0.025
    assert 0.002 < model.noise_variance_**0.5 * 1e3 < 0.01


def test_high_dimensional_fit_has_subquadratic_memory_and_calibrated_std():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(600, 5000))
    X[:, 9] = 1
    y = X[:, :3] @ [2, -2, 1.5] + generator.normal(size=600)
    tracemalloc.start()
    model = SpikeSlabRegressor().fit(X[:100], y[:100])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    mean, std = model.predict(X[100:], return_std=True)
    assert peak < 8 * 5000**2 / 3
    assert np.flatnonzero(model.inclusion_ > 0.9).tolist() == [0, 1, 2]
    assert np.std((y[100:] - mean) / std) == pytest.approx(1, abs=0.25)


def test_exceeding_max_iter_raises_convergence_error():
    with pytest.raises(bnsim.ConvergenceError):
        SpikeSlabRegressor(max_iter=3).fit(*sparse_signal.generate_problem("±1", [0])[:2])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator_class", [SpikeSlabRegressor, NetworkSparseClassifier, RegulatorDiscovery])
def test_scikit_learn_checks(estimator_class):
    results = check_estimator(estimator_class(), on_fail=None)
    assert not {
        result["check_name"]: result["exception"] for result in results if result["status"] == "failed"
    }
