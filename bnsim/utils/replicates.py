"""Grouping dependent samples, to prevent data leakage between the folds of a cross-validation."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize, special
from scipy.cluster.hierarchy import DisjointSet, linkage, to_tree
from scipy.spatial.distance import pdist, squareform
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from bnsim.utils.errors import ModelError
from bnsim.utils.estimator_validation import align_samples
from bnsim.utils.names import get_patient_barcode

_MAX_GENES = 500
"""Only the genes of highest variance are compared; the remainder is mostly measurement error."""

_MAX_UNDETECTED_FRACTION = 1 / 3
"""Genes that are at their minimum in more samples are ignored, since shared zeros reduce distances."""

_DETECTION_RATE, _GROUPING_RATE = 0.05, 0.3
"""False discovery rates: for detecting that replicates exist, and then for grouping them. The second is
higher because a false negative causes data leakage, whereas a false positive only widens the intervals."""

_MAX_RELATIVE_DISTANCE = 0.5
"""Replicates are closer than this fraction of the median distance in their class."""

_MAX_SMALL_GROUP, _MAX_CLASS_FRACTION = 4, 1 / 3
"""A cluster that exceeds both this size and this fraction of its class is a batch or a subtype."""

_LARGE_GROUP_ISOLATION = 8.0
"""Such a cluster is still a set of replicates if other samples are this many times farther away."""

_BATCH_ISOLATION = 3.0
"""The same factor for small clusters, in data that have batches."""


def assign_groups(X: pd.DataFrame, labels: np.ndarray, groups: ArrayLike | None = None) -> np.ndarray:
    """Return a group number for each row of X, counted from 0 in order of appearance.

    X is expression on a log scale, with all available genes. Without `groups`, replicates are detected in X.
    TCGA barcodes of one patient are always in one group. Raises ModelError if `groups` lacks a sample.
    """
    if groups is None:
        numbers = find_replicates(X.to_numpy(float), labels)
    else:
        numbers = pd.factorize(np.ravel(align_samples(X, groups, "groups")))[0]
        if len(numbers) != len(X) or numbers.min() < 0:
            raise ModelError(f"groups needs an entry for each of the {len(X)} samples")
    merged, number_by_patient = DisjointSet(numbers.tolist()), dict[str, int]()
    for sample, number in zip(X.index, numbers.tolist(), strict=True):
        if patient := get_patient_barcode(sample):
            merged.merge(number, number_by_patient.setdefault(patient, number))
    return pd.factorize(np.array([merged[number] for number in numbers.tolist()]))[0]


def split_folds(
    labels: np.ndarray, groups: np.ndarray, fold_count: int, seed: Any
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the training and test indexes of non-empty stratified folds, with each group in one fold.

    Raises ModelError if a training set would lack a class.
    """
    if (group_count := len(np.unique(groups))) == len(labels):
        return list(StratifiedKFold(fold_count, shuffle=True, random_state=seed).split(labels, labels))
    splitter = StratifiedGroupKFold(max(min(fold_count, group_count), 2), shuffle=True, random_state=seed)
    folds = list(splitter.split(labels, labels, groups))
    if any(set(labels[train]) != set(labels) for train, _ in folds):
        raise ModelError("with these groups, the training set of a fold has no sample of some class")
    return [(train, test) for train, test in folds if len(test)]


