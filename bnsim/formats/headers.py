"""Finding a table's header among titles, comments and annotation rows."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence

from bnsim.formats.cells import convert_numbers, is_number, is_numeric, is_text
from bnsim.formats.delimited import Row
from bnsim.utils.errors import SourceLocation

_ENTITY = r"gene|sample|probe[ _.]?(set)?|patient|subject|donor|feature|transcript|cell[ _.]?line"
_IDENTIFIER_HEADING = re.compile(
    rf"({_ENTITY})s?|id_ref|entrez.*|ensembl"
    rf"|({_ENTITY}|([a-z]+[ _.]){{1,3}})?(id|identifier|name|symbol|accession|barcode)"
    r"|gene[ _.]?(id|name|symbol)s",
    re.IGNORECASE,
)
"""Few plurals are included, because IDS is a gene."""
_MAX_TITLE_ROW_COUNT = 50
_MAX_SAMPLED_COLUMN_COUNT = 50


def is_identifier_heading(cell: str) -> bool:
    """Return whether `cell` is a heading such as "gene", "sample_id" or "Hugo_Symbol"."""
    return bool(_IDENTIFIER_HEADING.fullmatch(cell))


def strip_hash_prefix(row: Row, width: int) -> Row:
    """Remove the "#" with which some programs begin the header of a table with `width` columns.

    The row is unchanged if "#" is itself a heading, or also begins the next name, as in "#1,#2".
    """
    first, *headings = row.cells
    if not row.has_hash_prefix or not headings or (first != "#" and headings[0].startswith("#")):
        return row
    if first == "#":
        return Row(row.line, headings) if len(row.cells) > width else row
    return Row(row.line, [first.lstrip("# "), *headings])


def find_header(rows: list[Row], source: str, is_expected_heading: Callable[[str], bool]) -> tuple[int, Row]:
    """Return the header's index in `rows`, and its cells aligned with the data columns.

    Raises `ModelError` if there is no header, or two candidates have equal rank.
    """
    last_rows = (row for row in reversed(rows) if len(row.cells) > 1 and any(map(is_number, row.cells)))
    if not (data_rows := list(itertools.islice(last_rows, 50))):
        raise SourceLocation(source).build_error("expected a header and then rows of numbers")
    width = Counter(len(row.cells) for row in data_rows).most_common(1)[0][0]
    data_rows = [row for row in data_rows if len(row.cells) == width]
    ranks, first_numeric_index = _rank_rows(rows, data_rows, is_expected_heading)
    if ranks:
        index = max(ranks, key=ranks.__getitem__)
        for other in ranks:
            if ranks[other] == ranks[index] and rows[other].cells != rows[index].cells:
                raise SourceLocation(source, rows[index].line).build_error(
                    f"cannot tell whether this line or line {rows[other].line} is the header; delete the "
                    "other, or name the header's first column gene or sample"
                )
    elif first_numeric_index is None:
        raise SourceLocation(source).build_error("expected a header and then rows of numbers")
    elif len(rows[index := first_numeric_index].cells) >= width and not _has_numeric_names(
        rows[index], data_rows
    ):
        if not (index and len(rows[index - 1].cells) > 2 and not rows[index - 1].has_hash_prefix):
            raise SourceLocation(source, rows[index].line).build_error(
                "expected a header, found numbers; if they are names, name the first column gene or sample"
            )
        index -= 1  # A header that is too short, which the caller reports.
    header = strip_hash_prefix(rows[index], width)
    if len(header.cells) == width - 1:
        is_padded_right = _is_last_heading_empty(header.cells, data_rows[0].cells, is_expected_heading)
        header = Row(header.line, [*header.cells, ""] if is_padded_right else ["", *header.cells])
    return index, header


def _rank_rows(
    rows: list[Row], data_rows: list[Row], is_expected_heading: Callable[[str], bool]
) -> tuple[dict[int, tuple[int, ...]], int | None]:
    """Return the rank of each possible header by its index, and the index of the first row of numbers."""
    width = len(data_rows[0].cells)
    columns = range(width - 1, 0, -(width // _MAX_SAMPLED_COLUMN_COUNT + 1))
    value_columns = [k for k in columns if is_numeric(row.cells[k] for row in data_rows)] or [0]
    ranks: dict[int, tuple[int, ...]] = {}
    numeric_indexes: list[int] = []
    has_only_titles = True
    for index, row in enumerate(rows):
        cells = strip_hash_prefix(row, width).cells
        has_heading = any(map(is_expected_heading, cells[:1] if " " in cells[0] else [*cells[:8], cells[-1]]))
        is_comment = row.has_hash_prefix and not has_heading and len(cells) != width and cells[-1][0] != "#"
        if is_comment or len(cells) < max(min(0.7 * width, width - 1), 2):
            continue
        values = [cells[k] for k in value_columns if k < len(cells)] or cells[-1:]
        has_text = sum(map(is_text, values)) > sum(map(is_number, values))
        if numeric_indexes:  # They were titles only if a clear header follows.
            is_candidate = has_text and (has_heading or (not ranks and len(numeric_indexes) == 1))
        elif not has_text and not cells[0]:
            is_candidate = not ranks or (has_only_titles and _has_numeric_names(row, data_rows))
        else:
            is_candidate = has_text or is_expected_heading(cells[0])
        if is_candidate:
            ranks[index] = _rank_header(cells, has_heading, has_text, row.has_hash_prefix)
            has_only_titles &= " " in cells[0] and not has_heading
        elif any(map(is_number, values)):
            numeric_indexes.append(index)
            if not has_only_titles or len(numeric_indexes) > _MAX_TITLE_ROW_COUNT:
                break
    if not numeric_indexes:
        return ranks, None
    return {index: rank for index, rank in ranks.items() if index < numeric_indexes[-1]}, numeric_indexes[0]


def _rank_header(cells: list[str], has_heading: bool, has_text: bool, is_comment: bool) -> tuple[int, ...]:
    """Return a sort key. A title begins with a phrase, and a row of groups or units repeats its cells."""
    space_count = 0 if is_identifier_heading(cells[0]) else cells[0].count(" ")
    duplicate_count = len(cells) - len(set(cells))
    return (
        has_heading or space_count < 2,
        -duplicate_count,
        has_heading or not cells[0],
        has_text,
        has_heading,
        not is_comment,
        -space_count,
        len(cells),
    )


def _has_numeric_names(row: Row, data_rows: Sequence[Row]) -> bool:
    """Return whether a first row's numbers are names: increasing, or distinct integers above fractions."""
    names = [cell for cell in row.cells[1:] if is_number(cell)]
    if len(set(names)) < len(names):
        return False
    numbers = convert_numbers(names, ".")
    is_increasing = bool((numbers[1:] > numbers[:-1]).all())
    if not all(map(str.isdecimal, names)):
        return is_increasing and len(names) > 3
    has_fractions = any(is_number(cell) and not cell.isdecimal() for cell in data_rows[0].cells[1:])
    return has_fractions or (is_increasing and len(names) > 1)


def _is_last_heading_empty(
    header: list[str], cells: list[str], is_expected_heading: Callable[[str], bool]
) -> bool:
    """Distinguish an unnamed last column of text from R's row names, which have no heading either."""
    if not is_text(cells[-1]):
        return False
    if is_number(cells[0]):
        return not cells[0].isdecimal()
    return is_expected_heading(header[0]) and is_number(cells[1])
