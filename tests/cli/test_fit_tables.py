"""`bnsim fit` uses all rows and columns of the expression table, not only the selected genes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bnsim
from bnsim.workflows.classification import training

FIT = ["fit", "x.csv", "y.csv", "--knowledge", "edges.sif", "--class", "MUT:R=0", "--repeats", 1, "--jobs", 1]


def write_inputs(table, label_names):
    table.T.to_csv("x.csv")
    pd.Series(np.resize(["WT", "MUT"], len(label_names)), label_names).to_csv("y.csv")
    Path("edges.sif").write_text("R activates A B\n")


@pytest.mark.parametrize(("row_name", "expected"), [("ACTB", ["log2"]), ("N_unmapped", [])])
def test_logarithms_are_decided_from_all_genes(run_cli, row_name, expected):
    table = pd.DataFrame(np.random.default_rng(0).uniform(1, 30, (8, 2)), columns=["A", "B"])
    table = table.assign(**{row_name: 5000}).add_prefix("s", axis=0)
    write_inputs(table, table.index)
    assert ("log2(1 + x)" in run_cli(*FIT)[2]) == bool(expected)
    assert run_cli(*FIT, "--classifier", "gaussian")[0] == 0
    assert [
        step["kind"] for step in json.loads(Path("classifier.json").read_text())["transforms"]
    ] == expected


def test_aliquots_get_the_labels_of_their_patients(run_cli, monkeypatch):
    patients = [f"TCGA-ZZ-{k:04}" for k in range(6)]
    aliquots = [f"{patient}-01{vial}-11R-0000-07" for patient in patients for vial in "AB"]
    write_inputs(pd.DataFrame(np.random.default_rng(0).normal(size=(12, 2)), aliquots, ["A", "B"]), patients)
    calls, report = [], bnsim.report

    def record_report(model, X, y, **options):
        calls.append((X.index.tolist(), y.tolist()))
        return report(model, X, y, **options)

    monkeypatch.setattr(training, "report", record_report)
    assert run_cli(*FIT)[0] == 0
    assert calls == [(aliquots, ["WT", "WT", "MUT", "MUT"] * 3)]
