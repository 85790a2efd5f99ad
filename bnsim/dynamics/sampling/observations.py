"""`SampledDistribution`: the empirical distribution of the states of independent trajectories."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Self, override

import numpy as np

from bnsim.dynamics.chain import Chain
from bnsim.dynamics.circuit_kernels import LANES, ONES, WORDS, allocate_slices, evaluate_tests
from bnsim.dynamics.distribution import BaseDistribution
from bnsim.dynamics.sampling.engine import unpack_lanes
from bnsim.dynamics.states import StateIndex
from bnsim.rules.circuit import compile_terms
from bnsim.rules.expression import Expression
from bnsim.rules.types import Term, TransitionRates
from bnsim.utils.jit import compile_loop
from bnsim.utils.simd import load_vector, store_vector
from bnsim.utils.validation import require_memory

ERROR_FLOOR_COUNT = 1.5
"""The standard error of an event that was never observed, times the number of independent draws."""


def count_set_bits(observations: np.ndarray) -> np.ndarray:
    """Sum slices (time_count, batch_count, column_count, WORDS) over time, by column and trajectory."""
    counts = np.zeros((*observations.shape[1:3], LANES), np.min_scalar_type(len(observations)))
    for batches in observations:
        counts += unpack_lanes(batches)
    return counts.swapaxes(0, 1).reshape(counts.shape[1], LANES * len(counts))


def estimate_ratios(event_counts: np.ndarray, sample_counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ratio estimate of each event's probability, and its standard error.

    `event_counts` has shape (event_count, trajectory_count), and `sample_counts` (trajectory_count,).
    The error comes from the variance between trajectories, so it is valid under any autocorrelation.
    That variance is 0 for an unobserved event, so a floor is added: two standard errors then cover a
    probability that would go unobserved in 5% of runs.
    """
    total, sample_counts = sample_counts.sum(dtype=float), sample_counts.astype(float)
    means = event_counts.sum(axis=1, dtype=float) / total
    squared_residuals = [
        np.square(row - mean * sample_counts).sum() for row, mean in zip(event_counts, means, strict=True)
    ]
    variances = np.array(squared_residuals) / total**2
    binomial_variances = np.maximum(means * (1 - means), 1 / total) / total
    floor = ERROR_FLOOR_COUNT / total * np.max(variances / binomial_variances, initial=1.0)
    return means, np.minimum(np.sqrt(variances + floor**2), 0.5)


