import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from bnsim.semiparametric.kernel_sums import KernelMixture


@given(st.integers(1, 400), st.sampled_from([0.01, 1, 8, 300]), st.integers(0, 1000))
def test_hermite_series_match_direct_sums(count, scale, seed):
    generator = np.random.default_rng(seed)
    centers = scale * generator.standard_t(3, count)
    points = generator.choice(centers, 60) + generator.normal(size=60) * generator.choice([1, 5, 100], 60)
    mixture, differences = KernelMixture.from_centers(centers), points[:, None] - centers
    for evaluate, compute_log_terms in (
        (mixture.compute_log_density, stats.norm.logpdf),
        (mixture.compute_log_cdf, special.log_ndtr),
    ):
        expected = special.logsumexp(compute_log_terms(differences), axis=1) - np.log(count)
        np.testing.assert_allclose(evaluate(points), expected, rtol=1e-11, atol=1e-11)
    log_levels = np.log([1e-300, 1e-9, 0.01, 0.3, 0.5])
    np.testing.assert_allclose(
        mixture.compute_log_cdf(mixture.compute_quantiles(log_levels)), log_levels, rtol=1e-8
    )
