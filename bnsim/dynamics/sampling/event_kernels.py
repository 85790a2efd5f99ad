"""Event-driven simulation of long synchronous trajectories.

All lanes of a batch step together, but each has its own clock. A lane that returns to an earlier state with
no perturbation in between is on a cycle, so its clock skips every full period before its next event.
"""

from typing import NamedTuple

import numpy as np

from bnsim.dynamics.circuit_kernels import LANES, ONE, ONES, WORDS, allocate_slices, evaluate_tests
from bnsim.dynamics.sampling.engine import SimulationSegment
from bnsim.dynamics.sampling.step_kernels import INFINITE_GAP, StepModel, apply_rules, draw_gap, perturb_lane
from bnsim.utils.jit import allocate_aligned, compile_inline, compile_kernel, compile_loop
from bnsim.utils.parallel import CANCELLED
from bnsim.utils.simd import broadcast_scalar, compare_lanes, find_lowest_bit, load_vector, store_vector

_SNAPSHOT_INTERVALS = (12, 480)
"""Steps between the snapshots of each level. A level detects periods up to its interval."""


class LaneWorkspace(NamedTuple):
    """The event schedule and the buffers of one batch.

    The first four arrays are int64 (LANES,), with times in steps of the batch. The others are flat uint64
    arrays of slices.
    """

    end_times: np.ndarray
    perturbation_times: np.ndarray
    perturbation_sites: np.ndarray
    event_times: np.ndarray
    """The minimum of `end_times` and `perturbation_times`; -1 in an unused lane."""
    running: np.ndarray
    """One slice: the lanes that have not reached their end time."""
    active: np.ndarray
    """One slice: the running lanes with no event in this step, to which the rules apply."""
    results: np.ndarray
    """One slice per test of the circuit."""
    snapshots: np.ndarray
    """One batch of states per level."""
    unperturbed: np.ndarray
    """One slice per level: the lanes with no event and no detected cycle since the snapshot."""
    cycling: np.ndarray
    """One slice: the unperturbed lanes whose state equals the snapshot."""


def allocate_workspace(model: StepModel) -> LaneWorkspace:
    level_count = len(_SNAPSHOT_INTERVALS)
    return LaneWorkspace(
        end_times=allocate_aligned(LANES, np.int64),
        perturbation_times=allocate_aligned(LANES, np.int64),
        perturbation_sites=allocate_aligned(LANES, np.int64),
        event_times=allocate_aligned(LANES, np.int64),
        running=allocate_slices(1),
        active=allocate_slices(1),
        results=allocate_slices(len(model.circuit.tests)),
        snapshots=allocate_slices(level_count * model.bit_count),
        unperturbed=allocate_slices(level_count),
        cycling=allocate_slices(1),
    )


@compile_kernel
def simulate_event_driven(
    model: StepModel,
    lanes: LaneWorkspace,
    batches: np.ndarray,
    segment: SimulationSegment,
    detect_cycles: bool,
    generator: np.random.Generator,
    signal: np.ndarray,
) -> tuple[int, int]:
    """Advance `batches` (batch_count, bit_count, WORDS) in place, each lane by its own duration.

    `detect_cycles` requires deterministic rules. Returns the numbers of batch steps and of events.
    """
    step_count = event_count = 0
    for batch in range(len(batches)):
        durations = segment.durations[batch * LANES : (batch + 1) * LANES]
        counts = _simulate_batch(
            model, lanes, batches[batch], durations, segment, detect_cycles, generator, signal
        )
        step_count, event_count = step_count + counts[0], event_count + counts[1]
    return step_count, event_count


