import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import bnsim
from bnsim import EpsilonContamination, HistogramClassifier, PPoint, RMLClassifier
from bnsim.reproductions import zipf


def iterate_counts(distribution, n):
    """Yield every vector of counts, with its multinomial probability."""
    for points in itertools.combinations_with_replacement(range(len(distribution)), n):
        counts = np.bincount(np.array(points, int), minlength=len(distribution))
        yield (
            counts,
            math.factorial(n)
            * math.prod(p**u / math.factorial(u) for p, u in zip(distribution, counts, strict=True)),
        )


def enumerate_moments(truth, sizes, c, means, lambdas, ties):
    moments = np.zeros(2)
    for (u, p), (v, q) in itertools.product(*map(iterate_counts, truth, sizes, strict=True)):
        first, second = (
            n * ((1 - weight) * counts + weight * mean) / (((1 - weight) * n + weight) or 1)
            for n, counts, weight, mean in zip(sizes, (u, v), lambdas, means, strict=True)
        )
        is_second = np.where(np.isclose(first, second, rtol=1e-10, atol=0), ties == "last", second > first)
        error = c * truth[0][is_second].sum() + (1 - c) * truth[1][~is_second].sum()
        moments += p * q * np.array([error, error**2])
    return moments


@settings(max_examples=80)
@given(
    bins=st.integers(1, 4),
    n=st.one_of(st.tuples(st.integers(0, 5), st.integers(1, 5)), st.integers(1, 5)),
    lambdas=st.tuples(*[st.sampled_from([0, 0.5, 0.9, 1])] * 2),
    ties=st.sampled_from(["first", "last"]),
    seed=st.integers(0, 10**6),
)
def test_exact_moments_match_enumeration(bins, n, lambdas, ties, seed):
    generator = np.random.default_rng(seed)
    truth, means = generator.dirichlet(np.full(bins, 0.02 if seed % 3 == 0 else 1), (2, 2))
    splits = (
        {n: 1} if isinstance(n, tuple) else {(k, n - k): stats.binom.pmf(k, n, 0.3) for k in range(n + 1)}
    )
    expected = sum(
        probability * enumerate_moments(truth, sizes, 0.3, means, lambdas, ties)
        for sizes, probability in splits.items()
    )
    moments = bnsim.error_moments(RMLClassifier(list(means), lambdas, ties=ties), truth, n, 0.3)
    assert moments.method == "exact"
    assert [moments.mean, moments.second] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("bins", "n"), [(512, (50, 70)), (4, (900, 600)), (2**12, 12)])
def test_large_problems_match_monte_carlo(bins, n):
    truth = zipf.compute_zipf_distributions(bins, 0.1 if bins == 4 else 1)
    exact, simulated = (
        bnsim.error_moments(
            HistogramClassifier([0.5, 0.5]), truth, n, method=method, repeats=4000, random_state=0
        )
        for method in ("auto", "monte-carlo")
    )
    assert exact.mean == pytest.approx(simulated.mean, abs=4 * simulated.standard_error)
    assert exact.variance == pytest.approx(simulated.variance, rel=0.15)


@pytest.mark.parametrize(
    ("b", "a", "kind", "n", "expected"),
    [
        (8, 0.5, "ε=0.3", (8, 12), [0.382436291409482, 0.1474092618527875]),
        (8, 0.5, "partition 1", (8, 12), [0.40130671821760827, 0.1630139725041383]),
    ],
)
def test_the_theorems_match_an_independent_implementation(b, a, kind, n, expected):
    truth = zipf.compute_zipf_distributions(b, a)
    knowledge = zipf.build_uncertainty_classes(truth, kind, 10)
    rule = RMLClassifier(knowledge, zipf.compute_fixed_regularization(truth, knowledge, n), ties="last")
    moments = bnsim.error_moments(rule, truth, n, 0.4)
    assert moments.method == "normal approximation"
    assert [moments.mean, moments.second] == pytest.approx(expected, abs=1e-8)
    simulated = bnsim.error_moments(rule, truth, n, 0.4, method="monte-carlo", random_state=0)
    assert simulated.mean == pytest.approx(moments.mean, abs=4 * simulated.standard_error)


def compute_bivariate_normal_cdf(h, k, rho):
    if rho < -1 + 1e-9:
        return max(stats.norm.cdf(h) + stats.norm.cdf(k) - 1, 0)
    integral = integrate.quad(
        lambda t: math.exp(-(h * h - 2 * h * k * math.sin(t) + k * k) / 2 / math.cos(t) ** 2),
        0,
        math.asin(rho),
    )
    return stats.norm.cdf(h) * stats.norm.cdf(k) + integral[0] / (2 * math.pi)


@pytest.mark.parametrize("second", [[[0, 1], [2, 3]], [[0, 2], [1, 3]], 0.15, 0.9], ids=str)
def test_correlated_bins_match_the_bivariate_normal(second):
    truth, sizes = np.array(zipf.compute_zipf_distributions(4, 1)), (2, 2)
    second_class = (
        PPoint(truth[1], second, 2) if isinstance(second, list) else EpsilonContamination(truth[1], second, 2)
    )
    knowledge, per_count, scale = [PPoint(truth[0], [[0, 1], [2, 3]], 2), second_class], 0.2 / 1.2, 0.8 / 1.2
    covariance = scale**2 * sum(random_class.covariance for random_class in knowledge) / 2
    deviations, costs, expected = np.sqrt(np.diag(covariance)), (truth[0] - truth[1]) / 2, 0.0
    for (u, p), (v, q) in itertools.product(*map(iterate_counts, truth, sizes, strict=True)):
        z = (per_count * (v - u) + scale * (knowledge[1].mean - knowledge[0].mean)) / deviations
        joint = np.diag(stats.norm.cdf(z))
        for k, j in itertools.combinations(range(4), 2):
            joint[k, j] = joint[j, k] = compute_bivariate_normal_cdf(
                z[k], z[j], covariance[k, j] / (deviations[k] * deviations[j])
            )
        expected += p * q * (0.25 + costs @ np.diag(joint) + costs @ joint @ costs)
    assert bnsim.error_moments(RMLClassifier(knowledge, 0.8), truth, sizes).second == pytest.approx(
        expected, abs=1e-9
    )
