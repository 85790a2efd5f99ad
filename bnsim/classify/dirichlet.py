"""The optimal Bayesian classifier of binary profiles (5.2) of Esfahani (2014)."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, softmax
from sklearn.utils.validation import check_is_fitted

from bnsim.classify.base import BinnedClassifier, ClassPrior
from bnsim.classify.bayesian import (
    ErrorEstimate,
    Pathways,
    build_class_constraints,
    build_error_estimate,
    count_prior_samples,
)
from bnsim.classify.knowledge import PerLabel, order_by_label
from bnsim.moments.estimates import Estimate, Samples
from bnsim.priors import logic
from bnsim.priors.dirichlet import PenaltyWeights, PriorProgram
from bnsim.utils.errors import ModelError, TooLargeError, require_valid_names
from bnsim.utils.validation import RandomState, validate_integer, validate_positive

MAX_GENES = 22
_MAX_OPTIMIZED_GENES = 16
_SYMMETRIC_ALPHAS = frozendict(uniform=1.0, jeffreys=0.5)
_OPTIMIZED_PRIORS = ("rmep", "rmdip", "remlp")
_CONCENTRATION_FACTORS = (1, 4, 16, 64, 256)
"""The multiples of the default concentration over which the error estimate averages."""


class _DirichletPrior(NamedTuple):
    alpha: np.ndarray
    consumed_counts: np.ndarray | float = 0.0
    """By bin, the samples that constructed the prior, which the posterior update must exclude."""
    weights: PenaltyWeights | None = None


class DirichletOBC(BinnedClassifier):
    """The optimal Bayesian classifier of binary profiles, with Dirichlet priors constructed from pathways.

    Parameters
    ----------
    pathways : Network or networkx.DiGraph, or a mapping or sequence of them, optional
        One signed pathway for all labels, or one for each. A knock-out is a fixed node.
    prior : str, or mapping or sequence of array-like, default "logic"
        "logic", centered on the steady states of four Boolean interpretations of the pathway; "uniform";
        "jeffreys"; "rmep" (5.21); "rmdip" (5.23); "remlp" (5.26); or a vector α for each label.
    concentration : float, optional
        The equivalent sample size of the pathways. The default is 16 for "logic", and otherwise twice the
        number of bins.
    weights : pair of float or "cv", optional
        For "rmep", "rmdip" and "remlp": λ of the regulatory sets and λ of the segments, or "cv" to select
        them as in Appendix D.3. The default is (0.6, 0.3); for "remlp" it is the pathways' fraction of the
        total concentration, divided 2:1.
    prior_fraction : float, default 0.5
        For "remlp": the fraction of each class's samples that constructs the prior.
    starts : int, default 4
        For "remlp": the number of starting points of the optimizer.
    class_prior : mapping or array-like of float, optional
        The weight of each class, by label or in the order of the sorted labels. The default is the class
        frequencies n_y / n.
    ties : {"first", "last"}, default "first"
        Which of the sorted labels is predicted when scores are equal.
    random_state : int or numpy.random.Generator or None, default 0
        For "remlp": the seed that selects the samples for the prior.

    Attributes
    ----------
    alpha_ : ndarray of shape (n_classes, 2 ** n_features_in_)
        The Dirichlet parameters of each class's prior.
    weights_ : list
        For each class, the pair of λ that constructed its prior, or None if the prior has no λ.
    classes_, class_count_, class_prior_, knowledge_, nodes_, n_features_in_, feature_names_in_
        See `HistogramClassifier`.

    Examples
    --------
    >>> from bnsim import DirichletOBC
    >>> model = DirichletOBC(prior="uniform").fit([[0], [0], [1], [1]], ["a", "a", "b", "b"])
    >>> model.predict_proba([[0]]).tolist()
    [[0.75, 0.25]]
    >>> round(model.error_estimate().mean, 2)
    0.25
    """

    def __init__(
        self,
        pathways: Pathways = None,
        prior: str | PerLabel[ArrayLike] = "logic",
        concentration: float | None = None,
        weights: PenaltyWeights | str | None = None,
        prior_fraction: float = 0.5,
        starts: int = 4,
        class_prior: ClassPrior = None,
        ties: str = "first",
        random_state: RandomState = 0,
    ) -> None:
        self.pathways = pathways
        self.prior = prior
        self.concentration = concentration
        self.weights = weights
        self.prior_fraction = prior_fraction
        self.starts = starts
        self.class_prior = class_prior
        self.ties = ties
        self.random_state = random_state

    def error_estimate(self, level: float = 0.95, random_state: RandomState = 0) -> ErrorEstimate:
        """Compute the minimum-mean-square-error estimate of the true error, at the fitted class weights.

        The default prior may be misspecified, so its estimate also averages over higher concentrations and
        a uniform prior mean, weighted by their marginal likelihoods.

        Parameters
        ----------
        level : float, default 0.95
            The probability of the central credible interval.
        random_state : int or numpy.random.Generator or None, default 0
            The seed of the posterior draws that determine the interval.

        Returns
        -------
        ErrorEstimate
            The posterior `mean`, and the interval from `low` to `high`.

        Raises
        ------
        ModelError
            If `level` is not in [0, 1].
        """
        check_is_fitted(self)
        bins = np.arange(1 << self.n_features_in_)
        generator = np.random.default_rng(random_state)
        counts = np.array([np.bincount(indexes, minlength=len(bins)) for indexes in self._training_bins])
        is_error = self._classify_bins(bins) != np.arange(len(counts))[:, None]
        masses, log_weights = [], []
        for probability, alpha in self._iterate_candidate_priors():
            masses.append([np.sum(alpha + counts, axis=1, where=mask) for mask in (is_error, ~is_error)])
            log_weights.append(math.log(probability) + _compute_log_evidence(alpha, counts))
        # Given a candidate, each class's error is Beta(error_mass, correct_mass).
        error_mass, correct_mass = np.maximum(masses, 1e-300).swapaxes(0, 1)
        weights = softmax(log_weights)
        candidates = generator.choice(len(weights), 20_000, p=weights)
        draws = generator.beta(error_mass[candidates], correct_mass[candidates]) @ self.class_prior_
        mean = weights @ (error_mass / (error_mass + correct_mass)) @ self.class_prior_
        return build_error_estimate(mean, draws, level)

    def _iterate_candidate_priors(self) -> Iterator[tuple[float, np.ndarray]]:
        """Yield the probability of each candidate prior, and its α by class and bin."""
        alpha = np.array([estimate.basis[0] for estimate in self._estimates])
        if self._prior_name != "logic" or self.concentration is not None:
            yield 1.0, alpha
            return
        yield 0.5, alpha
        for center in (alpha, np.full_like(alpha, alpha.mean())):
            for factor in _CONCENTRATION_FACTORS:
                yield 0.5 / (2 * len(_CONCENTRATION_FACTORS)), factor * center

    @property
    def _prior_name(self) -> str:
        return self.prior if isinstance(self.prior, str) else "explicit"

    @property
    def _is_adaptive(self) -> bool:
        name = self._prior_name
        return name == "remlp" or (name in _OPTIMIZED_PRIORS and isinstance(self.weights, str))

    def _get_knowledge_argument(self) -> object:
        return self.prior if isinstance(self.prior, Mapping) else self.pathways

    def _align_knowledge(
        self, labels: Sequence[Any], bin_count: int, nodes: Sequence[str] | None
    ) -> list[Any]:
        """Return each label's `_DirichletPrior`, or its `PriorProgram` if the prior depends on the sample."""
        if not isinstance(self.prior, str):
            return [
                _validate_prior(alpha, bin_count) for alpha in order_by_label(self.prior, labels, "prior")
            ]
        name, gene_count = self.prior, bin_count.bit_length() - 1
        require_valid_names([name], ("logic", *_SYMMETRIC_ALPHAS, *_OPTIMIZED_PRIORS), "prior")
        if gene_count > (limit := _MAX_OPTIMIZED_GENES if name in _OPTIMIZED_PRIORS else MAX_GENES):
            raise TooLargeError(
                f"the {name} prior supports at most {limit} columns, not {gene_count}; select fewer genes"
            )
        if name in _SYMMETRIC_ALPHAS or (name == "logic" and self.pathways is None):
            alpha = _SYMMETRIC_ALPHAS.get(name) or self._resolve_concentration(bin_count) / bin_count
            return [_DirichletPrior(np.full(bin_count, alpha))] * len(labels)
        if bin_count != 1 << gene_count:
            raise ModelError(f"pathways need one bin for each state of the genes, not {bin_count:,} bins")
        constraints = build_class_constraints(self.pathways, labels, nodes, gene_count)
        if name == "logic":
            concentration = self._resolve_concentration(bin_count)
            return [
                _DirichletPrior(concentration * mean) for mean in map(logic.compute_prior_mean, constraints)
            ]
        programs = list(map(PriorProgram, constraints))
        if self._is_adaptive:
            return programs
        return [self._optimize_prior(program, np.zeros(0, int)) for program in programs]

    def _resolve_concentration(self, bin_count: int) -> float:
        if self.concentration is not None:
            return validate_positive(self.concentration, "concentration")
        return logic.DEFAULT_CONCENTRATION if self._prior_name == "logic" else 2.0 * bin_count

    def _optimize_prior(self, program: PriorProgram, shuffled_bins: np.ndarray) -> _DirichletPrior:
        """Solve `program` for one class, whose training samples are in `shuffled_bins`."""
        name = self._prior_name
        concentration = self._resolve_concentration(program.bin_count)
        default_weights = (0.6, 0.3)
        if name == "remlp":
            shuffled_bins = shuffled_bins[: count_prior_samples(self.prior_fraction, len(shuffled_bins))]
            pathway_fraction = concentration / (concentration + len(shuffled_bins))
            concentration += len(shuffled_bins)
            default_weights = (2 * pathway_fraction / 3, pathway_fraction / 3)
        counts = np.bincount(shuffled_bins, minlength=program.bin_count)
        weights = default_weights if self.weights is None else self.weights
        if isinstance(weights, str):
            require_valid_names([weights], ["cv"], "weights")
            weights = program.select_weights(name, concentration, counts)
        if np.shape(weights) != (2,) or min(weights) < 0 or not sum(weights) <= 1 + 1e-12:
            raise ModelError(f"weights must be two numbers that sum to at most 1, not {weights!r}")
        if name != "remlp":
            return _DirichletPrior(program.solve(name, concentration, weights), 0.0, weights)
        alpha = program.solve(name, concentration, weights, counts, validate_integer(self.starts, "starts"))
        return _DirichletPrior(alpha, counts, weights)

    def _build_priors(
        self, samples: Sequence[Samples], knowledge: Sequence[Any]
    ) -> list[list[_DirichletPrior]]:
        """Return for each class a prior per training set, or a single prior if the rule is not adaptive."""
        generator = np.random.default_rng(self.random_state)
        if not self._is_adaptive:
            return [[prior] for prior in knowledge]
        return [
            [
                self._optimize_prior(program, generator.permutation(bins[:size]))
                for bins, size in zip(class_samples.bins, class_samples.sizes, strict=True)
            ]
            for class_samples, program in zip(samples, knowledge, strict=True)
        ]

    def _estimate_distributions(self, samples: Sequence[Samples], knowledge: Sequence[Any]) -> list[Estimate]:
        return list(
            map(_compute_posterior_mean, samples, self._build_priors(samples, knowledge), strict=True)
        )

    def _fit_samples(self, samples: Sequence[Samples]) -> list[Estimate]:
        priors = self._build_priors(samples, self.knowledge_)
        self.alpha_ = np.array([prior.alpha for (prior,) in priors])
        self.weights_ = [prior.weights for (prior,) in priors]
        return list(map(_compute_posterior_mean, samples, priors, strict=True))


