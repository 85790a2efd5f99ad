"""Iteration of a positive map to convergence, with a small relative error in every entry.

A Krylov method minimizes an absolute residual, so its probabilities of rare states can be off by orders of
magnitude. Here Anderson acceleration works on log ratios instead: all states have equal weight, and all
entries remain positive.
"""

import math
from collections.abc import Callable

import numpy as np

from bnsim.markov import iteration_kernels as kernels
from bnsim.markov.iteration_kernels import CHUNK_SIZE, NEGLIGIBLE_PROBABILITY, RELATIVE_TOLERANCE
from bnsim.utils.errors import ConvergenceError
from bnsim.utils.parallel import Workers
from bnsim.utils.resources import measure_available_memory

type Step = Callable[[np.ndarray, np.ndarray], None]
"""Writes the next iterate to its second argument. It may rescale parts of the first."""

MAX_ITERATIONS = 3000

_L1_TOLERANCE = 2e-13
"""The last iteration may change the distribution by this much in L1, and an entry by `RELATIVE_TOLERANCE`.

Both are hundreds of times below the documented errors, because a slowly decaying mode changes by only a
small fraction of its error in one iteration. Still slower modes need `aggregation`.
"""


def iterate_to_convergence(
    step: Step,
    distribution: np.ndarray,
    buffer: np.ndarray,
    workers: Workers,
    acceleration_threshold: int,
    max_iterations: int = MAX_ITERATIONS,
) -> np.ndarray:
    """Iterate `step` from `distribution`, and return the normalized limit in `distribution` or in `buffer`.

    Acceleration costs time and memory, so it starts only when the convergence rate predicts more than
    `acceleration_threshold` further iterations.
    """
    size, next_iterate = len(distribution), buffer
    accelerator: _AndersonAccelerator | None = None
    l1_changes: list[float] = []
    extrapolation_distance = 0.0
    for iteration in range(1, max_iterations + 1):
        step(distribution, next_iterate)
        total = sum(workers.run_chunks(kernels.sum_chunk, size, CHUNK_SIZE, next_iterate))
        if not 0 < total < math.inf:
            raise ConvergenceError(
                f"iteration on {size:,} states did not converge: iterate {iteration:,} sums to {total:g}"
            )
        chunk_results = workers.run_chunks(
            kernels.rescale_and_compare, size, CHUNK_SIZE, distribution, next_iterate, 1 / total
        )
        l1_change, unconverged_count = np.sum(chunk_results, axis=0)
        if max(l1_change, extrapolation_distance) <= _L1_TOLERANCE and not unconverged_count:
            return next_iterate
        workers.report_progress(
            "Solving", 0.95 * math.log(max(l1_change, _L1_TOLERANCE)) / math.log(_L1_TOLERANCE)
        )
        l1_changes.append(max(l1_change, NEGLIGIBLE_PROBABILITY))
        if accelerator is None and _needs_acceleration(l1_changes, acceleration_threshold):
            accelerator = _AndersonAccelerator(size, workers)
        if accelerator:
            extrapolation_distance = accelerator.extrapolate_iterate(distribution, next_iterate)
        else:
            distribution, next_iterate = next_iterate, distribution
    raise ConvergenceError(
        f"iteration on {size:,} states did not converge in {max_iterations:,} steps, because the chain mixes "
        f"too slowly: the last change is {max(l1_change, extrapolation_distance):.1e} in L1 (tolerance "
        f"{_L1_TOLERANCE:.0e}), and {int(unconverged_count):,} entries exceed the relative tolerance "
        f"{RELATIVE_TOLERANCE:.0e}"
    )


def _needs_acceleration(l1_changes: list[float], threshold: int) -> bool:
    """Return whether over `threshold` more iterations are predicted, or have already been exceeded by 20."""
    if len(l1_changes) < 4 + threshold // 8:
        return False
    convergence_rate = min(l1_changes[-1] / l1_changes[-4], 1) ** (1 / 3)
    return l1_changes[-1] * convergence_rate**threshold > _L1_TOLERANCE or len(l1_changes) > threshold + 20


class _AndersonAccelerator:
    """Ring buffers of the last `depth` differences of the iterate and its residual, as float32 log ratios."""

    def __init__(self, size: int, workers: Workers) -> None:
        max_depth = int(np.clip(2**22 // size, 10, 30))
        self.depth = int(np.clip((0.7 * measure_available_memory() / size - 12) // 8, 0, max_depth))
        self.workers = workers
        self.history_length, self.reset_count = 0, 0
        self.previous_iterate = np.zeros(size)
        self.residual = np.zeros(size, np.float32)
        self.iterate_deltas, self.residual_deltas = np.zeros((2, self.depth, size), np.float32)
        self.gram = np.zeros((self.depth, self.depth))

    def extrapolate_iterate(self, distribution: np.ndarray, next_iterate: np.ndarray) -> float:
        """Overwrite `distribution` with the extrapolation, and return its L1 distance from `next_iterate`."""
        if not self.depth:
            distribution[:] = next_iterate
            return 0.0
        size, run_chunks = len(distribution), self.workers.run_chunks
        slot = (self.history_length - 1) % self.depth
        slot_count = min(self.history_length, self.depth)
        history = self.previous_iterate, self.residual, self.iterate_deltas[slot], self.residual_deltas[slot]
        self.history_length += 1
        if sum(run_chunks(kernels.update_history, size, CHUNK_SIZE, distribution, next_iterate, *history)):
            # The map is far from linear here, so the history is discarded. Every eighth reset takes a half
            # step, which damps the oscillation of a periodic chain.
            self.history_length, self.reset_count = 0, self.reset_count + 1
            distribution[:] = next_iterate if self.reset_count % 8 else (distribution + next_iterate) / 2
            return 0.0
        coefficients = self._solve_least_squares(slot, slot_count)
        arguments = distribution, next_iterate, self.iterate_deltas[:slot_count], coefficients
        distance, total = np.sum(run_chunks(kernels.extrapolate_chunk, size, CHUNK_SIZE, *arguments), axis=0)
        distribution *= 1 / total
        return distance

    def _solve_least_squares(self, slot: int, slot_count: int) -> np.ndarray:
        """Add `slot` to the Gram matrix, and return the coefficients of the deltas that fit the residual."""
        size = len(self.residual)
        products = np.zeros((-(-size // CHUNK_SIZE), 2, slot_count))
        arguments = self.residual_deltas[:slot_count], self.residual_deltas[slot], self.residual, products
        self.workers.run_chunks(kernels.accumulate_inner_products, size, CHUNK_SIZE, *arguments)
        self.gram[slot, :slot_count], residual_products = products.sum(axis=0)
        self.gram[:slot_count, slot] = self.gram[slot, :slot_count]
        gram = self.gram[:slot_count, :slot_count]
        norms = np.sqrt(gram.diagonal()) + 1e-100
        scaled_gram = gram / np.outer(norms, norms) + 1e-12 * np.eye(slot_count)
        return np.linalg.solve(scaled_gram, residual_products / norms) / norms
