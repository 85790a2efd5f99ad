"""Expectation propagation (EP) for linear models with a spike-and-slab prior.

Each weight is N(0, slab_variance) with some prior log-odds, and otherwise 0. EP replaces that prior by a
Gaussian site. The likelihood and the sites give a Gaussian posterior, and each site is then refitted to match
the moments of its tilted distribution. The elementwise functions accept leading batch axes.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import expit

TOLERANCE = 1e-4
"""The largest `compute_moment_error` at convergence."""

_MIN_PRECISION, _MAX_PRECISION = 0.01, 1e12
"""Bounds on a site's precision, relative to the slab's."""


class Gaussian(NamedTuple):
    """Independent Gaussian factors in natural parameters; `shift` is the precision times the mean."""

    precision: np.ndarray
    shift: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        return self.shift / self.precision

    def multiply_by(self, other: Gaussian) -> Gaussian:
        return Gaussian(self.precision + other.precision, self.shift + other.shift)

    def interpolate_to(self, other: Gaussian, step_size: float | np.ndarray) -> Gaussian:
        """Interpolate the natural parameters linearly; a `step_size` of 1 gives `other`."""
        return Gaussian(*(old + step_size * (new - old) for old, new in zip(self, other, strict=True)))


class TiltedMoments(NamedTuple):
    """The moments of the cavities times the exact priors, and the sites that match them."""

    log_bayes_factors: np.ndarray
    """Of slab against spike, for each weight."""
    inclusion: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    sites: Gaussian


class PosteriorCovariance(NamedTuple):
    """The covariance of the weights in factored form, which avoids a d × d matrix when d > n."""

    inverse_cholesky: np.ndarray
    """The inverse Cholesky factor of the identity plus the smaller Gram matrix of `scaled_design`."""
    scaled_design: np.ndarray
    """X times `site_std`, over the noise standard deviation; shape (n, d)."""
    site_std: np.ndarray

    @property
    def _is_underdetermined(self) -> bool:
        return self.scaled_design.shape[1] > len(self.scaled_design)

    def compute_variances(self, rows: np.ndarray) -> np.ndarray:
        """Compute the posterior variance of x·w for each row x."""
        rows = rows * self.site_std
        if not self._is_underdetermined:
            return np.square(rows @ self.inverse_cholesky.T).sum(axis=1)
        reduction = np.square(rows @ self.scaled_design.T @ self.inverse_cholesky.T).sum(axis=1)
        return np.maximum(np.square(rows).sum(axis=1) - reduction, 0)

    def compute_leverages(self) -> np.ndarray:
        """Compute the posterior variance of x·w for each training row, over the noise variance."""
        if self._is_underdetermined:
            return 1 - np.square(self.inverse_cholesky).sum(axis=0)
        return np.square(self.scaled_design @ self.inverse_cholesky.T).sum(axis=1)


class Posterior(NamedTuple):
    """The Gaussian posterior of a regression whose priors are the sites."""

    cavity: Gaussian
    """Each weight's marginal, divided by its site."""
    log_evidence: float
    """Of y, with the sites as normalized priors."""
    degrees_of_freedom: float
    """The effective number of weights."""
    covariance: PosteriorCovariance


def compute_tilted_moments(
    cavity: Gaussian, log_odds: np.ndarray | float, slab_variance: np.ndarray | float
) -> TiltedMoments:
    """Match moments. A site precision below the minimum is clipped, and the site still matches the mean."""
    conditional_variance = 1 / (cavity.precision + 1 / slab_variance)
    conditional_mean = conditional_variance * cavity.shift
    log_bayes_factors = (np.log(conditional_variance / slab_variance) + conditional_mean * cavity.shift) / 2
    inclusion = expit(log_bayes_factors + log_odds)
    mean = inclusion * conditional_mean
    variance = inclusion * (conditional_variance + (1 - inclusion) * conditional_mean**2)
    precision = np.maximum(
        1 / np.maximum(variance, slab_variance / _MAX_PRECISION) - cavity.precision,
        _MIN_PRECISION / slab_variance,
    )
    sites = Gaussian(precision, mean * (precision + cavity.precision) - cavity.shift)
    return TiltedMoments(log_bayes_factors, inclusion, mean, variance, sites)


