"""The limiting distribution of a chain, from its transition matrix."""

import contextlib

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from bnsim.markov.elimination import UnderflowError, solve_dense
from bnsim.markov.graph import CsrGraph
from bnsim.markov.occupancy import OccupancySolver
from bnsim.utils.errors import ModelError, format_names
from bnsim.utils.names import match_names
from bnsim.utils.parallel import Workers
from bnsim.utils.validation import PROBABILITY_ROUNDOFF, require_memory, validate_distribution

type Matrix = ArrayLike | pd.DataFrame | sparse.sparray | sparse.spmatrix


def stationary(matrix: Matrix, initial: ArrayLike | None = None, progress: bool = True) -> np.ndarray:
    """Compute the limiting distribution of a Markov chain: the time average of `initial @ matrix**t`.

    Parameters
    ----------
    matrix : array_like, sparse matrix or pandas.DataFrame of shape (n_states, n_states)
        Transition probabilities, with rows that sum to 1. The chain may be periodic, reducible or nearly
        decomposable. A DataFrame's columns are matched to its rows by name.
    initial : array_like or pandas.Series of shape (n_states,), optional
        The distribution at time 0; uniform by default. It affects the result only if there are several
        recurrent classes. A Series is matched to a DataFrame's rows by name.
    progress : bool, default True
        Whether to show a progress bar during a long solve.

    Returns
    -------
    numpy.ndarray of shape (n_states,)
        The probability of each state, in the order of the rows of `matrix`.

    Raises
    ------
    ModelError
        If `matrix` is not stochastic, `initial` is not a distribution, or their state names differ.
    TooLargeError
        If the solve would exceed the free memory or the operation limit.
    ConvergenceError
        If the chain is too large to eliminate and iteration does not converge.

    Examples
    --------
    >>> import bnsim
    >>> bnsim.stationary([[0.9, 0.1], [0.5, 0.5]]).round(4)
    array([0.8333, 0.1667])

    With two absorbing states, the result depends on `initial`:

    >>> bnsim.stationary([[1, 0, 0], [0.1, 0.6, 0.3], [0, 0, 1]], initial=[0, 1, 0]).round(4)
    array([0.25, 0.  , 0.75])
    """
    rates = _validate_matrix(matrix)
    size = rates.shape[0]
    distribution = (
        np.full(size, 1 / size) if initial is None else validate_distribution(initial, "initial", size).copy()
    )
    if isinstance(matrix, pd.DataFrame):
        if (order := _match_states(matrix.index, matrix.columns, "columns")) is not None:
            rates = rates[:, order]
        if isinstance(initial, pd.Series):
            states = matrix.columns if order is None and _is_default_index(matrix.index) else matrix.index
            order = _match_states(states, initial.index, "entries of initial")
            distribution = distribution if order is None else distribution[order]
    if isinstance(rates, np.ndarray):
        if _is_irreducible(rates > 0):
            require_memory(2 * rates.nbytes, f"a dense chain of {size:,} states")
            with contextlib.suppress(UnderflowError):  # OccupancySolver falls back on extended range.
                return solve_dense(rates.copy())
        rates = sparse.csr_array(rates)
    with Workers(progress=progress) as workers:
        # A chain with equal rates still mixes slowly if its diameter is large, so assume the worst case.
        solver = OccupancySolver(CsrGraph.from_matrix(rates), has_comparable_rates=False, workers=workers)
        solver.compute_limit(distribution)
    return distribution


def _is_default_index(labels: pd.Index) -> bool:
    return labels.equals(pd.RangeIndex(len(labels)))


def _match_states(states: pd.Index, labels: pd.Index, description: str) -> list[int] | None:
    """Return the index in `labels` of each state, or None if their positions already correspond."""
    if states.equals(labels):
        return None
    matches = match_names(states, labels)
    if sorted(matches) == [[index] for index in range(len(labels))]:
        return [index for (index,) in matches]
    if _is_default_index(states) or _is_default_index(labels):
        return None
    raise ModelError(
        f"the rows of the transition matrix ({format_names(states)}) and the {description} "
        f"({format_names(labels)}) must name the same states, once each; use to_numpy() to match them by "
        "position"
    )


def _validate_matrix(matrix: Matrix) -> np.ndarray | sparse.csr_array:
    """Return a stochastic matrix of floats, with entries that are negative by round-off set to 0."""
    try:
        rates = (
            sparse.csr_array(matrix, dtype=float) if sparse.issparse(matrix) else np.asarray(matrix, float)
        )
    except (TypeError, ValueError) as error:
        raise ModelError(f"a transition matrix must contain only numbers: {error}") from None
    if rates.ndim != 2 or rates.shape[0] != rates.shape[1] or not rates.shape[0]:
        raise ModelError(f"a transition matrix must be square and not empty, but has shape {rates.shape}")
    if not (minimum := rates.min()) >= -PROBABILITY_ROUNDOFF:
        raise ModelError(
            f"a transition matrix cannot have negative or missing entries, but has {minimum:.3g}"
        )
    row_sums = rates.sum(axis=1)
    if abs(row_sums[row := np.argmax(np.abs(row_sums - 1))] - 1) > PROBABILITY_ROUNDOFF:
        hint = "; its columns do, so transpose it" if np.allclose(rates.sum(axis=0), 1) else ""
        raise ModelError(
            f"row {row} of the transition matrix row_sums to {row_sums[row]:.9g}, not to 1{hint}"
        )
    return rates * (rates > 0) if minimum < 0 else rates


def _is_irreducible(adjacency: np.ndarray) -> bool:
    """Return whether the first state reaches every state, and every state reaches it."""
    for edges in (adjacency, adjacency.T):
        reached = frontier = np.arange(len(edges)) == 0
        while frontier.any() and not reached.all():
            frontier = edges[frontier].any(axis=0) & ~reached
            reached = reached | frontier
        if not reached.all():
            return False
    return True
