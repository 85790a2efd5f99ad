"""Section 2.5 of Esfahani (2014): classification of NF-κB contexts from small samples of binary profiles."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bnsim.classify.error import bayes_error, error_moments
from bnsim.classify.estimators import HistogramClassifier, MAPClassifier, RMLClassifier
from bnsim.classify.mixture import MixtureClassifier
from bnsim.dynamics.distribution import BaseDistribution, Distribution
from bnsim.dynamics.options import Flip, Restart
from bnsim.dynamics.steady_state import steady_state
from bnsim.network.loading import load
from bnsim.network.network import Network
from bnsim.reproductions.result import StudyResult
from bnsim.uncertainty.finite import UncertaintyClass
from bnsim.utils.parallel import Workers
from bnsim.utils.plotting import create_figure

REPEATS = 10_000
STIMULI = ("TNFa", "LPS", "LTbR")
PROTEINS = ("A20", "IkB", "IKKa", "IKKb", "NEMO", "p52", "p65", "RIP", "TNFR")
CONFIGURATIONS = {1: ("100", "111"), 2: ("111", "101"), 3: ("x1x", "1xx")}
"""The contexts of the two classes. A context gives each stimulus as 0, 1, or x for either."""

PUBLISHED_BAYES_ERRORS = {1: 0.193, 2: 0.299, 3: 0.371}
SAMPLE_SIZES = (10, 20, 30, 40, 60, 80, 100, 150, 200)
PERTURBATIONS = ("published", "gene flips")
_TRUE_P, _CLASS_P = 1e-5, 1e-3
"""The perturbation probability p of the true network, and of the uncertainty class."""


class Context(NamedTuple):
    truth: BaseDistribution
    knowledge: UncertaintyClass


def build_perturbed_network(levels: str, perturbation: str, p: float) -> tuple[Network, Flip | Restart]:
    """Build the network in a context, and its perturbation.

    The published one adds p to every state and renormalizes: a restart that also randomizes the stimuli.
    """
    network = load("nfkb")
    stimulus_values = {
        stimulus: int(level) for stimulus, level in zip(STIMULI, levels, strict=True) if level != "x"
    }
    if perturbation == "gene flips":
        return network.fix(stimulus_values), Flip(p)
    added_mass = p * 2 ** len(network.nodes)
    return network.with_rules(stimulus_values), Restart(added_mass / (1 + added_mass))


def build_context(
    levels: str,
    perturbation: str = "published",
    theta: Iterable[float] = (0.5, 0.5, 0.5),
    grid: Iterable[float] = (0, 0.5, 1),
) -> Context:
    """Compute the true steady state at parameters `theta`, and the uncertainty class over `grid`."""
    if perturbation == "gene flips" and "x" in levels:  # The stimuli never flip, so x is a uniform mixture.
        components = [
            build_context(levels.replace("x", level, 1), perturbation, theta, grid) for level in "01"
        ]
        truth = Distribution(
            np.mean([component.truth.probabilities for component in components], axis=0), PROTEINS
        )
        members = np.mean([component.knowledge.members for component in components], axis=0)
        return Context(truth, UncertaintyClass(members, PROTEINS, components[0].knowledge.parameters))
    network, process = build_perturbed_network(levels, perturbation, _CLASS_P)
    knowledge = UncertaintyClass.from_network(network, grid, process, PROTEINS)
    network, process = build_perturbed_network(levels, perturbation, _TRUE_P)
    return Context(steady_state(network.with_parameters(theta), process, nodes=PROTEINS), knowledge)


def estimate_expected_errors(
    contexts: tuple[Context, ...], n: int, repeats: int, seed: int
) -> Iterator[dict[str, object]]:
    """Estimate each rule's expected error on common training sets of n / 2 points per class."""
    truth, knowledge = zip(*contexts, strict=True)
    rules = {
        "histogram": HistogramClassifier(ties="last"),
        "RML": RMLClassifier(knowledge, ties="last"),
        "MAP": MAPClassifier(knowledge, ties="last"),
        "mixture": MixtureClassifier(knowledge, ties="last"),
    }
    for name, rule in rules.items():
        moments = error_moments(
            rule, truth, (n // 2, n // 2), repeats=repeats, random_state=seed, n_jobs=1, progress=False
        )
        yield {"n": n, "rule": name, "error": moments.mean, "standard_error": moments.standard_error}


def run_study(repeats: int, seed: int, workers: Workers) -> StudyResult:
    keys = [
        (perturbation, configuration) for perturbation in PERTURBATIONS for configuration in CONFIGURATIONS
    ]
    pairs = {key: tuple(build_context(levels, key[0]) for levels in CONFIGURATIONS[key[1]]) for key in keys}
    bayes_errors = pd.DataFrame(keys, columns=["perturbation", "configuration"])
    bayes_errors["bayes_error"] = [bayes_error(first.truth, second.truth) for first, second in pairs.values()]
    bayes_errors["printed"] = bayes_errors.configuration.map(PUBLISHED_BAYES_ERRORS).where(
        bayes_errors.perturbation == "published"
    )

    def estimate_point(job: tuple[tuple[str, int], int]) -> pd.DataFrame:
        key, n = job
        labels = {"perturbation": key[0], "configuration": key[1]}
        return pd.DataFrame([labels | row for row in estimate_expected_errors(pairs[key], n, repeats, seed)])

    errors = pd.concat(
        workers.map_with_progress(
            "Training", estimate_point, [(key, n) for key in keys for n in SAMPLE_SIZES]
        ),
        ignore_index=True,
    )
    curves = errors.pivot(index=["perturbation", "configuration", "n"], columns="rule", values="error")
    differences = (curves["MAP"] - curves["RML"]).rename("map_minus_rml")
    bayes_by_configuration = bayes_errors.set_index(["perturbation", "configuration"]).bayes_error
    return StudyResult(
        summary="Bayes errors. The dissertation prints 0.299 for configuration 2, probably meaning 0.290.\n"
        + bayes_errors.to_string(index=False, na_rep="", formatters={"bayes_error": "{:.6f}".format}),
        tables={
            "bayes_errors": bayes_errors,
            "figure_2_10": errors,
            "figure_2_11": differences.reset_index(),
        },
        figures={
            "figure_2_10": _plot_errors(curves, bayes_by_configuration),
            "figure_2_11": _plot_error_differences(differences),
        },
    )


def _plot_errors(curves: pd.DataFrame, bayes_errors: pd.Series) -> Figure:
    figure = create_figure(11, 6.5)
    for row, perturbation in zip(figure.subplots(2, 3, sharex=True), PERTURBATIONS, strict=True):
        for ax, configuration in zip(row, CONFIGURATIONS, strict=True):
            for rule, curve in curves.loc[perturbation, configuration].items():
                ax.plot(curve, marker=".", label=rule)
            ax.axhline(bayes_errors[perturbation, configuration], color="0.4", linestyle=":", label="Bayes")
            ax.set_title(f"Configuration {configuration}, {perturbation}")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.supxlabel("Training points n")
    figure.supylabel("Expected true error")
    return figure


def _plot_error_differences(differences: pd.Series) -> Figure:
    figure = create_figure(9, 3.8)
    for ax, perturbation in zip(figure.subplots(1, 2), PERTURBATIONS, strict=True):
        for configuration in CONFIGURATIONS:
            ax.plot(
                differences.loc[perturbation, configuration],
                marker=".",
                label=f"Configuration {configuration}",
            )
        ax.axhline(0, color="0.4", linewidth=0.8)
        ax.set(
            title=f"Perturbation: {perturbation}",
            xlabel="Training points n",
            ylabel="Error of MAP minus that of RML",
        )
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure
