"""The moments of a rule's true error over random training sets, analytically or by Monte Carlo."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bnsim.classify.base import BinnedClassifier, resolve_class_prior
from bnsim.classify.knowledge import (
    DistributionLike,
    PerLabel,
    align_true_distributions,
    get_knowledge_nodes,
    order_by_label,
)
from bnsim.moments.counts import compute_binomial_pmf
from bnsim.moments.estimates import Samples
from bnsim.moments.linear import LinearRule, LinearScore
from bnsim.moments.monte_carlo import sample_true_errors
from bnsim.moments.problem import Problem
from bnsim.uncertainty.finite import UncertaintyClass
from bnsim.uncertainty.random import RandomClass
from bnsim.utils.errors import ModelError
from bnsim.utils.parallel import Workers
from bnsim.utils.validation import validate_integer, validate_probability

type SampleSizes = int | PerLabel[int]
"""The total size, for random sampling; or the size of each class, for stratified sampling."""

_ELEMENTS_PER_BATCH = 1 << 18
_REPEATS_PER_RANDOM_CLASS = 50


@dataclass(frozen=True)
class ErrorMoments:
    """The first two moments of the true error, over random training sets.

    Attributes
    ----------
    mean : float
        The expected error.
    second : float
        The expected squared error.
    method : str
        "exact", "normal approximation" (Theorems 1 to 3) or "monte-carlo".
    standard_error : float
        The Monte Carlo standard error of `mean`; 0 for the other methods.
    """

    mean: float
    second: float
    method: str
    standard_error: float = 0.0

    @property
    def variance(self) -> float:
        """The variance of the error over training sets."""
        return max(self.second - self.mean**2, 0.0)


class ErrorAnalysis:
    """A rule and two true distributions, validated and aligned once for use at many sample sizes."""

    def __init__(self, model: BinnedClassifier, truth: PerLabel[DistributionLike], c: float) -> None:
        if not isinstance(model, BinnedClassifier):
            raise ModelError(
                f"expected one of bnsim's classifiers of binary profiles, not {type(model).__name__}"
            )
        # Without training data, the labels are the keys of the first argument that is a mapping.
        arguments = model._get_knowledge_argument(), truth, *model.get_params(deep=False).values()
        self.labels = sorted(next((value for value in arguments if isinstance(value, Mapping)), [0, 1]))
        if len(self.labels) != 2:
            raise ModelError(f"error moments are defined for two classes, not for {len(self.labels)}")
        self.model = copy.copy(model)
        self.model.classes_ = np.array(self.labels, object)
        nodes = model._get_required_nodes() or get_knowledge_nodes(
            order_by_label(truth, self.labels, "truth")
        )
        distributions = align_true_distributions(truth, self.labels, nodes)
        class_prior = None
        if model.class_prior is not None:
            class_prior = resolve_class_prior(model.class_prior, self.labels, np.ones(2))
        self.problem = Problem(
            distributions, validate_probability(c, "c"), class_prior, model._resolve_ties_to_last()
        )
        self.knowledge = model._align_knowledge(self.labels, distributions.shape[1], nodes)
        self.has_random_class = any(isinstance(entry, RandomClass) for entry in self.knowledge)

    def compute_mean(self, n: SampleSizes) -> float:
        """Compute the expected error of a non-adaptive rule."""
        return float(sum(weight * rule.compute_mean() for rule, weight in self._iterate_linear_rules(n)))

    def compute_moments(self, n: SampleSizes) -> ErrorMoments:
        """Compute both moments of a non-adaptive rule."""
        terms = [
            (weight * rule.compute_mean(), weight * rule.compute_second_moment())
            for rule, weight in self._iterate_linear_rules(n)
        ]
        mean, second = np.sum(terms, axis=0).tolist()
        return ErrorMoments(mean, second, "normal approximation" if self.has_random_class else "exact")

    def simulate_moments(
        self, n: SampleSizes, repeats: int, generator: np.random.Generator, workers: Workers
    ) -> ErrorMoments:
        """Estimate both moments by (2.34) and (2.35).

        A random class is resampled for each batch, so the standard error then comes from the batch means.
        """
        splits, probabilities = self._enumerate_splits(n)
        repeats = validate_integer(repeats, "repeats", 2)
        sizes = splits[
            :, generator.choice(len(probabilities), repeats, p=probabilities / probabilities.sum())
        ]
        batches: Sequence[np.ndarray] = np.array_split(sizes, self._count_batches(sizes), axis=1)
        tasks = list(zip(batches, generator.spawn(len(batches)), strict=True))
        batch_errors = list(workers.map_with_progress("Training", self._simulate_batch, tasks))
        errors = np.concatenate(batch_errors)
        replicates = np.array([batch.mean() for batch in batch_errors]) if self.has_random_class else errors
        standard_error = float(replicates.std(ddof=1)) / math.sqrt(len(replicates))
        return ErrorMoments(
            float(errors.mean()), float(np.square(errors).mean()), "monte-carlo", standard_error
        )

    def _enumerate_splits(self, n: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the possible pairs of class sizes as columns, and their probabilities."""
        if np.ndim(n) == 0 and not isinstance(n, Mapping):
            first_sizes = np.arange(validate_integer(n, "n") + 1)
            probabilities = compute_binomial_pmf(first_sizes, n, self.problem.c)
            is_retained = probabilities > 1e-16
            return np.array([first_sizes, n - first_sizes])[:, is_retained], probabilities[is_retained]
        sizes = [validate_integer(size, "each class size", 0) for size in order_by_label(n, self.labels, "n")]
        validate_integer(sum(sizes), "the total of n")
        return np.array(sizes)[:, None], np.ones(1)

    def _iterate_linear_rules(self, n: SampleSizes) -> Iterator[tuple[LinearRule, float]]:
        """Yield the rule at each pair of class sizes, with the probability of that pair."""
        sizes, probabilities = self._enumerate_splits(n)
        # The coefficients of a non-adaptive estimate depend only on the class sizes.
        empty_samples = [Samples(np.zeros((len(row), 0), int), row) for row in sizes]
        estimates = self.model._estimate_distributions(empty_samples, self.knowledge)
        class_weights = self.problem.compute_class_weights(sizes)
        for split, probability in enumerate(probabilities):
            first, second = (
                LinearScore(
                    weight * estimate.per_count[split],
                    weight * estimate.weights[split] @ estimate.basis,
                    entry if isinstance(entry, RandomClass) else None,
                    weight * estimate.weights[split, 0],
                )
                for weight, estimate, entry in zip(
                    class_weights[:, split], estimates, self.knowledge, strict=True
                )
            )
            yield LinearRule(self.problem, (sizes[0, split], sizes[1, split]), (first, second)), probability

    def _count_batches(self, sizes: np.ndarray) -> int:
        """Return a batch count that bounds the memory of a batch, and resamples random classes often."""
        repeats = sizes.shape[1]
        member_count = max(
            len(entry) if isinstance(entry, UncertaintyClass) else 1 for entry in self.knowledge
        )
        elements_per_repeat = self.problem.truth.shape[1] + sizes.max() + member_count
        count = max(-(-repeats * elements_per_repeat // _ELEMENTS_PER_BATCH), repeats // 1000)
        if self.has_random_class:
            count = max(count, repeats // _REPEATS_PER_RANDOM_CLASS, 100)
        return min(count, repeats)

    def _simulate_batch(self, task: tuple[np.ndarray, np.random.Generator]) -> np.ndarray:
        sizes, generator = task
        knowledge = [
            entry.sample(generator) if isinstance(entry, RandomClass) else entry for entry in self.knowledge
        ]
        fit = partial(self.model._estimate_distributions, knowledge=knowledge)
        return sample_true_errors(self.problem, fit, sizes, generator)
