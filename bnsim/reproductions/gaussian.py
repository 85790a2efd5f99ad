"""Section 4.4 of Esfahani (2014): Gaussian classifiers on the block model, and on random linear pathways."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from scipy import stats

from bnsim.classify.gaussian import GaussianOBC
from bnsim.priors.constraints import shuffle_pathways
from bnsim.reproductions.gaussian_models import GaussianModel, build_block_model, sample_linear_model
from bnsim.reproductions.result import StudyResult, format_claim_result
from bnsim.utils.parallel import Workers
from bnsim.utils.plotting import create_figure

REPEATS = 300
SAMPLE_SIZES = (30, 50, 70)

type Rule = Callable[[GaussianModel, np.ndarray, np.ndarray, np.ndarray, np.random.Generator], np.ndarray]
"""Maps a model, X, y, the points to classify and a random generator to the predicted labels."""


def predict_discriminant(
    model: GaussianModel,
    X: np.ndarray,
    y: np.ndarray,
    X_test: np.ndarray,
    generator: np.random.Generator,
    pooling: float,
    shrinkage: float,
) -> np.ndarray:
    """Predict by QDA, with covariances shrunk toward their average and diagonal. `pooling=1` is LDA."""
    class_fractions = np.bincount(y) / len(y)
    covariances = np.array([np.cov(X[y == k].T) for k in (0, 1)])
    scores = []
    for k, covariance in enumerate(
        (1 - pooling) * covariances + pooling * np.tensordot(class_fractions, covariances, 1)
    ):
        shrunk = (1 - shrinkage) * covariance + shrinkage * np.diag(covariance.diagonal())
        scores.append(
            stats.multivariate_normal.logpdf(X_test, X[y == k].mean(axis=0), shrunk)
            + np.log(class_fractions[k])
        )
    return np.argmax(scores, axis=0)


def predict_bayesian(
    model: GaussianModel,
    X: np.ndarray,
    y: np.ndarray,
    X_test: np.ndarray,
    generator: np.random.Generator,
    pathways: str = "true",
    **options: Any,
) -> np.ndarray:
    """Predict by `GaussianOBC`, with `pathways` "true", "none" or "shuffled"."""
    # Every rule shuffles, used or not: the seeded results depend on this sequence of draws.
    graphs = {"true": model.pathways, "none": None, "shuffled": shuffle_pathways(model.pathways, generator)}
    return GaussianOBC(graphs[pathways], **options).fit(X, y).predict(X_test)


SHRUNK_QDA_RULES: dict[str, Rule] = {
    f"QDA, pooled {pooling:g}, shrunk {shrinkage:g}": partial(
        predict_discriminant, pooling=pooling, shrinkage=shrinkage
    )
    for pooling in (0, 0.3, 0.7)
    for shrinkage in (0.03, 0.1, 0.2, 0.4, 0.7)
}
MECHANISMS_RULES: dict[str, Rule] = {
    "mechanisms": partial(predict_bayesian, prior="mechanisms"),
    "mechanisms, no pathway": partial(predict_bayesian, prior="mechanisms", pathways="none"),
    "mechanisms, shuffled": partial(predict_bayesian, prior="mechanisms", pathways="shuffled"),
}
PUBLISHED_RULES: dict[str, Rule] = {
    "LDA": partial(predict_discriminant, pooling=1, shrinkage=0),
    "QDA": partial(predict_discriminant, pooling=0, shrinkage=0),
    "Jeffreys": partial(predict_bayesian, prior="jeffreys"),
    "REML": partial(predict_bayesian, prior="reml"),
    "REML, shuffled": partial(predict_bayesian, prior="reml", pathways="shuffled"),
    "REML, shrunk": partial(predict_bayesian, prior="reml", shrinkage=0.1),
    "REML, shrunk, no pathway": partial(predict_bayesian, prior="reml", shrinkage=0.1, pathways="none"),
}


def _compute_test_errors(
    model: GaussianModel, n: int, rules: Mapping[str, Rule], seed: list[int]
) -> dict[str, float]:
    generator = np.random.default_rng(seed)
    (X, y), (X_test, y_test) = (
        model.sample(sizes, generator) for sizes in ((n // 2, n - n // 2), (1000, 1000))
    )
    return {
        name: model.compute_error(rule(model, X, y, X_test, generator), y_test)
        for name, rule in rules.items()
    }


def compare_rules(
    models: Iterable[GaussianModel], n: int, rules: Mapping[str, Rule], seed: int, n_jobs: int = 1
) -> pd.DataFrame:
    """Compute each rule's mean error over one training set per model, keeping only the best shrunk QDA."""
    jobs = (
        delayed(_compute_test_errors)(model, n, rules, [seed, n, index]) for index, model in enumerate(models)
    )
    errors = pd.DataFrame(Parallel(n_jobs)(jobs))
    if shrunk_names := [name for name in SHRUNK_QDA_RULES if name in errors]:
        errors = errors.drop(columns=shrunk_names).assign(
            **{"best shrunk QDA": errors[errors[shrunk_names].mean().idxmin()]}
        )
    return pd.DataFrame({"error": errors.mean(), "standard_error": errors.sem()}).rename_axis("rule")


