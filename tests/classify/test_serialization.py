import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import bnsim
from bnsim import Binarizer, LogScale

FIXTURES = Path(__file__).parents[1] / "fixtures" / "classifiers"
RELEASED_FILES = [
    "v1_bins.json",
    "v1_bins_ties_last.json",
    "v1_probit.json",
    "v1_regressions.json",
    "v1_student.json",
    "v2_regressions.json",
    "v2_regulon.json",
]
GENES = ["ATM", "p53", "Mdm2"]
NETWORKS = {"normal": bnsim.load("p53"), "mutant": bnsim.load("p53").fix({"p53": 0})}
Y = np.repeat(["normal", "mutant"], 6)
X = pd.DataFrame(np.round(150 + 100 * np.sin(np.arange(36) ** 2).reshape(12, 3)), columns=GENES)
X["p53"] *= 1 + (Y == "normal")


def make_models():
    knowledge = {
        y: bnsim.UncertaintyClass.from_network(n, nodes=GENES[::-1]).with_noise([0.1, 0.3])
        for y, n in NETWORKS.items()
    }
    return {
        "regressions": make_pipeline(LogScale(), bnsim.GaussianOBC(NETWORKS)),
        "probit": bnsim.sparse.NetworkSparseClassifier(),
        "student": bnsim.GaussianOBC(prior="jeffreys"),
        "bins": make_pipeline(Binarizer(), bnsim.MixtureClassifier(knowledge)),
        "histogram": make_pipeline(Binarizer(), bnsim.HistogramClassifier(ties="last")),
        "dirichlet": make_pipeline(Binarizer("mean"), bnsim.DirichletOBC(NETWORKS)),
    }


@pytest.mark.parametrize("kind", ["regressions", "probit", "student", "bins", "histogram", "dirichlet"])
def test_a_reloaded_classifier_predicts_identically(kind, tmp_path):
    model = make_models()[kind].fit(X, Y)
    bnsim.save_classifier(model, tmp_path / "m.json")
    loaded, X_test = bnsim.load_classifier(tmp_path / "m.json"), X.iloc[:, ::-1].set_axis(GENES, axis=1) * 1.1
    np.testing.assert_array_equal(
        loaded.predict_proba(X_test.iloc[:, ::-1].assign(extra=1)), model.predict_proba(X_test)
    )
    np.testing.assert_array_equal(loaded.predict(X_test), model.predict(X_test))


@pytest.mark.parametrize("file_name", RELEASED_FILES)
def test_released_files_give_the_released_predictions(file_name):
    model = bnsim.load_classifier(FIXTURES / file_name)
    np.testing.assert_allclose(model.predict_proba(X), model.metadata["expected"], rtol=1e-9)
    assert model.predict(X).tolist() == json.loads((FIXTURES / "labels.json").read_text())[file_name]


def collect_key_paths(value, prefix=""):
    if isinstance(value, dict):
        return {path for key in value for path in collect_key_paths(value[key], f"{prefix}/{key}")}
    if isinstance(value, list):
        return {path for item in value for path in collect_key_paths(item, prefix)} or {prefix}
    return {prefix}


@pytest.mark.parametrize(
    ("kind", "file_name"),
    [
        ("histogram", "v1_bins_ties_last.json"),
        ("probit", "v1_probit.json"),
        ("student", "v1_student.json"),
        ("regressions", "v1_regressions.json"),
    ],
)
def test_written_keys_are_those_of_the_released_files(kind, file_name, tmp_path):
    bnsim.save_classifier(make_models()[kind].fit(X, Y), tmp_path / "m.json", {"expected": 0})
    expected = collect_key_paths(json.loads((FIXTURES / file_name).read_text()))
    if kind == "regressions":
        expected |= {"/metadata/lowest", "/metadata/highest", "/rule/log_odds_scale"}
    actual = collect_key_paths(json.loads((tmp_path / "m.json").read_text()))
    assert {path for path in actual if not path.startswith("/level/")} == expected


def test_invalid_files_are_rejected(tmp_path):
    bnsim.save_classifier(make_models()["student"].fit(X, Y), path := tmp_path / "m.json")
    document = json.loads(path.read_text())
    for text, message in [
        (json.dumps(document | {"version": 99}), "needs a newer bnsim"),
        (json.dumps(document | {"classes": ["one"]}), "damaged"),
        (path.read_text()[:200], "damaged"),
        ("[]", "not a saved"),
    ]:
        path.write_text(text)
        with pytest.raises(bnsim.ModelError, match=message):
            bnsim.load_classifier(path)


def test_the_binarizer_preserves_names_and_binary_columns():
    table = pd.DataFrame({"a": [1, 2, 3, 9], "b": [1, 1, 1, 0], "c": [1, 1, 1, 1]})
    assert Binarizer().fit_transform(table).to_dict("list") == {
        "a": [0, 0, 1, 1],
        "b": [1, 1, 1, 0],
        "c": [1] * 4,
    }


def test_with_noise_flips_nodes_independently():
    noisy = bnsim.UncertaintyClass([[0, 0, 1, 0]], ["A", "B"]).with_noise([0, 0.1])
    np.testing.assert_allclose(noisy.members, [[0, 0, 1, 0], [0.09, 0.01, 0.81, 0.09]])
    assert noisy.parameters.noise.tolist() == [0, 0.1]
