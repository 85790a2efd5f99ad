import networkx as nx
import numpy as np
import pandas as pd
import pytest

import bnsim
from bnsim import DirichletOBC
from bnsim.reproductions import p53
from tests.classify.test_estimators import PROFILES


def test_exact_errors_on_p53():
    rules, truth = p53.build_rules(), p53.compute_true_distributions()
    expected = {"uniform": 0.234136, "Jeffreys": 0.232226, "RMEP": 0.265969, "RMDIP": 0.266064}
    actual = {name: bnsim.error_moments(rules[name], truth, (12, 8), 0.6).mean for name in expected}
    assert actual == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("c", "n"), p53.SETTINGS)
def test_the_default_prior_has_lower_error_than_the_histogram_under_either_tie_rule(c, n):
    rules = [
        DirichletOBC(p53.build_pathways(True)),
        *(bnsim.HistogramClassifier(ties=ties) for ties in ("first", "last")),
    ]
    default_error, *histogram_errors = (
        bnsim.error_moments(rule, p53.compute_true_distributions(), (round(c * n), n - round(c * n)), c).mean
        for rule in rules
    )
    assert default_error < min(histogram_errors)


@pytest.mark.parametrize(
    ("prior", "weights"), [("logic", None), ("remlp", None), ("rmep", "cv"), ("remlp", "cv")]
)
def test_networks_and_data_may_have_different_genes(prior, weights):
    networks = {"normal": bnsim.load("p53"), "mutant": bnsim.load("p53").fix({"p53": 0})}
    X = pd.DataFrame({"Wip1": [1, 1, 0, 0], "Mdm2": [1, 1, 0, 0], "unrelated": 0})
    y = ["normal", "normal", "mutant", "mutant"]
    model = DirichletOBC(networks, prior, weights=weights, starts=1).fit(X, y)
    assert model.predict(X.iloc[:, ::-1]).tolist() == y
    assert model.alpha_.min() > 0


def test_the_error_estimate_is_calibrated_on_draws_from_the_prior():
    generator, alpha = np.random.default_rng(0), np.array([np.linspace(0.2, 2, 8), np.linspace(2, 0.2, 8)])
    residuals, is_covered = [], []
    for _ in range(400):
        truth = [generator.dirichlet(row) for row in alpha]
        X = PROFILES[np.concatenate([generator.choice(8, 6, p=distribution) for distribution in truth])]
        model = DirichletOBC(prior=list(alpha)).fit(X, np.repeat([0, 1], 6))
        estimate, error = model.error_estimate(0.8), bnsim.true_error(model, truth)
        residuals.append(estimate.mean - error)
        is_covered.append(estimate.low <= error <= estimate.high)
    assert abs(np.mean(residuals)) < 3 * np.std(residuals) / 20
    assert np.mean(is_covered) == pytest.approx(0.8, abs=0.06)


def test_the_default_error_estimate_is_near_one_half_for_random_labels():
    chain = nx.path_graph(9, nx.DiGraph)
    nx.set_edge_attributes(chain, 1, "sign")
    for X in np.random.default_rng(0).integers(2, size=(5, 20, 9)):
        estimate = DirichletOBC(chain).fit(X, np.arange(20) % 2).error_estimate()
        assert min(estimate.mean + 0.1, estimate.high + 0.02) > 0.5
