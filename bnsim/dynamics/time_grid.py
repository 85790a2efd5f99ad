"""The times at which a time course is reported."""

import math
from fractions import Fraction
from numbers import Integral
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnsim.dynamics.chain import Chain
from bnsim.utils.errors import ModelError
from bnsim.utils.validation import validate_positive

_DEFAULT_UNTIL = 50
_RELATIVE_ROUNDOFF = Fraction(1, 10**9)
_MAX_SUMMED_STEPS = 10**7


class TimeGrid(NamedTuple):
    """Rows at multiples of `interval`, and a last row at `end`.

    Times are exact, and count steps under synchronous and jump update.
    """

    interval: Fraction
    end: Fraction
    duration: Fraction
    """The chain's elapsed time at the last row: `end`, or one less if MaBoSS omits the last jump."""
    unit: float
    """The model's time for one step; 1 in continuous time."""
    row_count: int

    def list_durations(self) -> list[Fraction]:
        """Return the chain's elapsed time at each row."""
        return [*(row * self.interval for row in range(self.row_count - 1)), self.duration]

    def build_index(self, is_integer: bool) -> pd.Index:
        """Return the model's time at each row."""
        if is_integer:
            return pd.Index([*range(0, int(self.end), int(self.interval)), int(self.end)], name="time")
        times = [*(np.arange(self.row_count - 1) * float(self.interval)).tolist(), float(self.end)]
        return pd.Index([float(f"{time * self.unit:.14g}") for time in times], name="time")


def build_time_grid(chain: Chain, until: float | None, interval: float | None) -> TimeGrid:
    """Resolve the `until` and `interval` of `simulate` against the model's defaults."""
    defaults = chain.network.defaults
    if until is None:
        until = defaults.until or _DEFAULT_UNTIL
    horizon = Fraction(0) if until == 0 else _to_fraction(until, "until")
    spacing = None if interval is None else _to_fraction(interval, "interval")
    if chain.update == "asynchronous":
        spacing = spacing or Fraction(defaults.time_step or horizon / 100 or 1)
        row_count = max(math.ceil(horizon / spacing - _RELATIVE_ROUNDOFF), horizon > 0) + 1
        return TimeGrid(spacing, horizon, horizon, 1.0, row_count)
    time_step = defaults.time_step if chain.update == "jump" else None
    unit = time_step or 1.0
    end = horizon / Fraction(unit)
    if until == (defaults.until or _DEFAULT_UNTIL):
        end = Fraction(math.floor(end + _RELATIVE_ROUNDOFF))
    end = _round_steps(end, chain, unit)
    spacing = _round_steps(spacing / Fraction(unit), chain, unit) if spacing else Fraction(1)
    omits_last_jump = bool(time_step) and _is_horizon_reached(int(end), unit, float(horizon))
    return TimeGrid(spacing, end, end - omits_last_jump, unit, math.ceil(end / spacing) + 1)


def _to_fraction(value: float, parameter_name: str) -> Fraction:
    """Validate a positive number. An integer keeps all its digits, on which the phase of a cycle depends."""
    number = validate_positive(value, parameter_name)
    return Fraction(int(value) if isinstance(value, Integral) else number)


def _round_steps(steps: Fraction, chain: Chain, unit: float) -> Fraction:
    if abs(steps - round(steps)) > _RELATIVE_ROUNDOFF * steps:
        raise ModelError(
            f"under {chain.update} update, until and interval must be integer multiples of {unit:g}"
        )
    return Fraction(round(steps))


def _is_horizon_reached(step_count: int, time_step: float, horizon: float) -> bool:
    """MaBoSS sums its time steps in floating point, and makes no jump once the sum has reached `horizon`."""
    if not 0 < step_count < _MAX_SUMMED_STEPS:
        return False
    return bool(np.full(step_count, time_step).cumsum()[-1] >= horizon)
