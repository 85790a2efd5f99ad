"""`simulate`: the probabilities of nodes and expressions as functions of time."""

import textwrap
from collections.abc import Iterable
from decimal import Decimal

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from bnsim.dynamics.chain import build_chain
from bnsim.dynamics.conditions import parse_readouts
from bnsim.dynamics.options import Perturbation, resolve_dynamics_options
from bnsim.dynamics.sampling.observations import ERROR_FLOOR_COUNT
from bnsim.dynamics.solvers import TIME_COURSE_SOLVERS, Solution, TimeCourseProblem, solve_problem
from bnsim.dynamics.time_grid import build_time_grid
from bnsim.network.network import Network
from bnsim.rules.expression import list_node_names
from bnsim.rules.model_defaults import Initial
from bnsim.utils import plotting
from bnsim.utils.parallel import Workers
from bnsim.utils.tables import render_html_table
from bnsim.utils.validation import RandomState, require_memory, validate_integer, validate_node_names

_MAX_PLOTTED_COLUMNS = 10


class TimeCourse:
    """The probability that each node and readout is 1, at a series of times.

    Attributes
    ----------
    method : str
        "exact" or "sampled".
    trajectories : int or None
        The number of trajectories, if sampled.
    displayed_columns : tuple of str
        The columns that are printed and plotted by default: the requested nodes and readouts, or else the
        nodes that the model does not mark as internal.
    chain : Chain
        The network and its dynamics.
    """

    def __init__(
        self, problem: TimeCourseProblem, solution: Solution[np.ndarray], displayed_columns: tuple[str, ...]
    ) -> None:
        self.chain, self.method, self.displayed_columns = problem.chain, solution.method, displayed_columns
        self.trajectories = problem.trajectory_count if self.method == "sampled" else None
        times = problem.grid.build_index(self.chain.is_synchronous)
        self._probabilities = pd.DataFrame(solution.result, times, list(problem.columns))

    def marginals(self) -> pd.DataFrame:
        """Return the probabilities.

        Returns
        -------
        pandas.DataFrame
            A row for each time, and a column for each node and then for each readout.
        """
        return self._probabilities.copy()

    def standard_errors(self) -> pd.DataFrame:
        """Return the standard error of each probability.

        Returns
        -------
        pandas.DataFrame
            With the labels of `marginals`. An entry is 0 only if the course is exact or the node is fixed.
        """
        probabilities, count = self._probabilities, self.trajectories
        if not count:
            return 0.0 * probabilities
        variances = probabilities * (1 - probabilities) / count + (ERROR_FLOOR_COUNT / count) ** 2
        is_free = [column not in self.chain.network.fixed for column in probabilities]
        return np.sqrt(variances).clip(upper=0.5) * is_free

    def plot(self, ax: Axes | None = None, columns: str | Iterable[str] | None = None) -> Axes:
        """Plot the probabilities against time, with bands of two standard errors.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on; by default those of a new figure.
        columns : str or iterable of str, optional
            The nodes and readouts to plot; by default the ten of `displayed_columns` with the largest range.

        Returns
        -------
        matplotlib.axes.Axes

        Raises
        ------
        ModelError
            If a name in `columns` is not a column of `marginals`.
        """
        if columns is None:
            table = self._probabilities[list(self.displayed_columns)]
            columns = (table.max() - table.min()).nlargest(_MAX_PLOTTED_COLUMNS).index
        ax, margins = plotting.get_axes(ax, 8, 4.2), 2 * self.standard_errors()
        for column in validate_node_names(columns, list(self._probabilities.columns)):
            curve, margin = self._probabilities[column], margins[column]
            (line,) = ax.plot(curve, label=plotting.escape_label(column))
            ax.fill_between(
                curve.index, curve - margin, curve + margin, color=line.get_color(), alpha=0.25, linewidth=0
            )
        ax.set(xlabel="Time", ylabel="Probability of being on", ylim=(-0.02, 1.02))
        ax.set_title(plotting.escape_label(textwrap.fill(self.description, 90)), fontsize="small")
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        return ax

    @property
    def description(self) -> str:
        """The method and the dynamics, as text."""
        method = f"{self.trajectories:,} trajectories" if self.trajectories else self.method
        return f"{method}; {self.chain.describe(include_initial=True)}"

    def _repr_html_(self) -> str:
        return render_html_table(self.description, self._probabilities[list(self.displayed_columns)])

    def __repr__(self) -> str:
        return f"TimeCourse ({self.description})\n{self._probabilities[list(self.displayed_columns)]!r}"


