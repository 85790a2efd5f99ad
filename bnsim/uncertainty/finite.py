"""A finite uncertainty class, Π in Section 2 of Esfahani (2014)."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bnsim.dynamics.chain import build_chain
from bnsim.dynamics.distribution import BaseDistribution
from bnsim.dynamics.options import DEFAULT_TOLERANCE, Perturbation, SolverOptions, resolve_dynamics_options
from bnsim.dynamics.sampling.observations import SampledDistribution
from bnsim.dynamics.solvers import compute_steady_states
from bnsim.dynamics.states import StateIndex
from bnsim.network.network import Network
from bnsim.rules.model_defaults import Initial
from bnsim.uncertainty.members import Grid, build_theta_table
from bnsim.uncertainty.refinement import Refinement, refine_grid
from bnsim.utils.errors import ModelError, format_names
from bnsim.utils.parallel import Workers
from bnsim.utils.validation import (
    RandomState,
    require_memory,
    validate_distribution,
    validate_node_names,
    validate_probability,
)


class UncertaintyClass:
    """A finite set of distributions over the same bins, one of which may be the true one.

    Parameters
    ----------
    members : array-like of shape (member_count, bins), or list of BaseDistribution
        One probability vector in each row, or a list of steady states.
    nodes : iterable of str, optional
        The nodes whose states are the bins, the most significant bit first. For steady states the default
        is the nodes of the first; otherwise the bins are unnamed.
    parameters : DataFrame, optional
        The parameters, such as θ, that distinguish the members, with a row for each.

    Attributes
    ----------
    members : ndarray of shape (member_count, bins)
        The distributions; read-only. `len` of the class is `member_count`.
    nodes : tuple of str or None
        The nodes whose states are the bins.
    parameters : DataFrame
        A row for each member; it has no columns by default.

    Raises
    ------
    ModelError
        If a member is not a probability vector over the bins, or `parameters` has another number of rows.

    Examples
    --------
    >>> import bnsim
    >>> uncertainty_class = bnsim.UncertaintyClass([[0.5, 0.5], [0.25, 0.75]], nodes=["A"])
    >>> uncertainty_class.mean.tolist()
    [0.375, 0.625]
    >>> uncertainty_class.with_noise([0.125]).members.tolist()
    [[0.5, 0.5], [0.3125, 0.6875]]
    """

    def __init__(
        self,
        members: ArrayLike | Sequence[BaseDistribution],
        nodes: Iterable[str] | None = None,
        parameters: pd.DataFrame | None = None,
    ) -> None:
        self.nodes = None if nodes is None else validate_node_names(nodes)
        if (
            isinstance(members, list | tuple)
            and members
            and all(isinstance(member, BaseDistribution) for member in members)
        ):
            self.nodes = self.nodes or members[0].nodes
            members = [member.marginal(self.nodes).probabilities for member in members]
        bin_count = None if self.nodes is None else StateIndex(self.nodes).size
        self.members = np.array(validate_distribution(members, "the members", bin_count, ndim=2))
        self.members.flags.writeable = False
        self.parameters = pd.DataFrame(index=range(len(self))) if parameters is None else parameters
        if len(self.parameters) != len(self):
            raise ModelError(f"there are {len(self)} members, but {len(self.parameters)} rows of parameters")

    @classmethod
    def from_network(
        cls,
        network: Network,
        grid: Grid | None = None,
        perturbation: Perturbation = None,
        nodes: Iterable[str] | None = None,
        *,
        samples: int | ArrayLike | None = None,
        deterministic: bool = False,
        update: str | None = None,
        initial: Initial = None,
        method: str = "auto",
        tolerance: float = DEFAULT_TOLERANCE,
        effort: float = 1.0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> Self:
        """Build the class of a network's steady states over values θ of its open cells.

        Pass at most one of `grid`, `samples` and `deterministic`.

        Parameters
        ----------
        network : Network
            The network whose open cells vary.
        grid : iterable of float, or mapping of str to iterable of float, optional
            The values of every θ, by default 0, 0.5 and 1, or the values of the named θ only.
            Each combination is a member.
        perturbation : float, Flip or Restart, optional
            As in `steady_state`.
        nodes : iterable of str, optional
            The observed nodes; by default all free nodes.
        samples : int, DataFrame or array-like of shape (member_count, open_cell_count), optional
            The number of members to draw with each θ uniform on [0, 1], or a table with their θ in rows.
        deterministic : bool, default False
            Use every assignment of 0 and 1 to θ that satisfies the model's declared regulations.
        update : str, optional
            "synchronous", "asynchronous" or "jump", as in `steady_state`.
        initial : str or mapping, optional
            The initial distribution, as in `steady_state`.
        method : str, default "auto"
            "exact", "sampled" or "auto". A sampled member is smoothed, so that no state has probability 0.
        tolerance : float, default 0.002
            When sampling, the maximum standard error of a node's probability.
        effort : float, default 1.0
            When sampling, scales the budget after which ConvergenceError is raised.
        random_state : int, numpy.random.Generator or None, default None
            The seed or generator for `samples` and for the sampler.
        n_jobs : int, optional
            The number of threads; all cores by default. It does not affect the result.
        progress : bool, default True
            Whether to show a progress bar.

        Returns
        -------
        UncertaintyClass
            The steady states, with their θ in `parameters`.

        Raises
        ------
        ModelError
            If an argument is invalid, or selects no members.
        TooLargeError
            If there are more than 200,000 members, or they do not fit in memory.
        ConvergenceError
            If a steady state does not converge.

        Examples
        --------
        >>> import bnsim
        >>> network = bnsim.load("p53_pathways")
        >>> bnsim.UncertaintyClass.from_network(network, grid=[0, 1], nodes=["p53", "ATM"])
        <UncertaintyClass: 32 members over p53, ATM>
        """
        dynamics = resolve_dynamics_options(network, update, perturbation, initial, is_long_run=True)
        requested_nodes = None if nodes is None else validate_node_names(nodes)
        chain = build_chain(network, dynamics, requested_nodes)
        observed = network.free if requested_nodes is None else requested_nodes
        thetas = build_theta_table(network, grid, samples, deterministic, np.random.default_rng(random_state))
        require_memory(
            16 * len(thetas) * StateIndex(observed).size,
            f"a class of {len(thetas):,} members over {len(observed)} nodes",
            "name the observed ones with nodes=",
        )
        # Members that differ only in cells that are not upstream of the observed nodes are solved once.
        upstream_cells = {name for node in chain.nodes for name in network.rules[node].parameters}
        columns = [name for name in thetas.columns if name in upstream_cells]
        unique_thetas, inverse = np.unique(thetas[columns].to_numpy(), axis=0, return_inverse=True)
        chains = [
            replace(chain, network=network.with_parameters(dict(zip(columns, row, strict=True))))
            for row in unique_thetas
        ]
        with Workers(n_jobs, progress) as workers:
            distributions = compute_steady_states(
                chains, observed, SolverOptions(method, tolerance, effort, random_state), workers
            )
        return cls(np.array(list(map(_smooth_if_sampled, distributions)))[inverse], observed, thetas)

    def __len__(self) -> int:
        return len(self.members)

    @property
    def bins(self) -> int:
        """The number of bins."""
        return self.members.shape[1]

    @cached_property
    def mean(self) -> np.ndarray:
        """The average member, π̄ in (2.6), of shape (bins,)."""
        return self.members.mean(axis=0)

    @cached_property
    def variance(self) -> float:
        """The sample variance of the members, summed over the bins (2.37); 0 for a single member."""
        return float(
            sum(np.square(member - self.mean).sum() for member in self.members) / max(len(self) - 1, 1)
        )

    @cached_property
    def squared_norm(self) -> float:
        """The squared Euclidean norm of `mean`."""
        return float(np.square(self.mean).sum())

    @cached_property
    def refinement(self) -> Refinement | None:
        """The members interpolated on a finer grid of θ; None unless `parameters` is a grid to refine."""
        return refine_grid(self.members, self.parameters)

    def marginal(self, nodes: str | Iterable[str]) -> Self:
        """Return the class of the members' joint distributions of a subset of the nodes.

        Parameters
        ----------
        nodes : str or iterable of str
            The nodes to keep, the most significant bit first.

        Returns
        -------
        UncertaintyClass
            A class over `nodes`, with the same `parameters`.

        Raises
        ------
        ModelError
            If the bins are unnamed, or a node is unknown or repeated.
        """
        if self.nodes is None:
            raise ModelError("the bins of this class have no node names")
        if (selected_nodes := validate_node_names(nodes, self.nodes)) == self.nodes:
            return self
        state_index = StateIndex(self.nodes)
        members = [state_index.project(member, selected_nodes) for member in self.members]
        return type(self)(members, selected_nodes, self.parameters)

    def with_noise(self, levels: ArrayLike) -> Self:
        """Return the class of the measurements, if each node's value is flipped independently.

        Parameters
        ----------
        levels : float or array-like of float
            The candidate probabilities that a node is measured incorrectly.

        Returns
        -------
        UncertaintyClass
            A member for each original member and each level, which is the new column `noise` of `parameters`.

        Raises
        ------
        ModelError
            If a level is not in [0, 1], or the number of bins is not a power of two.
        TooLargeError
            If the result does not fit in memory.
        """
        error_rates = [validate_probability(level, "a noise level") for level in np.ravel(levels).tolist()]
        node_count = self.bins.bit_length() - 1
        if self.bins != StateIndex.from_node_count(node_count).size:
            raise ModelError(f"with_noise needs a bin count that is a power of two, got {self.bins:,}")
        level_count = len(error_rates)
        require_memory(
            3 * level_count * self.members.nbytes, f"a class of {level_count * len(self):,} members"
        )
        flip_probability = np.reshape(error_rates, (-1, 1, 1, 1))
        members = self.members[:, None].repeat(level_count, axis=1)
        for bit in range(node_count):
            pairs = members.reshape(len(self), level_count, -1, 2, 1 << bit)
            members = (1 - flip_probability) * pairs + flip_probability * pairs[:, :, :, ::-1]
        parameters = self.parameters.merge(pd.DataFrame({"noise": error_rates}), how="cross")
        return type(self)(members.reshape(-1, self.bins), self.nodes, parameters)

    def __repr__(self) -> str:
        domain = format_names(self.nodes or [f"{self.bins} bins"], 12)
        return f"<UncertaintyClass: {len(self)} members over {domain}>"

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        """Pickle through the constructor, which omits the cached properties and restores read-only flags."""
        return type(self), (self.members, self.nodes, self.parameters)

    def __deepcopy__(self, memo: object) -> Self:
        """Return the immutable class itself, so that `sklearn.clone` copies no members."""
        return self


def _smooth_if_sampled(distribution: BaseDistribution) -> np.ndarray:
    """Return the probabilities, adding one uniformly distributed pseudo-observation to a sample."""
    if isinstance(distribution, SampledDistribution):
        pseudo_count = 1 / StateIndex(distribution.nodes).size
        return (distribution.size * distribution.probabilities + pseudo_count) / (distribution.size + 1)
    return distribution.probabilities
