"""Saving and rendering result tables."""

import html
import itertools
import json
import re
from pathlib import Path

lazy import pandas as pd

from bnsim.utils.errors import ModelError
from bnsim.utils.escaping import escape_controls
from bnsim.utils.files import PathLike, replace_atomically, require_writable

_SUFFIXES = (".csv", ".tsv", ".json")
_FORMULA_START = re.compile(r"^(?=[=+\-@\t\r])")


def render_html_table(caption: str, table: pd.DataFrame) -> str:
    """Render a caption and a truncated table as escaped HTML, for `_repr_html_`."""
    markup = f"<p>{html.escape(caption)}</p>{table.to_html(max_rows=60, max_cols=30, border=0)}"
    return escape_controls(markup, exempt="\n")


def require_table_path(path: PathLike) -> None:
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise ModelError(f"{path}: a table's name must end in {', '.join(_SUFFIXES)}")
    require_writable(path)


def save_table(table: pd.DataFrame, path: PathLike) -> None:
    """Write the columns of a table at full precision, as CSV, TSV or JSON records.

    A repeated column name gets the suffix .1, .2 and so on, as pandas and R give it on reading.
    """
    require_table_path(path)
    suffix = Path(path).suffix.lower()
    with replace_atomically(path) as temporary_path:
        if suffix == ".json":
            table = _rename_duplicate_columns(table)
            records = table.astype(object).where(table.notna(), None).to_dict("records")
            temporary_path.write_text(
                json.dumps(records, indent=1, ensure_ascii=False) + "\n", encoding="utf-8"
            )
        else:
            escaped_table = _rename_duplicate_columns(
                table.map(_escape_formula).rename(columns=_escape_formula)
            )
            escaped_table.to_csv(temporary_path, sep="," if suffix == ".csv" else "\t", index=False)


def _rename_duplicate_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Rename each repeat of a column name to a name that no other column has."""
    names = table.columns.map(str)
    used_names = set(names)
    unique_names = list(names)
    for index in names.duplicated().nonzero()[0]:
        candidates = (f"{names[index]}.{number}" for number in itertools.count(1))
        unique_names[index] = next(name for name in candidates if name not in used_names)
        used_names.add(unique_names[index])
    return table.set_axis(unique_names, axis="columns")


def _escape_formula(cell: object) -> object:
    """Prefix an apostrophe to a string that a spreadsheet would evaluate as a formula."""
    return _FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell
