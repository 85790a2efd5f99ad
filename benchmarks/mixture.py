"""The mixture rule against RML on NF-κB, with the true θ at 0.5 and at eight random points"""

import itertools

import numpy as np

import bnsim
from bnsim.reproductions.nfkb import CONFIGURATIONS, PERTURBATIONS, build_context

SAMPLE_SIZES = np.array([10, 20, 50, 100, 200])


def compute_excess_errors(model, truth):
    errors = [
        bnsim.error_moments(model, truth, (n // 2, n // 2), repeats=1000, random_state=0).mean
        for n in SAMPLE_SIZES
    ]
    return np.array(errors) - bnsim.bayes_error(*truth)


def run_benchmark(input_directory):
    thetas = {"on the grid": [[0.5] * 3], "off the grid": np.random.default_rng(1).random((8, 3))}
    for perturbation, theta_set, point_count in itertools.product(PERTURBATIONS, thetas, (3, 7)):
        rml_excess, mixture_excess = [], []
        for pair, theta in itertools.product(CONFIGURATIONS.values(), thetas[theta_set]):
            contexts = (
                build_context(levels, perturbation, theta, np.linspace(0, 1, point_count)) for levels in pair
            )
            truth, knowledge = zip(*contexts, strict=True)
            rml_excess.append(compute_excess_errors(bnsim.RMLClassifier(knowledge, ties="last"), truth))
            mixture_excess.append(
                compute_excess_errors(bnsim.MixtureClassifier(knowledge, ties="last"), truth)
            )
        rml_excess, mixture_excess = np.array(rml_excess), np.array(mixture_excess)
        excess_ratios = (mixture_excess / rml_excess)[(SAMPLE_SIZES >= 50) & (rml_excess > 0.01)]
        yield {
            "perturbation": perturbation,
            "true θ": theta_set,
            "grid points": point_count,
            "median ratio to RML's excess error": np.median(excess_ratios),
            "fraction of ratios <= 0.5": np.mean(excess_ratios <= 0.5),
            "max error above RML": np.max(mixture_excess - rml_excess),
        }
