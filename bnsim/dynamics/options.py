"""The options of an analysis, which each public entry point resolves once and passes to the inner code."""

from dataclasses import dataclass

from bnsim.network.network import Network
from bnsim.rules.model_defaults import Initial, InitialDistribution, resolve_initial_distribution
from bnsim.utils.errors import ModelError, require_valid_names
from bnsim.utils.validation import RandomState, validate_positive, validate_probability

UPDATES = ("synchronous", "asynchronous", "jump")
DEFAULT_FLIP = 1e-3
DEFAULT_TOLERANCE = 0.002


@dataclass(frozen=True)
class Flip:
    """A perturbation that flips each free node independently.

    In a synchronous step the rules apply only if no node flips.

    Parameters
    ----------
    p : float
        The probability that a node flips in a step, or its flip rate under asynchronous and jump update.

    Raises
    ------
    ModelError
        If `p` is not in [0, 1].

    Examples
    --------
    >>> import bnsim
    >>> print(bnsim.Flip(0.01))
    flips with p = 0.01
    """

    p: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", validate_probability(self.p, "the perturbation"))

    def __str__(self) -> str:
        return f"flips with p = {self.p:g}" if self.p else "no perturbation"


@dataclass(frozen=True)
class Restart:
    """A perturbation that moves the chain to a uniformly random state.

    Parameters
    ----------
    r : float
        The probability of a restart in a step, or the restart rate under asynchronous and jump update.

    Raises
    ------
    ModelError
        If `r` is not in [0, 1].

    Examples
    --------
    >>> import bnsim
    >>> print(bnsim.Restart(0.1))
    restarts with r = 0.1
    """

    r: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "r", validate_probability(self.r, "the restart probability"))

    def __str__(self) -> str:
        return f"restarts with r = {self.r:g}" if self.r else "no perturbation"


type Perturbation = Flip | Restart | float | None


@dataclass(frozen=True)
class DynamicsOptions:
    """Validated dynamics with all defaults applied. They hold for a network and for all its mutants."""

    update: str
    perturbation: Flip | Restart
    initial: InitialDistribution


def require_network(network: object) -> None:
    """Raise ModelError unless `network` is a Network."""
    if not isinstance(network, Network):
        raise ModelError(f"expected a Network, not a {type(network).__name__}; see bnsim.read and bnsim.load")


def resolve_dynamics_options(
    network: Network,
    update: str | None,
    perturbation: Perturbation,
    initial: Initial,
    *,
    is_long_run: bool = False,
) -> DynamicsOptions:
    """Validate the arguments of an entry point, and replace each None by the model's default.

    If the model has no default perturbation, a long-run analysis uses `DEFAULT_FLIP`, and any other uses 0.
    """
    require_network(network)
    defaults = network.defaults
    if update is None:
        update = defaults.update or "synchronous"
    require_valid_names([update], UPDATES, "update")
    if perturbation is None:
        perturbation = defaults.perturbation
    if perturbation is None:
        perturbation = DEFAULT_FLIP if is_long_run else 0.0
    if isinstance(perturbation, str) and perturbation in UPDATES:
        raise ModelError(f"{perturbation!r} is not a perturbation; write update={perturbation!r}")
    if not isinstance(perturbation, Flip | Restart):
        perturbation = Flip(perturbation)
    if update == "synchronous" and perturbation == Flip(1):
        raise ModelError("the perturbation must be below 1, or the rules would never apply")
    return DynamicsOptions(
        update, perturbation, resolve_initial_distribution(initial, network.nodes, defaults.initial)
    )


@dataclass(frozen=True)
class SolverOptions:
    """The choice of solver and the settings of the samplers; see `steady_state`."""

    method: str = "auto"
    tolerance: float = DEFAULT_TOLERANCE
    effort: float = 1.0
    random_state: RandomState = None

    def __post_init__(self) -> None:
        require_valid_names([self.method], ("auto", "exact", "sampled"), "method")
        validate_positive(self.tolerance, "tolerance")
        validate_positive(self.effort, "effort")
