"""Error moments of rules whose score for a bin is linear in its count, at a cost linear in the bins.

The error is 1 - c plus the cost of each bin that is assigned to the second class. Its mean needs one bin's
counts at a time; its second moment needs pairs of bins, which `pairs` sums. For a fixed uncertainty class
both are exact. For a random class they follow Theorems 1 to 3 of Esfahani (2014), which approximate the
class's average by a normal distribution.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from bnsim.moments.counts import Chunk, compute_binomial_pmf, iterate_chunks
from bnsim.moments.pairs import RootsOfUnity, Series, multiply_series
from bnsim.moments.problem import Problem, is_second_class
from bnsim.uncertainty.random import RandomClass

_MAX_SERIES_CORRELATION = 0.95
"""Above this |ρ|, Mehler's series converges too slowly. A bin exceeds it with at most one other bin."""


class LinearScore(NamedTuple):
    """A class's score for bin k, which is `per_count * u_k + offset[k]`."""

    per_count: float
    offset: np.ndarray
    random_class: RandomClass | None = None
    """If not None, `offset` is the expectation of `scale` times the average member of this class."""
    scale: float = 0.0


@dataclass(frozen=True)
class LinearRule:
    """A rule at fixed class sizes. A bin's margin is the second class's score minus the first's."""

    problem: Problem
    sizes: tuple[int, int]
    scores: tuple[LinearScore, LinearScore]

    def compute_mean(self) -> float:
        return 1 - self.problem.c + float(self.problem.costs @ self._second_class_probabilities)

    def compute_second_moment(self) -> float:
        base_error, costs = 1 - self.problem.c, self.problem.costs
        single_terms = float((2 * base_error + costs) * costs @ self._second_class_probabilities)
        pair_terms = self._roots.extract_expectation(self._build_series(self._bins, 0).pairs[0])
        return base_error**2 + single_terms + 2 * (pair_terms + self._sum_correlation_terms())

    @cached_property
    def _bins(self) -> np.ndarray:
        return np.arange(len(self.problem.costs))

    @cached_property
    def _rates(self) -> np.ndarray:
        """The expected counts, by class and bin."""
        return self.problem.truth * np.array(self.sizes)[:, None]

    @cached_property
    def _roots(self) -> RootsOfUnity:
        return RootsOfUnity(self.sizes, self.problem.truth)

    @cached_property
    def _random_terms(self) -> list[tuple[RandomClass, float]]:
        """Each random class, and the factor on its members' covariance in the covariance of the margins."""
        return [
            (score.random_class, score.scale**2 / score.random_class.size)
            for score in self.scores
            if score.random_class and score.scale
        ]

    @cached_property
    def _margin_deviations(self) -> np.ndarray:
        """The standard deviation of each bin's margin, conditional on the counts."""
        variances = (factor * random_class.bin_variances for random_class, factor in self._random_terms)
        return np.sqrt(sum(variances, np.zeros(len(self._bins))))

    @cached_property
    def _second_class_probabilities(self) -> np.ndarray:
        """The probability that each bin is assigned to the second class."""
        probabilities = np.empty(len(self._bins))
        for chunk in iterate_chunks(self._bins, self._rates, self.sizes):
            truth = self.problem.truth[:, chunk.bins, None]
            first, second = map(compute_binomial_pmf, chunk.counts, self.sizes, truth, strict=True)
            decisions = next(_iterate_mehler_terms(self._standardize_margins(chunk)))
            probabilities[chunk.bins] = (first[:, None] @ decisions @ second[:, :, None]).ravel()
        return probabilities

    def _standardize_margins(self, chunk: Chunk) -> np.ndarray:
        """Return z-scores by bin and the two counts; ±inf where the decision is deterministic."""
        first, second = (
            score.per_count * counts + score.offset[chunk.bins, None]
            for score, counts in zip(self.scores, chunk.counts, strict=True)
        )
        first, second = first[:, :, None], second[:, None]
        z_scores = np.where(is_second_class(first, second, self.problem.ties_to_second), np.inf, -np.inf)
        if self._random_terms:
            deviations = self._margin_deviations[chunk.bins, None, None]
            np.divide(second - first, deviations, out=z_scores, where=deviations > 0)
        return z_scores

    def _build_series(self, bins: np.ndarray, order: int) -> Series:
        """Return the generating functions of `bins`, for each term of Mehler's series up to `order`."""

        def build_chunk_series(chunk: Chunk) -> Series:
            terms = itertools.islice(_iterate_mehler_terms(self._standardize_margins(chunk)), order + 1)
            tables = np.array(list(terms)) * self.problem.costs[chunk.bins, None, None]
            return self._roots.build_series(tables, chunk, self._rates)

        chunks = iterate_chunks(bins, self._rates, self.sizes, self._roots.size, order + 1)
        return multiply_series(map(build_chunk_series, chunks))

    def _compute_cell_correlations(self) -> tuple[list[np.ndarray], dict[tuple[int, int], float]]:
        """Partition the bins into cells, whose bins are in the same block of every random class.

        Return the bins of each cell, and for each correlated pair of cells the ρ between their margins.
        """
        block_indexes = [random_class.blocks for random_class, _ in self._random_terms]
        cell_blocks, cell_indexes = np.unique(block_indexes, axis=1, return_inverse=True)
        cell_indexes = cell_indexes.ravel()
        cells = np.split(np.argsort(cell_indexes, kind="stable"), np.bincount(cell_indexes).cumsum()[:-1])
        deviations = self._margin_deviations[[cell[0] for cell in cells]]
        correlations: dict[tuple[int, int], float] = {}
        for (random_class, factor), blocks in zip(self._random_terms, cell_blocks, strict=True):
            for block in np.flatnonzero(random_class.coupling):
                covariance = -factor * random_class.coupling[block]
                block_cells = np.flatnonzero(blocks == block).tolist()
                for a, b in itertools.combinations_with_replacement(block_cells, 2):
                    if a != b or len(cells[a]) > 1:
                        rho = covariance / (deviations[a] * deviations[b])
                        correlations[a, b] = correlations.get((a, b), 0.0) + rho
        return cells, correlations

    def _sum_correlation_terms(self) -> float:
        """Return the contribution of correlated margins to the sum over pairs of bins."""
        if not self._random_terms:
            return 0.0
        cells, correlations = self._compute_cell_correlations()
        weak = {pair: rho for pair, rho in correlations.items() if -_MAX_SERIES_CORRELATION < rho < 0}
        order = math.ceil(math.log(1e-12) / math.log(-min(weak.values(), default=-1e-12)))
        series = {cell: self._build_series(cells[cell], order) for cell in set(itertools.chain(*weak))}
        total = 0.0
        for (a, b), rho in weak.items():
            pairs = series[a].pairs if a == b else series[a].singles * series[b].singles
            complement = self._roots.evaluate_complement(self._rates, np.union1d(cells[a], cells[b]))
            mehler_sum = np.tensordot(rho ** np.arange(1, order + 1), pairs[1:], 1)
            total += self._roots.extract_expectation(mehler_sum * complement)
        return total + sum(
            self._compute_pair_term(np.union1d(cells[a], cells[b]), rho)
            for (a, b), rho in correlations.items()
            if rho <= -_MAX_SERIES_CORRELATION
        )

    def _compute_pair_term(self, pair: np.ndarray, rho: float) -> float:
        """Return the correlation term of two bins, from their trinomial counts and the bivariate normal."""
        left, right = (next(iterate_chunks(pair[[side]], self._rates, self.sizes)) for side in (0, 1))
        first_pmf, second_pmf = (
            compute_binomial_pmf(u[:, None], n, p)
            * compute_binomial_pmf(v, n - u[:, None], min(q / max(1 - p, 1e-300), 1))
            for u, v, n, (p, q) in zip(
                left.counts, right.counts, self.sizes, self.problem.truth[:, pair], strict=True
            )
        )
        h, k = (self._standardize_margins(chunk)[0] for chunk in (left, right))
        v0, v1 = np.nonzero(np.abs(k) < 8)
        total = 0.0
        for u0, u1 in zip(*np.nonzero(np.abs(h) < 8), strict=True):
            covariances = _compute_indicator_covariance(h[u0, u1], k[v0, v1], rho)
            total += first_pmf[u0, v0] * second_pmf[u1, v1] @ covariances
        return float(total * self.problem.costs[pair].prod())


