"""The optimal Bayesian classifier of continuous profiles (4.2) of Esfahani (2014)."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from bnsim.classify.base import ClassPrior, resolve_class_prior
from bnsim.classify.bayesian import (
    ErrorEstimate,
    Pathways,
    build_class_constraints,
    build_error_estimate,
    count_prior_samples,
)
from bnsim.classify.knowledge import PerLabel, order_by_label
from bnsim.priors.constraints import Constraints
from bnsim.priors.regression_prior import RegressionPosterior
from bnsim.priors.wishart import ENTROPY_FLOOR, NormalWishart, solve_cp2, solve_cp3
from bnsim.utils.errors import ModelError, TooLargeError, require_valid_names
from bnsim.utils.estimator_validation import (
    AlignedClassifierMixin,
    encode_labels,
    validate_prediction_data,
    validate_training_data,
)
from bnsim.utils.validation import RandomState, validate_integer, validate_positive, validate_probability

MAX_GENES = 2000
_TEST_SAMPLES_PER_CLASS = 1000
_MIN_LOG_ODDS_SCALE, _SCALE_GROWTH = 0.3, 3.0
"""The coefficients of `log_odds_scale_`, tuned on four expression cohorts; see docs/priors.md."""


class IndependentPosteriors(NamedTuple):
    """An independent Normal-Wishart posterior for each class, with the interface of `RegressionPosterior`."""

    distributions: list[NormalWishart]

    def compute_log_densities(self, points: np.ndarray) -> np.ndarray:
        """Compute the log posterior predictive density, by point and class."""
        return np.column_stack(
            [distribution.compute_log_density(points) for distribution in self.distributions]
        )

    def sample_parameters(self, generator: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
        """Sample each class's mean and a square root of its covariance."""
        return [distribution.sample_parameters(generator) for distribution in self.distributions]