def damp_sites(
    cavity: Gaussian, sites: Gaussian, tilted: TiltedMoments, step_size: np.ndarray | float
) -> Gaussian:
    """Update the sites, damping the marginal means and variances, which is stable on collinear data."""
    old_variance = 1 / (cavity.precision + sites.precision)
    new_variance = 1 / (cavity.precision + tilted.sites.precision)
    mean = (cavity.shift + sites.shift) * old_variance
    variance = old_variance + step_size * (new_variance - old_variance)
    precision = (
        step_size * new_variance * tilted.sites.precision + (1 - step_size) * old_variance * sites.precision
    ) / variance
    return Gaussian(precision, (mean + step_size * (tilted.mean - mean)) / variance - cavity.shift)


def compute_moment_error(
    cavity: Gaussian, sites: Gaussian, tilted: TiltedMoments, slab_variance: np.ndarray | float
) -> np.ndarray:
    """Compute, for each regression, the largest change in a mean or standard deviation in an undamped update.

    The unit is the slab's standard deviation.
    """
    marginal, new_precision = cavity.multiply_by(sites), cavity.precision + tilted.sites.precision
    changes = np.maximum(
        np.abs(marginal.mean - tilted.mean), np.abs(marginal.precision**-0.5 - new_precision**-0.5)
    )
    return np.max(changes / np.sqrt(slab_variance), axis=-1)


def compute_posterior(X: np.ndarray, y: np.ndarray, noise_variance: float, sites: Gaussian) -> Posterior:
    """Combine the sites with the likelihood of one regression, in O(nd min(n, d)) time."""
    (n, d), site_mean, site_variance = X.shape, sites.mean, 1 / sites.precision
    residual, site_std = y - X @ site_mean, np.sqrt(site_variance)
    scaled_design = X * (site_std / np.sqrt(noise_variance))
    gram = linalg.blas.dsyrk(1.0, scaled_design.T, trans=d > n, lower=True)
    gram.flat[:: len(gram) + 1] += 1
    cholesky = linalg.lapack.dpotrf(gram, lower=True, clean=True, overwrite_a=True)[0]
    inverse = linalg.lapack.dtrtri(cholesky, lower=True)[0]
    # `gradient` and `curvature` are the first and minus the second derivative of the log evidence with
    # respect to each site's mean. `variance_ratio` is each weight's posterior variance over its site's.
    if d > n:
        whitened_design = linalg.blas.dtrmm(1.0, inverse, scaled_design.T, side=1, lower=True, trans_a=True).T
        whitened_residual = inverse @ residual
        curvature = np.einsum("ij,ij->j", whitened_design, whitened_design) / site_variance
        gradient = whitened_residual @ whitened_design / (site_std * np.sqrt(noise_variance))
        sum_of_squares = whitened_residual @ whitened_residual
        variance_ratio = np.maximum(1 - site_variance * curvature, 1e-15)
    else:
        mean_change = (
            site_std * (inverse.T @ (inverse @ (residual @ scaled_design))) / np.sqrt(noise_variance)
        )
        posterior_residual = residual - X @ mean_change
        variance_ratio = np.einsum("ij,ij->j", inverse, inverse)
        # For a tiny column norm, 1 - variance_ratio cancels catastrophically; use its first-order value.
        squared_norms = np.einsum("ij,ij->j", scaled_design, scaled_design)
        curvature = np.where(squared_norms > 1e-9, 1 - variance_ratio, squared_norms) / site_variance
        gradient = mean_change / site_variance
        sum_of_squares = posterior_residual @ posterior_residual + noise_variance * gradient @ mean_change
    log_evidence = (
        -np.log(cholesky.diagonal()).sum()
        - (n * np.log(2 * np.pi * noise_variance) + sum_of_squares / noise_variance) / 2
    )
    cavity = Gaussian(
        np.maximum(curvature, 0) / variance_ratio, (curvature * site_mean + gradient) / variance_ratio
    )
    covariance = PosteriorCovariance(inverse, scaled_design, site_std)
    return Posterior(cavity, log_evidence, float(site_variance @ curvature), covariance)


def compute_log_evidence(
    posterior: Posterior, sites: Gaussian, tilted: TiltedMoments, log_odds: np.ndarray | float
) -> float:
    """Compute the EP log evidence, replacing each site's normalizer by that of the exact prior.

    Both normalizers treat the cavity as a likelihood that equals 1 at zero.
    """
    precision, shift = posterior.cavity.multiply_by(sites)
    exact = np.logaddexp(0, tilted.log_bayes_factors + log_odds) - np.logaddexp(0, log_odds)
    approximate = (np.log(sites.precision / precision) + shift**2 / precision - sites.shift * sites.mean) / 2
    return posterior.log_evidence + float((exact - approximate).sum())
