import numpy as np
import pandas as pd
import pytest

import bnsim

FIT = ["fit", "x.tsv", "y.csv", "--knowledge", "edges.sif", "--class", "<b>lost:R=0", "--repeats", 2]


@pytest.fixture
def expression_data(tmp_path):
    y = np.repeat(["<b>lost", "kept"], 10)
    log_values = 8 + np.random.default_rng(0).normal(size=(20, 3)) + np.outer(y == "kept", [2, 2, -2])
    table = pd.DataFrame(2**log_values, [f"s{index}" for index in range(20)], ["a", "b", "c"])
    table.T.to_csv(tmp_path / "x.tsv", sep="\t")
    pd.Series(y, table.index).to_csv(tmp_path / "y.csv")
    (tmp_path / "edges.sif").write_text("R activates A B D\nR inhibits C\n")
    return table, y


@pytest.mark.parametrize("classifier", ["auto", "gaussian", "mixture", "rml", "dirichlet", "sparse"])
def test_fit_then_predict(run_cli, tmp_path, expression_data, classifier):
    status, out, err = run_cli(*FIT, "--classifier", classifier)
    assert status == 0
    assert "lacks these genes, which count as unmeasured: R, D" in err
    assert all(row in out for row in ("logistic regression", "shuffled pathway", "The knowledge"))
    page = (tmp_path / "classifier.html").read_text()
    assert "<b>" not in page
    assert "&lt;b&gt;lost" in page
    assert "http" not in page.replace("base64", "")[:2000]
    assert run_cli("predict", "classifier.json", "x.tsv", "--out", "p.csv")[0] == 0
    assert (pd.read_csv("p.csv").label == expression_data[1]).mean() >= 0.85


def test_errors_name_the_invalid_data(run_cli, tmp_path, expression_data):
    table, _ = expression_data
    run_cli(*FIT, "--classifier", "gaussian")
    for invalid_table, message in [
        (np.log2(table), "not on the scale"),
        (table * 1000, "not on the scale"),
        (table.drop(columns="b"), "lacks B"),
        (table.mask(table == table.c["s3"]), "missing for C in s3"),
    ]:
        invalid_table.to_csv(tmp_path / "new.csv")
        status, _, err = run_cli("predict", "classifier.json", "new.csv")
        assert status == 1
        assert message in err
    assert "unknown class 'Lost'" in run_cli(*FIT, "--class", "Lost:R=0")[2]


@pytest.mark.parametrize("classifier", ["regulon", "gaussian"])
def test_out_of_range_samples_cause_an_error_or_warning(run_cli, tmp_path, expression_data, classifier):
    log_values = np.log2(expression_data[0])
    log_values.T.to_csv(tmp_path / "x.tsv", sep="\t")
    assert (
        "20 samples (10 <b>lost, 10 kept)"
        in run_cli(*FIT, "--class", "KEPT:r=1", "--classifier", classifier)[1]
    )
    assert run_cli("predict", "classifier.json", "x.tsv")[2] == ""
    (log_values - log_values.mean()).to_csv("centered.csv")
    assert "not on the scale" in run_cli("predict", "classifier.json", "centered.csv")[2]
    log_values.loc["s3"] = 0
    with pytest.warns(UserWarning, match="outside their training ranges in s3,|may be wrong: s3$"):
        bnsim.load_classifier("classifier.json").predict(log_values.rename(columns=str.upper))


def test_group_column_determines_the_folds(run_cli, tmp_path, expression_data):
    table, y = expression_data
    pd.DataFrame({"label": y, "patient": np.arange(20) // 10}, table.index).to_csv(tmp_path / "y.csv")
    assert "two independent samples in each, not 1 of" in run_cli(*FIT, "--group-column", "patient")[2]
