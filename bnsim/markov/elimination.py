"""Direct solution of an irreducible chain by state elimination (Grassmann, Taksar and Heyman 1985).

The algorithm has no subtractions, so even the smallest probability has a relative error of a few roundings.
"""

import numpy as np
lazy from scipy import sparse

from bnsim.utils.errors import ConvergenceError
from bnsim.utils.jit import compile_loop, compile_reduction

_MAX_DENSE_SIZE = 6000
"""The maximum number of states that sparse elimination may pass on to dense elimination."""

_PANEL_SIZE = 32
_MAX_WEIGHT = 1e150
_MIN_RELATIVE_FLUX = 1e-280


class UnderflowError(ConvergenceError):
    """Probabilities left the floating-point range; `extended_range` can solve such a chain."""

    def __init__(self) -> None:
        super().__init__(
            "floating-point underflow: parts of the chain are connected only by probabilities below about "
            f"{_MIN_RELATIVE_FLUX:.0e}"
        )


@compile_reduction
def eliminate_states(rates: np.ndarray, exit_rates: np.ndarray, start: int, stop: int) -> None:
    """Eliminate the states `start:stop` within the block `rates[start:stop, start:stop]`.

    On entry, `exit_rates[k]` is the total rate from k to the states from `stop` on; on return, to all states
    after k. `rates[k, k + 1 : stop]` becomes the distribution of the first later state visited from k.
    """
    for k in range(start, stop):
        pivot_row = rates[k, k + 1 : stop]
        total = exit_rates[k]
        for j in range(len(pivot_row)):
            total += pivot_row[j]
        escape_probability = exit_rates[k] / total if total else 0.0
        exit_rates[k] = total
        for j in range(len(pivot_row) if total else 0):
            pivot_row[j] /= total
        for i in range(k + 1, stop):
            rate = rates[i, k]
            if rate:
                exit_rates[i] += rate * escape_probability
                row = rates[i, k + 1 : stop]
                for j in range(len(pivot_row)):
                    row[j] += rate * pivot_row[j]


@compile_reduction
def substitute_backward(rates: np.ndarray, exit_rates: np.ndarray, weights: np.ndarray, size: int) -> None:
    """Write to `weights[:size]` the unnormalized stationary distribution, rescaling it to avoid overflow.

    `rates[:size, :size]` and `exit_rates[:size]` are the output of `eliminate_states`.
    """
    for k in range(size):
        weights[k] = 0.0  # Accumulates the inflow from later states until k is solved.
    for k in range(size - 1, -1, -1):
        if k == size - 1:
            weights[k] = 1.0
        elif weights[k] > _MAX_WEIGHT * exit_rates[k]:
            scale = exit_rates[k] / weights[k]
            for j in range(size):
                weights[j] *= scale
            weights[k] = 1.0
        else:
            weights[k] /= exit_rates[k]
        weight, row, inflow = weights[k], rates[k, :k], weights[:k]
        for j in range(k):
            inflow[j] += weight * row[j]


@compile_loop
def has_underflow(weights: np.ndarray, exit_rates: np.ndarray, total_weight: float) -> bool:
    """Return whether underflow may have changed the stationary `weights` of `len(exit_rates)` states.

    The flux between any two parts of a chain is at least the smallest product of a state's probability and
    its exit rate at elimination. Entries that underflowed are harmless if they carry far less than that.
    """
    max_exit_rate = 1.0
    for exit_rate in exit_rates:
        max_exit_rate = max(max_exit_rate, exit_rate)
    for state in range(len(exit_rates)):
        if not weights[state] / total_weight * exit_rates[state] > _MIN_RELATIVE_FLUX * max_exit_rate:
            return True
    return False


def solve_dense(rates: np.ndarray) -> np.ndarray:
    """Return the stationary distribution of the C-contiguous matrix `rates`, or raise UnderflowError.

    `rates` is overwritten, and its diagonal is ignored.
    """
    size = len(rates)
    exit_rates, weights = np.zeros(size), np.empty(size)
    _eliminate_recursively(rates, exit_rates, 0, size)
    substitute_backward(rates, exit_rates, weights, size)
    return _normalize_weights(weights, weights[:-1], exit_rates[:-1])


