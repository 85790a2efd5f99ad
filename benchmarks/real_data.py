"""AUC on held-out real samples of a few genes: the Gaussian and binary rules, beside logistic regression"""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import bnsim
from bnsim.workflows.classification.controls import build_logistic_regression, with_shuffled_knowledge
from bnsim.workflows.classification.pipeline import PipelineBuilder


def load_tp53(input_directory):
    """Return a builder, X and y for the p53Pathway genes whose TRRUST edges from TP53 have a single sign."""
    builder = PipelineBuilder.from_file(input_directory / "data/trrust_human.tsv.gz", {"MUT": {"TP53": 0}})
    gene_sets = pd.read_csv(input_directory / "data/p53_gene_sets.tsv.gz", sep="\t")
    genes = [
        gene
        for gene in builder.get_default_genes()
        if gene in set(gene_sets.gene[gene_sets.gene_set == "p53Pathway"])
    ]
    edges = pd.read_csv(input_directory / "data/trrust_human.tsv.gz", sep="\t").query(
        "source == 'TP53' and mode != 'Unknown'"
    )
    genes = [gene for gene in genes if edges[edges.target == gene]["mode"].nunique() == 1]
    X = bnsim.read_expression(input_directory / "data/p53_expression.tsv.gz", genes)
    return (
        builder,
        X,
        pd.read_csv(input_directory / "data/p53_labels.tsv", sep="\t", index_col=0).tp53[X.index].to_numpy(),
    )


def compute_aucs(models, X, y, train_size, repeat_count, generator):
    aucs = {name: [] for name in [*models, "shuffled"]}
    for _ in range(repeat_count):
        train = np.concatenate(
            [generator.choice(np.flatnonzero(y == label), train_size // 2, False) for label in np.unique(y)]
        )
        test = np.setdiff1d(np.arange(len(y)), train)
        for name, model in (
            models | {"shuffled": with_shuffled_knowledge(models["gaussian"], generator)}
        ).items():
            fitted = clone(model).fit(X.iloc[train], y[train])
            aucs[name].append(
                roc_auc_score(y[test] == fitted.classes_[1], fitted.predict_proba(X.iloc[test])[:, 1])
            )
    return pd.DataFrame(aucs)


def run_benchmark(input_directory):
    generator, (builder, X, y) = np.random.default_rng(0), load_tp53(input_directory)
    models = {name: builder.build_pipeline(X, ["MUT", "WT"], name) for name in ("gaussian", "mixture", "rml")}
    models = {"gaussian": models.pop("gaussian"), **models, "logistic": build_logistic_regression()}
    for train_size in (6, 10, 20):
        aucs = compute_aucs(models, X, y, train_size, 200, generator)
        yield {
            "data": f"TP53, {X.shape[1]} genes",
            "n": train_size,
            **aucs.mean(),
            "se of gain": (aucs.gaussian - aucs.logistic).sem(),
        }
    cells = pd.read_csv(input_directory / "data/sachs_cells.tsv.gz", sep="\t")
    edges = pd.read_csv(input_directory / "data/sachs_network.tsv", sep="\t").assign(sign=0)
    builder = PipelineBuilder(nx.from_pandas_edgelist(edges, edge_attr="sign", create_using=nx.DiGraph), {})
    for train_size in (6, 10, 20):
        pair_aucs = []
        for pair in itertools.combinations(sorted(set(cells.condition)), 2):
            X = cells[cells.condition.isin(pair)].copy()
            y = X.pop("condition").to_numpy()
            pair_aucs.append(
                compute_aucs(
                    {
                        "gaussian": builder.build_pipeline(X, pair, "gaussian"),
                        "logistic": build_logistic_regression(),
                    },
                    X,
                    y,
                    train_size,
                    4,
                    generator,
                )
            )
        aucs = pd.concat(pair_aucs)
        yield {
            "data": "Sachs, 36 pairs",
            "n": train_size,
            **aucs.mean(),
            "se of gain": (aucs.gaussian - aucs.logistic).sem(),
        }
