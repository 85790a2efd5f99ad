"""Printing and saving the results of commands. A path of None means that the output was not requested."""

from collections.abc import Callable, Iterable
from pathlib import Path

lazy import matplotlib
lazy import pandas as pd
lazy from matplotlib import pyplot
lazy from matplotlib.axes import Axes

from bnsim.utils import plotting, tables
from bnsim.utils.escaping import escape_controls
from bnsim.utils.files import PathLike, require_distinct


def require_paths(
    input_paths: Iterable[PathLike | None],
    table_path: Path | None,
    plot_path: Path | None = None,
    extra_output_paths: Iterable[Path | None] = (),
) -> None:
    """Validate the output paths before the computation starts."""
    require_distinct([table_path, plot_path, *extra_output_paths], input_paths)
    if table_path:
        tables.require_table_path(table_path)
    if plot_path:
        plotting.require_plot_path(plot_path)


def print_table(table: pd.DataFrame) -> None:
    """Print untruncated columns, with text left-aligned and numbers right-aligned."""
    columns = []
    for name, values in table.items():
        cells = [str(name), *(f"{value:.6g}" if isinstance(value, float) else str(value) for value in values)]
        if values.dtype.kind == "f":
            cells[1:] = [f"{value:.2e}" if 0 < abs(value) < 1e-4 else f"{value:.6f}" for value in values]
        if not "".join(cells).isprintable():
            cells = list(map(escape_controls, cells))
        width = max(map(len, cells))
        columns.append(
            [cell.rjust(width) if values.dtype.kind in "fi" else cell.ljust(width) for cell in cells]
        )
    print("\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True)))


def print_omitted_count(row_count: int) -> None:
    if row_count > 0:
        print(f"and {row_count:,} more, which --out writes")


def save_table(table: pd.DataFrame, path: Path | None) -> None:
    if path:
        tables.save_table(table, path)


def save_plot(draw_plot: Callable[[], Axes], path: Path | None) -> None:
    if path:
        matplotlib.use("agg")
        draw_plot()
        plotting.save_figure(pyplot.gcf(), path)
        pyplot.close()
