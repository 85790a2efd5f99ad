"""The interface of the trajectory engines, and the bit-sliced state layout that they share.

A batch holds the states of LANES trajectories: a uint64 array of shape (bit_count, WORDS), with one slice
(see `circuit_kernels`) for each of `chain.bits`.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bnsim.dynamics.chain import Chain
from bnsim.dynamics.circuit_kernels import LANES, ONES, WORDS
from bnsim.rules.circuit import compile_terms
from bnsim.rules.expression import Expression
from bnsim.rules.model_defaults import JointDistribution
from bnsim.rules.types import Term, TransitionRates
from bnsim.utils.jit import allocate_aligned

EVENT_COST = 30.0
"""Estimated nanoseconds per asynchronous transition."""

_NO_COUNTS = np.empty((0, 0), np.int64)


class EventLimitError(Exception):
    """A trajectory needs an estimated `event_count` events, which exceeds its limit."""

    def __init__(self, event_count: float) -> None:
        super().__init__(event_count)
        self.event_count = event_count


class SimulationSegment(NamedTuple):
    """Durations and recording interval for one call of `Engine.advance_batches`."""

    durations: np.ndarray
    """The simulated time of each trajectory. Lanes from `len(durations)` on are unused."""
    relaxation_time: float = np.inf
    """The time in which the unperturbed chain converges. Longer gaps between perturbations are truncated."""
    counts: np.ndarray = _NO_COUNTS
    """Output, int64 (row_count, circuit.size): how many trajectories have each bit and readout on.

    Row k is at time k * `interval`, and the last row at the end. Recording requires equal `durations`.
    With no rows, nothing is recorded.
    """
    interval: float = 1.0
    max_events: float = np.inf
    """An asynchronous trajectory that needs more events raises EventLimitError."""


class Engine(ABC):
    """Simulates trajectories of a chain. `circuit` has a node for each bit, then one for each readout."""

    batch_cost: float
    """Estimated nanoseconds to advance one batch by one unit of time."""

    def __init__(self, chain: Chain, readouts: Sequence[Expression] = ()) -> None:
        self.chain = chain
        self.terms = chain.terms + [[Term(readout, TransitionRates(1.0, 1.0))] for readout in readouts]
        self.circuit = compile_terms(self.terms, chain.bits, chain.network.fixed)

    @abstractmethod
    def advance_batches(
        self,
        batches: np.ndarray,
        segment: SimulationSegment,
        generator: np.random.Generator,
        signal: np.ndarray,
    ) -> float:
        """Advance `batches` in place. Return the cost: a deterministic estimate of CPU nanoseconds."""

    def sample_initial_states(self, batch_count: int, generator: np.random.Generator) -> np.ndarray:
        """Draw `batch_count` batches from the chain's initial distribution."""
        batches = _allocate_batches(batch_count, len(self.chain.bits))
        batches[...] = generator.bit_generator.random_raw(batches.shape)
        constant_bits, constant_slices, random_factors = self._initial_factors
        batches[:, constant_bits] = constant_slices
        for bits, factor in random_factors:
            indices = generator.choice(len(factor.states), (batch_count, LANES), p=factor.probabilities)
            batches[:, bits] = pack_lanes(np.array(factor.states, bool)[indices].swapaxes(1, 2))
        return batches

    @cached_property
    def _initial_factors(self) -> tuple[list[int], np.ndarray, list[tuple[list[int], JointDistribution]]]:
        """The bits with a constant initial value, their slices, and the non-uniform factors of other bits."""
        bit_indices = {node: bit for bit, node in enumerate(self.chain.bits)}
        constants: dict[int, int] = {}
        random_factors = []
        for factor in self.chain.initial:
            bits = [bit_indices[node] for node in factor.nodes]
            if 1 in factor.probabilities:
                constants.update(zip(bits, factor.states[factor.probabilities.index(1)], strict=True))
            elif not factor.is_uniform:
                random_factors.append((bits, factor))
        return list(constants), ONES * np.array(list(constants.values()), bool)[:, None], random_factors


def _allocate_batches(batch_count: int, bit_count: int) -> np.ndarray:
    return allocate_aligned(batch_count * bit_count * WORDS, np.uint64).reshape(batch_count, bit_count, WORDS)


def pack_lanes(values: np.ndarray) -> np.ndarray:
    """Pack Booleans of shape (..., LANES) into uint64 slices of shape (..., WORDS)."""
    return np.ascontiguousarray(np.packbits(values, axis=-1, bitorder="little")).view(np.uint64)


def unpack_lanes(slices: np.ndarray) -> np.ndarray:
    """Unpack slices of shape (..., WORDS) into uint8 values of shape (..., LANES)."""
    return np.unpackbits(np.ascontiguousarray(slices).view(np.uint8), axis=-1, bitorder="little")


def spawn_generators(generator: np.random.Generator) -> Iterator[np.random.Generator]:
    """Return one independent SFC64 stream per task, so that results do not depend on the thread count."""
    entropy = generator.integers(2**63, size=2).tolist()
    return (np.random.Generator(np.random.SFC64([*entropy, index])) for index in itertools.count())
