"""The posterior under a mixture of Dirichlet priors, centered on each member of a class and on its mean.

Arrays are by training set, concentration and center. The last center is the mean.
"""

import numpy as np

from bnsim.moments.estimates import Estimate, Samples
from bnsim.utils.jit import compile_inline, compile_reduction

DEFAULT_CONCENTRATIONS = np.array([8.0, 32.0, 128.0, 1024.0, 16384.0])
"""The equivalent sample sizes of a center. The largest approximates a point mass for small samples."""

MEAN_PRIOR = 0.2
"""The prior probability of the mean, which is the best center when the members surround the truth."""

COMMON_THETA_PRIOR = 0.9
"""The prior probability that classes over the same θ have the same true θ."""

_MIN_PROBABILITY = 1e-18  # Prevents underflow in the product over twelve samples.
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023


def compute_likelihoods(
    samples: Samples, members: np.ndarray, mean: np.ndarray, concentrations: np.ndarray
) -> np.ndarray:
    """Return the marginal likelihoods, up to a factor per training set, at a cost independent of the bins."""
    observed_bins, inverse = np.unique(samples.bins, return_inverse=True)
    centers = np.maximum(
        np.column_stack([members[:, observed_bins].T, mean[observed_bins]]), _MIN_PROBABILITY, order="C"
    )
    products = np.empty((len(samples.sizes), len(concentrations), centers.shape[1]))
    buffers = products, products.view(np.int64), np.empty(products.shape[1:], np.int64)
    _compute_polya_products(centers, concentrations, inverse, samples.earlier_counts, samples.sizes, *buffers)
    return products


def convert_to_posteriors(likelihoods: list[np.ndarray], has_common_theta: bool) -> None:
    """Convert each class's likelihoods in place. With a common θ, the other classes inform its prior."""
    evidence = [table.sum(axis=1) for table in likelihoods]
    member_counts = [table.shape[1] - 1 for table in evidence]
    priors = [np.append(np.full(count, (1 - MEAN_PRIOR) / count), MEAN_PRIOR) for count in member_counts]
    odds = [table / (table @ prior)[:, None] for table, prior in zip(evidence, priors, strict=True)]
    for y, (table, prior) in enumerate(zip(likelihoods, priors, strict=True)):
        if has_common_theta:
            prior = prior * (
                COMMON_THETA_PRIOR * np.prod(odds[:y] + odds[y + 1 :], axis=0) + 1 - COMMON_THETA_PRIOR
            )
        table *= (prior / (prior * evidence[y]).sum(axis=1, keepdims=True))[:, None]


def build_predictive_estimate(
    posterior: np.ndarray, sizes: np.ndarray, members: np.ndarray, concentrations: np.ndarray
) -> Estimate:
    """Return the posterior expectation of (α center + counts) / (α + n)."""
    weights = ((concentrations / (concentrations + sizes[:, None]))[:, None] @ posterior)[:, 0]
    per_count = (posterior.sum(axis=2) / (concentrations + sizes[:, None])).sum(axis=1)
    return Estimate(per_count, weights[:, :-1] + weights[:, -1:] / len(members), members)


@compile_inline
def _get_polya_factor(
    centers: np.ndarray, alpha: float, bins: np.ndarray, earlier_counts: np.ndarray, point: int, size: int
) -> tuple[np.ndarray, float, float]:
    """Return a row of `centers`, a slope and an intercept, whose affine form is a sample's probability.

    `bins` and `earlier_counts` are one training set's rows. The probability is 1 if `point >= size`.
    """
    if point >= size:
        return centers[0], 0.0, 1.0
    return centers[bins[point]], alpha / (alpha + point), earlier_counts[point] / (alpha + point)


@compile_reduction
def _compute_polya_products(
    centers: np.ndarray,
    concentrations: np.ndarray,
    bins: np.ndarray,
    earlier_counts: np.ndarray,
    sizes: np.ndarray,
    products: np.ndarray,
    bits: np.ndarray,
    exponents: np.ndarray,
) -> None:
    """Write to `products` (R, A, K) the product over samples i of (α center + earlier count) / (α + i).

    There are R training sets, A concentrations and K centers. `centers` is (observed bins, K), with entries
    of at least `_MIN_PROBABILITY`; `bins` indexes its rows. `bins` and `earlier_counts` are (R, max size).
    `bits` must be the int64 view of `products`. To prevent underflow, the binary exponents are transferred
    to the scratch array `exponents` (A, K) every twelve samples. Each training set's result is scaled so
    that its maximum is in [1, 2).
    """
    for row, size in enumerate(sizes):
        max_exponent = -(2**62)
        for level, alpha in enumerate(concentrations):
            product, word, exponent = products[row, level], bits[row, level], exponents[level]
            for k in range(len(product)):
                product[k], exponent[k] = 1.0, 0
            for point in range(0, size, 4):
                a, a1, a0 = _get_polya_factor(centers, alpha, bins[row], earlier_counts[row], point, size)
                b, b1, b0 = _get_polya_factor(centers, alpha, bins[row], earlier_counts[row], point + 1, size)
                c, c1, c0 = _get_polya_factor(centers, alpha, bins[row], earlier_counts[row], point + 2, size)
                d, d1, d0 = _get_polya_factor(centers, alpha, bins[row], earlier_counts[row], point + 3, size)
                for k in range(len(product)):
                    product[k] *= (a[k] * a1 + a0) * (b[k] * b1 + b0) * (c[k] * c1 + c0) * (d[k] * d1 + d0)
                if point % 12 == 8 or point + 4 >= size:
                    for k in range(len(product)):
                        exponent[k] += word[k] >> _MANTISSA_BITS
                        word[k] = word[k] & (1 << _MANTISSA_BITS) - 1 | _EXPONENT_BIAS << _MANTISSA_BITS
            for k in range(len(product)):
                max_exponent = max(max_exponent, exponent[k])
        for level in range(len(concentrations)):
            word, exponent = bits[row, level], exponents[level]
            for k in range(len(word)):
                word[k] += max(exponent[k] - max_exponent, -200) << _MANTISSA_BITS
