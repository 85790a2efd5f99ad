"""Section 1.3.2.1 of Esfahani (2014): the loss of an optimal Bayesian classifier under a misspecified prior.

The loss is the expected relative increase in true error. Both priors use the same training sets.
"""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure

from bnsim.moments.problem import Problem
from bnsim.priors.wishart import NormalWishart
from bnsim.reproductions.gaussian_models import build_block_model
from bnsim.reproductions.result import StudyResult, format_claim_result
from bnsim.reproductions.zipf import compute_zipf_distributions
from bnsim.utils.parallel import Workers
from bnsim.utils.plotting import create_figure

REPEATS = 1000
EPSILONS = (0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0)


def simulate_discrete_losses(n: int, concentration: int, repeats: int, seed: int) -> Iterator[np.ndarray]:
    """Yield, for each ε, the loss on each training set of the Zipf model. `concentration` is α0."""
    generator = np.random.default_rng([seed, n, concentration])
    problem = Problem(np.array(compute_zipf_distributions(16, 1.5)), 0.5)
    class_0_size = generator.binomial(n, 0.5, repeats)
    counts = np.array(
        [
            generator.multinomial(size, distribution)
            for size, distribution in zip((class_0_size, n - class_0_size), problem.truth, strict=True)
        ]
    )
    weights = counts.sum(axis=2, keepdims=True) / (concentration + counts.sum(axis=2, keepdims=True))
    contaminant = generator.dirichlet(np.ones(16), repeats)
    class_1_score = weights[1] * (counts[1] + concentration * problem.truth[1])
    centers = ((1 - epsilon) * problem.truth[0] + epsilon * contaminant for epsilon in (0, *EPSILONS))
    matched_errors, *mismatched_errors = (
        0.5 + (class_1_score > weights[0] * (counts[0] + concentration * center)) @ problem.costs
        for center in centers
    )
    return (errors / matched_errors - 1 for errors in mismatched_errors)


def simulate_gaussian_losses(n: int, kappa: int, repeats: int, seed: int) -> Iterator[np.ndarray]:
    """Yield the losses on the block model, with ν = κ because the text does not specify ν."""
    generator = np.random.default_rng([seed, n, kappa])
    model = build_block_model()
    errors = np.empty((1 + len(EPSILONS), repeats))
    for repeat in range(repeats):
        class_0_size = int(np.clip(generator.binomial(n, 0.5), 1, n - 1))
        (X, y), (X_test, y_test) = (
            model.sample(sizes, generator) for sizes in ((class_0_size, n - class_0_size), (1000, 1000))
        )
        centers = [(1, model.covariances[1])]
        centers += [
            (0, (1 - epsilon) * model.covariances[0] + epsilon * np.eye(8)) for epsilon in (0, *EPSILONS)
        ]
        class_1_score, *scores = (
            NormalWishart(model.means[k], kappa, (kappa - 9) * center, kappa)
            .compute_posterior(X[y == k])
            .compute_log_density(X_test)
            + np.log(np.mean(y == k))
            for k, center in centers
        )
        errors[:, repeat] = [model.compute_error(class_1_score > score, y_test) for score in scores]
    return iter(errors[1:] / errors[0] - 1)


def _compute_loss_curve(
    family: str, n: int, strength: int, repeats: int, seed: int
) -> list[tuple[object, ...]]:
    losses_by_epsilon = (
        simulate_discrete_losses(n, strength, 50 * repeats, seed)
        if family == "discrete"
        else simulate_gaussian_losses(n, strength, repeats, seed)
    )
    return [
        (family, n, strength, epsilon, losses.mean(), losses.std() / len(losses) ** 0.5)
        for epsilon, losses in zip(EPSILONS, losses_by_epsilon, strict=True)
    ]


def run_study(repeats: int, seed: int, workers: Workers) -> StudyResult:
    curves = [
        *itertools.product(["discrete"], (50, 100), (8, 16, 32, 64, 128)),
        *itertools.product(["gaussian"], (30, 60), (16, 32, 48, 80)),
    ]
    rows = Parallel(workers.thread_count)(
        delayed(_compute_loss_curve)(*curve, repeats, seed) for curve in curves
    )
    table = pd.DataFrame(
        itertools.chain(*rows), columns=["family", "n", "strength", "epsilon", "loss", "standard_error"]
    )
    loss = table.pivot(index=["family", "n", "strength"], columns="epsilon", values="loss")
    loss_at_50, loss_at_100, weak_prior_loss, strong_prior_loss = (
        *(loss.loc[("discrete", n, 64), 0.6] for n in (50, 100)),
        *(loss.loc[("gaussian", 30, kappa), 0.4] for kappa in (16, 80)),
    )
    claims = [
        format_claim_result("Loss grows with the contamination", (loss[1.0] > loss[0.4]).all()),
        format_claim_result(
            "Loss grows with the prior's strength",
            all(part.is_monotonic_increasing for _, part in loss[1.0].groupby(["family", "n"])),
        ),
        format_claim_result(
            f"At ε = 0.6 and α0 = 64 it is about 15% for n = 50 (here {loss_at_50:.1%})",
            abs(loss_at_50 - 0.15) < 0.03,
        ),
        format_claim_result(
            f"It falls to about 10% for n = 100 (here {loss_at_100:.1%})", abs(loss_at_100 - 0.1) < 0.02
        ),
        format_claim_result(
            f"Gaussian, n = 30, ε = 0.4: 1% at κ = 16 and 5% at κ = 80 "
            f"(here {weak_prior_loss:.1%} to {strong_prior_loss:.1%})",
            abs(weak_prior_loss - 0.01) < 0.01 and abs(strong_prior_loss - 0.05) < 0.015,
        ),
    ]
    figures = {
        "figure_1_3": _plot_losses(loss.loc["discrete"], "α0"),
        "figure_1_4": _plot_losses(loss.loc["gaussian"], "κ"),
    }
    return StudyResult(
        f"Expected loss, %\n{(100 * loss).round(1)}\n\n" + "\n".join(claims), {"losses": table}, figures
    )


def _plot_losses(loss: pd.DataFrame, strength_symbol: str) -> Figure:
    figure = create_figure(9, 3.8)
    for ax, (n, panel) in zip(figure.subplots(1, 2, sharey=True), loss.groupby("n"), strict=True):
        for (_, value), curve in panel.iterrows():
            ax.plot(100 * curve, ".-", label=f"{strength_symbol} = {value}")
        ax.set(title=f"n = {n}", xlabel="Contamination ε", ylabel="Expected loss, %")
    ax.legend()
    return figure
