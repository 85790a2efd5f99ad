"""The probability flux through flips, for all states at once and without subtractions.

For each bit in turn, every state s gets `y[s] += repeat_odds * y[s'] + first_rate * x[s']` from the state s'
that differs in that bit. With `repeat_odds = first_rate = p / (1 - p)` this is x(K - qI) / q, the
synchronous flux through one or more flips. With `repeat_odds = 0` and `first_rate = p` it is the
asynchronous flux through single flips.

`x` and `y` have the same shape, (2**node_count,). The inlined functions take tuples of SIMD vectors, and
`rates`, the broadcast pair (repeat_odds, first_rate).
"""

from typing import Any

import numpy as np

from bnsim.utils.jit import compile_inline, compile_loop
from bnsim.utils.parallel import Workers
from bnsim.utils.simd import broadcast_scalar, exchange_lanes, load_vector, store_vector

_LANE_COUNT = 8
_MAX_CACHED_BITS = 11  # Two arrays of 2^11 doubles fit in the L1 cache.
_MIN_THREADED_BITS = 18
_MAX_CHUNK_BITS = 22


def compute_flip_flux(
    x: np.ndarray, y: np.ndarray, repeat_odds: float, first_rate: float, workers: Workers
) -> None:
    """Write to `y` the flux that flips carry into each state from the distribution `x`."""
    bit_count, rates = len(x).bit_length() - 1, (repeat_odds, first_rate)
    if len(x) < _LANE_COUNT:
        padded_x, padded_y = np.resize(x, _LANE_COUNT), np.empty(_LANE_COUNT)
        _flip_low_bits(padded_x, padded_y, *rates, bit_count, 0, _LANE_COUNT)
        y[:] = padded_y[: len(x)]
        return
    chunk_bits = bit_count if bit_count < _MIN_THREADED_BITS else bit_count - 3
    while chunk_bits > _MAX_CHUNK_BITS:
        chunk_bits -= 3
    workers.run_chunks(_flip_low_bits, len(x), 1 << chunk_bits, x, y, *rates, chunk_bits)
    for bit in range(chunk_bits, bit_count, 3):
        workers.run_chunks(_flip_three_bits, len(x) >> 3, 1 << chunk_bits - 2, x, y, *rates, bit)


@compile_inline
def _apply_radix2(y: Any, x: Any, rates: Any) -> Any:
    """Return the pair `y` updated for the one bit in which its elements differ."""
    repeat_odds, first_rate = rates
    return y[0] + first_rate * x[1] + repeat_odds * y[1], y[1] + first_rate * x[0] + repeat_odds * y[0]


@compile_inline
def _apply_radix4(y: Any, x: Any, rates: Any) -> Any:
    """Return the quadruple `y` updated for the two bits in which its elements differ."""
    a, b = _apply_radix2((y[0], y[1]), (x[0], x[1]), rates)
    c, d = _apply_radix2((y[2], y[3]), (x[2], x[3]), rates)
    a, c = _apply_radix2((a, c), (x[0], x[2]), rates)
    b, d = _apply_radix2((b, d), (x[1], x[3]), rates)
    return a, b, c, d


@compile_inline
def _load_four_vectors(array: np.ndarray, offset: int, stride: int) -> Any:
    return (
        load_vector(array, offset),
        load_vector(array, offset + stride),
        load_vector(array, offset + 2 * stride),
        load_vector(array, offset + 3 * stride),
    )


@compile_inline
def _store_radix2(out: np.ndarray, offset: int, stride: int, y: Any, x: Any, rates: Any) -> None:
    """Store the result of `_apply_radix2` in `out`, at `offset` and `offset + stride`."""
    low, high = _apply_radix2(y, x, rates)
    store_vector(out, offset, low)
    store_vector(out, offset + stride, high)


@compile_loop
def _flip_three_bits(
    x: np.ndarray, y: np.ndarray, repeat_odds: float, first_rate: float, bit: int, start: int, stop: int
) -> None:
    """Update `y` for the three bits from `bit` >= 3 upward, in registers.

    `start:stop` indexes the states in which those bits are 0; both are multiples of `_LANE_COUNT`.
    """
    rates, stride = (broadcast_scalar(repeat_odds), broadcast_scalar(first_rate)), 1 << bit
    for index in range(start, stop, _LANE_COUNT):
        offset = (index >> bit << bit + 3) + (index & stride - 1)
        x_low = _load_four_vectors(x, offset, stride)
        x_high = _load_four_vectors(x, offset + 4 * stride, stride)
        low = _apply_radix4(_load_four_vectors(y, offset, stride), x_low, rates)
        high = _apply_radix4(_load_four_vectors(y, offset + 4 * stride, stride), x_high, rates)
        _store_radix2(y, offset, 4 * stride, (low[0], high[0]), (x_low[0], x_high[0]), rates)
        _store_radix2(y, offset + stride, 4 * stride, (low[1], high[1]), (x_low[1], x_high[1]), rates)
        _store_radix2(y, offset + 2 * stride, 4 * stride, (low[2], high[2]), (x_low[2], x_high[2]), rates)
        _store_radix2(y, offset + 3 * stride, 4 * stride, (low[3], high[3]), (x_low[3], x_high[3]), rates)


@compile_loop
def _flip_low_bits(
    x: np.ndarray, y: np.ndarray, repeat_odds: float, first_rate: float, bit_count: int, start: int, stop: int
) -> None:
    """Write to `y[start:stop]` the flux through the lowest `bit_count` bits.

    The order is depth first, so that each pass reads from the nearest cache. `start` and `stop` are
    multiples of 2**bit_count and of `_LANE_COUNT`.
    """
    rates = broadcast_scalar(repeat_odds), broadcast_scalar(first_rate)
    first_radix8_bit = 3 + max(bit_count - 3, 0) % 3
    block_bits = max(bit_count, 3)
    while block_bits > _MAX_CACHED_BITS:
        block_bits -= 3
    for block_start in range(start, stop, 1 << block_bits):
        block_stop = block_start + (1 << block_bits)
        for offset in range(block_start, block_stop, _LANE_COUNT):
            mass = load_vector(x, offset)
            flux = rates[1] * exchange_lanes(mass, 1)
            if bit_count > 1:
                flux = flux + exchange_lanes(rates[1] * mass + rates[0] * flux, 2)
            if bit_count > 2:
                flux = flux + exchange_lanes(rates[1] * mass + rates[0] * flux, 4)
            store_vector(y, offset, flux)
        for bit in range(3, first_radix8_bit):
            stride = 1 << bit
            for index in range(block_start >> 1, block_stop >> 1, _LANE_COUNT):
                offset = (index >> bit << bit + 1) + (index & stride - 1)
                _store_radix2(
                    y,
                    offset,
                    stride,
                    (load_vector(y, offset), load_vector(y, offset + stride)),
                    (load_vector(x, offset), load_vector(x, offset + stride)),
                    rates,
                )
        for bit in range(first_radix8_bit, bit_count, 3):
            span = 1 << max(bit + 3, block_bits)
            if block_stop % span == 0:
                _flip_three_bits(x, y, repeat_odds, first_rate, bit, block_stop - span >> 3, block_stop >> 3)
