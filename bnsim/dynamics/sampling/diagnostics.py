"""Convergence diagnostics that compare independent trajectories.

Each function returns one score per bit: a statistic divided by its threshold, so a score above 1 fails.
"""

import numpy as np

from bnsim.dynamics.sampling.observations import count_set_bits

_MAX_BETWEEN_FRACTION = 1 / 8
"""The maximum fraction of a node's variance that is between, rather than within, trajectories."""

_MAX_CORRELATION = 0.16
"""The maximum correlation, across trajectories, of a node's counts in the first and last third of a run."""

_MAX_DRIFT = 4.5
"""In standard errors. A stationary node exceeds it with probability 1 in 150,000."""


def compute_drift_scores(early_counts: np.ndarray, late_counts: np.ndarray) -> np.ndarray:
    """Score the paired change in each bit's mean. Both counts have shape (bit_count, trajectory_count)."""
    changes = late_counts.astype(np.int32) - early_counts
    return (
        np.abs(changes.sum(axis=1))
        / np.sqrt(np.square(changes, dtype=np.float32).sum(axis=1) + 1e-9)
        / _MAX_DRIFT
    )


def compute_mixing_scores(observations: np.ndarray) -> np.ndarray:
    """Return the maximum of the between-trajectory variance, autocorrelation and drift scores.

    `observations` has shape (time_count, batch_count, bit_count, WORDS).
    """
    window = len(observations) // 3
    early_counts = count_set_bits(observations[:window])
    late_counts = count_set_bits(observations[-window:])
    time_averages = count_set_bits(observations) / len(observations)
    means = time_averages.mean(axis=1)
    between_fraction = time_averages.var(axis=1) / (means * (1 - means) + 1e-300)
    early, late = (counts - counts.mean(axis=1, keepdims=True) for counts in (early_counts, late_counts))
    correlation = (early * late).mean(axis=1) / (early.std(axis=1) * late.std(axis=1) + 1e-300)
    return np.maximum.reduce(
        [
            between_fraction / _MAX_BETWEEN_FRACTION,
            correlation / _MAX_CORRELATION,
            compute_drift_scores(early_counts, late_counts),
        ]
    )
