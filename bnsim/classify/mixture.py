"""The Bayesian classifier whose prior is a mixture of Dirichlet distributions over an uncertainty class."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from bnsim.classify.base import ClassPrior, KnowledgeClassifier
from bnsim.classify.knowledge import Knowledge, KnowledgeLike, PerLabel
from bnsim.moments import mixture
from bnsim.moments.estimates import Estimate, Samples
from bnsim.uncertainty.finite import UncertaintyClass
from bnsim.uncertainty.refinement import Refinement
from bnsim.utils.errors import ModelError, format_names
from bnsim.utils.validation import validate_positive

_MIN_CONCENTRATION = 0.01


class MixtureClassifier(KnowledgeClassifier):
    """The posterior predictive rule under a Dirichlet prior centered on each member of an uncertainty class.

    RML uses only the mean of the class, and MAP uses one member even if none fits. This rule infers both
    the member and the concentration. On a grid of θ it includes members interpolated between the grid
    points, and classes over the same θ pool their evidence about it.

    Parameters
    ----------
    knowledge : mapping or sequence, optional
        An `UncertaintyClass` or a distribution for each label. None means the uniform distribution.
    concentrations : array-like of float, optional
        The candidate equivalent sample sizes of a member, each at least 0.01, with equal prior
        probabilities. The default is five values from 8 to 16,384.
    class_prior : mapping or array-like of float, optional
        The weight of each class, by label or in the order of the sorted labels. The default is the class
        frequencies n_y / n.
    ties : {"first", "last"}, default "first"
        Which of the sorted labels is predicted when scores are equal.

    Attributes
    ----------
    posterior_ : list of ndarray
        For each class, the posterior probability of each member.
    concentration_ : ndarray of shape (n_classes,)
        The posterior geometric mean of each class's concentration. It is low if no member fits the data.
    classes_, class_count_, class_prior_, knowledge_, nodes_, n_features_in_, feature_names_in_
        See `HistogramClassifier`.

    Examples
    --------
    >>> from bnsim import MixtureClassifier, UncertaintyClass
    >>> knowledge = {"a": UncertaintyClass([[0.9, 0.1], [0.5, 0.5]]), "b": [0.2, 0.8]}
    >>> model = MixtureClassifier(knowledge).fit([[0], [0], [0], [1]], ["a", "a", "a", "b"])
    >>> int(model.posterior("a").probability.idxmax())
    0
    """

    def __init__(
        self,
        knowledge: PerLabel[KnowledgeLike] | None = None,
        concentrations: ArrayLike | None = None,
        class_prior: ClassPrior = None,
        ties: str = "first",
    ) -> None:
        self.knowledge = knowledge
        self.concentrations = concentrations
        self.class_prior = class_prior
        self.ties = ties

    def posterior(self, label: Hashable) -> pd.DataFrame:
        """Tabulate the posterior over the members of one label's uncertainty class.

        Parameters
        ----------
        label : hashable
            One of `classes_`.

        Returns
        -------
        DataFrame
            A row for each member, with its parameters θ and its posterior `probability`.

        Raises
        ------
        ModelError
            If `label` is not in `classes_`.
        """
        check_is_fitted(self)
        if label not in (labels := self.classes_.tolist()):
            raise ModelError(f"unknown label {label!r}; choose from: {format_names(labels)}")
        index = labels.index(label)
        return _get_parameters(self.knowledge_[index]).assign(probability=self.posterior_[index])

    def _resolve_concentrations(self) -> np.ndarray:
        if self.concentrations is None:
            return mixture.DEFAULT_CONCENTRATIONS
        values = [
            validate_positive(value, "a concentration") for value in np.ravel(self.concentrations).tolist()
        ]
        if min(values, default=0) < _MIN_CONCENTRATION:
            raise ModelError(
                f"concentrations must have at least one value, and none below {_MIN_CONCENTRATION}; "
                f"got {values}"
            )
        return np.array(values)

    def _compute_posteriors(
        self, samples: Sequence[Samples], knowledge: Sequence[Knowledge]
    ) -> list[np.ndarray]:
        """Return each class's posterior, by training set, concentration and center."""
        concentrations = self._resolve_concentrations()
        tables = [
            mixture.compute_likelihoods(class_samples, centers.members, centers.mean, concentrations)
            for class_samples, centers in zip(samples, map(_get_centers, knowledge), strict=True)
        ]
        mixture.convert_to_posteriors(tables, _has_common_parameters(knowledge))
        return tables

    def _estimate_distributions(
        self, samples: Sequence[Samples], knowledge: Sequence[Knowledge]
    ) -> list[Estimate]:
        concentrations = self._resolve_concentrations()
        posteriors = self._compute_posteriors(samples, knowledge)
        return [
            mixture.build_predictive_estimate(posterior, class_samples.sizes, centers.members, concentrations)
            for posterior, class_samples, centers in zip(
                posteriors, samples, map(_get_centers, knowledge), strict=True
            )
        ]

    def _fit_samples(self, samples: Sequence[Samples]) -> list[Estimate]:
        tables = [posterior[0] for posterior in self._compute_posteriors(samples, self.knowledge_)]
        log_concentrations = np.log(self._resolve_concentrations())
        self.concentration_ = np.exp([table.sum(axis=1) @ log_concentrations for table in tables])
        self.posterior_: list[np.ndarray] = []
        for table, centers in zip(tables, map(_get_centers, self.knowledge_), strict=True):
            # The last center is the class mean, whose probability is divided equally among the members.
            weights = table[:, :-1].sum(axis=0) + table[:, -1].sum() / (table.shape[1] - 1)
            self.posterior_.append(
                weights @ centers.interpolation_weights if isinstance(centers, Refinement) else weights
            )
        return super()._fit_samples(samples)


def _get_centers(knowledge: Knowledge) -> Knowledge | Refinement:
    """Return the object whose `members` and `mean` are the centers of the Dirichlet components."""
    if isinstance(knowledge, UncertaintyClass) and knowledge.refinement:
        return knowledge.refinement
    return knowledge


def _get_parameters(knowledge: Knowledge) -> pd.DataFrame:
    return knowledge.parameters if isinstance(knowledge, UncertaintyClass) else pd.DataFrame(index=[0])


def _has_common_parameters(knowledge: Sequence[Knowledge]) -> bool:
    """Return whether all classes range over the same values of the same parameters."""
    first, *remaining = map(_get_parameters, knowledge)
    return not first.empty and all(map(first.equals, remaining))
