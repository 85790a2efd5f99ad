"""RegulonClassifier on real cohorts, with 6, 10 and 20 training samples, beside its controls"""

import itertools
import warnings

import networkx as nx
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import softmax
from scipy.stats import rankdata

import bnsim
from bnsim.workflows.classification.regulon_folds import predict_dlda, predict_logistic

SIZES, REPEATS = (6, 10, 20), 100
CELL_LINES = "TP53 cell lines"


def load_tasks(directory):
    """Yield each task's name, expression, labels (True where the regulator is active), and regulator."""
    for task in pd.read_csv(directory / "cohorts/INDEX.tsv", sep="\t").itertuples():
        X = bnsim.read_expression(directory / f"cohorts/{task.cohort}_expression.tsv.gz")
        labels = read_label_column(directory / f"cohorts/{task.cohort}_labels.tsv", task.label_column)
        yield task.task, X.loc[labels.index], (labels == task.active_class).to_numpy(), task.regulator
    X = np.log2(1 + bnsim.read_expression(directory / "data/p53_expression.tsv.gz"))
    labels = read_label_column(directory / "data/p53_labels.tsv", "tp53")
    yield CELL_LINES, X.loc[labels.index], (labels == "WT").to_numpy(), "TP53"


def read_label_column(path, column):
    return pd.read_csv(path, sep="\t", index_col=0, dtype=str)[column].dropna()


def draw_split(y, size, repeat):
    generator = np.random.default_rng([0, size, repeat])
    train = np.concatenate([generator.choice(np.flatnonzero(y == k), size // 2, False) for k in (0, 1)])
    return train, np.setdiff1d(np.arange(len(y)), train), generator


def score_probabilities(probabilities, y):
    positive_count = y.sum()
    rank_sum = rankdata(probabilities[:, 1])[y].sum() - positive_count * (positive_count + 1) / 2
    true_probabilities = probabilities[np.arange(len(y)), y.astype(int)]
    return {
        "AUC": rank_sum / positive_count / (~y).sum(),
        "log loss": -np.log(np.maximum(true_probabilities, 1e-15)).mean(),
        "confident errors, %": 100 * (true_probabilities < 0.01).mean(),
    }


def evaluate_task(name, X, y, regulator, regulon):
    warnings.simplefilter("ignore")
    rows, values = [], X.to_numpy()
    for size, repeat in itertools.product(SIZES, range(REPEATS)):
        train, test, generator = draw_split(y, size, repeat)
        shuffled_names = dict(zip(X.columns, generator.permutation(X.columns.tolist()).tolist(), strict=True))
        knowledge = {
            "with the regulon": (regulon, {False: {regulator: 0}}),
            "no knowledge": (),
            "shuffled": (
                nx.relabel_nodes(regulon, shuffled_names),
                {False: {shuffled_names.get(regulator, regulator): 0}},
            ),
            "reversed": (regulon, {True: {regulator: 0}}),
        }
        probabilities = {
            method: bnsim.RegulonClassifier(*arguments)
            .fit(X.iloc[train], y[train])
            .predict_proba(X.iloc[test])
            for method, arguments in knowledge.items()
        }
        data = values[train], y[train].astype(int), values[test]
        probabilities["logistic regression"] = predict_logistic(*data)
        scores = {method: score_probabilities(table, y[test]) for method, table in probabilities.items()}
        # predict_dlda divides the log odds by its 50 genes, which keeps their order for the AUC.
        dlda = predict_dlda(*data)
        scores["top-50 DLDA"] = score_probabilities(softmax(50 * np.log(dlda + 1e-300), axis=1), y[test])
        scores["top-50 DLDA"]["AUC"] = score_probabilities(dlda, y[test])["AUC"]
        rows += [{"task": name, "method": method, "size": size} | score for method, score in scores.items()]
    return rows


def measure_thinning(directory, database):
    """Return the percentage of calls that change when the test counts are thinned to a tenth."""
    counts = bnsim.read_expression(directory / "cohorts/tcga_brca_raw_counts.tsv.gz")
    labels = read_label_column(directory / "cohorts/tcga_brca_counts_labels.tsv", "er")
    counts, y = counts.loc[labels.index], (labels == "Positive").to_numpy()
    rows = []
    for size, repeat, depth in itertools.product(SIZES, range(20), (1, 0.1)):
        train, test, generator = draw_split(y, size, repeat)
        training, testing = counts.iloc[train], counts.iloc[test]
        fractions = np.where(y[train], depth, 1)[:, None]
        thinned_training, thinned_testing = (
            pd.DataFrame(generator.binomial(table.to_numpy(int), fraction), table.index, table.columns)
            for table, fraction in ((training, fractions), (testing, 0.1))
        )
        model = bnsim.RegulonClassifier(database, {False: {"ESR1": 0}}).fit(thinned_training, y[train])
        changed = 100 * np.mean(model.predict(testing) != model.predict(thinned_testing))
        rows.append(
            {
                "task": "counts",
                "method": f"one class at depth {depth}",
                "size": size,
                "changed calls, %": changed,
            }
        )
    return rows


def run_benchmark(directory):
    database = bnsim.read_graph(directory / "cohorts/collectri.tsv.gz")
    task_rows = Parallel(-1)(
        delayed(evaluate_task)(name, X, y, regulator, nx.DiGraph(database.out_edges(regulator, data=True)))
        for name, X, y, regulator in load_tasks(directory)
    )
    table = pd.DataFrame([*itertools.chain(*task_rows), *measure_thinning(directory, database)])
    table["task"] = table.task.where(table.task.isin([CELL_LINES, "counts"]), "ten tasks")
    means = table.groupby(["task", "method", "size"], sort=False).mean()
    columns = means.groupby(level=["task", "method"], sort=False).agg(
        lambda values: "" if values.isna().all() else " / ".join(map("{:.3f}".format, values))
    )
    return columns.reset_index().to_dict("records")
