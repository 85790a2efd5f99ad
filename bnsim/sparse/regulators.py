"""Inference of regulators and their targets from expression time series."""

from collections.abc import Sequence
from typing import Self

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from bnsim.sparse import propagation as ep
from bnsim.utils import blas
from bnsim.utils.errors import ConvergenceError, ModelError, format_names
from bnsim.utils.estimator_validation import (
    align_samples,
    find_columns,
    select_columns,
    validate_unlabeled_data,
)
from bnsim.utils.validation import require_memory, validate_integer, validate_positive, validate_probability

_TOLERANCE = 0.01
"""The largest `propagation.compute_moment_error` at convergence."""

_SELF_TERM_VARIANCE = 1.0
_METADATA_COLUMNS = ("time", "timepoint", "series", "replicate")


class RegulatorDiscovery(BaseEstimator):
    """A sparse autoregression x(t + 1) = W x(t) + noise, in which regulators have denser columns of W.

    Genes are standardized. The time points of a series must be equally spaced.

    Parameters
    ----------
    regulator_prior : float, default 0.1
        The prior probability that a gene is a regulator.
    edge_priors : tuple of two floats, default (0.005, 0.15)
        The prior probability of an edge from a non-regulator, and from a regulator.
    slab_variance : float, default 0.1
        The prior variance of an edge's weight.
    self_term : bool, default True
        Whether each gene may also depend on its previous value.
    max_iter : int, default 2000
        The maximum number of expectation-propagation iterations.

    Attributes
    ----------
    regulators_ : DataFrame
        Each `gene`, by descending posterior `log_odds` of being a regulator, with that `probability` and the
        expected number of `targets`.
    edges_ : DataFrame
        Each `source` and `target`, by descending posterior `log_odds` of an edge, with its `sign`,
        `probability` and `weight`.
    coef_ : ndarray of shape (n_genes, n_genes)
        The posterior mean of W, indexed by target and source.
    n_iter_ : int
        The number of iterations run.

    Examples
    --------
    >>> import numpy as np
    >>> from bnsim.sparse import RegulatorDiscovery
    >>> X = np.random.default_rng(0).normal(size=(30, 8))
    >>> X[1:, :7] += X[:-1, 7:]
    >>> int(RegulatorDiscovery().fit(X).regulators_.gene[0])
    7
    """

    def __init__(
        self,
        regulator_prior: float = 0.1,
        edge_priors: tuple[float, float] = (0.005, 0.15),
        slab_variance: float = 0.1,
        self_term: bool = True,
        max_iter: int = 2000,
    ) -> None:
        self.regulator_prior = regulator_prior
        self.edge_priors = edge_priors
        self.slab_variance = slab_variance
        self.self_term = self_term
        self.max_iter = max_iter

    def fit(
        self, X: ArrayLike | Sequence[ArrayLike], y: object = None, series: ArrayLike | None = None
    ) -> Self:
        """Fit the posterior by expectation propagation.

        Parameters
        ----------
        X : array-like of shape (n_times, n_genes), or a list of them
            One or several time series, with rows in order of time. Every column is a gene.
        y : None
            Ignored.
        series : array-like of shape (n_times,), optional
            The series of each row, if X concatenates several.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        ModelError
            If the series differ in their genes or have fewer than two transitions in total, a column has a
            name such as "time", or a prior is out of range.
        ConvergenceError
            If the fit needs more than `max_iter` iterations.
        """
        if isinstance(X, list | tuple) and len(X) and np.ndim(X[0]) == 2:
            X, series = _concatenate_series(X)
        if metadata := [name for name in getattr(X, "columns", ()) if str(name).lower() in _METADATA_COLUMNS]:
            raise ModelError(
                f"every column of X is treated as a gene, so drop {format_names(metadata)}; sort the rows by "
                "time, and identify their series with series="
            )
        values = validate_unlabeled_data(
            self, X, dtype=np.float64, ensure_min_samples=3, ensure_min_features=2
        )
        source_rows, target_rows = _find_transitions(align_samples(X, series, "series"), len(values))
        require_memory(
            300 * values.shape[1] ** 2, f"the edges among {values.shape[1]:,} genes", "choose fewer genes"
        )
        scale = values.std(axis=0)
        scale[scale <= 1e-12 * np.abs(values).max(axis=0)] = np.inf
        predictors, responses = (
            (rows - rows.mean(axis=0)) / scale for rows in (values[source_rows], values[target_rows])
        )
        self._store_results(*self._run_propagation(predictors, responses))
        return self

    @blas.limit_to_one_thread()
    def _run_propagation(
        self, predictors: np.ndarray, responses: np.ndarray
    ) -> tuple[ep.TiltedMoments, np.ndarray, np.ndarray]:
        """Compute the moments of W, the log-odds of each edge, and the log-odds of each regulator.

        Matrices are indexed by target and source. Each row is one regression, and the rows are coupled only
        through `messages`, the log Bayes factor that each edge contributes to its source being a regulator.
        """
        (n, d), noise_variances = predictors.shape, estimate_noise_variances(predictors, responses)
        background_rate, regulator_rate = (
            np.clip(validate_probability(prior, "edge_priors"), 1e-12, 1 - 1e-12)
            for prior in self.edge_priors
        )
        prior_log_odds = logit(validate_probability(self.regulator_prior, "regulator_prior"))
        is_diagonal = np.eye(d, dtype=bool)
        slab_variances = np.where(
            is_diagonal, _SELF_TERM_VARIANCE, validate_positive(self.slab_variance, "slab_variance")
        )
        if n > d:  # The likelihood depends only on the projection onto the span of the predictors.
            basis, predictors = np.linalg.qr(predictors)
            responses = basis.T @ responses
        messages = np.zeros((d, d))
        cavity = ep.Gaussian(*np.zeros((2, d, d)))

        def compute_edge_log_odds() -> np.ndarray:
            regulator_probabilities = expit(prior_log_odds + messages.sum(axis=0) - messages)
            probabilities = background_rate + (regulator_rate - background_rate) * regulator_probabilities
            return np.where(is_diagonal, 40 if self.self_term else -40, logit(probabilities))

        sites = ep.compute_tilted_moments(cavity, compute_edge_log_odds(), slab_variances).sites
        is_active = np.ones(d, bool)
        for iteration in range(1, validate_integer(self.max_iter, "max_iter") + 1):
            for gene in np.flatnonzero(is_active):
                row_sites = ep.Gaussian(sites.precision[gene], sites.shift[gene])
                cavity.precision[gene], cavity.shift[gene] = ep.compute_posterior(
                    predictors, responses[:, gene], noise_variances[gene], row_sites
                ).cavity
            log_factors = ep.compute_tilted_moments(cavity, 0.0, slab_variances).log_bayes_factors
            factors = np.exp(np.minimum(log_factors, 200))
            likelihood_ratios = (1 - regulator_rate + regulator_rate * factors) / (
                1 - background_rate + background_rate * factors
            )
            changes = np.log(likelihood_ratios) * ~is_diagonal - messages
            messages += 0.7 * changes
            edge_log_odds = compute_edge_log_odds()
            tilted = ep.compute_tilted_moments(cavity, edge_log_odds, slab_variances)
            errors = np.maximum(
                ep.compute_moment_error(cavity, sites, tilted, slab_variances),
                np.abs(changes).max(axis=1) / 10,
            )
            if errors.max() < _TOLERANCE:
                self.n_iter_ = iteration
                return tilted, tilted.log_bayes_factors + edge_log_odds, prior_log_odds + messages.sum(axis=0)
            is_active = errors > _TOLERANCE / 2
            step_size = max(0.8 * 0.98**iteration, 0.25 - iteration / 2500, 0.05)
            sites = ep.damp_sites(cavity, sites, tilted, step_size * is_active[:, None])
        raise ConvergenceError(
            f"expectation propagation did not converge in {self.max_iter:,} iterations; increase max_iter"
        )

    def _store_results(
        self, tilted: ep.TiltedMoments, edge_log_odds: np.ndarray, regulator_log_odds: np.ndarray
    ) -> None:
        genes = np.array(getattr(self, "feature_names_in_", range(len(regulator_log_odds))))
        self.coef_ = tilted.mean
        self.regulators_ = pd.DataFrame(
            {
                "gene": genes,
                "log_odds": regulator_log_odds,
                "probability": expit(regulator_log_odds),
                "targets": tilted.inclusion.sum(axis=0) - tilted.inclusion.diagonal(),
            }
        ).sort_values("log_odds", ascending=False, kind="stable", ignore_index=True)
        order = np.argsort(-edge_log_odds, axis=None, kind="stable")
        targets, sources = np.unravel_index(order, edge_log_odds.shape)
        targets, sources = targets[targets != sources], sources[targets != sources]
        self.edges_ = pd.DataFrame(
            {
                "source": genes[sources],
                "target": genes[targets],
                "sign": np.sign(tilted.mean[targets, sources]).astype(int),
                "probability": tilted.inclusion[targets, sources],
                "log_odds": edge_log_odds[targets, sources],
                "weight": tilted.mean[targets, sources],
            }
        )

    def graph(self, threshold: float = 0.5) -> nx.DiGraph:
        """Build the signed graph of the probable edges, for use as a pathway.

        Parameters
        ----------
        threshold : float, default 0.5
            The minimum posterior probability of an edge.

        Returns
        -------
        networkx.DiGraph
            A node for every gene. The edge attributes are the columns of `edges_`, including `sign`.

        Raises
        ------
        sklearn.exceptions.NotFittedError
            If `fit` has not been called.
        """
        check_is_fitted(self)
        graph = nx.empty_graph(self.regulators_.gene.tolist(), nx.DiGraph)
        selected_edges = self.edges_[self.edges_.probability >= threshold]
        graph.update(nx.from_pandas_edgelist(selected_edges, edge_attr=True, create_using=nx.DiGraph))
        return graph


