"""Samples, labels and genes are matched by name, also inside scikit-learn's meta-estimators."""

import joblib
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.model_selection import cross_val_predict, cross_val_score, train_test_split
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import bnsim
from bnsim import GaussianOBC, ModelError
from bnsim.sparse import NetworkSparseClassifier, RegulatorDiscovery, SpikeSlabRegressor

pytestmark = pytest.mark.filterwarnings("ignore:the labels are in another order")

GENES = ["H2-Aa", "IL6", "SEPT2"]
REWRITTEN_GENES = ["H2.Aa", "Il6", "2-Sep"]
Y = pd.Series(["WT", "MUT"] * 15, [f"s-{index}" for index in range(30)])
X = pd.DataFrame(
    np.random.default_rng(0).normal(size=(30, 3)) + np.outer(Y == "WT", [3, 2, -2]), Y.index, GENES
)
BINARY_X = (X.median() < X).astype(int)
NORMAL = nx.DiGraph([("TP53", gene, {"sign": sign}) for gene, sign in zip(GENES, [1, 1, -1], strict=True)])
MUTANT = NORMAL.copy()
MUTANT.nodes["TP53"]["fixed"] = 0


def make_models(normal="WT", mutant="MUT"):
    """One classifier for each kind of per-label argument."""
    pathways = {normal: NORMAL, mutant: MUTANT}
    alphas = {normal: np.arange(1.0, 9), mutant: np.arange(8.0, 0, -1)}
    knowledge = {label: bnsim.UncertaintyClass([alpha / 36], GENES) for label, alpha in alphas.items()}
    wishart = {
        label: bnsim.NormalWishart(np.full(3, mean), 5, np.eye(3), 5)
        for label, mean in [(normal, 1), (mutant, 0)]
    }
    return [
        GaussianOBC(pathways, class_prior={normal: 0.8, mutant: 0.2}),
        GaussianOBC(prior=wishart),
        bnsim.DirichletOBC(pathways),
        bnsim.DirichletOBC(prior=alphas),
        bnsim.RMLClassifier(knowledge, {normal: 0.9, mutant: 0.2}),
        bnsim.MAPClassifier(knowledge),
        bnsim.MixtureClassifier(knowledge),
        bnsim.HistogramClassifier(pd.Series({normal: 0.8, mutant: 0.2})),
    ]


@pytest.mark.parametrize(
    ("x_index", "y_index"),
    [
        (pd.CategoricalIndex(Y.index), Y.index),
        (Y.index, Y.index.str.upper()),
        (Y.index.str.replace("-", "."), Y.index),
        (pd.RangeIndex(1, 31), pd.RangeIndex(1, 31)),
        (pd.RangeIndex(30, name="id"), pd.RangeIndex(30, name="id")),
        (pd.RangeIndex(1, 31).astype(str), pd.RangeIndex(1, 31)),
        ([f"TCGA-ZZ-{k:04}-01A-11R-0000-07" for k in range(30)], [f"TCGA-ZZ-{k:04}" for k in range(30)]),
    ],
)
@pytest.mark.parametrize("model", [make_models()[0], make_models()[4], NetworkSparseClassifier()])
def test_fit_and_score_align_labels(model, x_index, y_index):
    expected = clone(model).fit(BINARY_X, Y)
    table, labels = BINARY_X.set_axis(x_index), Y.set_axis(y_index).iloc[::-1].to_frame()
    model = clone(model).fit(table, labels)
    np.testing.assert_allclose(model.predict_proba(table), expected.predict_proba(BINARY_X))
    assert model.score(table, labels) == expected.score(BINARY_X, Y) > 0.6