def simulate(
    network: Network,
    until: float | None = None,
    trajectories: int = 10_000,
    update: str | None = None,
    perturbation: Perturbation = None,
    *,
    method: str = "auto",
    initial: Initial = None,
    nodes: str | Iterable[str] | None = None,
    readouts: str | Iterable[str] = (),
    interval: float | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> TimeCourse:
    """Compute the probabilities of nodes and expressions as functions of time.

    Parameters
    ----------
    network : Network
        The model.
    until : float, optional
        The time of the last row. The default is the model's, or else 50.
    trajectories : int, default 10_000
        When sampling, the number of trajectories. Memory does not grow with it.
    update : str, optional
        "synchronous", "asynchronous" or "jump". The default is the model's, or else synchronous.
    perturbation : float, Flip or Restart, optional
        A flip probability p, `Flip(p)` or `Restart(r)`. The default is the model's, or else 0.
    method : {"auto", "exact", "sampled"}, default "auto"
        "auto" is exact if that takes under 0.1 s, or less time than sampling.
    initial : mapping of str to float, or "uniform", optional
        The probability that each of some nodes starts at 1. The other nodes have the model's initial
        distribution, or else a uniform one.
    nodes : str or iterable of str, optional
        Report only these nodes. Only the nodes upstream of them and of `readouts` are simulated.
    readouts : str or iterable of str, default ()
        Expressions such as "Apoptosis & !Survival", each of which gets a column.
    interval : float, optional
        The time between rows. The default is the model's, or else one step or `until` / 100.
    random_state : int or numpy.random.Generator, optional
        The seed of the sampler.
    n_jobs : int, optional
        The number of threads; all cores by default. It does not affect the result.
    progress : bool, default True
        Show a progress bar on a terminal or in a notebook, after one second.

    Returns
    -------
    TimeCourse

    Raises
    ------
    ModelError
        If an argument is invalid.
    TooLargeError
        If the computation exceeds the free memory, about three hours of one core, or 2e8 events in one
        trajectory.

    Examples
    --------
    >>> import bnsim
    >>> network = bnsim.Network.from_rules({"A": "1", "B": "A"})
    >>> bnsim.simulate(network, until=2, initial={"B": 0}).marginals()["B"].round(3).tolist()
    [0.0, 0.5, 1.0]
    """
    validate_integer(trajectories, "trajectories")
    dynamics = resolve_dynamics_options(network, update, perturbation, initial)
    reported_nodes = network.nodes if nodes is None else validate_node_names(nodes, network.nodes)
    parsed_readouts = parse_readouts(readouts, network.nodes)
    expressions = {text: readout for text, readout in parsed_readouts.items() if text not in reported_nodes}
    observed_nodes = None if nodes is None else {*reported_nodes, *list_node_names(*expressions.values())}
    chain = build_chain(network, dynamics, observed_nodes)
    grid = build_time_grid(chain, until, interval)
    problem = TimeCourseProblem(chain, grid, reported_nodes, expressions, trajectories, random_state)
    with Workers(n_jobs, progress) as workers:
        bytes_per_row = 8 * (len(chain.nodes) + len(expressions)) * (6 * workers.thread_count + 4) + 200
        require_memory(
            grid.row_count * bytes_per_row,
            f"a table of {Decimal(grid.row_count):.3g} times",
            "raise the interval",
        )
        solution = solve_problem(TIME_COURSE_SOLVERS, problem, method, workers)
    requested_columns = tuple(dict.fromkeys((*(() if nodes is None else reported_nodes), *parsed_readouts)))
    visible_nodes = tuple(node for node in reported_nodes if node not in network.defaults.internal)
    return TimeCourse(problem, solution, requested_columns or visible_nodes or reported_nodes)