def _eliminate_recursively(rates: np.ndarray, exit_rates: np.ndarray, start: int, stop: int) -> None:
    """Run `eliminate_states` by recursive bisection, so that nearly all the work is in matrix products."""
    if stop - start <= 4 * _PANEL_SIZE:
        eliminate_states(rates, exit_rates, start, stop)
        return
    middle = (start + stop) // 2
    leading, trailing = slice(start, middle), slice(middle, stop)
    outgoing = np.column_stack([rates[leading, trailing], exit_rates[leading]])
    exit_rates[leading] = outgoing.sum(axis=1)
    _eliminate_recursively(rates, exit_rates, start, middle)
    _solve_triangular(rates[leading, leading], outgoing, exit_rates[leading])
    incoming = np.ascontiguousarray(rates[trailing, leading].T)
    _solve_triangular(rates[leading, leading].T, incoming, np.ones(middle - start))
    rates[leading, trailing], rates[trailing, leading] = outgoing[:, :-1], incoming.T
    schur_update = incoming.T @ outgoing
    rates[trailing, trailing] += schur_update[:, :-1]
    exit_rates[trailing] += schur_update[:, -1]
    _eliminate_recursively(rates, exit_rates, middle, stop)


def _solve_triangular(lower: np.ndarray, rows: np.ndarray, pivots: np.ndarray) -> None:
    """For k in order, set `rows[k] = (rows[k] + lower[k, :k] @ rows[:k]) / pivots[k]`."""
    if len(rows) <= _PANEL_SIZE:
        _solve_triangular_panel(np.ascontiguousarray(lower), rows, pivots)
        return
    half = len(rows) // 2
    _solve_triangular(lower[:half, :half], rows[:half], pivots[:half])
    rows[half:] += lower[half:, :half] @ rows[:half]
    _solve_triangular(lower[half:, half:], rows[half:], pivots[half:])


@compile_reduction
def _solve_triangular_panel(lower: np.ndarray, rows: np.ndarray, pivots: np.ndarray) -> None:
    """Run `_solve_triangular` on shapes (n, n), (n, m) and (n,). A row whose pivot is 0 is not divided."""
    for k in range(len(rows)):
        row = rows[k]
        for i in range(k):
            rate, solved_row = lower[k, i], rows[i]
            for j in range(len(row)):
                row[j] += rate * solved_row[j]
        pivot = pivots[k]
        if pivot:
            for j in range(len(row)):
                row[j] /= pivot


def solve_sparse(rates: sparse.csr_array, work_limit: float) -> np.ndarray | None:
    """Return the stationary distribution of the sparse matrix `rates`, or raise UnderflowError.

    Each round eliminates an independent set of low-degree states with one sparse product. Returns None if
    over `_MAX_DENSE_SIZE` states remain after the rounds have processed `work_limit` entries in total.
    """
    rounds = []
    generator = np.random.default_rng(0)
    while (size := rates.shape[0]) > _MAX_DENSE_SIZE or (size > 500 and rates.nnz < size**2 / 50):
        rates = sparse.triu(rates, 1, "csr") + sparse.tril(rates, -1, "csr")
        exit_rates = rates.sum(axis=1)
        is_selected = _select_independent_set(rates, generator) & (exit_rates > 1 / _MAX_WEIGHT)
        work_limit -= rates.nnz + size
        if work_limit < 0 or not is_selected.any():
            break
        eliminated, retained = np.flatnonzero(is_selected), np.flatnonzero(~is_selected)
        retained_rows = rates[retained]
        multipliers = retained_rows[:, eliminated] @ sparse.diags_array(1 / exit_rates[eliminated])
        rounds.append((eliminated, retained, multipliers, exit_rates[eliminated]))
        rates = retained_rows[:, retained] + multipliers @ rates[eliminated][:, retained]
    if size > _MAX_DENSE_SIZE:
        return None
    distribution = solve_dense(rates.toarray(order="C"))
    for eliminated, retained, multipliers, exit_rates in reversed(rounds):
        weights = np.empty(len(eliminated) + len(retained))
        weights[retained], weights[eliminated] = distribution, distribution @ multipliers
        distribution = _normalize_weights(weights, weights[eliminated], exit_rates)
    return distribution


def _select_independent_set(rates: sparse.csr_array, generator: np.random.Generator) -> np.ndarray:
    """Return a mask of the states whose degree is at most the median, and lower than each neighbor's."""
    adjacency = (rates + rates.T).tocsr()
    degrees = np.diff(adjacency.indptr)
    priorities = degrees + generator.random(len(degrees))
    min_neighbor_priorities = np.minimum.reduceat(
        np.append(priorities[adjacency.indices], np.inf), adjacency.indptr[:-1]
    )
    return (priorities < min_neighbor_priorities) & (degrees <= np.median(degrees))


def _normalize_weights(
    weights: np.ndarray, eliminated_weights: np.ndarray, exit_rates: np.ndarray
) -> np.ndarray:
    total = weights.sum()
    if has_underflow(eliminated_weights, exit_rates, total):
        raise UnderflowError
    return weights / total
