"""The command that screens mutants."""

import contextlib
from pathlib import Path
from typing import Annotated

from typer import Option
lazy import pandas as pd

import bnsim
from bnsim.cli import options, output
from bnsim.utils.errors import ModelError
lazy from bnsim.workflows.protocols.checkpoint import lock_checkpoint
lazy from bnsim.workflows.protocols.effects import compute_effects

_MAX_DISPLAYED_ROWS = 15


def screen_mutants(
    model: options.Model,
    readouts: Annotated[
        list[str], Option("--readout", metavar="EXPR", help="A node or an expression; may be repeated.")
    ],
    mutants: Annotated[
        list[str] | None,
        Option("--mutant", metavar="NODE=0|1", help="Only this mutant, as in p53=0,RB=1; may be repeated."),
    ] = None,
    include_double: Annotated[
        bool, Option("--double", help="Screen all double mutants in addition to the single mutants.")
    ] = False,
    conditions: Annotated[
        list[str] | None,
        Option("--condition", metavar="NODE=0|1", help="Values of the inputs; may be repeated; or 'all'."),
    ] = None,
    grid: Annotated[
        str | None,
        Option("--grid", metavar="VALUES", help="Vary each open cell over these values, as in 0,0.5,1."),
    ] = None,
    sample_count: Annotated[
        int | None, Option("--samples", metavar="N", help="Draw N random assignments of the open cells.")
    ] = None,
    deterministic: Annotated[
        bool, Option("--deterministic", help="Vary each open cell over 0 and 1.")
    ] = False,
    config_paths: options.ConfigPaths = None,
    fixed_values: options.FixedValues = None,
    parameters: options.Parameters = None,
    update: options.Update = None,
    flip_rate: options.FlipRate = None,
    restart_rate: options.RestartRate = None,
    initial_values: options.InitialValues = None,
    end_time: Annotated[
        float | None,
        Option(
            "--until",
            metavar="T",
            help="The time of the readouts; inf is the steady state. Default: the model's setting, or inf.",
        ),
    ] = None,
    method: options.Method = "auto",
    tolerance: options.Tolerance = 0.002,
    effort: options.Effort = 1.0,
    table_path: options.TablePath = None,
    plot_path: options.PlotPath = None,
    scheduler: Annotated[
        str | None, Option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler.")
    ] = None,
    seed: options.Seed = 0,
    job_count: options.JobCount = None,
) -> None:
    """Compute readouts for every knock-out and knock-in. With --out, an interrupted command resumes."""
    source = options.ModelArguments(model, config_paths, fixed_values, parameters)
    checkpoint_path = table_path and Path(f"{table_path}.partial")
    output.require_paths(source.list_paths(), table_path, plot_path, [checkpoint_path])
    if mutants and include_double:
        raise ModelError("--mutant and --double are mutually exclusive")
    with lock_checkpoint(checkpoint_path) if checkpoint_path else contextlib.nullcontext():
        table = bnsim.screen(
            source.load_network(),
            readouts,
            mutants or ("double" if include_double else "single"),
            "all" if conditions == ["all"] else conditions,
            perturbation=options.build_perturbation(flip_rate, restart_rate),
            update=update,
            initial=options.parse_initial_values(initial_values),
            until=end_time,
            method=method,
            tolerance=tolerance,
            effort=effort,
            grid=None if grid is None else options.parse_numbers(grid, "--grid"),
            samples=sample_count,
            deterministic=deterministic,
            checkpoint=checkpoint_path,
            scheduler=scheduler,
            random_state=seed,
            n_jobs=job_count,
        )
        output.save_table(table, table_path)
        if checkpoint_path:
            checkpoint_path.unlink(missing_ok=True)
    output.save_plot(lambda: bnsim.plot_screen(table), plot_path)
    print(f"Screen of {source.format_title()}: {table.attrs['description']}\n")
    _print_summary(table)


def _print_summary(table: pd.DataFrame) -> None:
    """Print the wild type and the largest effects, and then any ranking of the unknown parameters."""
    rows = [*table.index[table.mutant == "wild type"], *compute_effects(table).index[:_MAX_DISPLAYED_ROWS]]
    narrowing_columns = [name for name in table if " (narrowed by " in name]
    output.print_table(table.loc[rows].drop(columns=narrowing_columns))
    output.print_omitted_count(len(table) - len(rows))
    if narrowing_columns:
        print("\nWhat to measure next: how much knowing each parameter would narrow a readout's range\n")
        output.print_table(bnsim.rank_experiments(table).head(_MAX_DISPLAYED_ROWS))
