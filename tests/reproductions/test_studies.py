"""Checks the claims and errors of short, seeded runs of `bnsim reproduce`.

With two repeats, a claim's outcome is a regression check, and need not be that of the full study.
"""

import re
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture
def run_study(run_cli):
    """Run a study, check that it writes exactly `figures`, and return whether each claim is confirmed."""

    def run_and_parse(study, figures):
        status, output, _ = run_cli("reproduce", study, "--out", ".", "--repeats", 2, "--jobs", 1)
        assert status == 0
        paths = sorted(Path().glob("*.png"))
        assert [path.stem for path in paths] == figures
        assert all(path.read_bytes().startswith(b"\x89PNG") for path in paths)
        claims = re.findall(r"^(Confirmed|NOT confirmed) +(.+)$", output, re.MULTILINE)
        return {claim: outcome == "Confirmed" for outcome, claim in claims}

    return run_and_parse


def assert_errors_equal(table, expected):
    actual = table.set_index("rule").error[list(expected)].to_dict()
    assert actual == pytest.approx(expected, abs=1e-3)


def test_gaussian_study_claims_and_errors(run_study):
    assert run_study("gaussian", ["block_errors"]) == {
        "REML beats Jeffreys' prior and QDA at n = 30": True,
        "REML beats them at every n": False,
        "REML gains from the pathways, against the same shrinkage without them": False,
        "About 30 of 70 points is the best split for the prior": False,
    }
    bayes_errors = pd.read_csv("table_4_1.csv").bayes_error.tolist()
    assert bayes_errors == pytest.approx([0.1679, 0.1557, 0.0915, 0.0853], abs=5e-5)
    assert_errors_equal(
        pd.read_csv("block_errors.csv").query("n == 30"),
        {"LDA": 0.284, "QDA": 0.316, "REML": 0.292, "mechanisms": 0.208, "best shrunk QDA": 0.237},
    )
    assert_errors_equal(
        pd.read_csv("random_pathways.csv"),
        {"mechanisms": 0.308, "mechanisms, no pathway": 0.366, "mechanisms, shuffled": 0.376},
    )


def test_colon_study_claims_and_errors(run_study):
    assert run_study("colon", ["figure_4_7"]) == {
        "The Bayes error is 0.132 (caption; model A, within 0.002)": True,
        "The Bayes error is 0.108 (text; model B)": True,
        "LDA has errors of 0.434, 0.414 and 0.404": True,
        "REML beats Jeffreys' prior and QDA at n = 30": False,
        "REML beats them at every n": False,
        "REML gains from the pathways, against the same shrinkage without them": False,
    }
    assert_errors_equal(
        pd.read_csv("colon_errors.csv").query("n == 30"),
        {"LDA": 0.442, "REML": 0.392, "mechanisms": 0.158, "mechanisms, no pathway": 0.232},
    )


def test_p53_study_claims_and_errors(run_study):
    assert run_study("p53", ["p53_errors"]) == {
        "RMEP, RMDIP and REMLP beat the histogram, ties to 1 (in 12 of 12 cases)": True,
        "RMEP, RMDIP and REMLP beat the histogram, ties to 0 (in 2 of 12 cases)": False,
    }
    assert_errors_equal(
        pd.read_csv("p53_errors.csv").query("c == 0.4 and n == 20"),
        {"Bayes": 0.186, "RMEP": 0.296, "logic": 0.204, "logic, no pathway": 0.324, "logic, shuffled": 0.253},
    )


def test_prior_mismatch_study_claims_and_losses(run_study):
    assert run_study("prior-mismatch", ["figure_1_3", "figure_1_4"]) == {
        "Loss grows with the contamination": False,
        "Loss grows with the prior's strength": False,
        "At ε = 0.6 and α0 = 64 it is about 15% for n = 50 (here 20.2%)": False,
        "It falls to about 10% for n = 100 (here 13.9%)": False,
        "Gaussian, n = 30, ε = 0.4: 1% at κ = 16 and 5% at κ = 80 (here -1.0% to 4.1%)": False,
    }
    losses = pd.read_csv("losses.csv").query("n == 50 and epsilon == 1").loss.tolist()
    assert losses == pytest.approx([0.169, 0.195, 0.276, 0.387, 0.454], abs=1e-3)


def test_sparse_signal_study_claims_and_errors(run_study):
    assert run_study("sparse-signal", ["sparse_signal"]) == {
        "The mean error on Gaussian spikes is at most 0.04": True,
        "The mean error on ±1 spikes is at most 0.01": True,
    }
    table = pd.read_csv("sparse_signal.csv").rename(columns={"mean": "error"})
    assert_errors_equal(
        table.query("spikes == 'Gaussian'"),
        {"told nothing": 0.019, "told the truth": 0.019, "true support": 0.017, "ARDRegression": 0.150},
    )
    assert_errors_equal(
        table.query("spikes == '±1'"),
        {"told nothing": 0.010, "told the truth": 0.010, "true support": 0.010, "ARDRegression": 0.045},
    )
