"""Dirichlet priors from pathways: Section 5 of Esfahani (2014)."""

import itertools
from functools import cached_property

import numpy as np
from scipy import optimize, sparse
from scipy.special import digamma, gammaln, softmax, zeta

from bnsim.dynamics.states import StateIndex
from bnsim.priors.constraints import Constraints
from bnsim.utils import blas
from bnsim.utils.errors import ConvergenceError

_UNIFORM_FRACTION = 1e-6
"""The fraction of the concentration that is uniform, because the optimum of REMLP lies on the boundary."""

_MIN_SCORED_ALPHA = 0.1
"""The lower bound on α in cross-validation; without it, one held-out sample would dominate the score."""

type PenaltyWeights = tuple[float, float]
"""λ of the regulatory sets, and λ of the segments."""


class PriorProgram:
    """The programs (5.21), (5.23) and (5.26), with each slack variable replaced by the function it bounds.

    The penalties depend only on sums of α over sets of bins. `_sum_matrix` has an indicator row for each:
    first the cells of the joint and marginal tables of each regulatory set, then the condition of each
    statement, and then each condition together with its consequence.
    """

    def __init__(self, constraints: Constraints) -> None:
        levels = StateIndex.from_node_count(constraints.gene_count).list_states().T
        self.bin_count = levels.shape[1]
        cell_rows, signs = [], []
        for gene, targets in constraints.regulatory_sets.items():
            for genes, sign in ((targets, 1), ([gene, *targets], -1)):
                cells = (1 << np.arange(len(genes))) @ levels[genes]
                cell_rows.append(
                    sparse.csr_array((np.ones(self.bin_count), (cells, np.arange(self.bin_count))))
                )
                signs += [sign] * cell_rows[-1].shape[0]
        self._entropy_signs = np.array(signs, float)
        condition_masks, joint_masks = [], []
        for condition, gene, value in constraints.iterate_statements():
            required_levels = np.array(list(condition.values()))[:, None]
            condition_masks.append((levels[list(condition)] == required_levels).all(axis=0))
            joint_masks.append(condition_masks[-1] & (levels[gene] == value))
        statement_rows = sparse.csr_array(np.array(condition_masks + joint_masks).reshape(-1, self.bin_count))
        self._sum_matrix = sparse.vstack([*cell_rows, statement_rows], format="csr", dtype=float)

    @cached_property
    def _transposed_sum_matrix(self) -> sparse.csr_array:
        return self._sum_matrix.T.tocsr()

    def compute_objective(
        self,
        alpha: np.ndarray,
        prior_name: str,
        weights: PenaltyWeights,
        frequencies: np.ndarray | None = None,
    ) -> tuple[float, np.ndarray]:
        """Return the objective, and its gradient at a fixed concentration. REMLP needs `frequencies`."""
        concentration = alpha.sum()
        sums = self._sum_matrix @ alpha
        cell_count = len(self._entropy_signs)
        cell_sums, (condition_sums, joint_sums) = sums[:cell_count], sums[cell_count:].reshape(2, -1)
        entropy = self._entropy_signs @ (cell_sums * digamma(cell_sums + 1)) / concentration  # Lemma 5
        cell_derivatives = digamma(cell_sums + 1) + cell_sums * zeta(2, cell_sums + 1)
        sum_gradients = [
            weights[0] * self._entropy_signs * cell_derivatives / concentration,
            weights[1] * joint_sums / condition_sums**2,
            -weights[1] / condition_sums,
        ]
        penalty = weights[0] * entropy + weights[1] * (1 - joint_sums / condition_sums).sum()  # Lemma 4
        if frequencies is not None:
            base_term = frequencies @ digamma(alpha)
            base_gradient = frequencies * zeta(2, alpha)
        else:
            base_term = (gammaln(alpha) - (alpha - 1) * digamma(alpha)).sum()
            base_gradient = (1 - alpha) * zeta(2, alpha)
        if prior_name == "rmdip":
            base_term += alpha @ digamma(alpha + 1) / concentration
            base_gradient += (digamma(alpha + 1) + alpha * zeta(2, alpha + 1)) / concentration
        base_weight = 1 - sum(weights)
        penalty_gradient = self._transposed_sum_matrix @ np.concatenate(sum_gradients)
        return penalty - base_weight * base_term, penalty_gradient - base_weight * base_gradient

    @blas.limit_to_one_thread()
    def solve(
        self,
        prior_name: str,
        concentration: float,
        weights: PenaltyWeights,
        counts: np.ndarray | None = None,
        starts: int = 1,
    ) -> np.ndarray:
        """Return the best α from the uniform start and `starts - 1` seeded ones. REMLP needs `counts`."""
        frequencies = None if counts is None else counts / max(counts.sum(), 1)

        def compute_alpha(probabilities: np.ndarray) -> np.ndarray:
            return concentration * (
                _UNIFORM_FRACTION / self.bin_count + (1 - _UNIFORM_FRACTION) * probabilities
            )

        def compute_logit_objective(logits: np.ndarray) -> tuple[float, np.ndarray]:
            probabilities = np.exp(logits - logits.max())
            probabilities /= probabilities.sum()
            value, gradient = self.compute_objective(
                compute_alpha(probabilities), prior_name, weights, frequencies
            )
            centered_gradient = gradient - gradient @ probabilities
            return value, concentration * (1 - _UNIFORM_FRACTION) * probabilities * centered_gradient

        initial_logits = (
            np.random.default_rng(0).normal(size=(starts, self.bin_count)) * (np.arange(starts) > 0)[:, None]
        )
        options = {"ftol": 1e-13, "gtol": 1e-8, "maxiter": 5000}
        results = [
            optimize.minimize(compute_logit_objective, x, jac=True, method="L-BFGS-B", options=options)
            for x in initial_logits
        ]
        best = min(results, key=lambda result: result.fun)
        if not np.abs(best.jac).max() < 1e-3:
            raise ConvergenceError(f"the {prior_name.upper()} prior did not converge: {best.message}")
        return compute_alpha(softmax(best.x))

    def select_weights(self, prior_name: str, concentration: float, counts: np.ndarray) -> PenaltyWeights:
        """Maximize the leave-one-out expected log-likelihood (D.15) over a grid of weights with step 0.1."""
        observed_bins = np.flatnonzero(counts)

        def compute_score(weights: PenaltyWeights) -> float:
            if prior_name == "remlp":
                bins = np.arange(self.bin_count)
                held_out = [
                    self.solve(prior_name, concentration, weights, counts - (bins == k))[k]
                    for k in observed_bins
                ]
            else:  # These priors use no data, so there is nothing to leave out.
                held_out = list(self.solve(prior_name, concentration, weights)[observed_bins])
            return counts[observed_bins] @ digamma(np.maximum(held_out, _MIN_SCORED_ALPHA))

        tenths = itertools.product(range(11), repeat=2)
        grid = ((first / 10, second / 10) for first, second in tenths if first + second <= 10)
        return max(grid, key=compute_score)
