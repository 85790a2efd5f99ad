"""The columnar form in which solvers return attractors."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

FIXED_POINT, CYCLE, COMPLEX = range(3)
VARYING = 2
"""The level of a node that takes both values in an attractor."""


class AttractorTable(NamedTuple):
    """One attractor in each row. Levels and states have a column for each of `nodes`."""

    nodes: tuple[str, ...]
    kinds: np.ndarray
    """FIXED_POINT, CYCLE or COMPLEX."""
    sizes: np.ndarray
    probabilities: np.ndarray
    basin_sizes: np.ndarray | None
    levels: np.ndarray
    """0, 1 or VARYING."""
    list_states: Callable[[int], np.ndarray]
    """Returns the states of the attractor in a row."""