def find_replicates(profiles: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return a group number for each sample, equal for technical replicates.

    Replicates are samples of one class that are closer than independent samples would be. `profiles` is
    expression on a log scale, of shape (sample_count, gene_count). Genes with missing values, or with at most
    three distinct values, are ignored.
    """
    groups = np.arange(len(labels))
    values = profiles[:, np.isfinite(profiles).all(axis=0)]
    values = values[:, np.count_nonzero(np.diff(np.sort(values, axis=0), axis=0), axis=0) >= 3]
    values = values[:, (values == values.min(axis=0)).mean(axis=0) <= _MAX_UNDETECTED_FRACTION]
    values = values[:, np.argsort(-values.var(axis=0))[:_MAX_GENES]]
    classes = [rows for label in np.unique(labels) if len(rows := np.flatnonzero(labels == label)) > 1]
    if not values.size or not classes:
        return groups
    coordinates = _compute_coordinates(values)
    distances = squareform(pdist(coordinates))
    relative_distances = [squareform(distances[np.ix_(rows, rows)]) for rows in classes]
    for pairs in relative_distances:
        pairs /= np.median(pairs) or pairs.max() or 1
    threshold = _compute_threshold(np.concatenate(relative_distances), values)
    close_count = sum(int((pairs <= threshold).sum()) for pairs in relative_distances)
    if not close_count:
        return groups
    isolation = _BATCH_ISOLATION if _has_batches(coordinates, labels, close_count) else 1.0
    for rows, pairs in zip(classes, relative_distances, strict=True):
        for members in _iterate_clusters(rows, pairs, threshold, isolation, distances):
            groups[members] = members.min()
    return np.unique(groups, return_inverse=True)[1]


def _compute_coordinates(values: np.ndarray) -> np.ndarray:
    """Standardize the genes, and shrink the first principal component to the size of the second.

    A class or batch effect that moves many genes together would otherwise dominate every distance.
    """
    standardized = (values - values.mean(axis=0)) / values.std(axis=0)
    _, scales, axes = np.linalg.svd(standardized, full_matrices=False)
    shrinkage = max(scales[1] / scales[0], 0.1) if len(scales) > 1 else 1.0
    return standardized - (1 - shrinkage) * np.outer((standardized * axes[0]).sum(axis=1), axes[0])


def _has_batches(coordinates: np.ndarray, labels: np.ndarray, close_count: int) -> bool:
    """Return whether samples of different classes are nearly as often close as `close_count` implies.

    Replicates share a class, whereas batches and subtypes span classes. Class means are subtracted first.
    """
    table = pd.DataFrame(coordinates)
    distances = pdist(table - table.groupby(labels).transform("mean"))
    is_same_class = pdist(pd.factorize(labels)[0][:, None]) == 0
    within, between = np.sort(distances[is_same_class]), distances[~is_same_class]
    between_count = np.count_nonzero(between <= within[close_count - 1])
    # One or two close pairs do not imply a batch: they may be random, or a mislabeled duplicate.
    return bool(between_count > 2 and between_count / len(between) > 0.6 * close_count / len(within))


def _compute_threshold(relative_distances: np.ndarray, values: np.ndarray) -> float:
    """Return the largest significant relative distance, by the Benjamini-Hochberg procedure.

    Squared distances between independent samples are modelled as a gamma distribution. Its shape falls as
    genes correlate, and is fitted to the upper half of the distances, which replicates do not affect.
    """
    squares = np.sort(np.square(relative_distances))
    upper_ratio = np.quantile(squares, 0.9)

    def compute_residual(shape: float) -> float:
        return abs(special.gammaincinv(shape, 0.9) / special.gammaincinv(shape, 0.5) - upper_ratio)

    shape = optimize.minimize_scalar(compute_residual, bounds=(0.25, values.shape[1] / 2)).x
    candidates = squares[squares < _MAX_RELATIVE_DISTANCE**2]
    p_values = special.gammainc(shape, candidates * special.gammaincinv(shape, 0.5))
    ranks = np.arange(1, len(candidates) + 1)
    rates = np.maximum(p_values, _estimate_tie_probability(values)) * len(squares) / ranks
    if not (is_detected := rates <= _DETECTION_RATE).any():
        return -np.inf
    detected, plausible = candidates[: ranks[is_detected].max()], candidates[rates <= _GROUPING_RATE]
    # Replicates have one error variance, so a plausible pair must be within twice their median distance.
    return float(np.sqrt(max(detected.max(), min(plausible.max(), 4 * np.median(detected)))))


def _estimate_tie_probability(values: np.ndarray) -> float:
    """Estimate the probability that independent samples are equal, as counts and rounded values can be."""
    rows = np.unique(values, axis=0) if values.shape[1] > 1 else values
    counts_by_gene = (np.unique_counts(gene).counts for gene in rows.T)
    return math.prod(int(counts @ (counts - 1)) / (len(rows) * (len(rows) - 1)) for counts in counts_by_gene)


def _iterate_clusters(
    rows: np.ndarray, pairs: np.ndarray, threshold: float, isolation: float, distances: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the largest single-linkage clusters of one class whose links are within `threshold`.

    Other samples must be `isolation` times farther from a cluster than its members are from each other.
    """
    pending = [to_tree(linkage(pairs, "single"))]
    max_size = max(_MAX_SMALL_GROUP, _MAX_CLASS_FRACTION * len(rows))
    while pending:
        if (node := pending.pop()).is_leaf():
            continue
        if node.dist <= threshold:
            members = rows[node.pre_order()]
            neighbor_distances = np.sort(distances[np.ix_(members, members)], axis=1)[:, 1]
            gap = np.delete(distances[members], members, axis=1).min(initial=np.inf)
            required_ratio = isolation if node.count <= max_size else _LARGE_GROUP_ISOLATION
            if neighbor_distances.max() * required_ratio < gap:
                yield members
                continue
        pending += [node.left, node.right]