def test_regressor_and_time_series_align():
    target = X @ [1, 0, 2]
    assert SpikeSlabRegressor().fit(X, target[::-1]).score(X, target[::-1].to_frame()) > 0.99
    series = pd.Series([0] * 20 + [1] * 10, X.index)
    expected = RegulatorDiscovery().fit(X, series=series).coef_
    np.testing.assert_allclose(RegulatorDiscovery().fit(X, series=series[::-1]).coef_, expected)
    tables = [X[:20], X[20:].set_axis(REWRITTEN_GENES, axis=1).iloc[:, ::-1]]
    np.testing.assert_allclose(RegulatorDiscovery().fit(tables).coef_, expected)


@pytest.mark.parametrize(
    ("x_index", "y_index"),
    [(Y.index, "other " + Y.index), (range(1, 31), range(2, 32)), (range(1, 31), range(101, 131))],
)
def test_unmatched_names_are_rejected(x_index, y_index):
    with pytest.raises(ModelError, match="y needs one label for"):
        GaussianOBC().fit(X.set_axis(x_index), Y.set_axis(y_index))


def test_default_index_matches_by_position_after_a_split():
    labels, expected = Y.reset_index(drop=True), cross_val_score(GaussianOBC(), X, Y).tolist()
    for table in (X, X.set_axis(range(1, 31))):
        assert cross_val_score(GaussianOBC(), table, labels, error_score="raise").tolist() == expected
    X_train, X_test, y_train, y_test = train_test_split(X, labels, random_state=0)
    assert GaussianOBC().fit(X_train, y_train).score(X_test, y_test) > 0.8


@pytest.mark.parametrize("model", [*make_models()[::2], NetworkSparseClassifier(NORMAL, {"IL6": 0.9})])
def test_rewritten_columns_match_genes(model, tmp_path):
    pipeline = make_pipeline(bnsim.Binarizer(), model)
    expected = clone(pipeline).fit(X.iloc[:, ::-1], Y).predict_proba(X)
    rewritten = X.set_axis(REWRITTEN_GENES, axis=1).iloc[:, ::-1]
    fitted = clone(pipeline).fit(rewritten, Y)
    bnsim.save_classifier(fitted, tmp_path / "model.json")
    loaded = bnsim.load_classifier(tmp_path / "model.json")
    for classifier in (fitted, loaded):
        np.testing.assert_allclose(classifier.predict_proba(X), expected)
    assert loaded.score(X, Y[::-1]) == fitted.score(X, Y)


def test_integer_columns_are_names():
    identifiers = [972, 3569, 4735]
    pathways = nx.relabel_nodes(NORMAL, dict(zip(GENES, identifiers, strict=True)))
    table = X.set_axis(identifiers, axis=1)
    np.testing.assert_allclose(
        GaussianOBC(pathways).fit(table, Y).predict_proba(table.iloc[:, ::-1]),
        GaussianOBC(NORMAL).fit(X, Y).predict_proba(X),
    )
    with pytest.raises(ModelError, match="X lacks the columns H2-Aa"):
        GaussianOBC().fit(X, Y).predict(table)


def test_absent_prior_gene_is_reported():
    with pytest.warns(UserWarning, match="lacks these genes of prior_inclusion: BAX$"):
        NetworkSparseClassifier(prior_inclusion={"il6", "BAX"}).fit(X, Y)


@pytest.mark.parametrize(("normal", "mutant"), [("WT", "MUT"), (1, 2), (1, -1)])
@pytest.mark.parametrize("index", range(len(make_models())))
def test_meta_estimators_preserve_the_label_to_knowledge_mapping(index, normal, mutant):
    model, labels = make_models(normal, mutant)[index], Y.map({"WT": normal, "MUT": mutant})
    expected = clone(model).fit(BINARY_X, labels).predict_proba(BINARY_X)
    for ensemble in (
        VotingClassifier([("model", model)]),
        StackingClassifier([("model", model)], cv=2),
        BaggingClassifier(model, 1, bootstrap=False),
        OneVsRestClassifier(model),
    ):
        (fitted,) = ensemble.fit(BINARY_X, labels).estimators_
        np.testing.assert_allclose(fitted.predict_proba(BINARY_X), expected)
    first, second = np.arange(14), np.arange(14, 30)
    actual = cross_val_predict(
        model, BINARY_X, labels, cv=[(first, second), (second, first)], method="predict_proba"
    )
    expected = clone(model).fit(BINARY_X[:14], labels[:14]).predict_proba(BINARY_X[14:])
    np.testing.assert_allclose(actual[14:], expected)


