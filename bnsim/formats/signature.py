"""Signatures: tables of effect sizes by gene, such as the results of differential expression analyses."""

import re
import unicodedata
from collections.abc import Collection, Iterable

import pandas as pd

from bnsim.formats.annotations import find_gene_annotations, has_row_numbers, is_gene_name
from bnsim.formats.cells import is_number, is_text
from bnsim.formats.delimited import Row
from bnsim.formats.expression_source import average_repeated_genes
from bnsim.formats.headers import is_identifier_heading
from bnsim.formats.table_parsing import Table, build_table, read_rows
from bnsim.utils.errors import SourceLocation, format_names
from bnsim.utils.files import PathLike
from bnsim.utils.names import count_matches, match_names

_STATISTIC_HEADING = re.compile(r"stat|t|scores", re.IGNORECASE)
"""DESeq2, limma and scanpy."""
_FOLD_CHANGE_HEADING = re.compile(r"(avg[ _.])?log2?[ _.]?(fc|fold[ _.]?changes?)|avg_diff", re.IGNORECASE)
"""log2FoldChange in DESeq2, logFC in limma and edgeR, logfoldchanges in scanpy, and avg_log2FC in Seurat."""
_P_VALUE_HEADING = re.compile(r"(adj.?)?[pq](.?val(ue)?s?)?(.?adj)?|fdr", re.IGNORECASE)
_SYMBOL_HEADING = re.compile(r"(\w+[ _.]?)?symbols?|(external_)?gene[ _.]?names?", re.IGNORECASE)
_GENE_HEADING = re.compile(r"genes?|names", re.IGNORECASE)
_GROUP_HEADINGS = ("group", "cluster")
"""The column with which scanpy and Seurat concatenate the results of several classes."""
_SINGLE_LETTER_STATISTICS = ("t", "B", "F")
"""Next to logFC, these are columns of limma or edgeR, even if classes have the same names."""


def read_signature(
    path: PathLike, labels: Iterable[object], genes: Collection[str] = ()
) -> pd.Series | pd.DataFrame:
    """Read effect sizes by gene.

    Parameters
    ----------
    path : str or path-like
        A table with a row for each gene. With two columns, as in a `.rnk` file, it needs no header.
    labels : iterable
        The class labels.
    genes : collection of str, optional
        The genes of the expression data. If several columns name genes, the one that matches most of these
        is the index. On a tie, gene symbols are preferred.

    Returns
    -------
    pandas.Series or pandas.DataFrame
        A frame with a column for each of `labels` that heads a numeric column, or that is a value of a
        column "group" or "cluster". Otherwise a series: the only numeric column, else the signed test
        statistic, else the log fold change. Genes without a value are omitted, and repeated genes are
        averaged with a warning.

    Raises
    ------
    ModelError
        If the table is malformed, or the column of effect sizes is absent or ambiguous.
    """
    rows, separator = read_rows(path)
    table = build_table(_insert_missing_header(rows), separator, str(path), _is_expected_heading)
    classes, location = list(dict.fromkeys(labels)), SourceLocation(table.source)
    group_column = next((k for k, text in enumerate(table.header) if text.lower() in _GROUP_HEADINGS), None)
    columns = [k for k in range(len(table.header)) if k != group_column]
    gene_column = _find_gene_column(table, columns, genes)
    annotation_columns = {gene_column, *find_gene_annotations(table.header)}
    numeric_columns = [
        k
        for k in columns
        if k not in annotation_columns and table.is_numeric_column(k) and not has_row_numbers(table, k)
    ]
    names = table.get_column(gene_column)
    row_indexes = [index for index, name in enumerate(names) if is_gene_name(name)]

    def parse_effects(column: int, indexes: list[int]) -> pd.Series:
        values = table.parse_numbers(indexes, [column], context_columns=numeric_columns)[:, 0]
        effects = pd.Series(values, [names[index] for index in indexes], name=table.header[column]).dropna()
        if effects.empty:
            raise location.build_error(f"no gene has a value in the column {table.header[column]!r}")
        return average_repeated_genes(effects, table.source).rename_axis("gene")

    if class_columns := _find_class_columns(table, numeric_columns, classes):
        effects = {label: parse_effects(k, row_indexes) for label, k in class_columns.items()}
    else:
        column = _find_effect_column(table, numeric_columns)
        if group_column is None or not (groups := _group_rows(table, group_column, row_indexes, classes)):
            return parse_effects(column, row_indexes)
        effects = {label: parse_effects(column, indexes) for label, indexes in groups.items()}
    return pd.concat(effects, axis="columns", sort=False)


