"""The table of a screen, and the rankings and the plot that are derived from it."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from bnsim.utils import plotting
from bnsim.utils.errors import ModelError
from bnsim.workflows.protocols.mutants import WILD_TYPE

_DERIVED_COLUMN = re.compile(r"(?P<readout>.+) \((standard error|min|max|narrowed by (?P<parameter>.+))\)")


def build_readout_table(results: np.ndarray, readouts: Sequence[str], thetas: pd.DataFrame) -> pd.DataFrame:
    """Summarize `results` over the members of the uncertainty class, which are the rows of `thetas`.

    `results` has shape (row_count, member_count, 2, readout_count): probabilities, then standard errors.
    """
    is_sampled = results[:, :, 1].any()
    columns = {}
    for readout, (values, errors) in zip(readouts, results.transpose(3, 2, 0, 1), strict=True):
        columns[readout] = values.mean(axis=1)
        if is_sampled:
            columns[f"{readout} (standard error)"] = errors.max(axis=1)
        if len(thetas.columns):
            columns |= {f"{readout} (min)": values.min(axis=1), f"{readout} (max)": values.max(axis=1)}
        for name, theta in thetas.items():
            columns[f"{readout} (narrowed by {name})"] = _compute_narrowing(values, theta)
    return pd.DataFrame(columns)


def _compute_narrowing(values: np.ndarray, theta: pd.Series) -> np.ndarray:
    """Return the range of each row of `values` minus its mean range within a level or tertile of `theta`."""
    is_discrete = theta.nunique() <= max(len(theta) // 2, 3)
    levels = theta if is_discrete else pd.qcut(theta, 3, labels=False, duplicates="drop")
    ranges = [np.ptp(values[:, (levels == level).to_numpy()], axis=1) for level in levels.unique()]
    return np.maximum(np.ptp(values, axis=1) - np.mean(ranges, axis=0), 0)


def is_reserved_column(name: str) -> bool:
    """Test whether `name` has the form of a column of a screen that is not a readout."""
    return name in ("mutant", "condition") or bool(_DERIVED_COLUMN.fullmatch(name))


def rank_experiments(table: pd.DataFrame) -> pd.DataFrame:
    """Rank the open parameters by how much measuring each would narrow the range of a readout.

    Parameters
    ----------
    table : pandas.DataFrame
        The result of `screen` with `grid`, `samples` or `deterministic`.

    Returns
    -------
    pandas.DataFrame
        The columns `parameter`, `readout` and `narrowing`, by descending `narrowing`: the readout's range
        minus its mean range conditional on the parameter, averaged over the rows of `table`. For a sampled
        parameter the range is conditional on its tertile.

    Raises
    ------
    ModelError
        If the screen was not over an uncertainty class.

    Examples
    --------
    >>> import bnsim
    >>> table = bnsim.screen(bnsim.load("two_genes"), "A", [], grid=[0, 1])
    >>> bnsim.rank_experiments(table)["parameter"].tolist()
    ['theta1']
    """
    rows = [
        (match["parameter"], match["readout"], table[name].mean())
        for name in table
        if (match := _DERIVED_COLUMN.fullmatch(name)) and match["parameter"]
    ]
    if not rows:
        raise ModelError("the screen was not over an uncertainty class; pass grid, samples or deterministic")
    ranking = pd.DataFrame(rows, columns=["parameter", "readout", "narrowing"])
    return ranking.sort_values("narrowing", ascending=False, kind="stable", ignore_index=True)


def compute_effects(table: pd.DataFrame) -> pd.DataFrame:
    """Return each mutant's readouts minus the wild type's in the same condition, by descending magnitude.

    The change in a readout that the mutant itself fixes does not count towards the rank.
    """
    values = table[[name for name in table if not is_reserved_column(name)]]
    is_wild_type = table.mutant == WILD_TYPE
    conditions = table.get("condition", pd.Series("", table.index))
    baselines = values.where(is_wild_type, axis=0).groupby(conditions).transform("first")
    effects = (values - baselines)[~is_wild_type]
    # Node names may contain commas, so a label is searched and not split.
    is_fixed = [f",{name}=" in f",{mutant}" for mutant in table.mutant[~is_wild_type] for name in values]
    magnitudes = np.where(np.reshape(is_fixed, effects.shape), 0, effects.abs()).max(axis=1)
    return effects.iloc[np.argsort(-magnitudes, kind="stable")]


def plot_screen(table: pd.DataFrame, ax: Axes | None = None, count: int = 30) -> Axes:
    """Draw a heat map of the largest changes in the readouts from the wild type.

    Parameters
    ----------
    table : pandas.DataFrame
        The result of `screen`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default those of a new figure.
    count : int, default 30
        The maximum number of mutants to draw.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    ModelError
        If `table` has only the wild type.
    """
    effects = compute_effects(table).head(count)
    if effects.empty:
        raise ModelError("the screen has no mutants to draw")
    row_count, column_count = effects.shape
    ax = plotting.get_axes(ax, 5 + 0.6 * column_count, 2 + 0.22 * row_count)
    limit = effects.abs().max(axis=None) or 1
    image = ax.imshow(effects, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    labels = table.loc[effects.index].filter(["mutant", "condition"]).agg(" at ".join, axis=1)
    ax.set_yticks(range(row_count), map(plotting.escape_label, labels))
    ax.set_xticks(range(column_count), map(plotting.escape_label, effects.columns), rotation=30, ha="right")
    if row_count < (mutant_count := (table.mutant != WILD_TYPE).sum()):
        ax.set_title(f"The {row_count} largest of {mutant_count:,} effects", fontsize="small")
    ax.figure.colorbar(image, ax=ax, label="Change in probability from the wild type")
    return ax
