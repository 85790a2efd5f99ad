"""The REML prior CP2 for 50 genes: cvxpy with SCS"""

import cvxpy as cp
import numpy as np
from scipy.special import digamma

from benchmarks.harness import measure_time
from bnsim.priors.constraints import Constraints
from bnsim.priors.wishart import ENTROPY_FLOOR, solve_cp2
from bnsim.reproductions.gaussian_models import sample_linear_model

GENE_COUNT, SAMPLE_COUNT = 50, 100


def run_peer(covariance, constraints, kappa, weight):
    precision = cp.Variable((GENE_COUNT, GENE_COUNT), PSD=True)
    cone_constraints = []
    penalty = 0
    for gene, targets in constraints.regulatory_sets.items():
        non_target_genes, conditional_precision = np.delete(np.arange(GENE_COUNT), targets), cp.Variable()
        cone_constraints.append(
            precision[non_target_genes][:, non_target_genes]
            - conditional_precision * np.diag(1.0 * (non_target_genes == gene))
            >> 0
        )
        penalty += cp.maximum(
            ENTROPY_FLOOR,
            -cp.log(conditional_precision) - digamma((kappa - GENE_COUNT + len(targets) + 1) / 2),
        )
    negative_log_likelihood = kappa * cp.trace(precision @ covariance) - cp.log_det(precision)
    return cp.Problem(
        cp.Minimize((1 - weight) / 2 * negative_log_likelihood + weight * penalty), cone_constraints
    ).solve(cp.SCS)


def run_benchmark(input_directory):
    model, kappa = sample_linear_model(GENE_COUNT, 0), 2 * GENE_COUNT + SAMPLE_COUNT
    covariance = np.cov(model.sample((SAMPLE_COUNT, 0), 0)[0].T, ddof=0)
    problem = (
        covariance,
        Constraints.from_pathway(model.pathways[0], range(GENE_COUNT)),
        kappa,
        2 * GENE_COUNT / kappa,
    )
    bnsim_seconds, (_, bnsim_objective) = measure_time(solve_cp2, *problem)
    peer_seconds, peer_objective = measure_time(run_peer, *problem)
    yield {
        "bnsim s": bnsim_seconds,
        "cvxpy s": peer_seconds,
        "ratio": peer_seconds / bnsim_seconds,
        "objective difference": bnsim_objective - peer_objective,
    }
