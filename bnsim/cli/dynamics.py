"""The commands that analyze a network's dynamics."""

from typing import Annotated

from typer import Argument, Option
lazy import pandas as pd

import bnsim
from bnsim.cli import options, output
lazy from bnsim.dynamics.conditions import parse_readouts
lazy from bnsim.rules.expression import list_node_names

_MAX_DISPLAYED_ATTRACTORS = 20


def compute_steady_state(
    model: options.Model,
    config_paths: options.ConfigPaths = None,
    fixed_values: options.FixedValues = None,
    parameters: options.Parameters = None,
    update: options.Update = None,
    flip_rate: options.FlipRate = None,
    restart_rate: options.RestartRate = None,
    initial_values: options.InitialValues = None,
    nodes: Annotated[
        list[str] | None,
        Option("--nodes", metavar="NODE", help="Solve only the subnetwork upstream of these nodes."),
    ] = None,
    readouts: options.Readouts = None,
    method: options.Method = "auto",
    tolerance: options.Tolerance = 0.002,
    effort: options.Effort = 1.0,
    table_path: options.TablePath = None,
    plot_path: options.PlotPath = None,
    seed: options.Seed = 0,
    job_count: options.JobCount = None,
) -> None:
    """Compute the long-run probability that each node is 1."""
    source = options.ModelArguments(model, config_paths, fixed_values, parameters)
    output.require_paths(source.list_paths(), table_path, plot_path)
    network = source.load_network()
    selected_nodes = options.split_items(nodes)
    expressions = parse_readouts(readouts or (), network.nodes)
    required_nodes = dict.fromkeys([*selected_nodes, *list_node_names(*expressions.values())])
    distribution = bnsim.steady_state(
        network,
        options.build_perturbation(flip_rate, restart_rate),
        update,
        method,
        initial=options.parse_initial_values(initial_values),
        nodes=required_nodes if selected_nodes else None,
        tolerance=tolerance,
        effort=effort,
        random_state=seed,
        n_jobs=job_count,
    )
    marginal = distribution.marginal(selected_nodes) if selected_nodes else distribution
    table = marginal.marginals().to_frame().join(marginal.standard_errors())
    for text in expressions:
        table.loc[text] = distribution.probability(text), distribution.standard_error(text)
    table = table.drop(columns=["standard_error"] if distribution.method == "exact" else []).reset_index()
    output.save_table(table, table_path)
    output.save_plot(marginal.plot, plot_path)
    print(f"Steady state of {source.format_title()}: {distribution.description}\n")
    output.print_table(table)


def simulate_time_course(
    model: options.Model,
    end_time: Annotated[
        float | None,
        Option("--until", metavar="T", help="The end time. Default: the model's setting, or 50."),
    ] = None,
    trajectory_count: Annotated[
        int, Option("--trajectories", metavar="N", help="When sampling, the number of trajectories.")
    ] = 10_000,
    config_paths: options.ConfigPaths = None,
    fixed_values: options.FixedValues = None,
    parameters: options.Parameters = None,
    update: options.Update = None,
    flip_rate: options.FlipRate = None,
    restart_rate: options.RestartRate = None,
    initial_values: options.InitialValues = None,
    nodes: Annotated[
        list[str] | None, Option("--nodes", metavar="NODE", help="Report only these nodes.")
    ] = None,
    readouts: options.Readouts = None,
    interval: Annotated[
        float | None, Option("--interval", metavar="T", help="The time between rows.")
    ] = None,
    method: options.Method = "auto",
    table_path: options.TablePath = None,
    plot_path: options.PlotPath = None,
    seed: options.Seed = 0,
    job_count: options.JobCount = None,
) -> None:
    """Compute node and readout probabilities over time."""
    source = options.ModelArguments(model, config_paths, fixed_values, parameters)
    output.require_paths(source.list_paths(), table_path, plot_path)
    time_course = bnsim.simulate(
        source.load_network(),
        end_time,
        trajectory_count,
        update,
        options.build_perturbation(flip_rate, restart_rate),
        method=method,
        initial=options.parse_initial_values(initial_values),
        nodes=options.split_items(nodes) or None,
        readouts=readouts or (),
        interval=interval,
        random_state=seed,
        n_jobs=job_count,
    )
    probabilities, standard_errors = time_course.marginals(), time_course.standard_errors()
    table = pd.concat([probabilities, standard_errors.add_suffix(" (standard error)")], axis="columns")
    output.save_table(table.reset_index(allow_duplicates=True), table_path)
    output.save_plot(time_course.plot, plot_path)
    rows = sorted({round(fraction * (len(table) - 1)) for fraction in (0, 0.1, 0.2, 0.5, 1)})
    summary = probabilities.iloc[rows][list(time_course.displayed_columns)].rename("t={:g}".format).T
    if time_course.method == "sampled":
        summary["standard error of the last"] = standard_errors.iloc[-1]
    print(f"Time course of {source.format_title()}: {time_course.description}\n")
    output.print_table(summary.rename_axis("node").reset_index())