@compile_loop
def _simulate_batch(
    model: StepModel,
    lanes: LaneWorkspace,
    states: np.ndarray,
    durations: np.ndarray,
    segment: SimulationSegment,
    detect_cycles: bool,
    generator: np.random.Generator,
    signal: np.ndarray,
) -> tuple[int, int]:
    """Advance `states` (bit_count, WORDS) by at most LANES `durations`. Return the step and event counts."""
    running_count = len(durations)
    for word in range(WORDS):
        lanes.running[word] = 0
    for level in range(len(_SNAPSHOT_INTERVALS)):
        store_vector(lanes.unperturbed, WORDS * level, broadcast_scalar(np.uint64(0)))
    for lane in range(LANES):
        lanes.event_times[lane] = -1
        if lane < running_count:
            lanes.running[lane >> 6] |= ONE << np.uint64(lane & 63)
            lanes.end_times[lane], lanes.perturbation_times[lane], lanes.perturbation_sites[lane] = (
                durations[lane],
                0,
                -1,
            )
            _draw_next_perturbation(model, lanes, lane, generator)
            _schedule_event(lanes, lane, 0, segment.relaxation_time, generator)
    step = event_count = 0
    while running_count and not signal[CANCELLED]:
        evaluate_tests(model.circuit.tests, states, lanes.results)
        for word in range(WORDS):
            event_mask = np.uint64(0)
            for byte in range(8):
                event_mask |= compare_lanes(
                    load_vector(lanes.event_times, 64 * word + 8 * byte), broadcast_scalar(step)
                ) << np.uint64(8 * byte)
            lanes.active[word] = lanes.running[word] & ~event_mask
            while event_mask:
                lane, lane_mask = 64 * word + find_lowest_bit(event_mask), event_mask & ~(event_mask - ONE)
                event_mask ^= lane_mask
                event_count += 1
                if lanes.end_times[lane] == step:
                    lanes.running[word] ^= lane_mask
                    running_count -= 1
                    continue
                while lanes.perturbation_times[lane] == step:
                    perturb_lane(model, states, lane, lanes.perturbation_sites[lane], generator)
                    _draw_next_perturbation(model, lanes, lane, generator)
                _schedule_event(lanes, lane, step + 1, segment.relaxation_time, generator)
        event_count += apply_rules(model, lanes.results, lanes.active, states, generator)
        step += 1
        if detect_cycles:
            event_count += _skip_cycles(model.bit_count, lanes, states, step)
    return step, event_count


@compile_inline
def _draw_next_perturbation(
    model: StepModel, lanes: LaneWorkspace, lane: int, generator: np.random.Generator
) -> None:
    """Advance the (time, site) of the next perturbation of `lane` by a geometric gap."""
    gap = draw_gap(model, generator)
    if gap == INFINITE_GAP:
        lanes.perturbation_times[lane] = INFINITE_GAP
        return
    site = np.uint64(lanes.perturbation_sites[lane] + gap)
    site_count = np.uint64(model.site_count)
    lanes.perturbation_times[lane] += np.int64(site // site_count)
    lanes.perturbation_sites[lane] = site % site_count


@compile_inline
def _schedule_event(
    lanes: LaneWorkspace, lane: int, step: int, relaxation_time: float, generator: np.random.Generator
) -> None:
    """Set the next event time of `lane`, and truncate a long gap to about twice `relaxation_time`."""
    lanes.event_times[lane] = min(lanes.end_times[lane], lanes.perturbation_times[lane])
    if lanes.event_times[lane] - step > relaxation_time:
        # A random length makes the phase on a cycle approximately uniform.
        simulated_steps = int(relaxation_time * (1 + max(1 + generator.standard_normal() / 4, 0.0)))
        _skip_steps(lanes, lane, max(lanes.event_times[lane] - step - simulated_steps, 0))


@compile_inline
def _skip_steps(lanes: LaneWorkspace, lane: int, step_count: int) -> None:
    """Advance the clock of `lane` without simulating, by moving all its events `step_count` steps earlier."""
    lanes.end_times[lane] -= step_count
    lanes.perturbation_times[lane] -= step_count
    lanes.event_times[lane] -= step_count


@compile_loop
def _skip_cycles(bit_count: int, lanes: LaneWorkspace, states: np.ndarray, step: int) -> int:
    """Skip full periods in the lanes of `states` (bit_count, WORDS) that equal a snapshot; count those lanes.

    Also renews each snapshot whose interval ends at `step`.
    """
    cycle_count = 0
    for level, interval in enumerate(_SNAPSHOT_INTERVALS):
        snapshot_offset, period = WORDS * bit_count * level, (step - 1) % interval + 1
        differs = broadcast_scalar(np.uint64(0))
        for offset in range(0, WORDS * bit_count, WORDS):
            differs = differs | (
                load_vector(states, offset) ^ load_vector(lanes.snapshots, snapshot_offset + offset)
            )
        unperturbed = load_vector(lanes.unperturbed, WORDS * level) & load_vector(lanes.active, 0)
        store_vector(lanes.unperturbed, WORDS * level, unperturbed & differs)
        store_vector(lanes.cycling, 0, unperturbed & (differs ^ broadcast_scalar(ONES)))
        for word in range(WORDS):
            cycling = lanes.cycling[word]
            while cycling:
                lane = 64 * word + find_lowest_bit(cycling)
                cycling &= cycling - ONE
                _skip_steps(lanes, lane, (lanes.event_times[lane] - step) // period * period)
                cycle_count += 1
        if period == interval:
            for offset in range(0, WORDS * bit_count, WORDS):
                store_vector(lanes.snapshots, snapshot_offset + offset, load_vector(states, offset))
            store_vector(lanes.unperturbed, WORDS * level, broadcast_scalar(ONES))
    return cycle_count
