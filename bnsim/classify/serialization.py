"""Fitted classifiers as JSON. The format is described in docs/saved_classifiers.md.

A file contains the parameters of the prediction rule, not the estimator's internal state, so its predictions
do not depend on the defaults of the release that loads it.
"""

import json
from functools import partial
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from bnsim.classify.base import BinnedClassifier
from bnsim.classify.regulon import RegulonClassifier
from bnsim.classify.regulon_serialization import (
    encode_scale_summary,
)
from bnsim.classify.rule_serialization import encode_rule
from bnsim.classify.saved_classifier import FORMAT, VERSION, SavedClassifier, decode_ranges
from bnsim.classify.transformers import Binarizer, DepthNormalizer, LogScale
from bnsim.utils.errors import ModelError
from bnsim.utils.estimator_validation import (
    find_columns,
)
from bnsim.utils.files import PathLike, read_text, replace_atomically
from bnsim.utils.json_values import build_json_object

_MAX_FILE_BYTES = 512 << 20


def save_classifier(model: BaseEstimator, path: PathLike, metadata: dict[str, Any] | None = None) -> None:
    """Save a fitted classifier as JSON.

    Parameters
    ----------
    model : estimator
        One of bnsim's fitted classifiers, alone or in a Pipeline after `DepthNormalizer`, `LogScale` and
        `Binarizer`.
    path : str or path-like
        The output file, which is replaced atomically.
    metadata : dict, optional
        JSON values to store with it. `lowest` and `highest` are reserved for the genes' training ranges,
        and `table_scale` for the scale of the table from which the genes were selected.

    Raises
    ------
    ModelError
        If the format cannot represent a step of `model`, or the training ranges in `metadata` are invalid.
    """
    document = model.document if isinstance(model, SavedClassifier) else _encode_classifier(model)
    document = document | {"metadata": document.get("metadata", {}) | (metadata or {})}
    serialize = partial(json.dumps, default=lambda array: array.tolist(), allow_nan=False)
    decode_ranges(json.loads(serialize(document["metadata"])), document["width"], has_log_transform=False)
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(serialize(document), encoding="utf-8")


def _encode_classifier(model: BaseEstimator) -> dict[str, Any]:
    *transformers, final = steps = (
        [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    )
    for step in steps:
        check_is_fitted(step)
    columns = (
        final.nodes_ if isinstance(final, BinnedClassifier) else getattr(final, "feature_names_in_", None)
    )
    document = {
        "format": FORMAT,
        "version": VERSION,
        "classes": final.classes_,
        "genes": columns,
        "width": final.n_features_in_,
        "transforms": [],
        "rule": encode_rule(final),
    }
    if transformers and isinstance(transformers[0], DepthNormalizer):
        document["total"] = transformers.pop(0).total_
    for index, step in enumerate(transformers):
        if not isinstance(step, Binarizer | LogScale):
            raise ModelError(
                f"cannot save a {type(step).__name__}; only DepthNormalizer, then LogScale and "
                "Binarizer, may precede the classifier"
            )
        names = getattr(step, "feature_names_in_", None)
        order = (
            slice(None) if names is None or columns is None else list(find_columns(columns, names).values())
        )
        if index == 0 and not isinstance(final, RegulonClassifier):  # That rule has its own checks.
            takes_logs, center, summary = step._level_check
            document["metadata"] = {"lowest": step.data_min_[order], "highest": step.data_max_[order]}
            document["level"] = {
                "log": takes_logs,
                "center": center[order],
                "summary": encode_scale_summary(summary),
            }
        if isinstance(step, Binarizer):
            document["transforms"].append({"kind": "threshold", "above": step.thresholds_[order]})
        elif step.log_:
            document["transforms"].append({"kind": "log2"})
    return document


def load_classifier(path: PathLike) -> SavedClassifier:
    """Load a classifier that `save_classifier` or `bnsim fit` wrote. No code in the file is executed.

    Parameters
    ----------
    path : str or path-like
        The JSON file.

    Returns
    -------
    SavedClassifier
        It has `predict`, `predict_proba`, `classes_`, `genes` and `metadata`.

    Raises
    ------
    ModelError
        If the file is not a valid saved classifier, or has a newer format version.
    """
    text = read_text(path, _MAX_FILE_BYTES)
    try:
        match json.loads(text, object_pairs_hook=build_json_object):
            case {"format": name, "version": int(version)} if name == FORMAT and version > VERSION:
                cause = f"is in version {version} of the format, which needs a newer bnsim"
            case document:
                return SavedClassifier(document)
    except (ValueError, RecursionError) as error:
        cause = f"is not a saved bnsim classifier, or is damaged: {error}"
    raise ModelError(f"{path} {cause}")
