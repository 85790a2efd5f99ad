"""Recovering 20 spikes among 512 weights from fewer measurements, after Hernández-Lobato (2010)."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from sklearn.linear_model import ARDRegression

from bnsim.reproductions.result import StudyResult, format_claim_result
from bnsim.sparse.regression import SpikeSlabRegressor
from bnsim.utils.parallel import Workers
from bnsim.utils.plotting import create_figure

REPEATS = 100
WEIGHT_COUNT, SPIKE_COUNT, NOISE_STD = 512, 20, 0.005
ROW_COUNTS = {"Gaussian": 75, "±1": 100}
PUBLISHED_ERRORS = {"Gaussian": 0.04, "±1": 0.01}
RULES = {
    "told nothing": SpikeSlabRegressor(fit_intercept=False),
    "told the truth": SpikeSlabRegressor(NOISE_STD**2, SPIKE_COUNT / WEIGHT_COUNT, 1.0, fit_intercept=False),
    "ARDRegression": ARDRegression(fit_intercept=False),
}


def generate_problem(spikes: str, seed: list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw X with unit-norm rows, y and the true weights. `spikes` is "Gaussian" or "±1"."""
    generator, weights = np.random.default_rng(seed), np.zeros(WEIGHT_COUNT)
    amplitudes = generator.normal(size=SPIKE_COUNT)
    weights[generator.choice(WEIGHT_COUNT, SPIKE_COUNT, replace=False)] = (
        amplitudes if spikes == "Gaussian" else np.sign(amplitudes)
    )
    X = generator.normal(size=(ROW_COUNTS[spikes], WEIGHT_COUNT))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    return X, X @ weights + NOISE_STD * generator.normal(size=len(X)), weights


def _compute_relative_errors(spikes: str, seed: list[int]) -> dict[str, float | str]:
    X, y, weights = generate_problem(spikes, seed)
    estimates = {name: rule.fit(X, y).coef_ for name, rule in RULES.items()}
    estimates["true support"] = np.linalg.lstsq(X * (weights != 0), y)[0]
    return {"spikes": spikes} | {
        name: float(np.linalg.norm(estimate - weights) / np.linalg.norm(weights))
        for name, estimate in estimates.items()
    }


def run_study(repeats: int, seed: int, workers: Workers) -> StudyResult:
    jobs = (
        delayed(_compute_relative_errors)(spikes, [seed, index])
        for spikes in ROW_COUNTS
        for index in range(repeats)
    )
    errors = pd.DataFrame(Parallel(workers.thread_count)(jobs)).melt(
        "spikes", var_name="rule", value_name="error"
    )
    table = errors.groupby(["spikes", "rule"], sort=False).error.agg(
        mean="mean", median="median", failures=lambda error: (error > 0.1).mean()
    )
    claims = [
        format_claim_result(
            f"The mean error on {spikes} spikes is at most {published_error}",
            round(table["mean"][spikes, "told the truth"], 2) <= published_error,
        )
        for spikes, published_error in PUBLISHED_ERRORS.items()
    ]
    summary = f"Relative error; a failure is above 0.1\n{table.sort_index().round(3)}\n\n" + "\n".join(claims)
    return StudyResult(
        summary, {"sparse_signal": table.reset_index()}, {"sparse_signal": _plot_errors(errors)}
    )


def _plot_errors(errors: pd.DataFrame) -> Figure:
    figure = create_figure(9, 3.6)
    for ax, (spikes, panel) in zip(
        figure.subplots(1, 2, sharey=True), errors.groupby("spikes", sort=False), strict=True
    ):
        for rule, rule_errors in panel.groupby("rule", sort=False):
            ax.ecdf(rule_errors.error, label=rule)
        ax.set(title=f"{spikes} spikes", xscale="log", xlabel="Relative error", ylabel="Fraction of problems")
    ax.legend()
    return figure
