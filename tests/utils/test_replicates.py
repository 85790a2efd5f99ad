import networkx as nx
import numpy as np
import pandas as pd
import pytest

import bnsim
from bnsim.sparse import NetworkSparseClassifier
from bnsim.utils.replicates import assign_groups, find_replicates


def make_replicates(gene_count, copy_count, standard_deviation):
    generator = np.random.default_rng(0)
    profiles = generator.normal(size=(10, gene_count)).repeat(copy_count, axis=0)
    return profiles + standard_deviation * generator.normal(size=profiles.shape), np.repeat(
        ["a", "b"], 5 * copy_count
    )


@pytest.mark.parametrize(
    ("gene_count", "copy_count", "standard_deviation"),
    [(4, 1, 0), (2, 3, 0), (4, 3, 0), (6, 3, 0.05), (6, 5, 0.05), (8, 3, 0.2), (12, 3, 0.3), (2000, 2, 0.3)],
)
def test_replicates_are_detected(gene_count, copy_count, standard_deviation):
    groups = find_replicates(*make_replicates(gene_count, copy_count, standard_deviation))
    assert groups.tolist() == np.arange(10).repeat(copy_count).tolist()


def test_high_variance_replicates_are_mainly_detected():
    groups = find_replicates(*make_replicates(8, 3, 0.3))
    assert 10 <= len(set(groups)) <= 12


def test_equal_counts_are_not_replicates():
    counts = np.random.default_rng(0).poisson(2, (100, 3)).astype(float)
    assert find_replicates(counts, np.arange(100) % 2).tolist() == list(range(100))


def test_aliquots_of_one_patient_form_one_group():
    barcodes = ["TCGA-ZZ-0001-01A", "TCGA-ZZ-0002-01A", "TCGA.ZZ.0001.11A", "other"]
    X, labels = pd.DataFrame(np.eye(4), barcodes), np.array(list("aabb"))
    assert assign_groups(X, labels).tolist() == [0, 1, 0, 2]
    groups = pd.Series(list("pqrr"), barcodes)[::-1].to_frame()
    assert assign_groups(X, labels, groups).tolist() == [0, 1, 0, 0]


def test_report_detects_replicates_from_all_genes():
    values, labels = make_replicates(100, 3, 0.3)
    table = pd.DataFrame(values).add_prefix("g").rename(index="s{}".format)
    model = bnsim.GaussianOBC(nx.DiGraph([("g0", "g1", {"sign": 1})]))
    actual, expected = (
        bnsim.report(model, table[["g0", "g1"]], labels, repeats=1, n_jobs=1, **arguments).results
        for arguments in ({"profiles": table[::-1]}, {"groups": np.arange(30) // 3})
    )
    pd.testing.assert_frame_equal(actual, expected)


def test_relevance_keeps_replicates_in_one_fold():
    values, labels = make_replicates(12, 3, 0.05)
    table = pd.DataFrame(values).add_prefix("g")
    model = NetworkSparseClassifier().fit(table, labels)
    expected = model.relevance(table, labels, groups=np.arange(30) // 3)
    pd.testing.assert_frame_equal(model.relevance(table.iloc[:, ::-1], labels), expected)
    assert not expected.equals(model.relevance(table, labels, groups=np.arange(30)))


def test_batches_are_not_replicates():
    labels, batches = np.arange(20) % 2, np.arange(20) // 2 % 2
    residuals = 0.3 * np.random.default_rng(0).normal(size=(20, 8))
    profiles = residuals + 0.5 * np.outer(labels, [1, -1] * 4) + 4 * batches[:, None]
    assert find_replicates(profiles, labels).tolist() == list(range(20))