def _validate_prior(values: ArrayLike, bin_count: int) -> _DirichletPrior:
    alpha = np.asarray(values, float)
    if alpha.shape != (bin_count,) or not 0 <= alpha.min() <= alpha.max() < math.inf:
        raise ModelError(f"each entry of prior must be {bin_count:,} finite, non-negative numbers")
    return _DirichletPrior(alpha)


def _compute_posterior_mean(samples: Samples, priors: list[_DirichletPrior]) -> Estimate:
    basis = np.array([prior.alpha - prior.consumed_counts for prior in priors])
    scale = 1 / np.maximum(basis.sum(axis=1) + samples.sizes, 1e-300)
    return Estimate(scale, np.diag(scale) if len(priors) > 1 else scale[:, None], basis)


def _compute_log_evidence(alpha: np.ndarray, counts: np.ndarray) -> float:
    """Compute the log marginal likelihood of all samples. Both arguments are by class and bin."""
    alpha = np.maximum(alpha, 1e-300)
    totals, is_observed = alpha.sum(axis=1), counts > 0
    bin_terms = gammaln(alpha[is_observed] + counts[is_observed]) - gammaln(alpha[is_observed])
    return bin_terms.sum() - (gammaln(totals + counts.sum(axis=1)) - gammaln(totals)).sum()
