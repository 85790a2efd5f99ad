"""Files that give each sample a label: tables, AnnData files, and GSEA's CLS format."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import pandas as pd

from bnsim.formats.annotations import has_row_numbers
from bnsim.formats.cells import is_missing
from bnsim.formats.delimited import Row
from bnsim.formats.h5ad import is_h5ad, read_observations
from bnsim.formats.headers import is_identifier_heading, strip_hash_prefix
from bnsim.formats.table_parsing import Table, read_rows
from bnsim.utils.errors import ModelError, SourceLocation, format_names, require_valid_names
from bnsim.utils.files import PathLike, get_suffix
from bnsim.utils.names import count_matches, match_names

_LABEL_HEADINGS = ("label", "class")
_CLASSES_NAMED_LIKE_MARKERS = ("none", "-", "null")
"""As in "no treatment", "negative" and "null allele"."""


def read_labels(path: PathLike, samples: Collection[str], column: str | None = None) -> pd.Series:
    """Read the labels of `samples`, each in its most frequent letter case; warn about unlabelled samples.

    `path` is a table with a column of sample names, an `.h5ad` file, whose `obs` is that table, or a `.cls`
    file, which is matched to `samples` by position. `column` is the heading of the labels, required if
    several columns qualify. Raises `ModelError` if the file is malformed or ambiguous, labels no sample, or
    has conflicting labels.
    """
    source, sample_names = str(path), list(samples)
    if is_h5ad(path):
        entries, unknown_samples = _parse_observations(read_observations(path), sample_names, column)
    elif get_suffix(path) != ".cls":
        entries, unknown_samples = _parse_table(read_rows(path)[0], source, sample_names, column)
    elif column is None:
        entries, unknown_samples = _parse_cls(read_rows(path)[0], source, sample_names), []
    else:
        raise SourceLocation(source).build_error(f"a CLS file has no columns, so it has no column {column!r}")
    labels: dict[str, str] = {}
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for line, sample, label in sorted(entries, key=lambda entry: entry[0]):
        if not is_missing(label) or label.lower() in _CLASSES_NAMED_LIKE_MARKERS:
            spellings[label.casefold()][label] += 1
            if labels.setdefault(sample, label).casefold() != label.casefold():
                raise SourceLocation(source, line).build_error(
                    f"{sample} was labelled {labels[sample]!r} above"
                )
    if not labels:
        raise SourceLocation(source).build_error("no sample has a label")
    unlabelled = [sample for sample in sample_names if sample not in labels]
    for cause, names in (("have no expression data", unknown_samples), ("have no label", unlabelled)):
        if names:
            warnings.warn(
                f"{source}: these samples {cause}, and are left out: {format_names(names)}", stacklevel=2
            )
    classes = {key: counts.most_common(1)[0][0] for key, counts in spellings.items()}
    return pd.Series({s: classes[labels[s].casefold()] for s in sample_names if s in labels}, name="label")


def read_sample_candidates(path: PathLike) -> list[str]:
    """Read the distinct cells of a labels file that may be sample names; a `.cls` file has none.

    The first row of a table is omitted, since it is usually the header.
    """
    if is_h5ad(path):
        return read_observations(path).get_column(0)
    rows = [] if get_suffix(path) == ".cls" else read_rows(path)[0][1:]
    return list(dict.fromkeys(cell for row in rows for cell in row.cells))


def _match_samples(samples: list[str], names: list[str], source: str) -> list[list[int]]:
    """Return the indexes in `names` of each sample; at least one sample must be present."""
    with SourceLocation(source).add_error_location():
        if not any(matches := match_names(samples, names)):
            raise ModelError(f"no row names one of the samples {format_names(samples, 5)}")
    return matches


def _parse_observations(
    table: Table, samples: list[str], heading: str | None
) -> tuple[list[tuple[int, str, str]], list[str]]:
    """Return the result of `_parse_table` for a table whose first column has the sample names."""
    names = table.get_column(0)
    matches = _match_samples(samples, names, table.source)
    labels = table.get_column(_find_label_column(table, 0, heading))
    entries = [
        (0, sample, labels[k]) for sample, indexes in zip(samples, matches, strict=True) for k in indexes
    ]
    matched_indexes = {index for indexes in matches for index in indexes}
    return entries, [name for index, name in enumerate(names) if index not in matched_indexes]


def _parse_table(
    rows: list[Row], source: str, samples: list[str], heading: str | None
) -> tuple[list[tuple[int, str, str]], list[str]]:
    """Return (line, sample, label) for each match, and the names that match none of `samples`."""
    name_column = _find_sample_column(rows, samples)
    matches = _match_samples(samples, [row.get_cell(name_column) for row in rows], source)
    matched_indexes = {index for indexes in matches for index in indexes}
    width = max(len(rows[index].cells) for index in matched_indexes)
    first_index = min(matched_indexes)
    header = _find_header(rows[:first_index], width, name_column, heading)
    data_rows = [
        row
        for index, row in enumerate(rows)
        if index in matched_indexes
        or (row.line > header.line and len(row.cells) > 1 and not row.has_hash_prefix)
    ]
    label_column = _find_label_column(Table(source, header.cells, data_rows, None), name_column, heading)
    entries = [
        (rows[index].line, sample, rows[index].get_cell(label_column))
        for sample, indexes in zip(samples, matches, strict=True)
        for index in indexes
    ]
    matched_lines = {line for line, _, _ in entries}
    return entries, [row.get_cell(name_column) for row in data_rows if row.line not in matched_lines]


def _find_sample_column(rows: list[Row], samples: list[str]) -> int:
    """Return the index of the column that names most samples. On a tie, prefer a heading like "sample"."""

    def rank_column(column: int) -> tuple[int, ...]:
        cells = [row.get_cell(column) for row in rows]
        return *count_matches(samples, cells), any(map(is_identifier_heading, cells[:5]))

    return max(range(max((len(row.cells) for row in rows), default=1)), key=rank_column)


def _find_header(rows: list[Row], width: int, name_column: int, heading: str | None) -> Row:
    """Choose the header among the `rows` above the first known sample; without one, headings are empty."""
    headings = [heading] if heading else _LABEL_HEADINGS
    ranks = {}
    for index, row in enumerate(rows):
        cells = strip_hash_prefix(row, width).cells
        has_name_heading = any(map(is_identifier_heading, cells[max(name_column - 1, 0) : name_column + 1]))
        has_label_heading = bool(count_matches(headings, cells)[0])
        if len(cells) >= max(width - 1, 2) or (has_label_heading and len(cells) == width - 1):
            ranks[index] = has_label_heading, has_name_heading, not row.has_hash_prefix, " " not in cells[0]
    if not ranks:
        return Row(0, [""] * width)
    line, cells = strip_hash_prefix(rows[max(ranks, key=ranks.__getitem__)], width)
    padding = [""] * (width - len(cells))
    is_aligned = name_column < len(cells) and is_identifier_heading(cells[name_column])
    return Row(line, cells + padding if is_aligned else padding + cells)  # R's row names have no heading.


def _find_label_column(table: Table, name_column: int, heading: str | None) -> int:
    """Return the index of the column `heading`, else of "label" or "class", else of the only other data."""
    with SourceLocation(table.source).add_error_location():
        matches = match_names([heading] if heading else _LABEL_HEADINGS, table.header)
    columns = [k for indexes in matches for k in indexes if heading or k != name_column]
    if heading and not columns:
        with SourceLocation(table.source).add_error_location():
            require_valid_names([heading], list(filter(None, table.header)), "column")
    if not columns:
        columns = [k for k in range(len(table.header)) if k != name_column and any(table.get_column(k))]
    if len(columns) > 1:
        columns = [k for k in columns if not has_row_numbers(table, k)]
    if not columns:
        raise SourceLocation(table.source).build_error("no sample has a label")
    if len(columns) > 1:
        raise SourceLocation(table.source).build_error(
            "expected two columns; say which holds the labels (--label-column): "
            f"{format_names(filter(None, table.header))}"
        )
    return columns[0]


def _parse_cls(rows: list[Row], source: str, samples: Sequence[str]) -> list[tuple[int, str, str]]:
    """Return (line, sample, label) from the lines of counts, class names and labels."""
    lines = [Row(line, " ".join(cells).split()) for line, cells in rows]
    if len(lines) < 2 or len(lines[0].cells) not in (2, 3) or not all(map(str.isdecimal, lines[0].cells)):
        raise SourceLocation(source, 1).build_error(
            "expected the sample count, the class count and 1, as in a categorical CLS file"
        )
    sample_count, class_count = map(int, lines[0].cells[:2])
    classes = " ".join(lines[1].cells).removeprefix("#").split() if lines[1].has_hash_prefix else []
    codes = [code for row in lines[2 if lines[1].has_hash_prefix else 1 :] for code in row.cells]
    location = SourceLocation(source, lines[-1].line)
    if not len(codes) == sample_count == len(samples):
        raise location.build_error(
            f"there are {len(codes)} labels; line 1 declares {sample_count}, and the expression table has "
            f"{len(samples)} samples"
        )
    if classes and len(classes) != class_count:
        raise SourceLocation(source, lines[1].line).build_error(
            f"expected {class_count} class names, got {len(classes)}"
        )
    distinct_codes = [code for code in dict.fromkeys(codes) if code in classes or not is_missing(code)]
    class_by_code = _map_cls_codes(distinct_codes, classes, location) if classes else {}
    return [
        (lines[-1].line, s, class_by_code.get(code, code)) for s, code in zip(samples, codes, strict=True)
    ]


def _map_cls_codes(codes: list[str], classes: list[str], location: SourceLocation) -> dict[str, str]:
    """Map the distinct codes, in order of appearance, to classes.

    GSEA assigns classes by order of appearance and GenePattern by number, so both must agree.
    """
    with location.add_error_location():
        matches = match_names(codes, classes)
    if all(matches):
        return {code: classes[indexes[0]] for code, indexes in zip(codes, matches, strict=True)}
    is_numbered = all(map(str.isdecimal, codes))
    is_numbered_in_order = is_numbered and list(map(int, codes)) == list(range(len(codes)))
    if len(codes) > len(classes) or (len(codes) < len(classes) and not is_numbered_in_order):
        raise location.build_error(
            f"the labels {format_names(codes)} do not correspond to the classes {format_names(classes)}"
        )
    if (is_numbered and codes != sorted(codes, key=int)) or (not is_numbered and any(matches)):
        raise location.build_error(
            f"the labels first appear in the order {format_names(codes)}, so {codes[0]} is {classes[0]} "
            "to GSEA but not to other programs; write the class names in place of the labels"
        )
    return dict(zip(codes, classes, strict=False))
