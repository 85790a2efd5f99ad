"""The classifiers of Section 2 of Esfahani (2014)."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from bnsim.classify.base import BinnedClassifier, ClassPrior, KnowledgeClassifier
from bnsim.classify.knowledge import Knowledge, KnowledgeLike, PerLabel, order_by_label
from bnsim.moments.estimates import (
    Estimate,
    Samples,
    build_map_estimate,
    build_regularized_estimate,
    compute_heuristic_regularization,
    compute_sure_regularization,
)
from bnsim.utils.errors import require_valid_names
from bnsim.utils.validation import validate_probability


class HistogramClassifier(BinnedClassifier):
    """The histogram rule (2.3), which predicts the class in which a profile occurred most often.

    Every profile that is absent from the training data is a tie.

    Parameters
    ----------
    class_prior : mapping or array-like of float, optional
        The weight of each class, by label or in the order of the sorted labels. The default is the class
        frequencies n_y / n.
    ties : {"first", "last"}, default "first"
        Which of the sorted labels is predicted when scores are equal.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    class_count_ : ndarray of shape (n_classes,)
        The number of training samples of each class.
    class_prior_ : ndarray of shape (n_classes,)
        The class weights.
    knowledge_ : list
        The prior knowledge of each class, aligned with the columns. This rule does not use it.
    nodes_ : tuple of str or None
        The names of the columns, from the knowledge or from X.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if X had any.

    Examples
    --------
    >>> from bnsim import HistogramClassifier
    >>> model = HistogramClassifier().fit([[0, 0], [0, 1], [1, 1]], ["a", "a", "b"])
    >>> model.predict([[1, 1], [1, 0]]).tolist()
    ['b', 'a']
    """

    _is_adaptive = False

    def __init__(self, class_prior: ClassPrior = None, ties: str = "first") -> None:
        self.class_prior = class_prior
        self.ties = ties

    def _estimate_distributions(
        self, samples: Sequence[Samples], knowledge: Sequence[Knowledge]
    ) -> list[Estimate]:
        return [
            build_regularized_estimate(class_samples.sizes, 0.0, class_knowledge.mean)
            for class_samples, class_knowledge in zip(samples, knowledge, strict=True)
        ]


class RMLClassifier(KnowledgeClassifier):
    """Regularized maximum likelihood (2.6): the histogram, shrunk towards the mean of an uncertainty class.

    Parameters
    ----------
    knowledge : mapping or sequence, optional
        An `UncertaintyClass` or a distribution for each label. None means the uniform distribution.
    regularization : {"sure", "heuristic"}, float, or mapping or sequence of float, default "sure"
        λ: selected by (2.27) or (2.29), or fixed in [0, 1] for all labels or for each. The knowledge is
        equivalent to λ / (1 - λ) samples. `optimal_regularization` computes the λ of (2.23).
    class_prior : mapping or array-like of float, optional
        The weight of each class, by label or in the order of the sorted labels. The default is the class
        frequencies n_y / n.
    ties : {"first", "last"}, default "first"
        Which of the sorted labels is predicted when scores are equal.

    Attributes
    ----------
    regularization_ : ndarray of shape (n_classes,)
        The λ of each class.
    classes_, class_count_, class_prior_, knowledge_, nodes_, n_features_in_, feature_names_in_
        See `HistogramClassifier`.

    Examples
    --------
    >>> from bnsim import RMLClassifier
    >>> model = RMLClassifier({"a": [0.8, 0.2], "b": [0.2, 0.8]}, regularization=0.5)
    >>> model.fit([[0], [1]], ["a", "b"]).predict_proba([[0]]).round(2).tolist()
    [[0.9, 0.1]]
    """

    def __init__(
        self,
        knowledge: PerLabel[KnowledgeLike] | None = None,
        regularization: str | float | PerLabel[float] = "sure",
        class_prior: ClassPrior = None,
        ties: str = "first",
    ) -> None:
        self.knowledge = knowledge
        self.regularization = regularization
        self.class_prior = class_prior
        self.ties = ties

    @property
    def _is_adaptive(self) -> bool:
        return isinstance(self.regularization, str)

    def _compute_regularizations(
        self, samples: Sequence[Samples], knowledge: Sequence[Knowledge]
    ) -> list[Any]:
        """Return the λ of each class: a float if it is fixed, or else an array by training set."""
        if isinstance(self.regularization, Real):
            return [validate_probability(self.regularization, "regularization")] * len(samples)
        if not isinstance(self.regularization, str):
            values = order_by_label(self.regularization, self.classes_.tolist(), "regularization")
            return [validate_probability(value, "regularization") for value in values]
        require_valid_names([self.regularization], ("sure", "heuristic"), "regularization")
        pairs = zip(samples, knowledge, strict=True)
        if self.regularization == "sure":
            return [
                compute_sure_regularization(class_samples, class_knowledge.mean, class_knowledge.squared_norm)
                for class_samples, class_knowledge in pairs
            ]
        return [
            compute_heuristic_regularization(
                class_samples.impurity, class_samples.sizes, class_knowledge.variance
            )
            for class_samples, class_knowledge in pairs
        ]

    def _estimate_distributions(
        self, samples: Sequence[Samples], knowledge: Sequence[Knowledge]
    ) -> list[Estimate]:
        regularizations = self._compute_regularizations(samples, knowledge)
        return [
            build_regularized_estimate(class_samples.sizes, regularization, class_knowledge.mean)
            for class_samples, regularization, class_knowledge in zip(
                samples, regularizations, knowledge, strict=True
            )
        ]

    def _fit_samples(self, samples: Sequence[Samples]) -> list[Estimate]:
        self.regularization_ = np.ravel(self._compute_regularizations(samples, self.knowledge_))
        return super()._fit_samples(samples)


class MAPClassifier(KnowledgeClassifier):
    """The plug-in rule (2.39), which uses the maximum-likelihood member of each uncertainty class.

    Parameters
    ----------
    knowledge : mapping or sequence, optional
        An `UncertaintyClass` or a distribution for each label. None means the uniform distribution.
    class_prior : mapping or array-like of float, optional
        The weight of each class, by label or in the order of the sorted labels. The default is the class
        frequencies n_y / n.
    ties : {"first", "last"}, default "first"
        Which of the sorted labels is predicted when scores are equal.

    Attributes
    ----------
    member_ : ndarray of shape (n_classes,)
        The index of the selected member of each class.
    classes_, class_count_, class_prior_, knowledge_, nodes_, n_features_in_, feature_names_in_
        See `HistogramClassifier`.

    Examples
    --------
    >>> from bnsim import MAPClassifier, UncertaintyClass
    >>> candidates = UncertaintyClass([[0.9, 0.1], [0.2, 0.8]])
    >>> MAPClassifier([candidates, candidates]).fit([[1], [0]], ["a", "b"]).member_.tolist()
    [1, 0]
    """

    def __init__(
        self,
        knowledge: PerLabel[KnowledgeLike] | None = None,
        class_prior: ClassPrior = None,
        ties: str = "first",
    ) -> None:
        self.knowledge = knowledge
        self.class_prior = class_prior
        self.ties = ties

    def _estimate_distributions(
        self, samples: Sequence[Samples], knowledge: Sequence[Knowledge]
    ) -> list[Estimate]:
        return [
            build_map_estimate(class_samples, class_knowledge.members)
            for class_samples, class_knowledge in zip(samples, knowledge, strict=True)
        ]

    def _fit_samples(self, samples: Sequence[Samples]) -> list[Estimate]:
        estimates = super()._fit_samples(samples)
        self.member_ = np.array([estimate.weights[0].argmax() for estimate in estimates])
        return estimates