class GaussianOBC(AlignedClassifierMixin, BaseEstimator):
    """The optimal Bayesian classifier of continuous profiles, with priors constructed from pathways.

    Parameters
    ----------
    pathways : Network or networkx.DiGraph, or a mapping or sequence of them, optional
        One signed pathway for all labels, or one for each. A knock-out is a fixed node.
    prior : str, or mapping or sequence of NormalWishart, default "mechanisms"
        "mechanisms", which regresses each gene on its pathway parents and pools the coefficients that the
        classes have in common; "reml" (CP2 and CP3); "jeffreys"; or a `NormalWishart` for each label.
    prior_fraction : float, default 0.9
        For "reml": the fraction of each class's samples that constructs the prior.
    concentration : float, optional
        For "reml": the equivalent sample size of the pathways. The default is twice the number of genes.
    shrinkage : float, optional
        For "reml": the weight of the diagonal in the shrunk sample covariance. The default is 0, as
        published, or 0.1 if the sample covariance is singular, where CP2 has no solution.
    weights : pair of float, optional
        For "reml": λ1 and λ2, each in [0, 1). The defaults are (4.24) and 0.5.
    entropy_floor : float, default -log(πe)
        For "reml": the lower bound on ξ.
    class_prior : mapping or array-like of float, optional
        The weight of each class, by label or in the order of the sorted labels. The default is the class
        frequencies n_y / n.
    random_state : int or numpy.random.Generator or None, default 0
        For "reml": the seed that selects the samples for the prior.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    class_prior_ : ndarray of shape (n_classes,)
        The class weights.
    posterior_ : object
        The posterior. Under "mechanisms", `posterior_.trust` is the posterior probability of the pathways.
    log_odds_scale_ : float or None
        Under "mechanisms", the scale c with which `predict_proba` compresses the posterior log odds z to
        c asinh(z / c). It is 0.3 + 3 √n / p for n samples and p genes. None under the other priors.
    used_ : ndarray of bool, of shape (n_features_in_,)
        The columns in the model. Constant columns are excluded, unless the priors are explicit.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if X had any.

    Examples
    --------
    >>> import networkx as nx
    >>> from bnsim import GaussianOBC
    >>> pathway = nx.DiGraph([("TP53", "MDM2", {"sign": 1})])
    >>> X = [[0.1, 0.3], [0.4, 0.2], [0.0, 0.1], [2.1, 1.8], [1.7, 2.2], [2.3, 2.4]]
    >>> model = GaussianOBC(pathway).fit(X, ["low"] * 3 + ["high"] * 3)
    >>> model.predict([[0.2, 0.2], [2.0, 2.0]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        pathways: Pathways = None,
        prior: str | PerLabel[NormalWishart] = "mechanisms",
        prior_fraction: float = 0.9,
        concentration: float | None = None,
        shrinkage: float | None = None,
        weights: tuple[float, float] | None = None,
        entropy_floor: float = ENTROPY_FLOOR,
        class_prior: ClassPrior = None,
        random_state: RandomState = 0,
    ) -> None:
        self.pathways = pathways
        self.prior = prior
        self.prior_fraction = prior_fraction
        self.concentration = concentration
        self.shrinkage = shrinkage
        self.weights = weights
        self.entropy_floor = entropy_floor
        self.class_prior = class_prior
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Construct the priors, and update them with the training data.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Continuous values, such as log expression. The columns of a DataFrame are matched to the
            pathways' nodes by name.
        y : array-like of shape (n_samples,)
            The labels. A Series is matched to the rows of a DataFrame by name.

        Returns
        -------
        self
            The fitted classifier.

        Raises
        ------
        ModelError
            If a parameter is invalid, the pathways match no column, or a posterior is improper.
        TooLargeError
            If more than 2,000 columns are not constant.
        ConvergenceError
            If CP2 or CP3 does not converge.
        """
        values, labels = validate_training_data(self, X, y, dtype=np.float64)
        self.classes_, class_indexes, counts = encode_labels(labels)
        classes = self.classes_.tolist()
        self.class_prior_ = resolve_class_prior(self.class_prior, classes, counts)
        is_varying = np.ptp(values, axis=0) > 1e-12 * np.abs(values).max(axis=0)
        self.used_ = is_varying | (not isinstance(self.prior, str))
        if not 0 < (gene_count := self.used_.sum()) <= MAX_GENES:
            error_type = TooLargeError if gene_count else ModelError
            raise error_type(f"X needs from 1 to {MAX_GENES:,} columns that vary, and has {gene_count:,}")
        samples = [values[class_indexes == k][:, self.used_] for k in range(len(classes))]
        column_names = getattr(self, "feature_names_in_", None)
        constraints = build_class_constraints(
            self.pathways, classes, column_names, values.shape[1], np.flatnonzero(self.used_).tolist()
        )
        self.posterior_ = self._compute_posterior(samples, constraints)
        self.log_odds_scale_: float | None = None
        if isinstance(self.posterior_, RegressionPosterior):
            self.log_odds_scale_ = float(
                _MIN_LOG_ODDS_SCALE + _SCALE_GROWTH * len(values) ** 0.5 / gene_count
            )
        return self

    def _compute_posterior(
        self, samples: Sequence[np.ndarray], constraints: Sequence[Constraints]
    ) -> RegressionPosterior | IndependentPosteriors:
        labels = self.classes_.tolist()
        if isinstance(self.prior, str):
            require_valid_names([self.prior], ("mechanisms", "reml", "jeffreys"), "prior")
            if self.prior == "mechanisms":
                return RegressionPosterior(samples, constraints)
            if self.prior == "reml":
                shuffled = map(np.random.default_rng(self.random_state).permutation, samples)
                return IndependentPosteriors(list(map(self._fit_reml, shuffled, constraints, strict=True)))
            p = constraints[0].gene_count
            priors = [NormalWishart(np.zeros(p), 0, np.zeros((p, p)), 0)] * len(labels)
        else:
            priors = [NormalWishart(*prior) for prior in order_by_label(self.prior, labels, "prior")]
        posteriors = [prior.compute_posterior(points) for prior, points in zip(priors, samples, strict=True)]
        for label, posterior, points in zip(labels, posteriors, samples, strict=True):
            if posterior.kappa <= len(posterior.m) - 1 or _is_singular(posterior.psi):
                raise ModelError(
                    f"the {len(points)} samples of class {label!r} do not span its {len(posterior.m)} genes; "
                    'use prior="mechanisms"'
                )
        return IndependentPosteriors(posteriors)

    def _fit_reml(self, points: np.ndarray, constraints: Constraints) -> NormalWishart:
        """Construct one class's REML prior from its first points, and update it with the remainder."""
        prior_count = max(count_prior_samples(self.prior_fraction, len(points)), 1)
        prior_points, update_points = points[:prior_count], points[prior_count:]
        concentration: float = 2 * constraints.gene_count
        if self.concentration is not None:
            concentration = validate_positive(self.concentration, "concentration")
        kappa = concentration + prior_count
        covariance = self._estimate_covariance(prior_points)
        entropy_weight, correlation_weight = self.weights or (concentration / kappa, 0.5)
        if not (0 <= entropy_weight < 1 and 0 <= correlation_weight < 1):
            raise ModelError(f"weights must be in [0, 1), got {(entropy_weight, correlation_weight)}")
        if kappa <= constraints.gene_count - 1:
            raise ModelError(
                f"kappa (concentration + {prior_count} prior samples) must exceed the gene count minus 1, "
                f"{constraints.gene_count - 1}, got {kappa:g}"
            )
        psi = kappa * covariance
        if constraints.segments:
            psi, _ = solve_cp2(covariance, constraints, kappa, entropy_weight, self.entropy_floor)
            psi = solve_cp3(psi, constraints, correlation_weight)
        return NormalWishart(prior_points.mean(axis=0), prior_count, psi, kappa).compute_posterior(
            update_points
        )

    def _estimate_covariance(self, points: np.ndarray) -> np.ndarray:
        """Return the sample covariance V of CP2, shrunk towards its diagonal."""
        covariance = np.atleast_2d(np.cov(points.T, ddof=0))
        if self.shrinkage is None:
            shrinkage = 0.1 if _is_singular(covariance) else 0.0
        else:
            shrinkage = validate_probability(self.shrinkage, "shrinkage")
        covariance = (1 - shrinkage) * covariance + shrinkage * np.diag(covariance.diagonal())
        if _is_singular(covariance):
            raise ModelError(
                f"CP2 has no solution: the covariance of {len(points)} samples is singular with "
                f'shrinkage={shrinkage:g}; increase shrinkage, or use prior="mechanisms"'
            )
        return covariance

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Compute the class probabilities of each sample: the posterior, compressed by `log_odds_scale_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples. The columns of a DataFrame are matched by name.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities in the order of `classes_`.

        Raises
        ------
        ModelError
            If X lacks a training column.
        """
        return self._compute_probabilities(validate_prediction_data(self, X)[:, self.used_])

    def _compute_probabilities(self, points: np.ndarray) -> np.ndarray:
        log_densities = self.posterior_.compute_log_densities(points)
        return compute_class_probabilities(log_densities, self.class_prior_, self.log_odds_scale_)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the label of each sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples. The columns of a DataFrame are matched by name.

        Returns
        -------
        ndarray of shape (n_samples,)
            The most probable labels.

        Raises
        ------
        ModelError
            If X lacks a training column.
        """
        class_indexes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indexes]

    def error_estimate(
        self, level: float = 0.95, draws: int = 200, random_state: RandomState = 0
    ) -> ErrorEstimate:
        """Compute the minimum-mean-square-error estimate of the true error, at the fitted class weights.

        Parameters
        ----------
        level : float, default 0.95
            The probability of the central credible interval.
        draws : int, default 200
            The number of models sampled from the posterior. Each generates 1,000 test samples per class.
        random_state : int or numpy.random.Generator or None, default 0
            The seed of the models and the test samples.

        Returns
        -------
        ErrorEstimate
            The posterior `mean`, and the interval from `low` to `high`.

        Raises
        ------
        ModelError
            If `level` is not in [0, 1], or `draws` is not a positive integer.
        """
        check_is_fitted(self)
        generator = np.random.default_rng(random_state)
        errors = np.empty(validate_integer(draws, "draws"))
        true_classes = np.arange(len(self.classes_))[:, None]
        for draw in range(draws):
            points = np.vstack(
                [
                    mean + generator.normal(size=(_TEST_SAMPLES_PER_CLASS, len(mean))) @ root.T
                    for mean, root in self.posterior_.sample_parameters(generator)
                ]
            )
            predictions = self._compute_probabilities(points).argmax(axis=1).reshape(len(true_classes), -1)
            errors[draw] = self.class_prior_ @ (predictions != true_classes).mean(axis=1)
        return build_error_estimate(errors.mean(), errors, level)


def compute_class_probabilities(
    log_densities: np.ndarray, class_prior: np.ndarray, log_odds_scale: float | None
) -> np.ndarray:
    """Apply Bayes' rule, and optionally compress the log odds, which preserves the order of the classes.

    Parameters
    ----------
    log_densities : ndarray of shape (n_samples, n_classes)
        The log density of each sample under each class.
    class_prior : ndarray of shape (n_classes,)
        The class weights.
    log_odds_scale : float or None
        The scale c that maps each class's log odds z against the most probable class to c asinh(z / c).
        None gives the exact posterior.

    Returns
    -------
    ndarray of shape (n_samples, n_classes)
        The class probabilities.
    """
    log_scores = log_densities + np.log(np.maximum(class_prior, 1e-300))
    if log_odds_scale is not None:
        log_scores[:, class_prior == 0] = -np.inf
        log_odds = log_scores - log_scores.max(axis=1, keepdims=True)
        log_scores = log_odds_scale * np.arcsinh(log_odds / log_odds_scale)
    return softmax(log_scores, axis=1)


def _is_singular(covariance: np.ndarray) -> bool:
    """Test the correlation matrix, so that the result does not depend on the units."""
    deviations = np.sqrt(covariance.diagonal())
    if not deviations.all():
        return True
    return bool(np.linalg.eigvalsh(covariance / np.outer(deviations, deviations))[0] < 1e-10)
