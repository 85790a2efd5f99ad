"""`steady_state`: the long-run distribution of a network."""

from collections.abc import Iterable

from bnsim.dynamics.chain import build_chain
from bnsim.dynamics.distribution import BaseDistribution
from bnsim.dynamics.options import DEFAULT_TOLERANCE, Perturbation, SolverOptions, resolve_dynamics_options
from bnsim.dynamics.solvers import compute_steady_states
from bnsim.network.network import Network
from bnsim.rules.model_defaults import Initial
from bnsim.utils.parallel import Workers
from bnsim.utils.validation import RandomState, validate_node_names


def steady_state(
    network: Network,
    perturbation: Perturbation = None,
    update: str | None = None,
    method: str = "auto",
    *,
    initial: Initial = None,
    nodes: str | Iterable[str] | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    effort: float = 1.0,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> BaseDistribution:
    """Compute the long-run probability of each state of a network.

    Parameters
    ----------
    network : Network
        The model.
    perturbation : float, Flip or Restart, optional
        A flip probability p, `Flip(p)`, `Restart(r)`, or 0 for the time-averaged limit from `initial`,
        which has no effect otherwise. The default is the model's, or else 1e-3.
    update : str, optional
        "synchronous", "asynchronous" or "jump". The default is the model's, or else synchronous.
    method : {"auto", "exact", "sampled"}, default "auto"
        "auto" is exact if that takes seconds, or if sampling does not converge and memory suffices.
    initial : mapping of str to float, or "uniform", optional
        The probability that each of some nodes starts at 1. The other nodes have the model's initial
        distribution, or else a uniform one.
    nodes : str or iterable of str, optional
        Return the joint distribution of only these nodes. Only the nodes upstream of them are solved.
    tolerance : float, default 0.002
        When sampling, the maximum standard error of a node's probability.
    effort : float, default 1.0
        When sampling, a factor on the work limit for the trajectories to mix.
    random_state : int or numpy.random.Generator, optional
        The seed of the sampler.
    n_jobs : int, optional
        The number of threads; all cores by default. It does not affect the result.
    progress : bool, default True
        Show a progress bar on a terminal or in a notebook, after one second.

    Returns
    -------
    BaseDistribution
        A `Distribution` if exact, and a `SampledDistribution` if sampled.

    Raises
    ------
    ModelError
        If an argument is invalid.
    TooLargeError
        If the computation exceeds the free memory, or an exact one has over 30 free nodes.
    ConvergenceError
        If the solver or the sampler does not reach its tolerance.

    Examples
    --------
    >>> import bnsim
    >>> network = bnsim.Network.from_rules({"A": "1", "B": "A"})
    >>> steady = bnsim.steady_state(network, perturbation=0.5, update="asynchronous")
    >>> steady.marginals().round(3).to_dict()
    {'A': 0.75, 'B': 0.625}
    """
    observed_nodes = None if nodes is None else validate_node_names(nodes)
    dynamics = resolve_dynamics_options(network, update, perturbation, initial, is_long_run=True)
    chain = build_chain(network, dynamics, observed_nodes)
    chain.warn_if_initial_is_ignored(initial)
    options = SolverOptions(method, tolerance, effort, random_state)
    with Workers(n_jobs, progress) as workers:
        (distribution,) = compute_steady_states([chain], observed_nodes, options, workers)
    return distribution
