"""A kernel density estimate for heavy-tailed data."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from bnsim.semiparametric.kernel_sums import KernelMixture
from bnsim.semiparametric.validation import validate_continuous_sample, validate_vector
from bnsim.utils.errors import ModelError
from bnsim.utils.validation import RandomState, validate_integer, validate_positive, validate_probability

_LOWER, _UPPER = 1, -1
"""The sign that maps each tail to the lower one, where probabilities keep their relative accuracy."""

_QUADRATURE_NODES, _QUADRATURE_WEIGHTS = np.polynomial.legendre.leggauss(5)
_QUADRATURE_INTERVAL_COUNT = 60


class BackTransformedKDE(DensityMixin, BaseEstimator):
    """A univariate Gaussian kernel density estimate, computed after a Student t transform to near normality.

    With base distribution F0 and T(x) = Φ⁻¹(F0(x)), the density is f0(x) / ϕ(T(x)) times the kernel estimate
    at T(x).

    Parameters
    ----------
    degrees_of_freedom : float, default 3.0
        The degrees of freedom of the base distribution. Beyond the sample the estimate has lighter tails
        than the base, so the default is heavier-tailed than typical data.
    bandwidth : float, optional
        The kernel standard deviation on the scale of T; by default 1.06 sd n^(-1/5).

    Attributes
    ----------
    location_, scale_ : float
        The fitted parameters of the base distribution.
    bandwidth_ : float
        The fixed or computed bandwidth.

    Examples
    --------
    >>> import numpy as np
    >>> from bnsim.semiparametric import BackTransformedKDE
    >>> density = BackTransformedKDE().fit(np.random.default_rng(0).standard_t(3, 500))
    >>> density.cdf(density.ppf([0.001, 0.5])).round(6).tolist()
    [0.001, 0.5]
    """

    def __init__(self, degrees_of_freedom: float = 3.0, bandwidth: float | None = None) -> None:
        self.degrees_of_freedom = degrees_of_freedom
        self.bandwidth = bandwidth

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit the base distribution and the kernel estimate.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, 1)
            At least 10 observations.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        ModelError
            If X is too short, is not finite or has too many ties, or a parameter is not positive.
        """
        values = validate_continuous_sample(X, "X", min_size=10)
        nu = validate_positive(self.degrees_of_freedom, "degrees_of_freedom")
        location = np.median(values)
        scale = np.diff(np.quantile(values, [0.25, 0.75]))[0] / 1.5
        for _ in range(12):  # EM need not converge, because the kernel estimate corrects the residual misfit.
            weights = 1 / (nu + np.minimum(np.abs(values - location) / scale, 1e150) ** 2)
            location = weights @ values / weights.sum()
            scale *= math.sqrt((1 - nu * weights).sum() / weights.sum())
        self.location_, self.scale_ = location, scale
        self._centers = np.sort(self._apply_transform(values)[0])
        if self.bandwidth is None:
            self.bandwidth_ = 1.06 * self._centers.std() * len(values) ** -0.2
        else:
            self.bandwidth_ = validate_positive(self.bandwidth, "bandwidth")
        self._mixtures = {
            tail: KernelMixture.from_centers(tail * self._centers / self.bandwidth_)
            for tail in (_LOWER, _UPPER)
        }
        return self

    def _apply_transform(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute T(x) from the nearer tail, and log f0(x)."""
        nu, limit = self.degrees_of_freedom, 1e300 * min(self.scale_, 1)
        z = np.clip(x - self.location_, -limit, limit) / self.scale_
        log_base = (
            -(nu + 1) * np.log(np.hypot(1, z / math.sqrt(nu)))
            - special.betaln(nu / 2, 0.5)
            - math.log(nu) / 2
        )
        tail = special.stdtr(nu, -np.abs(z))
        asymptotic_log_tail = log_base + np.log(np.hypot(z, math.sqrt(nu)) / nu)
        is_accurate = (tail > 1e-250) & (np.abs(z) < 1e100)
        log_tail = np.where(is_accurate, np.log(np.maximum(tail, 1e-250)), asymptotic_log_tail)
        return -np.sign(z) * special.ndtri_exp(log_tail), log_base - math.log(self.scale_)

    def _invert_transform(self, t: np.ndarray) -> np.ndarray:
        nu, log_tail = self.degrees_of_freedom, special.log_ndtr(-np.abs(t))
        with np.errstate(over="ignore"):
            asymptotic = math.sqrt(nu) * np.exp(-(log_tail + math.log(nu) + special.betaln(nu / 2, 0.5)) / nu)
        exact = -special.stdtrit(nu, np.exp(np.maximum(log_tail, -600)))
        return self.location_ + self.scale_ * np.sign(t) * np.where(asymptotic < 1e8, exact, asymptotic)

    def _transform_input(self, X: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self)
        return self._apply_transform(validate_vector(X, "X"))

    def _compute_log_kernel_density(self, t: np.ndarray) -> np.ndarray:
        return self._mixtures[_LOWER].compute_log_density(t / self.bandwidth_) - math.log(self.bandwidth_)

    def _compute_log_tail(self, t: np.ndarray, tail: int) -> np.ndarray:
        """Compute the log probability below t for `_LOWER`, or above t for `_UPPER`."""
        return self._mixtures[tail].compute_log_cdf(tail * t / self.bandwidth_)

    def _compute_kernel_quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Compute quantiles on the scale of T, each from the nearer tail."""
        quantiles = np.where(levels < 0.5, -np.inf, np.inf)
        for tail, probabilities in ((_LOWER, levels), (_UPPER, 1 - levels)):
            if (mask := (probabilities > 0) & (probabilities <= 0.5)).any():
                standardized = self._mixtures[tail].compute_quantiles(np.log(probabilities[mask]))
                quantiles[mask] = tail * self.bandwidth_ * standardized
        return quantiles

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Compute the log density.

        Parameters
        ----------
        X : float or array-like of shape (n_points,)
            The evaluation points.

        Returns
        -------
        ndarray of shape (n_points,)
            The log density at each point.

        Raises
        ------
        ModelError
            If X has several columns or a missing value.
        """
        t, log_base = self._transform_input(X)
        return log_base + (t**2 + math.log(2 * math.pi)) / 2 + self._compute_log_kernel_density(t)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Compute the mean log density.

        Parameters
        ----------
        X : float or array-like of shape (n_points,)
            The evaluation points.
        y : None
            Ignored.

        Returns
        -------
        float
            The mean of `score_samples`.

        Raises
        ------
        ModelError
            If X has several columns or a missing value.
        """
        return float(self.score_samples(X).mean())

    def pdf(self, X: ArrayLike) -> np.ndarray:
        """Compute the density.

        Parameters
        ----------
        X : float or array-like of shape (n_points,)
            The evaluation points.

        Returns
        -------
        ndarray of shape (n_points,)
            The density at each point.

        Raises
        ------
        ModelError
            If X has several columns or a missing value.
        """
        return np.exp(self.score_samples(X))

    def cdf(self, X: ArrayLike) -> np.ndarray:
        """Compute the distribution function.

        Parameters
        ----------
        X : float or array-like of shape (n_points,)
            The evaluation points.

        Returns
        -------
        ndarray of shape (n_points,)
            The probability below each point.

        Raises
        ------
        ModelError
            If X has several columns or a missing value.
        """
        return np.exp(self._compute_log_tail(self._transform_input(X)[0], _LOWER))

    def sf(self, X: ArrayLike) -> np.ndarray:
        """Compute the survival function 1 - `cdf`, with relative accuracy in the upper tail.

        Parameters
        ----------
        X : float or array-like of shape (n_points,)
            The evaluation points.

        Returns
        -------
        ndarray of shape (n_points,)
            The probability above each point.

        Raises
        ------
        ModelError
            If X has several columns or a missing value.
        """
        return np.exp(self._compute_log_tail(self._transform_input(X)[0], _UPPER))

    def normal_scores(self, X: ArrayLike) -> np.ndarray:
        """Compute Φ⁻¹ of `cdf`, without overflow in either tail.

        Parameters
        ----------
        X : float or array-like of shape (n_points,)
            The evaluation points.

        Returns
        -------
        ndarray of shape (n_points,)
            The standard normal quantile of each point.

        Raises
        ------
        ModelError
            If X has several columns or a missing value.
        """
        t = self._transform_input(X)[0]
        scores = np.empty(len(t))
        for tail, mask in ((_LOWER, t <= 0), (_UPPER, t > 0)):
            scores[mask] = tail * special.ndtri_exp(self._compute_log_tail(t[mask], tail))
        return scores

    def ppf(self, levels: ArrayLike) -> np.ndarray:
        """Compute quantiles, the inverse of `cdf`.

        Parameters
        ----------
        levels : float or array-like of shape (n_points,)
            Probabilities.

        Returns
        -------
        ndarray of shape (n_points,)
            The quantiles, which are infinite at 0 and 1.

        Raises
        ------
        ModelError
            If a level is not in [0, 1].
        """
        check_is_fitted(self)
        probabilities = validate_vector(levels, "levels")
        for probability in probabilities.tolist():
            validate_probability(probability, "levels")
        return self._invert_transform(self._compute_kernel_quantiles(probabilities))

    def tail_mean(self, level: float) -> float:
        """Compute the conditional mean below a quantile, which is the expected shortfall.

        Parameters
        ----------
        level : float
            The probability of the lower tail.

        Returns
        -------
        float
            E[X | X ≤ ppf(level)].

        Raises
        ------
        ModelError
            If `level` is not in (0, 1).
        """
        check_is_fitted(self)
        if not 0 < validate_probability(level, "level") < 1:
            raise ModelError(f"level must be strictly between 0 and 1, got {level!r}")
        upper_limit = self._compute_kernel_quantiles(np.array([level]))[0]
        lower_limit = min(self._centers[0], upper_limit) - 12 * self.bandwidth_
        edges = np.linspace(lower_limit, upper_limit, _QUADRATURE_INTERVAL_COUNT + 1)
        t = (edges[:-1, None] + (edges[1] - edges[0]) * (_QUADRATURE_NODES + 1) / 2).ravel()
        tail_density = np.exp(self._compute_log_kernel_density(t) - math.log(level))
        weights = np.tile(_QUADRATURE_WEIGHTS, _QUADRATURE_INTERVAL_COUNT) * tail_density
        return float(np.average(self._invert_transform(t), weights=weights))

    def sample(self, n_samples: int = 1, random_state: RandomState = None) -> np.ndarray:
        """Draw points from the density.

        Parameters
        ----------
        n_samples : int, default 1
            The number of draws.
        random_state : int or numpy.random.Generator, optional
            The seed or source of random numbers.

        Returns
        -------
        ndarray of shape (n_samples,)
            The draws.

        Raises
        ------
        ModelError
            If `n_samples` is not a positive integer.
        """
        check_is_fitted(self)
        generator = np.random.default_rng(random_state)
        centers = generator.choice(self._centers, validate_integer(n_samples, "n_samples"))
        return self._invert_transform(generator.normal(centers, self.bandwidth_))
