import numpy as np
import pandas as pd
import pytest

import bnsim
from tests.expression_data import GRAPH, INTERVENTIONS, draw_counts, draw_log_expression

X, y = draw_log_expression(6)
TEST_X, TEST_Y = draw_log_expression(20, seed=1)
KNOWLEDGE = ["--knowledge", "edges.tsv", "--class", "MUT:TF=0"]


@pytest.fixture
def fit_table(run_cli, tmp_path):
    def fit(table, *options):
        table.T.to_csv("x.csv")
        pd.DataFrame({"label": y, "site": ["a", "b"] * 6}).to_csv("y.csv")
        edges = [f"TF\t{gene}\t{sign}\t9" for _, gene, sign in GRAPH.edges(data="sign")]
        (tmp_path / "edges.tsv").write_text("\n".join(["source\ttarget\tsign\treferences", *edges]))
        return run_cli("fit", "x.csv", "y.csv", "--repeats", 1, "--jobs", 1, *options)

    return fit


@pytest.fixture
def predict_table(run_cli):
    def predict(table, *options):
        table.to_csv("new.csv")
        status, _, errors = run_cli("predict", "classifier.json", "new.csv", "--out", "calls.csv", *options)
        return errors if status else pd.read_csv("calls.csv", index_col=0)

    return predict


def test_the_shell_equals_python_on_counts(fit_table, predict_table):
    counts, test_counts = draw_counts(X, np.where(y == "WT", 1e6, 5e6)), draw_counts(TEST_X, 3e5)
    status, output, errors = fit_table(counts, *KNOWLEDGE)
    assert status == 0
    assert "recognized as raw counts" in errors
    assert "Depth alone separates the classes" in output
    expected = bnsim.RegulonClassifier(GRAPH, INTERVENTIONS).fit(counts, y).predict_proba(test_counts)
    np.testing.assert_allclose(predict_table(test_counts)[["P(MUT)", "P(WT)"]], expected, rtol=1e-9)
    assert "it holds logarithms, and they held raw counts" in predict_table(TEST_X)


@pytest.mark.parametrize("classifier", ["regulon", "gaussian", "dirichlet"])
def test_selected_genes_are_normalized_by_the_depth_of_all(fit_table, predict_table, classifier):
    options = "--genes", "g0,g1,g2,g3", "--classifier", classifier
    assert fit_table(draw_counts(X, np.where(y == "WT", 1e6, 1e7)), *KNOWLEDGE, *options)[0] == 0
    test_counts = draw_counts(TEST_X, np.where(TEST_Y == "WT", 1e7, 1e6))
    assert (predict_table(test_counts).label == TEST_Y).mean() > 0.8
    assert "needs the raw counts of all genes" in predict_table(test_counts.iloc[:, :4])


def test_knowledge_is_optional_and_a_signature_is_knowledge(fit_table):
    assert "which had no knowledge" in fit_table(X)[1]
    assert "needs --knowledge" in fit_table(X, "--classifier", "gaussian")[2]
    bnsim.RegulonClassifier().fit(TEST_X, TEST_Y).effect_sizes_.rename_axis("gene").to_csv("signature.csv")
    assert "with the pathway" in fit_table(X, "--signature", "signature.csv")[1]


def test_centering_is_an_option_of_both_commands(fit_table, predict_table):
    shifted = TEST_X + np.random.default_rng(0).normal(0, 3, X.shape[1])
    fit_table(X, *KNOWLEDGE)
    assert "pass --center" in predict_table(shifted)
    assert (predict_table(shifted, "--center").label == TEST_Y).mean() > 0.9
    offsets = np.outer([0, 1] * 6, np.random.default_rng(1).normal(0, 3, X.shape[1]))
    assert fit_table(X + offsets, *KNOWLEDGE, "--cohort-column", "site")[0] == 0
    assert (predict_table(shifted).label == TEST_Y).mean() > 0.9


def test_missing_values_are_handled_up_to_a_limit(fit_table, predict_table):
    assert fit_table(X.mask(np.random.default_rng(0).random(X.shape) < 0.05), *KNOWLEDGE)[0] == 0
    assert (predict_table(TEST_X.iloc[:, :300]).label == TEST_Y).mean() > 0.9
    assert "weight are missing (g" in predict_table(TEST_X.iloc[:, 6:])


@pytest.mark.parametrize("classifier", ["regulon", "gaussian"])
def test_selected_genes_refuse_a_table_of_another_kind(fit_table, predict_table, classifier):
    fit_table(2**X, *KNOWLEDGE, "--genes", "g0,g1,g2,g3", "--classifier", classifier)
    assert (predict_table(2**TEST_X).label == TEST_Y).mean() > 0.8
    assert "it holds raw counts, and they held unlogged values" in predict_table((2**TEST_X).round())


@pytest.mark.parametrize("table", [draw_counts(X, 1e6), 2**X], ids=["counts", "linear"])
def test_selected_genes_center_a_table_of_another_kind(fit_table, predict_table, table):
    fit_table(table, "--genes", "g0,g1,g2,g3")
    assert "pass --center" in predict_table(TEST_X)
    assert (predict_table(TEST_X, "--center").label == TEST_Y).mean() > 0.8


def test_cohorts_that_equal_the_classes_are_refused(fit_table):
    assert "has only one class" in fit_table(X, "--cohort-column", "label")[2]


def test_an_unmeasured_regulator_without_knowledge_is_reported(fit_table):
    assert "interventions on TYPO" in fit_table(X, "--class", "MUT:TYPO=0")[2]


def test_a_signature_follows_the_order_of_numeric_labels(run_cli, predict_table):
    doses = pd.Series(np.where(y == "WT", 10, 2), X.index, name="label")
    effects = bnsim.RegulonClassifier().fit(TEST_X, TEST_Y).effect_sizes_["WT"].rename("logFC")
    X.to_csv("x.csv")
    doses.to_csv("y.csv")
    effects.rename_axis("gene").to_csv("signature.csv")
    run_cli("fit", "x.csv", "y.csv", "--signature", "signature.csv", "--repeats", 1, "--jobs", 1)
    expected = bnsim.RegulonClassifier(signature=effects).fit(X, doses).predict_proba(TEST_X)
    np.testing.assert_allclose(predict_table(TEST_X)[["P(2)", "P(10)"]], expected, rtol=1e-6)


def test_shallow_counts_with_missing_values_are_normalized_by_all_genes(fit_table):
    counts = draw_counts(X, 1e4).astype(float)
    counts.iloc[0, 60:] = np.where(np.arange(X.shape[1] - 60) % 2, np.nan, counts.iloc[0, 60:])
    counts.iloc[1, 60::2] = np.nan
    counts.iloc[2, :60] = 0
    assert fit_table(counts)[0] == 0
