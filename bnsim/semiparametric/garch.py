"""Asymmetric GARCH whose innovations have a back-transformed kernel density."""

import math
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import interpolate, optimize
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from bnsim.semiparametric.density import BackTransformedKDE
from bnsim.semiparametric.validation import validate_continuous_sample, validate_vector
from bnsim.utils.errors import ConvergenceError, ModelError
from bnsim.utils.jit import compile_kernel
from bnsim.utils.validation import validate_integer

_PARAMETER_NAMES = ("phi0", "phi1", "kappa", "alpha", "gamma", "beta")
_INITIAL_THETA = np.array([0, 0, 0.05, 0.1, 0, 0.87])
_BOUNDS = np.array([(-2, 2), (-0.999, 0.999), (1e-6, 3), (0, 1.5), (-0.999, 0.999), (0, 0.9999)])
_PARAMETER_SCALES = np.array([1, 1, 0.1, 0.3, 5, 0.3])
"""A diagonal preconditioner: the likelihood is about equally sensitive to these parameter changes."""

_UNIFORM_GRID = np.linspace(-12.0, 12.0, 121)
_KNOTS = _UNIFORM_GRID + _UNIFORM_GRID**3 / 100
"""The knots of the spline of the innovations' log density, which are densest near 0."""

_MIN_SERIES_LENGTH = 100
_MAX_ITERATIONS, _LOG_LIKELIHOOD_TOLERANCE = 30, 0.01


class Forecast(NamedTuple):
    """A forecast of the next return. The risk measures are on its scale, so a loss is negative.

    Attributes
    ----------
    mean : float
        The conditional mean.
    volatility : float
        The conditional scale σ.
    value_at_risk : float
        The quantile at the requested level.
    expected_shortfall : float
        The conditional mean below that quantile.
    """

    mean: float
    volatility: float
    value_at_risk: float
    expected_shortfall: float


