"""Synchronous steps of a batch, with one trajectory in each lane, and simulation with all lanes in lockstep.

In these kernels `states` is one batch, uint64 (bit_count, WORDS); `results` is the output of `evaluate_tests`
for it; and a lane mask is one slice, uint64 (WORDS,).
"""

from typing import NamedTuple

import numpy as np

from bnsim.dynamics.circuit_kernels import LANES, ONE, ONES, WORDS, evaluate_tests, select_bits
from bnsim.dynamics.sampling.engine import SimulationSegment
from bnsim.rules.circuit import Circuit
from bnsim.utils.jit import compile_inline, compile_kernel, compile_loop
from bnsim.utils.parallel import CANCELLED
from bnsim.utils.simd import count_vector_bits, count_word_bits, find_lowest_bit, load_vector, store_vector

INFINITE_GAP = 2**61
"""Stands for no further perturbation. Adding a step number to it cannot overflow an int64."""


class StepModel(NamedTuple):
    """The rules and the perturbation process of a synchronous chain."""

    circuit: Circuit
    bit_count: int
    is_boolean: np.ndarray
    """bool (bit_count,): whether a bit's next value is the truth of a single condition."""
    site_count: int
    """Perturbation trials per step: one per free node of the network, or one for a restart."""
    gap_scale: float
    """-1 / log(1 - p), which scales an exponential variate to the gap between successful trials."""
    is_restart: bool


@compile_inline
def draw_gap(model: StepModel, generator: np.random.Generator) -> int:
    """Draw the number of trials up to the next perturbation: a geometric variate, or INFINITE_GAP."""
    gap = generator.standard_exponential() * model.gap_scale
    return 1 + int(gap) if gap < INFINITE_GAP else INFINITE_GAP


@compile_inline
def perturb_lane(
    model: StepModel, states: np.ndarray, lane: int, site: int, generator: np.random.Generator
) -> None:
    """Restart `lane`, or flip its bit `site`. Sites from `bit_count` on are nodes outside the chain."""
    word, lane_mask = np.uint64(lane >> 6), ONE << np.uint64(lane & 63)
    if model.is_restart:
        for bit in range(model.bit_count):
            states[bit, word] ^= lane_mask * np.uint64(generator.random() < 0.5)
    elif site < model.bit_count:
        states[np.uint64(site), word] ^= lane_mask


@compile_inline
def apply_rules(
    model: StepModel,
    results: np.ndarray,
    active_lanes: np.ndarray,
    states: np.ndarray,
    generator: np.random.Generator,
) -> int:
    """Update `states` in the lanes of the mask `active_lanes`. Return the number of random draws."""
    circuit, mask, draw_count = model.circuit, load_vector(active_lanes, 0), 0
    for bit in range(np.uint64(model.bit_count)):
        if model.is_boolean[bit]:
            next_values = load_vector(results, WORDS * circuit.roots[circuit.term_starts[bit]])
            store_vector(
                states, WORDS * bit, select_bits(mask, load_vector(states, WORDS * bit), next_values)
            )
        else:
            draw_count += _sample_next_values(circuit, bit, results, active_lanes, states, generator)
    return draw_count


@compile_loop
def _sample_next_values(
    circuit: Circuit,
    bit: int,
    results: np.ndarray,
    active_lanes: np.ndarray,
    states: np.ndarray,
    generator: np.random.Generator,
) -> int:
    """Update a probabilistic `bit`, drawing only in lanes where both values are possible; count the draws."""
    terms = range(circuit.term_starts[bit], circuit.term_starts[bit + 1])
    draw_count = 0
    for word in range(WORDS):
        up = down = np.uint64(0)
        for term in terms:
            truth, rates = results[WORDS * circuit.roots[term] + word], circuit.rates[term]
            up |= select_bits(truth, ONES * np.uint64(rates[0, 0] > 0), ONES * np.uint64(rates[1, 0] > 0))
            down |= select_bits(truth, ONES * np.uint64(rates[0, 1] > 0), ONES * np.uint64(rates[1, 1] > 0))
        random_lanes = up & down & active_lanes[word]
        draw_count += count_word_bits(random_lanes)
        while random_lanes:
            lane, probability = np.uint64(find_lowest_bit(random_lanes)), 0.0
            random_lanes &= random_lanes - ONE
            for term in terms:
                probability += circuit.rates[
                    term, results[WORDS * circuit.roots[term] + word] >> lane & ONE, 0
                ]
            up ^= np.uint64(generator.random() >= probability) << lane
        states[bit, word] = select_bits(active_lanes[word], states[bit, word], up)
    return draw_count


@compile_kernel
def simulate_in_lockstep(
    model: StepModel,
    results: np.ndarray,
    active_lanes: np.ndarray,
    batches: np.ndarray,
    used_lanes: np.ndarray,
    segment: SimulationSegment,
    generator: np.random.Generator,
    signal: np.ndarray,
) -> tuple[int, int]:
    """Advance `batches` (batch_count, bit_count, WORDS) in place, and add to `segment.counts`.

    All lanes are at the same step, so they share one Bernoulli process over (step, site, lane).
    `used_lanes` (batch_count * WORDS,) masks the lanes to count; `results` and `active_lanes` are workspaces.
    Returns the numbers of batch steps and of random events.
    """
    step_count = int(segment.durations[0])
    interval = int(segment.interval)
    sites_per_step = model.site_count * LANES
    perturbation_index, event_count = draw_gap(model, generator) - 1, 0
    for batch, states in enumerate(batches):
        mask, row = load_vector(used_lanes, WORDS * batch), 0
        for step in range(step_count + 1):
            evaluate_tests(model.circuit.tests, states, results)
            if step == row * interval or step == step_count:
                _accumulate_counts(model, results, states, mask, segment.counts[row])
                row += 1
            if step == step_count or signal[CANCELLED]:
                break
            store_vector(active_lanes, 0, mask)
            while perturbation_index < sites_per_step:
                lane = perturbation_index & LANES - 1
                perturb_lane(model, states, lane, perturbation_index // LANES, generator)
                active_lanes[np.uint64(lane >> 6)] &= ~(ONE << np.uint64(lane & 63))
                perturbation_index += draw_gap(model, generator)
                event_count += 1
            perturbation_index -= sites_per_step
            event_count += apply_rules(model, results, active_lanes, states, generator)
    return step_count * len(batches), event_count


@compile_inline
def _accumulate_counts(
    model: StepModel, results: np.ndarray, states: np.ndarray, mask: np.ndarray, counts: np.ndarray
) -> None:
    """Add to `counts` (circuit.size,) the lanes of the vector `mask` that have each bit and readout on."""
    for bit in range(np.uint64(model.bit_count)):
        counts[bit] += count_vector_bits(load_vector(states, WORDS * bit) & mask)
    for readout in range(model.bit_count, len(counts)):
        root = model.circuit.roots[model.circuit.term_starts[readout]]
        counts[readout] += count_vector_bits(load_vector(results, WORDS * root) & mask)
