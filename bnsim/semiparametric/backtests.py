"""Calibration tests for the lower tail of density forecasts."""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from bnsim.semiparametric.validation import validate_vector
from bnsim.utils.errors import ModelError


def backtest(scores: ArrayLike, level: float = 0.01) -> pd.DataFrame:
    """Run two-sided tests of exceedances, value at risk and expected shortfall.

    The tests ignore the estimation error of the model's parameters.

    Parameters
    ----------
    scores : array-like of shape (n_forecasts,)
        Φ⁻¹ of each forecast's distribution function at the observed value, such as the `score` column of
        `SemiparametricGARCH.rolling`. They are standard normal if the forecasts are calibrated.
    level : float, default 0.01
        The probability of the lower tail to test.

    Returns
    -------
    DataFrame
        One row for each test, with its `estimate`, the `expected` value, the z `statistic` and the `p_value`.

    Raises
    ------
    ModelError
        If a score is missing, or `level` is not in [1 / n_forecasts, 1).

    Examples
    --------
    >>> import numpy as np
    >>> from bnsim.semiparametric import backtest
    >>> overdispersed = np.random.default_rng(0).normal(0, 1.5, 1000)
    >>> (backtest(overdispersed).p_value < 0.01).to_dict()
    {'exceedances': True, 'value at risk': True, 'expected shortfall': True}
    """
    z = validate_vector(scores, "scores")
    if not 0 < level < 1 or len(z) * level < 1:
        raise ModelError(f"level must be in [1 / n, 1) for n = {len(z)} scores, got {level:g}")
    quantile, sample_quantile = ndtri(level), np.sort(z)[math.ceil(len(z) * level - 1e-9) - 1]
    density = math.exp(-(quantile**2) / 2) / math.sqrt(2 * math.pi)
    tests = {
        "exceedances": (np.mean(z < quantile), level, level * (1 - level)),
        "value at risk": (sample_quantile, quantile, level * (1 - level) / density**2),
        "expected shortfall": (
            sample_quantile - np.maximum(sample_quantile - z, 0).mean() / level,
            -density / level,
            ((1 + quantile**2) * level + quantile * density - (quantile * level + density) ** 2) / level**2,
        ),
    }
    table = pd.DataFrame(tests, ["estimate", "expected", "variance"]).T
    table["statistic"] = (table.estimate - table.expected) * np.sqrt(len(z) / table.pop("variance"))
    return table.assign(p_value=2 * ndtr(-table.statistic.abs()))
