"""Sums over all pairs of bins, at a cost linear in the number of bins.

Multinomial counts are independent Poisson counts, conditioned on their total. Generating functions of
independent bins multiply, and conditioning extracts one coefficient of the product, by a discrete Fourier
transform over roots of unity.
"""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bnsim.moments.counts import Chunk, compute_poisson_pmf


class Series(NamedTuple):
    """The generating functions of a set of bins. The last two axes are the roots of the two classes."""

    unweighted: np.ndarray
    singles: np.ndarray
    """The sum over the bins, with one bin at a time weighted by its table."""
    pairs: np.ndarray
    """The sum over the pairs of bins, with both weighted by their tables."""

    def combine_with(self, other: Series) -> Series:
        """Return the series of the union of two disjoint sets of bins."""
        return Series(
            self.unweighted * other.unweighted,
            self.singles * other.unweighted + self.unweighted * other.singles,
            self.pairs * other.unweighted + self.unweighted * other.pairs + self.singles * other.singles,
        )

    def select_bins(self, bins: slice | int) -> Series:
        """Index a stack of one series per bin, whose bins are on axis -3."""
        return Series(*(array[..., bins, :, :] for array in self))


def multiply_series(factors: Iterable[Series]) -> Series:
    return functools.reduce(Series.combine_with, factors)


class RootsOfUnity:
    """The evaluation points for two classes, omitting conjugates and points where all products vanish."""

    def __init__(self, sizes: tuple[int, int], truth: np.ndarray) -> None:
        self.angles, self.weights = [], []
        for is_halved, n, distribution in zip((True, False), sizes, truth, strict=True):
            count = (int(9 * math.sqrt(n)) + 20) | 1
            angles = 2 * math.pi / count * np.arange(0 if is_halved else -(count // 2), count // 2 + 1)
            # At most two bins are weighted; the remaining bins damp the product by at least this rate.
            damping = n * (1 - np.sort(distribution)[-2:].sum())
            angles = angles[damping * (1 - np.cos(angles)) < 38]
            multiplicities = np.where(is_halved & (angles > 0), 2, 1)
            self.angles.append(angles)
            self.weights.append(
                multiplicities * np.exp(-1j * n * angles) / (count * compute_poisson_pmf(n, n))
            )
        self.size = len(self.angles[0]) * len(self.angles[1])

    def evaluate_unweighted(self, rates: np.ndarray) -> np.ndarray:
        """Evaluate the generating function of Poisson counts. The first axis of `rates` is the class."""
        first, second = (
            np.exp(np.multiply.outer(rate, np.expm1(1j * angles)))
            for rate, angles in zip(rates, self.angles, strict=True)
        )
        return first[..., :, None] * second[..., None, :]

    def evaluate_complement(self, rates: np.ndarray, bins: np.ndarray) -> np.ndarray:
        """Evaluate the unweighted generating function of all bins except `bins`."""
        return self.evaluate_unweighted(np.maximum(rates.sum(axis=1) - rates[:, bins].sum(axis=1), 0))

    def build_series(self, tables: np.ndarray, chunk: Chunk, rates: np.ndarray) -> Series:
        """Return the series of `chunk` for each layer, from `tables` by layer, bin and the two counts."""
        rates = rates[:, chunk.bins]
        first, second = (
            compute_poisson_pmf(counts, rate[:, None])
            for counts, rate in zip(chunk.counts, rates, strict=True)
        )
        left, right = (np.exp(1j * np.outer(*pair)) for pair in zip(chunk.counts, self.angles, strict=True))
        singles = left.T @ np.tensordot(tables * first[:, :, None] * second[:, None], right, 1)
        stack = Series(self.evaluate_unweighted(rates), singles, np.zeros_like(singles))
        unpaired = []
        while (count := len(stack.unweighted)) > 1:  # A vectorized tree reduction over the bins.
            if count % 2:
                unpaired.append(stack.select_bins(-1))
            half = count // 2
            stack = stack.select_bins(slice(half)).combine_with(stack.select_bins(slice(half, 2 * half)))
        return multiply_series([stack.select_bins(0), *unpaired])

    def extract_expectation(self, values: np.ndarray) -> float:
        """Return the expectation conditional on the class sizes, from a generating function of all bins."""
        return float((self.weights[0] @ values @ self.weights[1]).real)
