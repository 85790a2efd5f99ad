"""Tables of time series: a row for each time, and a column for each gene."""

import dataclasses
import re
import warnings
from collections import Counter

import numpy as np
import pandas as pd

from bnsim.formats.annotations import has_row_numbers, is_gene_name
from bnsim.formats.cells import is_number, is_text
from bnsim.formats.table_parsing import Table, read_table
from bnsim.utils.errors import SourceLocation, format_names, require_valid_names
from bnsim.utils.files import PathLike
from bnsim.utils.names import resolve_names

_TIME_HEADING = re.compile(r"t|time[ _.]?(point)?", re.IGNORECASE)
_SERIES_HEADINGS = ("series", "replicate", "experiment", "condition", "network")


def read_series(
    path: PathLike, time: str | None = None, series: list[str] | None = None
) -> list[pd.DataFrame]:
    """Read equally spaced time series: one frame for each, sorted by time, with a column for each gene.

    `time` is the heading of the times (default: "time", "timepoint" or "t"). `series` are the headings that
    identify a row's series (default: those such as "replicate"); without any, a series ends where time
    decreases. Raises `ModelError` for missing values, unequal steps, or rows whose series is ambiguous.
    """
    table = read_table(
        path, lambda cell: cell.lower() == time.lower() if time else bool(_TIME_HEADING.fullmatch(cell))
    )
    header, source = table.header, table.source
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise SourceLocation(source).build_error(f"two columns have the same name: {format_names(repeated)}")
    time = time or max(filter(_TIME_HEADING.fullmatch, header), key=len, default=None)  # T is also a gene.
    if not time:
        raise SourceLocation(source).build_error(
            f"no column is named time; say which is among {format_names(header, 5)}"
        )
    with SourceLocation(source).add_error_location():
        time, *keys = resolve_names([time, *(series or [])], header)
        require_valid_names([time, *keys], header, "column")
    keys = keys or [name for name in header if name.lower() in _SERIES_HEADINGS and name != time]
    if len(table.rows) > 1 and not any(map(is_number, table.rows[0].cells)):  # A row of units.
        table = dataclasses.replace(table, rows=table.rows[1:])
    columns = [
        k for k, name in enumerate(header) if name not in (time, *keys) and not _is_text_column(table, k)
    ]
    non_gene_columns = {k for k in columns if not is_gene_name(header[k]) or has_row_numbers(table, k)}
    if len(columns) == len(non_gene_columns):
        raise SourceLocation(source).build_error("no column holds the values of a gene")
    times = _parse_columns(table, [header.index(time)])[time]
    values = _parse_columns(table, [k for k in columns if k not in non_gene_columns])
    if keys:
        groups = [pd.Series(table.get_column(header.index(key)), times.index) for key in keys]
    else:
        groups = [(times.diff() < 0).cumsum()]
    time_parts = [part.sort_values() for _, part in times.groupby(groups)]
    _validate_steps(time_parts, source)
    non_gene_names = [header[k] for k in sorted(non_gene_columns) if header[k]]
    identifiers = _find_series_identifiers(values, groups) if not keys else []
    if names := non_gene_names + identifiers:
        warnings.warn(
            f"{source}: these columns are not genes, and are left out: {format_names(names)}", stacklevel=2
        )
    values = values.drop(columns=identifiers)
    return [values.loc[part.index] for part in time_parts]


def _is_text_column(table: Table, column: int) -> bool:
    """Return False for a gene whose values are all missing, so that it is reported."""
    if table.is_numeric_column(column):
        return False
    cells = table.get_column(column)
    return not any(cells) or any(map(is_text, cells))


def _parse_columns(table: Table, columns: list[int]) -> pd.DataFrame:
    """Parse columns that must have no missing value. The index has the line numbers."""
    values = table.parse_numbers(range(len(table.rows)), columns, context_columns=range(len(table.header)))
    if len(missing := np.argwhere(np.isnan(values))):
        row_index, column_index = missing[0]
        location = SourceLocation(table.source, table.rows[row_index].line)
        raise location.build_error(f"the value of {table.header[columns[column_index]]} is missing")
    return pd.DataFrame(values, [row.line for row in table.rows], [table.header[k] for k in columns])


def _validate_steps(time_parts: list[pd.Series], source: str) -> None:
    steps = pd.concat([part.diff().dropna() for part in time_parts])
    if len(zero_steps := steps[steps == 0]):
        raise SourceLocation(source, zero_steps.index[0]).build_error(
            "this time is repeated within one series; name the columns that identify a series (--series)"
        )
    if len(unequal := steps[~np.isclose(steps, steps.median(), rtol=0.02)]):
        raise SourceLocation(source, unequal.index[0]).build_error(
            f"this step of {unequal.iloc[0]:g} is not the usual {steps.median():g}; "
            "all must be equally spaced"
        )


def _find_series_identifiers(values: pd.DataFrame, groups: list[pd.Series]) -> list[str]:
    """Return the columns that are constant within each series and differ between them, in continuous data."""
    if values.isin((0, 1)).all(axis=None):
        return []
    grouped = values.groupby(groups)
    is_identifier = (grouped.min() == grouped.max()).all() & (values.min() < values.max())
    return [] if is_identifier.all() else list(values.columns[is_identifier])
