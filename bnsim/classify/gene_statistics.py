"""Per-gene statistics of two classes, for all samples and for each fold. A missing value is not observed."""

from functools import cached_property

import numpy as np

_MAX_FOLDS = 5
_MAX_EXPONENT = 300.0


class PairData:
    """The samples of two classes. A fit with any knowledge starts from these statistics."""

    def __init__(self, values: np.ndarray, is_second: np.ndarray) -> None:
        self.is_second = is_second
        (center,), counts = compute_class_means(values, np.zeros(len(values), int), 1)
        self.centered = values - center
        self.is_observed = np.ones((len(values), 1), bool)
        if counts.shape[1] > 1 or counts.min() < len(values):
            self.is_observed = ~np.isnan(values)
            self.centered[~self.is_observed] = 0.0
        self.squared = np.square(self.centered)

    @cached_property
    def statistics(self) -> GeneStatistics:
        return GeneStatistics(self, np.ones(len(self.is_second), bool))

    @cached_property
    def folds(self) -> list[GeneStatistics]:
        """The statistics without each fold; there are none if a class has one sample.

        The i-th sample of each class is in fold i modulo the number of folds.
        """
        class_sizes = np.bincount(self.is_second)
        fold_count = min(_MAX_FOLDS, int(class_sizes.max())) if class_sizes.min() > 1 else 0
        ranks = np.where(self.is_second, self.is_second.cumsum(), (~self.is_second).cumsum())
        return [GeneStatistics(self, ranks % fold_count != fold) for fold in range(fold_count)]


class GeneStatistics:
    """The statistics of the samples where `is_training`. Each array broadcasts to shape (genes,)."""

    def __init__(self, data: PairData, is_training: np.ndarray) -> None:
        # Holding `data` itself would make a reference cycle, which keeps its large arrays alive.
        self._centered, self._is_observed, self._is_second = data.centered, data.is_observed, data.is_second
        self.is_training = is_training
        membership = 1.0 * np.array([is_training & ~data.is_second, is_training & data.is_second])
        sums, counts = membership @ data.centered, membership @ data.is_observed
        self.means = sums / np.maximum(counts, 1)
        sample_counts = np.maximum(counts.sum(axis=0), 1)
        self.effective_size = counts[0] * counts[1] / sample_counts
        self.differences = (self.means[1] - self.means[0]) * (self.effective_size > 0)
        self.squares = np.maximum(1.0 * is_training @ data.squared - (sums * self.means).sum(axis=0), 0)
        self.degrees_of_freedom = np.maximum(sample_counts - 2, 0)
        variances = (self.squares + self.effective_size * np.square(self.differences)) / sample_counts
        mean_variance = variances.mean() or 1.0
        self.mean_residual_variance = (
            max(self.squares.mean() / self.degrees_of_freedom.mean(), 1e-12 * mean_variance)
            if self.degrees_of_freedom.any()
            else mean_variance
        )
        self.is_informative = (variances > 1e-12 * mean_variance) & (self.effective_size > 0)
        self.variability = variances / mean_variance + 0.2
        """u in docs/regulon.md."""
        self.variability *= np.sqrt(self.variability)
        self.variability /= self.variability.mean()

    @property
    def labels(self) -> np.ndarray:
        """+1 for each training sample of the second class, and -1 for each of the first."""
        return np.where(self._is_second[self.is_training], 1.0, -1.0)

    def compute_deviations(self, prior_degrees: float) -> np.ndarray:
        """Return each gene's within-class standard deviation, shrunk towards the mean of all (step 1)."""
        prior_squares = prior_degrees * self.mean_residual_variance
        return np.sqrt((prior_squares + self.squares) / (prior_degrees + self.degrees_of_freedom))

    def compute_likelihood_ratios(self, effects: np.ndarray, size: float) -> np.ndarray:
        """Return the likelihood of a true effect of `size` against none, given standardized `effects`."""
        return np.exp((self.effective_size * size * (effects - size / 2)).clip(-_MAX_EXPONENT, _MAX_EXPONENT))

    @cached_property
    def deviations(self) -> np.ndarray:
        """√v, of the all-gene score."""
        return self.compute_deviations(15)

    @cached_property
    def target_deviations(self) -> np.ndarray:
        """√v′, of the target score."""
        return self.compute_deviations(4)

    @cached_property
    def ratios(self) -> np.ndarray:
        """L₊ and L₋ as rows (step 2)."""
        effects = self.differences / self.deviations
        return self.compute_likelihood_ratios(np.array([effects, -effects]), 1.0)

    @cached_property
    def background(self) -> np.ndarray:
        """Each gene's likelihood ratio under the fractions of all genes that rise and fall, found by EM."""
        ratios, fractions = self.ratios, np.full(2, 0.05)
        for _ in range(5):
            fractions *= ratios @ (1 / (1 - fractions.sum() + fractions @ ratios)) / ratios.shape[1]
            fractions *= min(1.0, (1 - 1e-12) / fractions.sum())
        fractions = 0.98 * fractions + 0.005
        return 1 - fractions.sum() + fractions @ ratios

    def compute_residuals(self, genes: np.ndarray) -> np.ndarray:
        """Return the training samples' differences from their class means, for some genes."""
        residuals = self._centered[:, genes] - self.means[:, genes][1 * self._is_second]
        return (residuals * np.broadcast_to(self._is_observed, self._centered.shape)[:, genes])[
            self.is_training
        ]

    def score_training_samples(self, weights: np.ndarray, genes: np.ndarray) -> np.ndarray:
        """Apply `weights` to the training samples' differences from the midpoint, for some genes."""
        return self.compute_residuals(genes) @ weights + self.labels * (self.differences[genes] @ weights / 2)

    def score_test_samples(self, weights: np.ndarray) -> np.ndarray:
        """Apply each row of `weights` to the other samples' differences from the midpoint."""
        is_test = ~self.is_training
        return ((self._centered[is_test] - self.means.mean(axis=0)) * self._is_observed[is_test]) @ weights.T


def compute_class_means(
    values: np.ndarray, class_indices: np.ndarray, class_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each class's mean and number of observations, by class and gene.

    Without missing values the counts have one column. A class without observations gets the gene's mean.
    """
    membership = np.eye(class_count)[:, class_indices]
    sums = membership @ values
    if not np.isnan(sums).any():
        counts = membership.sum(axis=1, keepdims=True)
        return sums / counts, counts
    sums, counts = membership @ np.nan_to_num(values), membership @ ~np.isnan(values)
    overall_means = sums.sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    return np.where(counts, sums / np.maximum(counts, 1), overall_means), counts
