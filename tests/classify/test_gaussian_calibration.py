"""The compression of `GaussianOBC`'s log odds, and its cost on dense pathways."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import bnsim
from bnsim import GaussianOBC
from bnsim.workflows.classification.pipeline import PipelineBuilder


def sample_correlated_genes(sample_count, gene_count, class_count=2):
    """Return X and y, where five latent factors, unrelated to y, correlate all genes."""
    generator = np.random.default_rng(0)
    y = np.arange(sample_count) % class_count
    shared = generator.normal(size=(sample_count, 5)) @ generator.normal(size=(5, gene_count))
    class_means = 0.4 * generator.normal(size=(class_count, gene_count))
    return 0.5 * shared + class_means[y] + generator.normal(size=shared.shape), y


def compute_exact_posterior(model, X):
    return softmax(model.posterior_.compute_log_densities(X) + np.log(model.class_prior_), axis=1)


def test_many_correlated_genes_give_no_confident_errors():
    X, y = sample_correlated_genes(410, 150)
    model, true_entries = GaussianOBC().fit(X[:10], y[:10]), (np.arange(400), y[10:])
    assert (compute_exact_posterior(model, X[10:])[true_entries] < 0.01).mean() > 0.03
    probabilities = model.predict_proba(X[10:])[true_entries]
    assert probabilities.min() > 0.01
    assert -np.log(probabilities).mean() < 0.6


def test_compression_preserves_the_order_of_classes_with_unequal_weights():
    X, y = sample_correlated_genes(212, 30, class_count=3)
    model = GaussianOBC(class_prior=[0.7, 0.25, 0.05]).fit(X[:12], y[:12])
    np.testing.assert_array_equal(
        model.predict_proba(X).argsort(), compute_exact_posterior(model, X).argsort()
    )


def test_a_class_of_zero_weight_has_zero_probability():
    X, y = sample_correlated_genes(12, 30, class_count=3)
    assert not GaussianOBC(class_prior=[0.5, 0.5, 0]).fit(X, y).predict_proba(X)[:, 2].any()


@pytest.mark.parametrize(
    ("prior", "tolerance"), [("mechanisms", 0.015), ("reml", 1e-12), ("jeffreys", 1e-12)]
)
def test_three_genes_give_nearly_or_exactly_the_posterior(prior, tolerance):
    X, y = sample_correlated_genes(220, 3)
    model = GaussianOBC(prior=prior).fit(X[:20], y[:20])
    np.testing.assert_allclose(model.predict_proba(X), compute_exact_posterior(model, X), atol=tolerance)


def test_a_saved_scale_is_positive_and_optional_only_in_version_1(tmp_path):
    X, y = sample_correlated_genes(12, 10)
    bnsim.save_classifier(model := GaussianOBC().fit(X, y), path := tmp_path / "classifier.json")
    document = json.loads(path.read_text())
    document["rule"]["log_odds_scale"] = 0
    path.write_text(json.dumps(document))
    with pytest.raises(bnsim.ModelError, match=r"rule\.log_odds_scale must be positive"):
        bnsim.load_classifier(path)
    del document["rule"]["log_odds_scale"]
    path.write_text(json.dumps(document))
    with pytest.raises(bnsim.ModelError, match="log_odds_scale"):
        bnsim.load_classifier(path)
    path.write_text(json.dumps(document | {"version": 1}))
    np.testing.assert_allclose(
        bnsim.load_classifier(path).predict_proba(X), compute_exact_posterior(model, X)
    )


def test_a_dense_pathway_retains_the_best_supported_parents_as_regressors(tmp_path):
    graph = nx.DiGraph()
    graph.add_edges_from(((source, "hidden") for source in range(10)), sign=1, references=100)
    graph.add_edges_from((("hidden", target) for target in range(50, 300)), sign=1, references=100)
    for source in range(10, 40):
        graph.add_edges_from(((source, target) for target in range(50, 300)), sign=1, references=source)
    X, y = sample_correlated_genes(10, 300)
    X[:, 50:] += 5 * X[:, 36:40].sum(axis=1, keepdims=True)
    model = GaussianOBC(graph).fit(X, y)
    assert model.posterior_.trust > 0.99
    (_, factors), *_ = model.posterior_.components
    assert max(len(factor.columns) for factor in factors) == 9
    assert all({36, 37, 38, 39} <= set(factor.columns) for factor in factors if factor.gene >= 50)
    bnsim.save_classifier(model, path := tmp_path / "classifier.json")
    assert path.stat().st_size < 2e6


def test_the_default_genes_of_a_database_are_the_100_best_supported_targets():
    edges = pd.DataFrame({"source": "TF", "target": [f"g{k}" for k in range(300)], "sign": 1})
    graph = nx.from_pandas_edgelist(
        edges.assign(references=range(300)), edge_attr=True, create_using=nx.DiGraph
    )
    builder = PipelineBuilder(graph, {"MUT": {"TF": 0}})
    assert builder.select_best_supported(builder.get_default_genes()[:-50]) == edges.target[150:250].tolist()
