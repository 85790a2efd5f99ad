"""Kernels for conjugate linear regression by the sweep operator.

Write a prior's covariance as R Rᵀ. Sweeping I + Rᵀ XᵀX R, bordered by the residuals of the prior mean, gives
the marginal likelihood and the posterior. Each SIMD lane processes one row of `variance_ratios`.

Shapes use H priors, V rows of variance ratios, C classes, P regressors, and S = C P + 1.
"""

from typing import NamedTuple

import numpy as np

from bnsim.utils.jit import compile_inline, compile_loop
from bnsim.utils.simd import broadcast_scalar, load_vector, store_vector

LANES = 8


class Regression(NamedTuple):
    """The data and priors of one gene. Covariances are in units of the residual variance."""

    grams: np.ndarray
    """(C, P + 1, P + 1): each class's Gram matrix of the regressors and, last, the response."""
    prior_means: np.ndarray
    """(H, C, P): the means of the coefficients."""
    prior_covariances: np.ndarray
    """(H, P, C, C): the covariances between classes. Coefficients of different regressors are independent."""
    variance_ratios: np.ndarray
    """(V, C): positive factors on each class's residual variance."""


class Solution(NamedTuple):
    """The output arrays, which must be initialized to zero."""

    log_determinants: np.ndarray
    """(H, V)."""
    sums_of_squares: np.ndarray
    """(H, V)."""
    means: np.ndarray
    """(H, V, C, P)."""
    covariance: np.ndarray
    """(C, P, C, P): the weighted sum over H and V."""


class Workspace(NamedTuple):
    """Scratch arrays. The last three are aligned, and contain vectors of `LANES` floats."""

    regressors: np.ndarray
    """(S,): the one regressor in which each column of R is nonzero."""
    loadings: np.ndarray
    """(S, C): the entries of each column of R, by class."""
    residual_products: np.ndarray
    """(C, P + 1): the products of the prior mean's residuals with each regressor and with themselves."""
    precisions: np.ndarray
    """C vectors: the reciprocals of the variance ratios."""
    matrix: np.ndarray
    """The packed lower triangle of the bordered matrix, of order at most S; see `_get_offset`."""
    column: np.ndarray
    """S + 1 vectors: the pivot column, and then minus the reciprocal of the pivot."""


@compile_loop
def solve_regressions(
    regression: Regression, weights: np.ndarray, with_moments: bool, workspace: Workspace, solution: Solution
) -> None:
    """Fill `solution` for each prior that has a nonzero entry in `weights` (H, V).

    Lanes beyond the last row of `variance_ratios` repeat that row, and their results are discarded.
    """
    ratios = regression.variance_ratios
    for prior in range(len(weights)):
        if not weights[prior].any():
            continue
        rank = _factorize_covariances(regression.prior_covariances[prior], workspace)
        _compute_residual_products(
            regression.grams, regression.prior_means[prior], workspace.residual_products
        )
        for first in range(0, len(ratios), LANES):
            lane_count = min(LANES, len(ratios) - first)
            for y in range(ratios.shape[1]):
                for lane in range(LANES):
                    workspace.precisions[y * LANES + lane] = 1 / ratios[first + min(lane, lane_count - 1), y]
            _fill_matrix(regression.grams, rank, workspace)
            _sweep_matrix(
                rank, with_moments, workspace, solution.log_determinants[prior, first : first + lane_count]
            )
            for row in range(first, first + lane_count):
                solution.sums_of_squares[prior, row] = workspace.matrix[_get_offset(rank, rank) + row - first]
            if with_moments:
                _add_moments(
                    regression.prior_means[prior],
                    weights[prior],
                    prior,
                    first,
                    lane_count,
                    rank,
                    workspace,
                    solution,
                )


