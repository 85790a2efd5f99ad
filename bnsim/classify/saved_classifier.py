"""Validation of a saved classifier's document, and prediction from it."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array

from bnsim.classify.base import select_classes
from bnsim.classify.expression_scale import (
    MIN_PROFILE_GENES,
    SCALE_KINDS,
    apply_log_transform,
    describe_kind_mismatch,
    fit_scale,
)
from bnsim.classify.regulon_serialization import (
    decode_regulon_model,
    decode_scale_summary,
)
from bnsim.classify.rule_serialization import decode_rule
from bnsim.classify.training_ranges import LevelCheck, TrainingRanges
from bnsim.classify.transformers import scale_to_total
from bnsim.utils.errors import ModelError, format_names
from bnsim.utils.estimator_validation import (
    AlignedClassifierMixin,
    list_sample_names,
    reindex_columns,
    select_columns,
    unwrap_numeric_frame,
)
from bnsim.utils.json_values import JsonValue

FORMAT, VERSION = "bnsim classifier", 2
_OPTIONAL_KEYS = ("metadata", "total", "level")


class SavedClassifier(AlignedClassifierMixin, BaseEstimator):
    """A classifier loaded from a file. It predicts exactly as the original, and cannot be refitted.

    Parameters
    ----------
    document : dict
        The parsed JSON of a saved classifier.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    genes : list of str or None
        The names of the required columns, if the training data had names.
    metadata : dict
        The values stored with the classifier.

    Raises
    ------
    ModelError
        If `document` is not valid in its version of the format. The message has the path of the field.
    """

    def __init__(self, document: dict[str, Any]) -> None:
        self.document = document
        root = JsonValue(document)
        name, version, classes, genes, width, transforms, rule = root.get_fields(
            "format",
            "version",
            "classes",
            "genes",
            "width",
            "transforms",
            "rule",
            optional_keys=_OPTIONAL_KEYS,
        )
        name.get_choice([FORMAT])
        version.get_integers(minimum=1, maximum=VERSION)
        self._width = int(width.get_integers(minimum=1, maximum=2**31))
        self.classes_ = _decode_classes(classes)
        self.genes = _decode_genes(genes, self._width)
        self._transforms = [_decode_transform(transform, self._width) for transform in transforms.get_items()]
        self.metadata = document.get("metadata", {})
        self._ranges = decode_ranges(
            self.metadata, self._width, has_log_transform=apply_log_transform in self._transforms
        )
        self._total = float(root.get_field("total").get_positive_floats()) if "total" in document else None
        self._table_kind = None if self._total is None else "counts"
        if "table_scale" in self.metadata:
            self._table_kind = root.get_field("metadata").get_field("table_scale").get_choice(SCALE_KINDS)
        self._level_check = (
            _decode_level_check(root.get_field("level"), self._width) if "level" in document else None
        )
        self._regulon_model = None
        if rule.get_field("kind").value == "regulon":
            self._regulon_model = decode_regulon_model(rule, len(self.classes_), self._width)
            return
        if version.value > 1 and rule.get_field("kind").value == "regressions":
            rule.get_field("log_odds_scale")  # Only version 1 lacks it.
        with np.errstate(all="ignore"):
            self._predictor = decode_rule(rule, len(self.classes_), self._width, self.genes)
        self._apply_rule(np.broadcast_to(0.0, (1, self._width)))  # Finite parameters can still overflow.

    @property
    def accepts_missing_values(self) -> bool:
        """Whether X may have NaN, or lack some of `genes`."""
        return self._regulon_model is not None

    @property
    def needs_all_genes(self) -> bool:
        """Whether X must have the counts of all genes, and not only of `genes`, to give the depths."""
        return self._total is not None

    def predict_proba(self, X: ArrayLike, center: bool | None = None) -> np.ndarray:
        """Compute the class probabilities of each sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples. The columns of a DataFrame are matched by name.
        center : bool, optional
            As for `RegulonClassifier.predict_proba`; the other classifiers cannot center.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities in the order of `classes_`.

        Raises
        ------
        ModelError
            If X lacks a required column, is another kind of table than the file records, or the probabilities
            overflow. For a `RegulonClassifier`, as there.

        Warns
        -----
        UserWarning
            If the file records the training ranges, and many values of X are outside them.
        """
        values, kind_mismatch = self._prepare_values(X, center)
        if kind_mismatch:
            raise ModelError(f"X is not on the scale of the training data: {kind_mismatch}")
        if self._regulon_model:
            samples = list_sample_names(X, len(values))
            return self._regulon_model.predict_probabilities(
                values, samples, self.genes or range(self._width), center
            )
        if center:
            raise ModelError("only a regulon classifier can center a cohort")
        if ranges := self._ranges:
            hint = "so predictions may be unreliable; check that X was preprocessed like the training data"
            if (is_outlier := ranges.find_outlier_samples(values)).any():
                names = format_names(pd.DataFrame(X).index[is_outlier])
                warnings.warn(
                    f"most genes are outside their training ranges in {names}, {hint}", stacklevel=2
                )
            elif ranges.has_batch_shift(values) or self._describe_mismatch(values, None):
                warnings.warn(f"many values are outside their training ranges, {hint}", stacklevel=2)
        return self._apply_rule(self._transform_values(values))

    def is_on_another_scale(self, X: ArrayLike) -> bool:
        """Test whether X is on a different scale from the training data.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples. The columns of a DataFrame are matched by name.

        Returns
        -------
        bool
            Whether `describe_scale_mismatch` finds a difference.

        Raises
        ------
        ModelError
            If X lacks a required column.
        """
        return self.describe_scale_mismatch(X) is not None

    def describe_scale_mismatch(self, X: ArrayLike, center: bool | None = None) -> str | None:
        """Describe how the scale of X differs from that of the training data.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples. The columns of a DataFrame are matched by name.
        center : bool, optional
            As for `predict_proba`.

        Returns
        -------
        str or None
            None if no difference is evident, or the file does not describe the training data.

        Raises
        ------
        ModelError
            If X lacks a required column.
        """
        values, kind_mismatch = self._prepare_values(X, center)
        return kind_mismatch or self._describe_mismatch(values, center)

    def _describe_mismatch(self, values: np.ndarray, center: bool | None) -> str | None:
        if self._regulon_model:
            return self._regulon_model.normalize(values, center)[1]
        if (ranges := self._ranges) and ranges.has_scale_mismatch(values):
            return (
                f"its range is [{values.min():.3g}, {values.max():.3g}], and the training range is "
                f"[{min(self.metadata['lowest']):.3g}, {max(self.metadata['highest']):.3g}]"
            )
        return self._level_check.describe_shift(values) if self._level_check else None

    def _prepare_values(self, X: ArrayLike, center: bool | None) -> tuple[np.ndarray, str | None]:
        """Return the values of `genes`, and how the whole table differs in kind from the training table.

        For a regulon rule the values are transformed, and centering accepts a table of any kind.
        """
        model = self._regulon_model
        if self._table_kind:
            table = pd.DataFrame(X).select_dtypes(["number", "bool"])
            profiles = table.to_numpy(float)
            if kind_mismatch := describe_kind_mismatch(profiles, self._table_kind):
                if not (model and (model.centers_cohorts if center is None else center)):
                    return self._select_values(X), kind_mismatch
                logarithms = pd.DataFrame(fit_scale(profiles).normalize(profiles), columns=table.columns)
                return self._select_values(logarithms), None
        if self._total is not None:
            if np.shape(X)[1] < MIN_PROFILE_GENES:
                raise ModelError(
                    "X is not on the scale of the training data: the classifier needs the raw counts of all "
                    f"genes, and at least {MIN_PROFILE_GENES}"
                )
            X = scale_to_total(X, self._total)
        values = self._select_values(X)
        return self._transform_values(values) if model else values, None

    def _select_values(self, X: ArrayLike) -> np.ndarray:
        if self.accepts_missing_values:
            values = check_array(
                unwrap_numeric_frame(reindex_columns(X, self.genes)),
                dtype=np.float64,
                ensure_all_finite="allow-nan",
            )
        else:
            values = check_array(unwrap_numeric_frame(select_columns(X, self.genes)), dtype=np.float64)
        if values.shape[1] != self._width:
            raise ModelError(f"X needs {self._width} columns, not {values.shape[1]}")
        return values

    def _transform_values(self, values: np.ndarray) -> np.ndarray:
        for transform in self._transforms:
            values = transform(values)
        return values

    def _apply_rule(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            probabilities = self._predictor(values)
        if not np.isfinite(probabilities).all():
            raise ModelError("the class probabilities overflow; a parameter or a value of X is too large")
        return probabilities

    def predict(self, X: ArrayLike, center: bool | None = None) -> np.ndarray:
        """Predict the label of each sample, with the warnings of `predict_proba`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples. The columns of a DataFrame are matched by name.
        center : bool, optional
            As for `predict_proba`.

        Returns
        -------
        ndarray of shape (n_samples,)
            The most probable labels.

        Raises
        ------
        ModelError
            If X lacks a required column, or the probabilities overflow.
        """
        ties_to_last = self.document["rule"].get("ties") == "last"
        return self.classes_[select_classes(self.predict_proba(X, center), ties_to_last)]

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"<SavedClassifier: {format_names(self.classes_)} from {self._width} genes>"


def _decode_classes(field: JsonValue) -> np.ndarray:
    labels = [item.value for item in field.get_items()]
    field.require_condition(len(labels) >= 2, f"have at least 2 labels, not {len(labels)}")
    if set(map(type, labels)) not in ({str}, {bool}):
        field.require_condition(
            set(map(type, labels)) <= {int, float}, "be all strings, all numbers or all Booleans"
        )
        field.get_floats(None)
    classes = np.array(labels)
    field.require_condition(len(np.unique(classes)) == len(labels), "be distinct")
    return classes


def _decode_genes(field: JsonValue, width: int) -> list[str] | None:
    if field.value is not None:
        field.require_condition(all(type(item.value) is str for item in field.get_items(width)), "be strings")
        field.require_condition(len(set(field.value)) == width, "be distinct")
    return field.value


def _decode_transform(transform: JsonValue, width: int) -> Callable[[np.ndarray], np.ndarray]:
    if transform.get_field("kind").get_choice(("log2", "threshold")) == "log2":
        transform.get_fields("kind")
        return apply_log_transform
    _, thresholds = transform.get_fields("kind", "above")
    return partial(_apply_thresholds, thresholds.get_floats(width))


def _apply_thresholds(thresholds: np.ndarray, values: np.ndarray) -> np.ndarray:
    return 1.0 * (values > thresholds)


def _decode_level_check(field: JsonValue, width: int) -> LevelCheck:
    takes_logs, center, summary = field.get_fields("log", "center", "summary")
    return LevelCheck(takes_logs.get_boolean(), center.get_floats(width), decode_scale_summary(summary))


def decode_ranges(metadata: Any, width: int, has_log_transform: bool) -> TrainingRanges | None:
    field = JsonValue(metadata, "metadata")
    field.require_condition(isinstance(metadata, dict), "be an object")
    if metadata.keys().isdisjoint(("lowest", "highest")):
        return None
    minima, maxima = field.get_field("lowest").get_floats(width), field.get_field("highest").get_floats(width)
    field.require_condition((minima <= maxima).all(), "have lowest <= highest for each gene")
    return TrainingRanges(minima, maxima, has_log_transform)
