"""Gillespie's method with composition-rejection sampling, for one trajectory at a time.

Each term of a rule is a channel that flips its target node at a state-dependent rate. Channels are grouped
into bands of rates within a factor of two: an event selects a band, then a member uniformly, and accepts it
by rejection. After a flip only the dependent channels are updated, each from its own lookup table, so the
cost of a transition does not depend on the size of the network.
"""

from typing import NamedTuple

import numpy as np

from bnsim.dynamics.circuit_kernels import LANES, ONE, evaluate_condition
from bnsim.dynamics.sampling.engine import SimulationSegment
from bnsim.rules.circuit import Circuit
from bnsim.utils.jit import compile_inline, compile_kernel, compile_loop
from bnsim.utils.parallel import CANCELLED

INACTIVE_BAND, TRUE_READOUT_BAND = 0, 1
"""The bands that never fire. A readout's channel is always in one of these two."""

FIRST_RATE_BAND = 2


class Channels(NamedTuple):
    """The constant arrays of a simulation. Channel i is term i of `circuit`."""

    circuit: Circuit
    targets: np.ndarray
    """uint32 (channel_count,): the bit that a channel flips, or a readout's column of the counts."""
    bands: np.ndarray
    """uint16 (channel_count, 2, 2): the band, by channel, truth of its condition and value of its target."""
    max_rates: np.ndarray
    """float64 (band_count,): the maximum rate in each band."""
    inverse_max_rates: np.ndarray
    needs_rejection: bool
    """Whether any rate is below the maximum of its band."""
    dependent_starts: np.ndarray
    """uint32 (bit_count + 1,): the first row of `dependents` for each bit."""
    dependents: np.ndarray
    """uint32 (edge_count, 2): a channel that reads the bit, and the bit's stride in its table, or 0."""
    table_offsets: np.ndarray
    """int64 (channel_count,): the start of a channel's table, or -1 if it has none.

    An offset is a multiple of the table's size, so a flip updates a table index by XOR with its stride.
    """
    band_tables: np.ndarray
    """uint16: the concatenated tables, with a channel's band for each assignment of its input bits."""


class EventSettings(NamedTuple):
    """The perturbation process, and the unit of time."""

    perturbation_rate: float
    is_restart: bool
    is_jump_chain: bool
    """Whether durations and intervals count jumps instead of continuous time."""


class Trajectory(NamedTuple):
    """The workspace of one trajectory.

    Invariant: `members[bands[c], slots[c]] == c` for every channel c.
    """

    values: np.ndarray
    """uint8 (circuit.size,): the value of each bit; 0 for the readouts."""
    table_indices: np.ndarray
    """uint32 (channel_count,): the entry of `band_tables` for `values`; unused without a table."""
    bands: np.ndarray
    """uint16 (channel_count,): each channel's current band."""
    slots: np.ndarray
    """uint32 (channel_count,): each channel's index in its row of `members`."""
    members: np.ndarray
    """uint32 (band_count, channel_count): row b lists its band's `band_sizes[b]` channels, unordered."""
    band_sizes: np.ndarray
    """uint32 (band_count,)."""


def allocate_trajectory(channels: Channels) -> Trajectory:
    channel_count, band_count = len(channels.targets), len(channels.max_rates)
    return Trajectory(
        values=np.zeros(channels.circuit.size, np.uint8),
        table_indices=np.zeros(channel_count, np.uint32),
        bands=np.zeros(channel_count, np.uint16),
        slots=np.zeros(channel_count, np.uint32),
        members=np.zeros((band_count, channel_count), np.uint32),
        band_sizes=np.zeros(band_count, np.uint32),
    )


@compile_inline
def _evaluate_band(channels: Channels, channel: int, values: np.ndarray) -> int:
    """Return the band of `channel` in the state `values` (circuit.size,), from its branching program."""
    return channels.bands[
        channel, evaluate_condition(channels.circuit, channel, values), values[channels.targets[channel]]
    ]


