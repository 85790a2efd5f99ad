"""Exact time courses, by iterating the one-step operator or by squaring its matrix.

Continuous time is uniformized (Jensen 1953): with Λ the largest exit rate, the chain takes a Poisson(Λt)
number of steps of P = I + Q/Λ. Squaring costs log(Λt) products, so it handles stiff rates and any horizon.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from bnsim.dynamics.chain import Chain
from bnsim.dynamics.exact.builders import build_initial_vector, build_transitions, compute_flip_inflow
from bnsim.dynamics.exact.limits import MAX_NODES
from bnsim.dynamics.exact.truth_tables import tabulate_conditions
from bnsim.dynamics.rate_scaling import compute_range_bits, list_rates, scale_rates
from bnsim.dynamics.time_grid import TimeGrid
from bnsim.markov.graph import Graph, allocate_edge_buffers, list_edges
from bnsim.rules.expression import Expression
from bnsim.utils.jit import compile_loop
from bnsim.utils.parallel import Workers
from bnsim.utils.simd import find_lowest_bit
from bnsim.utils.validation import require_memory

_MAX_DENSE_NODES = 13
_MAX_EXPONENT = 900
"""Transition probabilities below 2^-900 may underflow, which matters only over about that many steps."""

_INSTANTANEOUS_STEP_COUNT = 2**100
_SERIES_TERMS, _SERIES_MEAN = 12, Fraction(1, 8)
"""Truncating Poisson(1/8) after 12 terms loses less than 1e-19."""


class ExactTimeCourse:
    """The exact solver of one time course. `cost` is its estimated run time in nanoseconds, or infinite."""

    def __init__(self, chain: Chain, grid: TimeGrid) -> None:
        self.chain, self.grid, self.time_scale = chain, grid, Fraction(1)
        self.cost, self.uses_squaring = math.inf, False
        if len(chain.nodes) > MAX_NODES:
            return
        scaling = scale_rates(chain)
        time_scale = Fraction(2) ** -scaling.time_exponent
        # Narrowing a gap slows the fast transitions, so they must still be instantaneous between two rows.
        if not scaling.removed_gap_bits or (
            chain.update == "asynchronous"
            and Fraction(list_rates(scaling.chain)[-1]) * time_scale * min(grid.interval, grid.end)
            > _INSTANTANEOUS_STEP_COUNT
        ):
            self.chain, self.time_scale = scaling.chain, time_scale
        iteration_cost, squaring_cost = self._estimate_costs()
        self.cost, self.uses_squaring = min(iteration_cost, squaring_cost), squaring_cost < iteration_cost

    def _estimate_costs(self) -> tuple[float, float]:
        """Return the nanoseconds that iteration and squaring would take."""
        chain, node_count = self.chain, len(self.chain.nodes)
        size, step_count = float(chain.state_index.size), self.grid.duration
        if chain.is_synchronous:
            edge_count = 2.0 ** sum(not chain.network.rules[node].is_boolean for node in chain.nodes)
        else:
            edge_count = node_count
            max_exit_rate = _compute_exit_rate_bound(chain)
            if max_exit_rate == math.inf:
                return math.inf, math.inf
            if chain.update == "asynchronous":
                step_count *= Fraction(max_exit_rate) * self.time_scale
        step_bits = math.ceil(step_count).bit_length()
        if min(step_bits, compute_range_bits(chain)) > _MAX_EXPONENT:
            return math.inf, math.inf
        step_cost = 8000 + size * (5 + 2 * edge_count + node_count)
        iteration_cost = step_cost * (min(math.ceil(step_count), 2**100) + self.grid.row_count)
        product_cost = 10_000 + size**3 / 20
        squaring_cost = (size + self.grid.row_count) * (step_cost + size**2 / 4) + product_cost * (
            2 * step_bits + _SERIES_TERMS
        )
        return iteration_cost, squaring_cost if node_count <= _MAX_DENSE_NODES else math.inf

    def solve(self, conditions: Sequence[Expression], workers: Workers) -> np.ndarray:
        """Return the probability of each condition at each row, with shape (row_count, len(conditions))."""
        chain = self.chain
        operator = _StepOperator(chain, workers)
        evaluate = _build_evaluator(chain, [*conditions, True], workers)
        durations = self.grid.list_durations()
        if operator.uniform_rate is not None:
            durations = [duration * self.time_scale * operator.uniform_rate for duration in durations]
        solve = _solve_by_squaring if self.uses_squaring else _solve_by_iteration
        totals = solve(operator, build_initial_vector(chain), durations, evaluate, workers)
        return np.minimum(totals[:, :-1] / totals[:, -1:], 1.0)


def _compute_exit_rate_bound(chain: Chain) -> float:
    """Return an upper bound on the total rate out of any state."""
    return sum(chain.circuit.rates.max(axis=(1, 2)).tolist()) + chain.perturbation_rate


class _StepOperator:
    """One step of a chain in discrete time, or of its uniformization at `uniform_rate`."""

    def __init__(self, chain: Chain, workers: Workers) -> None:
        self.chain, self.workers, self.transitions = chain, workers, build_transitions(chain, workers)
        self.uniform_rate: Fraction | None = None
        self.transition_weights: np.ndarray | float
        self.self_loop_probabilities: np.ndarray | float
        if chain.is_synchronous:
            self.transition_weights = chain.rule_rate
            self.self_loop_probabilities = max(1 - chain.rule_rate - chain.perturbation_rate, 0.0) * (
                len(chain.nodes) < len(chain.network.free)
            )
            return
        exit_rates = self.transitions.compute_exit_rates() + chain.perturbation_rate
        if chain.update == "jump":
            self.self_loop_probabilities = 1.0 * (exit_rates == 0)
            self.transition_weights = 1 / (exit_rates + self.self_loop_probabilities)
        else:
            max_rate = float(exit_rates.max()) or 1.0
            self.uniform_rate = Fraction(max_rate)
            self.transition_weights, self.self_loop_probabilities = 1 / max_rate, 1 - exit_rates / max_rate

    def apply_step(self, distribution: np.ndarray) -> np.ndarray:
        """Return the distribution one step later."""
        chain, transitions = self.chain, self.transitions
        source, inflow = distribution * self.transition_weights, np.zeros(len(distribution))
        if chain.flip and chain.nodes:
            compute_flip_inflow(chain, self.workers, source, inflow)
        elif chain.restart:
            inflow[:] = chain.relative_perturbation_rate * source.mean()
        if chain.is_synchronous:
            transitions.scatter_to_states(transitions.sum_by_vertex(source), inflow)
        else:
            _add_inflow(transitions.graph, source, inflow, *allocate_edge_buffers(transitions.graph))
        inflow += distribution * self.self_loop_probabilities
        inflow /= inflow.sum()
        return inflow


type _Evaluator = Callable[[np.ndarray], np.ndarray]


def _build_evaluator(chain: Chain, conditions: Sequence[Expression], workers: Workers) -> _Evaluator:
    """Return a function from a distribution over the states to the probability of each condition."""
    tables = [
        tabulate_conditions(batch, chain.bits, chain.network.fixed, workers)
        for batch in itertools.batched(conditions, 32, strict=False)
    ]

    def evaluate_conditions(distribution: np.ndarray) -> np.ndarray:
        probabilities = np.zeros((len(tables), 32))
        for index, words in enumerate(tables):
            _sum_by_bit(words, distribution, probabilities[index])
        return probabilities.ravel()[: len(conditions)]

    return evaluate_conditions


def _solve_by_iteration(
    operator: _StepOperator,
    distribution: np.ndarray,
    step_means: list[Fraction],
    evaluate: _Evaluator,
    workers: Workers,
) -> np.ndarray:
    """Evaluate the conditions after each step, and average them over each row's number of steps."""
    is_discrete = operator.uniform_rate is None
    last_step = int(step_means[-1]) if is_discrete else _find_poisson_support(step_means[-1])[-1]
    recorded_steps = set(map(int, step_means)) if is_discrete else range(last_step + 1)
    require_memory(1000 * len(recorded_steps), f"an exact time course of {last_step:,} steps")
    records = {0: evaluate(distribution)}
    for step in range(1, last_step + 1):
        distribution = operator.apply_step(distribution)
        if step in recorded_steps:
            records[step] = evaluate(distribution)
        workers.report_progress("Solving", step / last_step)
    if is_discrete:
        return np.array([records[int(step)] for step in step_means])
    table, rows = np.array(list(records.values())), []
    for mean in step_means:
        support = _find_poisson_support(mean)
        rows.append(_compute_poisson_weights(mean, support) @ table[support.start : support.stop])
    return np.array(rows)


