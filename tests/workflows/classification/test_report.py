import numpy as np
import pytest
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline

import bnsim
from bnsim import RegulonClassifier
from bnsim.utils.parallel import Workers
from bnsim.workflows.classification.regulon_folds import predict_dlda, predict_logistic, predict_regulon_folds
from tests.expression_data import GRAPH, INTERVENTIONS, draw_counts, draw_log_expression

X, y = draw_log_expression(10, effect=1.2)
MODEL = RegulonClassifier(GRAPH, INTERVENTIONS)


@pytest.mark.parametrize(
    "model",
    [MODEL, make_pipeline(SelectKBest(k=200).set_output(transform="pandas"), MODEL)],
    ids=["plain", "pipeline"],
)
def test_shared_folds_equal_independent_fits(model):
    table = draw_counts(X, 1e6)
    folds = list(StratifiedKFold(4).split(table, y))
    with Workers(2) as workers:
        actual = predict_regulon_folds(
            model, table, y.to_numpy(), None, [folds], np.random.default_rng(0), workers
        )
    expected = cross_val_predict(model, table, y, cv=folds, method="predict_proba")
    np.testing.assert_allclose(actual["with the pathway"][0], expected, atol=1e-9)


def test_the_baselines_follow_their_definitions():
    values, labels = X.to_numpy(), (y == "WT").to_numpy(int)
    test_values = draw_log_expression(5, seed=1)[0].to_numpy()
    expected = (
        LogisticRegression(tol=1e-8, max_iter=5000).fit(values - 7, labels).predict_proba(test_values - 7)
    )
    np.testing.assert_allclose(predict_logistic(values, labels, test_values), expected, atol=5e-3)
    first, second = values[labels == 0], values[labels == 1]
    differences, variances = (
        second.mean(axis=0) - first.mean(axis=0),
        (first.var(0, ddof=1) + second.var(0, ddof=1)) / 2,
    )
    variances += np.median(variances)
    genes = np.argsort(-np.abs(differences) / np.sqrt(variances))[:50]
    log_odds = ((test_values - values.mean(axis=0)) * differences / variances)[:, genes].sum(axis=1)
    np.testing.assert_allclose(
        np.diff(np.log(predict_dlda(values, labels, test_values)))[:, 0], log_odds / 50
    )


def test_a_report_shows_the_controls_genes_calls_and_calibration():
    page = bnsim.report(MODEL, X.rename(columns={"g1": "G1"}, index={"s0_0": "<b>"}), y.to_numpy(), repeats=2)
    rows = ["with the pathway", "no knowledge", "shuffled pathway", "top-50 DLDA", "logistic regression"]
    assert page.results.index.tolist() == rows
    assert page.verdict.startswith(("The knowledge helps", "The knowledge may help"))
    assert (page.calls.call == page.calls.label).mean() > 0.8
    assert page.calibration.fraction_of_calls.sum() == pytest.approx(1)
    assert all(
        text in page.html for text in ("<td>G1</td>", "<td>up</td>", "<td>&lt;b&gt;</td>", "Calibration")
    )


def test_random_labels_cannot_be_told_from_guessing():
    table, labels = draw_log_expression(10, effect=0)
    assert "cannot be told from guessing" in bnsim.report(MODEL, table, labels, repeats=2).verdict
    page = bnsim.report(RegulonClassifier(), table, labels, repeats=2)
    assert page.verdict.startswith("The classifier, which had no knowledge, cannot be told")
    assert page.results.index.tolist() == ["no knowledge", "top-50 DLDA", "logistic regression"]


def test_a_contradicted_intervention_and_confounded_depth_are_stated():
    counts = draw_counts(X, np.where(y == "WT", 1e6, 3e6))
    verdict = bnsim.report(RegulonClassifier(GRAPH, {"WT": {"TF": 0}}), counts, y, repeats=1).verdict
    assert "The data contradict the stated intervention" in verdict
    assert "Depth alone separates the classes (AUC 1.00): the median total of MUT is 3 times" in verdict
