"""The solvers of each analysis, and the policy that selects among them.

An analysis is a problem type and a table of solvers, in order of preference. A new algorithm is a class
that implements `Solver`, and an entry in a table. Algorithms are imported when they are first used.
"""

import contextlib
import enum
import math
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple, Protocol

import numpy as np

from bnsim.dynamics.attractor_table import AttractorTable
from bnsim.dynamics.chain import Chain
from bnsim.dynamics.distribution import BaseDistribution, Distribution
from bnsim.dynamics.exact import limits
from bnsim.dynamics.options import SolverOptions
from bnsim.dynamics.states import insert_fixed_nodes
from bnsim.dynamics.time_grid import TimeGrid
from bnsim.rules.expression import Expression
from bnsim.utils.errors import BnsimError, ConvergenceError, TooLargeError, require_valid_names
from bnsim.utils.parallel import Workers
from bnsim.utils.validation import RandomState
lazy from bnsim.dynamics.exact.attractors import enumerate_attractors
lazy from bnsim.dynamics.exact.first_passage import compute_passage_statistics
lazy from bnsim.dynamics.exact.long_run import compute_exact_distributions
lazy from bnsim.dynamics.exact.time_course import ExactTimeCourse
lazy from bnsim.dynamics.sampling.engine import EventLimitError
lazy from bnsim.dynamics.sampling.long_run import LongRunSampler
lazy from bnsim.dynamics.sampling.time_course import sample_time_course
lazy from bnsim.dynamics.symbolic.aeon import find_attractors


class CostTier(enum.IntEnum):
    """The order in which `method="auto"` tries solvers."""

    ACCEPTABLE = enum.auto()
    """Low enough that no other solver is worth trying first."""
    UNPREDICTABLE = enum.auto()
    """Known only by running the solver, which may give up."""
    EXPENSIVE = enum.auto()
    INFEASIBLE = enum.auto()


class Cost(NamedTuple):
    """A solver's estimate for a problem. `nanoseconds` is infinite if it has no model of its run time."""

    tier: CostTier
    nanoseconds: float = math.inf


class Solver[Problem, Result](Protocol):
    """One algorithm for one analysis."""

    method: str
    """The value of the `method` argument that selects this solver. Several solvers may have the same."""
    fallback_errors: tuple[type[BnsimError], ...] = ()
    """The errors of `solve` after which the next solver is tried."""

    def estimate_cost(self, problem: Problem) -> Cost:
        """Estimate the cost of `solve`, in a small fraction of its time."""

    def solve(self, problem: Problem, workers: Workers, fallback_nanoseconds: float, /) -> Result:
        """Solve `problem`, or give up once that proves slower than the next solver's estimate."""


class Solution[Result](NamedTuple):
    """A result, and the method of the solver that computed it."""

    method: str
    result: Result


def solve_problem[Problem, Result](
    solvers: Sequence[Solver[Problem, Result]], problem: Problem, method: str, workers: Workers
) -> Solution[Result]:
    """Try the feasible solvers of `method` by ascending cost tier, and within a tier in table order.

    The error of the last one propagates. If none is feasible, the first is run so that it reports the limit.
    """
    require_valid_names([method], ["auto", *dict.fromkeys(solver.method for solver in solvers)], "method")
    candidates = [solver for solver in solvers if method in ("auto", solver.method)]
    solver = candidates[0]
    if len(candidates) > 1:
        estimates = [(candidate.estimate_cost(problem), candidate) for candidate in candidates]
        (_, solver), *fallbacks = sorted(estimates, key=lambda estimate: estimate[0].tier)
        for fallback_cost, fallback in fallbacks:
            if fallback_cost.tier == CostTier.INFEASIBLE:
                break
            with contextlib.suppress(*solver.fallback_errors):
                return Solution(solver.method, solver.solve(problem, workers, fallback_cost.nanoseconds))
            solver = fallback
    return Solution(solver.method, solver.solve(problem, workers, math.inf))


def _estimate_enumeration_cost(chain: Chain) -> Cost:
    """Return the cost of visiting every state, for the analyses that always do so if it is feasible."""
    return Cost(CostTier.ACCEPTABLE if limits.is_feasible(chain) else CostTier.INFEASIBLE)


# Steady states


class SteadyStateProblem(NamedTuple):
    """The long-run distributions of `observed_nodes` (None for all) in chains that differ in parameters."""

    chains: Sequence[Chain]
    observed_nodes: Sequence[str] | None
    options: SolverOptions


