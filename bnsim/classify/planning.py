"""Study design from assumed true distributions: the optimal regularization, and the sample size."""

import bisect
import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from bnsim.classify.base import BinnedClassifier
from bnsim.classify.error_analysis import ErrorAnalysis, SampleSizes
from bnsim.classify.estimators import HistogramClassifier, RMLClassifier
from bnsim.classify.knowledge import DistributionLike, PerLabel
from bnsim.utils.errors import ModelError
from bnsim.utils.parallel import Workers
from bnsim.utils.validation import RandomState, validate_integer, validate_probability


def optimal_regularization(
    model: RMLClassifier, truth: PerLabel[DistributionLike], n: SampleSizes, c: float = 0.5
) -> tuple[float, float]:
    """Find the pair of λ that minimizes the expected error (2.23).

    The error is not smooth in λ, so the search uses successively finer grids of log(λ / (1 - λ)).

    Parameters
    ----------
    model : RMLClassifier
        The rule, which need not be fitted. Its `regularization` is ignored.
    truth : mapping or sequence of Distribution or array-like
        The true distribution of each of the two labels.
    n : int, or sequence or mapping of int
        The size of each class, for stratified sampling; or the total size, for random sampling.
    c : float, default 0.5
        The probability of the first sorted label. It weights the error, and does not affect the rule.

    Returns
    -------
    tuple of float
        The λ of each sorted label, to pass as `regularization`.

    Raises
    ------
    ModelError
        If `model` is not an `RMLClassifier`, there are not two labels, or an argument is invalid.

    Examples
    --------
    >>> from bnsim import RMLClassifier, error_moments, optimal_regularization
    >>> truth = [0.8, 0.2], [0.3, 0.7]
    >>> regularization = optimal_regularization(RMLClassifier(truth), truth, n=(3, 3))
    >>> round(error_moments(RMLClassifier(truth, regularization), truth, n=(3, 3)).mean, 3)
    0.25
    """
    if not isinstance(model, RMLClassifier):
        raise ModelError(f"model must be an RMLClassifier, not a {type(model).__name__}")
    analysis = ErrorAnalysis(model, truth, c)

    def compute_error(logits: tuple[float, ...]) -> float:
        analysis.model.set_params(regularization=expit(logits).tolist())
        return analysis.compute_mean(n)

    best = min(itertools.product([-np.inf, *range(-2, 10), np.inf], repeat=2), key=compute_error)
    for step in (1 / 3, 1 / 9):
        offsets = step * np.array([0, -1, 1, -2, 2])
        best = min(itertools.product(*(logit + offsets for logit in best)), key=compute_error)
    return float(expit(best[0])), float(expit(best[1]))


@dataclass(frozen=True)
class SampleSize:
    """The total sample sizes, over both classes, that achieve a target error.

    Attributes
    ----------
    with_knowledge : int or None
        The size for the model; None if it exceeds the limit.
    without_knowledge : int or None
        The size for the histogram rule, under the better of its tie rules; None if it exceeds the limit.
    bayes_error : float
        The lower bound on the error.
    """

    with_knowledge: int | None
    without_knowledge: int | None
    bayes_error: float


def sample_size(
    model: BinnedClassifier,
    truth: PerLabel[DistributionLike],
    target: float,
    c: float = 0.5,
    *,
    limit: int = 10_000,
    repeats: int = 2000,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> SampleSize:
    """Find the sample size at which the expected error falls to `target`, with and without knowledge.

    The expected error is not always monotonic. The result is a size n that achieves the target while n - 1
    does not.

    Parameters
    ----------
    model : BinnedClassifier
        A classifier of binary profiles, which need not be fitted.
    truth : mapping or sequence of Distribution or array-like
        The true distribution of each of the two labels.
    target : float
        The required expected error.
    c : float, default 0.5
        The probability of the first sorted label. The class sizes are in the proportions c and 1 - c.
    limit : int, default 10000
        The maximum total size to evaluate.
    repeats : int, default 2000
        The number of Monte Carlo training sets per size, if the rule is adaptive.
    random_state : int or numpy.random.Generator or None, default 0
        The seed of the training sets.
    n_jobs : int, optional
        The number of threads for Monte Carlo.
    progress : bool, default True
        Whether to show a progress bar.

    Returns
    -------
    SampleSize
        The sizes `with_knowledge` and `without_knowledge`, and the `bayes_error`.

    Raises
    ------
    ModelError
        If `target` does not exceed the Bayes error, there are not two labels, or an argument is invalid.

    Examples
    --------
    >>> from bnsim import RMLClassifier, sample_size
    >>> truth = [0.8, 0.2], [0.3, 0.7]
    >>> plan = sample_size(RMLClassifier(truth, 0.9), truth, target=0.27)
    >>> plan.with_knowledge < plan.without_knowledge
    True
    """
    model_analysis = ErrorAnalysis(model, truth, c)
    limit = validate_integer(limit, "limit", 2)
    problem = model_analysis.problem
    if validate_probability(target, "target") <= problem.bayes_error:
        raise ModelError(
            f"no classifier can reach target={target:g}: the Bayes error is {problem.bayes_error:.6g}"
        )
    seed = np.random.default_rng(random_state).integers(2**63)

    def is_sufficient(analysis: ErrorAnalysis, workers: Workers, n: int) -> bool:
        first_size = min(max(round(c * n), 1), n - 1)
        sizes = first_size, n - first_size
        if not analysis.model._is_adaptive:
            return analysis.compute_mean(sizes) <= target
        return analysis.simulate_moments(sizes, repeats, np.random.default_rng(seed), workers).mean <= target

    baselines = [
        ErrorAnalysis(HistogramClassifier(problem.class_prior, ties), problem.truth, c)
        for ties in ("first", "last")
    ]
    with Workers(n_jobs, progress) as workers:
        model_size, *baseline_sizes = (
            _search_size(functools.partial(is_sufficient, analysis, workers), limit)
            for analysis in (model_analysis, *baselines)
        )
    return SampleSize(model_size, min(filter(None, baseline_sizes), default=None), problem.bayes_error)


def _search_size(is_sufficient: Callable[[int], bool], limit: int) -> int | None:
    """Find a size in [2, limit] at which `is_sufficient` becomes true, by doubling and then bisection."""
    low, high = 1, 2
    while not is_sufficient(high):
        if high == limit:
            return None
        low, high = high, min(2 * high, limit)
    return bisect.bisect_left(range(high), True, low + 1, key=is_sufficient)