def _iterate_mehler_terms(z: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the f_j of Φ₂(h, k; ρ) = Σ ρ^j f_j(h) f_j(k): first Φ, and then scaled Hermite functions."""
    yield special.ndtr(z, out=1.0 * (z > 0), where=np.isfinite(z))
    z = np.clip(z, -40, 40)
    previous, hermite = 0.0, np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
    for j in itertools.count(1):
        yield hermite / math.sqrt(j)
        previous, hermite = hermite, (z * hermite - math.sqrt(j - 1) * previous) / math.sqrt(j)


def _compute_indicator_covariance(h: float, k: np.ndarray, rho: float) -> np.ndarray:
    """Compute Φ₂(h, k; ρ) - Φ(h) Φ(k), by Owen's T function."""
    cdf_h, cdf_k = special.ndtr(h), special.ndtr(k)
    if rho < -1 + 1e-12:
        return np.maximum(cdf_h + cdf_k - 1, 0) - cdf_h * cdf_k
    h = h or 1e-100
    k = np.where(k == 0, 1e-100, k)
    root = math.sqrt(1 - rho**2)
    owen_terms = special.owens_t(h, (k / h - rho) / root) + special.owens_t(k, (h / k - rho) / root)
    return (cdf_h + cdf_k - (h * k < 0)) / 2 - owen_terms - cdf_h * cdf_k
