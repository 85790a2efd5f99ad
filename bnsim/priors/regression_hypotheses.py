"""The conjugate hypotheses about one gene's regression, and their hierarchical prior.

A hypothesis combines three choices: the structure (whether the pathway's edges apply, and the variance of the
slopes on non-parent genes), the pooling (which coefficients the classes have in common), and the ratios of
the classes' residual variances. All quantities are in units of each gene's standard deviation.
"""

from enum import IntEnum

import numpy as np
from scipy.special import logsumexp, softmax

UNKNOWN_SIGN = 2
"""In arrays of edge signs, an edge whose sign is unknown. 0 means no edge."""

VARIANCE_PRIOR_SHAPE = 2.5
"""The shape parameter of the inverse gamma prior on the residual variance."""

# One entry per structure. The non-parent variance is summed over the slopes.
_USES_PATHWAY = np.array([1, 1, 1, 0, 0, 0.0])
_NON_PARENT_VARIANCES = np.array([0, 0.15, 1, 0, 0.5, 3.0])
_STRUCTURE_PRIOR = np.array([0.35, 0.2, 0.1, 0.1, 0.15, 0.1])

# One entry per pooling: the variances of the class-specific terms (for slopes, relative to the common term),
# and whether the intercepts' prior means follow the effects of fixed genes.
_CLASS_INTERCEPT_VARIANCES = np.array([0, 0.5, 1.0, 0.08])
_CLASS_SLOPE_VARIANCES = np.array([0, 0, 1.0, 0])
_USES_INTERVENTION = np.array([0, 0, 0, 1.0])

_STRUCTURE_COUNT, _POOLING_COUNT = len(_USES_PATHWAY), len(_USES_INTERVENTION)
_VARIANCE_RATIOS = (0.1, 0.25, 0.5, 2.0, 4.0, 10.0)

_PARENT_SLOPE_MEAN = 0.6
_PARENT_SLOPE_VARIANCE = 0.6
_COMMON_INTERCEPT_VARIANCE = 10
_INTERVENTION_SHIFT = 1.0

_HYPERPRIOR_GENE_COUNT = 8.0
"""The equivalent sample size, in genes, of the prior frequencies of the hypotheses."""

_EM_ITERATIONS = 20


class GeneRole(IntEnum):
    """A gene's role in the pathways of the classes, which selects its row of `_PRIORS_BY_ROLE`."""

    NO_PARENTS = 0
    SAME_PARENTS = 1
    DIFFERENT_PARENTS = 2
    INTERVENTION_TARGET = 3


_PRIORS_BY_ROLE = np.array(
    [  # The four poolings; then equal residual variances, and ratios of 10, 4 and 2 in either direction.
        [0.25, 0.65, 0.1, 0.0, 0.4, 0.02, 0.06, 0.22],
        [0.7, 0.25, 0.05, 0.0, 0.7, 0.01, 0.03, 0.11],
        [0.05, 0.35, 0.4, 0.2, 0.3, 0.1, 0.125, 0.125],
        [0.3, 0.1, 0.02, 0.58, 0.84, 0.005, 0.015, 0.06],
    ]
)


def determine_role(signs: np.ndarray, effects: np.ndarray) -> GeneRole:
    """Classify a gene by its edge `signs` (classes, regressors) and centered intervention `effects`."""
    if (signs != signs[0]).any():
        return GeneRole.DIFFERENT_PARENTS
    if effects.any():
        return GeneRole.INTERVENTION_TARGET
    return GeneRole.SAME_PARENTS if signs.any() else GeneRole.NO_PARENTS


