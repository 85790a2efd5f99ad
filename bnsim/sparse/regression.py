"""Linear regression with a spike-and-slab prior."""

import itertools
from collections.abc import Iterator
from typing import Literal, NamedTuple, Self, overload

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.base import BaseEstimator

from bnsim.sparse import propagation as ep
from bnsim.utils import blas
from bnsim.utils.errors import ConvergenceError, ModelError
from bnsim.utils.estimator_validation import (
    AlignedRegressorMixin,
    validate_prediction_data,
    validate_training_data,
)
from bnsim.utils.validation import validate_integer, validate_positive, validate_probability

_MIN_NOISE_VARIANCE = 1e-9


class _Hyperparameters(NamedTuple):
    noise_variance: float
    sparsity: float
    slab_variance: float


class _FixedHyperparameters(NamedTuple):
    """The user's values, on the standardized scale; None for each that is learned."""

    noise_variance: float | None = None
    sparsity: float | None = None
    slab_variance: float | None = None


class _Initialization(NamedTuple):
    noise_variance: float
    sparsity: float
    step_size: float


class _RegressionFit(NamedTuple):
    """An EP fixed point."""

    log_evidence: float
    hyperparameters: _Hyperparameters
    tilted: ep.TiltedMoments
    posterior: ep.Posterior
    sites: ep.Gaussian
    iteration_count: int


