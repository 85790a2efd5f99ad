"""Validation of scalar, distribution and node arguments, and of memory requirements."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from bnsim.utils.errors import ModelError, TooLargeError, format_names, require_valid_names
from bnsim.utils.resources import measure_available_memory

type RandomState = int | np.random.Generator | None


PROBABILITY_ROUNDOFF = 1e-6
"""The tolerance for a probability below 0, and for a sum of probabilities that differs from 1."""

_MIN_CHECKED_BYTES = 1 << 26
"""Smaller allocations are not checked, to avoid the cost of measuring the available memory."""


def validate_probability(value: object, parameter_name: str) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ModelError(f"{parameter_name} must be a probability from 0 to 1, not {value!r}")
    return float(value)


def validate_positive(value: object, parameter_name: str) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ModelError(f"{parameter_name} must be a positive number, not {value!r}")
    return float(value)


def validate_integer(value: object, parameter_name: str, minimum: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < minimum:
        raise ModelError(f"{parameter_name} must be an integer of at least {minimum}, not {value!r}")
    return int(value)


def validate_distribution(
    values: ArrayLike, parameter_name: str, size: int | None = None, ndim: int = 1
) -> np.ndarray:
    """Return a probability vector, or with `ndim=2` one per row, as floats with roundoff below 0 clipped."""
    probabilities = np.asarray(values, dtype=float)
    if probabilities.ndim != ndim or not probabilities.size or size not in (None, probabilities.shape[-1]):
        expected = f"{'a vector' if ndim == 1 else 'rows'} of {f'{size:,} ' if size else ''}probabilities"
        raise ModelError(f"{parameter_name} must be {expected}, but has shape {probabilities.shape}")
    if not probabilities.min() >= -PROBABILITY_ROUNDOFF:
        raise ModelError(f"{parameter_name} cannot have negative or missing probabilities")
    sums = probabilities.sum(axis=-1).ravel()
    if abs((worst_sum := sums[np.abs(sums - 1).argmax()]) - 1) > PROBABILITY_ROUNDOFF:
        raise ModelError(f"the probabilities of {parameter_name} must sum to 1, not to {worst_sum:.9g}")
    return np.maximum(probabilities, 0.0) if probabilities.min() < 0 else probabilities


def validate_node_names(
    names: str | Iterable[str], valid_names: Collection[str] | None = None
) -> tuple[str, ...]:
    """Return one or several distinct names as a tuple. They must be in `valid_names` unless it is None."""
    node_names = (names,) if isinstance(names, str) else tuple(names)
    if valid_names is not None:
        require_valid_names(node_names, valid_names)
    if repeated := [name for name, count in Counter(node_names).items() if count > 1]:
        raise ModelError(f"named more than once: {format_names(repeated)}")
    return node_names


def require_memory(byte_count: int, description: str, hint: str = "") -> None:
    """Raise TooLargeError if this process cannot allocate `byte_count` more bytes for `description`."""
    if byte_count < _MIN_CHECKED_BYTES or byte_count <= (free_bytes := measure_available_memory()):
        return
    required = (
        f"{byte_count / 2**30:,.1f} GiB"
        if byte_count < 1 << 50
        else f"about 2^{byte_count.bit_length() - 1} bytes"
    )
    message = f"{description} needs {required} of memory, and {free_bytes / 2**30:,.1f} GiB is free"
    raise TooLargeError(f"{message}; {hint}" if hint else message)