def _solve_by_squaring(
    operator: _StepOperator,
    distribution: np.ndarray,
    step_means: list[Fraction],
    evaluate: _Evaluator,
    workers: Workers,
) -> np.ndarray:
    """Multiply the distribution by the transition matrix of each interval between rows."""
    size = len(distribution)
    require_memory(48 * size**2, f"a transition matrix of {size:,} states")
    one_step = np.array([operator.apply_step(np.eye(1, size, state)[0]) for state in range(size)])

    @functools.cache
    def compute_matrix(step_mean: Fraction) -> np.ndarray:
        if operator.uniform_rate is None:
            return _compute_power(one_step, int(step_mean), workers)
        factor_count = 1 << int(step_mean / _SERIES_MEAN).bit_length()
        weights = _compute_poisson_weights(step_mean / factor_count, range(_SERIES_TERMS))
        factor = weights[-1] * np.eye(size)
        for weight in weights[-2::-1]:
            factor = factor @ one_step
            factor.flat[:: size + 1] += weight
        return _compute_power(factor, factor_count, workers)

    rows = [evaluate(distribution)]
    for earlier, later in itertools.pairwise(step_means):
        distribution = distribution @ compute_matrix(later - earlier)
        rows.append(evaluate(distribution))
    return np.array(rows)


