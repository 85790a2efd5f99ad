"""The simulation settings and initial distribution that a model file may specify."""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from bnsim.rules.syntax import format_expression
from bnsim.utils.errors import ModelError, require_valid_names
from bnsim.utils.validation import validate_probability


class JointDistribution(NamedTuple):
    """A distribution over the states of `nodes`. A state that is not in `states` has probability 0."""

    nodes: tuple[str, ...]
    states: tuple[tuple[int, ...], ...]
    probabilities: tuple[float, ...]

    @classmethod
    def from_marginal(cls, node: str, probability: float) -> JointDistribution:
        """Build the distribution of one node that is 1 with `probability`."""
        return cls((node,), ((0,), (1,)), (1 - probability, probability))

    @property
    def marginals(self) -> dict[str, float]:
        """The probability that each node is 1."""
        columns = zip(self.nodes, zip(*self.states, strict=True), strict=True)
        return {node: sum(itertools.compress(self.probabilities, levels)) for node, levels in columns}

    @property
    def is_uniform(self) -> bool:
        """Whether all states of `nodes` have equal probability."""
        return (
            len(set(self.states)) == len(self.states) == 2 ** len(self.nodes)
            and len(set(self.probabilities)) == 1
        )


type InitialDistribution = tuple[JointDistribution, ...]
"""Independent distributions over disjoint sets of nodes. Every other node is uniform."""

type Initial = Mapping[str, float] | str | None
"""Each node's probability of starting at 1; "uniform"; or None for the model's default."""


def resolve_initial_distribution(
    initial: Initial, nodes: Collection[str], default: InitialDistribution
) -> InitialDistribution:
    """Resolve the `initial` argument. Nodes that a mapping omits retain their distribution in `default`."""
    if initial is None:
        return default
    if isinstance(initial, str) and initial == "uniform":
        return ()
    if isinstance(initial, str) or not hasattr(initial, "items"):
        raise ModelError(f"initial must be 'uniform' or map node names to probabilities, not {initial!r}")
    probabilities = dict(initial.items())
    require_valid_names(probabilities, nodes)
    factors = [
        JointDistribution.from_marginal(node, validate_probability(value, f"the initial value of {node}"))
        for node, value in probabilities.items()
    ]
    return (*factors, *marginalize_nodes(default, probabilities))


def marginalize_nodes(initial: InitialDistribution, nodes: Collection[str]) -> InitialDistribution:
    """Sum `nodes` out of `initial`. States that become equal are not merged."""
    factors = []
    for factor in initial:
        if retained_indices := [index for index, node in enumerate(factor.nodes) if node not in nodes]:
            retained_nodes = tuple(factor.nodes[index] for index in retained_indices)
            states = tuple(tuple(state[index] for index in retained_indices) for state in factor.states)
            factors.append(JointDistribution(retained_nodes, states, factor.probabilities))
    return tuple(factors)


@dataclass(frozen=True)
class ModelDefaults:
    """The settings that a model file specifies. They apply where a call omits the argument.

    Attributes
    ----------
    update : str or None
        The update mode. Here and below, None means that the file does not specify the setting.
    perturbation : float or None
        The flip probability.
    initial : tuple of JointDistribution
        The independent factors of the initial distribution. Nodes in no factor are uniform.
    until : float or None
        The time horizon of a simulation.
    time_step : float or None
        The interval between recorded time points.
    internal : frozenset of str
        The nodes that are hidden from plots and printed time courses.
    unused : tuple of str
        The statements of a MaBoSS .cfg file that bnsim does not interpret, retained for writing.
    """

    update: str | None = None
    perturbation: float | None = None
    initial: InitialDistribution = ()
    until: float | None = None
    time_step: float | None = None
    internal: frozenset[str] = frozenset()
    unused: tuple[str, ...] = ()

    def add_unused_parameters(self, values: Mapping[str, float]) -> Self:
        """Record the MaBoSS parameters that no rule reads, so that they are written back.

        Parameters
        ----------
        values : mapping of str to float
            The value of each parameter, by its name without `$`.

        Returns
        -------
        ModelDefaults
            A copy with an assignment for each parameter in `unused`.
        """
        statements = (f"${name} = {format_expression(value)}" for name, value in values.items())
        return replace(self, unused=(*statements, *self.unused))
