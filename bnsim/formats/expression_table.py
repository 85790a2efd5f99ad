"""Expression tables and gene aliases."""

import functools
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd

from bnsim.formats.annotations import find_gene_annotations, has_row_numbers, is_aggregate_name, is_gene_name
from bnsim.formats.cells import is_missing, is_number, is_numeric
from bnsim.formats.expression_source import (
    Aliases,
    ExpressionSource,
    match_genes,
    select_aliases,
    warn_about_names,
)
from bnsim.formats.h5ad import AnnDataFile, is_h5ad
from bnsim.formats.headers import is_identifier_heading
from bnsim.formats.labels import read_sample_candidates
from bnsim.formats.table_parsing import read_rows, read_table
from bnsim.utils.errors import ModelError, SourceLocation, format_names
from bnsim.utils.files import PathLike
from bnsim.utils.names import count_matches, format_name


def read_aliases(path: PathLike) -> dict[str, list[str]]:
    """Map each case-folded gene name to all names in its row of the alias table at `path`.

    Rows that begin with "#" are comments. Missing-value markers are not names.
    """
    aliases: dict[str, list[str]] = defaultdict(list)
    for row in read_rows(path)[0]:
        if not row.has_hash_prefix or is_missing(row.cells[0]):
            names = [name for name in row.cells if not is_missing(name) or is_gene_name(name)]
            for name in names:
                aliases[name.casefold()] += names
    return dict(aliases)


def read_expression(
    path: PathLike, genes: Iterable[str] | None = None, aliases: Aliases | None = None
) -> pd.DataFrame:
    """Read an expression table.

    Parameters
    ----------
    path : str or path-like
        Delimited text or GCT, which may be gzipped, an Excel workbook, or an AnnData file (`.h5ad`).
    genes : iterable of str, optional
        The genes to select, under these names; a warning lists any that are absent. They determine
        whether the file has genes in rows or in columns. By default all genes are read, from rows.
    aliases : mapping of str to str or iterable of str, optional
        Other names under which each gene may appear.

    Returns
    -------
    pandas.DataFrame
        A row for each sample and a column for each gene. Missing values are NaN.

    Raises
    ------
    ModelError
        If the table is malformed or ambiguous, or has none of `genes`.
    OSError
        If the file cannot be opened.
    """
    file = open_expression(path, genes, aliases)
    if file.absent_genes:
        names = format_names(file.absent_genes, len(file.absent_genes))
        warnings.warn(f"{path} lacks these genes, which are left out: {names}", stacklevel=2)
    return file.parse_genes(include_unrequested=genes is None)


def open_expression(
    path: PathLike,
    genes: Iterable[str] | None,
    aliases: Aliases | None,
    labels_path: PathLike | None = None,
) -> ExpressionSource:
    """Open an expression table or AnnData file, and locate its samples and genes.

    Parameters
    ----------
    path, genes, aliases
        As in `read_expression`.
    labels_path : str or path-like, optional
        A labels file. Its sample names determine the orientation of a table where `genes` do not. If it is
        given, all of `genes` may be absent.

    Returns
    -------
    ExpressionSource
        The file, whose values are parsed on request.

    Raises
    ------
    ModelError
        If the file is malformed or ambiguous, or has none of `genes` and `labels_path` is None.
    """
    if is_h5ad(path):
        return AnnDataFile(path, genes, aliases, require_genes=labels_path is None)
    sample_candidates = None if labels_path is None else read_sample_candidates(labels_path)
    return ExpressionFile(path, genes, aliases, sample_candidates)


