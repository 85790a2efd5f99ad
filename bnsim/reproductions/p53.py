"""Section 5.5 of Esfahani (2014): classification of wild-type and p53-null cells from four binary genes."""

import itertools
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure

from bnsim.classify.base import BinnedClassifier
from bnsim.classify.dirichlet import DirichletOBC
from bnsim.classify.error import bayes_error, error_moments
from bnsim.classify.estimators import HistogramClassifier, RMLClassifier
from bnsim.classify.mixture import MixtureClassifier
from bnsim.dynamics.distribution import BaseDistribution
from bnsim.dynamics.steady_state import steady_state
from bnsim.network.loading import load
from bnsim.reproductions.result import StudyResult, format_claim_result
from bnsim.uncertainty.finite import UncertaintyClass
from bnsim.utils.parallel import Workers
from bnsim.utils.plotting import create_figure

REPEATS = 250
GENES = ("ATM", "p53", "Wip1", "Mdm2")
SETTINGS = tuple(itertools.product((0.6, 0.4), (20, 30)))
"""The probability c of the normal class, and n."""

_FLIP_PROBABILITY = 0.05
_ACTIVATIONS = [("ATM", "p53"), ("p53", "Wip1"), ("p53", "Mdm2"), ("Wip1", "Mdm2")]
_REPRESSIONS = [("ATM", "Mdm2"), ("Wip1", "ATM"), ("Mdm2", "p53")]


def compute_true_distributions() -> list[BaseDistribution]:
    """Compute both steady states. The DNA damage input is perturbed, and the mutant's p53 is fixed at 0."""
    return [
        steady_state(load("p53").fix(fixed_values), _FLIP_PROBABILITY, nodes=GENES)
        for fixed_values in ({}, {"p53": 0})
    ]


def build_pathways(state_knock_out: bool) -> list[nx.DiGraph]:
    """Build the graphs of Table 5.2. The mutant lacks the edges into p53, which is optionally fixed at 0."""
    normal = nx.empty_graph(GENES, nx.DiGraph)
    normal.add_edges_from(_ACTIVATIONS, sign=1)
    normal.add_edges_from(_REPRESSIONS, sign=-1)
    mutant = normal.copy()
    mutant.remove_edges_from(normal.in_edges("p53"))
    if state_knock_out:
        mutant.nodes["p53"]["fixed"] = 0
    return [normal, mutant]


def build_rules() -> dict[str, BinnedClassifier]:
    published_pathways = build_pathways(state_knock_out=False)
    statements = load("p53_pathways")
    knowledge = [
        UncertaintyClass.from_network(
            statements.fix(fixed_values), perturbation=_FLIP_PROBABILITY, nodes=GENES, deterministic=True
        )
        for fixed_values in ({}, {"p53": 0})
    ]
    return {
        "histogram, ties to 1": HistogramClassifier(ties="last"),
        "histogram, ties to 0": HistogramClassifier(),
        "uniform": DirichletOBC(prior="uniform"),
        "Jeffreys": DirichletOBC(prior="jeffreys"),
        "RMEP": DirichletOBC(published_pathways, "rmep"),
        "RMDIP": DirichletOBC(published_pathways, "rmdip"),
        "REMLP": DirichletOBC(published_pathways, "remlp", starts=1),
        "logic": DirichletOBC(build_pathways(state_knock_out=True), "logic"),
        "logic, no pathway": DirichletOBC(prior="logic"),
        "RML, 32 networks": RMLClassifier(knowledge),
        "mixture, 32 networks": MixtureClassifier(knowledge),
    }


def _compute_shuffled_error(distributions: list[BaseDistribution], sizes: tuple[int, int], c: float) -> float:
    """Average the error of the "logic" prior over all non-identity permutations of the gene names."""
    errors = []
    for names in list(itertools.permutations(GENES))[1:]:
        graphs = [
            nx.relabel_nodes(graph, dict(zip(GENES, names, strict=True))) for graph in build_pathways(True)
        ]
        errors.append(error_moments(DirichletOBC(graphs, "logic"), distributions, sizes, c).mean)
    return float(np.mean(errors))


def _evaluate_setting(c: float, n: int, repeats: int, seed: int) -> list[dict[str, Any]]:
    distributions, sizes = compute_true_distributions(), (round(c * n), n - round(c * n))
    rows = [("Bayes", bayes_error(distributions[0], distributions[1], c), 0.0)]
    for name, rule in build_rules().items():
        rule_repeats = repeats if name == "REMLP" else 40 * repeats
        moments = error_moments(
            rule, distributions, sizes, c, repeats=rule_repeats, random_state=seed, n_jobs=1, progress=False
        )
        rows.append((name, moments.mean, moments.standard_error))
    rows.append(("logic, shuffled", _compute_shuffled_error(distributions, sizes, c), 0.0))
    return [
        {"c": c, "n": n, "rule": name, "error": error, "standard_error": standard_error}
        for name, error, standard_error in rows
    ]


def run_study(repeats: int, seed: int, workers: Workers) -> StudyResult:
    setting_rows = Parallel(workers.thread_count)(
        delayed(_evaluate_setting)(c, n, repeats, seed) for c, n in SETTINGS
    )
    table = pd.DataFrame(itertools.chain(*setting_rows))
    errors = table.pivot_table("error", "rule", ["c", "n"], sort=False)
    claims = []
    for name in ("histogram, ties to 1", "histogram, ties to 0"):
        win_count = int((errors.loc[["RMEP", "RMDIP", "REMLP"]] < errors.loc[name]).sum(axis=None))
        claims.append(
            format_claim_result(
                f"RMEP, RMDIP and REMLP beat the {name} (in {win_count} of 12 cases)", win_count > 6
            )
        )
    summary = f"Expected error\n{errors.round(3)}\n\n" + "\n".join(claims)
    return StudyResult(summary, {"p53_errors": table}, {"p53_errors": _plot_errors(errors)})


def _plot_errors(errors: pd.DataFrame) -> Figure:
    figure, rule_errors = create_figure(12, 4.2), errors.drop("Bayes")
    for ax, (c, n) in zip(figure.subplots(1, 4, sharey=True), SETTINGS, strict=True):
        ax.plot(rule_errors[c, n], rule_errors.index, "o")
        ax.axvline(errors[c, n]["Bayes"], color="0.4", linestyle=":")
        ax.set_title(f"c = {c}, n = {n}")
        ax.grid(axis="y", color="0.9")
    ax.invert_yaxis()
    figure.supxlabel("Expected true error; the line is the Bayes error")
    return figure
