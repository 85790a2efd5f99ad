"""AnnData files, of which only `X`, `obs` and `var` are read."""

import contextlib
import functools
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
lazy import h5py
lazy from anndata.io import read_elem
lazy from scipy import sparse

from bnsim.formats.annotations import find_gene_annotations, is_gene_name
from bnsim.formats.delimited import Row
from bnsim.formats.expression_source import Aliases, ExpressionSource, match_genes, select_aliases
from bnsim.formats.table_parsing import Table
from bnsim.utils.errors import BnsimError, ModelError, SourceLocation, format_names
from bnsim.utils.files import PathLike, get_suffix
from bnsim.utils.names import format_name
from bnsim.utils.validation import require_memory

_BYTES_PER_VALUE = 24
"""A float64, and two temporary copies of it."""


def is_h5ad(path: PathLike) -> bool:
    """Return whether `path` has the suffix of an AnnData file."""
    return get_suffix(path) == ".h5ad"


def read_observations(path: PathLike) -> Table:
    """Read `obs` as text, with the sample names in the first column. Missing values are empty."""
    with _open_file(path) as file:
        obs = _read_frame(file, "obs")
    columns = [_format_cells(obs.index), *(_format_cells(column) for _, column in obs.items())]
    rows = [Row(0, list(cells)) for cells in zip(*columns, strict=True)]
    return Table(str(path), ["", *map(str, obs.columns)], rows, None)


class AnnDataFile(ExpressionSource):
    """The matrix `X` of an AnnData file. See `open_expression`.

    The gene names are `var_names`, or the column of `var` that matches more of `genes`. If `require_genes`,
    at least one of `genes` must be present.
    """

    _gene_axis_name = "variables"

    def __init__(
        self, path: PathLike, genes: Iterable[str] | None, aliases: Aliases | None, *, require_genes: bool
    ) -> None:
        aliases_by_gene = select_aliases(genes, aliases)
        with _open_file(path) as file:
            obs, var = _read_frame(file, "obs"), _read_frame(file, "var")
            self._matrix = _read_matrix(file, (len(obs), len(var)))
        with SourceLocation(str(path)).add_error_location():
            matches = ((names, match_genes(aliases_by_gene, names)) for names in _generate_gene_names(var))
            gene_names, indexes_by_gene = max(matches, key=lambda match: len(match[1]))
            if require_genes and genes is not None and not indexes_by_gene:
                raise ModelError(
                    "neither var_names nor a column of var names any of the genes "
                    f"{format_names(aliases_by_gene, 5)}; an alias table may help"
                )
        super().__init__(str(path), gene_names, aliases_by_gene, indexes_by_gene)
        self._set_samples(dict(enumerate(_format_cells(obs.index))))

    def _parse_values(self, genes: Sequence[int], samples: Sequence[int], strict: bool = True) -> np.ndarray:
        require_memory(
            _BYTES_PER_VALUE * len(genes) * len(samples),
            f"{self._source}: a dense matrix of {len(samples):,} samples by {len(genes):,} genes",
            "aggregate single cells by sample, or select fewer",
        )
        block = self._matrix[:, genes][samples]
        values = (block if isinstance(block, np.ndarray) else block.toarray()).astype(float, copy=False).T
        if (is_infinite := np.isinf(values)).any() and strict:
            gene, sample = np.argwhere(is_infinite)[0]
            raise SourceLocation(self._source).build_error(
                f"X is {values[gene, sample]} for {self._gene_names[genes[gene]]} in "
                f"{self._samples[samples[sample]]}; expected a finite number or NaN"
            )
        values[is_infinite] = np.nan
        return values

    @functools.cached_property
    def _unrequested_partition(self) -> tuple[list[int], list[str]]:
        indexes, non_gene_names = [], []
        for index, name in enumerate(self._gene_names):
            if index in self._requested_indexes:
                continue
            if is_gene_name(name):
                indexes.append(index)
            else:
                non_gene_names.append(name or "(unnamed)")
        return indexes, list(dict.fromkeys(non_gene_names))


@contextlib.contextmanager
def _open_file(path: PathLike) -> Iterator[h5py.File]:
    """Open an HDF5 file, and convert the libraries' exceptions in the block to errors that name `path`."""
    Path(path).open("rb").close()  # Unlike h5py's, this OSError has the file name as an attribute.
    try:
        with (
            SourceLocation(str(path)).add_error_location(),
            warnings.catch_warnings(action="ignore"),  # anndata warns about the encodings of older versions.
            h5py.File(path, "r") as file,
        ):
            yield file
    except ImportError:
        raise BnsimError(f"reading {path} requires anndata: install bnsim with its 'h5ad' extra") from None
    except BnsimError, MemoryError:
        raise
    except Exception as error:  # The type depends on the damaged element, and some of anndata's are private.
        cause = str(error).partition("\n")[0]
        raise ModelError(f"{path}: the file is damaged, or is not an AnnData file: {cause}") from None


def _read_frame(file: h5py.File, key: str) -> pd.DataFrame:
    """Read the element `key`, which must be a data frame."""
    if key not in file or not isinstance(frame := read_elem(file[key]), pd.DataFrame):
        raise ModelError(f"there is no data frame {key!r}; expected a file written by anndata 0.7 or later")
    return frame


def _read_matrix(file: h5py.File, expected_shape: tuple[int, int]) -> np.ndarray | sparse.spmatrix:
    """Read `X`, dense or sparse as it is stored, and validate it."""
    if "X" not in file or file["X"].attrs.get("encoding-type") == "null":
        layers = format_names(file.get("layers", ()))
        hint = f"; assign one of the layers to it: {layers}" if layers else ""
        raise ModelError(f"there is no matrix X{hint}")
    datasets = file["X"].values() if isinstance(file["X"], h5py.Group) else [file["X"]]
    require_memory(sum(dataset.nbytes for dataset in datasets), f"{file.filename}: X")
    matrix = read_elem(file["X"])
    if matrix.shape != expected_shape:
        raise ModelError(f"X has shape {matrix.shape}, but obs and var have the lengths {expected_shape}")
    if not math.prod(matrix.shape):
        raise ModelError(f"X is empty: its shape is {matrix.shape}")
    if matrix.dtype.kind not in "biuf":
        raise ModelError(f"X has dtype {matrix.dtype}; expected real numbers")
    if sparse.issparse(matrix):
        matrix.check_format(full_check=True)  # SciPy's indexing does not check the stored indexes' bounds.
    return matrix


def _generate_gene_names(var: pd.DataFrame) -> Iterator[list[str]]:
    """Generate `var_names`, then each column that may name genes, with `var_names` for its missing values."""
    yield (var_names := _format_cells(var.index))
    annotation_columns = find_gene_annotations(list(map(str, var.columns)))  # Such as Entrez identifiers.
    for index, (_, column) in enumerate(var.items()):
        if index in annotation_columns or not pd.api.types.is_numeric_dtype(column):
            yield [name or default for name, default in zip(_format_cells(column), var_names, strict=True)]


def _format_cells(values: pd.Series | pd.Index) -> list[str]:
    """Return `values` as text, with an empty string for each missing value."""
    pairs = zip(values.tolist(), values.isna().tolist(), strict=True)
    return ["" if is_missing else format_name(value) for value, is_missing in pairs]
