"""The network-based sparse Bayesian classifier (NBSBC), which without a graph is the SBC."""

import math
import warnings
from collections.abc import Hashable, Mapping, Sequence, Set
from typing import Any, NamedTuple, Self

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit, ndtr
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from bnsim.sparse import propagation as ep
from bnsim.utils import blas
from bnsim.utils.errors import ConvergenceError, ModelError, format_names
from bnsim.utils.estimator_validation import (
    AlignedClassifierMixin,
    align_samples,
    encode_labels,
    find_columns,
    select_columns,
    validate_prediction_data,
    validate_training_data,
)
from bnsim.utils.replicates import assign_groups, split_folds
from bnsim.utils.validation import validate_integer, validate_probability

type PriorInclusion = ArrayLike | Mapping[Any, float] | Set[Hashable] | None

_LABEL_NOISE_PRIOR = 1.0, 9.0
"""The parameters of the Beta prior on the probability that a label is flipped."""

_MARGIN_NOISE_RATIO = 1.0
"""The variance of the Gaussian noise on each margin over its prior variance. It models class overlap."""

_INTERCEPT_LOG_ODDS = 20.0
_TOLERANCE = 1e-3


class _IsingGraph(NamedTuple):
    """The couplings between inclusion indicators. Of 2m directed edges, edge k + m is the reverse of k."""

    sources: np.ndarray
    targets: np.ndarray
    couplings: np.ndarray
    """The tanh of each edge's β."""

    def compute_messages(self, beliefs: np.ndarray, messages: np.ndarray, prior: np.ndarray) -> np.ndarray:
        """Run one step of belief propagation in log-odds.

        A node whose belief equals its prior sends 0, so a high degree does not penalize its neighbor.
        """
        reverse_messages = np.roll(messages, len(messages) // 2)
        probabilities = expit([beliefs[self.sources] - reverse_messages, prior[self.sources]])
        field, prior_field = np.arctanh(self.couplings * (2 * probabilities - 1))
        return 2 * (field - prior_field)


class _ClassifierFit(NamedTuple):
    """An EP fixed point. The last weight is the intercept, and its variance includes the margin noise."""

    tilted: ep.TiltedMoments
    variances: np.ndarray
    label_noise: float
    iteration_count: int


class NetworkSparseClassifier(AlignedClassifierMixin, BaseEstimator):
    """A sparse linear classifier of two classes, whose relevant genes tend to be neighbors in a graph.

    Columns are standardized. A label is the sign of a weighted sum, flipped with a learned probability.

    Parameters
    ----------
    graph : networkx.Graph, optional
        A graph over column names or column indices. Edge directions and other nodes are ignored.
    prior_inclusion : float, array-like of shape (n_genes,), mapping or set, optional
        The prior probability that a gene is relevant: one number, one for each column, a mapping by name, or
        a set of likely genes, such as a regulator's targets. The default expects about one relevant gene for
        every two samples. Among the genes that a mapping or set omits, about two are expected.
    coupling : float, default 1.5
        The Ising coupling β between neighbors. It is reduced at nodes of degree above 2, which keeps belief
        propagation stable.
    max_iter : int, default 2000
        The maximum number of expectation-propagation iterations.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The class labels.
    coef_ : ndarray of shape (n_genes,)
        The posterior mean weights in the units of X, up to a common factor.
    intercept_ : float
        The posterior mean intercept, on the same scale.
    relevance_ : ndarray of shape (n_genes,)
        The posterior probability that each weight is nonzero.
    label_noise_ : float
        The posterior probability that a label is flipped.
    centre_ : ndarray of shape (n_genes,)
        The column means.
    variances_ : ndarray of shape (n_genes + 1,)
        The posterior variance of each weight, and last that of the margin at `centre_`.
    n_iter_ : int
        The number of iterations run.

    Examples
    --------
    >>> import numpy as np
    >>> from bnsim.sparse import NetworkSparseClassifier
    >>> X = np.random.default_rng(0).normal(size=(60, 100))
    >>> model = NetworkSparseClassifier().fit(X, X[:, 7] > 0)
    >>> int(model.relevance_.argmax())
    7
    """

    def __init__(
        self,
        graph: nx.Graph | None = None,
        prior_inclusion: PriorInclusion = None,
        coupling: float = 1.5,
        max_iter: int = 2000,
    ) -> None:
        self.graph = graph
        self.prior_inclusion = prior_inclusion
        self.coupling = coupling
        self.max_iter = max_iter

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the posterior by expectation propagation.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_genes)
            The training samples.
        y : array-like of shape (n_samples,)
            The labels, matched to the rows of X by name where both have names.

        Returns
        -------
        self
            The fitted classifier.

        Raises
        ------
        ModelError
            If y does not have two classes, or `graph` or `prior_inclusion` does not match the columns.
        ConvergenceError
            If the fit needs more than `max_iter` iterations.
        """
        values, labels = validate_training_data(self, X, y, dtype=np.float64)
        self.classes_, class_indices, _ = encode_labels(labels)
        if type_of_target(labels) != "binary":
            raise ModelError(
                f"Only binary classification is supported, but y has {len(self.classes_)} classes"
            )
        columns = getattr(self, "feature_names_in_", range(values.shape[1]))
        center, scale = values.mean(axis=0), values.std(axis=0)
        scale[scale <= 1e-12 * np.abs(center)] = np.inf
        signed_design = np.ones((len(values), len(columns) + 1))
        signed_design[:, :-1] = (values - center) / scale
        signed_design *= (2 * class_indices - 1)[:, None]
        inclusion = np.clip(self._resolve_prior_inclusion(columns, len(values)), 1e-12, 1 - 1e-12)
        tilted, variances, self.label_noise_, self.n_iter_ = _run_propagation(
            signed_design,
            np.append(logit(inclusion), _INTERCEPT_LOG_ODDS),
            self._build_ising_graph(columns),
            validate_integer(self.max_iter, "max_iter"),
        )
        self.relevance_, self.coef_ = tilted.inclusion[:-1], tilted.mean[:-1] / scale
        self.intercept_ = tilted.mean[-1] - center @ self.coef_
        self.centre_ = center
        self.variances_ = np.append(variances[:-1] / scale**2, variances[-1])
        return self

    def _resolve_prior_inclusion(self, columns: Sequence[Hashable], sample_count: int) -> np.ndarray:
        """Convert any form of `prior_inclusion` to one probability for each column."""
        prior: Any = self.prior_inclusion
        gene_count = len(columns)
        if prior is None:
            return np.full(gene_count, min(sample_count / 2 / gene_count, 0.5))
        if (genes := get_prior_genes(prior)) is not None:
            if not (indices := find_columns(genes, columns)):
                raise ModelError(f"prior_inclusion names none of the columns {format_names(columns, 5)}")
            if missing := sorted(str(gene) for gene in genes if gene not in indices):
                warnings.warn(
                    f"X lacks these genes of prior_inclusion: {format_names(missing)}", stacklevel=3
                )
            if not isinstance(prior, Mapping | pd.Series):
                prior = dict.fromkeys(indices, min(sample_count / 2 / len(indices), 0.5))
            by_column = pd.Series({index: prior[gene] for gene, index in indices.items()}, dtype=float)
            prior = by_column.reindex(range(gene_count), fill_value=min(2 / gene_count, 0.05))
        if np.shape(prior) not in ((), (gene_count,)):
            raise ModelError(
                f"prior_inclusion must be a number or have shape ({gene_count},), got {np.shape(prior)}"
            )
        for probability in pd.unique(np.ravel(prior)).tolist():
            validate_probability(probability, "prior_inclusion")
        return np.broadcast_to(np.asarray(prior, float), gene_count)

    def _build_ising_graph(self, columns: Sequence[Hashable]) -> _IsingGraph:
        edges = set()
        if self.graph is not None:
            if not (indices := find_columns(self.graph, columns)):
                raise ModelError(
                    f"no node of the graph ({format_names(self.graph, 5)}) is a column of X "
                    f"({format_names(columns, 5)})"
                )
            edges = {
                tuple(sorted((indices[source], indices[target])))
                for source, target in self.graph.edges()
                if source != target and source in indices and target in indices
            }
        endpoints = np.array(sorted(edges), int).reshape(-1, 2)
        sources, targets = endpoints.T.ravel(), endpoints[:, ::-1].T.ravel()
        degrees = np.maximum(np.bincount(sources, minlength=1), 2)
        couplings = np.tanh(self.coupling) / (np.maximum(degrees[sources], degrees[targets]) - 1)
        return _IsingGraph(sources, targets, couplings)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Compute the posterior predictive probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_genes)
            The samples. The columns of a DataFrame are matched by name.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The probabilities, in the order of `classes_`.

        Raises
        ------
        ModelError
            If X lacks a training column.
        """
        values = validate_prediction_data(self, X, dtype=np.float64)
        return compute_probit_probabilities(
            values, self.coef_, self.intercept_, self.centre_, self.variances_, self.label_noise_
        )

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the more probable class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_genes)
            The samples. The columns of a DataFrame are matched by name.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.

        Raises
        ------
        ModelError
            If X lacks a training column.
        """
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def relevance(
        self, X: ArrayLike, y: ArrayLike, folds: int = 5, top: int = 20, groups: ArrayLike | None = None
    ) -> pd.DataFrame:
        """Rank the genes by relevance, and measure its stability by refitting without each fold.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_genes)
            The training samples.
        y : array-like of shape (n_samples,)
            Their labels.
        folds : int, default 5
            The number of folds.
        top : int, default 20
            The largest rank that counts toward `stability`.
        groups : array-like of shape (n_samples,), optional
            Samples of one group are assigned to one fold. So are replicates and the aliquots of one patient,
            as in `report`.

        Returns
        -------
        DataFrame
            One row for each gene, by descending `relevance`, with its `weight`. `least` and `greatest` are
            the minimum and maximum relevance over the refits, and `stability` is the fraction of refits that
            rank the gene within `top`.

        Raises
        ------
        ModelError
            If X lacks a training column, or the samples cannot be split into folds.
        """
        check_is_fitted(self)
        table = pd.DataFrame(X)
        labels = np.ravel(align_samples(table, y))
        splits = split_folds(labels, assign_groups(table, labels, groups), folds, seed=0)
        table = select_columns(table, tuple(getattr(self, "feature_names_in_", ())))
        fold_relevance = pd.DataFrame(
            [clone(self).fit(table.iloc[train], labels[train]).relevance_ for train, _ in splits]
        )
        statistics = {
            "relevance": self.relevance_,
            "weight": self.coef_,
            "least": fold_relevance.min(),
            "greatest": fold_relevance.max(),
            "stability": (fold_relevance.rank(axis=1, ascending=False) <= top).mean(),
        }
        return pd.DataFrame(statistics).set_axis(table.columns).sort_values("relevance", ascending=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def get_prior_genes(prior_inclusion: Any) -> list[Hashable] | None:
    """Get the genes that a `prior_inclusion` argument names, or None if it holds only numbers."""
    if isinstance(prior_inclusion, Mapping | pd.Series):
        return list(prior_inclusion.keys())
    is_name_list = np.ndim(prior_inclusion) == 1 and isinstance(next(iter(prior_inclusion), 0), str)
    return list(prior_inclusion) if is_name_list or isinstance(prior_inclusion, Set) else None


def compute_probit_probabilities(
    values: np.ndarray,
    coef: np.ndarray,
    intercept: float,
    center: np.ndarray,
    variances: np.ndarray,
    label_noise: float,
) -> np.ndarray:
    """Compute both class probabilities from the fitted attributes of a `NetworkSparseClassifier`."""
    margin_variances = np.square(values - center) @ variances[:-1] + variances[-1]
    z_scores = (values @ coef + intercept) / np.sqrt(margin_variances)
    return label_noise + (1 - 2 * label_noise) * ndtr(np.column_stack([-z_scores, z_scores]))


def compute_label_moments(
    mean: np.ndarray, variance: np.ndarray, label_noise: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compute -d² log Z / d mean², d log Z / d mean and P(label flipped) from the cavities of the margins."""
    std = np.sqrt(variance)
    z = mean / std
    evidence = label_noise + (1 - 2 * label_noise) * ndtr(z)
    kappa = (1 - 2 * label_noise) * np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi) / evidence
    return kappa * (kappa + z) / variance, kappa / std, label_noise * ndtr(-z) / evidence


