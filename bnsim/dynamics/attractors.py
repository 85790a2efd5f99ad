"""`attractors`: the recurrent classes of the unperturbed network."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import overload

import numpy as np
import pandas as pd

from bnsim.dynamics.attractor_table import AttractorTable
from bnsim.dynamics.chain import Chain, build_chain
from bnsim.dynamics.options import resolve_dynamics_options
from bnsim.dynamics.solvers import ATTRACTOR_SOLVERS, solve_problem
from bnsim.dynamics.states import insert_fixed_nodes
from bnsim.network.network import Network
from bnsim.rules.model_defaults import Initial
from bnsim.utils.parallel import Workers
from bnsim.utils.tables import render_html_table

_KIND_LABELS = np.array(["fixed point", "cycle", "complex"], object)
_LEVEL_LABELS = np.array([0, 1, "*"], object)


@dataclass(frozen=True)
class Attractor:
    """A minimal set of states that the unperturbed network never leaves.

    Attributes
    ----------
    kind : str
        "fixed point", "cycle" (each state has one successor) or "complex".
    size : int
        The number of states.
    probability : float
        The absorption probability from the initial distribution; NaN if the symbolic method found several.
    basin : int or None
        The number of states that lead to the attractor, under synchronous update of Boolean rules.
    pattern : dict
        Each node's value: 0, 1, or "*" if it varies.
    """

    kind: str
    size: int
    probability: float
    basin: int | None
    pattern: dict[str, int | str]
    _build_states: Callable[[], pd.DataFrame] = field(repr=False, compare=False)

    def states(self) -> pd.DataFrame:
        """List the states of the attractor.

        Returns
        -------
        pandas.DataFrame
            A row for each state and a column for each node. The exact method lists a cycle in visiting order.

        Raises
        ------
        TooLargeError
            If the symbolic method found the attractor, and it has over 100,000 states.
        """
        return self._build_states()


class Attractors(Sequence[Attractor]):
    """The attractors of a network, as a sequence of `Attractor` by descending probability.

    Attributes
    ----------
    method : str
        "exact" or "symbolic".
    chain : Chain
        The network and its dynamics.
    """

    def __init__(self, chain: Chain, method: str, table: AttractorTable) -> None:
        self.chain, self.method, self._table = chain, method, table
        self._order = np.argsort(-table.probabilities, kind="stable")

    def __len__(self) -> int:
        return len(self._order)

    @overload
    def __getitem__(self, index: int) -> Attractor: ...

    @overload
    def __getitem__(self, index: slice) -> list[Attractor]: ...

    def __getitem__(self, index: int | slice) -> Attractor | list[Attractor]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        table, row, nodes = self._table, self._order[index], self.chain.network.nodes
        return Attractor(
            _KIND_LABELS[table.kinds[row]],
            int(table.sizes[row]),
            float(table.probabilities[row]),
            None if table.basin_sizes is None else int(table.basin_sizes[row]),
            dict(zip(nodes, _LEVEL_LABELS[self._insert_fixed_nodes(table.levels[[row]])[0]], strict=True)),
            lambda: pd.DataFrame(self._insert_fixed_nodes(table.list_states(row)), columns=list(nodes)),
        )

    def __iter__(self) -> Iterator[Attractor]:
        return map(self.__getitem__, range(len(self)))

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the attractors.

        Returns
        -------
        pandas.DataFrame
            A row for each attractor. The columns are `kind`, `size`, `probability`, `basin` where it is
            defined, and then the pattern of each node.
        """
        table, order = self._table, self._order
        columns = {
            "kind": _KIND_LABELS[table.kinds],
            "size": table.sizes,
            "probability": table.probabilities,
            "basin": table.basin_sizes,
        }
        summary = pd.DataFrame(
            {name: values[order] for name, values in columns.items() if values is not None}
        )
        patterns = pd.DataFrame(
            _LEVEL_LABELS[self._insert_fixed_nodes(table.levels[order])],
            columns=list(self.chain.network.nodes),
        )
        return pd.concat([summary, patterns], axis=1)

    @property
    def description(self) -> str:
        """The method and the dynamics, as text."""
        return f"{self.method}; {self.chain}"

    def _insert_fixed_nodes(self, levels: np.ndarray) -> np.ndarray:
        network = self.chain.network
        return insert_fixed_nodes(levels, self._table.nodes, network.fixed, network.nodes)

    def _repr_html_(self) -> str:
        return render_html_table(f"Attractors: {self.description}", self.to_frame())

    def __repr__(self) -> str:
        return f"Attractors ({self.description})\n{self.to_frame()!r}"


def attractors(
    network: Network,
    update: str | None = None,
    method: str = "auto",
    *,
    initial: Initial = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Attractors:
    """Find the fixed points, cycles and complex attractors of a network, and their absorption probabilities.

    Parameters
    ----------
    network : Network
        The model.
    update : str, optional
        "synchronous", "asynchronous" or "jump". The default is the model's, or else synchronous.
    method : {"auto", "exact", "symbolic"}, default "auto"
        "exact" visits every state. "symbolic" needs the `aeon` extra and asynchronous update, and lists only
        the attractors that are reachable from `initial`. "auto" is exact if memory suffices.
    initial : mapping of str to float, or "uniform", optional
        The probability that each of some nodes starts at 1. The other nodes have the model's initial
        distribution, or else a uniform one.
    n_jobs : int, optional
        The number of threads; all cores by default. It does not affect the result.
    progress : bool, default True
        Show a progress bar on a terminal or in a notebook, after one second.

    Returns
    -------
    Attractors

    Raises
    ------
    ModelError
        If an argument is invalid.
    TooLargeError
        If the network exceeds the limits of the method, or needs AEON and that is not installed.
    ConvergenceError
        If the absorption probabilities do not reach their tolerance.

    Examples
    --------
    >>> import bnsim
    >>> switch = bnsim.Network.from_rules({"A": "!B", "B": "!A"})
    >>> [(attractor.kind, attractor.basin) for attractor in bnsim.attractors(switch)]
    [('cycle', 2), ('fixed point', 1), ('fixed point', 1)]
    """
    chain = build_chain(network, resolve_dynamics_options(network, update, 0, initial))
    with Workers(n_jobs, progress) as workers:
        return Attractors(chain, *solve_problem(ATTRACTOR_SOLVERS, chain, method, workers))