class SemiparametricGARCH(BaseEstimator):
    """An AR(1) model with asymmetric GARCH volatility and a nonparametric innovation density.

    Y_t = φ0 + φ1 Y_(t-1) + ε_t, with ε_t = σ_t e_t and σ_t = κ + α(|ε_(t-1)| - γ ε_(t-1)) + β σ_(t-1).

    Parameters
    ----------
    degrees_of_freedom : float, default 3.0
        The degrees of freedom of the `BackTransformedKDE` of the innovations e.

    Attributes
    ----------
    parameters_ : Series
        The values of `phi0`, `phi1`, `kappa`, `alpha`, `gamma` and `beta`.
    innovations_ : BackTransformedKDE
        The density of e.
    log_likelihood_ : float
        The log-likelihood of the returns after the first.
    volatility_, residuals_ : ndarray of shape (n_returns - 1,)
        σ and e for those returns.

    Examples
    --------
    >>> import numpy as np
    >>> from bnsim.semiparametric import SemiparametricGARCH
    >>> returns = np.random.default_rng(0).standard_t(5, 500) * np.exp(np.sin(np.arange(500) / 40) / 2)
    >>> forecast = SemiparametricGARCH().fit(returns).forecast(level=0.01)
    >>> forecast.expected_shortfall < forecast.value_at_risk < 0
    True
    """

    _theta: np.ndarray
    """The parameters for returns of unit variance."""
    _log_densities: np.ndarray
    """The log density of the innovations at `_KNOTS`."""

    def __init__(self, degrees_of_freedom: float = 3.0) -> None:
        self.degrees_of_freedom = degrees_of_freedom

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit the six parameters and the innovation density alternately.

        Parameters
        ----------
        X : array-like of shape (n_returns,)
            At least 100 returns in order of time, in any unit.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted model.

        Raises
        ------
        ModelError
            If X is too short, is not finite or has too many ties.
        ConvergenceError
            If the optimizer or the alternation does not converge.
        """
        return self._fit_returns(validate_continuous_sample(X, "X", _MIN_SERIES_LENGTH), None)

    def _fit_returns(self, returns: np.ndarray, warm_start: SemiparametricGARCH | None) -> Self:
        """Fit from the state of `warm_start`, or without one from normal innovations."""
        self._returns, self._scale = returns, returns.std()
        series = returns / self._scale
        self._initial_volatility = max(series[:50].std(), 0.05)
        if warm_start:
            theta, log_densities = warm_start._theta, warm_start._log_densities
        else:
            theta, log_densities = _INITIAL_THETA, -(_KNOTS**2) / 2
        theta, best_log_likelihood = self._maximize_likelihood(series, theta, log_densities)[0], -np.inf
        for _ in range(_MAX_ITERATIONS):
            means, volatilities = _filter_series(theta, series, self._initial_volatility)
            residuals = (series[1:] - means[:-1]) / volatilities[:-1]
            density = BackTransformedKDE(self.degrees_of_freedom).fit(
                (residuals - residuals.mean()) / residuals.std()
            )
            log_densities = density.score_samples(_KNOTS)
            theta, log_likelihood = self._maximize_likelihood(series, theta, log_densities)
            if (improvement := log_likelihood - best_log_likelihood) > 0:
                best_log_likelihood = log_likelihood
                self._theta, self._log_densities, self.innovations_ = theta, log_densities, density
            if improvement <= _LOG_LIKELIHOOD_TOLERANCE:
                break
        else:
            raise ConvergenceError(
                f"the GARCH fit did not converge in {_MAX_ITERATIONS} iterations: the log-likelihood last "
                f"increased by {improvement:.3g} (tolerance {_LOG_LIKELIHOOD_TOLERANCE})"
            )
        self.parameters_ = pd.Series(self._theta * [self._scale, 1, self._scale, 1, 1, 1], _PARAMETER_NAMES)
        self.log_likelihood_ = best_log_likelihood - (len(series) - 1) * math.log(self._scale)
        means, volatilities = self._predict_moments(np.empty(0))
        self.volatility_, self.residuals_ = volatilities[:-1], (returns[1:] - means[:-1]) / volatilities[:-1]
        return self

    def _maximize_likelihood(
        self, series: np.ndarray, theta: np.ndarray, log_densities: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """Optimize `theta` under a fixed innovation density, and return it with the log-likelihood."""
        spline = interpolate.CubicSpline(_KNOTS, log_densities)

        def compute_loss(scaled_theta: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = _compute_log_likelihood(
                scaled_theta * _PARAMETER_SCALES, series, self._initial_volatility, spline.x, spline.c
            )
            return -value / len(series), -gradient * _PARAMETER_SCALES / len(series)

        result = optimize.minimize(
            compute_loss,
            theta / _PARAMETER_SCALES,
            jac=True,
            bounds=_BOUNDS / _PARAMETER_SCALES[:, None],
            method="SLSQP",
            options={"ftol": 1e-9, "maxiter": 300},
        )
        if not result.success:
            raise ConvergenceError(f"the GARCH parameters did not converge: {result.message}")
        return result.x * _PARAMETER_SCALES, -result.fun * len(series)

    def _predict_moments(self, new_returns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute the one-step mean and σ after each training return and each of `new_returns`."""
        series = np.append(self._returns, new_returns) / self._scale
        means, volatilities = _filter_series(self._theta, series, self._initial_volatility)
        return means * self._scale, volatilities * self._scale

    def forecast(self, later: ArrayLike = (), level: float = 0.01) -> Forecast:
        """Forecast one step ahead.

        Parameters
        ----------
        later : array-like of shape (n_later,), default ()
            Returns observed after the training data. They update the mean and volatility, without a refit.
        level : float, default 0.01
            The lower-tail probability of the risk measures.

        Returns
        -------
        Forecast
            The mean, volatility, value at risk and expected shortfall of the next return.

        Raises
        ------
        ModelError
            If `later` has a missing value, or `level` is not in (0, 1).
        """
        check_is_fitted(self)
        means, volatilities = self._predict_moments(validate_vector(later, "later"))
        mean, volatility = float(means[-1]), float(volatilities[-1])
        shortfall, quantile = self.innovations_.tail_mean(level), float(self.innovations_.ppf(level)[0])
        return Forecast(mean, volatility, mean + volatility * quantile, mean + volatility * shortfall)

    def rolling(
        self, X: ArrayLike, window: int = 2000, refit: int = 250, level: float = 0.01
    ) -> pd.DataFrame:
        """Forecast each return from earlier ones, refitting a copy of the model on a sliding window.

        Parameters
        ----------
        X : array-like of shape (n_returns,)
            The returns, in order of time.
        window : int, default 2000
            The number of returns in each fit; at least 100.
        refit : int, default 250
            The number of forecasts between fits.
        level : float, default 0.01
            The lower-tail probability of the risk measures.

        Returns
        -------
        DataFrame
            One row for each return after the first `window`, indexed like X: the fields of `Forecast`, the
            `actual` return, its `log_density`, and its `score` for `backtest`.

        Raises
        ------
        ModelError
            If X is not longer than `window`, is not finite or has too many ties, or an option is invalid.
        ConvergenceError
            If a fit does not converge.
        """
        returns = validate_continuous_sample(X, "X", _MIN_SERIES_LENGTH)
        if validate_integer(window, "window", _MIN_SERIES_LENGTH) >= len(returns):
            raise ModelError(f"X must have more than window={window:,} points, got {len(returns):,}")
        model, blocks = None, []
        for start in range(window, len(returns), validate_integer(refit, "refit")):
            training = validate_continuous_sample(
                returns[start - window : start], f"X[{start - window}:{start}]", _MIN_SERIES_LENGTH
            )
            actual = returns[start : start + refit]
            model = clone(self)._fit_returns(training, model)
            means, volatilities = (moments[window - 1 : -1] for moments in model._predict_moments(actual))
            density, residuals = model.innovations_, (actual - means) / volatilities
            risks = (means + volatilities * risk for risk in (density.ppf(level), density.tail_mean(level)))
            log_densities = density.score_samples(residuals) - np.log(volatilities)
            scores = density.normal_scores(residuals)
            blocks.append(np.column_stack([means, volatilities, *risks, actual, log_densities, scores]))
        index = X.index[window:] if isinstance(X, pd.Series | pd.DataFrame) else range(window, len(returns))
        return pd.DataFrame(np.vstack(blocks), index, [*Forecast._fields, "actual", "log_density", "score"])


