"""Kernels of `iteration`. Each processes the entries `start:stop` of vectors of shape (size,)."""

import numpy as np

from bnsim.utils.jit import compile_reduction

CHUNK_SIZE = 1 << 18
RELATIVE_TOLERANCE = 1e-9
NEGLIGIBLE_PROBABILITY = 1e-280

_MAX_LINEAR_LOG_RATIO = 0.2
_CACHE_BLOCK_SIZE = 1 << 10


@compile_reduction
def sum_chunk(vector: np.ndarray, start: int, stop: int) -> float:
    total = 0.0
    chunk = vector[start:stop]
    for i in range(len(chunk)):
        total += chunk[i]
    return total


@compile_reduction
def rescale_and_compare(
    old: np.ndarray, new: np.ndarray, scale: float, start: int, stop: int
) -> tuple[float, int]:
    """Multiply `new` by `scale`; return its L1 distance from `old` and the count of unconverged entries."""
    old, new = old[start:stop], new[start:stop]
    l1_change, unconverged_count = 0.0, 0
    for i in range(len(new)):
        new[i] *= scale
        difference = abs(new[i] - old[i])
        l1_change += difference
        unconverged_count += difference > RELATIVE_TOLERANCE * new[i] + NEGLIGIBLE_PROBABILITY
    return l1_change, unconverged_count


@compile_reduction
def _approximate_log_ratio(new: float, old: float) -> float:
    """Return log(new / old) to second order. The result is in [-2, 2]."""
    return 2 * (new - old) / (new + old + NEGLIGIBLE_PROBABILITY)


@compile_reduction
def update_history(
    distribution: np.ndarray,
    next_iterate: np.ndarray,
    previous_iterate: np.ndarray,
    residual: np.ndarray,
    iterate_delta: np.ndarray,
    residual_delta: np.ndarray,
    start: int,
    stop: int,
) -> int:
    """Write both deltas, and update `previous_iterate` and `residual`, the log of next / current iterate.

    Returns the number of entries whose residual exceeds `_MAX_LINEAR_LOG_RATIO`.
    """
    nonlinear_count = 0
    for i in range(np.uint64(start), np.uint64(stop)):
        log_ratio = _approximate_log_ratio(next_iterate[i], distribution[i])
        nonlinear_count += abs(log_ratio) > _MAX_LINEAR_LOG_RATIO
        iterate_delta[i] = _approximate_log_ratio(next_iterate[i], previous_iterate[i])
        residual_delta[i] = log_ratio - residual[i]
        previous_iterate[i], residual[i] = next_iterate[i], log_ratio
    return nonlinear_count


@compile_reduction
def accumulate_inner_products(
    deltas: np.ndarray, newest_delta: np.ndarray, residual: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """Add `deltas @ newest_delta` and `deltas @ residual`, in double precision, to the chunk's row of `out`.

    `deltas` has shape (slot_count, size), and `out` (chunk_count, 2, slot_count). `start` is a multiple of
    `CHUNK_SIZE`.
    """
    for block in range(start, stop, _CACHE_BLOCK_SIZE):
        for k in range(len(deltas)):
            delta_product, residual_product = 0.0, 0.0
            for i in range(np.uint64(block), np.uint64(min(block + _CACHE_BLOCK_SIZE, stop))):
                delta_product += np.float64(deltas[k, i]) * newest_delta[i]
                residual_product += np.float64(deltas[k, i]) * residual[i]
            out[start // CHUNK_SIZE, 0, k] += delta_product
            out[start // CHUNK_SIZE, 1, k] += residual_product


@compile_reduction
def extrapolate_chunk(
    out: np.ndarray,
    next_iterate: np.ndarray,
    deltas: np.ndarray,
    coefficients: np.ndarray,
    start: int,
    stop: int,
) -> tuple[float, float]:
    """Write about `next_iterate * exp(-coefficients @ deltas)` to `out`, changing no entry over sevenfold.

    `deltas` has shape (slot_count, size). Returns the L1 distance of `out` from `next_iterate`, and its sum.
    """
    distance, total = 0.0, 0.0
    for block in range(start, stop, _CACHE_BLOCK_SIZE):
        entries = range(np.uint64(block), np.uint64(min(block + _CACHE_BLOCK_SIZE, stop)))
        for i in entries:
            out[i] = 0.0
        for k in range(len(deltas)):
            coefficient = coefficients[k]
            for i in entries:
                out[i] += coefficient * deltas[k, i]
        for i in entries:
            correction = min(max(out[i], -1.5), 1.5)
            out[i] = next_iterate[i] * (2 - correction) / (2 + correction)
            distance += abs(out[i] - next_iterate[i])
            total += out[i]
    return distance, total
