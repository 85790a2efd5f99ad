import math

import pytest

import bnsim
from bnsim.dynamics.exact import limits
from bnsim.dynamics.solvers import Cost, CostTier, solve_problem
from tests import networks


class StubSolver:
    """Returns the cost of its fallback, or raises `error`."""

    fallback_errors = (bnsim.ConvergenceError,)

    def __init__(self, method, tier, error=None, nanoseconds=math.inf):
        self.method, self.cost, self.error = method, Cost(tier, nanoseconds), error

    def estimate_cost(self, problem):
        return self.cost

    def solve(self, problem, workers, fallback_nanoseconds):
        if self.error:
            raise self.error(self.method)
        return fallback_nanoseconds


@pytest.mark.parametrize(
    ("exact_tier", "sampler_error", "method", "expected"),
    [
        (CostTier.ACCEPTABLE, None, "auto", ("exact", math.inf)),
        (CostTier.EXPENSIVE, None, "auto", ("sampled", 7)),
        (CostTier.EXPENSIVE, bnsim.ConvergenceError, "auto", ("exact", math.inf)),
        (CostTier.INFEASIBLE, None, "auto", ("sampled", math.inf)),
        (CostTier.ACCEPTABLE, None, "sampled", ("sampled", math.inf)),
        (CostTier.EXPENSIVE, None, "exact", ("exact", math.inf)),
    ],
)
def test_solvers_are_tried_by_cost_tier(exact_tier, sampler_error, method, expected):
    exact = StubSolver("exact", exact_tier, nanoseconds=7)
    sampler = StubSolver("sampled", CostTier.UNPREDICTABLE, sampler_error)
    assert solve_problem([exact, sampler], None, method, None) == expected


@pytest.mark.parametrize(
    ("exact_tier", "error", "method"),
    [
        (CostTier.INFEASIBLE, bnsim.ConvergenceError, "auto"),
        (CostTier.EXPENSIVE, bnsim.ConvergenceError, "sampled"),
        (CostTier.EXPENSIVE, bnsim.TooLargeError, "auto"),
    ],
)
def test_an_error_propagates_without_an_applicable_fallback(exact_tier, error, method):
    solvers = [StubSolver("exact", exact_tier), StubSolver("sampled", CostTier.UNPREDICTABLE, error)]
    with pytest.raises(error, match="sampled"):
        solve_problem(solvers, None, method, None)


def test_the_first_solver_reports_the_limit_if_none_is_feasible():
    solvers = [StubSolver(method, CostTier.INFEASIBLE, bnsim.TooLargeError) for method in ("exact", "other")]
    with pytest.raises(bnsim.TooLargeError, match="exact"):
        solve_problem(solvers, None, "auto", None)


def test_a_steady_state_that_does_not_mix_falls_back_on_the_exact_solver(monkeypatch):
    monkeypatch.setattr(limits, "is_fast", lambda _: False)
    assert bnsim.steady_state(bnsim.load("p53"), 0.05, tolerance=0.02, random_state=0).method == "sampled"
    network = networks.HARD_NETWORKS["asymmetric switch"]
    assert bnsim.steady_state(network, 1e-5, effort=0.001, random_state=0).method == "exact"


@pytest.mark.parametrize(
    ("analysis", "method"), [(bnsim.attractors, "sampled"), (bnsim.simulate, "symbolic")]
)
def test_a_method_of_another_analysis_is_rejected(analysis, method):
    with pytest.raises(bnsim.ModelError, match=f"unknown method '{method}'"):
        analysis(bnsim.load("p53"), method=method)
