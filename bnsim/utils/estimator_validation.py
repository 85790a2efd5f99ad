"""Validation of X and y for all estimators, with genes and samples matched by name."""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import is_integer_dtype
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data

from bnsim.utils.errors import ModelError, find_closest_name, format_names
from bnsim.utils.meta_estimators import get_bagged_columns, iterate_unsplit_data
from bnsim.utils.names import count_matches, format_name, match_names


class _AlignedScoreMixin:
    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Compute the accuracy of a classifier, or the R² of a regressor.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The test samples.
        y : array-like of shape (n_samples,)
            The true targets. A Series is matched to the rows of a DataFrame X by sample name.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each sample, matched in the same way.

        Returns
        -------
        float
            The score of `predict(X)` against `y`.

        Raises
        ------
        ModelError
            If a sample of X has no value in `y` or `sample_weight`, or conflicting values.
        """
        weights = align_samples(X, sample_weight, "sample_weight")
        return super().score(X, align_samples(X, y), weights)  # type: ignore[misc]


class AlignedClassifierMixin(_AlignedScoreMixin, ClassifierMixin):
    """A `ClassifierMixin` whose `score` matches samples by name."""


class AlignedRegressorMixin(_AlignedScoreMixin, RegressorMixin):
    """A `RegressorMixin` whose `score` matches samples by name."""


def validate_training_data(
    estimator: Any, X: Any, y: Any, genes: Sequence[str] | None = None, **check_options: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return X and y as aligned arrays, and record the column names on `estimator`.

    Only the columns `genes` are retained, or all if it is None. `check_options` are passed to `check_X_y`.
    """
    estimator._array_columns = get_bagged_columns()
    y = align_samples(X, y, warn_on_reorder=True)
    X = _format_columns(select_columns(_restore_column_names(estimator, X), genes))
    validate_data(estimator, X, y, skip_check_array=True)
    return check_X_y(unwrap_numeric_frame(X), y, estimator=estimator, **check_options)


def validate_unlabeled_data(estimator: Any, X: Any, reset: bool = True, **check_options: Any) -> np.ndarray:
    """Return X as an array. Record its column names on `estimator` if `reset`, and otherwise check them."""
    values = check_array(unwrap_numeric_frame(X), input_name="X", estimator=estimator, **check_options)
    is_named = isinstance(X, pd.DataFrame) and (
        reset or hasattr(estimator, "feature_names_in_") or X.columns.inferred_type == "string"
    )
    validate_data(estimator, _format_columns(X) if is_named else values, reset=reset, skip_check_array=True)
    return values


def validate_prediction_data(
    estimator: Any, X: Any, genes: Sequence[str] | None = None, **check_options: Any
) -> np.ndarray:
    """Return as an array the columns of X that `estimator` was fitted on, in the same order.

    `genes` selects the columns if the estimator was fitted without column names.
    """
    check_is_fitted(estimator)
    fitted_columns = tuple(getattr(estimator, "feature_names_in_", ()))
    X = select_columns(_restore_column_names(estimator, X), fitted_columns or genes)
    return validate_unlabeled_data(
        estimator, X if fitted_columns or not genes else unwrap_numeric_frame(X), False, **check_options
    )


def unwrap_numeric_frame(X: Any) -> Any:
    """Convert a numeric DataFrame to an array: scikit-learn's per-column checks are slower than most fits."""
    return values if isinstance(X, pd.DataFrame) and (values := X.to_numpy()).dtype.kind in "fiub" else X


def _restore_column_names(estimator: Any, X: Any) -> Any:
    """Restore the column names that a bagging ensemble removed."""
    columns = getattr(estimator, "_array_columns", None)
    is_bagged = columns and isinstance(X, np.ndarray) and X.shape[1:] == (len(columns),)
    return pd.DataFrame(X, columns=columns) if is_bagged else X


def _format_columns(X: Any) -> Any:
    """Convert column names such as Entrez identifiers to strings, the only type that scikit-learn records."""
    if not isinstance(X, pd.DataFrame) or _is_default_index(X.columns):
        return X
    names = X.columns if X.columns.inferred_type == "string" else list(map(format_name, X.columns))
    # scikit-learn iterates over the names, which is several times slower with pandas' string dtype.
    return X.set_axis(pd.Index(names, dtype=object), axis=1)


def _is_default_index(index: pd.Index) -> bool:
    """Return whether `index` is pandas' default 0, 1, ..."""
    return _is_unnamed_integer(index) and index.equals(pd.RangeIndex(len(index)))


def _is_unnamed_integer(index: pd.Index) -> bool:
    return index.name is None and is_integer_dtype(index.dtype)