def estimate_noise_variances(predictors: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """Estimate each gene's residual variance after regression on its previous value alone."""
    cross_products = np.sum(predictors * responses, axis=0)
    explained = cross_products**2 / np.maximum(np.square(predictors).sum(axis=0), 1e-300)
    return np.maximum((np.square(responses).sum(axis=0) - explained) / (len(responses) - 1), 1e-3)


def _concatenate_series(series_list: Sequence[ArrayLike]) -> tuple[pd.DataFrame, np.ndarray]:
    """Stack the series with their columns matched by name, and return the series index of each row too."""
    tables = list(map(pd.DataFrame, series_list))
    genes = tables[0].columns.tolist()
    if any(not len(find_columns(genes, table.columns)) == len(genes) == table.shape[1] for table in tables):
        raise ModelError("every series must have the same genes")
    combined = pd.concat([select_columns(table, genes) for table in tables])
    return combined, np.repeat(range(len(tables)), list(map(len, tables)))


def _find_transitions(series: ArrayLike | None, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Find the earlier and the later row index of each pair of consecutive rows in one series."""
    series_indices = np.zeros(row_count) if series is None else pd.factorize(np.asarray(series))[0]
    if len(series_indices) != row_count:
        raise ModelError(
            f"series needs a label for each of the {row_count:,} rows, got {len(series_indices):,}"
        )
    order = np.argsort(series_indices, kind="stable")
    positions = np.flatnonzero(np.diff(series_indices[order]) == 0)
    if len(positions) < 2:
        raise ModelError(f"the series must have at least two transitions in total, got {len(positions)}")
    return order[positions], order[positions + 1]
