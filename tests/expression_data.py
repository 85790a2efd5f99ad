"""Synthetic expression tables in which the loss of a regulator moves its targets."""

import networkx as nx
import numpy as np
import pandas as pd

INTERVENTIONS = {"MUT": {"TF": 0}}
TARGET_SIGNS = {"g0": 1, "g1": 1, "g2": -1, "g3": 1, "g4": -1, "g5": 1}
GRAPH = nx.DiGraph([("TF", gene, {"sign": sign, "references": 9}) for gene, sign in TARGET_SIGNS.items()])


def draw_log_expression(class_size, seed=0, effect=2.0, gene_count=400):
    """Return log2 expression and labels. The gene means are the same for every seed."""
    y = pd.Series(np.repeat(["WT", "MUT"], class_size), name="status").rename(f"s{seed}_{{}}".format)
    means = np.append(np.full(6, 8.0), np.random.default_rng(99).uniform(3, 11, gene_count - 6))
    X = pd.DataFrame(
        np.random.default_rng(seed).normal(means, 0.7, (len(y), gene_count)), y.index
    ).add_prefix("g")
    X[list(TARGET_SIGNS)] += (
        0.7 * effect * np.outer(np.where(y == "WT", 0.5, -0.5), list(TARGET_SIGNS.values()))
    )
    return X, y


def draw_counts(X, depths, seed=0):
    fractions = (2**X).div((2**X).sum(axis=1), axis=0)
    return pd.DataFrame(
        np.random.default_rng(seed).poisson(fractions.mul(depths, axis=0)), X.index, X.columns
    )
