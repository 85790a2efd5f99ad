"""The parser of tables: delimited text, GCT files and Excel workbooks."""

import itertools
import re
import unicodedata
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bnsim.formats.cells import (
    convert_numbers,
    find_decimal_separator,
    is_missing,
    is_number,
    is_numeric,
    is_text,
)
from bnsim.formats.delimited import Row, detect_separator, make_row, split_rows
from bnsim.formats.headers import find_header, is_identifier_heading
from bnsim.utils.errors import ModelError, SourceLocation
from bnsim.utils.files import PathLike, read_text

MAX_TABLE_SIZE = 512 << 20

_SAMPLED_CELL_COUNT = 20_000
"""The number of cells that are searched for the decimal separator."""
_SMALL_INTEGER = re.compile(r"[-+−]?[1-9]\d{0,2}")


@dataclass(frozen=True)
class Table:
    """A header and the rows of data below it, as text."""

    source: str
    header: list[str]
    rows: list[Row]
    separator: str | None
    """None for a workbook."""
    annotation_column_count: int = 0
    """The number of first columns that the format declares to describe genes; only GCT does."""

    def get_column(self, column: int) -> list[str]:
        """Get the cells at the index `column`."""
        return [cells[column] if column < len(cells) else "" for _, cells in self.rows]

    def is_numeric_column(self, column: int) -> bool:
        """Return whether the column at the index `column` holds numbers."""
        return is_numeric(row.get_cell(column) for row in self.rows)

    def parse_numbers(
        self,
        row_indexes: Sequence[int],
        columns: Sequence[int],
        *,
        context_columns: Sequence[int] = (),
        strict: bool = True,
    ) -> np.ndarray:
        """Parse a block of cells into an array of shape (len(row_indexes), len(columns)).

        The decimal separator is inferred from all rows of `context_columns` (default: `columns`). Missing
        values are NaN. A cell that is ambiguous or not a number raises `ModelError` if `strict`; otherwise
        a non-numeric cell is NaN.
        """
        rows = [self.rows[index].cells for index in row_indexes]
        cells = [row[k] if k < len(row) else "" for row in rows for k in columns]

        def locate_cell(index: int) -> SourceLocation:
            return SourceLocation(self.source, self.rows[row_indexes[index // len(columns)]].line)

        context = (row.get_cell(k) for row in self.rows for k in context_columns or columns)
        decimal_separator = find_decimal_separator(
            itertools.chain(cells[:_SAMPLED_CELL_COUNT], itertools.islice(context, _SAMPLED_CELL_COUNT))
        )
        if (
            strict
            and not decimal_separator
            and (index := self._find_ambiguous_cell(cells, columns)) is not None
        ):
            raise locate_cell(index).build_error(
                f"cannot tell whether the {'comma' if ',' in cells[index] else 'point'} in {cells[index]!r} "
                "marks decimals or thousands; save the table as CSV with decimal points and no thousands "
                "separators"
            )
        values = convert_numbers(cells, decimal_separator or ".")
        if len(invalid := np.flatnonzero(np.isinf(values))) and strict:
            cell = cells[invalid[0]]
            is_inconsistent = find_decimal_separator([cell]) not in (None, decimal_separator)
            hint = f"; other cells have the decimal separator {decimal_separator!r}" * is_inconsistent
            raise locate_cell(invalid[0]).build_error(f"{cell!r} is not a number{hint}")
        values[invalid] = np.nan
        return values.reshape(len(rows), len(columns))

    def _find_ambiguous_cell(self, cells: list[str], columns: Sequence[int]) -> int | None:
        """Return the index of a number such as 1,301 or 1.301, given that none shows the decimal separator.

        A point is decimal in comma-separated text, and where all numbers have three decimals.
        """
        text = "".join(cells)
        if "," in text:
            return next((k for k, cell in enumerate(cells) if "," in cell and is_number(cell)), None)
        if "." not in text or self.separator in (",", None):
            return None
        rows = self.rows[: _SAMPLED_CELL_COUNT // len(columns) + 1]
        has_integers = [any(_SMALL_INTEGER.fullmatch(row.get_cell(k)) for row in rows) for k in columns]
        if not any(has_integers):
            return None
        is_ambiguous = itertools.cycle([True] if self.separator == ";" else has_integers)
        return next(
            (k for k, cell in enumerate(cells) if next(is_ambiguous) and "." in cell and is_number(cell)),
            None,
        )


def read_rows(path: PathLike) -> tuple[list[Row], str | None]:
    """Read delimited text, which may be gzipped, or the first sheet of an Excel workbook.

    Returns the non-empty rows, including those that begin with "#", and the separator (None for a
    workbook). Raises `ModelError` if the file is corrupt or exceeds `MAX_TABLE_SIZE`.
    """
    if Path(path).suffix.lower() not in (".xlsx", ".xlsm"):
        text = unicodedata.normalize("NFC", read_text(path, MAX_TABLE_SIZE))
        separator = detect_separator(text)
        return split_rows(text, str(path), separator=separator, keep_hash_rows=True), separator
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_TABLE_SIZE:
                raise ValueError(f"it unpacks to more than the limit of {MAX_TABLE_SIZE >> 20} MiB")
        sheet = pd.read_excel(path, header=None, dtype=str, keep_default_na=False, engine="openpyxl")
    except (ValueError, KeyError, SyntaxError, zipfile.BadZipFile) as error:
        raise ModelError(f"{path}: cannot read the workbook: {error}") from None
    lines = enumerate(sheet.fillna("#N/A").to_numpy().tolist(), 1)  # Only error cells are NaN.
    return [row for line, cells in lines if (row := make_row(line, cells, str(path)))], None


def read_table(path: PathLike, is_expected_heading: Callable[[str], bool] = is_identifier_heading) -> Table:
    """Read a table of numbers, without its titles, comments and footers.

    A row that begins with "#" is data if it has the table's shape, and otherwise a comment.
    `is_expected_heading` identifies the header. Raises `ModelError` if there is no header or no data, or
    a row is longer than the header.
    """
    return build_table(*read_rows(path), str(path), is_expected_heading)


def build_table(
    rows: list[Row], separator: str | None, source: str, is_expected_heading: Callable[[str], bool]
) -> Table:
    """Build the table of `read_table` from the result of `read_rows`."""
    annotation_column_count = 0
    if rows and rows[0].cells in (["#1.2"], ["#1.3"]):
        header, rows, annotation_column_count = _split_gct(rows, source)
    else:
        index, (_, header) = find_header(rows, source, is_expected_heading)
        rows = [
            row for row in rows[index + 1 :] if row.cells != rows[index].cells and _is_data(row, len(header))
        ]
        if rows and is_missing(rows[0].cells[0]) and not any(map(is_number, rows[0].cells)):
            del rows[0]  # Units.
    if not rows:
        raise SourceLocation(source).build_error("expected a header and then rows of numbers")
    if long_row := next((row for row in rows if len(row.cells) > len(header)), None):
        hint = "; are commas both separators and decimal marks?" * (separator == ",")
        raise SourceLocation(source, long_row.line).build_error(
            f"{len(long_row.cells)} cells, but the header has {len(header)}{hint}"
        )
    return Table(source, header, rows, separator, annotation_column_count)


def _is_data(row: Row, width: int) -> bool:
    """Return False for a comment, a footer, or a row that has only missing values and no name."""
    first = row.cells[0]
    if first.startswith("#") and not is_missing(first):
        values = row.cells[1:]
        if " " in first or first == "#":
            return len(row.cells) == width and is_numeric(values) and not any(map(is_text, values))
        return len(row.cells) <= width and (
            any(map(is_number, values)) or (values != [] and all(map(is_missing, values)))
        )
    if len(row.cells) == 1 and " " in first:
        return False
    return row.cells[-1][0].isdecimal() or not all(map(is_missing, row.cells))


def _split_gct(rows: list[Row], source: str) -> tuple[list[str], list[Row], int]:
    """Return the header, the rows of genes, and the number of columns before the samples.

    Line 2 counts genes and samples, and in version 1.3 also metadata columns and metadata rows.
    """
    has_metadata = rows[0].cells == ["#1.3"]
    size_count = 4 if has_metadata else 2
    sizes = " ".join(rows[1].cells).split() if len(rows) > 2 else []
    if len(sizes) not in (2, size_count) or not all(map(str.isdecimal, sizes)):
        raise SourceLocation(source, rows[0].line + 1).build_error(
            f"expected {size_count} GCT dimensions and then a header"
        )
    default_metadata_sizes = [0, 0] if has_metadata else [1, 0]
    gene_count, sample_count, column_count, row_count = [*map(int, sizes), *default_metadata_sizes][:4]
    header, gene_rows = rows[2].cells, rows[3 + row_count :]
    shape = len(gene_rows), len(header) - 1 - column_count
    if shape != (gene_count, sample_count):
        raise SourceLocation(source, rows[1].line).build_error(
            f"the GCT dimensions are {gene_count} genes by {sample_count} samples, but the table has "
            f"{shape[0]} by {shape[1]}"
        )
    return header, gene_rows, 1 + column_count
