"""Sections 2.3.2 and 2.4 of Esfahani (2014): RML and the histogram rule on Zipf distributions."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bnsim.classify.error import bayes_error, error_moments
from bnsim.classify.estimators import HistogramClassifier, RMLClassifier
from bnsim.moments.estimates import Samples, compute_heuristic_regularization, compute_sure_regularization
from bnsim.reproductions.result import StudyResult
from bnsim.uncertainty.random import EpsilonContamination, PPoint, RandomClass
from bnsim.utils.parallel import Workers
from bnsim.utils.plotting import create_figure

REPEATS = 10_000
MODELS = tuple(itertools.product((8, 16), (0.5, 1.0)))
"""The number of bins b and the exponent a."""
CLASS_SIZES = (10, 250)
SAMPLE_SIZES = (10, 20, 30, 40, 50, 70, 100)
EPSILONS = ("ε=0.3", "ε=0.6", "ε=0.8")
PARTITIONS = ("partition 1", "partition 2")

_BLOCKS = {  # Table 2.3, as the block of each bin for each label.
    (8, "partition 1"): ("00001111", "01010101"),
    (8, "partition 2"): ("00112222", "02021212"),
    (16, "partition 1"): ("0000000011111111", "0101010101010101"),
    (16, "partition 2"): ("0000111122223333", "0101010123232323"),
}


class Experiment(NamedTuple):
    classes: tuple[str, ...]
    regularization: str
    sampling: str

    @property
    def c(self) -> float:
        return 0.4 if self.sampling == "stratified" else 0.5


FIGURES = {
    "figure_2_2": Experiment(EPSILONS, "fixed", "stratified"),
    "figure_2_3": Experiment(PARTITIONS, "fixed", "stratified"),
    "figure_2_4": Experiment(EPSILONS, "sure", "stratified"),
    "figure_2_5": Experiment(PARTITIONS, "sure", "stratified"),
    "figure_2_6": Experiment(EPSILONS, "sure", "random"),
    "figure_2_7": Experiment(PARTITIONS, "sure", "random"),
}


def compute_zipf_distributions(b: int, a: float) -> tuple[np.ndarray, np.ndarray]:
    """Compute the two true distributions (2.38)."""
    distribution = np.arange(1, b + 1) ** -float(a)
    return distribution / distribution.sum(), distribution[::-1] / distribution.sum()


def build_uncertainty_classes(truth: Sequence[np.ndarray], kind: str, size: int) -> list[RandomClass]:
    """Build an uncertainty class of `size` members per label; `kind` is from `EPSILONS` or `PARTITIONS`."""
    if kind.startswith("ε="):
        return [EpsilonContamination(distribution, float(kind[2:]), size) for distribution in truth]
    partitions = (
        [[k for k, label in enumerate(labels) if label == block] for block in sorted(set(labels))]
        for labels in _BLOCKS[len(truth[0]), kind]
    )
    return [
        PPoint(distribution, partition, size)
        for distribution, partition in zip(truth, partitions, strict=True)
    ]


def compute_fixed_regularization(
    truth: Sequence[np.ndarray], knowledge: Sequence[RandomClass], n: Sequence[int]
) -> list[float]:
    """Compute λ by (2.29) with the true variances (2.31) to (2.33), so that it is independent of the data."""
    return [
        float(
            compute_heuristic_regularization(
                1 - distribution @ distribution, np.array([size]), uncertainty_class.variance
            )[0]
        )
        for distribution, uncertainty_class, size in zip(truth, knowledge, n, strict=True)
    ]


def estimate_mean_sure_regularization(b: int, n: int, epsilon: float, repeats: int, seed: int) -> float:
    """Estimate the mean λ of Corollary 1 for a = 1, with 25 training sets per class of 50 members."""
    generator, (distribution, _) = np.random.default_rng(seed), compute_zipf_distributions(b, 1)
    random_class, values = EpsilonContamination(distribution, epsilon, 50), []
    for _ in range(-(-repeats // 25)):
        uncertainty_class = random_class.sample(generator)
        samples = Samples(generator.choice(b, (25, n), p=distribution), np.full(25, n))
        values.append(
            compute_sure_regularization(samples, uncertainty_class.mean, uncertainty_class.squared_norm)
        )
    return float(np.mean(values))


def _evaluate_point(
    experiment: Experiment, b: int, a: float, size: int, kind: str, n: int, **options: Any
) -> dict[str, Any]:
    truth, c = compute_zipf_distributions(b, a), experiment.c
    knowledge = build_uncertainty_classes(truth, kind, size)
    split = (round(c * n), n - round(c * n))
    sizes = split if experiment.sampling == "stratified" else n
    row: dict[str, Any] = {"b": b, "a": a, "class_size": size, "class": kind, "n": n}
    row["histogram"] = error_moments(HistogramClassifier(ties="last"), truth, sizes, c, **options).mean
    rule = RMLClassifier(knowledge, ties="last")
    if experiment.regularization == "fixed":
        rule.set_params(regularization=compute_fixed_regularization(truth, knowledge, split))
        analytic = error_moments(rule, truth, sizes, c, **options)
        row |= {"analytic": analytic.mean, "analytic_second": analytic.second}
    simulated = error_moments(rule, truth, sizes, c, method="monte-carlo", **options)
    return row | {
        "monte_carlo": simulated.mean,
        "monte_carlo_second": simulated.second,
        "standard_error": simulated.standard_error,
    }


def run_study(repeats: int, seed: int, workers: Workers) -> StudyResult:
    bayes_errors = pd.DataFrame([(b, a, c) for c in (0.4, 0.5) for b, a in MODELS], columns=["b", "a", "c"])
    bayes_errors["bayes_error"] = [
        bayes_error(*compute_zipf_distributions(b, a), c) for b, a, c in bayes_errors.itertuples(index=False)
    ]
    grid = list(itertools.product(range(5, 51, 9), (0.1, 0.25, 0.4, 0.55, 0.7, 0.85, 1.0)))
    sure = pd.DataFrame(grid, columns=["n", "epsilon"])
    sure["mean_lambda"] = [
        estimate_mean_sure_regularization(16, n, epsilon, repeats, seed) for n, epsilon in grid
    ]
    sure["mean_lambda_over_n"] = sure.mean_lambda / sure.n
    tables = {"table_2_1": sure, "table_2_2": bayes_errors}
    figures = {"figure_2_1": _plot_sure_regularization(sure)}
    for name, experiment in FIGURES.items():
        points = list(itertools.product(MODELS, CLASS_SIZES, experiment.classes, SAMPLE_SIZES))
        options = {"repeats": repeats, "random_state": seed, "n_jobs": 1, "progress": False}
        rows = []
        for index, (model, size, kind, n) in enumerate(points):
            workers.report_progress(name, index / len(points))
            rows.append(_evaluate_point(experiment, *model, size, kind, n, **options))
        tables[name] = pd.DataFrame(rows)
        figures[name] = _plot_errors(tables[name], experiment)
    return StudyResult(_format_summary(tables), tables, figures)


def _format_summary(tables: dict[str, pd.DataFrame]) -> str:
    fixed = pd.concat([tables["figure_2_2"], tables["figure_2_3"]])
    win_fractions = {name: (tables[name].monte_carlo < tables[name].histogram).mean() for name in FIGURES}
    sure = tables["table_2_1"].pivot(index="n", columns="epsilon", values="mean_lambda_over_n")
    return "\n\n".join(
        [
            f"Table 2.1, E[λ] / n by SURE. The dissertation gives no b; this is b = 16.\n{sure.round(4)}",
            f"Table 2.2\n{tables['table_2_2'].round(4).to_string(index=False)}",
            f"Theorems 1 to 3 are within {(fixed.analytic - fixed.monte_carlo).abs().max():.4f} of "
            f"Monte Carlo, whose standard errors reach {fixed.standard_error.max():.4f}.",
            "RML beats the histogram rule at this fraction of the points:\n"
            + "\n".join(f"  {name}  {fraction:.0%}" for name, fraction in win_fractions.items()),
        ]
    )


def _plot_sure_regularization(table: pd.DataFrame) -> Figure:
    figure = create_figure(6.5, 4)
    ax = figure.subplots()
    for epsilon, curve in table.groupby("epsilon"):
        ax.plot(curve.n, curve.mean_lambda, marker=".", label=f"ε = {epsilon:g}")
    ax.set(xlabel="Training points n", ylabel="Expected λ by SURE")
    ax.legend()
    return figure


def _plot_errors(table: pd.DataFrame, experiment: Experiment) -> Figure:
    figure = create_figure(13, 6.5)
    panels = table.groupby(["class_size", "b", "a"])
    for ax, ((size, b, a), panel) in zip(figure.subplots(2, 4, sharex=True).flat, panels, strict=True):
        for index, (kind, curve) in enumerate(panel.groupby("class")):
            style = "o" if "analytic" in curve else ".-"
            ax.plot(
                curve.n, curve.monte_carlo, style, color=f"C{index}", mfc="none", label=f"{kind}, Monte Carlo"
            )
            if "analytic" in curve:
                ax.plot(curve.n, curve.analytic, color=f"C{index}", label=f"{kind}, analytic")
        ax.plot(curve.n, curve.histogram, "k--", label="histogram, exact")
        ax.set_title(f"b = {b}, a = {a:g}, {size} members", fontsize="medium")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right upper")
    figure.suptitle(
        f"RML with {experiment.regularization} λ; {experiment.sampling} sampling, c = {experiment.c}"
    )
    figure.supxlabel("Training points n")
    figure.supylabel("Expected true error")
    return figure
