"""The error of a classifier when the true distributions are known."""

import numpy as np
from sklearn.utils.validation import check_is_fitted

from bnsim.classify.base import BinnedClassifier
from bnsim.classify.error_analysis import ErrorAnalysis, ErrorMoments, SampleSizes
from bnsim.classify.knowledge import DistributionLike, PerLabel, align_true_distributions
from bnsim.moments.problem import Problem
from bnsim.utils.errors import ModelError, require_valid_names
from bnsim.utils.parallel import Workers
from bnsim.utils.validation import RandomState, validate_probability


def bayes_error(p0: DistributionLike, p1: DistributionLike, c: float = 0.5) -> float:
    """Compute the minimum error of any classifier between two distributions.

    Parameters
    ----------
    p0, p1 : Distribution or array-like of shape (n_bins,)
        The distributions of class 0 and class 1.
    c : float, default 0.5
        The probability of class 0.

    Returns
    -------
    float
        The sum over the bins of min(c p0, (1 - c) p1).

    Raises
    ------
    ModelError
        If `p0` and `p1` are not distributions over the same bins, or `c` is not in [0, 1].

    Examples
    --------
    >>> from bnsim import bayes_error
    >>> round(bayes_error([0.8, 0.2], [0.3, 0.7]), 3)
    0.25
    """
    return Problem(align_true_distributions((p0, p1), (0, 1), None), validate_probability(c, "c")).bayes_error


def true_error(model: BinnedClassifier, truth: PerLabel[DistributionLike], c: float = 0.5) -> float:
    """Compute the exact error of a fitted classifier of binary profiles.

    Parameters
    ----------
    model : BinnedClassifier
        A classifier fitted to two classes.
    truth : mapping or sequence of Distribution or array-like
        The true distribution of each of the two labels.
    c : float, default 0.5
        The probability of the first sorted label. It weights the error, and does not affect the rule.

    Returns
    -------
    float
        The probability of misclassifying a new sample.

    Raises
    ------
    ModelError
        If `model` has more than two classes, or `truth` does not match its labels and bins.

    Examples
    --------
    >>> from bnsim import HistogramClassifier, true_error
    >>> model = HistogramClassifier().fit([[1], [0]], ["a", "b"])
    >>> round(true_error(model, {"a": [0.8, 0.2], "b": [0.3, 0.7]}), 3)
    0.75
    """
    check_is_fitted(model)
    if len(model.classes_) != 2:
        raise ModelError(f"true_error requires two classes, but model has {len(model.classes_)}")
    distributions = align_true_distributions(truth, model.classes_.tolist(), model.nodes_)
    bin_count = 1 << model.n_features_in_
    if distributions.shape[1] != bin_count:
        raise ModelError(f"truth has {distributions.shape[1]:,} bins, but model has {bin_count:,}")
    problem = Problem(distributions, validate_probability(c, "c"))
    return problem.compute_error(model._classify_bins(np.arange(bin_count)) == 1)


def error_moments(
    model: BinnedClassifier,
    truth: PerLabel[DistributionLike],
    n: SampleSizes,
    c: float = 0.5,
    *,
    method: str = "auto",
    repeats: int = 10_000,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> ErrorMoments:
    """Compute the first two moments of a rule's true error, over training sets sampled from `truth`.

    Parameters
    ----------
    model : BinnedClassifier
        A classifier of binary profiles, which need not be fitted.
    truth : mapping or sequence of Distribution or array-like
        The true distribution of each of the two labels.
    n : int, or sequence or mapping of int
        The size of each class, for stratified sampling; or the total size, for random sampling.
    c : float, default 0.5
        The probability of the first sorted label. It weights the error, and does not affect the rule.
    method : {"auto", "monte-carlo"}, default "auto"
        "auto" is exact for a rule that does not adapt to its sample, or uses Theorems 1 to 3 if that rule's
        knowledge is a random class. It uses Monte Carlo for adaptive rules.
    repeats : int, default 10000
        The number of training sets for Monte Carlo.
    random_state : int or numpy.random.Generator, optional
        The seed of the training sets.
    n_jobs : int, optional
        The number of threads for Monte Carlo.
    progress : bool, default True
        Whether to show a progress bar.

    Returns
    -------
    ErrorMoments
        The `mean`, `second` moment and `variance`, with the `method` used and its `standard_error`.

    Raises
    ------
    ModelError
        If `model` is not a classifier of binary profiles, there are not two labels, or an argument is
        invalid.

    Examples
    --------
    >>> from bnsim import HistogramClassifier, error_moments
    >>> moments = error_moments(HistogramClassifier(), ([0.8, 0.2], [0.3, 0.7]), n=(1, 1))
    >>> round(moments.mean, 3), moments.method
    (0.375, 'exact')
    """
    require_valid_names([method], ("auto", "monte-carlo"), "method")
    analysis = ErrorAnalysis(model, truth, c)
    if method == "auto" and not model._is_adaptive:
        return analysis.compute_moments(n)
    with Workers(n_jobs, progress) as workers:
        return analysis.simulate_moments(n, repeats, np.random.default_rng(random_state), workers)
