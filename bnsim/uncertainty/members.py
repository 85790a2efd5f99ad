"""Selecting the values θ of a network's open cells for the members of an uncertainty class."""

import itertools
import math
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bnsim.network.network import Network
from bnsim.rules.expression import build_truth_table, evaluate
from bnsim.rules.types import PartialRule
from bnsim.utils.errors import ModelError, TooLargeError, format_names, require_valid_names
from bnsim.utils.validation import require_memory, validate_integer, validate_probability

type Grid = Iterable[float] | Mapping[str, Iterable[float]]

MAX_MEMBERS = 200_000


def build_theta_table(
    network: Network,
    grid: Grid | None,
    samples: int | ArrayLike | None,
    deterministic: bool,
    generator: np.random.Generator,
) -> pd.DataFrame:
    """Return a row for each member and a column for each θ that varies.

    See `UncertaintyClass.from_network` for the arguments.
    """
    if (grid is not None) + (samples is not None) + deterministic > 1:
        raise ModelError("pass only one of grid, samples and deterministic")
    cells = network.open_cells
    if isinstance(samples, int | np.integer):
        _check_member_count(validate_integer(samples, "samples"))
        table = pd.DataFrame(generator.random((samples, len(cells))), columns=list(cells))
    elif isinstance(samples, pd.DataFrame):
        table = samples.reset_index(drop=True)
    elif samples is not None:
        if np.ndim(samples) != 2 or np.shape(samples)[1] != len(cells):
            raise ModelError(f"samples must be a count, or have a column for each of: {format_names(cells)}")
        table = pd.DataFrame(samples, columns=list(cells))
    elif isinstance(grid, Mapping):
        table = _build_product_table({name: list(values) for name, values in grid.items()})
    elif deterministic:
        table = _enumerate_deterministic_members(network)
    else:
        table = _build_product_table(dict.fromkeys(cells, [0.0, 0.5, 1.0] if grid is None else list(grid)))
    require_valid_names(table.columns, cells, "open cell")
    if not len(table):
        raise ModelError("the class would have no members")
    for name in table.columns:
        for value in table[name].unique().tolist():
            validate_probability(value, name)
    return table.astype(float)


def _enumerate_deterministic_members(network: Network) -> pd.DataFrame:
    """Return every 0/1 assignment of the open cells that satisfies the declared regulations."""
    table = pd.DataFrame(index=[0])
    for node, rule in network.rules.items():
        if cells := [name for name in rule.parameters if network.parameters[name].is_open_cell]:
            assignments = _build_product_table({cell: [0.0, 1.0] for cell in cells})
            if isinstance(rule, PartialRule):
                assignments = assignments[_check_regulations(network, node, rule, assignments)]
            shared_cells = [cell for cell in cells if cell in table]
            _check_member_count(len(table) * len(assignments) >> len(shared_cells))
            table = (
                table.merge(assignments, on=shared_cells)
                if shared_cells
                else table.merge(assignments, how="cross")
            )
    return table[list(network.open_cells)]


def _check_regulations(
    network: Network, node: str, rule: PartialRule, assignments: pd.DataFrame
) -> np.ndarray:
    """Return which rows of `assignments`, the product of {0, 1} over the rule's cells, are valid.

    As in AEON, functions without arguments act as inputs and are never constrained: a regulator must be
    monotonic for all their values, and essential for at least one.
    """
    regulations = {
        source: regulation for (source, target), regulation in network.regulations.items() if target == node
    }
    regulators = list(dict.fromkeys([*regulations, *rule.regulators]))
    require_memory(64 * len(assignments) << len(regulators), f"checking the regulations of {node}")
    values = build_truth_table(regulators) | {
        cell: column.to_numpy()[:, None] for cell, column in assignments.items()
    }
    outputs = np.broadcast_to(
        evaluate(rule.with_cells_as_nodes, values), (len(assignments), 1 << len(regulators))
    )
    shape = (2,) * len(assignments.columns)
    nullary_cells = {call.label for call in rule.calls if not call.operands}
    nullary_axes = tuple(axis for axis, cell in enumerate(assignments.columns) if cell in nullary_cells)
    is_valid = np.ones(shape, bool)
    for index, (sign, is_essential) in enumerate(regulations.values()):
        differences = np.diff(outputs.reshape(len(assignments), 1 << index, 2, -1), axis=2).reshape(
            len(assignments), -1
        )
        is_valid &= (sign * differences >= 0).all(axis=1).reshape(shape).all(axis=nullary_axes, keepdims=True)
        if is_essential:
            is_valid &= differences.any(axis=1).reshape(shape).any(axis=nullary_axes, keepdims=True)
    return is_valid.ravel()


def _build_product_table(values: Mapping[str, list[float]]) -> pd.DataFrame:
    _check_member_count(math.prod(map(len, values.values())))
    return pd.DataFrame(list(itertools.product(*values.values())), columns=list(values))


def _check_member_count(member_count: int) -> None:
    if member_count > MAX_MEMBERS:
        count_text = (
            f"{member_count:,}" if member_count < 10**12 else f"about 10^{math.log10(member_count):.0f}"
        )
        raise TooLargeError(
            f"the class would have {count_text} members, and the limit is {MAX_MEMBERS:,}; use samples="
        )
