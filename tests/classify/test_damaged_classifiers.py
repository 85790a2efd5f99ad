import functools
import json
import math
import operator
import re
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bnsim
from tests.classify.test_serialization import FIXTURES, RELEASED_FILES, X

DELETE, DUPLICATE, NEST = "<delete>", "<duplicate>", "<nest>"
STRUCTURAL_DAMAGE = [DELETE, DUPLICATE, NEST, {}, math.nan, math.inf, 10**400]
REPLACEMENTS = st.sampled_from([*STRUCTURAL_DAMAGE, None, True, "1", [], 0, -1, 1e308, 1e-320, 2**63])


def list_paths(value, prefix=()):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        if key != "expected":
            yield (*prefix, key)
            yield from list_paths(value[key], (*prefix, key))


def read_document(file_name):
    return json.loads((FIXTURES / file_name).read_text())


def mutate_document(document, path, replacement):
    parent, key = functools.reduce(operator.getitem, path[:-1], document), path[-1]
    if replacement == DELETE:
        del parent[key]
    elif replacement == DUPLICATE and isinstance(parent, list):
        parent.insert(key, parent[key])
    elif replacement == DUPLICATE:
        parent[f"{key}2"] = parent[key]
    else:
        parent[key] = [parent[key]] if replacement == NEST else replacement
    return json.dumps(document).encode()


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "classifier.json"


def assert_rejected_or_valid(file):
    try:
        model = bnsim.load_classifier(file)
    except bnsim.ModelError as error:
        message = str(error)
    else:
        values = X.to_numpy()
        if model.document["rule"]["kind"] == "bins" and not model.document["transforms"]:
            values = np.eye(3)
        try:
            with warnings.catch_warnings(action="ignore"):
                probabilities = model.predict_proba(values)
        except bnsim.ModelError as error:
            message = f"{file}: {error}"
            assert re.search("overflow|only 0 and 1|raw counts of all genes", message)
        else:
            assert probabilities.shape == (len(values), len(set(model.classes_)))
            assert probabilities.min() >= 0
            np.testing.assert_allclose(probabilities.sum(axis=1), 1)
            return
    assert message.startswith(str(file))
    assert "\n" not in message


@pytest.mark.parametrize("file_name", RELEASED_FILES)
@settings(max_examples=100)
@given(data=st.data())
def test_a_damaged_field_gives_an_error_or_a_valid_classifier(file_name, file, data):
    document = read_document(file_name)
    path = data.draw(st.sampled_from(list(list_paths(document))))
    file.write_bytes(mutate_document(document, path, data.draw(REPLACEMENTS | st.floats() | st.integers())))
    assert_rejected_or_valid(file)


@settings(max_examples=100)
@given(st.sampled_from(RELEASED_FILES), st.integers(0, 900), st.integers(0, 20), st.binary(max_size=3))
def test_damaged_bytes_give_an_error_or_a_valid_classifier(file, file_name, start, length, replacement):
    content = (FIXTURES / file_name).read_bytes()
    file.write_bytes(content[:start] + replacement + content[start + length :])
    assert_rejected_or_valid(file)


@pytest.mark.parametrize("file_name", RELEASED_FILES)
def test_all_structural_damage_to_a_rule_is_rejected(file_name, file):
    for path in list_paths(read_document(file_name)["rule"], ("rule",)):
        for replacement in STRUCTURAL_DAMAGE:
            file.write_bytes(mutate_document(read_document(file_name), path, replacement))
            with pytest.raises(bnsim.ModelError, match="is damaged: rule"):
                bnsim.load_classifier(file)


@pytest.mark.parametrize(
    ("kind", "path", "replacement", "message"),
    [
        ("student", "rule.laws.0", DELETE, "rule.laws must have 2 items, not 1"),
        ("student", "rule.laws.0.psi.0.1", 0, "rule.laws[0].psi must be symmetric"),
        ("student", "rule.laws.1.psi.0.0", 1, "rule.laws[1].psi must be positive definite"),
        ("student", "rule.laws.0.kappa", 2, "kappa must exceed 2"),
        ("student", "rule.laws.0.nu", -2, "nu must be positive"),
        ("student", "rule.used.0", -1, "rule.used must be in [0, 2]"),
        ("student", "rule.used.0", 1, "rule.used must be strictly increasing"),
        ("student", "rule.weights.0", 0.6, "rule.weights must sum to 1"),
        ("student", "classes.0", "normal", "classes must be distinct"),
        ("student", "classes.0", 1, "classes must be all strings"),
        ("student", "genes.0", "p53", "genes must be distinct"),
        ("student", "width", 4, "genes must have 4 items"),
        ("student", "version", 0, "version must be in [1, 2]"),
        ("probit", "rule.fields.noise", 0.9, "noise must be in [0, 0.5]"),
        ("probit", "rule.fields.variances.0", -1, "variances must be in [0, inf]"),
        ("bins", "rule.ties", "random", "rule.ties must be one of first, last"),
        ("bins", "rule.tables.0.points.0", 7, "points must be sorted"),
        ("bins", "rule.tables.0.per_point", 1, "rule.tables[0] must give probabilities that sum to 1"),
        ("bins", "transforms.0.kind", "log10", "transforms[0].kind must be one of"),
        ("bins_ties_last", "metadata.lowest.0", 1e6, "lowest <= highest"),
        ("bins_ties_last", "metadata.highest", DELETE, "with the key 'highest'"),
        ("regressions", "rule.parts.0.factors.1.columns.0", 2, "genes of earlier factors"),
        ("regressions", "rule.parts.0.factors.0.covariances.0.0.0", -1, "must be positive semidefinite"),
        ("regressions", "rule.scale.0", 0, "rule.scale must be positive"),
    ],
)
def test_the_error_names_the_field_and_the_cause(kind, path, replacement, message, file):
    keys = [int(key) if key.isdigit() else key for key in path.split(".")]
    file.write_bytes(mutate_document(read_document(f"v1_{kind}.json"), keys, replacement))
    with pytest.raises(bnsim.ModelError, match=re.escape(message)):
        bnsim.load_classifier(file)


def test_a_duplicate_key_is_rejected(file):
    file.write_text((FIXTURES / "v1_student.json").read_text().replace('"nu": 6', '"nu": 6, "nu": 7'))
    with pytest.raises(bnsim.ModelError, match="'nu' occurs more than once"):
        bnsim.load_classifier(file)


def test_invalid_training_ranges_are_not_saved(tmp_path):
    model = bnsim.load_classifier(FIXTURES / "v1_student.json")
    with pytest.raises(bnsim.ModelError, match=r"metadata\.lowest must"):
        bnsim.save_classifier(model, tmp_path / "m.json", {"lowest": 0, "highest": 1})
    assert not list(tmp_path.iterdir())
