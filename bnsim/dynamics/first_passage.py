"""`first_passage`: the probability and the mean time of first satisfying a condition."""

from dataclasses import dataclass

from bnsim.dynamics.chain import build_chain
from bnsim.dynamics.conditions import Condition, parse_condition
from bnsim.dynamics.options import Perturbation, resolve_dynamics_options
from bnsim.dynamics.solvers import FIRST_PASSAGE_SOLVERS, FirstPassageProblem, solve_problem
from bnsim.network.network import Network
from bnsim.rules.expression import list_node_names
from bnsim.rules.model_defaults import Initial
from bnsim.utils.parallel import Workers


@dataclass(frozen=True)
class Passage:
    """Statistics of the first time at which a condition is true, which is 0 if it is true initially.

    Time is in steps under synchronous and jump update, and in units of 1 / rate under asynchronous update.

    Attributes
    ----------
    probability : float
        The probability that the condition is ever true.
    mean_time : float
        The mean passage time; infinite unless `probability` is 1.
    mean_time_if_reached : float
        The mean over the trajectories that satisfy the condition; NaN if none does.
    at_start : float
        The probability that the condition is true at time 0, which is part of `probability`.
    description : str
        The method and the dynamics.
    """

    probability: float
    mean_time: float
    mean_time_if_reached: float
    at_start: float
    description: str


def first_passage(
    network: Network,
    condition: Condition,
    update: str | None = None,
    perturbation: Perturbation = None,
    *,
    initial: Initial = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Passage:
    """Compute the probability of ever satisfying a condition, and the mean time until then.

    The result is exact. Only the nodes upstream of the condition are solved.

    Parameters
    ----------
    network : Network
        The model.
    condition : str or mapping of str to int
        An expression such as "p65 & !IkB", or node values such as {"p65": 1, "IkB": 0}.
    update : str, optional
        "synchronous", "asynchronous" or "jump". The default is the model's, or else synchronous.
    perturbation : float, Flip or Restart, optional
        A flip probability p, `Flip(p)` or `Restart(r)`. The default is the model's, or else 0.
    initial : mapping of str to float, or "uniform", optional
        The probability that each of some nodes starts at 1. The other nodes have the model's initial
        distribution, or else a uniform one.
    n_jobs : int, optional
        The number of threads; all cores by default. It does not affect the result.
    progress : bool, default True
        Show a progress bar on a terminal or in a notebook, after one second.

    Returns
    -------
    Passage

    Raises
    ------
    ModelError
        If an argument is invalid.
    TooLargeError
        If the upstream nodes exceed the free memory or the limit of 30.
    ConvergenceError
        If the solver does not reach its tolerance.

    Examples
    --------
    >>> import bnsim
    >>> network = bnsim.Network.from_rules({"A": "1", "B": "A"})
    >>> passage = bnsim.first_passage(network, "B", initial={"A": 0, "B": 0})
    >>> passage.probability, round(passage.mean_time, 3)
    (1.0, 2.0)
    """
    dynamics = resolve_dynamics_options(network, update, perturbation, initial)
    expression = parse_condition(condition, network.nodes)
    problem = FirstPassageProblem(build_chain(network, dynamics, list_node_names(expression)), expression)
    with Workers(n_jobs, progress) as workers:
        method, statistics = solve_problem(FIRST_PASSAGE_SOLVERS, problem, "auto", workers)
    probability, mean_time, mean_time_if_reached, at_start = statistics.tolist()
    return Passage(probability, mean_time, mean_time_if_reached, at_start, f"{method}; {problem.chain}")
