"""The command that infers regulators from time series."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import bnsim
from bnsim.cli import options, output
lazy from bnsim.formats.time_series import read_series

_MAX_DISPLAYED_REGULATORS = 15


def rank_regulators(
    input_paths: Annotated[
        list[Path], Argument(metavar="TABLE...", help="A time column, and a column for each gene.")
    ],
    time_column: Annotated[
        str | None, Option("--time", metavar="NAME", help="The time column, if it is not named time.")
    ] = None,
    series_columns: Annotated[
        list[str] | None, Option("--series", metavar="NAME", help="The columns that identify a series.")
    ] = None,
    threshold: Annotated[
        float, Option("--threshold", min=0, max=1, metavar="P", help="The minimum probability of an edge.")
    ] = 0.5,
    self_term: Annotated[
        bool, Option("--self-term/--no-self-term", help="Include an autoregressive term for each gene.")
    ] = True,
    table_path: options.TablePath = None,
    edges_path: Annotated[
        Path | None, Option("--edges", metavar="FILE", help="Write a signed edge list, which bnsim can read.")
    ] = None,
) -> None:
    """Rank genes by their probability of being a hub regulator."""
    output.require_paths(input_paths, table_path, extra_output_paths=[edges_path])
    output.require_paths(input_paths, edges_path)
    key_columns = options.split_items(series_columns)
    series = [table for path in input_paths for table in read_series(path, time_column, key_columns)]
    model = bnsim.sparse.RegulatorDiscovery(self_term=self_term).fit(series)
    edges = model.edges_[model.edges_.probability >= threshold]
    output.save_table(model.regulators_, table_path)
    output.save_table(edges, edges_path)
    print(
        f"{len(series)} series of {model.n_features_in_:,} genes; {len(edges):,} edges reach {threshold:g}\n"
    )
    output.print_table(model.regulators_.head(_MAX_DISPLAYED_REGULATORS))
