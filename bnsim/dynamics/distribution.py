"""Probability distributions over the states of named nodes."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Self, override

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, DTypeLike
lazy from matplotlib.axes import Axes

from bnsim.dynamics.chain import Chain
from bnsim.dynamics.conditions import Condition, build_state_mask, parse_condition
from bnsim.dynamics.states import StateIndex, insert_fixed_nodes
from bnsim.rules.expression import Expression, list_node_names
from bnsim.utils import plotting
from bnsim.utils.errors import ModelError, format_names
from bnsim.utils.tables import render_html_table
from bnsim.utils.validation import (
    RandomState,
    require_memory,
    validate_distribution,
    validate_integer,
    validate_node_names,
)


class BaseDistribution(ABC):
    """The interface of exact and sampled distributions, as `steady_state` returns them.

    Parameters
    ----------
    nodes, fixed, chain
        See the attributes.
    notes : tuple of str
        Clauses appended to `description`, such as the conditions passed to `given`.

    Attributes
    ----------
    nodes : tuple of str
        The nodes of a state, the most significant bit first.
    fixed : dict of str to int
        The constant values of other nodes, which queries may also use.
    probabilities : ndarray of shape (2 ** len(nodes),)
        The probability of each state, by state index.
    method : str
        "exact" or "sampled".
    chain : Chain or None
        The network and dynamics that produced the distribution, if any.
    """

    method: str
    probabilities: np.ndarray

    def __init__(
        self, nodes: Iterable[str], fixed: Mapping[str, int], chain: Chain | None, notes: tuple[str, ...]
    ) -> None:
        self.nodes = tuple(nodes)
        self.fixed = dict(fixed)
        self.chain = chain
        self._notes = notes
        names = {*self.nodes, *self.fixed}
        self._all_nodes = (
            tuple(node for node in chain.network.nodes if node in names) if chain and fixed else self.nodes
        )

    @property
    def description(self) -> str:
        """The method, dynamics and conditions that produced the distribution, as text."""
        return "; ".join([self.method, *([str(self.chain)] if self.chain else []), *self._notes])

    def marginal(self, nodes: str | Iterable[str]) -> Self:
        """Return the joint distribution of a subset of the nodes.

        Parameters
        ----------
        nodes : str or iterable of str
            The nodes to keep, free or fixed, the most significant bit first.

        Returns
        -------
        BaseDistribution
            A distribution of the same type over `nodes`.

        Raises
        ------
        ModelError
            If a node is unknown or repeated.
        TooLargeError
            If an exact result does not fit in memory.
        """
        return self._project_onto(validate_node_names(nodes, self._all_nodes))

    def marginals(self) -> pd.Series:
        """Return the probability that each node is on.

        Returns
        -------
        Series
            Probabilities indexed by node, fixed nodes included.
        """
        return self._build_series(np.minimum(self._compute_marginals(), 1.0), self.fixed, "probability")

    def standard_errors(self) -> pd.Series:
        """Return the standard errors of `marginals`.

        Returns
        -------
        Series
            Standard errors indexed by node; 0 for a fixed node or an exact distribution.
        """
        fixed_errors = dict.fromkeys(self.fixed, 0)
        return self._build_series(self._compute_marginal_errors(), fixed_errors, "standard_error")

    def probability(self, condition: Condition) -> float:
        """Return the probability that a condition is true.

        Parameters
        ----------
        condition : str or mapping of str to int
            An expression such as "p65 & !IkB", or node values such as {"p65": 1, "IkB": 0}.

        Returns
        -------
        float
            The total probability of the states that satisfy `condition`.

        Raises
        ------
        ModelError
            If `condition` is invalid or uses a node outside the distribution.
        """
        return min(self._compute_probability(self._parse_condition(condition)), 1.0)

    def standard_error(self, condition: Condition) -> float:
        """Return the standard error of `probability(condition)`.

        Parameters
        ----------
        condition : str or mapping of str to int
            As in `probability`.

        Returns
        -------
        float
            The standard error; 0 for an exact distribution.

        Raises
        ------
        ModelError
            If `condition` is invalid or uses a node outside the distribution.
        """
        return self._compute_standard_error(self._parse_condition(condition))

    def given(self, condition: Condition) -> Self:
        """Return the conditional distribution, for example under one assignment of the inputs.

        Parameters
        ----------
        condition : str or mapping of str to int
            As in `probability`.

        Returns
        -------
        BaseDistribution
            A distribution of the same type, over the same nodes.

        Raises
        ------
        ModelError
            If `condition` is invalid, has probability 0, or is true in no sampled state.
        """
        expression = self._parse_condition(condition)
        if not self._compute_probability(expression):
            cause = "has probability 0" if self.method == "exact" else "is true in no sampled state"
            raise ModelError(f"cannot condition on {condition!r}, which {cause}")
        return self._restrict_to(expression, (*self._notes, f"given {condition}"))

    def top(self, count: int = 10) -> pd.DataFrame:
        """Return the most probable states, in descending order of probability.

        Parameters
        ----------
        count : int, default 10
            The maximum number of states. States of probability 0 are omitted.

        Returns
        -------
        DataFrame
            A row for each state, with a column for each node and then `probability`.

        Raises
        ------
        ModelError
            If `count` is not a positive integer.
        """
        states, probabilities = self._find_top_states(validate_integer(count, "count"))
        table = self._build_state_table(states)
        table.insert(table.shape[1], "probability", probabilities, allow_duplicates=True)
        return table

    def sample(self, size: int, random_state: RandomState = None) -> pd.DataFrame:
        """Draw independent states. A sampled distribution resamples its states with replacement.

        Parameters
        ----------
        size : int
            The number of states.
        random_state : int, numpy.random.Generator or None, default None
            The seed or generator.

        Returns
        -------
        DataFrame
            A row for each state, with a column of 0 and 1 for each node.

        Raises
        ------
        ModelError
            If `size` is not a non-negative integer.
        """
        size = validate_integer(size, "size", 0)
        return self._build_state_table(self._sample_states(size, np.random.default_rng(random_state)))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the marginals as bars, with error bars of two standard errors if sampled.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on; by default those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes of the plot.
        """
        marginals = self.marginals()
        ax = plotting.get_axes(ax, 6.5, 1.4 + 0.2 * len(marginals))
        errors = None if self.method == "exact" else 2 * self.standard_errors()
        colors = ["0.6" if node in self.fixed else "C0" for node in marginals.index]
        ax.barh(range(len(marginals)), marginals, xerr=errors, color=colors)
        ax.set_yticks(range(len(marginals)), map(plotting.escape_label, marginals.index))
        ax.set(xlim=(0, 1), ylim=(len(marginals) - 0.4, -0.6), xlabel="Probability of being on")
        ax.set_title(plotting.escape_label(textwrap.fill(self.description, 75)), fontsize="small")
        return ax

    @abstractmethod
    def _project_onto(self, nodes: tuple[str, ...]) -> Self:
        """Return the joint distribution of the validated `nodes`."""

    @abstractmethod
    def _compute_marginals(self) -> np.ndarray:
        """Return the probability that each of `nodes` is on."""

    @abstractmethod
    def _compute_probability(self, condition: Expression) -> float: ...

    @abstractmethod
    def _restrict_to(self, condition: Expression, notes: tuple[str, ...]) -> Self:
        """Return the conditional distribution. `condition` has positive probability."""

    @abstractmethod
    def _find_top_states(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the most probable states as rows of node values, and their probabilities."""

    @abstractmethod
    def _sample_states(self, size: int, generator: np.random.Generator) -> np.ndarray:
        """Draw `size` rows of node values."""

    def _compute_marginal_errors(self) -> np.ndarray:
        return np.zeros(len(self.nodes))

    def _compute_standard_error(self, condition: Expression) -> float:
        return 0.0

    def _parse_condition(self, condition: Condition) -> Expression:
        expression = parse_condition(condition, self.chain.network.nodes if self.chain else self._all_nodes)
        if missing_nodes := [node for node in list_node_names(expression) if node not in self._all_nodes]:
            raise ModelError(
                f"this distribution covers only {format_names(self._all_nodes)}, "
                f"and not {format_names(missing_nodes)}"
            )
        return expression

    def _build_series(self, values: np.ndarray, fixed_values: Mapping[str, int], name: str) -> pd.Series:
        """Merge the `values` of `nodes` with `fixed_values`, in the network's node order."""
        values_by_node = dict(zip(self.nodes, values.tolist(), strict=True), **fixed_values)
        index = pd.Index(self._all_nodes, name="node")
        return pd.Series([values_by_node[node] for node in self._all_nodes], index, dtype=float, name=name)

    def _build_state_table(self, states: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(
            insert_fixed_nodes(states, self.nodes, self.fixed, self._all_nodes).astype(np.int64),
            columns=list(self._all_nodes),
        )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.probabilities, dtype=dtype, copy=copy)

    def _repr_html_(self) -> str:
        errors = [self.standard_errors()] if self.method == "sampled" else []
        return render_html_table(self.description, pd.concat([self.marginals(), *errors], axis=1))

    def __repr__(self) -> str:
        marginals = self.marginals().to_string(header=False, max_rows=60)
        return f"{type(self).__name__} ({self.description})\n{marginals}"


class Distribution(BaseDistribution):
    """An exact distribution, stored as one probability for each state.

    Parameters
    ----------
    probabilities : array-like of shape (2 ** len(nodes),)
        Non-negative values that sum to 1, by state index. They are copied.
    nodes : iterable of str
        The nodes of a state, the most significant bit first.

    Attributes
    ----------
    probabilities : ndarray of shape (2 ** len(nodes),)
        The probability of each state; read-only.
    nodes : tuple of str
        The nodes of a state, the most significant bit first.
    fixed : dict of str to int
        For a steady state, the constant values of the network's fixed nodes.
    method : str
        "exact".
    chain : Chain or None
        For a steady state, the network and dynamics that produced it.

    Raises
    ------
    ModelError
        If `probabilities` is not a probability vector of that length, or a node is repeated.

    Examples
    --------
    >>> import bnsim
    >>> distribution = bnsim.Distribution([0.125, 0.125, 0.25, 0.5], ["A", "B"])
    >>> distribution.marginals().to_dict()
    {'A': 0.75, 'B': 0.625}
    >>> distribution.probability("A & !B")
    0.25
    >>> distribution.given("!A").marginal("B").probabilities.tolist()
    [0.5, 0.5]
    """

    method = "exact"

    def __init__(self, probabilities: ArrayLike, nodes: Iterable[str]) -> None:
        super().__init__(validate_node_names(nodes), {}, None, ())
        self.probabilities = validate_distribution(
            probabilities, "a distribution", StateIndex(self.nodes).size
        ).copy()
        self.probabilities.flags.writeable = False

    @classmethod
    def _wrap_probabilities(
        cls,
        probabilities: np.ndarray,
        nodes: Iterable[str],
        fixed: Mapping[str, int],
        chain: Chain | None,
        notes: tuple[str, ...] = (),
    ) -> Self:
        """Take ownership of a solver's `probabilities`, without validating or copying them."""
        distribution = cls.__new__(cls)
        BaseDistribution.__init__(distribution, nodes, fixed, chain, notes)
        distribution.probabilities = probabilities
        probabilities.flags.writeable = False
        return distribution

    @override
    def _project_onto(self, nodes: tuple[str, ...]) -> Self:
        require_memory(8 * StateIndex(nodes).size, f"the joint distribution of {len(nodes)} nodes")
        probabilities = StateIndex(self.nodes).project(self.probabilities, nodes, self.fixed)
        return self._wrap_probabilities(probabilities, nodes, {}, self.chain, self._notes)

    @override
    def _compute_marginals(self) -> np.ndarray:
        return StateIndex(self.nodes).compute_marginals(self.probabilities)

    @override
    def _compute_probability(self, condition: Expression) -> float:
        joint = self.marginal(list_node_names(condition))
        mask = build_state_mask(condition, joint.nodes, joint.fixed)
        return float(joint.probabilities[mask].sum() / joint.probabilities.sum())

    @override
    def _restrict_to(self, condition: Expression, notes: tuple[str, ...]) -> Self:
        probabilities = self.probabilities * build_state_mask(condition, self.nodes, self.fixed)
        probabilities /= probabilities.sum()
        return self._wrap_probabilities(probabilities, self.nodes, self.fixed, self.chain, notes)

    @override
    def _find_top_states(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        probabilities = self.probabilities
        # At least `count` states reach the count-th largest block maximum, so only those need sorting.
        block_count = StateIndex(self.nodes[: len(self.nodes) // 2]).size
        block_maxima = np.sort(probabilities.reshape(block_count, -1).max(axis=1))
        threshold = max(block_maxima[-count] if count <= len(block_maxima) else 0.0, 5e-324)
        indices = np.flatnonzero(probabilities >= threshold)
        indices = indices[np.argsort(-probabilities[indices], kind="stable")[:count]]
        return StateIndex(self.nodes).decode(indices), probabilities[indices]

    @override
    def _sample_states(self, size: int, generator: np.random.Generator) -> np.ndarray:
        probabilities = self.probabilities
        indices = generator.choice(len(probabilities), size, p=probabilities / probabilities.sum())
        return StateIndex(self.nodes).decode(indices)
