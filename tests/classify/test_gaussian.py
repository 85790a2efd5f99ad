import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import check_estimator

from bnsim import GaussianOBC, ModelError, NormalWishart
from bnsim.reproductions import gaussian
from bnsim.reproductions.gaussian_models import (
    COLON_GENES,
    GaussianModel,
    build_block_model,
    build_colon_model,
    sample_linear_model,
)

COLON = build_colon_model()


def test_the_default_prior_gains_from_a_true_pathway_and_is_robust_to_a_shuffled_one():
    models = [sample_linear_model(8 + seed % 13, seed) for seed in range(26)]
    errors = gaussian.compare_rules(
        models, 30, gaussian.MECHANISMS_RULES | gaussian.SHRUNK_QDA_RULES, seed=0
    ).error
    assert errors["mechanisms"] < errors["best shrunk QDA"] - 0.03
    assert errors["mechanisms, shuffled"] < errors["mechanisms, no pathway"] + 0.01
    assert (
        gaussian.compare_rules([COLON] * 20, 30, {"default": gaussian.predict_bayesian}, seed=0).error[
            "default"
        ]
        < 0.215
    )


def test_published_rules_match_an_independent_implementation():
    expected = {
        "LDA": 0.312,
        "QDA": 0.359,
        "Jeffreys": 0.357,
        "REML": 0.340,
        "REML, shrunk, no pathway": 0.320,
    }
    actual = gaussian.compare_rules(
        [build_block_model()] * 60, 30, {name: gaussian.PUBLISHED_RULES[name] for name in expected}, seed=0
    )
    assert ((actual.error - pd.Series(expected)).abs() < 4 * np.hypot(actual.standard_error, 0.003)).all()


def test_predictions_are_invariant_to_units_column_order_and_constant_columns():
    X, y = COLON.sample((4, 5), 0)
    pathways = [nx.relabel_nodes(graph, dict(enumerate(COLON_GENES))) for graph in COLON.pathways]
    table = pd.DataFrame(X * np.logspace(-6, 6, 11) + np.logspace(-6, 6, 11), columns=COLON_GENES).assign(
        constant=3.0
    )
    model = GaussianOBC(pathways).fit(table, y)
    np.testing.assert_allclose(
        model.predict_proba(table.iloc[:, ::-1]),
        GaussianOBC(COLON.pathways).fit(X, y).predict_proba(X),
        atol=1e-6,
    )


@pytest.mark.parametrize("prior", ["mechanisms", "reml"])
def test_feedback_loops_missing_genes_three_classes_and_small_samples(prior):
    graph = nx.cycle_graph(["a", "b", "absent", "c"], nx.DiGraph)
    nx.set_edge_attributes(graph, 1, "sign")
    y = np.repeat([0, 1, 2], 4)
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 6)) + 4 * y[:, None], columns=list("abcdef"))
    assert GaussianOBC(graph, prior).fit(X, y).score(X, y) > 0.8


def measure_calibration(uses_true_prior):
    """Return the estimates' residuals and the coverage of 80% intervals, on Normal-Wishart models."""
    generator = np.random.default_rng(1)
    priors = [NormalWishart(np.full(2, center), 3, 4 * np.eye(2), 7) for center in (0, 0.7)]
    residuals, is_covered = [], []
    for _ in range(60):
        means, roots = map(
            np.array, zip(*(prior.sample_parameters(generator) for prior in priors), strict=True)
        )
        truth = GaussianModel(means, roots @ roots.swapaxes(1, 2), ())
        model = GaussianOBC(prior=priors if uses_true_prior else "mechanisms").fit(
            *truth.sample((12, 12), generator)
        )
        test, y = truth.sample((3000, 3000), generator)
        estimate, error = model.error_estimate(0.8, draws=40), truth.compute_error(model.predict(test), y)
        residuals.append(estimate.mean - error)
        is_covered.append(estimate.low <= error <= estimate.high)
    return np.array(residuals), np.mean(is_covered)


def test_the_error_estimate_is_calibrated_on_draws_from_the_prior():
    residuals, coverage = measure_calibration(uses_true_prior=True)
    assert abs(residuals.mean()) < 3 * residuals.std() / len(residuals) ** 0.5
    assert coverage == pytest.approx(0.8, abs=0.16)


def test_default_intervals_have_nominal_coverage_under_another_prior():
    assert measure_calibration(uses_true_prior=False)[1] == pytest.approx(0.8, abs=0.16)


def test_the_error_interval_covers_one_half_for_random_labels():
    X = [COLON.sample((20, 0), seed)[0] for seed in range(8)]
    estimates = [GaussianOBC(COLON.pathways[0]).fit(x, np.arange(20) % 2).error_estimate(draws=60) for x in X]
    assert sum(estimate.high >= 0.5 for estimate in estimates) >= 7


def test_invalid_arguments_raise_specific_errors():
    X, y = COLON.sample((5, 5), 0)
    for model, message in [
        (GaussianOBC(prior="jeffreys"), "do not span"),
        (GaussianOBC(prior="reml", shrinkage=0), "CP2 has no solution"),
        (GaussianOBC(prior="reml", weights=(1, 0.5)), r"weights must be in \[0, 1\), got \(1, 0.5\)"),
        (
            GaussianOBC(prior="reml", concentration=1),
            "kappa .* must exceed the gene count minus 1, 10, got 6",
        ),
        (GaussianOBC(nx.DiGraph([("A", "B", {"sign": 1})])), "no column of X"),
    ]:
        with pytest.raises(ModelError, match=message):
            model.fit(X, y)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks():
    assert not [
        r["check_name"] for r in check_estimator(GaussianOBC(), on_fail=None) if r["status"] == "failed"
    ]
