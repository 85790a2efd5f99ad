"""The semi-parametric Archimedean copula (SPAC)."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import interpolate, linalg, optimize, stats
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted
lazy from matplotlib.axes import Axes

from bnsim.semiparametric.generator import ArchimedeanGenerator
from bnsim.semiparametric.validation import validate_continuous_sample, validate_vector
from bnsim.utils import plotting
from bnsim.utils.errors import ConvergenceError, ModelError
from bnsim.utils.validation import RandomState, validate_integer, validate_positive

FINE_GRID = np.linspace(-25, 25, 10_001)
_FITTING_GRID = np.linspace(-16, 16, 401)
_KNOT_COUNT, _FOLD_COUNT = 10, 5
_PENALTIES = (300.0, 30.0, 3.0, 0.3, 0.03)


class _GeneratorSpline:
    """The function g as a natural cubic spline, which is linear beyond its knots.

    The coefficients are its values at the knots after the first, where it is 0. `pairs` has shape (2, n), and
    holds logits.
    """

    def __init__(self, pairs: np.ndarray) -> None:
        u = expit(pairs)
        cdf_logits = logit(np.sqrt(u.prod(axis=0) * u.min(axis=0)))  # uv ≤ C(u, v) ≤ min(u, v)
        self.knots = np.linspace(np.quantile(cdf_logits, 0.01), np.quantile(cdf_logits, 0.99), _KNOT_COUNT)
        self.basis = interpolate.CubicSpline(self.knots, np.eye(_KNOT_COUNT)[:, 1:], bc_type="natural")
        self.end_slopes = self.basis(self.knots[[0, -1]], 1)
        second_derivatives = self.basis(self.knots, 2)
        gram = linalg.toeplitz([4, 1, *[0] * (_KNOT_COUNT - 2)]) * (self.knots[1] - self.knots[0]) / 6
        self.roughness = second_derivatives.T @ gram @ second_derivatives
        self.design = self.evaluate_basis(_FITTING_GRID)
        self.basis_covariance = np.cov(self.evaluate_basis(cdf_logits).T)

    def evaluate_basis(self, logits: np.ndarray) -> np.ndarray:
        clipped = np.clip(logits, self.knots[0], self.knots[-1])
        slopes = self.end_slopes[(logits > clipped).astype(int)]
        return self.basis(clipped) + (logits - clipped)[:, None] * slopes

    def build_generator(self, coefficients: np.ndarray) -> ArchimedeanGenerator:
        return ArchimedeanGenerator(_FITTING_GRID, self.design @ coefficients)

    def fit_coefficients(
        self, pairs: np.ndarray, penalty: float, initial: np.ndarray | None = None
    ) -> np.ndarray:
        """Maximize Σ log c - penalty ∫ g''², preconditioned so that the Hessian is near the identity."""
        count = pairs.shape[1]
        hessian = (
            0.1 * self.basis_covariance
            + 2 * penalty / count * self.roughness
            + 1e-6 * np.eye(_KNOT_COUNT - 1)
        )
        preconditioner = np.linalg.inv(np.linalg.cholesky(hessian)).T

        def compute_loss(z: np.ndarray) -> tuple[float, np.ndarray]:
            coefficients = preconditioner @ z
            log_likelihood, gradient = self.build_generator(coefficients).compute_log_likelihood(pairs)
            half_penalty_gradient = penalty * self.roughness @ coefficients
            return (
                (coefficients @ half_penalty_gradient - log_likelihood) / count,
                (2 * half_penalty_gradient - gradient @ self.design) @ preconditioner / count,
            )

        if initial is None:
            initial = 0.5 * (self.knots[1:] - self.knots[0])
        # A negative left slope would make the density zero on a region.
        left_slope = self.end_slopes[0] @ preconditioner
        result = optimize.minimize(
            compute_loss,
            np.linalg.solve(preconditioner, initial),
            jac=True,
            method="SLSQP",
            constraints={"type": "ineq", "fun": lambda z: left_slope @ z, "jac": lambda z: left_slope},
            options={"ftol": 1e-7, "maxiter": 300},
        )
        if not result.success:
            raise ConvergenceError(
                f"the copula fit did not converge ({result.message}); the columns of X may be nearly equal"
            )
        return preconditioner @ result.x

    def select_penalty(self, pairs: np.ndarray) -> float:
        """Select the penalty with the highest cross-validated log-likelihood."""
        folds = np.random.default_rng(0).permutation(pairs.shape[1]) % _FOLD_COUNT
        scores = np.zeros(len(_PENALTIES))
        for fold in range(_FOLD_COUNT):
            training, validation, coefficients = pairs[:, folds != fold], pairs[:, folds == fold], None
            for index, penalty in enumerate(_PENALTIES):
                coefficients = self.fit_coefficients(training, penalty, coefficients)
                scores[index] += self.build_generator(coefficients).compute_log_density(validation).sum()
        return _PENALTIES[scores.argmax()]


class _SplineFit(NamedTuple):
    penalized_log_likelihood: float
    spline: _GeneratorSpline
    coefficients: np.ndarray
    penalty: float
    signs: tuple[int, int]


def _fit_spline(pairs: np.ndarray, signs: tuple[int, int], penalty: float | None) -> _SplineFit:
    """Fit g after reflecting each variable whose sign is -1."""
    pairs = pairs * np.array(signs)[:, None]
    spline = _GeneratorSpline(pairs)
    penalty = spline.select_penalty(pairs) if penalty is None else validate_positive(penalty, "penalty")
    coefficients = spline.fit_coefficients(pairs, penalty)
    log_likelihood = spline.build_generator(coefficients).compute_log_density(pairs).sum()
    objective = log_likelihood - penalty * coefficients @ spline.roughness @ coefficients
    return _SplineFit(objective, spline, coefficients, penalty, signs)


class ArchimedeanCopula(DensityMixin, BaseEstimator):
    """A bivariate Archimedean copula whose generator is learned as a smooth function.

    The two tails may differ, but C(u, v) = C(v, u).

    Parameters
    ----------
    penalty : float, optional
        The weight of the roughness penalty on the generator's spline. By default it is cross-validated.

    Attributes
    ----------
    tau_ : float
        Kendall's τ.
    tail_dependence_ : tuple of two floats
        The coefficients of lower and upper tail dependence.
    reversed_ : tuple of two bools
        Whether each variable u is replaced by 1 - u in the copula that is Archimedean. One is if the
        dependence is negative, and both are if that fits better.
    penalty_ : float
        The fixed or selected penalty.

    Examples
    --------
    >>> import numpy as np
    >>> from bnsim.semiparametric import ArchimedeanCopula
    >>> generator = np.random.default_rng(0)
    >>> clayton = generator.gamma(0.5, size=(800, 1)) / generator.exponential(size=(800, 2))
    >>> round(ArchimedeanCopula(penalty=1.0).fit(clayton).tau_, 1)
    0.5
    """

    def __init__(self, penalty: float | None = None) -> None:
        self.penalty = penalty

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit the generator to the ranks of X by penalized maximum likelihood.

        Parameters
        ----------
        X : array-like of shape (n_samples, 2)
            At least 20 raw pairs or pseudo-observations.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted copula.

        Raises
        ------
        ModelError
            If X is too short, or a column is not finite, has too many ties, or is a monotone function of the
            other.
        ConvergenceError
            If the optimizer fails.
        """
        columns = [
            validate_continuous_sample(column, f"column {index} of X", min_size=20)
            for index, column in enumerate(_validate_pairs(X, "X"))
        ]
        self._sorted_columns = np.sort(columns)
        pairs = logit(stats.rankdata(columns, axis=1) / (len(columns[0]) + 1))
        if abs(correlation := np.corrcoef(pairs)[0, 1]) > 0.9999:
            raise ModelError(
                "one column of X is a monotone function of the other, so the copula has no density"
            )
        sign = -1 if correlation < 0 else 1
        fits = (_fit_spline(pairs, signs, self.penalty) for signs in ((1, sign), (-1, -sign)))
        best = max(fits, key=lambda fit: fit.penalized_log_likelihood)
        self.penalty_, self.reversed_ = best.penalty, (best.signs[0] < 0, best.signs[1] < 0)
        self._generator = ArchimedeanGenerator(
            FINE_GRID, best.spline.evaluate_basis(FINE_GRID) @ best.coefficients
        )
        self.tau_ = float(sign * self._generator.compute_kendall_tau())
        left_slope, right_slope = best.spline.end_slopes @ best.coefficients
        tails = float(2 ** (-1 / max(left_slope, 1e-3))), float(2 - 2 ** (1 / max(right_slope, 1)))
        self.tail_dependence_ = (0.0, 0.0) if sign < 0 else tails[:: best.signs[0]]
        return self

    def _apply_reflections(self, logits: np.ndarray) -> np.ndarray:
        return np.where(np.array(self.reversed_)[:, None], -logits, logits)

    def _convert_to_logits(self, U: ArrayLike) -> np.ndarray:
        """Validate pseudo-observations, and convert them to the generator's (2, n) reflected logits."""
        check_is_fitted(self)
        pairs = _validate_pairs(U, "U")
        if not ((pairs >= 0) & (pairs <= 1)).all():
            raise ModelError(
                "U must hold pseudo-observations in [0, 1]; `transform` computes them from raw pairs"
            )
        return self._apply_reflections(logit(np.clip(pairs, 1e-300, 1 - 1e-16)))

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Convert raw pairs to pseudo-observations, by their ranks in the training data.

        Parameters
        ----------
        X : array-like of shape (n_samples, 2)
            Raw pairs.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            Pseudo-observations in (0, 1).

        Raises
        ------
        ModelError
            If X does not have two columns, or has a missing value.
        """
        check_is_fitted(self)
        doubled_ranks = [
            np.searchsorted(training, column) + np.searchsorted(training, column, "right") + 1
            for training, column in zip(self._sorted_columns, _validate_pairs(X, "X"), strict=True)
        ]
        return np.transpose(doubled_ranks) / (2 * self._sorted_columns.shape[1] + 2)

    def score_samples(self, U: ArrayLike) -> np.ndarray:
        """Compute the log density of the copula.

        Parameters
        ----------
        U : array-like of shape (n_samples, 2)
            Pseudo-observations; see `transform`.

        Returns
        -------
        ndarray of shape (n_samples,)
            The log density at each pair.

        Raises
        ------
        ModelError
            If U does not have two columns with values in [0, 1].
        """
        pairs = self._convert_to_logits(U)
        return self._generator.compute_log_density(pairs)

    def score(self, U: ArrayLike, y: object = None) -> float:
        """Compute the mean log density of the copula.

        Parameters
        ----------
        U : array-like of shape (n_samples, 2)
            Pseudo-observations; see `transform`.
        y : None
            Ignored.

        Returns
        -------
        float
            The mean of `score_samples`.

        Raises
        ------
        ModelError
            If U does not have two columns with values in [0, 1].
        """
        return float(self.score_samples(U).mean())

    def cdf(self, U: ArrayLike) -> np.ndarray:
        """Compute the distribution function of the copula.

        Parameters
        ----------
        U : array-like of shape (n_samples, 2)
            Pseudo-observations; see `transform`.

        Returns
        -------
        ndarray of shape (n_samples,)
            C(u, v) at each pair.

        Raises
        ------
        ModelError
            If U does not have two columns with values in [0, 1].
        """
        pairs = self._convert_to_logits(U)
        joint, (u, v) = expit(self._generator.compute_cdf_logits(pairs)), expit(pairs)
        if self.reversed_[0]:
            joint, u = v - joint, 1 - u
        return np.maximum(u - joint if self.reversed_[1] else joint, 0)

    def sample(self, n_samples: int = 1, random_state: RandomState = None) -> np.ndarray:
        """Draw pairs from the copula.

        Parameters
        ----------
        n_samples : int, default 1
            The number of draws.
        random_state : int or numpy.random.Generator, optional
            The seed or source of random numbers.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            Pseudo-observations.

        Raises
        ------
        ModelError
            If `n_samples` is not a positive integer.
        """
        check_is_fitted(self)
        count = validate_integer(n_samples, "n_samples")
        pairs = self._generator.sample_pairs(count, np.random.default_rng(random_state))
        return expit(self._apply_reflections(pairs)).T

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot contours of the density with standard normal marginals, which make the tails visible.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.

        Raises
        ------
        sklearn.exceptions.NotFittedError
            If `fit` has not been called.
        """
        z = np.stack(np.meshgrid(*[np.linspace(-3, 3, 121)] * 2), axis=-1)
        log_copula = self.score_samples(stats.norm.cdf(z).reshape(-1, 2)).reshape(z.shape[:2])
        density = np.exp(log_copula + stats.norm.logpdf(z).sum(axis=2))
        ax = plotting.get_axes(ax, 5, 4.2)
        ax.figure.colorbar(
            ax.contourf(z[..., 0], z[..., 1], density, 12, cmap="Blues"), ax=ax, label="Density"
        )
        ax.set(xlabel="First, as a normal score", ylabel="Second, as a normal score", aspect="equal")
        return ax


def _validate_pairs(values: ArrayLike, parameter_name: str) -> np.ndarray:
    """Convert one pair, or an (n, 2) table without missing values, to shape (2, n)."""
    pairs = np.atleast_2d(np.asarray(values, float))
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ModelError(f"{parameter_name} must have two columns, got shape {pairs.shape}")
    return np.array(
        [
            validate_vector(column, f"column {index} of {parameter_name}")
            for index, column in enumerate(pairs.T)
        ]
    )
