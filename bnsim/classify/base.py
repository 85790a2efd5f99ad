"""Base classes of the classifiers of binary profiles: binning, class weights and tie-breaking."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from bnsim.classify.knowledge import (
    Knowledge,
    KnowledgeLike,
    PerLabel,
    align_knowledge,
    get_knowledge_nodes,
    order_by_label,
)
from bnsim.dynamics.states import StateIndex
from bnsim.moments.estimates import Estimate, Samples
from bnsim.moments.problem import TIE_TOLERANCE
from bnsim.utils.errors import ModelError, require_valid_names
from bnsim.utils.estimator_validation import (
    AlignedClassifierMixin,
    encode_labels,
    validate_prediction_data,
    validate_training_data,
)
from bnsim.utils.validation import validate_distribution

MAX_FEATURES = 56

type ClassPrior = ArrayLike | Mapping[Any, float] | None


class BinnedClassifier(AlignedClassifierMixin, BaseEstimator, ABC):
    """Base class of the plug-in rules (2.1), in which each binary profile is a bin.

    A bin is assigned to the class that maximizes the class weight times the bin's estimated probability.
    A subclass implements `_estimate_distributions`, which serves both `fit` and the error analysis.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    class_count_ : ndarray of shape (n_classes,)
        The number of training samples of each class.
    class_prior_ : ndarray of shape (n_classes,)
        The class weights.
    knowledge_ : list
        The prior knowledge of each class, aligned with the columns.
    nodes_ : tuple of str or None
        The names of the columns, from the knowledge or from X.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if X had any.
    """

    class_prior: ClassPrior
    ties: str

    @abstractmethod
    def _estimate_distributions(
        self, samples: Sequence[Samples], knowledge: Sequence[Knowledge]
    ) -> list[Estimate]:
        """Estimate the distribution of each class, in the order of the sorted labels."""

    @property
    def _is_adaptive(self) -> bool:
        """Whether a bin's estimate depends on more of the sample than that bin's count and the class size."""
        return True

    def _get_knowledge_argument(self) -> object:
        """Return the constructor argument that contains the per-label knowledge, if there is one."""
        return None

    def _get_required_nodes(self) -> tuple[str, ...] | None:
        """Return the names of the columns that the knowledge requires, or None if it accepts any."""
        return None

    def _align_knowledge(
        self, labels: Sequence[Any], bin_count: int, nodes: Sequence[str] | None
    ) -> list[Any]:
        """Build the `knowledge` argument of `_estimate_distributions`."""
        return align_knowledge(self._get_knowledge_argument(), labels, bin_count)

    def _fit_samples(self, samples: Sequence[Samples]) -> list[Estimate]:
        """Estimate from one training set. An override also sets the subclass's fitted attributes."""
        return self._estimate_distributions(samples, self.knowledge_)

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the classifier to binary profiles.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Values 0 and 1. The columns of a DataFrame are matched to the knowledge's nodes by name.
        y : array-like of shape (n_samples,)
            The labels. A Series is matched to the rows of a DataFrame by name.

        Returns
        -------
        self
            The fitted classifier.

        Raises
        ------
        ModelError
            If a parameter is invalid, X is not binary, y has one class, or the knowledge does not match
            the labels and columns.
        """
        self._resolve_ties_to_last()
        required_nodes = self._get_required_nodes()
        values, labels = validate_training_data(self, X, y, required_nodes)
        self.classes_, class_indexes, self.class_count_ = encode_labels(labels)
        classes = self.classes_.tolist()
        bins = self._encode_bins(values)
        self.nodes_ = required_nodes or tuple(getattr(self, "feature_names_in_", ())) or None
        self.knowledge_ = self._align_knowledge(classes, 1 << values.shape[1], self.nodes_)
        self.class_prior_ = resolve_class_prior(self.class_prior, classes, self.class_count_)
        samples = [
            Samples(bins[None, class_indexes == k], self.class_count_[[k]]) for k in range(len(classes))
        ]
        self._training_bins = [class_samples.bins[0] for class_samples in samples]
        self._estimates = self._fit_samples(samples)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Estimate the class probabilities of each sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Values 0 and 1. The columns of a DataFrame are matched by name.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities in the order of `classes_`; uniform for a profile with probability 0 in all classes.

        Raises
        ------
        ModelError
            If X is not binary, or lacks a training column.
        """
        return normalize_scores(self._compute_scores(self._encode_prediction_data(X)))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the label of each sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Values 0 and 1. The columns of a DataFrame are matched by name.

        Returns
        -------
        ndarray of shape (n_samples,)
            The most probable labels, with ties broken according to `ties`.

        Raises
        ------
        ModelError
            If X is not binary, or lacks a training column.
        """
        class_indexes = self._classify_bins(self._encode_prediction_data(X))
        return self.classes_[class_indexes]

    def _compute_scores(self, bins: np.ndarray) -> np.ndarray:
        scores = np.empty((len(bins), len(self.classes_)))
        for k, (training_bins, estimate) in enumerate(zip(self._training_bins, self._estimates, strict=True)):
            counts = count_occurrences(training_bins, bins)
            scores[:, k] = estimate.per_count[0] * counts + estimate.compute_offsets(bins)
        return round_ties(scores * self.class_prior_)

    def _classify_bins(self, bins: np.ndarray) -> np.ndarray:
        return select_classes(self._compute_scores(bins), self._resolve_ties_to_last())

    def _resolve_ties_to_last(self) -> bool:
        """Validate `ties`, and return whether it selects the last label."""
        require_valid_names([self.ties], ("first", "last"), "tie rule")
        return self.ties == "last"

    def _encode_prediction_data(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "nodes_")
        return self._encode_bins(validate_prediction_data(self, X, self.nodes_))

    def _encode_bins(self, values: np.ndarray) -> np.ndarray:
        return encode_bins(values, getattr(self, "feature_names_in_", None))


class KnowledgeClassifier(BinnedClassifier):
    """Base class of the rules whose `knowledge` parameter has an uncertainty class for each label."""

    knowledge: PerLabel[KnowledgeLike] | None

    def _get_knowledge_argument(self) -> object:
        return self.knowledge

    def _get_required_nodes(self) -> tuple[str, ...] | None:
        return get_knowledge_nodes(self.knowledge)


def encode_bins(values: np.ndarray, column_names: Sequence[str] | None) -> np.ndarray:
    """Validate that `values` is binary, and return the bin index of each row."""
    if len(invalid := np.argwhere((values != 0) & (values != 1))):
        row, column = invalid[0]
        column_name = column if column_names is None else column_names[column]
        raise ModelError(
            f"X must contain only 0 and 1, but row {row} of column {column_name} is {values[row, column]}; "
            "see bnsim.Binarizer"
        )
    if values.shape[1] > MAX_FEATURES:
        raise ModelError(f"X has {values.shape[1]} features, and the limit is {MAX_FEATURES}")
    return StateIndex.from_node_count(values.shape[1]).encode(values)


def count_occurrences(sorted_bins: ArrayLike, bins: np.ndarray) -> np.ndarray:
    """Count how often each of `bins` occurs in `sorted_bins`."""
    return np.searchsorted(sorted_bins, bins, "right") - np.searchsorted(sorted_bins, bins)


def round_ties(scores: np.ndarray) -> np.ndarray:
    """Round each score that is within `TIE_TOLERANCE` of its row's maximum up to that maximum."""
    maxima = scores.max(axis=1, keepdims=True)
    return np.where(scores >= maxima * (1 - TIE_TOLERANCE), maxima, scores)


def normalize_scores(scores: np.ndarray) -> np.ndarray:
    """Scale each row to sum to 1. A row of zeros becomes uniform."""
    scores = np.where(scores.any(axis=1, keepdims=True), scores, 1.0)
    return scores / scores.sum(axis=1, keepdims=True)


def select_classes(scores: np.ndarray, ties_to_last: bool) -> np.ndarray:
    """Return the index of the first or the last maximum of each row."""
    return scores.shape[1] - 1 - scores[:, ::-1].argmax(axis=1) if ties_to_last else scores.argmax(axis=1)


def resolve_class_prior(class_prior: ClassPrior, labels: Sequence[Any], counts: np.ndarray) -> np.ndarray:
    """Return the weight of each label: from `class_prior`, or by default proportional to `counts`."""
    if class_prior is None:
        return counts / counts.sum()
    weights = order_by_label(class_prior, labels, "class_prior")
    return validate_distribution(weights, "class_prior", len(labels))