class SpikeSlabRegressor(AlignedRegressorMixin, BaseEstimator):
    """Linear regression in which each weight is N(0, `slab_variance`) with probability `sparsity`, else 0.

    Parameters
    ----------
    noise_variance : float, optional
        The variance of the observation noise. Learned by default.
    sparsity : float, optional
        The prior probability that a weight is nonzero. Learned by default.
    slab_variance : float or array-like of shape (n_features,), optional
        The prior variance of a nonzero weight, in the units of the weights. By default one value is learned
        for the standardized columns, so the fit does not depend on their units.
    fit_intercept : bool, default True
        Whether to fit an intercept, which has a flat prior.
    restarts : int, default 6
        The maximum number of further initializations, tried if the first does not converge or may have
        reached a spurious fixed point.
    max_iter : int, default 400
        The maximum number of expectation-propagation iterations for each initialization.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The posterior mean weights.
    intercept_ : float
        The posterior mean intercept.
    inclusion_ : ndarray of shape (n_features,)
        The posterior probability that each weight is nonzero.
    noise_variance_, sparsity_ : float
        The fixed or learned hyperparameters.
    slab_variance_ : ndarray of shape (n_features,)
        The fixed or learned slab variance of each weight.
    log_evidence_ : float
        The approximate log marginal likelihood of those hyperparameters.
    n_iter_ : int
        The number of iterations of the selected run.

    Examples
    --------
    >>> import numpy as np
    >>> from bnsim.sparse import SpikeSlabRegressor
    >>> generator = np.random.default_rng(0)
    >>> X = generator.normal(size=(40, 100))
    >>> y = 2 * X[:, 0] - X[:, 1] + generator.normal(0, 0.1, 40)
    >>> SpikeSlabRegressor().fit(X, y).coef_[:2].round(1).tolist()
    [2.0, -1.0]
    """

    def __init__(
        self,
        noise_variance: float | None = None,
        sparsity: float | None = None,
        slab_variance: ArrayLike | None = None,
        fit_intercept: bool = True,
        restarts: int = 6,
        max_iter: int = 400,
    ) -> None:
        self.noise_variance = noise_variance
        self.sparsity = sparsity
        self.slab_variance = slab_variance
        self.fit_intercept = fit_intercept
        self.restarts = restarts
        self.max_iter = max_iter

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the posterior, and the hyperparameters that are not fixed, by expectation propagation.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,)
            The targets, matched to the rows of X by name where both have names.

        Returns
        -------
        self
            The fitted regressor.

        Raises
        ------
        ModelError
            If a hyperparameter is out of range or has the wrong shape.
        ConvergenceError
            If no initialization converges within `max_iter` iterations.
        """
        values, target = validate_training_data(self, X, y, dtype=np.float64, y_numeric=True)
        self._sample_count = len(target)
        self._center = values.mean(axis=0) * self.fit_intercept
        target_center = target.mean() * self.fit_intercept
        is_constant = np.abs(values - self._center).max(axis=0) <= 1e-12 * np.abs(self._center)
        values, target = (values - self._center) * ~is_constant, target - target_center
        if self.fit_intercept and len(target) > 1:
            values, target = _remove_intercept_direction(values), _remove_intercept_direction(target)
        column_scales, slab_variance = self._compute_column_scales(values)
        self._column_scales = np.where(is_constant, np.inf, column_scales)
        self._target_scale = target_scale = np.sqrt(np.square(target).mean()) or 1.0
        fixed = _FixedHyperparameters(
            self.noise_variance
            and validate_positive(self.noise_variance, "noise_variance") / target_scale**2,
            None
            if self.sparsity is None
            else np.clip(validate_probability(self.sparsity, "sparsity"), 1e-300, 1 - 1e-16),
            slab_variance and slab_variance / target_scale**2,
        )
        best = self._search_fixed_points(values / self._column_scales, target / target_scale, fixed)
        weight_scales = target_scale / column_scales
        self.coef_, self.inclusion_ = best.tilted.mean * weight_scales, best.tilted.inclusion
        self.intercept_ = target_center - self._center @ self.coef_
        self.noise_variance_ = best.hyperparameters.noise_variance * target_scale**2
        self.slab_variance_ = best.hyperparameters.slab_variance * weight_scales**2
        self.log_evidence_ = best.log_evidence - len(target) * np.log(target_scale)
        self.sparsity_ = best.hyperparameters.sparsity
        self.n_iter_ = best.iteration_count
        self._covariance = best.posterior.covariance
        return self

    def _compute_column_scales(self, values: np.ndarray) -> tuple[np.ndarray, float | None]:
        """Compute the divisors that give the columns one slab variance, and that variance if it is fixed."""
        mean_squares = np.square(values).mean(axis=0)
        if self.slab_variance is None:
            return np.sqrt(np.where(mean_squares > 0, mean_squares, 1.0)), None
        if (shape := np.shape(self.slab_variance)) not in ((), mean_squares.shape):
            raise ModelError(
                f"slab_variance must be a number or have shape {mean_squares.shape}, got {shape}"
            )
        variances = np.array(
            [validate_positive(value, "slab_variance") for value in np.ravel(self.slab_variance).tolist()]
        )
        common_variance = float((mean_squares * variances).mean()) or 1.0
        return np.sqrt(common_variance / variances) * np.ones_like(mean_squares), common_variance

    @blas.limit_to_one_thread()
    def _search_fixed_points(
        self, X: np.ndarray, y: np.ndarray, fixed: _FixedHyperparameters
    ) -> _RegressionFit:
        """Restart EP until a fit is parsimonious or several fits agree, and select by penalized evidence."""
        (n, d), all_free = X.shape, _FixedHyperparameters()
        max_iter = validate_integer(self.max_iter, "max_iter")
        attempt_count = 1 + validate_integer(self.restarts, "restarts", 0)
        initializations = _generate_initializations(n, d, fixed.noise_variance is not None)
        min_fit_count = 3 if n / d > 0.05 else 2
        fits: list[_RegressionFit] = []
        for attempt, initialization in enumerate(itertools.islice(initializations, attempt_count)):
            # Learning the hyperparameters anneals the search, so every second attempt starts from such a fit.
            is_annealed = attempt % 2 and fixed != all_free
            warm_start = _run_propagation(X, y, all_free, initialization, max_iter) if is_annealed else None
            if (fit := _run_propagation(X, y, fixed, initialization, max_iter, warm_start)) is None:
                continue
            best_evidence = max((previous.log_evidence for previous in fits), default=-np.inf)
            fits.append(fit)
            is_reproduced = abs(fit.log_evidence - best_evidence) < 0.2 and len(fits) >= min_fit_count
            if n > d or _is_parsimonious(fit, n) or is_reproduced:
                break
        if not fits:
            raise ConvergenceError(
                f"expectation propagation did not converge in {max_iter:,} iterations from any of "
                f"{attempt_count} initializations; increase max_iter or restarts"
            )
        return max(fits, key=lambda fit: fit.log_evidence - 0.05 * fit.posterior.degrees_of_freedom)

    @overload
    def predict(self, X: ArrayLike, return_std: Literal[False] = False) -> np.ndarray: ...
    @overload
    def predict(self, X: ArrayLike, return_std: Literal[True]) -> tuple[np.ndarray, np.ndarray]: ...
    @overload
    def predict(self, X: ArrayLike, return_std: bool) -> np.ndarray | tuple[np.ndarray, np.ndarray]: ...
    def predict(self, X: ArrayLike, return_std: bool = False) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Compute the posterior predictive mean.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples. The columns of a DataFrame are matched by name.
        return_std : bool, default False
            Whether to return the standard deviation too.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
            The predictive mean.
        std : ndarray of shape (n_samples,)
            The predictive standard deviation, including the observation noise. Only if `return_std` is true.

        Raises
        ------
        ModelError
            If X lacks a training column.
        """
        values = validate_prediction_data(self, X, dtype=np.float64)
        mean = values @ self.coef_ + self.intercept_
        if not return_std:
            return mean
        standardized = (values - self._center) / self._column_scales
        variance = self._covariance.compute_variances(standardized) * self._target_scale**2
        noise_variance = self.noise_variance_ * (1 + self.fit_intercept / self._sample_count)
        return mean, np.sqrt(variance + noise_variance)


def _remove_intercept_direction(centered: np.ndarray) -> np.ndarray:
    """Map n centered rows to n - 1 rows with independent noise, by a Householder reflection."""
    return centered[1:] - centered[0] / (1 + np.sqrt(len(centered)))