def _is_expected_heading(cell: str) -> bool:
    return is_identifier_heading(cell) or bool(_FOLD_CHANGE_HEADING.fullmatch(cell))


def _insert_missing_header(rows: list[Row]) -> list[Row]:
    """Insert a header if the first row with several cells has a gene and its value."""
    for index, row in enumerate(rows):
        first_cell, *values = row.cells
        is_heading = is_identifier_heading(first_cell.lstrip("# ")) or not first_cell
        if values and (is_heading or not row.has_hash_prefix):
            if len(values) == 1 and not is_heading and _is_data_row(first_cell, values[0]):
                return [Row(row.line, ["gene", "score"]), *rows[index:]]
            break
    return rows


def _is_data_row(name: str, value: str) -> bool:
    """Return whether two cells are data, possibly with an invalid `value` such as "Inf" or "< 3"."""
    word = unicodedata.normalize("NFKC", value).split()[-1].lstrip("+-").lower()
    return not is_text(value) or (" " not in name and (is_number(word) or word in ("inf", "infinity")))


def _find_gene_column(table: Table, columns: list[int], genes: Collection[str]) -> int:
    """Return the index of the column that names most of `genes`, else of the symbols, else of any names."""

    def rank_column(column: int) -> tuple[int, ...]:
        heading = table.header[column]
        return (
            count_matches(genes, table.get_column(column))[0] if len(genes) else 0,
            bool(_SYMBOL_HEADING.fullmatch(heading)),
            bool(_GENE_HEADING.fullmatch(heading)),
            not has_row_numbers(table, column),
        )

    candidates = [
        k
        for k in columns
        if (is_identifier_heading(table.header[k]) and any(table.get_column(k)))
        or (k == 0 and all(map(str.isdecimal, table.get_column(k))))  # Entrez identifiers as row names.
        or (not table.is_numeric_column(k) and any(map(is_text, table.get_column(k))))
    ]
    if not candidates:
        raise SourceLocation(table.source).build_error("no column names the genes")
    return max(candidates, key=rank_column)


def _find_class_columns(table: Table, columns: list[int], classes: list[object]) -> dict[object, int]:
    """Return the index of the column that each class heads, among `columns`."""
    if any(map(_FOLD_CHANGE_HEADING.fullmatch, table.header)):
        columns = [k for k in columns if table.header[k] not in _SINGLE_LETTER_STATISTICS]
    location = SourceLocation(table.source)
    with location.add_error_location():
        matches = dict(zip(classes, match_names(classes, [table.header[k] for k in columns]), strict=True))
    if repeated := [repr(label) for label, indexes in matches.items() if len(indexes) > 1]:
        raise location.build_error(f"more than one column is named {format_names(repeated)}")
    return {label: columns[indexes[0]] for label, indexes in matches.items() if indexes}


def _find_effect_column(table: Table, columns: list[int]) -> int:
    """Return the index of the only column, else of the signed statistic, else of the log fold change."""
    if len(columns) == 1 and not _P_VALUE_HEADING.fullmatch(table.header[columns[0]]):
        return columns[0]
    statistics, fold_changes = (
        [k for k in columns if pattern.fullmatch(table.header[k])]
        for pattern in (_STATISTIC_HEADING, _FOLD_CHANGE_HEADING)
    )

    def has_negative_values(column: int) -> bool:
        return any(cell.startswith(("-", "−")) and is_number(cell) for cell in table.get_column(column))

    if any(map(has_negative_values, fold_changes)):  # In DESeq2's likelihood-ratio test, stat is unsigned.
        statistics = list(filter(has_negative_values, statistics))
    if len(candidates := statistics or fold_changes) != 1:
        headings = format_names((repr(table.header[k]) for k in candidates or columns), 20)
        raise SourceLocation(table.source).build_error(
            "expected one column of signed effect sizes, such as logFC, or columns named after the classes; "
            f"found {headings or 'no numeric column'}"
        )
    return candidates[0]


def _group_rows(
    table: Table, column: int, row_indexes: list[int], classes: list[object]
) -> dict[object, list[int]]:
    """Return the `row_indexes` of each class in `column`; none if that has one value, which is no class."""
    cells = table.get_column(column)
    groups = [cells[index] for index in row_indexes]
    location = SourceLocation(table.source)
    with location.add_error_location():
        matches = match_names(classes, groups)
    if not any(matches) and len(set(groups)) > 1:
        raise location.build_error(
            f"the column {table.header[column]!r} has the values {format_names(dict.fromkeys(groups))}; "
            f"expected the classes {format_names(classes)}"
        )
    return {
        label: [row_indexes[index] for index in indexes]
        for label, indexes in zip(classes, matches, strict=True)
        if indexes
    }
