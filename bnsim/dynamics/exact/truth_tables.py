"""Truth tables of rules and conditions, with one 32-bit word of results for each state."""

from collections.abc import Mapping, Sequence

import numpy as np

from bnsim.dynamics.circuit_kernels import LANES, ONES, WORDS, allocate_slices, evaluate_tests, select_bits
from bnsim.rules.circuit import Circuit, compile_terms
from bnsim.rules.expression import Expression
from bnsim.rules.types import Term, TransitionRates
from bnsim.utils.jit import allocate_aligned, compile_loop
from bnsim.utils.parallel import Workers
from bnsim.utils.simd import broadcast_scalar, load_vector, mask_lanes, store_vector

_LOW_BITS = np.packbits(np.arange(LANES) >> np.arange(9)[:, None] & 1, bitorder="little").view(np.uint64)
"""The bit slices of the nine lowest bits of the state index, which are the same in every batch of states."""


def tabulate_circuit(circuit: Circuit, is_active: np.ndarray, bit_count: int, workers: Workers) -> np.ndarray:
    """Return for each state a word whose bit i is set if `is_active` is true for some term of node i.

    Like `circuit.rates`, `is_active` is indexed by term, truth value of its condition, and value of its node.
    """
    words = allocate_aligned(max(1 << bit_count, LANES), np.uint32)
    masks = np.where(is_active, ONES, np.uint64(0))

    def fill_chunk(start: int, stop: int) -> None:
        workspace = allocate_slices(32), allocate_slices(len(circuit.tests)), allocate_slices(32)
        _fill_truth_table(circuit, masks, _LOW_BITS, *workspace, words, start, stop)

    workers.run_chunks(fill_chunk, len(words), 1 << 18)
    return words[: 1 << bit_count]


def tabulate_conditions(
    conditions: Sequence[Expression], nodes: Sequence[str], fixed: Mapping[str, int], workers: Workers
) -> np.ndarray:
    """Return for each state of `nodes` a word whose bit i is the value of `conditions[i]`, for i < 32."""
    circuit = compile_terms(
        [[Term(condition, TransitionRates(1.0, 1.0))] for condition in conditions], nodes, fixed
    )
    return tabulate_circuit(circuit, circuit.rates > 0, len(nodes), workers)


@compile_loop
def _fill_truth_table(
    circuit: Circuit,
    masks: np.ndarray,
    low_bits: np.ndarray,
    states: np.ndarray,
    test_results: np.ndarray,
    node_results: np.ndarray,
    words: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill `words[start:stop]`, `LANES` states at a time; `start` and `stop` are multiples of `LANES`.

    `masks` is `is_active` as words of all zeros or all ones. `states`, `test_results` and `node_results` are
    buffers of one bit slice for each state bit, test and node.
    """
    node_count = len(circuit.term_starts) - 1
    for first_state in range(start, stop, LANES):
        for bit in range(32):
            high_bit = broadcast_scalar(ONES * np.uint64(first_state >> bit & 1))
            store_vector(states, WORDS * bit, load_vector(low_bits, WORDS * bit) if bit < 9 else high_bit)
        evaluate_tests(circuit.tests, states, test_results)
        for node in range(node_count):
            node_value, node_result = load_vector(states, WORDS * node), broadcast_scalar(np.uint64(0))
            for term in range(circuit.term_starts[node], circuit.term_starts[node + 1]):
                if_false = select_bits(
                    node_value, broadcast_scalar(masks[term, 0, 0]), broadcast_scalar(masks[term, 0, 1])
                )
                if_true = select_bits(
                    node_value, broadcast_scalar(masks[term, 1, 0]), broadcast_scalar(masks[term, 1, 1])
                )
                node_result = node_result | select_bits(
                    load_vector(test_results, WORDS * circuit.roots[term]), if_false, if_true
                )
            store_vector(node_results, WORDS * node, node_result)
        for word in range(WORDS):  # Transpose: 64 states at a time, in four vectors.
            a = b = c = d = broadcast_scalar(np.uint32(0))
            for node in range(node_count):
                flag = broadcast_scalar(np.uint32(1 << node))
                lanes = node_results[WORDS * node + word]
                a = a | mask_lanes(flag, lanes)
                b = b | mask_lanes(flag, lanes >> np.uint64(16))
                c = c | mask_lanes(flag, lanes >> np.uint64(32))
                d = d | mask_lanes(flag, lanes >> np.uint64(48))
            offset = first_state + 64 * word
            store_vector(words, offset, a)
            store_vector(words, offset + 16, b)
            store_vector(words, offset + 32, c)
            store_vector(words, offset + 48, d)
