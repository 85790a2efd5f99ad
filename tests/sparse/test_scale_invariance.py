"""The sparse models give equivalent fits whatever the units of each column and of y."""

import numpy as np
import pytest

from bnsim.sparse import NetworkSparseClassifier, RegulatorDiscovery, SpikeSlabRegressor


def make_problem(gene_count):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(40, gene_count))
    X[:, 5] = 0.1
    y = X[:, :3] @ [2, -1, 1] + 0.3 * generator.normal(size=40)
    return X, y, 10 ** generator.uniform(-12, 12, gene_count)


@pytest.mark.parametrize("gene_count", [10, 100])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("y_unit", [1e-9, 1e9])
def test_regressor_is_scale_equivariant(gene_count, fit_intercept, y_unit):
    X, y, units = make_problem(gene_count)
    expected = SpikeSlabRegressor(fit_intercept=fit_intercept).fit(X, y)
    model = SpikeSlabRegressor(fit_intercept=fit_intercept).fit(X * units, y * y_unit)
    np.testing.assert_allclose(model.coef_ * units / y_unit, expected.coef_, atol=1e-8)
    np.testing.assert_allclose(model.inclusion_, expected.inclusion_, atol=1e-8)
    np.testing.assert_allclose(
        np.divide(model.predict((X + 1) * units, return_std=True), y_unit),
        expected.predict(X + 1, return_std=True),
    )


def test_refit_with_learned_hyperparameters_reproduces_coefficients():
    X, y, units = make_problem(10)
    learned = SpikeSlabRegressor().fit(X * units, y)
    refitted = SpikeSlabRegressor(learned.noise_variance_, learned.sparsity_, learned.slab_variance_)
    np.testing.assert_allclose(refitted.fit(X * units, y).coef_ * units, learned.coef_ * units, atol=1e-3)


def test_classifier_and_regulator_discovery_are_scale_invariant():
    X, y, units = make_problem(10)
    np.testing.assert_allclose(
        NetworkSparseClassifier().fit(X * units, y > 0).predict_proba(X * units),
        NetworkSparseClassifier().fit(X, y > 0).predict_proba(X),
    )
    np.testing.assert_allclose(
        RegulatorDiscovery().fit(X * units).coef_, RegulatorDiscovery().fit(X).coef_, atol=1e-8
    )
