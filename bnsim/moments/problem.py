"""A two-class problem on bins, and the decision rule (2.1) of Esfahani (2014)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numba.extending import register_jitable

TIE_TOLERANCE = 1e-9
"""Scores within this fraction of each other are tied, so that roundoff does not affect a decision."""


@register_jitable
def is_second_class(first: Any, second: Any, ties_to_second: bool) -> Any:
    """Compare the two classes' scores, which are floats or broadcastable arrays, with `TIE_TOLERANCE`."""
    return second >= first * (1 - TIE_TOLERANCE) if ties_to_second else second * (1 - TIE_TOLERANCE) > first


@dataclass(frozen=True)
class Problem:
    """The true distributions, with the class weights and tie rule of the classifier under analysis."""

    truth: np.ndarray
    """The true distributions of the two classes, as rows."""
    c: float
    """The true probability of the first class, which weights the error."""
    class_prior: np.ndarray | None = None
    """The class weights of the rule; None for n_y / n."""
    ties_to_second: bool = False

    @cached_property
    def costs(self) -> np.ndarray:
        """The cost of each bin. The error is 1 - c plus the costs of the bins in the second class."""
        return self.c * self.truth[0] - (1 - self.c) * self.truth[1]

    @cached_property
    def cumulative_probabilities(self) -> np.ndarray:
        return self.truth.cumsum(axis=1)

    @property
    def bayes_error(self) -> float:
        return self.compute_error(self.costs < 0)

    def compute_error(self, is_second: np.ndarray) -> float:
        """Return the error of the classifier that assigns the bins in `is_second` to the second class."""
        return float(np.where(is_second, self.c * self.truth[0], (1 - self.c) * self.truth[1]).sum())

    def compute_class_weights(self, sizes: np.ndarray) -> np.ndarray:
        """Return the rule's class weights for each column of `sizes` (2, training sets)."""
        if self.class_prior is None:
            return sizes / sizes.sum(axis=0)
        return np.broadcast_to(self.class_prior[:, None], sizes.shape)