def test_multiclass_reductions():
    model = bnsim.HistogramClassifier({"a": 0.5, "b": 0.5, "c": 0.5})
    labels = list("abc") * 10
    with pytest.raises(ModelError, match="no entry for the label 'pooled class 0'"):
        OneVsRestClassifier(model).fit(BINARY_X, labels)
    model = bnsim.RMLClassifier(regularization={"a": 0.1, "b": 0.2, "c": 0.3})
    fitted = OneVsOneClassifier(model).fit(BINARY_X, labels).estimators_
    assert [estimator.regularization_.tolist() for estimator in fitted] == [
        [0.1, 0.2],
        [0.1, 0.3],
        [0.2, 0.3],
    ]


def test_bagging_preserves_column_names():
    model, table = make_models()[4], BINARY_X.iloc[:, ::-1]
    bagging = BaggingClassifier(model, 1, bootstrap=False).fit(table, Y)
    np.testing.assert_allclose(bagging.predict_proba(table), clone(model).fit(table, Y).predict_proba(table))
    bagging = BaggingClassifier(make_models()[0], 3, max_features=2, bootstrap_features=True, random_state=0)
    assert bagging.fit(X, Y).score(X, Y) > 0.8


def test_labels_encoded_by_the_user_are_rejected():
    model, codes = make_models()[0], (Y == "MUT").astype(int)
    with pytest.raises(ModelError, match="no entry for the label 0, 1"):
        model.fit(X, codes)
    with pytest.raises(ModelError, match="no entry for the label 0, 1"):
        cross_val_predict(model, X, codes, method="predict_proba")


def test_knowledge_may_have_more_labels_than_y():
    model, labels = GaussianOBC({0: MUTANT, 1: NORMAL, 2: MUTANT}), Y.map({"WT": 1, "MUT": 2})
    voting = VotingClassifier([("model", model)], voting="soft").fit(X, labels)
    np.testing.assert_allclose(voting.predict_proba(X), model.fit(X, labels).predict_proba(X))


def test_parallel_jobs_report_the_assumed_labels():
    stacking = StackingClassifier([("model", make_models()[0])], cv=2)
    expected = stacking.fit(X, Y).predict_proba(X)
    with joblib.parallel_config("threading"), pytest.warns(UserWarning, match="assumes that y had MUT, WT"):
        stacking.set_params(n_jobs=2).fit(X, Y)
    np.testing.assert_allclose(stacking.predict_proba(X), expected)


def test_label_keys_match_regardless_of_case():
    model = bnsim.RMLClassifier(regularization={"Wt": 0.9, "mut": 0.2}).fit(BINARY_X, Y)
    assert model.regularization_.tolist() == [0.2, 0.9]


def test_a_series_of_thresholds_is_matched_by_name():
    X = pd.DataFrame({"a": [1.0, 3.0], "b": [10.0, 30.0]})
    actual = bnsim.Binarizer(pd.Series({"B": 20, "A": 2})).fit_transform(X)
    assert actual.to_numpy().tolist() == [[0, 0], [1, 1]]


def test_a_series_of_knowledge_is_aligned_like_a_mapping():
    model = make_models()[4]
    expected = clone(model).fit(BINARY_X, Y).predict_proba(BINARY_X)
    model.set_params(knowledge=pd.Series(model.knowledge))
    np.testing.assert_allclose(model.fit(BINARY_X.iloc[:, ::-1], Y).predict_proba(BINARY_X), expected)