@blas.limit_to_one_thread()
def _run_propagation(
    signed_design: np.ndarray, prior_log_odds: np.ndarray, graph: _IsingGraph, max_iter: int
) -> _ClassifierFit:
    """Run EP, in which each label's site acts as a regression observation of its margin.

    `signed_design` has shape (n, d): standardized rows with an intercept column, times their ±1 labels.
    """
    n, d = signed_design.shape
    label_noise = _LABEL_NOISE_PRIOR[0] / sum(_LABEL_NOISE_PRIOR)
    sites = ep.compute_tilted_moments(ep.Gaussian(np.zeros(d), np.zeros(d)), prior_log_odds, 1.0).sites
    prior_variances = np.square(signed_design) @ (1 / sites.precision)
    margin_noise = _MARGIN_NOISE_RATIO * prior_variances.mean()
    label_sites = ep.Gaussian(0.5 / prior_variances, prior_variances**-0.5)
    messages = np.zeros(len(graph.sources))
    step_size = 0.7
    for iteration in range(1, max_iter + 1):
        row_weights = np.sqrt(label_sites.precision)
        posterior = ep.compute_posterior(
            signed_design * row_weights[:, None], label_sites.shift / row_weights, 1.0, sites
        )
        log_odds = prior_log_odds + np.bincount(graph.targets, messages, d)
        tilted = ep.compute_tilted_moments(posterior.cavity, log_odds, 1.0)
        next_messages = graph.compute_messages(log_odds + tilted.log_bayes_factors, messages, prior_log_odds)

        marginal = posterior.cavity.multiply_by(sites)
        margins = signed_design @ marginal.mean
        variances = posterior.covariance.compute_leverages() / label_sites.precision
        cavity_variances = variances / np.maximum(1 - variances * label_sites.precision, 1e-12)
        cavity_means = cavity_variances * (margins / variances - label_sites.shift)
        curvature, slope, flip_probabilities = compute_label_moments(
            cavity_means, cavity_variances + margin_noise, label_noise
        )
        tilted_margins = cavity_means + cavity_variances * slope

        changes = np.append((tilted_margins - margins) / np.sqrt(variances), next_messages - messages)
        moment_error = ep.compute_moment_error(posterior.cavity, sites, tilted, 1.0)
        if max(moment_error, np.abs(changes).max()) < _TOLERANCE:
            weight_variances = 1 / marginal.precision + margin_noise * (np.arange(d) == d - 1)
            return _ClassifierFit(tilted, weight_variances, label_noise, iteration)

        # A flipped label would give a negative site precision. The clipped site still matches the mean.
        precision = np.maximum(curvature / (1 - curvature * cavity_variances), 1e-3 / prior_variances)
        matched_sites = ep.Gaussian(precision, slope + tilted_margins * precision)
        label_sites = label_sites.interpolate_to(matched_sites, step_size)
        sites = ep.damp_sites(posterior.cavity, sites, tilted, step_size)
        messages = messages + step_size * (next_messages - messages)
        noise_estimate = (_LABEL_NOISE_PRIOR[0] + flip_probabilities.sum()) / (sum(_LABEL_NOISE_PRIOR) + n)
        label_noise += step_size * (min(noise_estimate, 0.45) - label_noise)
        step_size = max(0.99 * step_size, 0.03)
    raise ConvergenceError(
        f"expectation propagation did not converge in {max_iter:,} iterations; increase max_iter"
    )
