"""The true error of a rule over random training sets: (2.34) and (2.35) of Esfahani (2014)."""

from collections.abc import Callable, Sequence

import numpy as np

from bnsim.moments.estimates import Estimate, Samples
from bnsim.moments.problem import Problem, is_second_class
from bnsim.utils.jit import compile_reduction

type FitFunction = Callable[[Sequence[Samples]], Sequence[Estimate]]


def sample_true_errors(
    problem: Problem, fit: FitFunction, sizes: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Sample a training set for each column of `sizes`, fit it, and return the exact error of each fit."""
    samples = [
        Samples(np.searchsorted(cumulative, generator.random((len(n), n.max())) * cumulative[-1], "right"), n)
        for cumulative, n in zip(problem.cumulative_probabilities, sizes, strict=True)
    ]
    scores = []
    for class_samples, estimate, class_weight in zip(
        samples, fit(samples), problem.compute_class_weights(sizes), strict=True
    ):
        weights = estimate.weights * class_weight[:, None]
        score = weights * estimate.basis if len(estimate.basis) == 1 else weights @ estimate.basis
        _add_counts(score, class_samples.bins, class_samples.sizes, estimate.per_count * class_weight)
        scores.append(score)
    errors = np.empty(sizes.shape[1])
    _sum_costs(scores[0], scores[1], problem.ties_to_second, problem.costs, errors)
    return errors + (1 - problem.c)


@compile_reduction
def _add_counts(scores: np.ndarray, bins: np.ndarray, sizes: np.ndarray, per_count: np.ndarray) -> None:
    """Add `per_count` (R,) to `scores` (R, bins) once for each sample of the R training sets.

    `bins` is (R, max size). The first `sizes[row]` entries of a row must be valid bin indexes.
    """
    for row in range(len(scores)):
        for point in range(sizes[row]):
            scores[row, bins[row, point]] += per_count[row]


@compile_reduction
def _sum_costs(
    first: np.ndarray, second: np.ndarray, ties_to_second: bool, costs: np.ndarray, out: np.ndarray
) -> None:
    """Write to `out` (R,) the total of `costs` (bins,) over the bins that are assigned to the second class.

    `first` and `second` are the two classes' scores, of shape (R, bins).
    """
    for row in range(len(out)):
        total = 0.0
        for k in range(len(costs)):
            total += costs[k] * is_second_class(first[row, k], second[row, k], ties_to_second)
        out[row] = total