class ExpressionFile(ExpressionSource):
    """An expression table, whose layout is detected on construction. See `open_expression`.

    `sample_candidates` are the cells of the labels file, or None if there is no such file.
    """

    def __init__(
        self,
        path: PathLike,
        genes: Iterable[str] | None,
        aliases: Aliases | None = None,
        sample_candidates: list[str] | None = None,
    ) -> None:
        self._table = table = read_table(path)
        aliases_by_gene = select_aliases(genes, aliases)
        with SourceLocation(table.source).add_error_location():
            if genes is not None:
                gene_column, indexes_by_gene = self._locate_genes(aliases_by_gene, sample_candidates)
            else:
                gene_column = (
                    None if self._has_samples_in_rows(sample_candidates) else self._find_gene_column()
                )
                indexes_by_gene = {}
        self._has_genes_in_rows = gene_column is not None
        self._gene_axis_name = "rows" if self._has_genes_in_rows else "columns"
        gene_names = table.header if gene_column is None else table.get_column(gene_column)
        super().__init__(table.source, gene_names, aliases_by_gene, indexes_by_gene)
        self._sample_column = None
        if gene_column is None:
            self._sample_column = self._find_name_column(excluded=self._requested_indexes)
            self._set_samples(self._get_row_names(self._sample_column))
        else:
            self._set_samples(self._find_sample_columns(gene_column))
        if not self._samples:
            raise SourceLocation(table.source).build_error("no column holds numbers")
        self._drop_aggregate_samples()

    def _parse_values(self, genes: Sequence[int], samples: Sequence[int], strict: bool = True) -> np.ndarray:
        if self._has_genes_in_rows:
            return self._table.parse_numbers(genes, samples, strict=strict)
        columns = range(1, len(self._table.header))
        return self._table.parse_numbers(samples, genes, context_columns=columns, strict=strict).T

    def _locate_genes(
        self, aliases_by_gene: dict[str, list[str]], sample_candidates: list[str] | None
    ) -> tuple[int | None, dict[str, list[int]]]:
        """Return the column that names most genes, or None for the header, and the genes' indexes in it."""
        table = self._table
        identifier_columns = {0, *find_gene_annotations(table.header)}
        if any(format_name(gene).isdecimal() for gene in aliases_by_gene):  # Such as Entrez identifiers.
            identifier_columns.update((1, 2, 3, len(table.header) - 1))
        sampled_cells = zip(*(table.rows[k].cells for k in (0, len(table.rows) // 2, -1)), strict=False)
        value_columns = {  # A fast first pass, for tables with thousands of columns.
            k for k, cells in enumerate(sampled_cells) if is_number("".join(cells).replace("-", ""))
        }
        matches = {
            column: match_genes(aliases_by_gene, table.get_column(column))
            for column in range(table.annotation_column_count or len(table.header))
            if column in identifier_columns
            or (column not in value_columns and not table.is_numeric_column(column))
        }
        column = max(matches, key=lambda k: len(matches[k]))
        header_matches = match_genes(aliases_by_gene, table.header)
        if len(matches[column]) > len(header_matches):
            return column, matches[column]
        if len(matches[column]) < len(header_matches):
            return None, header_matches
        if sample_candidates is None:
            cause = "both rows and columns name" if header_matches else "no row or column names any of"
            raise ModelError(f"{cause} the genes {format_names(aliases_by_gene, 5)}; an alias table may help")
        if self._has_samples_in_rows(sample_candidates):
            return None, header_matches
        return column if matches[column] else self._find_gene_column(), matches[column]

    def _has_samples_in_rows(self, sample_candidates: list[str] | None) -> bool:
        """Return whether `sample_candidates` match a larger fraction of row names than of headings."""
        if not sample_candidates:
            return False
        headings = [cell for cell in self._table.header if cell and not is_identifier_heading(cell)]
        row_names = list(self._get_row_names(self._find_name_column()).values())
        heading_fraction, row_fraction = (
            count_matches(sample_candidates, names)[0] / max(len(names), 1) for names in (headings, row_names)
        )
        if heading_fraction == row_fraction:
            raise ModelError(
                f"cannot tell whether the samples are the columns ({format_names(headings, 3)}) "
                f"or the rows ({format_names(row_names, 3)}): the labels file names "
                f"{'both' if row_fraction else 'neither'}"
            )
        return row_fraction > heading_fraction

    def _find_gene_column(self) -> int:
        """Return the index of the column that names the genes, where no requested gene identifies it."""
        column = self._find_name_column(is_for_genes=True)
        if column is None or not any(self._table.get_column(column)):
            raise ModelError("no column names the genes")
        return column

    def _find_name_column(self, excluded: Collection[int] = (), is_for_genes: bool = False) -> int | None:
        """Return the index of the column that names the rows: the first, unless that holds other numbers."""
        table = self._table
        is_integer = 0 not in excluded and all(map(str.isdecimal, table.get_column(0)))
        is_row_number = is_integer and has_row_numbers(table, 0)
        has_heading = is_identifier_heading(table.header[0])
        if 0 not in excluded and not table.is_numeric_column(0):
            return 0
        if (
            0 not in excluded
            and has_heading
            and not (is_row_number and (is_for_genes or table.header[0].lower() == "id"))
        ):
            return 0
        columns = [k for k in range(1, len(table.header)) if k not in excluded]
        text_columns = [k for k in columns if not table.is_numeric_column(k)]
        named_columns = (
            k for k in (columns if is_row_number else text_columns) if is_identifier_heading(table.header[k])
        )
        distinct_columns = (
            k for k in text_columns if is_for_genes or len(set(table.get_column(k))) == len(table.rows)
        )
        fallback = 0 if is_integer or (0 not in excluded and not table.header[0]) else None
        if fallback == 0 and (has_heading or not (is_row_number or is_for_genes)):
            return next(named_columns, 0)
        return next(named_columns, None) or next(distinct_columns, fallback)

    def _get_row_names(self, column: int | None) -> dict[int, str]:
        """Return each row's sample name, or its number if no column has names."""
        if column is None:
            return {index: str(index + 1) for index in range(len(self._table.rows))}
        return dict(enumerate(self._table.get_column(column)))

    def _find_sample_columns(self, gene_column: int) -> dict[int, str]:
        """Return the headings of the columns of numbers that neither describe genes nor number the rows."""
        table = self._table
        if table.annotation_column_count:
            return dict(list(enumerate(table.header))[table.annotation_column_count :])
        columns = [k for k in range(len(table.header)) if k != gene_column and not has_row_numbers(table, k)]
        if columns[:1] == [0] and (
            is_identifier_heading(table.header[0])
            or (gene_column < len(table.header) - 1 and all(map(str.isdecimal, table.get_column(0))))
        ):
            del columns[0]  # Numeric identifiers before the symbols.
        numeric_columns = set(filter(table.is_numeric_column, columns))
        samples = {k: table.header[k] for k in sorted(numeric_columns - find_gene_annotations(table.header))}
        first = min(samples, default=0)
        skipped = [
            heading
            for k, heading in enumerate(table.header)
            if k not in samples and k not in (0, gene_column) and (k > first or table.is_numeric_column(k))
        ]
        warn_about_names(self._source, "these columns are not samples, and are left out", skipped)
        return samples

    def _drop_aggregate_samples(self) -> None:
        """Drop a sample named like "Total" if it is the sum or mean of the others in the first genes."""
        aggregates = [index for index, name in self._samples.items() if is_aggregate_name(name)]
        sample_indexes = [index for index in self._samples if index not in aggregates]
        if not aggregates or len(sample_indexes) < 2:
            return
        genes = [*self._requested_indexes, *self._unrequested_partition[0]][:20]
        values = np.ma.masked_invalid(self._parse_values(genes, sample_indexes + aggregates, strict=False))
        expected = values[:, : len(sample_indexes)].sum(axis=1), values[:, : len(sample_indexes)].mean(axis=1)
        dropped = [
            self._samples.pop(index)
            for index, actual in zip(aggregates, values[:, len(sample_indexes) :].T, strict=True)
            if any(np.ma.allclose(actual, aggregate, rtol=0.01, atol=0.05) for aggregate in expected)
        ]
        warn_about_names(self._source, "these aggregates of the samples are left out", dropped)

    @functools.cached_property
    def _unrequested_partition(self) -> tuple[list[int], list[str]]:
        table = self._table
        indexes, non_gene_names = [], []
        for index, name in enumerate(self._gene_names):
            if index in self._requested_indexes or index == self._sample_column:
                continue
            if self._has_genes_in_rows:
                has_numbers = is_numeric(map(table.rows[index].get_cell, self._samples))
                is_gene = has_numbers and is_gene_name(name)
                is_reported = has_numbers or len(table.rows[index].cells) > 1
            else:
                is_reported = has_numbers = table.is_numeric_column(index)
                is_gene = has_numbers and is_gene_name(name) and not has_row_numbers(table, index)
            if is_gene:
                indexes.append(index)
            elif is_reported:
                non_gene_names.append(name or "(unnamed)")
        return indexes, list(dict.fromkeys(non_gene_names))


def require_complete(table: pd.DataFrame, source: str) -> None:
    """Raise a ModelError that names the missing values of `table`, which was read from `source`."""
    if len(missing_indexes := np.argwhere(table.isna().to_numpy())):
        cells = (f"{table.columns[gene]} in {table.index[sample]}" for sample, gene in missing_indexes)
        raise SourceLocation(source).build_error(
            f"values are missing for {format_names(cells)}; fill them in, or leave those out"
        )
