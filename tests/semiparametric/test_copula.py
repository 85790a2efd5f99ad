import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, log_expit, logit
from sklearn.exceptions import NotFittedError

import bnsim
from bnsim.semiparametric import ArchimedeanCopula
from bnsim.semiparametric.copula import FINE_GRID
from bnsim.semiparametric.generator import ArchimedeanGenerator


def compute_clayton_log_density(u, v):
    return np.log(3) - 3 * np.log(u * v) - 2.5 * np.log(u**-2 + v**-2 - 1)


def compute_frank_log_density(u, v):
    return (
        np.log(-5 * np.expm1(-5))
        - 5 * (u + v)
        - 2 * np.log(-np.expm1(-5) - np.expm1(-5 * u) * np.expm1(-5 * v))
    )


def compute_gumbel_log_density(u, v):
    x, y = -np.log(u), -np.log(v)
    radius = np.hypot(x, y)
    return x + y - radius + np.log(x * y * (radius + 1) / radius**3)


FAMILIES = {
    compute_clayton_log_density: (2 * log_expit(FINE_GRID), 0.5),
    compute_frank_log_density: (5 * expit(FINE_GRID), 0.4567),
    compute_gumbel_log_density: (np.log1p(-log_expit(FINE_GRID)) - 2 * np.log(-log_expit(FINE_GRID)), 0.5),
}


def sample_family(family, size, seed):
    """Invert the conditional distribution numerically, independently of the sampler under test."""
    generator = np.random.default_rng(seed)
    u, levels = generator.random(size), expit(np.linspace(-12, 12, 2000))
    weights = np.exp(family(u[:, None], levels)) * levels * (1 - levels)
    indices = (weights.cumsum(axis=1) < generator.random((size, 1)) * weights.sum(axis=1, keepdims=True)).sum(
        axis=1
    )
    return np.column_stack([u, expit(logit(levels[indices]) + generator.uniform(-0.006, 0.006, size))])


@pytest.mark.parametrize("family", FAMILIES)
def test_tabulated_density_matches_closed_form(family):
    u, v = np.meshgrid(*[np.linspace(0.001, 0.999, 30)] * 2)
    actual = ArchimedeanGenerator(FINE_GRID, FAMILIES[family][0]).compute_log_density(
        logit([u.ravel(), v.ravel()])
    )
    np.testing.assert_allclose(actual, family(u, v).ravel(), atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_families_are_recovered_within_a_hundredth_of_a_nat(family):
    model, test = (
        ArchimedeanCopula().fit(stats.expon.ppf(sample_family(family, 2000, 0))),
        sample_family(family, 4000, 1),
    )
    assert family(*test.T).mean() - model.score(test) < 0.01
    assert model.tau_ == pytest.approx(FAMILIES[family][1], abs=0.03)
    if family is not compute_frank_log_density:
        assert (
            max(model.tail_dependence_) == model.tail_dependence_[family is compute_gumbel_log_density] > 0.45
        )


def test_gradient_matches_finite_differences():
    grid, generator = np.linspace(-8, 8, 81), np.random.default_rng(0)
    g, direction, pairs = grid + np.sin(grid), generator.normal(size=81), 3 * generator.logistic(size=(2, 50))
    forward, backward = (
        ArchimedeanGenerator(grid, g + t * direction).compute_log_density(pairs).sum() for t in (1e-7, -1e-7)
    )
    assert ArchimedeanGenerator(grid, g).compute_log_likelihood(pairs)[1] @ direction == pytest.approx(
        (forward - backward) / 2e-7, rel=1e-4
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_density_distribution_and_samples_agree(sign):
    model = ArchimedeanCopula(1.0).fit(sample_family(compute_frank_log_density, 500, 0) * [1, sign])
    midpoints = (np.stack(np.meshgrid(*[np.arange(400)] * 2), axis=-1).reshape(-1, 2) + 0.5) / 400
    density, draws = np.exp(model.score_samples(midpoints)), model.sample(20_000, random_state=0)
    assert density.mean() == pytest.approx(1, abs=2e-3)
    for expected in (
        (density * (midpoints < [0.3, 0.6]).all(axis=1)).mean(),
        (draws < [0.3, 0.6]).all(axis=1).mean(),
    ):
        assert model.cdf([0.3, 0.6])[0] == pytest.approx(expected, abs=0.01)
    assert stats.kendalltau(*draws.T).statistic == pytest.approx(model.tau_, abs=0.015)
    assert model.tau_ * sign > 0.35


@pytest.mark.parametrize("method", ["score_samples", "score", "cdf", "transform"])
def test_unfitted_copula_raises_not_fitted_error(method):
    with pytest.raises(NotFittedError):
        getattr(ArchimedeanCopula(), method)([[0.3, 0.6]])


def test_invalid_data_raise_model_error():
    x = np.random.default_rng(0).normal(size=(100, 2))
    for data, message in [
        (x[:5], "at least 20"),
        (np.maximum(x, 0), "too many ties"),
        (x * [1, 0], "constant"),
        (x * [1, np.nan], "missing"),
        (x[:, [0, 0]], "monotone"),
    ]:
        with pytest.raises(bnsim.ModelError, match=message):
            ArchimedeanCopula().fit(data)
    with pytest.raises(bnsim.ModelError, match="transform"):
        ArchimedeanCopula(1.0).fit(x).score_samples(x)
