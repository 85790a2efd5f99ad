"""The selection of genes from a file, which all expression formats share."""

import abc
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from bnsim.utils.errors import SourceLocation, format_names
from bnsim.utils.names import match_names

type Aliases = Mapping[str, str | Iterable[str]]


class ExpressionSource(abc.ABC):
    """An expression file whose samples and genes are located, and whose values are parsed on request.

    `absent_genes` lists the requested genes that the file lacks.
    """

    _gene_axis_name: str
    """The format's term for the entries of `gene_names`, such as "rows"."""

    def __init__(
        self,
        source: str,
        gene_names: list[str],
        requested_genes: Iterable[str],
        indexes_by_gene: dict[str, list[int]],
    ) -> None:
        self._source = source
        self._gene_names = gene_names
        self._indexes_by_gene = indexes_by_gene
        self._requested_indexes = {index for indexes in indexes_by_gene.values() for index in indexes}
        self.absent_genes = [gene for gene in requested_genes if gene not in indexes_by_gene]

    def parse_genes(self, *, include_unrequested: bool = False) -> pd.DataFrame:
        """Parse the requested genes into a frame of samples by genes; missing values are NaN.

        A repeated gene is averaged, with a warning. `include_unrequested` appends all other genes, under the
        file's names. Raises `ModelError` if a value is ambiguous or not a number.
        """
        genes = [gene for gene, indexes in self._indexes_by_gene.items() for _ in indexes]
        gene_indexes = [index for indexes in self._indexes_by_gene.values() for index in indexes]
        if include_unrequested:
            other_indexes, non_gene_names = self._unrequested_partition
            genes += [self._gene_names[index] for index in other_indexes]
            gene_indexes += other_indexes
            message = f"these {self._gene_axis_name} are not genes, and are left out"
            warn_about_names(self._source, message, non_gene_names)
        values = self._parse_values(gene_indexes, list(self._samples))
        frame = pd.DataFrame(values, genes, list(self._samples.values()), copy=False)
        return average_repeated_genes(frame, self._source).T.rename_axis("sample")

    def parse_profiles(self) -> pd.DataFrame:
        """Parse all genes into a frame of samples by numbered genes; a non-numeric value is NaN.

        This serves statistics of the full table, such as its scale.
        """
        gene_indexes = [*self._requested_indexes, *self._unrequested_partition[0]]
        values = self._parse_values(gene_indexes, list(self._samples), strict=False)
        return pd.DataFrame(values.T, list(self._samples.values()), copy=False)

    def _set_samples(self, names_by_index: dict[int, str]) -> None:
        """Store the sample names, which must be distinct."""
        if repeated := [repr(name) for name, count in Counter(names_by_index.values()).items() if count > 1]:
            raise SourceLocation(self._source).build_error(
                f"more than one sample is named {format_names(repeated)}"
            )
        self._samples = names_by_index

    @abc.abstractmethod
    def _parse_values(self, genes: Sequence[int], samples: Sequence[int], strict: bool = True) -> np.ndarray:
        """Return a matrix of genes by samples, given the indexes of both.

        A value that is neither finite nor missing raises `ModelError` if `strict`, and is otherwise NaN.
        """

    @property
    @abc.abstractmethod
    def _unrequested_partition(self) -> tuple[list[int], list[str]]:
        """The indexes of the genes that were not requested, and the names of numbers that are not genes."""


def average_repeated_genes[T: (pd.DataFrame, pd.Series)](values: T, source: str) -> T:
    """Average the rows of `values` that have the same gene as their index, with a warning."""
    if values.index.is_unique:
        return values
    repeated = values.index[values.index.duplicated(keep=False)].unique().tolist()
    warn_about_names(source, "these genes are listed more than once, so each is averaged", repeated)
    return values.groupby(level=0, sort=False).mean()


def warn_about_names(source: str, message: str, names: list[str]) -> None:
    """Issue a warning that lists `names`, unless there are none."""
    if names:
        text = f"{source}: {message}: {format_names(names)}"
        warnings.warn(text, skip_file_prefixes=(str(Path(__file__).parent),))


def select_aliases(genes: Iterable[str] | None, aliases: Aliases | None) -> dict[str, list[str]]:
    """Return the aliases of each distinct name in `genes`."""
    genes = [] if genes is None else list(dict.fromkeys(genes))
    aliases_by_key: dict[str, list[str]] = defaultdict(list)
    for key, names in (aliases or {}).items():
        aliases_by_key[str(key).casefold()] += [names] if isinstance(names, str) else names
    alias_lists = list(aliases_by_key.values())
    return {
        gene: [alias for index in indexes for alias in alias_lists[index]]
        for gene, indexes in zip(genes, match_names(genes, aliases_by_key), strict=True)
    }


def match_genes(aliases_by_gene: dict[str, list[str]], names: list[str]) -> dict[str, list[int]]:
    """Return the indexes in `names` of each gene that is present: by its own name, or else by its aliases."""
    indexes_by_gene = dict(zip(aliases_by_gene, match_names(aliases_by_gene, names), strict=True))
    unmatched = [gene for gene, indexes in indexes_by_gene.items() if not indexes]
    if alias_spellings := {
        str(alias).casefold(): alias for gene in unmatched for alias in aliases_by_gene[gene]
    }:
        indexes_by_alias = dict(
            zip(alias_spellings, match_names(alias_spellings.values(), names), strict=True)
        )
        for gene in unmatched:
            indexes_by_gene[gene] = sorted(
                {
                    index
                    for alias in aliases_by_gene[gene]
                    for index in indexes_by_alias[str(alias).casefold()]
                }
            )
    return {gene: indexes for gene, indexes in indexes_by_gene.items() if indexes}
