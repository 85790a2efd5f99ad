"""Parsing the rows of an edge list: SIF, a table of source, target and sign, or a database's own table."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bnsim.formats.delimited import Row, detect_separator, split_rows
from bnsim.formats.edge_columns import FLAG_HEADINGS, Layout, detect_layout, is_sign, parse_effect
from bnsim.utils.errors import SourceLocation

_MAX_REFERENCE_COUNT = 9_999
"""A larger number in a `references` column is a PubMed identifier."""

_COUNT = re.compile(r"(\d{1,9})(?:[.,]0+)?")
_IDENTIFIER_LIST = re.compile(r"\d+([;|] ?\d+|, ?\d{6,})*")
# The last field of each item: OmniPath repeats a publication with the prefix of each resource.
_REFERENCE = re.compile(r"(?<![^;,|:])\s*+([^;,|:]++)(?!:)")
_UNCLOSED_QUOTE = re.compile(r'"(?<![^\t\n]")(?!(?:[^"\t]++|"")*+")')
_MISSING = ("", "na", "nan")
_FLAGS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}
_TRRUST_MODES = ("activation", "repression", "unknown")

type References = tuple[str, ...] | int | None
"""Publication identifiers, or their count. None if the file has no references."""


class EdgeRecord(NamedTuple):
    """One occurrence of an edge in a file, or of an isolated node, which has no `target`."""

    line: int
    source: str
    target: str | None = None
    sign: int = 0
    references: References = None


def parse_records(text: str, source: str) -> list[EdgeRecord]:
    """Parse an edge list into records, in file order and with duplicates.

    Raises `ModelError` if a row is incomplete, or its sign is missing or ambiguous.
    """
    if '"' in text and detect_separator(text) == "\t":  # Databases do not escape quotes in free text.
        text = _UNCLOSED_QUOTE.sub("'", text)
    layout = detect_layout(text, source)
    rows = split_rows(text, source, separator=layout.separator)
    if layout.target is None:
        return [record for row in rows for record in _parse_sif_row(row, source)]
    return list(_parse_table(_select_data_rows(rows, layout), layout, source))


def _parse_sif_row(row: Row, source: str) -> list[EdgeRecord]:
    cells = row.cells
    if len(cells) == 1:
        words = cells[0].split()  # CellNOptR allows spaces on some lines and tabs on others.
        if len(words) < 3 or not is_sign(words[1]):
            return [EdgeRecord(row.line, cells[0])]
        cells = words
    _require_complete(len(cells) > 2 and all(cells), row, source)
    sign = _parse_sign(cells[1], False, row, source)
    return [EdgeRecord(row.line, cells[0], target, sign) for target in cells[2:]]


def _select_data_rows(rows: list[Row], layout: Layout) -> list[Row]:
    """Drop titles, headers, and the row numbers that R writes without a heading."""
    if not layout.header:
        return rows[next(index for index, row in enumerate(rows) if len(row.cells) > 1) :]
    header_cells = next((row.cells for row in rows if row.line == layout.header.line), None)
    rows = [row for row in rows if row.line > layout.header.line and row.cells != header_cells]
    width = len(layout.header.cells)
    if all(len(row.cells) == width + 1 and row.cells[0].isdecimal() for row in rows):
        return [Row(row.line, row.cells[1:]) for row in rows]
    return rows


def _parse_table(rows: list[Row], layout: Layout, source: str) -> Iterator[EdgeRecord]:
    assert layout.target is not None
    has_flags = layout.header and layout.signs and layout.header.cells[layout.signs[0]] in FLAG_HEADINGS
    signs = (_parse_flag_signs if has_flags else _parse_column_signs)(rows, layout, source)
    directed_column = layout.find_column("isdirected")
    for row, references in zip(rows, _parse_references(rows, layout), strict=True):
        regulator, target = row.get_cell(layout.source), row.get_cell(layout.target)
        _require_complete(bool(regulator and target), row, source)
        yield EdgeRecord(row.line, regulator, target, next(signs), references)
        if directed_column is not None and not _parse_flag(row, directed_column, source):
            yield EdgeRecord(row.line, target, regulator, 0, references)


def _parse_column_signs(rows: list[Row], layout: Layout, source: str) -> Iterator[int]:
    if not layout.signs:
        assert layout.header
        if sum(map(bool, layout.header.cells)) > 2 + (layout.references is not None):
            raise SourceLocation(source, layout.header.line).build_error(
                "no column has a heading such as sign, effect or mor; rename the column of signs, or keep "
                "only the source and target columns if the edges are unsigned"
            )
        yield from [0] * len(rows)
        return
    populated_columns = (
        index for index in layout.signs if any(parse_effect(row.get_cell(index)) is not None for row in rows)
    )
    column = next(populated_columns, layout.signs[0])
    # DoRothEA divides the sign by a confidence level. Other positive numbers may be unsigned scores.
    allows_weights = (
        column == layout.find_column("mor")
        or layout.find_column("confidence") is not None
        or any((parse_effect(row.get_cell(column)) or 0) < 0 for row in rows)
    )
    for row in rows:
        _require_complete(column < len(row.cells), row, source)
        yield _parse_sign(row.cells[column] or "unknown", allows_weights, row, source)


def _parse_flag_signs(rows: list[Row], layout: Layout, source: str) -> Iterator[int]:
    """OmniPath flags each sign that any resource reports. Its consensus decides where both are flagged."""
    pairs = [
        (layout.find_column(f"{prefix}stimulation"), layout.find_column(f"{prefix}inhibition"))
        for prefix in ("is", "consensus")
    ]
    for row in rows:
        signs = (_parse_flag(row, up, source) - _parse_flag(row, down, source) for up, down in pairs)
        yield next(filter(None, signs), 0)


def _parse_flag(row: Row, column: int | None, source: str) -> bool:
    cell = "0" if column is None else row.get_cell(column)
    if (flag := _FLAGS.get(cell.lower())) is None:
        raise SourceLocation(source, row.line).build_error(
            f"expected a flag of 0, 1, True or False, not {cell!r}"
        )
    return flag


def _parse_sign(text: str, allows_weights: bool, row: Row, source: str) -> int:
    if (value := parse_effect(text)) is None:
        raise SourceLocation(source, row.line).build_error(
            f"{text!r} is not a sign such as 1, -1, +, -, activates, inhibits or unknown"
        )
    if not allows_weights and value > 0 and value != 1:
        raise SourceLocation(source, row.line).build_error(
            f"{text!r} is not a sign, and may be an unsigned score because no weight is negative; "
            "use 1 and -1, or the heading 'mor' for signed weights"
        )
    return (value > 0) - (value < 0)


def _require_complete(is_complete: bool, row: Row, source: str) -> None:
    if not is_complete:
        raise SourceLocation(source, row.line).build_error("an edge needs a source, a target and a sign")


def _parse_references(rows: list[Row], layout: Layout) -> list[References]:
    column = layout.references if layout.header else 3 if _has_trrust_references(rows) else None
    if column is None:
        return [None] * len(rows)
    cells = ["" if (cell := row.get_cell(column)).lower() in _MISSING else cell for row in rows]
    if column in (layout.find_column("references"), layout.find_column("nreferences")) and all(
        (match := _COUNT.fullmatch(cell)) and int(match[1]) <= _MAX_REFERENCE_COUNT for cell in cells if cell
    ):
        return [int(re.split("[.,]", cell)[0]) if cell else () for cell in cells]
    return [tuple(_REFERENCE.findall(cell)) for cell in cells]


def _has_trrust_references(rows: list[Row]) -> bool:
    """Whether the fourth column of a table without a header holds PubMed identifiers rather than scores."""
    cells = [cell for row in rows if _IDENTIFIER_LIST.fullmatch(cell := row.get_cell(3))]
    return bool(cells) and (
        any(";" in cell or (cell.isdecimal() and len(cell) > 5) for cell in cells)
        or all(row.get_cell(2).lower() in _TRRUST_MODES for row in rows)
    )
