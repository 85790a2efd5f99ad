"""Splitting delimited text into cells."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bnsim.utils.errors import SourceLocation

_IGNORED_PREFIXES = ("sep=", "```", "!Series_", "!Sample_", "!series_matrix")  # The last three are GEO's.
_SAMPLED_LINE_COUNT = 200


class Row(NamedTuple):
    """A line number, and the stripped cells up to the last one that is not empty."""

    line: int
    cells: list[str]

    def get_cell(self, column: int) -> str:
        """Get the cell at the index `column`, which is empty beyond the end of the row."""
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def has_hash_prefix(self) -> bool:
        """Whether the row begins with "#", as a comment does."""
        return self.cells[0].startswith("#")


def detect_separator(text: str) -> str:
    """Return the first of tab, semicolon and comma that occurs in most lines, or else a space."""
    lines = _sample_lines(line for line in _iterate_lines(text) if not line.startswith("#"))
    lines = lines or _sample_lines(_iterate_lines(text))
    counts = {separator: sum(separator in line for line in lines) for separator in "\t;,"}
    threshold = max(len(lines) / 3, 0.8 * max(counts.values()))
    return next((separator for separator, count in counts.items() if count > threshold), " ")


def split_rows(
    text: str, source: str, *, separator: str | None = None, keep_hash_rows: bool = False
) -> list[Row]:
    """Split delimited text into its non-empty rows; `separator` is detected by default.

    `keep_hash_rows` retains lines that begin with "#", for a caller that distinguishes data from comments.
    Raises `ModelError` for an unclosed quote, or text that was not UTF-8.
    """
    separator = separator or detect_separator(text)

    def is_retained(line: str) -> bool:
        if line.startswith("#"):  # An open quote in a comment would absorb the lines below it.
            reader = csv.reader([line, ""], delimiter=separator, skipinitialspace=True)
            return keep_hash_rows and ('"' not in line or len(list(reader)) == 2)
        return _has_cells(line)

    lines = (line if is_retained(line) else "" for line in _iterate_lines(text))
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        return [row for cells in reader if (row := make_row(reader.line_num, cells, source))]
    except csv.Error as error:
        raise SourceLocation(source, reader.line_num).build_error(f"{error}; is a quote left open?") from None


def make_row(line: int, cells: list[str], source: str) -> Row | None:
    """Return a row of the stripped `cells`, or None if all are empty; reject invalid UTF-8."""
    cells = list(map(str.strip, cells))
    while cells and not cells[-1]:
        cells.pop()
    if "\ufffd" in "".join(cells[:3]) and len(cells) > 1 and not cells[0].startswith("#"):
        raise SourceLocation(source, line).build_error("this is not UTF-8 text; save it as that")
    return Row(line, cells) if cells else None


def _iterate_lines(text: str) -> Iterator[str]:
    """Generate the lines with their ends. `io.StringIO` would copy the text at four bytes a character."""
    start = 0
    while start < len(text):
        end = text.find("\n", start) + 1 or len(text)
        yield text[start:end]
        start = end


def _sample_lines(lines: Iterable[str]) -> list[str]:
    """Return the first lines that have cells, without their quoted text."""
    first_lines = itertools.islice(filter(_has_cells, lines), _SAMPLED_LINE_COUNT)
    return [re.sub(r'"[^"]*"', "", line).rstrip() for line in first_lines]


def _has_cells(line: str) -> bool:
    return bool(line.strip(" \t\n,;")) and not line.startswith(_IGNORED_PREFIXES)
