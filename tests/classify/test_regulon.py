import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import BaggingClassifier
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.multiclass import OneVsOneClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import bnsim
from bnsim import RegulonClassifier
from tests.expression_data import GRAPH, INTERVENTIONS, TARGET_SIGNS, draw_counts, draw_log_expression

X, y = draw_log_expression(6)
TEST_X, TEST_Y = draw_log_expression(100, seed=1)


@pytest.fixture(params=["fitted", "loaded"])
def fit_model(request, tmp_path):
    """Fits a classifier, and returns either it or its saved copy."""

    def fit(training_X=X, **parameters):
        model = RegulonClassifier(GRAPH, INTERVENTIONS, **parameters).fit(training_X, y)
        bnsim.save_classifier(model, tmp_path / "model.json")
        return model if request.param == "fitted" else bnsim.load_classifier(tmp_path / "model.json")

    return fit


def compute_mean_auc(model, effect=1.0):
    test_X, test_y = draw_log_expression(100, seed=100, effect=effect)
    fits = (model.fit(*draw_log_expression(4, seed, effect)) for seed in range(10))
    return np.mean([roc_auc_score(test_y, fitted.predict_proba(test_X)[:, 1]) for fitted in fits])


def get_expected_directions(model, table=X, labels=y):
    directions = model.fit(table, labels).get_leading_genes(table.shape[1]).expected_direction
    return directions[directions != 0].to_dict()


@parametrize_with_checks([RegulonClassifier()])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_each_kind_of_knowledge_finds_a_weak_signal():
    signature = RegulonClassifier().fit(*draw_log_expression(100, seed=50, effect=1)).effect_sizes_
    uninformed_auc = compute_mean_auc(RegulonClassifier())
    assert compute_mean_auc(RegulonClassifier(GRAPH, INTERVENTIONS)) > uninformed_auc + 0.15
    assert compute_mean_auc(RegulonClassifier(signature=signature)) > uninformed_auc + 0.05
    assert compute_mean_auc(RegulonClassifier(signature=signature.WT - signature.MUT)) > uninformed_auc + 0.05


def test_reversed_knowledge_costs_little_and_shows():
    model = RegulonClassifier(GRAPH, {"WT": {"TF": 0}})
    assert compute_mean_auc(model, effect=3) > compute_mean_auc(RegulonClassifier(), effect=3) - 0.01
    assert model.concordance_[0] < -0.9


def test_random_labels_give_probabilities_near_one_half():
    test_X, test_y = draw_log_expression(50, seed=100, effect=0)
    fits = (
        RegulonClassifier(GRAPH, INTERVENTIONS).fit(*draw_log_expression(5, seed, 0)) for seed in range(20)
    )
    assert np.mean([log_loss(test_y, fitted.predict_proba(test_X)) for fitted in fits]) < 0.8


@given(factor=st.floats(0.1, 5), shift=st.floats(-20, 20), seed=st.integers(0, 100))
def test_units_column_order_and_label_names_do_not_matter(factor, shift, seed):
    expected = RegulonClassifier(GRAPH, INTERVENTIONS).fit(X, y).predict_proba(TEST_X)
    columns = np.random.default_rng(seed).permutation(X.columns)
    model = RegulonClassifier(GRAPH, {"z": {"TF": 0}}).fit(factor * X[columns] + shift, y.replace("MUT", "z"))
    np.testing.assert_allclose(model.predict_proba(factor * TEST_X + shift)[:, ::-1], expected, atol=1e-9)


def test_directions_come_from_edges_paths_and_several_regulators():
    graph = nx.DiGraph(GRAPH)
    graph.add_edge("g2", "g10", sign=-1)
    graph.add_edges_from(
        [("g20", "g0", {"sign": 1}), ("g20", "g21", {"sign": 1}), ("TF", "g30", {"sign": 0})]
    )
    actual = get_expected_directions(RegulonClassifier(graph, {"mut": {"tf": 0, "G20": 1}}))
    assert actual == TARGET_SIGNS | {"g10": 1, "g20": -1, "g21": -1}
    graph.add_nodes_from(range(300))
    assert get_expected_directions(RegulonClassifier(graph, INTERVENTIONS)) == TARGET_SIGNS