def _is_parsimonious(fit: _RegressionFit, sample_count: int) -> bool:
    """Tell whether a fit has few weights and little noise. A spurious fixed point has an excess of either."""
    noise_variance = fit.hyperparameters.noise_variance
    max_fraction = 0.45 if noise_variance < 0.002 else 0.15 if noise_variance < 0.3 else 0.0
    return fit.posterior.degrees_of_freedom < sample_count * max_fraction


def _generate_initializations(n: int, d: int, is_noise_fixed: bool) -> Iterator[_Initialization]:
    """Yield four initializations that tend to reach different fixed points, then pseudorandom ones."""
    sparsity = min(0.25 * n / d, 0.5)
    low_noise, annealed = _Initialization(1e-4, sparsity, 0.99), _Initialization(0.05, sparsity, 0.8)
    yield from [low_noise, annealed] if is_noise_fixed else [annealed, low_noise]
    yield from [_Initialization(1e-4, 1.5 * sparsity, 0.7), _Initialization(0.5, sparsity / 4, 0.5)]
    generator = np.random.default_rng(0)
    while True:
        yield _Initialization(
            10 ** generator.uniform(-4, -1), sparsity * generator.uniform(0.4, 1.6), generator.uniform(0.4, 1)
        )


def _run_propagation(
    X: np.ndarray,
    y: np.ndarray,
    fixed: _FixedHyperparameters,
    initialization: _Initialization,
    max_iter: int,
    warm_start: _RegressionFit | None = None,
) -> _RegressionFit | None:
    """Run EP on standardized data while updating the free hyperparameters; None without convergence."""
    d = X.shape[1]
    is_free = np.array([value is None for value in fixed])
    sparsity, step_size = fixed.sparsity or initialization.sparsity, initialization.step_size
    current = _Hyperparameters(
        max(fixed.noise_variance or 0, initialization.noise_variance),
        sparsity,
        fixed.slab_variance or 1 / max(sparsity * d, 1),
    )
    sites = ep.Gaussian(np.full(d, 1 / max(sparsity * current.slab_variance, 1e-12)), np.zeros(d))
    if warm_start:
        current, sites = warm_start.hyperparameters, warm_start.sites
    evidence_history, is_learning = [], True
    for iteration in range(1, max_iter + 1):
        posterior = ep.compute_posterior(X, y, current.noise_variance, sites)
        log_odds = logit(current.sparsity)
        tilted = ep.compute_tilted_moments(posterior.cavity, log_odds, current.slab_variance)
        error = ep.compute_moment_error(posterior.cavity, sites, tilted, current.slab_variance)
        if is_learning:
            estimates = current
            if is_free.any():
                estimates = _estimate_hyperparameters(X, y, posterior, sites, tilted)
                evidence_history.append(ep.compute_log_evidence(posterior, sites, tilted, log_odds))
            targets = [value or estimate for value, estimate in zip(fixed, estimates, strict=True)]
            log_changes = np.log(targets) - np.log(current)
            # The evidence often has a ridge, along which the hyperparameters would drift indefinitely.
            has_plateaued = (
                len(evidence_history) > 10
                and np.ptp(evidence_history[-10:]) < 0.03
                and np.allclose(log_changes[~is_free], 0)
            )
            is_learning = not (has_plateaued or (np.abs(log_changes).max() < 2e-3 and error < 0.02))
        if not is_learning and error < ep.TOLERANCE:
            log_evidence = ep.compute_log_evidence(posterior, sites, tilted, log_odds)
            return _RegressionFit(log_evidence, current, tilted, posterior, sites, iteration)
        if iteration < 30:
            sites = sites.interpolate_to(tilted.sites, step_size)
        else:
            sites = ep.damp_sites(posterior.cavity, sites, tilted, step_size)
        if is_learning:
            # Estimates from unconverged sites are biased, so the free hyperparameters are updated late.
            learning_rates = np.where(is_free, step_size * (error < 0.02 or iteration > 40), iteration > 3)
            current = _Hyperparameters(*(current * np.exp(np.clip(log_changes, -1, 1) * learning_rates)))
        step_size = max(0.99 * step_size, 0.25)
    return None


def _estimate_hyperparameters(
    X: np.ndarray, y: np.ndarray, posterior: ep.Posterior, sites: ep.Gaussian, tilted: ep.TiltedMoments
) -> _Hyperparameters:
    """Apply MacKay's update to the noise variance, and EM with one pseudo-weight to the other two."""
    residual = y - X @ posterior.cavity.multiply_by(sites).mean
    nonzero_count = tilted.inclusion.sum()
    return _Hyperparameters(
        np.square(residual).sum() / max(len(y) - posterior.degrees_of_freedom, 1e-3) + _MIN_NOISE_VARIANCE,
        (nonzero_count + 1) / (X.shape[1] + 2),
        (np.sum(tilted.variance + tilted.mean**2) + 1 / max(nonzero_count, 1)) / (nonzero_count + 1),
    )
