"""Interpolating members between the points of a θ grid, over which a steady state varies smoothly."""

import functools
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from scipy.interpolate import make_interp_spline

_MAX_REFINED_MEMBERS = 1000
_MAX_REFINED_ENTRIES = 1 << 24


class Refinement(NamedTuple):
    """The members of an uncertainty class, interpolated on a finer grid of θ.

    Attributes
    ----------
    members : ndarray of shape (refined_count, bins)
        The distribution at each point of the finer grid.
    mean : ndarray of shape (bins,)
        The average of `members`.
    interpolation_weights : ndarray of shape (refined_count, member_count)
        The linear interpolation weights of each point on the original members.
    """

    members: np.ndarray
    mean: np.ndarray
    interpolation_weights: np.ndarray


def refine_grid(members: np.ndarray, thetas: pd.DataFrame) -> Refinement | None:
    """Subdivide in three, or else two, each interval of every θ that has at least three values.

    Quadratic splines interpolate the square roots of the probabilities, which keeps them non-negative.
    Returns None if `thetas` is not a full grid, or no subdivision is within the size limits.
    """
    if thetas.empty or any(dtype.kind != "f" for dtype in thetas.dtypes):
        return None
    axes = [np.unique(thetas[name]) for name in thetas]
    if np.prod(list(map(len, axes)), dtype=float) != len(members) or thetas.duplicated().any():
        return None
    max_count = min(_MAX_REFINED_MEMBERS, _MAX_REFINED_ENTRIES // members.shape[1])
    for subdivisions in (3, 2):
        point_counts = [(len(axis) - 1) * subdivisions + 1 if len(axis) > 2 else len(axis) for axis in axes]
        if len(members) < np.prod(point_counts) <= max_count:
            grid_indices = np.argsort(np.lexsort(thetas.to_numpy().T[::-1]))
            linear_weights = _compute_grid_weights(axes, point_counts, degree=1)[:, grid_indices]
            quadratic_weights = _compute_grid_weights(axes, point_counts, degree=2)[:, grid_indices]
            refined_members = np.square(np.maximum(quadratic_weights @ np.sqrt(members), 0))
            refined_members /= refined_members.sum(axis=1, keepdims=True)
            return Refinement(refined_members, refined_members.mean(axis=0), linear_weights)
    return None


def _compute_grid_weights(axes: list[np.ndarray], point_counts: list[int], degree: int) -> np.ndarray:
    """Return the tensor-product spline weights, by fine and coarse grid point in lexicographic order."""
    factors = (
        _compute_axis_weights(axis, count, degree) for axis, count in zip(axes, point_counts, strict=True)
    )
    return functools.reduce(np.kron, factors)


def _compute_axis_weights(axis: np.ndarray, point_count: int, degree: int) -> np.ndarray:
    if point_count == len(axis):
        return np.eye(point_count)
    points = np.interp(np.linspace(0, len(axis) - 1, point_count), np.arange(len(axis)), axis)
    return make_interp_spline(axis, np.eye(len(axis)), degree)(points)
