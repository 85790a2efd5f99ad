import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import cross_val_score

import bnsim
from bnsim import HistogramClassifier, MAPClassifier, RMLClassifier, UncertaintyClass

NODES = ["A", "B", "C"]
PROFILES = np.arange(8)[:, None] >> np.arange(3)[::-1] & 1


def make_problem(seed, class_count=2):
    generator = np.random.default_rng(seed)
    knowledge = [UncertaintyClass(generator.dirichlet(np.ones(8), 4), NODES) for _ in range(class_count)]
    y = np.repeat(np.arange(class_count), generator.integers(2, 12, class_count))
    bins = generator.integers(8, size=len(y))
    return (
        knowledge,
        PROFILES[bins],
        y,
        np.array([np.bincount(bins[y == k], minlength=8) for k in range(class_count)]),
    )


def compute_expected_regularization(method, u, members):
    n, mean = u.sum(), members.mean(axis=0)
    impurity = 1 - ((u / n) ** 2).sum()
    if method == "sure":  # (2.27)
        return min(1, n * impurity / ((n - 1) * (1 + mean @ mean - 2 * mean @ u / n)))
    if method == "heuristic":  # (2.29)
        return impurity / n / (impurity / n + members.var(axis=0, ddof=1).sum())
    return method


@given(st.integers(0, 10**6), st.sampled_from(["sure", "heuristic", 0.3, 1.0]), st.integers(2, 4))
def test_rml_follows_its_equations(seed, method, class_count):
    knowledge, X, y, counts = make_problem(seed, class_count)
    model = RMLClassifier(knowledge, method).fit(X, y)
    lambdas = [
        compute_expected_regularization(method, u, uncertainty_class.members)
        for u, uncertainty_class in zip(counts, knowledge, strict=True)
    ]
    scores = np.array(
        [
            u.sum() * ((1 - weight) * u + weight * uncertainty_class.mean) / ((1 - weight) * u.sum() + weight)
            for u, uncertainty_class, weight in zip(counts, knowledge, lambdas, strict=True)
        ]
    )
    np.testing.assert_allclose(model.regularization_, lambdas)
    has_support = scores.any(axis=0)
    np.testing.assert_allclose(
        model.predict_proba(PROFILES[has_support]),
        (scores[:, has_support] / scores.sum(axis=0)[has_support]).T,
    )


@given(st.integers(0, 10**6))
def test_map_selects_the_maximum_likelihood_member(seed):
    knowledge, X, y, counts = make_problem(seed)
    expected = [
        (np.log(uncertainty_class.members) @ u).argmax()
        for u, uncertainty_class in zip(counts, knowledge, strict=True)
    ]
    assert MAPClassifier(knowledge).fit(X, y).member_.tolist() == expected


@given(st.integers(0, 10**6))
def test_the_histogram_rule_and_its_ties(seed):
    _, X, y, (u, v) = make_problem(seed)
    np.testing.assert_array_equal(HistogramClassifier().fit(X, y).predict(PROFILES), v > u)
    np.testing.assert_array_equal(HistogramClassifier(ties="last").fit(X, y).predict(PROFILES), v >= u)


def test_columns_and_labels_are_matched_by_name():
    knowledge, X, y, _ = make_problem(0)
    labels, table = np.array(["tumour", "normal"]), pd.DataFrame(X, columns=NODES).assign(other=7.5)
    knowledge_by_label = {"tumour": knowledge[0], "normal": knowledge[1].marginal(["C", "A", "B"])}
    model = RMLClassifier(knowledge_by_label, {"tumour": 0.2, "normal": 0.9}).fit(
        table.iloc[:, ::-1], labels[y]
    )
    positional_model = RMLClassifier(knowledge, (0.2, 0.9)).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(table)[:, ::-1], positional_model.predict_proba(X))
    assert len(cross_val_score(model, table, labels[y], cv=2, error_score="raise")) == 2


def test_invalid_arguments_raise_specific_errors():
    knowledge, X, y, _ = make_problem(0)
    for model, data, labels, message in [
        (RMLClassifier(knowledge), 2 * X, y, "only 0 and 1"),
        (RMLClassifier(knowledge), X[:, :2], y, "8 bins"),
        (
            RMLClassifier(knowledge),
            pd.DataFrame(X, columns=["A", "B", "C2"]),
            y,
            "lacks the columns C; it has 'C2'",
        ),
        (RMLClassifier({"a": knowledge[0]}), X, y, "no entry for the label 0"),
        (RMLClassifier(knowledge, 1.5), X, y, "regularization must be"),
        (HistogramClassifier(), X, 0 * y, "one class"),
    ]:
        with pytest.raises(bnsim.ModelError, match=message):
            model.fit(data, labels)


def test_true_error_sums_the_misclassified_bins():
    knowledge, X, y, _ = make_problem(3)
    p0, p1 = (uncertainty_class.members[0] for uncertainty_class in knowledge)
    model = RMLClassifier(knowledge).fit(X, y)
    is_second = model.predict(PROFILES) == 1
    assert bnsim.true_error(model, (p0, p1), 0.3) == pytest.approx(
        0.3 * p0[is_second].sum() + 0.7 * p1[~is_second].sum()
    )
    assert bnsim.bayes_error(p0, p1, 0.3) == pytest.approx(np.minimum(0.3 * p0, 0.7 * p1).sum())


def test_labels_are_matched_to_named_samples():
    X = pd.DataFrame({"a": [0, 0, 1, 1]}, list("pqrs"))
    y = pd.Series(["off", "off", "on", "on"], X.index)
    with pytest.warns(UserWarning, match="matched by name"):
        assert bnsim.HistogramClassifier().fit(X, y[::-1]).predict(X).tolist() == y.tolist()
    with pytest.raises(bnsim.ModelError, match="one label for s"):
        bnsim.HistogramClassifier().fit(X, y.rename({"s": "t"}))