def find_attractors(
    model: options.Model,
    config_paths: options.ConfigPaths = None,
    fixed_values: options.FixedValues = None,
    parameters: options.Parameters = None,
    update: options.Update = None,
    initial_values: options.InitialValues = None,
    method: Annotated[
        str, Option("--method", metavar="NAME", help="exact, symbolic (requires AEON), or auto.")
    ] = "auto",
    table_path: options.TablePath = None,
    job_count: options.JobCount = None,
) -> None:
    """Find the attractors and their probabilities."""
    source = options.ModelArguments(model, config_paths, fixed_values, parameters)
    output.require_paths(source.list_paths(), table_path)
    network = source.load_network()
    attractors = bnsim.attractors(
        network, update, method, initial=options.parse_initial_values(initial_values), n_jobs=job_count
    )
    table = attractors.to_frame()
    output.save_table(table, table_path)
    print(f"Attractors of {source.format_title()}: {len(attractors):,}; {attractors.description}\n")
    patterns = [attractor.pattern for attractor in attractors[:_MAX_DISPLAYED_ATTRACTORS]]
    summary = table.iloc[: len(patterns), : -len(network.nodes)].dropna(axis=1)
    for heading, level in (("varying", "*"), ("on", 1)):
        summary[heading] = [
            " ".join(node for node, value in pattern.items() if value == level) or "-" for pattern in patterns
        ]
    output.print_table(summary)
    output.print_omitted_count(len(attractors) - len(patterns))


def compute_first_passage(
    model: options.Model,
    condition: Annotated[
        str, Argument(metavar="CONDITION", help="An expression such as 'Apoptosis & !Survival'.")
    ],
    config_paths: options.ConfigPaths = None,
    fixed_values: options.FixedValues = None,
    parameters: options.Parameters = None,
    update: options.Update = None,
    flip_rate: options.FlipRate = None,
    restart_rate: options.RestartRate = None,
    initial_values: options.InitialValues = None,
    job_count: options.JobCount = None,
) -> None:
    """Compute the probability and mean time to reach CONDITION."""
    source = options.ModelArguments(model, config_paths, fixed_values, parameters)
    passage = bnsim.first_passage(
        source.load_network(),
        condition,
        update,
        options.build_perturbation(flip_rate, restart_rate),
        initial=options.parse_initial_values(initial_values),
        n_jobs=job_count,
    )
    print(f"First passage of {source.format_title()} to {condition}: {passage.description}\n")
    print(f"probability           {passage.probability:.9g}")
    print(f"already at the start  {passage.at_start:.9g}")
    print(f"mean time             {passage.mean_time:.9g}")
    if passage.probability:
        print(f"mean time if reached  {passage.mean_time_if_reached:.9g}")
