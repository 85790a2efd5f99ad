import json
from pathlib import Path

import numpy as np
from scipy.special import softmax

from bnsim import GaussianOBC
from tests.compatibility import snapshots

SNAPSHOT_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "snapshots"


def load_snapshot(name):
    return json.loads((SNAPSHOT_DIRECTORY / f"{name}.json").read_text())


def test_every_call_of_0_1_0_is_still_valid():
    actual_signatures = snapshots.collect_signatures()
    for name, expected in load_snapshot("signatures").items():
        actual = actual_signatures[name]
        positional = [parameter for parameter in expected if "KEYWORD_ONLY" not in parameter]
        assert actual[: len(positional)] == positional, name
        assert all(parameter in actual for parameter in expected), name
        assert all(parameter[-1] is not None for parameter in actual if parameter not in expected), name


def test_every_command_line_of_0_1_0_is_still_valid():
    actual_commands = snapshots.collect_commands()
    for name, expected in load_snapshot("commands").items():
        assert [parameter for parameter in actual_commands[name] if parameter in expected] == expected, name


def test_columns_and_model_files_are_unchanged(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert snapshots.collect_outputs() == load_snapshot("outputs")


def test_fitted_attributes_and_result_fields_still_exist():
    actual_attributes = snapshots.collect_attributes()
    for name, expected in load_snapshot("attributes").items():
        assert [field for field in actual_attributes[name] if field in expected] == expected, name


def test_seeded_results_are_unchanged():
    actual_numbers = snapshots.compute_numbers()
    # The snapshot has the exact posterior, whose log odds `predict_proba` compresses.
    pathways, X, y = snapshots.build_expression_data()
    log_densities = GaussianOBC(pathways).fit(X, y).posterior_.compute_log_densities(X.to_numpy())
    actual_numbers["GaussianOBC"] = softmax(log_densities, axis=1)[:4, 0]
    for name, expected in load_snapshot("numbers").items():
        np.testing.assert_allclose(actual_numbers[name], expected, rtol=1e-4, atol=1e-9, err_msg=name)
