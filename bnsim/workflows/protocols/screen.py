"""`screen`: the readouts of a network in each of its mutants."""

import itertools
import math
import warnings
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bnsim.dynamics.conditions import parse_readouts
from bnsim.dynamics.options import (
    DEFAULT_TOLERANCE,
    Perturbation,
    SolverOptions,
    require_network,
    resolve_dynamics_options,
)
from bnsim.network.network import Network
from bnsim.rules.model_defaults import Initial
from bnsim.uncertainty.members import Grid, build_theta_table
from bnsim.utils.errors import ModelError
from bnsim.utils.files import PathLike
from bnsim.utils.validation import RandomState
from bnsim.workflows.protocols import checkpoint_v1
from bnsim.workflows.protocols.checkpoint import Header
from bnsim.workflows.protocols.effects import build_readout_table, is_reserved_column
from bnsim.workflows.protocols.mutants import (
    Assignments,
    FixedValues,
    check_solve_count,
    format_label,
    list_conditions,
    list_mutants,
)
from bnsim.workflows.protocols.runner import RunOptions, read_job_results, resume_job, run_job
from bnsim.workflows.protocols.screen_job import ScreenJob, ScreenOptions, TaskResult


def screen(
    network: Network,
    readouts: str | Iterable[str],
    mutants: Assignments = "single",
    conditions: Assignments | None = None,
    *,
    perturbation: Perturbation = None,
    update: str | None = None,
    initial: Initial = None,
    until: float | None = None,
    method: str = "auto",
    tolerance: float = DEFAULT_TOLERANCE,
    effort: float = 1.0,
    grid: Grid | None = None,
    samples: int | ArrayLike | None = None,
    deterministic: bool = False,
    checkpoint: PathLike | None = None,
    scheduler: str | None = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Compute the probability of each readout, in the wild type and in each mutant.

    Parameters
    ----------
    network : Network
        The model.
    readouts : str or iterable of str
        Nodes or expressions. Each gets a column, and one for its standard error if any row was sampled.
    mutants : str, mapping, or iterable of those, default "single"
        "single", "double" (which includes the singles), or a list such as ["p53=0", {"p53": 0, "RB": 1}].
    conditions : str, mapping, or iterable of those, optional
        "all" for every assignment of the inputs, or a list like `mutants`. A mutation overrides a condition.
    perturbation : float, Flip or Restart, optional
        A flip probability p, `Flip(p)` or `Restart(r)`. The default is the model's, or else 1e-3 in the long
        run and 0 at a finite time.
    update : str, optional
        "synchronous", "asynchronous" or "jump". The default is the model's, or else synchronous.
    initial : mapping of str to float, or "uniform", optional
        The probability that each of some nodes starts at 1. The other nodes have the model's initial
        distribution, or else a uniform one.
    until : float, optional
        The time of the readouts, or `math.inf` for the long run. The default is the model's horizon (a
        MaBoSS model's `max_time`), or else the long run.
    method : {"auto", "exact", "sampled"}, default "auto"
        As for `steady_state` in the long run, and as for `simulate` at a finite time.
    tolerance : float, default 0.002
        When sampling, the maximum standard error of a node's probability.
    effort : float, default 1.0
        When sampling, a factor on the work limit for the trajectories to mix.
    grid : iterable of float, or mapping of str to iterable of float, optional
        Screen an uncertainty class with these values of each θ; see `UncertaintyClass.from_network`. Each
        readout then has its mean, its range, and the columns that `rank_experiments` reads.
    samples : int or array-like, optional
        Instead of `grid`, the number of members to draw with each θ uniform, or a table of θ by member.
    deterministic : bool, default False
        Instead of `grid`, use every member with each θ at 0 or 1 that respects the declared regulations.
    checkpoint : str or path, optional
        A file that stores completed results, so that the same call resumes after an interruption. It is
        locked while the screen runs.
    scheduler : str, optional
        The address of a Dask scheduler to run on. It does not affect the result.
    random_state : int, numpy.random.Generator or None, default 0
        The seed of the sampler and of `samples`.
    n_jobs : int, optional
        The number of cores; all by default. It does not affect the result.
    progress : bool, default True
        Show a progress bar on a terminal or in a notebook, after one second.

    Returns
    -------
    pandas.DataFrame
        A row for each condition and mutant. `attrs["description"]` states the time and the dynamics.

    Raises
    ------
    ModelError
        If an argument is invalid, or `checkpoint` names a file that is not a checkpoint of this screen.
    TooLargeError
        If the screen needs over 1,000,000 solves, or one solve exceeds its limits.
    ConvergenceError
        If some mutants do not converge. The checkpoint stores the others.
    BnsimError
        If a running screen has locked `checkpoint`, or `scheduler` is unreachable.

    Examples
    --------
    >>> import bnsim
    >>> network = bnsim.Network.from_rules({"B": "!A"})
    >>> table = bnsim.screen(network, "B", ["A=0", "A=1"], perturbation=0)
    >>> table.set_index("mutant")["B"].round(3).to_dict()
    {'wild type': 0.5, 'A=0': 1.0, 'A=1': 0.0}
    """
    require_network(network)
    generator = np.random.default_rng(random_state)
    if until is None:
        until = network.defaults.until or math.inf
    options = ScreenOptions(
        network,
        resolve_dynamics_options(network, update, perturbation, initial, is_long_run=until == math.inf),
        parse_readouts(readouts, network.nodes),
        until,
        SolverOptions(method, tolerance, effort, int(generator.integers(2**63))),
    )
    if options.is_long_run:
        options.build_full_chain().warn_if_initial_is_ignored(initial)
    if not options.readouts:
        raise ModelError("readouts must have at least one entry")
    if reserved_names := list(filter(is_reserved_column, options.readouts)):
        raise ModelError(
            f"the readout {reserved_names[0]!r} has the name of another kind of column; put it in parentheses"
        )
    thetas = pd.DataFrame(index=[0])
    if grid is not None or samples is not None or deterministic:
        thetas = build_theta_table(network, grid, samples, deterministic, generator)
        if thetas.columns.empty:
            warnings.warn("the model has no open cells to range over", stacklevel=2)
    condition_values, mutant_values = list_conditions(network, conditions), list_mutants(network, mutants)
    check_solve_count(len(condition_values) * len(mutant_values) * len(thetas))
    job = ScreenJob(
        options,
        list(itertools.product(condition_values, mutant_values)),
        [dict(zip(thetas.columns, row, strict=True)) for row in thetas.to_numpy().tolist()],
    )
    results = run_job(job, RunOptions("Screening", checkpoint, scheduler, n_jobs, progress), _resume_screen)
    values = np.concatenate(results).reshape(len(job.rows), len(thetas), 2, -1)
    table = build_readout_table(values, list(options.readouts), thetas)
    table.insert(0, "mutant", [format_label(mutant) for _, mutant in job.rows])
    if any(condition_values):
        table.insert(1, "condition", [format_label(condition) for condition, _ in job.rows])
    table.attrs["description"] = _describe_screen(options, condition_values)
    return table


def _describe_screen(options: ScreenOptions, conditions: list[FixedValues]) -> str:
    """Describe the time and the dynamics. Inputs that every condition fixes are not perturbed."""
    common_values = {
        node: value
        for node, value in conditions[0].items()
        if all(node in condition for condition in conditions)
    }
    chain = options.build_observed_chain(options.network.fix(common_values))
    time = "in the long run" if options.is_long_run else f"at time {options.end_time:g}"
    return f"{time}; {chain.describe(include_initial=not options.is_long_run)}"


def _match_job(job: ScreenJob, header: Header) -> ScreenJob | None:
    """Return the job that continues a checkpoint of `job`, or None if `header` is that of another job."""
    converted_job = checkpoint_v1.convert_v1_job(job)
    if header.version == 1:
        return converted_job if checkpoint_v1.compute_v1_hash(job) == header.job_hash else None
    return next((match for match in (job, converted_job) if match.compute_hash() == header.job_hash), None)


def _resume_screen(job: ScreenJob, path: PathLike, header: Header) -> tuple[ScreenJob, dict[int, TaskResult]]:
    """Extend `resume_job` to the checkpoints that were started in version 1."""
    if resumed_job := _match_job(job, header):
        results = read_job_results(resumed_job, path, header)
        if header.version == 1:
            results = checkpoint_v1.drop_zero_standard_errors(resumed_job, results)
        return resumed_job, results
    if _match_job(replace(job, options=replace(job.options, until=math.inf)), header):
        raise ModelError(
            f"{path} is the checkpoint of a long-run screen, and this screen ends at time "
            f"{job.options.end_time:g}; resume it with --until inf (in Python, until=math.inf)"
        )
    return resume_job(job, path, header)
