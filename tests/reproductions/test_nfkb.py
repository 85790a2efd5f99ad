"""The tables in nfkb/ come from an independent NumPy implementation of Section 2.5."""

import functools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bnsim
from bnsim.reproductions import nfkb
from bnsim.rules.types import LogicRule


def read_reference_table(name):
    return pd.read_csv(Path(__file__).parent / "nfkb" / f"{name}.csv", dtype={"context": str}).fillna("")


@functools.cache
def build_contexts(perturbation, configuration):
    return tuple(nfkb.build_context(levels, perturbation) for levels in nfkb.CONFIGURATIONS[configuration])


@pytest.mark.parametrize(
    ("perturbation", "errors"),
    [("published", [0.193212, 0.289769, 0.371421]), ("gene flips", [0.163265, 0.275794, 0.356615])],
)
def test_bayes_errors(perturbation, errors):
    actual = [
        bnsim.bayes_error(*(context.truth for context in build_contexts(perturbation, k))) for k in (1, 2, 3)
    ]
    assert actual == pytest.approx(errors, abs=5e-7)


def test_marginals():
    for (p, context), expected in read_reference_table("marginals").set_index(["p", "context"]).iterrows():
        marginals = bnsim.steady_state(*nfkb.build_perturbed_network(context, "published", p)).marginals()
        np.testing.assert_allclose(marginals[expected.index], expected, atol=5.01e-5)


def test_knock_outs():
    nfkb_network = bnsim.load("nfkb")
    network = bnsim.Network(
        {**nfkb_network.rules, "AP1": LogicRule("TNFR")}, parameters=nfkb_network.parameters
    )
    knockouts = read_reference_table("knockouts").set_index(["context", "knocked_out"])
    assert knockouts.size == 100
    for (context, knocked_out), expected in knockouts.iterrows():
        fixed_values = dict(zip(nfkb.STIMULI, map(int, context), strict=True)) | dict.fromkeys(
            knocked_out.split(), 0
        )
        marginals = bnsim.steady_state(network.fix(fixed_values), 0).marginals()
        np.testing.assert_allclose(marginals[expected.index], expected, atol=5.01e-4)


@pytest.mark.parametrize("perturbation", nfkb.PERTURBATIONS)
@pytest.mark.parametrize("configuration", nfkb.CONFIGURATIONS)
def test_error_curves(perturbation, configuration):
    curves = read_reference_table("errors").set_index(["perturbation", "configuration"]).sort_index()
    for _, expected in curves.loc[perturbation, configuration].iterrows():
        for row in nfkb.estimate_expected_errors(
            build_contexts(perturbation, configuration), int(expected.n), 3000, seed=1
        ):
            if row["rule"] == "mixture":
                assert row["error"] < expected["RML"] + 0.015
            else:
                margin = 4 * np.hypot(row["standard_error"], 0.0007)
                assert row["error"] == pytest.approx(expected[row["rule"]], abs=margin)


def test_reproduce_writes_tables_and_figures(run_cli, tmp_path):
    status, out, _ = run_cli("reproduce", "nfkb", "--out", "results", "--repeats", 20)
    assert status == 0
    assert all(value in out for value in ("0.193212", "0.289769", "0.371421", "0.299"))
    for name in ("figure_2_10", "figure_2_11"):
        assert (tmp_path / "results" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert set(pd.read_csv(tmp_path / "results" / f"{name}.csv").n) == set(nfkb.SAMPLE_SIZES)
