"""Recognizing the scale of an expression table, and bringing it to log2 units at a common depth."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bnsim.utils.errors import ModelError, require_valid_names

SCALE_KINDS = ("log", "linear", "counts")

MIN_PROFILE_GENES = 50
"""In a table of fewer genes, a sample's total says more about those genes than about its depth."""

_KIND_DESCRIPTIONS = frozendict(log="logarithms", linear="unlogged values", counts="raw counts")
_MAX_LOG_VALUE, _MAX_PROFILE_LOG_VALUE = 100, 30
_MAX_COUNT_TOTAL = 1e6
_MAX_READ_VALUE = 3


class ExpressionScale(NamedTuple):
    """How a table is normalized."""

    kind: str
    """One of `SCALE_KINDS`. Values on any but "log" become log2(1 + x)."""
    detected_kind: str
    """What `detect_kind` found in the training data, also where the user chose another `kind`."""
    total: float | None = None
    """If not None, each sample is first scaled to this sum."""
    median_depth: float | None = None
    """The median sum of the training samples."""

    def normalize(self, values: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
        """Return `values` in log2 units. `reference` is as for `compute_depths`."""
        if self.kind == "log":
            return values
        if self.total is not None:
            values = values * (self.total / compute_depths(values, reference))[:, None]
        return apply_log_transform(values)


def fit_scale(values: np.ndarray, kind: str = "auto") -> ExpressionScale:
    """Choose the normalization of training `values` on the scale `kind`, which "auto" detects."""
    require_valid_names([kind], ("auto", *SCALE_KINDS), "scale")
    detected_kind = detect_kind(values)
    kind = detected_kind if kind == "auto" else kind
    if kind == "log" or (kind == "linear" and values.shape[1] < MIN_PROFILE_GENES):
        return ExpressionScale(kind, detected_kind)
    depths = compute_depths(values)
    median_depth = float(np.median(depths))
    total = choose_count_total(depths) if kind == "counts" else median_depth
    return ExpressionScale(kind, detected_kind, total, median_depth)


def choose_count_total(depths: np.ndarray) -> float:
    """Return a million, or less for shallow data.

    Where one read is worth much more than the 1 that is added before the logarithm, the pattern of zeros
    reveals the depth.
    """
    return float(min(_MAX_READ_VALUE * depths.min(), _MAX_COUNT_TOTAL))


def detect_kind(values: np.ndarray, expected_kind: str | None = None) -> str:
    """Return "counts" for many genes of raw or estimated counts, else "linear" if unlogged, else "log".

    Estimated counts are integers wherever a gene's reads map uniquely. For a borderline fraction of
    integers, `expected_kind` decides, so that two tables from one quantifier do not differ in kind.
    """
    is_profile = values.shape[1] >= MIN_PROFILE_GENES
    if is_profile and not (values < 0).any():
        min_fraction = 0.4 if expected_kind is None else 0.2 if expected_kind == "counts" else 0.6
        if _compute_integer_fraction(values) > min_fraction:
            return "counts"
        # No logarithm of expression is both this large and this far above the median.
        maximum = np.nanmax(values, initial=0)
        if maximum > _MAX_PROFILE_LOG_VALUE and maximum > 5 * np.median(values[values > 0]):
            return "linear"
    return "linear" if is_unlogged(values) else "log"


def _compute_integer_fraction(values: np.ndarray) -> float:
    """Return the fraction of integers among non-negative `values`, or 0 if they are binary.

    Values that are often integers on a log scale too are excluded: a floor, and log2(1 + x) for x up to 7.
    """
    is_fractional = np.floor(values) < values
    if not is_fractional.any():
        return float((values > 1).any())
    is_included = values > max(3, np.nanmin(values))
    return int(np.count_nonzero(is_included & ~is_fractional)) / int(np.count_nonzero(is_included) or 1)


def describe_kind_mismatch(values: np.ndarray, training_kind: str) -> str | None:
    """Describe how `values` differ from `training_kind`; None if they do not, or have too few genes."""
    if values.shape[1] < MIN_PROFILE_GENES or (kind := detect_kind(values, training_kind)) == training_kind:
        return None
    return f"it holds {_KIND_DESCRIPTIONS[kind]}, and they held {_KIND_DESCRIPTIONS[training_kind]}"


def is_unlogged(values: ArrayLike) -> bool:
    """Return whether `values` reach above 100 and are rarely negative. NaNs are ignored."""
    array = np.asarray(values, float)
    return bool((array > _MAX_LOG_VALUE).any() and (array < 0).sum() < 0.1 * np.isfinite(array).sum())


def apply_log_transform(values: np.ndarray) -> np.ndarray:
    return np.log2(1 + np.maximum(values, 0))


def compute_depths(values: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
    """Return each sample's sum over all genes.

    A sample with missing values is extrapolated by the fraction of the linear profile `reference`, by default
    the mean of `values`, that its observed genes hold.
    """
    depths = np.maximum(values, 0).sum(axis=1)
    if np.isnan(depths).any():
        is_observed, observed = ~np.isnan(values), np.fmax(values, 0)
        if reference is None:
            reference = observed.sum(axis=0) / np.maximum(is_observed.sum(axis=0), 1)
        depths = observed.sum(axis=1) * reference.sum() / np.maximum(is_observed @ reference, 1e-300)
    if not depths.all():
        raise ModelError(
            f"sample number {depths.argmin() + 1} has no positive value, so it cannot be normalized"
        )
    return depths