class _ExactSteadyState(Solver[SteadyStateProblem, list[BaseDistribution]]):
    method = "exact"

    def estimate_cost(self, problem: SteadyStateProblem) -> Cost:
        chains = problem.chains
        if not limits.is_feasible(chains[0]):
            return Cost(CostTier.INFEASIBLE)
        return Cost(CostTier.ACCEPTABLE if limits.is_fast(chains[len(chains) // 2]) else CostTier.EXPENSIVE)

    def solve(self, problem: SteadyStateProblem, workers: Workers, _: float) -> list[BaseDistribution]:
        chains, observed_nodes = problem.chains, problem.observed_nodes
        nodes = chains[0].nodes if observed_nodes is None else observed_nodes
        fixed = chains[0].network.fixed if observed_nodes is None else {}
        vectors = compute_exact_distributions(chains, nodes, workers)
        return [
            Distribution._wrap_probabilities(vector, nodes, fixed, chain)
            for vector, chain in zip(vectors, chains, strict=True)
        ]


class _SampledSteadyState(Solver[SteadyStateProblem, list[BaseDistribution]]):
    method = "sampled"
    fallback_errors = (ConvergenceError,)

    def estimate_cost(self, problem: SteadyStateProblem) -> Cost:
        return Cost(CostTier.UNPREDICTABLE)

    def solve(self, problem: SteadyStateProblem, workers: Workers, _: float) -> list[BaseDistribution]:
        chains, observed_nodes, options = problem

        def sample_chain(chain: Chain) -> BaseDistribution:
            generator = np.random.default_rng(options.random_state)
            sample = LongRunSampler(chain, options.tolerance, options.effort, generator, workers).sample()
            return sample if observed_nodes is None else sample.marginal(observed_nodes)

        return list(map(sample_chain, chains))


STEADY_STATE_SOLVERS = (_ExactSteadyState(), _SampledSteadyState())


def compute_steady_states(
    chains: Sequence[Chain], observed_nodes: Sequence[str] | None, options: SolverOptions, workers: Workers
) -> list[BaseDistribution]:
    """Solve a `SteadyStateProblem` by `options.method`."""
    problem = SteadyStateProblem(chains, observed_nodes, options)
    return solve_problem(STEADY_STATE_SOLVERS, problem, options.method, workers).result


# Attractors. The problem is an unperturbed chain.


class _ExactAttractors(Solver[Chain, AttractorTable]):
    method = "exact"
    fallback_errors = (TooLargeError,)

    def estimate_cost(self, problem: Chain) -> Cost:
        return _estimate_enumeration_cost(problem)

    def solve(self, problem: Chain, workers: Workers, _: float) -> AttractorTable:
        return enumerate_attractors(problem, workers)


class _SymbolicAttractors(Solver[Chain, AttractorTable]):
    method = "symbolic"

    def estimate_cost(self, problem: Chain) -> Cost:
        return Cost(CostTier.INFEASIBLE if problem.is_synchronous else CostTier.UNPREDICTABLE)

    def solve(self, problem: Chain, workers: Workers, _: float) -> AttractorTable:
        return find_attractors(problem)


ATTRACTOR_SOLVERS = (_ExactAttractors(), _SymbolicAttractors())


# First passage. The result is the numeric fields of a `Passage`.


class FirstPassageProblem(NamedTuple):
    """The time until `condition` is first true."""

    chain: Chain
    condition: Expression


class _ExactFirstPassage(Solver[FirstPassageProblem, np.ndarray]):
    method = "exact"

    def estimate_cost(self, problem: FirstPassageProblem) -> Cost:
        return _estimate_enumeration_cost(problem.chain)

    def solve(self, problem: FirstPassageProblem, workers: Workers, _: float) -> np.ndarray:
        return compute_passage_statistics(problem.chain, problem.condition, workers)


FIRST_PASSAGE_SOLVERS = (_ExactFirstPassage(),)


# Time courses. The result has shape (grid.row_count, len(columns)).

_NEGLIGIBLE_NANOSECONDS = 1e8
"""An exact time course of at most this cost is preferred even where sampling is faster."""

_MAX_NANOSECONDS = 1e13
"""The cost limit of a time course: about three hours of one core."""

_TIME_COURSE_HINT = "lower until, fix the fastest nodes, or select fewer nodes"


class TimeCourseProblem(NamedTuple):
    """The probabilities of `nodes` and of `readouts`, which are keyed by column name, at each grid time."""

    chain: Chain
    grid: TimeGrid
    nodes: tuple[str, ...]
    readouts: dict[str, Expression]
    trajectory_count: int
    random_state: RandomState

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.nodes, *self.readouts)


class _ExactTimeCourse(Solver[TimeCourseProblem, np.ndarray]):
    method = "exact"

    def estimate_cost(self, problem: TimeCourseProblem) -> Cost:
        nanoseconds = ExactTimeCourse(problem.chain, problem.grid).cost
        if nanoseconds <= _NEGLIGIBLE_NANOSECONDS:
            return Cost(CostTier.ACCEPTABLE, nanoseconds)
        return Cost(
            CostTier.EXPENSIVE if nanoseconds <= _MAX_NANOSECONDS else CostTier.INFEASIBLE, nanoseconds
        )

    def solve(self, problem: TimeCourseProblem, workers: Workers, _: float) -> np.ndarray:
        course = ExactTimeCourse(problem.chain, problem.grid)
        if course.cost > _MAX_NANOSECONDS:
            raise TooLargeError(
                f"the exact time course of {len(problem.chain.nodes)} free nodes exceeds the run time "
                f"limit; {_TIME_COURSE_HINT}"
            )
        return course.solve([*problem.nodes, *problem.readouts.values()], workers)


class _SampledTimeCourse(Solver[TimeCourseProblem, np.ndarray]):
    method = "sampled"
    fallback_errors = (TooLargeError,)

    def estimate_cost(self, problem: TimeCourseProblem) -> Cost:
        return Cost(CostTier.UNPREDICTABLE)

    def solve(self, problem: TimeCourseProblem, workers: Workers, fallback_nanoseconds: float) -> np.ndarray:
        chain, grid, _, readouts, trajectory_count, random_state = problem
        max_cost = min(fallback_nanoseconds, _MAX_NANOSECONDS)
        try:
            fractions = sample_time_course(
                chain, list(readouts.values()), grid, trajectory_count, max_cost, random_state, workers
            )
        except EventLimitError as error:
            raise TooLargeError(
                f"the time course needs about {Decimal(error.event_count) * trajectory_count:.1e} events in "
                f"{Decimal(trajectory_count):.3g} trajectories, which exceeds the limit; {_TIME_COURSE_HINT}"
            ) from None
        return insert_fixed_nodes(fractions, (*chain.bits, *readouts), chain.network.fixed, problem.columns)


TIME_COURSE_SOLVERS = (_ExactTimeCourse(), _SampledTimeCourse())
