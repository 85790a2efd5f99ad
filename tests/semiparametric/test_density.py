import numpy as np
import pytest
from scipy import integrate, stats

from bnsim.semiparametric import BackTransformedKDE

KDE = BackTransformedKDE().fit(50 + 3 * np.random.default_rng(0).standard_t(4, 500))


def test_density_matches_its_formula_and_integrates_to_one():
    values, x = np.random.default_rng(0).standard_t(4, 50), np.linspace(-9, 9, 19)
    model = BackTransformedKDE().fit(values)
    base = stats.t(3, model.location_, model.scale_)
    t, centers = stats.norm.ppf(base.cdf(x)), stats.norm.ppf(base.cdf(values))
    kernels = stats.norm.pdf(t[:, None], centers, model.bandwidth_).mean(axis=1)
    np.testing.assert_allclose(model.pdf(x), base.pdf(x) / stats.norm.pdf(t) * kernels, rtol=1e-8)
    g = np.linspace(-14, 14, 20_001)
    assert integrate.simpson(KDE.pdf(50 + np.sinh(g)) * np.cosh(g), x=g) == pytest.approx(1, abs=1e-6)


def test_tails_quantiles_and_samples_agree():
    levels = np.array([1e-200, 1e-12, 0.01, 0.5, 0.99])
    np.testing.assert_allclose(KDE.cdf(KDE.ppf(levels)), levels, rtol=1e-6)
    assert KDE.sf(KDE.ppf(1 - 1e-12))[0] == pytest.approx(1e-12, rel=1e-3)
    extreme_points = [-1e300, -1e100, -1e10, 1e10, 1e100, 1e300]
    assert (np.diff(KDE.normal_scores(extreme_points)) > 0).all()
    assert np.isfinite(KDE.score_samples(extreme_points)).all()
    draws = np.sort(KDE.sample(200_000, random_state=0))
    assert draws[:10_000].mean() == pytest.approx(KDE.tail_mean(0.05), abs=0.15)