def build_coefficient_priors(signs: np.ndarray, effects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the `prior_means` and `prior_covariances` of a `Regression`, by structure and pooling.

    The arguments are those of `determine_role`. The intercept is appended as the last regressor.
    """
    class_count, slope_count = signs.shape
    is_parent = signs != 0
    parent_scales = is_parent / np.sqrt(np.maximum(is_parent.sum(axis=1, keepdims=True), 1))
    slope_means = _PARENT_SLOPE_MEAN * parent_scales * np.where(signs == UNKNOWN_SIGN, 0, signs)
    has_same_sign = signs[:, None] == signs
    parent_covariances = (_PARENT_SLOPE_VARIANCE * has_same_sign * parent_scales[:, None] * parent_scales).T

    means = np.empty((_STRUCTURE_COUNT, _POOLING_COUNT, class_count, slope_count + 1))
    means[..., :-1] = np.multiply.outer(_USES_PATHWAY, slope_means)[:, None]
    means[..., -1] = _INTERVENTION_SHIFT * np.outer(_USES_INTERVENTION, effects)

    identity = np.eye(class_count)
    non_parent_variances = _NON_PARENT_VARIANCES[:, None, None, None] / max(slope_count, 1)
    slope_covariances = np.multiply.outer(_USES_PATHWAY, parent_covariances) + non_parent_variances
    pooling_factors = 1 + np.multiply.outer(_CLASS_SLOPE_VARIANCES, identity)
    covariances = np.empty((_STRUCTURE_COUNT, _POOLING_COUNT, slope_count + 1, class_count, class_count))
    covariances[:, :, :-1] = slope_covariances[:, None] * pooling_factors[:, None]
    covariances[:, :, -1] = _COMMON_INTERCEPT_VARIANCE + np.multiply.outer(
        _CLASS_INTERCEPT_VARIANCES, identity
    )
    return means.reshape(-1, *means.shape[2:]), covariances.reshape(-1, *covariances.shape[2:])


def compute_variance_prior_scales(signs: np.ndarray) -> np.ndarray:
    """Return the inverse gamma scale by structure and pooling. It decreases with the explained variance."""
    explained = 2.0 * _USES_PATHWAY * signs.any() + _NON_PARENT_VARIANCES * bool(signs.size)
    return np.repeat(VARIANCE_PRIOR_SHAPE * 0.7 / (1 + explained), _POOLING_COUNT)


def build_variance_ratios(class_count: int) -> np.ndarray:
    """Return rows of factors by class: all equal, and then each class differing by each ratio."""
    exponents = np.eye(class_count) - 1 / class_count
    if class_count == 2:  # The ratios are closed under reciprocals, so one class covers both.
        exponents = exponents[1:]
    return np.vstack([np.ones(class_count), *(np.power.outer(_VARIANCE_RATIOS, row) for row in exponents)])


def compute_hypothesis_weights(log_evidence: np.ndarray, roles: np.ndarray) -> tuple[np.ndarray, float]:
    """Return each gene's posterior over the hypotheses, and the total log evidence.

    `log_evidence` is by gene, coefficient prior and variance ratio. EM estimates the frequencies of the
    structures over all genes, and those of the poolings and variance ratios within each role.
    """
    likelihood = softmax(log_evidence, axis=(1, 2)).reshape(len(roles), _STRUCTURE_COUNT, _POOLING_COUNT, -1)
    contrast_count = likelihood.shape[3] // len(_VARIANCE_RATIOS)
    pooling_prior, variance_prior = np.split(_PRIORS_BY_ROLE, [_POOLING_COUNT], axis=1)
    unequal_prior = np.tile(variance_prior[:, [1, 2, 3, 3, 2, 1]] / contrast_count, contrast_count)
    ratio_prior = np.column_stack([variance_prior[:, 0], unequal_prior])
    priors = [np.tile(_STRUCTURE_PRIOR, (len(_PRIORS_BY_ROLE), 1)), pooling_prior, ratio_prior]
    groups = [np.zeros_like(roles), roles, roles]
    pseudocounts = priors
    for _ in range(_EM_ITERATIONS):
        frequencies = (
            counts[group] / counts[group].sum(axis=1, keepdims=True)
            for counts, group in zip(pseudocounts, groups, strict=True)
        )
        weights = likelihood * np.einsum("gi,gj,gk->gijk", *frequencies)
        totals = weights.sum(axis=(1, 2, 3), keepdims=True)
        weights /= totals
        pseudocounts = [
            _HYPERPRIOR_GENE_COUNT * prior + np.eye(len(prior))[:, group] @ weights.sum(axis=axes)
            for prior, group, axes in zip(priors, groups, [(2, 3), (1, 3), (1, 2)], strict=True)
        ]
    total_log_evidence = np.log(totals).sum() + logsumexp(log_evidence, axis=(1, 2)).sum()
    return weights.reshape(log_evidence.shape), total_log_evidence
