import numpy as np
import pytest

from bnsim.classify.expression_scale import describe_kind_mismatch, detect_kind

GENERATOR = np.random.default_rng(0)
LEVELS = GENERATOR.lognormal(0, 1.2, 2000)
SHALLOW_COUNTS = np.minimum(GENERATOR.poisson(LEVELS, (10, 2000)), 90).astype(float)
BULK_COUNTS = GENERATOR.poisson(300 * LEVELS, (10, 2000)).astype(float)


def estimate_counts(counts, integer_fraction):
    return counts * np.where(np.linspace(0, 1, counts.shape[1]) < integer_fraction, 1, 0.93719)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (estimate_counts(BULK_COUNTS, 0.7), "counts"),
        (estimate_counts(SHALLOW_COUNTS, 0.7), "counts"),
        (estimate_counts(SHALLOW_COUNTS, 0), "linear"),
        (estimate_counts(BULK_COUNTS, 0).round(1), "linear"),
        (np.log2(1 + SHALLOW_COUNTS), "log"),
        (np.log2(np.maximum(BULK_COUNTS, 512)), "log"),
        (np.log2(1e7 * BULK_COUNTS + 1), "log"),
        (1.0 * (SHALLOW_COUNTS > 0), "log"),
    ],
)
def test_kind_of_estimated_counts_and_of_logarithms(values, expected):
    assert detect_kind(values) == expected


def test_a_borderline_integer_fraction_matches_either_training_kind():
    for fraction in (0.35, 0.45):
        values = estimate_counts(BULK_COUNTS, fraction)
        assert describe_kind_mismatch(values, "counts") is None
        assert describe_kind_mismatch(values, "linear") is None
        assert describe_kind_mismatch(values, "log") is not None
