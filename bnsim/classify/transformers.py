"""Preprocessing of expression values. The transformers are fitted on the training samples only."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from bnsim.classify.expression_scale import (
    apply_log_transform,
    choose_count_total,
    compute_depths,
    is_unlogged,
)
from bnsim.classify.training_ranges import fit_level_check
from bnsim.utils.errors import require_valid_names
from bnsim.utils.estimator_validation import (
    align_samples,
    select_columns,
    validate_prediction_data,
    validate_unlabeled_data,
)


class _ColumnwiseTransformer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator, ABC):
    """Base class of the transformers, which match a DataFrame's columns by name and preserve the names."""

    @abstractmethod
    def _fit_values(self, values: np.ndarray) -> None:
        """Set the subclass's fitted attributes from validated values."""

    @abstractmethod
    def _transform_values(self, values: np.ndarray) -> np.ndarray:
        """Transform validated values, whose columns are in the order of `fit`."""

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Fit the transformer, and record the range of each column.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training samples.
        y : array-like, optional
            The labels, with which a saved classifier better recognizes data on another scale.

        Returns
        -------
        self
            The fitted transformer.

        Raises
        ------
        ValueError
            If X is not a finite numeric matrix, or a parameter is invalid.
        """
        values = validate_unlabeled_data(self, X, dtype=np.float64)
        self.data_min_ = values.min(axis=0)
        self.data_max_ = values.max(axis=0)
        self._level_check = fit_level_check(values, None if y is None else np.asarray(align_samples(X, y)))
        self._fit_values(values)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray | pd.DataFrame:
        """Transform each column.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples. The columns of a DataFrame are matched by name.

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features_in_)
            A DataFrame if X is one, with the columns in the order of `fit`.

        Raises
        ------
        ModelError
            If X lacks a training column.
        """
        values = self._transform_values(validate_prediction_data(self, X, dtype=[np.float64, np.float32]))
        if not isinstance(X, pd.DataFrame):
            return values
        return pd.DataFrame(values, X.index, getattr(self, "feature_names_in_", X.columns))


class Binarizer(_ColumnwiseTransformer):
    """Map each value to 1 if it is above its gene's threshold, and otherwise to 0.

    Parameters
    ----------
    threshold : {"median", "mean"}, float or array-like, default "median"
        A statistic of each gene, one threshold for all genes, or one for each; a Series is matched by name.
        With a statistic, a gene with only two distinct values is split at their midpoint, and binary
        columns are unchanged.

    Attributes
    ----------
    thresholds_ : ndarray of shape (n_features_in_,)
        The threshold of each gene.
    data_min_, data_max_ : ndarray of shape (n_features_in_,)
        The training range of each gene.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if X had any.

    Examples
    --------
    >>> from bnsim import Binarizer
    >>> Binarizer().fit_transform([[1.0], [2.0], [9.0]]).tolist()
    [[0.0], [0.0], [1.0]]
    """

    def __init__(self, threshold: str | ArrayLike = "median") -> None:
        self.threshold = threshold

    def _fit_values(self, values: np.ndarray) -> None:
        if not isinstance(self.threshold, str):
            thresholds = self.threshold
            if isinstance(thresholds, pd.Series):
                genes = tuple(getattr(self, "feature_names_in_", ()))
                thresholds = select_columns(thresholds.to_frame().T, genes, "threshold").iloc[0]
            self.thresholds_ = np.broadcast_to(np.asarray(thresholds, float), values.shape[1]).copy()
            return
        require_valid_names([self.threshold], ("median", "mean"), "threshold")
        centers = np.median(values, axis=0) if self.threshold == "median" else values.mean(axis=0)
        is_two_valued = ((values == self.data_min_) | (values == self.data_max_)).all(axis=0)
        centers = np.where(is_two_valued, (self.data_min_ + self.data_max_) / 2, centers)
        self.thresholds_ = np.where(np.isin(values, (0, 1)).all(axis=0), 0.5, centers)

    def _transform_values(self, values: np.ndarray) -> np.ndarray:
        return (values > self.thresholds_).astype(values.dtype)


class LogScale(_ColumnwiseTransformer):
    """Apply log2(1 + x) to intensities or normalized counts, unless the data are already on a log scale.

    Parameters
    ----------
    log : bool, optional
        Whether to apply the transform. By default it is applied if a training value exceeds 100 and under
        10% are negative. That test uses only the columns passed to `fit`, so set `log` for a few genes.

    Attributes
    ----------
    log_ : bool
        Whether the transform is applied. It treats negative values as 0.
    data_min_, data_max_ : ndarray of shape (n_features_in_,)
        The training range of each gene.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if X had any.

    Examples
    --------
    >>> from bnsim import LogScale
    >>> LogScale().fit_transform([[0.0], [255.0]]).tolist()
    [[0.0], [8.0]]
    """

    def __init__(self, log: bool | None = None) -> None:
        self.log = log

    def _fit_values(self, values: np.ndarray) -> None:
        self.log_ = is_unlogged(values) if self.log is None else self.log

    def _transform_values(self, values: np.ndarray) -> np.ndarray:
        return apply_log_transform(values) if self.log_ else values


class DepthNormalizer(TransformerMixin, BaseEstimator):
    """Scale each sample's raw counts to a common sum, as `RegulonClassifier` does by itself.

    Use it before `LogScale` or `Binarizer` for the other classifiers.

    Parameters
    ----------
    genes : sequence of str, optional
        The columns to return; by default all. The sums always cover all columns of X.

    Attributes
    ----------
    total_ : float
        The common sum: a million, or less for shallow data.

    Examples
    --------
    >>> from bnsim import DepthNormalizer
    >>> DepthNormalizer().fit_transform([[1, 3], [10, 30]]).tolist()
    [[3.0, 9.0], [3.0, 9.0]]
    """

    def __init__(self, genes: Sequence[str] | None = None) -> None:
        self.genes = genes

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Choose the common sum.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The counts of all genes.
        y : array-like, optional
            Ignored.

        Returns
        -------
        self
            The fitted transformer.

        Raises
        ------
        ModelError
            If a sample has no counts.
        """
        self.total_ = choose_count_total(compute_depths(np.asarray(X, float)))
        return self

    def transform(self, X: ArrayLike) -> np.ndarray | pd.DataFrame:
        """Scale each sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The counts of all genes.

        Returns
        -------
        ndarray or DataFrame
            A DataFrame if X is one.

        Raises
        ------
        ModelError
            If a sample has no counts, or X lacks one of `genes`.
        """
        check_is_fitted(self)
        return select_columns(scale_to_total(X, self.total_), self.genes)


def scale_to_total(X: ArrayLike, total: float) -> np.ndarray | pd.DataFrame:
    """Scale each row of X to the sum `total`, and keep the names of a DataFrame."""
    values = np.asarray(X, float)
    scaled = values * (total / compute_depths(values))[:, None]
    return pd.DataFrame(scaled, X.index, X.columns) if isinstance(X, pd.DataFrame) else scaled
