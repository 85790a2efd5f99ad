import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, softmax

import bnsim
from bnsim.sparse import NetworkSparseClassifier
from bnsim.sparse.classifier import compute_label_moments


def test_a_label_site_matches_quadrature():
    margins = np.linspace(-15, 15, 600_000)
    weights = stats.norm.pdf(margins, -0.7, 1.5) * np.where(margins > 0, 0.9, 0.1)
    mean = np.average(margins, weights=weights)
    curvature, slope, flip_probability = compute_label_moments(-0.7, 2.25, 0.1)
    assert -0.7 + 2.25 * slope == pytest.approx(mean, abs=1e-6)
    assert 2.25 - 2.25**2 * curvature == pytest.approx(
        np.average((margins - mean) ** 2, weights=weights), abs=1e-6
    )
    assert flip_probability == pytest.approx(np.average(margins < 0, weights=weights), abs=1e-6)


def test_messages_on_a_chain_match_enumeration():
    graph = NetworkSparseClassifier(nx.path_graph(5), coupling=0.8)._build_ising_graph(range(5))
    evidence, messages = np.array([2, -1, 0, 0.5, -3]), np.zeros(8)
    for _ in range(6):
        messages = graph.compute_messages(
            evidence + np.bincount(graph.targets, messages), messages, np.zeros(5)
        )
    states = np.array(list(itertools.product((0, 1), repeat=5)))
    spins = 2 * states - 1
    expected = softmax(states @ evidence + 0.8 * (spins[:, 1:] * spins[:, :-1]).sum(axis=1)) @ states
    np.testing.assert_allclose(expit(evidence + np.bincount(graph.targets, messages)), expected, atol=1e-9)


def test_high_degree_node_retains_its_prior_under_uninformative_data():
    model = NetworkSparseClassifier(nx.star_graph(300), 0.02).fit(np.ones((4, 301)), [0, 1, 0, 1])
    np.testing.assert_allclose(model.relevance_, 0.02)


def test_prior_inclusion_improves_accuracy_and_recovers_relevant_genes():
    generator, genes = np.random.default_rng(0), [f"g{k}" for k in range(1000)]
    X = pd.DataFrame(generator.normal(size=(1060, 1000)), columns=genes)
    y = np.where(X.iloc[:, :4].sum(axis=1) > 0, "up", "down")
    baseline, informed = (
        NetworkSparseClassifier(prior_inclusion=prior).fit(X[:60], y[:60])
        for prior in (None, set(genes[:20]))
    )
    assert informed.score(X[60:].iloc[:, ::-1], y[60:]) > max(baseline.score(X[60:], y[60:]), 0.8)
    table = informed.relevance(X[:60], y[:60], top=6)
    assert set(table.index[:4]) == set(genes[:4])
    assert table.stability[:4].min() >= 0.8
    with pytest.raises(bnsim.ModelError, match="no node of the graph"):
        NetworkSparseClassifier(nx.path_graph(["A", "B"])).fit(X, y)