class SampledDistribution(BaseDistribution):
    """A distribution estimated from sampled states, as `steady_state` returns it when it samples.

    It has the attributes and methods of `BaseDistribution`, and non-zero standard errors.

    Parameters
    ----------
    observations : ndarray of uint64, shape (time_count, batch_count, len(nodes), WORDS)
        The sampled states, with one trajectory in each bit lane.
    nodes, fixed, chain, notes
        See `BaseDistribution`.
    mask : ndarray of uint64, shape (time_count, batch_count, 1, WORDS), optional
        The observations that belong to the sample; all by default.

    Attributes
    ----------
    size : int
        The number of sampled states.
    """

    method = "sampled"

    def __init__(
        self,
        observations: np.ndarray,
        nodes: Iterable[str],
        fixed: Mapping[str, int],
        chain: Chain | None,
        notes: tuple[str, ...] = (),
        mask: np.ndarray | None = None,
    ) -> None:
        super().__init__(nodes, fixed, chain, notes)
        self._observations = np.ascontiguousarray(observations)
        self._mask = np.full((*observations.shape[:2], 1, WORDS), ONES) if mask is None else mask

    @property
    def size(self) -> int:
        """The number of sampled states."""
        return int(self._sample_counts.sum(dtype=np.int64))

    @cached_property
    def probabilities(self) -> np.ndarray:  # type: ignore[override]
        """The relative frequency of each state of `nodes`, by state index.

        Raises
        ------
        TooLargeError
            If the vector does not fit in memory. Call `marginal` first.
        """
        state_index = StateIndex(self.nodes)
        require_memory(
            16 * state_index.size,
            f"the joint distribution of {len(self.nodes)} nodes",
            "take a marginal first",
        )
        indices = state_index.encode(self._unpack_states(self._packed_states))
        return np.bincount(indices, minlength=state_index.size) / self.size

    @cached_property
    def _sample_counts(self) -> np.ndarray:
        """The number of observations in the mask, for each trajectory."""
        return count_set_bits(self._mask)[0]

    @cached_property
    def _marginal_estimates(self) -> tuple[np.ndarray, np.ndarray]:
        return estimate_ratios(count_set_bits(self._observations & self._mask), self._sample_counts)

    @cached_property
    def _packed_states(self) -> np.ndarray:
        """The sampled states, each a row of bytes."""
        rows = []
        for batches, mask in zip(self._observations, self._mask, strict=True):
            values = np.ascontiguousarray(unpack_lanes(batches).swapaxes(1, 2))
            rows.append(np.packbits(values, axis=2)[unpack_lanes(mask[:, 0]) > 0])
        return np.vstack(rows)

    def _unpack_states(self, packed_states: np.ndarray) -> np.ndarray:
        return np.unpackbits(packed_states, axis=1, count=len(self.nodes))

    def _build_mask(self, condition: Expression) -> np.ndarray:
        """Return the subset of `_mask` in which `condition` is true."""
        circuit = compile_terms([[Term(condition, TransitionRates())]], self.nodes, self.fixed)
        truth, results = np.empty_like(self._mask), allocate_slices(len(circuit.tests))
        _evaluate_observations(circuit.tests, circuit.roots[0], self._observations, results, truth)
        return truth & self._mask

    @override
    def _project_onto(self, nodes: tuple[str, ...]) -> Self:
        columns = {node: index for index, node in enumerate(self.nodes)}
        observations = np.empty((*self._mask.shape[:2], len(nodes), WORDS), np.uint64)
        for index, node in enumerate(nodes):
            observations[:, :, index] = (
                self._observations[:, :, columns[node]] if node in columns else ONES * bool(self.fixed[node])
            )
        return type(self)(observations, nodes, {}, self.chain, self._notes, self._mask)

    @override
    def _compute_marginals(self) -> np.ndarray:
        return self._marginal_estimates[0]

    @override
    def _compute_marginal_errors(self) -> np.ndarray:
        fixed_values = self.chain.network.fixed if self.chain else {}
        return self._marginal_estimates[1] * [node not in fixed_values for node in self.nodes]

    @override
    def _compute_probability(self, condition: Expression) -> float:
        return int(np.bitwise_count(self._build_mask(condition)).sum(dtype=np.int64)) / self.size

    @override
    def _compute_standard_error(self, condition: Expression) -> float:
        _, errors = estimate_ratios(count_set_bits(self._build_mask(condition)), self._sample_counts)
        return float(errors[0])

    @override
    def _restrict_to(self, condition: Expression, notes: tuple[str, ...]) -> Self:
        mask = self._build_mask(condition)
        return type(self)(self._observations, self.nodes, self.fixed, self.chain, notes, mask)

    @override
    def _find_top_states(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        packed_states = self._packed_states
        _, first_indices, counts = np.unique(
            packed_states.view(f"S{packed_states.shape[1]}"), return_index=True, return_counts=True
        )
        order = np.argsort(-counts, kind="stable")[:count]
        return self._unpack_states(packed_states[first_indices[order]]), counts[order] / self.size

    @override
    def _sample_states(self, size: int, generator: np.random.Generator) -> np.ndarray:
        return self._unpack_states(self._packed_states[generator.integers(self.size, size=size)])


@compile_loop
def _evaluate_observations(
    tests: np.ndarray, root: int, observations: np.ndarray, results: np.ndarray, out: np.ndarray
) -> None:
    """Write to `out` (time_count, batch_count, 1, WORDS) the truth of the condition that starts at `root`.

    `observations` is C-contiguous, (time_count, batch_count, node_count, WORDS). `results` is a workspace
    of one slice per test.
    """
    for time in range(len(observations)):
        for batch in range(observations.shape[1]):
            evaluate_tests(tests, observations[time, batch], results)
            store_vector(out[time, batch], 0, load_vector(results, WORDS * root))