def compute_learning_curves(model: GaussianModel, repeats: int, seed: int, workers: Workers) -> pd.DataFrame:
    tables = {}
    for index, n in enumerate(SAMPLE_SIZES):
        workers.report_progress("Training", index / len(SAMPLE_SIZES))
        tables[n] = compare_rules(
            [model] * repeats,
            n,
            PUBLISHED_RULES | MECHANISMS_RULES | SHRUNK_QDA_RULES,
            seed,
            workers.thread_count,
        )
    return pd.concat(tables, names=["n"])


def evaluate_reml_claims(errors: pd.DataFrame) -> list[str]:
    """Evaluate the published claims on `errors`, which has a row for each rule and a column for each n."""
    reml = errors.loc["REML"]
    return [
        format_claim_result(
            "REML beats Jeffreys' prior and QDA at n = 30",
            reml[30] < errors.loc[["Jeffreys", "QDA"], 30].min(),
        ),
        format_claim_result(
            "REML beats them at every n", (reml < errors.loc[["Jeffreys", "QDA"]].min()).all()
        ),
        format_claim_result(
            "REML gains from the pathways, against the same shrinkage without them",
            (errors.loc["REML, shrunk"] < errors.loc["REML, shrunk, no pathway"]).all(),
        ),
    ]


def plot_learning_curves(errors: pd.DataFrame, bayes_error: float, title: str) -> Figure:
    figure = create_figure(8.5, 4.8)
    ax = figure.subplots()
    for rule, curve in errors.iterrows():
        ax.plot(curve, ".-" if str(rule).startswith("mechanisms") else ".--", label=rule)
    ax.axhline(bayes_error, color="0.4", linestyle=":", label="Bayes")
    ax.set(title=title, xlabel="Training points n", ylabel="Expected true error")
    figure.legend(loc="outside right upper")
    return figure


def run_study(repeats: int, seed: int, workers: Workers) -> StudyResult:
    settings = {"C1": (0.3, 0.5), "C2": (0.3, 0.6), "C3": (0.5, 0.5), "C4": (0.5, 0.6)}
    bayes_errors = pd.Series(
        {name: build_block_model(*pair).compute_bayes_error() for name, pair in settings.items()},
        name="bayes_error",
    )
    block_errors = compute_learning_curves(build_block_model(), repeats, seed, workers)
    errors = block_errors.error.unstack("n")
    split_rules = {
        f"{k} prior points": partial(predict_bayesian, prior="reml", prior_fraction=k / 70)
        for k in (20, 30, 50, 70)
    }
    split_errors = compare_rules([build_block_model()] * repeats, 70, split_rules, seed, workers.thread_count)
    models = (sample_linear_model(8 + index % 13, [seed, index]) for index in range(repeats))  # type: ignore[arg-type]
    linear_errors = compare_rules(models, 30, MECHANISMS_RULES | SHRUNK_QDA_RULES, seed, workers.thread_count)
    claim = format_claim_result(
        "About 30 of 70 points is the best split for the prior", split_errors.error.idxmin().startswith("30")
    )
    return StudyResult(
        f"Bayes errors (Table 4.1)\n{bayes_errors.round(4).to_string()}\n\n"
        f"Expected error on C1\n{errors.round(3)}\n\n"
        + "\n".join([*evaluate_reml_claims(errors), claim])
        + f"\n\nRandom linear pathways of 8 to 20 genes, n = 30\n{linear_errors.round(3)}",
        {
            "table_4_1": bayes_errors.rename_axis("model").reset_index(),
            "block_errors": block_errors.reset_index(),
            "block_split": split_errors.reset_index(),
            "random_pathways": linear_errors.reset_index(),
        },
        {"block_errors": plot_learning_curves(errors, bayes_errors["C1"], "Block model C1")},
    )
