"""Kernels that evaluate a `Circuit`, for one state or for 512 bit-sliced states at a time.

A slice is WORDS uint64 words that hold one Boolean for each of LANES states. Lane i is bit `i % 64` of word
`i // 64`. A single `state` is an integer whose bit i is node i, or an array of 0 and 1 indexed by node.
"""

from typing import Any

import numpy as np
from numba.core import types
from numba.extending import overload

from bnsim.rules.circuit import FALSE, TRUE, Circuit
from bnsim.utils.jit import allocate_aligned, compile_inline
from bnsim.utils.simd import broadcast_scalar, load_vector, store_vector

WORDS = 8
LANES = 64 * WORDS

ONE, ONES = np.uint64(1), np.uint64(2**64 - 1)
"""Typed constants: numba promotes arithmetic on a uint64 and a Python integer to another type."""


def _get_node_value(state: Any, node: int) -> int:
    raise TypeError("_get_node_value can be called from compiled code only")


@overload(_get_node_value, strict=False, jit_options={"_nrt": False, "forceinline": True})
def _select_node_accessor(state: Any, node: Any) -> Any:
    if isinstance(state, types.Integer):
        return lambda state, node: np.int64(state) >> node & 1
    return lambda state, node: np.int64(state[node])


@compile_inline
def evaluate_condition(circuit: Circuit, term: int, state: Any) -> int:
    """Return 1 if the condition of `term` is true in `state`, and otherwise 0."""
    test = circuit.roots[term]
    while test > TRUE:
        test = circuit.tests[test, 1 + _get_node_value(state, circuit.tests[test, 0])]
    return test


@compile_inline
def compute_transition_rates(circuit: Circuit, node: int, state: Any) -> tuple[float, float]:
    """Return the rates from 0 to 1 and from 1 to 0 of `node` in `state`, summed over its terms."""
    up, down = 0.0, 0.0
    for term in range(circuit.term_starts[node], circuit.term_starts[node + 1]):
        truth = evaluate_condition(circuit, term, state)
        up += circuit.rates[term, truth, 0]
        down += circuit.rates[term, truth, 1]
    return up, down


def allocate_slices(count: int) -> np.ndarray:
    """Return `count` zeroed slices, as a flat array aligned to a cache line."""
    return allocate_aligned(count * WORDS, np.uint64)


@compile_inline
def select_bits(condition: Any, if_clear: Any, if_set: Any) -> Any:
    """Return the bits of `if_set` where `condition` is 1, and of `if_clear` elsewhere; words or vectors."""
    return if_clear ^ (condition & (if_clear ^ if_set))


@compile_inline
def evaluate_tests(tests: np.ndarray, states: np.ndarray, results: np.ndarray) -> None:
    """Write to slice i of `results` the value of the branching program that starts at test i.

    `tests` is `Circuit.tests` (test_count, 3), in which each test follows its successors. `states` has one
    slice per node, and `results` one per test; both are C-contiguous.
    """
    store_vector(results, WORDS * FALSE, broadcast_scalar(np.uint64(0)))
    store_vector(results, WORDS * TRUE, broadcast_scalar(ONES))
    for test in range(np.uint64(TRUE + 1), np.uint64(len(tests))):
        low = load_vector(results, WORDS * tests[test, 1])
        high = load_vector(results, WORDS * tests[test, 2])
        store_vector(
            results, WORDS * test, select_bits(load_vector(states, WORDS * tests[test, 0]), low, high)
        )
