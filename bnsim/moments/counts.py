"""The distributions of bin counts, and their truncated supports."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, xlog1py, xlogy

_ELEMENTS_PER_CHUNK = 1 << 17


class Chunk(NamedTuple):
    """Bins whose tables of counts are computed together."""

    bins: np.ndarray
    counts: tuple[np.ndarray, ...]
    """For each class, the counts whose probability exceeds about 1e-18 in any of the bins."""


def compute_poisson_pmf(counts: ArrayLike, rate: ArrayLike) -> np.ndarray:
    return np.exp(xlogy(counts, rate) - rate - gammaln(np.add(counts, 1)))


def compute_binomial_pmf(counts: np.ndarray, n: np.ndarray | int, p: ArrayLike) -> np.ndarray:
    failures = n - counts
    log_coefficients = gammaln(n + 1) - gammaln(counts + 1) - gammaln(failures + 1)  # -inf if counts > n.
    return np.exp(log_coefficients + xlogy(counts, p) + xlog1py(np.maximum(failures, 0), -np.minimum(p, 1)))


def iterate_chunks(
    bins: np.ndarray, rates: np.ndarray, sizes: tuple[int, int], overhead: int = 0, layer_count: int = 1
) -> Iterator[Chunk]:
    """Group `bins` by expected count, into chunks whose tables fit in the CPU cache.

    `rates` has the expected counts by class and bin. Each bin needs `layer_count` tables, each with
    `overhead` additional elements.
    """
    bins = bins[np.argsort(-rates[:, bins].sum(axis=0), kind="stable")]
    while len(bins):
        max_widths = [len(_find_support(0, rates[:, bins[0]].sum(), n)) for n in sizes]
        length = max(_ELEMENTS_PER_CHUNK // (layer_count * (max_widths[0] * max_widths[1] + overhead)), 1)
        chunk_bins, bins = bins[:length], bins[length:]
        counts = tuple(
            _find_support(row.min(), row.max(), n) for row, n in zip(rates[:, chunk_bins], sizes, strict=True)
        )
        yield Chunk(chunk_bins, counts)


def _find_support(min_rate: float, max_rate: float, n: int) -> np.ndarray:
    """Return the counts up to `n` whose Poisson probability is not negligible at some rate in the range."""
    counts = np.arange(n + 1)
    return counts[compute_poisson_pmf(counts, np.clip(counts, min_rate, max_rate)) > 1e-19]