def find_columns[Gene: Hashable](genes: Iterable[Gene], columns: Sequence[Hashable]) -> dict[Gene, int]:
    """Map each gene that is present to its column index, or raise ModelError if it matches several.

    `columns` holds the column names, or is a `range` if the columns have only numbers.
    """
    genes = list(genes)
    if isinstance(columns, range):
        numbers: dict[Hashable, int] = {number: number for number in columns}
        return {gene: numbers[gene] for gene in genes if gene in numbers}
    matches = dict(zip(genes, match_names(genes, columns), strict=True))
    if repeated := [gene for gene, indexes in matches.items() if len(indexes) > 1]:
        raise ModelError(f"X has more than one column for {format_names(repeated)}")
    return {gene: indexes[0] for gene, indexes in matches.items() if indexes}


def select_columns(X: Any, genes: Sequence[str] | None, parameter: str = "X") -> Any:
    """Return the columns of a DataFrame that match `genes`, in that order and renamed to `genes`."""
    if not genes or not isinstance(X, pd.DataFrame) or (columns := X.columns.tolist()) == list(genes):
        return X
    if _is_default_index(X.columns) and not set(genes) <= set(map(str, columns)):
        return X
    indexes = find_columns(genes, columns)
    if missing_genes := [gene for gene in genes if gene not in indexes]:
        suggestion = find_closest_name(missing_genes[0], map(str, X.columns.delete(list(indexes.values()))))
        raise ModelError(
            f"{parameter} lacks the columns {format_names(missing_genes, 12)}"
            + (f"; it has {suggestion!r}" if suggestion else "")
        )
    return X.iloc[:, [indexes[gene] for gene in genes]].set_axis(list(genes), axis=1)


def reindex_columns(X: Any, genes: Sequence[str] | np.ndarray | None) -> Any:
    """Like `select_columns`, but a gene that a DataFrame lacks becomes a column of NaN."""
    if genes is None or not isinstance(X, pd.DataFrame) or _is_default_index(X.columns):
        return X
    if (columns := X.columns.tolist()) == (genes := list(genes)):
        return X
    if not (indexes := find_columns(genes, columns)):
        raise ModelError(f"X has none of the columns {format_names(genes, 5)}")
    return X.iloc[:, list(indexes.values())].set_axis(list(indexes), axis=1).reindex(columns=genes)


def list_column_names(X: Any) -> tuple[str, ...] | range:
    """Return the column names that an estimator would record for X, or else the column numbers."""
    is_named = isinstance(X, pd.DataFrame) and not _is_default_index(X.columns)
    return tuple(_format_columns(X).columns.tolist()) if is_named else range(np.shape(X)[1])


def list_sample_names(X: Any, sample_count: int) -> Sequence[object]:
    """Return the index of a DataFrame, or else the row numbers."""
    return X.index if isinstance(X, pd.DataFrame) else range(sample_count)


def align_samples(X: Any, values: Any, parameter: str = "y", warn_on_reorder: bool = False) -> Any:
    """Reorder per-sample `values` like the rows of X, if both have sample names.

    `values` may contain additional samples; `parameter` is its name in messages. Raises ModelError if a
    sample of X has no value, or conflicting values.
    """
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if not (isinstance(X, pd.DataFrame) and isinstance(values, pd.Series)):
        return values
    if X.index.equals(values.index) or _has_row_numbers(X.index, values.index):
        return values
    matches = match_names(X.index, values.index)
    codes = pd.factorize(values)[0]
    if unresolved := [
        sample for sample, rows in zip(X.index, matches, strict=True) if len(set(codes[rows])) != 1
    ]:
        raise ModelError(
            f"{parameter} needs one label for {format_names(unresolved)}, and its index has "
            f"{format_names(values.index, 3)}; pass {parameter}.loc[X.index], or an array to match by "
            "position"
        )
    order = [rows[0] for rows in matches]
    if warn_on_reorder and order != sorted(order):
        warnings.warn(
            "the labels are in another order than X, and were matched by name; scikit-learn's metrics match "
            "by position, so pass y.loc[X.index]",
            stacklevel=4,
        )
    return values.iloc[order].set_axis(X.index)


def _has_row_numbers(first: pd.Index, second: pd.Index) -> bool:
    """Return whether either index is a default index, or a cross-validation subset of one."""
    if _is_default_index(first) or _is_default_index(second):
        return True
    integer_count = _is_unnamed_integer(first) + _is_unnamed_integer(second)
    if not integer_count or len(first) != len(second):
        return False
    unsplit = (data for data in iterate_unsplit_data() if isinstance(data, pd.DataFrame | pd.Series))
    if any(_is_default_index(data.index) for data in unsplit):
        return True
    return integer_count == 1 and not count_matches(first, second)[0]


def encode_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sorted classes, the class index of each sample, and the size of each class."""
    check_classification_targets(labels)
    classes, class_indexes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if len(classes) < 2:
        raise ModelError(f"y has only one class, {classes.tolist()[0]!r}; at least two are needed")
    return classes, class_indexes, counts