@compile_loop
def fill_band_tables(
    channels: Channels, input_bits: np.ndarray, input_starts: np.ndarray, values: np.ndarray
) -> None:
    """Fill `channels.band_tables`.

    Channel c reads `input_bits[input_starts[c] : input_starts[c + 1]]`, in order of increasing stride.
    `values` is a zeroed uint8 workspace of shape (circuit.size,).
    """
    for channel, offset in enumerate(channels.table_offsets):
        inputs = input_bits[input_starts[channel] : input_starts[channel + 1]]
        for assignment in range(1 << len(inputs) if offset >= 0 else 0):
            for position, bit in enumerate(inputs):
                values[bit] = assignment >> position & 1
            channels.band_tables[offset + assignment] = _evaluate_band(channels, channel, values)


@compile_kernel
def simulate_trajectories(
    channels: Channels,
    settings: EventSettings,
    trajectory: Trajectory,
    batches: np.ndarray,
    segment: SimulationSegment,
    generator: np.random.Generator,
    signal: np.ndarray,
) -> tuple[int, float]:
    """Advance the first `len(segment.durations)` lanes of `batches` (batch_count, bit_count, WORDS) in place.

    `segment.counts` must have at least one row. Row 0 receives the initial counts, and each later row the
    difference from the previous one. Returns the event count, and the completed fraction of the trajectory
    that exceeded `segment.max_events`, or 1 if none did.
    """
    total_event_count, values = 0, trajectory.values
    for index, duration in enumerate(segment.durations):
        words = batches[index // LANES, :, index % LANES >> 6]
        lane = np.uint64(index & 63)
        _load_state(channels, trajectory, words, lane, index > 0, segment.counts[0])
        event_count, completed_fraction = _simulate_events(
            channels, settings, trajectory, duration, segment, generator, signal
        )
        total_event_count += event_count
        if completed_fraction < 1:
            return total_event_count, completed_fraction
        for bit in range(np.uint64(len(words))):
            words[bit] = words[bit] & ~(ONE << lane) | np.uint64(values[bit]) << lane
    return total_event_count, 1.0


@compile_inline
def _load_state(
    channels: Channels,
    trajectory: Trajectory,
    words: np.ndarray,
    lane: np.uint64,
    are_bands_valid: bool,
    counts: np.ndarray,
) -> None:
    """Load the state in bit `lane` of `words` (bit_count,), and add it to `counts` (circuit.size,).

    If `are_bands_valid` and the state equals `trajectory.values`, the bands are reused.
    """
    values, _, _, _, members, band_sizes = trajectory
    for bit in range(np.uint64(len(words))):
        value = np.uint8(words[bit] >> lane & ONE)
        are_bands_valid &= values[bit] == value
        values[bit] = value
        counts[bit] += value
    if not are_bands_valid:
        _rebuild_bands(channels, trajectory)
    for channel in members[TRUE_READOUT_BAND, : band_sizes[TRUE_READOUT_BAND]]:
        counts[channels.targets[channel]] += 1


@compile_inline
def _simulate_events(
    channels: Channels,
    settings: EventSettings,
    trajectory: Trajectory,
    duration: float,
    segment: SimulationSegment,
    generator: np.random.Generator,
    signal: np.ndarray,
) -> tuple[int, float]:
    """Advance a loaded `trajectory` by `duration`. Return the event count and the completed fraction.

    Events include rejected proposals; jumps are the accepted transitions and the perturbations.
    """
    values, _, _, _, members, band_sizes = trajectory
    bit_count = len(channels.dependent_starts) - 1
    last_row = len(segment.counts) - 1
    rows_per_time = 1 / segment.interval
    end_time, max_jumps = (np.inf, int(min(duration, 2.0**62))) if settings.is_jump_chain else (duration, -1)
    time, event_count, jump_count, max_events = 0.0, 0, 0, int(min(segment.max_events, 2.0**62))
    perturbation_time = generator.standard_exponential() / settings.perturbation_rate
    while jump_count != max_jumps and not signal[CANCELLED]:
        if event_count > max_events:
            return event_count, (jump_count if settings.is_jump_chain else time) / duration
        horizon = min(perturbation_time, end_time)
        if horizon - time > segment.relaxation_time:
            time = horizon - segment.relaxation_time
        total_rate = 0.0
        for rate_band in range(FIRST_RATE_BAND, len(band_sizes)):
            total_rate += band_sizes[rate_band] * channels.max_rates[rate_band]
        time += generator.standard_exponential() / total_rate
        event_count += 1
        if time < horizon:
            band, variate = np.uint64(FIRST_RATE_BAND), generator.random() * total_rate
            while band + ONE < len(band_sizes) and variate >= band_sizes[band] * channels.max_rates[band]:
                variate -= band_sizes[band] * channels.max_rates[band]
                band += ONE
            slot = np.uint32(variate * channels.inverse_max_rates[band])
            if slot >= band_sizes[band]:  # Possible only through rounding error.
                continue
            channel = members[band, slot]
            first_bit = last_bit = int(np.int64(channels.targets[channel]))
            if channels.needs_rejection:
                rate = channels.circuit.rates[
                    channel, evaluate_condition(channels.circuit, channel, values), values[first_bit]
                ]
                if generator.random() * channels.max_rates[band] >= rate:
                    continue
        elif perturbation_time < end_time:
            time = perturbation_time
            perturbation_time = (
                perturbation_time + generator.standard_exponential() / settings.perturbation_rate
            )
            first_bit = 0 if settings.is_restart else int(generator.random() * bit_count)
            last_bit = bit_count - 1 if settings.is_restart else first_bit
        else:
            break
        jump_count += 1
        row = max(
            np.ceil(jump_count / segment.interval if settings.is_jump_chain else time * rows_per_time), 1.0
        )
        count_deltas = segment.counts[np.uint64(min(row, last_row))]
        for bit in range(np.uint64(first_bit), np.uint64(last_bit + 1)):
            if time < horizon or not settings.is_restart or generator.random() < 0.5:
                _flip_bit(channels, trajectory, bit, count_deltas)
    return event_count, 1.0


@compile_inline
def _rebuild_bands(channels: Channels, trajectory: Trajectory) -> None:
    """Recompute every other array of `trajectory` from `trajectory.values`."""
    values, table_indices, bands, slots, members, band_sizes = trajectory
    for band in range(len(band_sizes)):
        band_sizes[band] = 0
    for channel in range(len(table_indices)):
        table_indices[channel] = channels.table_offsets[channel]
    for bit in range(len(channels.dependent_starts) - 1):
        for edge in range(channels.dependent_starts[bit], channels.dependent_starts[bit + 1]):
            table_indices[channels.dependents[edge, 0]] += channels.dependents[edge, 1] * values[bit]
    for channel in range(len(table_indices)):
        band = (
            channels.band_tables[table_indices[channel]]
            if channels.table_offsets[channel] >= 0
            else _evaluate_band(channels, channel, values)
        )
        bands[channel], slots[channel], members[band, band_sizes[band]] = band, band_sizes[band], channel
        band_sizes[band] += 1


@compile_inline
def _flip_bit(channels: Channels, trajectory: Trajectory, bit: int, count_deltas: np.ndarray) -> None:
    """Flip `bit` and move its dependent channels to their new bands.

    Adds 1 or -1 to `count_deltas` (circuit.size,) for the bit and for each readout that changes.
    """
    values, table_indices, bands, slots, members, band_sizes = trajectory
    values[bit] ^= 1
    count_deltas[bit] += 2 * np.int64(values[bit]) - 1
    for edge in range(channels.dependent_starts[bit], channels.dependent_starts[bit + ONE]):
        channel, stride = channels.dependents[edge, 0], channels.dependents[edge, 1]
        table_indices[channel] ^= stride
        old_band = bands[channel]
        new_band = (
            channels.band_tables[table_indices[channel]]
            if stride
            else _evaluate_band(channels, channel, values)
        )
        if new_band != old_band:
            band_sizes[old_band] -= 1
            last_member = members[old_band, band_sizes[old_band]]
            members[old_band, slots[channel]], slots[last_member] = last_member, slots[channel]
            bands[channel], slots[channel], members[new_band, band_sizes[new_band]] = (
                new_band,
                band_sizes[new_band],
                channel,
            )
            band_sizes[new_band] += 1
            if new_band + old_band == TRUE_READOUT_BAND:  # Only a readout moves between bands 0 and 1.
                count_deltas[channels.targets[channel]] += 2 * np.int64(new_band) - 1