def test_directions_come_from_the_steady_states_of_a_network():
    network = bnsim.Network.from_rules({"TF": "1", "g0": "TF", "g1": "!g0", "g2": "!g1 | g3", "g3": "1"})
    assert get_expected_directions(RegulonClassifier(network, INTERVENTIONS)) == {"g0": 1, "g1": -1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((GRAPH, {"MUTANT": {"TF": 0}}), "has the label 'MUTANT'"),
        ((GRAPH, {"MUT": {"TFF": 0}}), "did you mean 'TF'"),
        ((GRAPH, {"MUT": "TF=0"}), "must map labels to node values"),
        ((nx.DiGraph([("TF", "g0")]), INTERVENTIONS), "needs a sign"),
        ((nx.Graph(GRAPH), INTERVENTIONS), "must be a networkx DiGraph"),
        ((None, None, {"absent": 1.0}), "no gene of the signature"),
    ],
)
def test_invalid_knowledge_is_refused(arguments, message):
    with pytest.raises(bnsim.ModelError, match=message):
        RegulonClassifier(*arguments).fit(X, y)


def test_a_graph_without_interventions_draws_a_warning():
    with pytest.warns(UserWarning, match="no class has an intervention"):
        RegulonClassifier(GRAPH).fit(X, y)


def test_three_unbalanced_classes():
    def draw_three_classes(seed, sizes):
        table, labels = draw_log_expression(40, seed, effect=4)
        table.iloc[:20, 100:110] += 3
        labels.iloc[:20] = "OTHER"
        rows = np.r_[0 : sizes[0], 20 : 20 + sizes[1], 40 : 40 + sizes[2]]
        return table.iloc[rows], labels.iloc[rows]

    training, testing = draw_three_classes(0, (3, 12, 4)), draw_three_classes(1, (20, 20, 20))
    model = RegulonClassifier(GRAPH, INTERVENTIONS)
    assert model.fit(*training).score(*testing) > 0.95
    assert model.coef_.shape == (3, 400)
    assert OneVsOneClassifier(model).fit(training[0], training[1]).score(*testing) > 0.9


def test_meta_estimators_keep_the_interventions_with_their_labels():
    model = RegulonClassifier(GRAPH, INTERVENTIONS)
    assert roc_auc_score(y, cross_val_predict(model, X, y, cv=3, method="predict_proba")[:, 1]) > 0.9
    assert all(
        member.concordance_[0] > 0.7 for member in BaggingClassifier(model, 3, random_state=0).fit(X, y)
    )


@pytest.mark.parametrize("depth", [1e7, 2500], ids=["bulk", "shallow"])
def test_depth_that_differs_between_the_classes_is_not_learned(fit_model, depth):
    counts = draw_counts(X, np.where(y == "WT", depth / 3, depth))
    test_counts = draw_counts(TEST_X, np.where(TEST_Y == "WT", depth, depth / 3))
    assert depth > 1e4 or counts.max(axis=None) < 100
    assert fit_model(counts).score(test_counts, TEST_Y) > (0.95 if depth > 1e4 else 0.7)


def test_shallow_counts_at_another_depth_draw_a_warning(fit_model):
    with pytest.warns(UserWarning, match="stay sensitive to depth"):
        fit_model(draw_counts(X, 9000)).predict(draw_counts(TEST_X, 2000))


@pytest.mark.parametrize(
    "transform",
    [
        lambda X: 2**X,
        lambda X: (2**X).round(),
        lambda X: X * np.log10(2),
        lambda X: X + 1,
        lambda X: X - X.mean(),
    ],
    ids=["unlogged", "counts", "log10", "doubled", "centered"],
)
def test_another_scale_is_refused(fit_model, transform):
    with pytest.raises(bnsim.ModelError, match="not on the scale of the training data"):
        fit_model().predict(transform(TEST_X))


def test_a_model_of_counts_refuses_logarithms(fit_model):
    with pytest.raises(bnsim.ModelError, match="it holds logarithms, and they held raw counts"):
        fit_model(draw_counts(X, 1e6)).predict(TEST_X)


