"""The definition of a network's Markov chain, which every solver and sampler works from."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from bnsim.dynamics.options import DynamicsOptions, Flip, Restart
from bnsim.dynamics.states import StateIndex
from bnsim.network.network import Network
from bnsim.rules.circuit import Circuit, compile_terms
from bnsim.rules.model_defaults import (
    Initial,
    InitialDistribution,
    marginalize_nodes,
)
from bnsim.rules.types import Term, TransitionRates
from bnsim.utils.errors import format_names


@dataclass(frozen=True)
class Chain:
    """A network with its dynamics.

    `nodes` are the free nodes that form a state, the most significant bit first. They may be only those
    upstream of the observed nodes, since these form a Markov chain.
    """

    network: Network
    update: str
    perturbation: Flip | Restart
    initial: InitialDistribution
    nodes: tuple[str, ...]
    rate_map: frozendict[float, float] = frozendict()
    """Replacements for the model's rates and the perturbation's; see `rate_scaling`."""

    @property
    def state_index(self) -> StateIndex:
        """The mapping between the states of `nodes` and their indices."""
        return StateIndex(self.nodes)

    @property
    def is_synchronous(self) -> bool:
        return self.update == "synchronous"

    @property
    def flip(self) -> float:
        return self._map_rate(self.perturbation.p) if isinstance(self.perturbation, Flip) else 0.0

    @property
    def restart(self) -> float:
        return self._map_rate(self.perturbation.r) if isinstance(self.perturbation, Restart) else 0.0

    def _map_rate(self, rate: float) -> float:
        return self.rate_map.get(rate, rate)

    @property
    def is_perturbed(self) -> bool:
        return bool(self.nodes) and bool(self.flip or self.restart)

    @property
    def rule_rate(self) -> float:
        """The probability q that the rules apply in a step; 1 in continuous time.

        A flip of any free node suspends the rules for that step, even if the node is not in `nodes`.
        """
        if not self.is_synchronous:
            return 1.0
        return max((1 - self.restart) * math.exp(len(self.network.free) * math.log1p(-self.flip)), 1e-200)

    @property
    def perturbation_rate(self) -> float:
        """The probability in a step, or the rate, of a perturbation of `nodes`."""
        if self.is_synchronous and self.flip:
            return -math.expm1(len(self.nodes) * math.log1p(-self.flip))
        return self.restart or len(self.nodes) * self.flip

    @property
    def relative_perturbation_rate(self) -> float:
        """`perturbation_rate` in units of `rule_rate`."""
        return self.perturbation_rate / self.rule_rate

    @cached_property
    def bits(self) -> tuple[str, ...]:
        """The nodes by their position in a state index, the least significant first."""
        return self.nodes[::-1]

    @cached_property
    def terms(self) -> list[list[Term]]:
        """The rule of each of `bits`."""
        terms = [self.network.build_terms(node, self.is_synchronous) for node in self.bits]
        if not self.rate_map:
            return terms
        return [
            [
                Term(condition, *(TransitionRates(*map(self._map_rate, rates)) for rates in branches))
                for condition, *branches in rule
            ]
            for rule in terms
        ]

    @cached_property
    def circuit(self) -> Circuit:
        return compile_terms(self.terms, self.bits, self.network.fixed)

    def warn_if_initial_is_ignored(self, initial: Initial) -> None:
        """Warn of an `initial` argument to a long-run analysis that the perturbation makes irrelevant."""
        if self.is_perturbed and initial is not None and not isinstance(initial, str):
            warnings.warn(
                f"with {self.perturbation} the long run does not depend on the initial values; fix those "
                "nodes instead, or set the perturbation to 0",
                stacklevel=3,
            )

    def describe(self, include_initial: bool = False) -> str:
        """Describe the dynamics. The initial distribution is always included if the chain is unperturbed."""
        clauses = [f"{self.update} update", str(self.perturbation)]
        inputs = [node for node in self.network.inputs if node in self.nodes]
        if self.is_perturbed and inputs:
            clauses[-1] += f", which also reach the inputs ({format_names(inputs, 4)})"
        if include_initial or not self.is_perturbed:
            clauses.append("from the given initial distribution" if self.initial else "from a uniform start")
        return ", ".join(clauses)

    __str__ = describe


def build_chain(
    network: Network, options: DynamicsOptions, observed_nodes: Iterable[str] | None = None
) -> Chain:
    """Build the chain of the free nodes that are upstream of `observed_nodes`; by default of all."""
    # In the jump chain every node's transitions count as time, so no subset of the nodes is Markovian.
    if observed_nodes is None or options.update == "jump":
        nodes = network.free
    else:
        nodes = network.upstream(observed_nodes)
    initial = marginalize_nodes(options.initial, set(network.nodes).difference(nodes))
    return Chain(network, options.update, options.perturbation, initial, nodes)
