"""Recovering the labels and names that scikit-learn's meta-estimators do not pass to `fit`.

They encode the labels as 0, 1, ..., and the bagging ensembles also convert X to an array. Nothing in the
arguments distinguishes their codes from a user's own 0 and 1, which may be in the opposite order, and
scikit-learn has no public hook for this. The originals are therefore read from its frames on the call stack.
Without such a frame nothing is decoded, so a label that has no knowledge raises an error.
"""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.multiclass import OneVsRestClassifier, OutputCodeClassifier
from sklearn.utils.parallel import Parallel

_ENCODING_MODULES = ("sklearn.ensemble._voting", "sklearn.ensemble._stacking")
_BAGGING_TASK = "_parallel_build_estimators"
_ENSEMBLE_TASKS = ("_fit_single_estimator", "_fit_binary", "cross_val_predict")


def decode_labels(labels: Sequence[Any]) -> list[Any]:
    """Undo the label encoding of each meta-estimator on the call stack, from the innermost outwards."""
    decoded, encoder_ids = list(labels), set()
    for module, function, variables in _iterate_sklearn_frames():
        encoder, classes = None, None
        if function == _BAGGING_TASK:
            encoder = variables.get("ensemble")
        elif function == "cross_val_predict":
            encoder = variables.get("le")
        elif function == "fit" and module in _ENCODING_MODULES:
            encoder = variables.get("self")
        elif function == "_fit_ovo_binary":
            classes = [variables["i"], variables["j"]]
        elif function == "fit" and isinstance(
            variables.get("self"), OneVsRestClassifier | OutputCodeClassifier
        ):
            owner = variables["self"]
            is_binary = isinstance(owner, OneVsRestClassifier) and len(owner.classes_) == 2
            classes = owner.classes_ if is_binary else ["pooled class 0", "pooled class 1"]
        if encoder is not None and id(encoder) not in encoder_ids:
            encoder_ids.add(id(encoder))
            classes = getattr(encoder, "classes_", None)
        if classes is not None:
            label_by_code = dict(enumerate(np.asarray(classes, object).tolist()))
            decoded = [label_by_code.get(code, code) for code in decoded]
    return decoded


def is_encoding_worker() -> bool:
    """Return whether this is a parallel task whose labels were encoded in another process or thread.

    In that case `decode_labels` cannot decode them.
    """
    is_encoded = False
    for _, function, variables in _iterate_sklearn_frames():
        owner = variables.get("self")
        if isinstance(owner, Parallel):
            is_encoded = False
        elif function == "_fit_and_predict":
            is_encoded = variables.get("method") != "predict"
        elif function == "__call__" and getattr(owner, "__name__", None) in _ENSEMBLE_TASKS:
            is_encoded = True
    return is_encoded


def is_fitting_class_pair() -> bool:
    """Return whether a one-versus-one ensemble on the call stack passed only two of its classes."""
    return any(function == "_fit_ovo_binary" for _, function, _ in _iterate_sklearn_frames())


def get_bagged_columns() -> list[str] | None:
    """Return the names of the columns that a bagging ensemble on the call stack passed as an array, or None.

    A column that was drawn more than once has a suffix on each repeat.
    """
    for _, function, variables in _iterate_sklearn_frames():
        if function == _BAGGING_TASK and hasattr(variables.get("ensemble"), "feature_names_in_"):
            names = pd.Series(variables["ensemble"].feature_names_in_)
            if variables["requires_feature_indexing"]:
                names = names.iloc[variables["features"]].reset_index(drop=True)
            return names.mask(names.duplicated(), names + " (copy " + names.index.astype(str) + ")").tolist()
    return None


def iterate_unsplit_data() -> Iterator[Any]:
    """Yield the X and y, before splitting, of each cross-validation on the call stack."""
    for _, _, variables in _iterate_sklearn_frames():
        if "train" in variables and "test" in variables:
            yield from (variables.get("X"), variables.get("y"))


def _iterate_sklearn_frames() -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    """Yield the module, function name and local variables of each frame, from the innermost outwards."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if (module := frame.f_globals.get("__name__", "")).startswith("sklearn."):
            yield module, frame.f_code.co_name, frame.f_locals
