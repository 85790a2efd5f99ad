"""Validation of univariate samples."""

import numpy as np
from numpy.typing import ArrayLike

from bnsim.utils.errors import ModelError

_MAX_TIED_FRACTION = 0.2


def validate_vector(values: ArrayLike, parameter_name: str) -> np.ndarray:
    """Convert a number, a sequence or a single column to a float vector, and reject missing values."""
    vector = np.asarray(values, float)
    if vector.ndim > 2 or (vector.ndim == 2 and vector.shape[1] != 1):
        raise ModelError(f"{parameter_name} must be one column, got shape {vector.shape}")
    if np.isnan(vector).any():
        raise ModelError(f"{parameter_name} has a missing value at index {np.isnan(vector).argmax()}")
    return vector.ravel()


def validate_continuous_sample(values: ArrayLike, parameter_name: str, min_size: int) -> np.ndarray:
    """Convert `values` to a finite vector of at least `min_size` points that has no point mass."""
    sample = validate_vector(values, parameter_name)
    if len(sample) < min_size:
        raise ModelError(f"{parameter_name} must have at least {min_size} points, got {len(sample)}")
    if np.isinf(sample).any():
        raise ModelError(f"{parameter_name} has an infinite value at index {np.isinf(sample).argmax()}")
    unique_values, counts = np.unique(sample, return_counts=True)
    if len(unique_values) == 1:
        raise ModelError(f"{parameter_name} is constant")
    if counts.max() > max(_MAX_TIED_FRACTION * len(sample), 2):
        raise ModelError(
            f"{parameter_name} has too many ties for a continuous distribution: "
            f"{counts.max() / len(sample):.0%} of its values equal {unique_values[counts.argmax()]:g} "
            f"(limit {_MAX_TIED_FRACTION:.0%}); model those points separately"
        )
    return sample
