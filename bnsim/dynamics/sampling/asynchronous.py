"""The engine for asynchronous and jump update, which builds the arrays of `asynchronous_kernels`."""

from collections.abc import Sequence

import numpy as np

from bnsim.dynamics.chain import Chain
from bnsim.dynamics.circuit_kernels import LANES
from bnsim.dynamics.sampling.asynchronous_kernels import (
    FIRST_RATE_BAND,
    INACTIVE_BAND,
    TRUE_READOUT_BAND,
    Channels,
    EventSettings,
    allocate_trajectory,
    fill_band_tables,
    simulate_trajectories,
)
from bnsim.dynamics.sampling.engine import EVENT_COST, Engine, EventLimitError, SimulationSegment
from bnsim.rules.circuit import Circuit
from bnsim.rules.expression import Expression, list_node_names
from bnsim.rules.types import Term

_MAX_TABLE_INPUTS = 15
"""A channel with more input bits has no lookup table, and evaluates its branching program instead."""


class AsynchronousEngine(Engine):
    """Simulates one trajectory at a time with Gillespie's method."""

    def __init__(self, chain: Chain, readouts: Sequence[Expression] = ()) -> None:
        super().__init__(chain, readouts)
        self.batch_cost = LANES * (1.0 + len(chain.bits))
        # Dividing the rates by `time_scale` keeps their sum finite.
        self.time_scale = 2.0**24 if self.circuit.rates.max(initial=0) > 2.0**1000 else 1.0
        self.settings = EventSettings(
            chain.perturbation_rate / self.time_scale, bool(chain.restart), chain.update == "jump"
        )
        scaled_circuit = self.circuit._replace(rates=self.circuit.rates / self.time_scale)
        self.channels = _build_channels(scaled_circuit, self.terms, chain.bits)

    def advance_batches(
        self,
        batches: np.ndarray,
        segment: SimulationSegment,
        generator: np.random.Generator,
        signal: np.ndarray,
    ) -> float:
        trajectory = allocate_trajectory(self.channels)
        count_deltas = np.zeros((max(len(segment.counts), 1), self.circuit.size), np.int64)
        scale = 1.0 if self.settings.is_jump_chain else self.time_scale
        with np.errstate(over="ignore"):
            scaled_segment = SimulationSegment(
                segment.durations * scale,
                segment.relaxation_time * scale,
                count_deltas,
                segment.interval * scale,
                segment.max_events,
            )
        event_count, completed_fraction = simulate_trajectories(
            self.channels, self.settings, trajectory, batches, scaled_segment, generator, signal
        )
        if completed_fraction < 1:
            raise EventLimitError(segment.max_events / max(completed_fraction, 1e-250))
        if len(segment.counts):
            segment.counts[...] += count_deltas.cumsum(axis=0)
        return EVENT_COST * event_count + 2.0 * len(segment.durations) * len(self.channels.dependents)


def _build_channels(circuit: Circuit, terms: Sequence[Sequence[Term]], bits: Sequence[str]) -> Channels:
    """Build one channel for each term of `circuit`, which was compiled from `terms` over `bits`."""
    targets = np.repeat(np.arange(circuit.size, dtype=np.uint32), np.diff(circuit.term_starts))
    bands, max_rates = _assign_rate_bands(circuit.rates, is_readout=targets >= len(bits))
    bit_indices = {node: bit for bit, node in enumerate(bits)}
    conditions = (term.condition for node_terms in terms for term in node_terms)
    channel_inputs = [
        sorted(
            {bit_indices[node] for node in list_node_names(condition) if node in bit_indices}
            | ({target} if target < len(bits) else set())
        )
        for condition, target in zip(conditions, targets.tolist(), strict=True)
    ]
    dependent_starts, dependents = _index_dependents(channel_inputs, len(bits))
    table_offsets, band_tables = _allocate_band_tables(channel_inputs)
    channels = Channels(
        circuit=circuit,
        targets=targets,
        bands=bands,
        max_rates=max_rates,
        inverse_max_rates=1 / np.maximum(max_rates, np.finfo(float).tiny),
        needs_rejection=bool((circuit.rates != max_rates[bands])[bands >= FIRST_RATE_BAND].any()),
        dependent_starts=dependent_starts,
        dependents=dependents,
        table_offsets=table_offsets,
        band_tables=band_tables,
    )
    input_bits = np.array([bit for inputs in channel_inputs for bit in inputs], np.int64)
    input_starts = np.cumsum([0, *map(len, channel_inputs)])
    fill_band_tables(channels, input_bits, input_starts, np.zeros(circuit.size, np.uint8))
    return channels


def _assign_rate_bands(rates: np.ndarray, is_readout: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group `rates` by binary exponent. Return `Channels.bands` and `Channels.max_rates`."""
    can_fire = (rates > 0) & ~is_readout[:, None, None]
    exponents, exponent_indices = np.unique(np.frexp(rates[can_fire])[1], return_inverse=True)
    bands = np.where(rates > 0, TRUE_READOUT_BAND, INACTIVE_BAND).astype(np.uint16)
    bands[can_fire] = FIRST_RATE_BAND + exponent_indices
    max_rates = np.zeros(FIRST_RATE_BAND + len(exponents))
    np.maximum.at(max_rates, bands[can_fire], rates[can_fire])
    return bands, max_rates


def _index_dependents(channel_inputs: list[list[int]], bit_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Invert `channel_inputs`. Return `Channels.dependent_starts` and `Channels.dependents`."""
    triples = sorted(
        (bit, channel, 1 << position if len(inputs) <= _MAX_TABLE_INPUTS else 0)
        for channel, inputs in enumerate(channel_inputs)
        for position, bit in enumerate(inputs)
    )
    edges = np.array(triples, np.uint32).reshape(-1, 3)
    return np.searchsorted(edges[:, 0], np.arange(bit_count + 1)).astype(np.uint32), edges[:, 1:].copy()


def _allocate_band_tables(channel_inputs: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """Return `Channels.table_offsets` and an uninitialized `Channels.band_tables`."""
    input_counts = np.array([len(inputs) for inputs in channel_inputs], np.int64)
    sizes = np.where(input_counts <= _MAX_TABLE_INPUTS, 1 << np.minimum(input_counts, _MAX_TABLE_INPUTS), 0)
    order = np.argsort(-sizes)  # Descending powers of two align every table to its own size.
    offsets = np.empty(len(channel_inputs), np.int64)
    offsets[order] = np.cumsum(sizes[order]) - sizes[order]
    offsets[sizes == 0] = -1
    return offsets, np.empty(sizes.sum(), np.uint16)