def test_centering_transfers_to_another_cohort(fit_model):
    shifted = TEST_X + np.random.default_rng(0).normal(0, 3, X.shape[1])
    with pytest.raises(bnsim.ModelError, match="center=True"):
        fit_model().predict(shifted)
    assert fit_model(center=True).score(shifted, TEST_Y) > 0.95
    assert np.mean(fit_model().predict(draw_counts(TEST_X, 1e7), center=True) == TEST_Y) > 0.95
    with pytest.raises(bnsim.ModelError, match="at least 4 samples"):
        fit_model(center=True).predict(shifted[:3])


def test_training_cohorts_are_centered():
    cohorts = pd.Series(["a", "b"] * 6, X.index)
    offsets = np.outer(cohorts == "a", np.random.default_rng(0).normal(0, 3, X.shape[1]))
    shifted, unshifted = (RegulonClassifier().fit(table, y, cohorts[::-1]) for table in (X + offsets, X))
    np.testing.assert_allclose(shifted.coef_, unshifted.coef_, atol=1e-9)


def test_missing_values_and_absent_genes(fit_model):
    generator = np.random.default_rng(0)
    model = fit_model(X.mask(generator.random(X.shape) < 0.1).assign(g9=np.nan))
    assert model.score(TEST_X.drop(columns=X.columns[300:]).assign(extra=1.0), TEST_Y) > 0.95
    with pytest.warns(UserWarning, match="less certain"):
        assert fit_model().score(TEST_X.drop(columns=["g3", "g4"]), TEST_Y) > 0.9
    with pytest.raises(bnsim.ModelError, match=r"\d\d% of the classifier's weight are missing"):
        model.predict(TEST_X.drop(columns=list(TARGET_SIGNS)))


def test_counts_of_fewer_genes_keep_their_scale():
    model, counts = (
        RegulonClassifier().fit(draw_counts(X, 1e7), y).model_,
        np.array(draw_counts(TEST_X, 1e7), float),
    )
    expected, _ = model.normalize(counts, center=False)
    counts[:, 150:] = np.nan
    actual, mismatch = model.normalize(counts, center=False)
    assert mismatch is None
    assert np.abs(actual - expected)[:, :150].mean() < 0.1


@pytest.mark.parametrize("table", [X, draw_counts(X, 1e6), 2**X], ids=["log", "counts", "linear"])
def test_a_saved_classifier_predicts_the_same(tmp_path, table):
    for model in (
        RegulonClassifier(GRAPH, INTERVENTIONS),
        make_pipeline(bnsim.LogScale(), RegulonClassifier()),
    ):
        bnsim.save_classifier(model.fit(table, y), tmp_path / "model.json")
        actual = bnsim.load_classifier(tmp_path / "model.json").predict_proba(table.iloc[:, ::-1])
        np.testing.assert_allclose(actual, model.predict_proba(table), rtol=1e-12)
    assert json.loads((tmp_path / "model.json").read_text())["version"] == 2


def test_twenty_thousand_genes_save_in_under_two_megabytes(tmp_path):
    table, labels = draw_log_expression(10, gene_count=20_000)
    model = RegulonClassifier().fit(table.add_prefix("ENSG00000000."), labels)
    bnsim.save_classifier(model, tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 2e6


def test_a_classifier_of_few_genes_recognizes_another_scale(tmp_path):
    genes = ["g0", "g1", "g2", "g3"]
    training, testing = (2 ** (table[genes] - 6) for table in (draw_log_expression(10)[0], TEST_X))
    model = make_pipeline(bnsim.LogScale(), bnsim.GaussianOBC()).fit(training, np.repeat(["WT", "MUT"], 10))
    bnsim.save_classifier(model, tmp_path / "model.json")
    tables = testing, testing[TEST_Y == "MUT"], np.log2(1 + testing), 3 * testing
    actual = list(map(bnsim.load_classifier(tmp_path / "model.json").is_on_another_scale, tables))
    assert actual == [False, False, True, True]
