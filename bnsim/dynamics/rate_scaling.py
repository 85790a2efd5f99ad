"""Mapping a model's rates, which may be any finite numbers, into the range that floating point can solve.

A common factor changes only the time unit. A gap, as between ordinary rates and the 1e308 with which
MaBoSS makes a mutation instantaneous, is narrowed to about 1e60: the slower transition remains negligible.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnsim.dynamics.chain import Chain

NARROWED_GAP_BITS = 200
MODERATE_RANGE_BITS = 130
"""Rates within a factor of 2^130, about 1e39, need no special treatment."""

MAX_RANGE_BITS = NARROWED_GAP_BITS + MODERATE_RANGE_BITS + 1
_MAX_UNSCALED_EXPONENT = 64


class RateScaling(NamedTuple):
    """A chain with scaled rates, and how they relate to the model's."""

    chain: Chain
    time_exponent: int = 0
    """A unit of the scaled chain's time is 2^`time_exponent` units of the model's."""
    removed_gap_bits: int = 0
    """The rates above the gap were divided by 2^`removed_gap_bits` relative to those below it."""


def list_rates(chain: Chain) -> np.ndarray:
    """Return the distinct positive rates of the rules and the perturbation in ascending order.

    A synchronous chain has none.
    """
    if chain.is_synchronous:
        return np.empty(0)
    rates = np.unique(np.append(chain.circuit.rates, chain.flip or chain.restart))
    return rates[rates > 0]


def compute_range_bits(chain: Chain) -> float:
    """Return the base-2 logarithm of the ratio of the largest rate to the smallest."""
    rates = list_rates(chain)
    return math.log2(rates[-1]) - math.log2(rates[0]) if len(rates) else 0.0


def scale_rates(chain: Chain, gap_bits: int = NARROWED_GAP_BITS) -> RateScaling:
    """Center the rates on 1, after narrowing their widest gap to 2^`gap_bits` if they are too far apart.

    The chain is returned unchanged if its rates are moderate, or span too much on either side of the gap.
    """
    rates = list_rates(chain)
    if not len(rates):
        return RateScaling(chain)
    mantissas, exponents = np.frexp(rates)
    range_bits, removed_gap_bits = exponents[-1] - exponents[0], 0
    if range_bits > MAX_RANGE_BITS:
        gaps = np.diff(exponents)
        if range_bits - gaps.max() > MODERATE_RANGE_BITS:
            return RateScaling(chain)
        removed_gap_bits = int(gaps.max()) - gap_bits
        exponents[gaps.argmax() + 1 :] -= removed_gap_bits
    center = int(exponents[0] + exponents[-1]) // 2
    if not removed_gap_bits and abs(center) <= _MAX_UNSCALED_EXPONENT:
        return RateScaling(chain)
    scaled_rates = np.ldexp(mantissas, exponents - center)
    rate_map = frozendict(zip(rates.tolist(), scaled_rates.tolist(), strict=True))
    time_exponent = 0 if chain.update == "jump" else -center
    return RateScaling(replace(chain, rate_map=rate_map), time_exponent, removed_gap_bits)
