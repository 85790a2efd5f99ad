"""State elimination with an unbounded exponent, for chains on which floating point underflows.

Two metastable sets that are connected with probability 1e-400 still exchange mass, and one model may have
rates of both 1e308 and 1e-300. A number is stored as a complex value: the real part is a mantissa within
2^±200, and the imaginary part is an exponent of 2^400. As in `elimination`, there are no subtractions.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from bnsim.markov.components import FIRST, find_components
from bnsim.markov.graph import CsrGraph
from bnsim.utils.errors import TooLargeError
from bnsim.utils.jit import compile_inline, compile_kernel
from bnsim.utils.parallel import CANCELLED, DONE, Workers
from bnsim.utils.validation import require_memory

_MAX_OPERATIONS = 3e10

_RADIX_BITS = 400
_RADIX, _MAX_MANTISSA = 2.0**_RADIX_BITS, 2.0 ** (_RADIX_BITS // 2)
_INFINITESIMAL_EXPONENT = -(2.0**40)
"""A killing rate of 0 is replaced by one so small that it affects only closed components."""


def compute_occupancy(
    rates: sparse.csr_array, inflow: np.ndarray, killing_rate: float, counts_jumps: bool, workers: Workers
) -> np.ndarray:
    """Return the occupancy times: `inflow` times the inverse of (`killing_rate` I - Q).

    With no killing, a closed component gets its limiting distribution. A time above 1e308 is infinite.
    With `counts_jumps`, each row of `rates`, its diagonal included, is first scaled to sum to 1.
    """
    order = _compute_elimination_order(rates, workers)
    graph = CsrGraph.from_matrix(
        sparse.vstack([rates[order][:, order], sparse.csr_array(inflow[None, order])])
    )
    occupancy = np.zeros(len(order) + 1, complex)
    arguments = graph, killing_rate, counts_jumps, occupancy
    workers.run_interruptibly("Solving", _eliminate_rows, graph.size, graph.size**2, *arguments)
    exponents = occupancy.imag[:-1]
    exponents[exponents > -_INFINITESIMAL_EXPONENT / 2] += _INFINITESIMAL_EXPONENT
    result = np.empty(len(order))
    with np.errstate(over="ignore"):
        result[order] = np.ldexp(occupancy.real[:-1], _RADIX_BITS * exponents.clip(-4, 4).astype(np.int32))
    return result


def _compute_elimination_order(rates: sparse.csr_array, workers: Workers) -> np.ndarray:
    """Order the states by component, and within each by reverse Cuthill-McKee, which bounds the fill-in."""
    components = find_components(CsrGraph.from_matrix(rates), workers)
    labels = np.cumsum(components.flags & FIRST, dtype=np.int64)[components.position]
    sources, targets = rates.nonzero()
    is_internal = labels[sources] == labels[targets]
    adjacency = sparse.csr_array(
        (np.ones(is_internal.sum()), (sources[is_internal], targets[is_internal])), rates.shape
    )
    adjacency = adjacency + adjacency.T + sparse.eye_array(len(labels), format="csr")
    order = csgraph.reverse_cuthill_mckee(adjacency, symmetric_mode=True)
    order = order[np.argsort(labels[order], kind="stable")]
    adjacency = adjacency[order][:, order]
    bandwidths = np.arange(len(order)) - np.minimum.reduceat(adjacency.indices, adjacency.indptr[:-1])
    description = (
        f"solving a component of {np.bincount(labels).max():,} states whose probabilities underflow 1e-308"
    )
    if (operation_count := np.square(bandwidths, dtype=float).sum()) > _MAX_OPERATIONS:
        raise TooLargeError(
            f"{description} needs {operation_count:.0e} operations; the limit is {_MAX_OPERATIONS:.0e}"
        )
    require_memory(100 * int(bandwidths.sum() + rates.nnz), description)
    return order


@compile_inline
def _make_extended(mantissa: float, exponent: float) -> complex:
    """Return the normalized representation of `mantissa * _RADIX**exponent`, for a finite `mantissa` >= 0."""
    while mantissa > _MAX_MANTISSA:
        mantissa, exponent = mantissa / _RADIX, exponent + 1
    while 0 < mantissa < 1 / _MAX_MANTISSA:
        mantissa, exponent = mantissa * _RADIX, exponent - 1
    return complex(mantissa, exponent)


@compile_inline
def _multiply_extended(left: complex, right: complex) -> complex:
    return _make_extended(left.real * right.real, left.imag + right.imag)


@compile_inline
def _divide_extended(left: complex, right: complex) -> complex:
    return _make_extended(left.real / right.real, left.imag - right.imag)


@compile_inline
def _add_extended(left: complex, right: complex) -> complex:
    if not left.real or (right.real and right.imag > left.imag):
        left, right = right, left
    exponent_gap = left.imag - right.imag
    return _make_extended(
        left.real + right.real * (1.0 if exponent_gap == 0 else 1 / _RADIX if exponent_gap == 1 else 0.0),
        left.imag,
    )


@compile_kernel
def _eliminate_rows(
    graph: CsrGraph, killing_rate: float, counts_jumps: bool, occupancy: np.ndarray, signal: np.ndarray
) -> None:
    """Eliminate one row at a time, and substitute back into `occupancy`, which has shape (graph.size,).

    The last vertex is the cemetery state: its row is the inflow, and killing leads to it. For each row,
    `lower` lists its rates to earlier states, and `upper` the distribution of the first later state visited.
    """
    cemetery = graph.size - 1
    killing = _make_extended(killing_rate, 0.0) if killing_rate else complex(1.0, _INFINITESIMAL_EXPONENT)
    row, exit_rates = np.zeros(graph.size, np.complex128), np.empty(graph.size, np.complex128)
    lower, upper = [(0, 0j) for _ in range(0)], [(0, 0j) for _ in range(0)]
    lower_starts, upper_starts = np.zeros(graph.size + 1, np.int64), np.zeros(graph.size + 1, np.int64)
    for state in range(graph.size):
        entries = range(graph.row_starts[state], graph.row_starts[state + 1])
        total_rate, first_column, later_columns = 0j, state, [cemetery]
        for entry in entries:
            total_rate = _add_extended(total_rate, _make_extended(graph.rates[entry], 0.0))
        for entry in entries:
            column, rate = int(np.int64(graph.targets[entry])), _make_extended(graph.rates[entry], 0.0)
            if rate.real:
                row[column] = (
                    _divide_extended(rate, total_rate) if counts_jumps and state < cemetery else rate
                )
                first_column = min(first_column, column)
                if column > state:
                    later_columns.append(column)
        row[cemetery] = killing
        for pivot in range(first_column, state):
            rate, row[pivot] = row[pivot], 0j
            if rate.real:
                lower.append((pivot, rate))
                for entry in range(upper_starts[pivot], upper_starts[pivot + 1]):
                    column, probability = upper[entry]
                    if column > state and not row[column].real:
                        later_columns.append(column)
                    row[column] = _add_extended(row[column], _multiply_extended(rate, probability))
        exit_rates[state] = 0j
        for column in later_columns:
            exit_rates[state] = _add_extended(exit_rates[state], row[column])
        for column in later_columns:
            upper.append((column, _divide_extended(row[column], exit_rates[state])))
            row[column] = 0j
        row[state], lower_starts[state + 1], upper_starts[state + 1] = 0j, len(lower), len(upper)
        signal[DONE] = state
        if signal[CANCELLED]:
            return
    for state in range(cemetery, -1, -1):
        occupancy[state] = _divide_extended(occupancy[state], exit_rates[state]) if state < cemetery else 1.0
        for entry in range(lower_starts[state], lower_starts[state + 1]):
            pivot, rate = lower[entry]
            occupancy[pivot] = _add_extended(occupancy[pivot], _multiply_extended(occupancy[state], rate))
