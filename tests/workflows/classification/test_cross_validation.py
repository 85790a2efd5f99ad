import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import bnsim
from bnsim.workflows.classification import cross_validation, intervals


def test_verdict_is_negative_for_uninformative_labels():
    shifts = np.outer(np.arange(20) >= 10, [2, 2, -2])
    X = pd.DataFrame(8 + np.random.default_rng(0).normal(size=(20, 3)) + shifts, columns=["a", "b", "c"])
    model = bnsim.GaussianOBC(bnsim.Network.from_rules({"a": "b & c"}))
    assert "does not help" in bnsim.report(model, X * np.log(2), np.arange(20) % 2, repeats=2).verdict


def test_weighted_auc_matches_scikit_learn():
    y, scores = np.arange(12) < 5, np.random.default_rng(0).integers(4, size=(1, 12))
    weights = np.array([[2, 0, 1, 1, 1, 3, 0, 0, 1, 1, 1, 1.0]])
    expected = roc_auc_score(y, scores[0], sample_weight=weights[0])
    assert cross_validation._compute_weighted_aucs(scores, y, weights)[0] == pytest.approx(expected)


def test_replicates_cause_no_data_leakage():
    generator, y = np.random.default_rng(0), np.arange(30) // 3 % 2
    X = pd.DataFrame(generator.normal(size=(10, 12)).repeat(3, axis=0) + generator.normal(0, 0.05, (30, 12)))
    model = bnsim.GaussianOBC(bnsim.Network.from_rules({"g0": "g1"}))
    detected, specified, ungrouped = (
        bnsim.report(model, X.add_prefix("g"), y, groups=groups, repeats=2)
        for groups in (None, np.arange(30) // 3, np.arange(30))
    )
    assert "look like replicates" in detected.notes[0]
    pd.testing.assert_frame_equal(detected.results, specified.results)
    assert ungrouped.results.error.iloc[1] < 0.1 < 0.3 < detected.results.error.iloc[1]


def test_intervals_are_never_empty():
    wilson = stats.binomtest(3, 20).proportion_ci(method="wilson")
    assert intervals.compute_error_interval(0.15, 20) == pytest.approx(wilson, abs=2e-4)
    assert intervals.compute_error_interval(0, 20)[1] > 0.15
    assert intervals.compute_auc_interval(1, 2, 2)[0] < 0.5
    assert 0.5 < intervals.compute_auc_interval(1, 10, 10)[0] < 0.9