def _compute_power(matrix: np.ndarray, exponent: int, workers: Workers) -> np.ndarray:
    """Raise a stochastic matrix to a power. Without renormalization each squaring doubles the error."""
    power = np.eye(len(matrix))
    for index, digit in enumerate(digits := f"{exponent:b}"):
        power = power @ power
        if digit == "1":
            power = power @ matrix
        power /= power.sum(axis=1, keepdims=True)
        workers.report_progress("Solving", index / len(digits))
    return power


def _find_poisson_support(mean: Fraction) -> range:
    """Return the counts outside which a Poisson distribution has less than 1e-17."""
    margin = 9 * math.sqrt(mean) + 20
    return range(max(int(mean - margin), 0), int(mean + margin))


def _compute_poisson_weights(mean: Fraction, support: range) -> np.ndarray:
    """Return the Poisson probabilities of the counts in `support`, normalized to sum to 1."""
    ratios = float(mean) / np.arange(support.start + 1, support.stop)
    weights = np.cumprod(np.append(1.0, ratios))
    return weights / weights.sum()


@compile_loop
def _add_inflow(
    graph: Graph, source: np.ndarray, inflow: np.ndarray, targets: np.ndarray, rates: np.ndarray
) -> None:
    """Add to `inflow` the flux along every edge out of `source`. Both have shape (graph.size,)."""
    for vertex in range(graph.size):
        if source[vertex]:
            for edge in range(list_edges(graph, vertex, targets, rates)[0]):
                inflow[targets[edge]] += source[vertex] * rates[edge]


@compile_loop
def _sum_by_bit(words: np.ndarray, distribution: np.ndarray, totals: np.ndarray) -> None:
    """Add to `totals[i]` the probability of the states whose entry of `words` has bit i set."""
    for state in range(len(distribution)):
        word = np.int64(words[state]) if distribution[state] else 0
        while word:
            totals[find_lowest_bit(word)] += distribution[state]
            word &= word - 1