@compile_kernel
def _filter_series(
    theta: np.ndarray, series: np.ndarray, initial_volatility: float
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the conditional means and σ, each of shape (n,); entry t forecasts series[t + 1].

    `theta` has shape (6,) and lies within `_BOUNDS`, so σ is positive. `series` has shape (n,).
    """
    phi0, phi1, kappa, alpha, gamma, beta = theta
    means, volatilities = phi0 + phi1 * series, np.full(len(series), initial_volatility)
    for t in range(1, len(series)):
        shock = series[t] - means[t - 1]
        volatilities[t] = kappa + alpha * (abs(shock) - gamma * shock) + beta * volatilities[t - 1]
    return means, volatilities


@compile_kernel
def _compute_log_likelihood(
    theta: np.ndarray,
    series: np.ndarray,
    initial_volatility: float,
    knots: np.ndarray,
    coefficients: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Compute Σ log f(e_t) - log σ_t, and its gradient (6,) with respect to `theta` in reverse mode.

    log f is a cubic spline with increasing `knots` (m,) and `coefficients` (4, m - 1), highest power first.
    It is extrapolated linearly. The other arguments are those of `_filter_series`.
    """
    _, _, _, alpha, gamma, beta = theta
    means, volatilities = _filter_series(theta, series, initial_volatility)
    total, gradient, volatility_adjoint = 0.0, np.zeros(6), 0.0  # The adjoint is d total / d next σ.
    intervals = np.searchsorted(knots[1:-1], (series[1:] - means[:-1]) / volatilities[:-1])
    for t in range(len(series) - 1, 0, -1):
        shock, volatility, k = series[t] - means[t - 1], volatilities[t - 1], intervals[t - 1]
        e = shock / volatility
        clipped = min(max(e, knots[0]), knots[-1])
        x = clipped - knots[k]
        slope = (3 * coefficients[0, k] * x + 2 * coefficients[1, k]) * x + coefficients[2, k]
        total += ((coefficients[0, k] * x + coefficients[1, k]) * x + coefficients[2, k]) * x + coefficients[
            3, k
        ]
        total += slope * (e - clipped) - math.log(volatility)
        shock_adjoint = slope / volatility + volatility_adjoint * alpha * (np.sign(shock) - gamma)
        gradient[0] -= shock_adjoint
        gradient[1] -= shock_adjoint * series[t - 1]
        gradient[2] += volatility_adjoint
        gradient[3] += volatility_adjoint * (abs(shock) - gamma * shock)
        gradient[4] -= volatility_adjoint * alpha * shock
        gradient[5] += volatility_adjoint * volatility
        volatility_adjoint = beta * volatility_adjoint - (slope * e + 1) / volatility
    return total, gradient
