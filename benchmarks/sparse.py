"""The sparse models against scikit-learn: spikes, phonemes, TP53 from all genes, and regulators"""

import networkx as nx
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV, RepeatedStratifiedKFold, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import bnsim
from benchmarks.harness import measure_time
from bnsim.reproductions.sparse_signal import RULES, generate_problem
from bnsim.sparse import NetworkSparseClassifier, RegulatorDiscovery


def build_row(task, metric, bnsim_measurement, peer_measurement):
    """Build a table row from two measurements, each (seconds, score)."""
    return {
        "task": task,
        "measure": metric,
        "bnsim": bnsim_measurement[1],
        "peer": peer_measurement[1],
        "speed-up": peer_measurement[0] / bnsim_measurement[0],
    }


def compare_spike_recovery(input_directory):
    problems = [generate_problem("Gaussian", [1, seed]) for seed in range(30)]

    def compute_median_error(model):
        return np.median(
            [np.linalg.norm(model.fit(X, y).coef_ - w) / np.linalg.norm(w) for X, y, w in problems]
        )

    *measurements, peer_measurement = (measure_time(compute_median_error, model) for model in RULES.values())
    for name, bnsim_measurement in zip(RULES, measurements, strict=False):
        yield build_row(
            f"Gaussian spikes, {name}; ARDRegression", "median error", bnsim_measurement, peer_measurement
        )


def compare_phoneme_errors(input_directory):
    table = pd.read_csv(input_directory / "data/phoneme_aa_ao.tsv.gz", sep="\t")
    X = table.filter(like="x.")
    splits = ShuffleSplit(30, train_size=150, test_size=len(table) - 150, random_state=0)
    svm = GridSearchCV(
        make_pipeline(StandardScaler(), SVC(kernel="linear")), {"svc__C": np.logspace(-4, 1, 6)}
    )
    bnsim_measurement, peer_measurement = (
        measure_time(
            lambda model=model: 1 - cross_val_score(model, X, table.g, cv=splits, error_score="raise").mean()
        )
        for model in (NetworkSparseClassifier(nx.path_graph(X.columns)), svm)
    )
    yield build_row("phonemes; cross-validated SVM", "error", bnsim_measurement, peer_measurement)


def compare_tp53_aucs(input_directory):
    X = bnsim.LogScale().fit_transform(bnsim.read_expression(input_directory / "data/p53_expression.tsv.gz"))
    y = pd.read_csv(input_directory / "data/p53_labels.tsv", sep="\t", index_col=0).tp53[X.index]
    targets = set(bnsim.read_graph(input_directory / "data/trrust_human.tsv.gz")["TP53"])
    folds = RepeatedStratifiedKFold(n_repeats=4, random_state=0)
    bnsim_measurement, peer_measurement = (
        measure_time(
            lambda model=model: cross_val_score(
                model, X, y, cv=folds, scoring="roc_auc", error_score="raise"
            ).mean()
        )
        for model in (
            NetworkSparseClassifier(prior_inclusion=targets),
            make_pipeline(StandardScaler(), LogisticRegression()),
        )
    )
    yield build_row("TP53, all genes; logistic regression", "AUC", bnsim_measurement, peer_measurement)


def score_edges_by_forest(series):
    """Score edges by GENIE3 on lagged values, with 50 trees for each standardized target."""
    predictors, responses = (
        pd.concat([table.iloc[rows] for table in series]) for rows in (slice(-1), slice(1, None))
    )
    trees = RandomForestRegressor(50, max_features="sqrt", random_state=0)
    scores = {
        gene: trees.fit(predictors, responses[gene] / responses[gene].std()).feature_importances_
        for gene in responses
    }
    return pd.DataFrame(scores, predictors.columns).stack()


def score_edges_by_bnsim(series):
    return RegulatorDiscovery().fit(series).edges_.set_index(["source", "target"]).log_odds


def measure_average_precision(method, table, reference_edges):
    genes = table.drop(columns=["network", "sample", "replicate", "time"], errors="ignore")
    seconds, scores = measure_time(method, [part for _, part in genes.groupby(table.replicate)])
    scores = scores[scores.index.get_level_values(0) != scores.index.get_level_values(1)]
    return seconds, average_precision_score(
        scores.index.isin(list(zip(reference_edges.source, reference_edges.target, strict=True))), scores
    )


def compare_regulator_discovery(input_directory):
    def read_table(name):
        return pd.read_csv(input_directory / f"data/{name}", sep="\t")

    reference_edges = read_table("dream4_size100_gold.tsv")
    dream = [
        (table, reference_edges[reference_edges.network == k])
        for k, table in read_table("dream4_size100_timeseries.tsv.gz").groupby("network")
    ]
    yeast = [(read_table("yeast_rapamycin_timeseries.tsv.gz"), read_table("yeast_rapamycin_reference.tsv"))]
    for name, cases in (("DREAM4", dream), ("yeast", yeast)):
        measurements = (
            np.mean([measure_average_precision(method, *case) for case in cases], axis=0)
            for method in (score_edges_by_bnsim, score_edges_by_forest)
        )
        yield build_row(f"{name}; random forest", "average precision", *measurements)


def run_benchmark(input_directory):
    for task in (
        compare_spike_recovery,
        compare_phoneme_errors,
        compare_tp53_aucs,
        compare_regulator_discovery,
    ):
        yield from task(input_directory)
