"""Recognising rows and columns of numbers that are not expression values."""

import re

from bnsim.formats.cells import is_missing
from bnsim.formats.headers import is_identifier_heading
from bnsim.formats.table_parsing import Table

_AGGREGATE = r"(grand[ _.])?total|sum|mean|average"
_AGGREGATE_NAME = re.compile(_AGGREGATE, re.IGNORECASE)
_NON_GENE_NAME = re.compile(
    rf"{_AGGREGATE}|total[ _.]\w+|lib(rary)?[ _.]?size"
    r"|n_(unmapped|multimapping|nofeature|ambiguous)"  # STAR.
    r"|x?__\w+|no_feature|ambiguous|too_low_aqual|not_aligned|alignment_not_unique"  # htseq-count.
    r"|assigned|unassigned(_\w+)?|unmapped|\*"  # featureCounts and samtools idxstats.
    r"|(\w+[ _.])*(label|class|status|group|batch|response|outcome|condition|treatment|replicate|dose|stage"
    r"|grade|age|sex|gender|time|timepoint|days?|months?|years?|survival|weight|reads)([ _.][a-z]{2,})*",
    re.IGNORECASE,
)
_GENE_ANNOTATION_HEADING = re.compile(
    r"chr(om(osome)?)?([ _.]name)?|strand|gc[ _.]?(content|percent)|entrez.*"
    r"|(gene|transcript|effective|eff)?[ _.]?(length|id)|(start|end)[ _.]position",
    re.IGNORECASE,
)
_INDEX_HEADING = re.compile(
    r"|#|index|idx|row([ _.]?(id|names?|number|no))?|unnamed: \d+|\.{3}\d+", re.IGNORECASE
)
"""Headings that pandas, R and spreadsheets give row numbers, and that no gene or sample has."""
_POSSIBLE_INDEX_HEADING = re.compile(r"n|no\.?|nr\.?|num(ber)?|id|x(\.1)?|v1", re.IGNORECASE)
_MIN_UNNAMED_INDEX_LENGTH = 10
_GENES_NAMED_LIKE_MARKERS = ("na", "nan")  # Drosophila's narrow abdomen and nanchung.


def is_gene_name(name: str) -> bool:
    """Return False for a missing `name`, a read counter's summary, a total, or a covariate such as age."""
    if is_missing(name):
        return name in _GENES_NAMED_LIKE_MARKERS
    return not _NON_GENE_NAME.fullmatch(name) and not is_identifier_heading(name)


def is_aggregate_name(name: str) -> bool:
    """Return whether `name` is one such as "Total" or "Mean"."""
    return bool(_AGGREGATE_NAME.fullmatch(name))


def find_gene_annotations(header: list[str]) -> set[int]:
    """Return the indexes of headings that describe genes, such as "Length".

    "Start" and "End" qualify only if there is also a chromosome column.
    """
    headings = [heading.lower() for heading in header]
    coordinates = ("start", "end", "stop") if {"chr", "chrom", "chromosome"}.intersection(headings) else ()
    return {
        column
        for column, heading in enumerate(headings)
        if heading in coordinates or _GENE_ANNOTATION_HEADING.fullmatch(heading)
    }


def has_row_numbers(table: Table, column: int) -> bool:
    """Return whether `column` numbers the rows.

    It must have distinct integers under a heading such as "index", or count up from 0 or 1 over enough
    rows to exclude a coincidence.
    """
    heading = table.header[column]
    if _INDEX_HEADING.fullmatch(heading):
        cells = table.get_column(column)
        return all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)
    if (start := table.rows[0].get_cell(column)) not in ("0", "1"):
        return False
    min_length = 3 if column == 0 else _MIN_UNNAMED_INDEX_LENGTH
    if len(table.rows) < min_length and not _POSSIBLE_INDEX_HEADING.fullmatch(heading):
        return False
    return all(row.get_cell(column) == str(number) for number, row in enumerate(table.rows, int(start)))