@compile_inline
def _get_offset(i: int, j: int) -> int:
    """Return the index in `Workspace.matrix` of lane 0 of the symmetric entry (i, j)."""
    row = max(i, j)
    return (row * (row + 1) // 2 + min(i, j)) * LANES


@compile_loop
def _factorize_covariances(covariances: np.ndarray, workspace: Workspace) -> int:
    """Write the nonzero Cholesky columns of semidefinite `covariances` (P, C, C), and return their count."""
    rank, loadings = 0, workspace.loadings
    for regressor, covariance in enumerate(covariances):
        first = rank
        for y in range(len(covariance)):
            for z in range(len(covariance)):
                loadings[rank, z] = covariance[y, z]
                for earlier in range(first, rank):
                    loadings[rank, z] -= loadings[earlier, y] * loadings[earlier, z]
            pivot = loadings[rank, y]
            if pivot > 1e-12:
                for z in range(len(covariance)):
                    loadings[rank, z] /= np.sqrt(pivot)
                workspace.regressors[rank] = regressor
                rank += 1
    return rank


@compile_loop
def _compute_residual_products(grams: np.ndarray, prior_mean: np.ndarray, products: np.ndarray) -> None:
    """Write Xᵀr and then rᵀr to `products` (C, P + 1), for the residuals r of `prior_mean` (C, P)."""
    width = prior_mean.shape[1]
    for y in range(len(grams)):
        for i in range(width + 1):
            products[y, i] = grams[y, i, width]
            for j in range(width):
                products[y, i] -= grams[y, i, j] * prior_mean[y, j]
        for j in range(width):
            products[y, width] -= products[y, j] * prior_mean[y, j]


@compile_loop
def _fill_matrix(grams: np.ndarray, rank: int, workspace: Workspace) -> None:
    """Write I + Rᵀ XᵀX R to the first `rank` rows of the matrix, and Rᵀ Xᵀr and rᵀr to row `rank`.

    Each class's terms are weighted by its precision. The first four arrays of `workspace` must be filled.
    """
    regressors, loadings, residual_products, precisions, matrix, _ = workspace
    corner = broadcast_scalar(0.0)
    for i in range(rank):
        border = broadcast_scalar(0.0)
        for j in range(i + 1):
            entry = broadcast_scalar(1.0 * (i == j))
            for y in range(len(grams)):
                product = loadings[i, y] * loadings[j, y] * grams[y, regressors[i], regressors[j]]
                entry = entry + broadcast_scalar(product) * load_vector(precisions, y * LANES)
            store_vector(matrix, _get_offset(i, j), entry)
        for y in range(len(grams)):
            border = border + broadcast_scalar(
                loadings[i, y] * residual_products[y, regressors[i]]
            ) * load_vector(precisions, y * LANES)
        store_vector(matrix, _get_offset(rank, i), border)
    for y in range(len(grams)):
        corner = corner + broadcast_scalar(residual_products[y, -1]) * load_vector(precisions, y * LANES)
    store_vector(matrix, _get_offset(rank, rank), corner)


@compile_loop
def _sweep_matrix(rank: int, invert: bool, workspace: Workspace, log_determinants: np.ndarray) -> None:
    """Sweep the first `rank` pivots, and add their logs to `log_determinants` (one entry per active lane).

    Entry (rank, rank) becomes the penalized sum of squares. If `invert`, row `rank` becomes the solution,
    and the leading block becomes minus its inverse. The pivots are at least 1, so no pivoting is needed.
    """
    matrix, column, scale_offset = workspace.matrix, workspace.column, (rank + 1) * LANES
    for k in range(rank):
        for lane in range(LANES):
            column[scale_offset + lane] = -1 / matrix[_get_offset(k, k) + lane]
        for lane in range(len(log_determinants)):
            log_determinants[lane] += np.log(matrix[_get_offset(k, k) + lane])
        first, scale = 0 if invert else k + 1, load_vector(column, scale_offset)
        for i in range(first, rank + 1):
            store_vector(column, i * LANES, load_vector(matrix, _get_offset(i, k)))
        for i in range(first, rank + 1):
            factor, row = scale * load_vector(column, i * LANES), _get_offset(i, 0)
            for offset in range(first * LANES, (i + 1) * LANES, LANES):
                store_vector(
                    matrix,
                    row + offset,
                    load_vector(matrix, row + offset) + factor * load_vector(column, offset),
                )
        if invert:
            for i in range(rank + 1):
                store_vector(
                    matrix, _get_offset(i, k), broadcast_scalar(-1.0) * scale * load_vector(column, i * LANES)
                )
            store_vector(matrix, _get_offset(k, k), scale)


@compile_loop
def _add_moments(
    prior_mean: np.ndarray,
    weights: np.ndarray,
    prior: int,
    first: int,
    lane_count: int,
    rank: int,
    workspace: Workspace,
    solution: Solution,
) -> None:
    """Write the means of `lane_count` variance ratios from row `first`, and accumulate their covariances.

    `prior_mean` is (C, P) and `weights` is (V,). The matrix must have been swept with `invert`.
    """
    regressors = workspace.regressors
    loadings = workspace.loadings
    class_count = len(prior_mean)
    for lane in range(lane_count):
        mean = solution.means[prior, first + lane]
        for y in range(class_count):
            for j in range(prior_mean.shape[1]):
                mean[y, j] = prior_mean[y, j]
            for i in range(rank):
                mean[y, regressors[i]] += loadings[i, y] * workspace.matrix[_get_offset(rank, i) + lane]
    for i in range(rank):
        for j in range(rank):
            entry = 0.0
            for lane in range(lane_count):
                entry -= weights[first + lane] * workspace.matrix[_get_offset(i, j) + lane]
            for y in range(class_count):
                for z in range(class_count):
                    solution.covariance[y, regressors[i], z, regressors[j]] += (
                        loadings[i, y] * loadings[j, z] * entry
                    )
