"""Gaussian models with known pathways, for evaluating classifiers."""

import itertools
from collections import Counter
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy import integrate, linalg

from bnsim.utils.validation import RandomState

COLON_GENES = ("EGF", "HGF", "IL6", "Ras", "PIK3CA", "STAT3", "TSC1/TSC2", "mTORC1", "SPRY4", "PKC", "MEK1/2")
_COLON_PARENTS = {  # (4.28), by gene number from 1; a minus marks a repressor.
    4: (1, 2, 3),
    5: (2, 4),
    6: (1, 3, -5),
    7: (5,),
    8: (-7,),
    9: (6, 8),
    10: (3, -9),
    11: (4, 10),
}


class GaussianModel(NamedTuple):
    """Two normal classes, of which class 0 has probability `c`. Pathway nodes are column indices."""

    means: np.ndarray
    covariances: np.ndarray
    pathways: tuple[nx.DiGraph, ...]
    c: float = 0.5

    def sample(
        self, sizes: tuple[int, int], random_state: RandomState = None
    ) -> tuple[np.ndarray, np.ndarray]:
        generator = np.random.default_rng(random_state)
        class_parameters = zip(self.means, self.covariances, sizes, strict=True)
        points = [
            generator.multivariate_normal(*parameters, method="cholesky") for parameters in class_parameters
        ]
        return np.vstack(points), np.repeat([0, 1], sizes)

    def compute_error(self, predicted: np.ndarray, y: np.ndarray) -> float:
        """Average the error rates of the two classes, weighted by their probabilities."""
        return float(self.c * predicted[y == 0].mean() + (1 - self.c) * (1 - predicted[y == 1].mean()))

    def compute_bayes_error(self) -> float:
        """Compute the Bayes error by Gil-Pelaez inversion: the log-odds are a Gaussian quadratic form."""
        weights = self.c, 1 - self.c
        return sum(
            weights[y] * self._compute_class_error(y, np.log(weights[1 - y] / weights[y])) for y in (0, 1)
        )

    def _compute_class_error(self, y: int, prior_log_odds: float) -> float:
        """Compute the probability that the Bayes classifier misclassifies a point of class y."""
        ratios, axes = linalg.eigh(self.covariances[y], self.covariances[1 - y])
        mean_difference = axes.T @ (self.means[y] - self.means[1 - y])
        quadratic, linear = (1 - ratios) / 2, np.sqrt(ratios) * mean_difference
        constant = prior_log_odds + (np.log(ratios).sum() - mean_difference @ mean_difference) / 2

        def evaluate_integrand(t: float) -> float:
            scales = 1 - 2j * t * quadratic
            return (
                np.exp(1j * t * constant - (np.log(scales) + (t * linear) ** 2 / scales).sum() / 2).imag / t
            )

        return 0.5 + integrate.quad(evaluate_integrand, 0, np.inf, limit=500)[0] / np.pi


def build_block_model(mean: float = 0.3, c: float = 0.5, random_state: RandomState = 0) -> GaussianModel:
    """Build the model of Table 4.1 of Esfahani (2014): 8 genes in 3 blocks, with pathways by Algorithm 2."""
    blocks = (np.full((size, size), rho - 0.1) for size, rho in ((3, 0.3), (3, -0.3), (2, 0.3)))
    covariance = linalg.block_diag(*blocks) + 0.1
    np.fill_diagonal(covariance, 1)
    pathway = infer_pathway(covariance, random_state=random_state)
    means = np.outer([mean, -mean], np.ones(8))
    return GaussianModel(means, np.array([covariance, 2 * covariance]), (pathway, pathway), c)


def infer_pathway(
    covariance: np.ndarray,
    experiment_count: int = 50,
    sample_count: int = 100,
    predictor_count: int = 2,
    consensus: float = 0.6,
    random_state: RandomState = None,
) -> nx.DiGraph:
    """Algorithm 2: link each gene to its best linear predictor set, and retain the frequent links."""
    generator = np.random.default_rng(random_state)
    size = len(covariance)
    link_counts: list[Counter[tuple[int, int]]] = [Counter() for _ in range(size)]
    for _ in range(experiment_count):
        estimate = np.cov(generator.multivariate_normal(np.zeros(size), covariance, sample_count).T)
        for gene, counts in enumerate(link_counts):
            candidates = np.array(
                list(itertools.combinations(np.delete(np.arange(size), gene), predictor_count))
            )
            cross_covariances = estimate[gene, candidates]
            slopes = np.linalg.solve(
                estimate[candidates[:, :, None], candidates[:, None]], cross_covariances[..., None]
            )[..., 0]
            best = (slopes * cross_covariances).sum(axis=1).argmax()
            counts.update(
                zip(candidates[best].tolist(), np.sign(slopes[best]).astype(int).tolist(), strict=True)
            )
    graph = nx.empty_graph(size, nx.DiGraph)
    for gene, counts in enumerate(link_counts):
        min_count = int(max(counts.total() / len(counts), consensus * experiment_count))
        graph.add_edges_from(
            (gene, target, {"sign": sign}) for (target, sign), count in counts.items() if count >= min_count
        )
    return graph


def build_colon_model(variant: str = "A") -> GaussianModel:
    """Build the model of Section 4.5. Table 4.5 is ambiguous: variant A fits its caption, and B the text."""
    slopes = np.zeros((2, 11, 11))
    noise = np.array([np.eye(11) * {"A": 0.2, "B": 0.05}[variant]] * 2)
    for gene, parents in _COLON_PARENTS.items():
        slopes[:, gene - 1, np.abs(parents) - 1] = np.sign(parents) / len(parents)
    slopes[1, 6], noise[1, 6, 6] = 0, 0.05
    noise[:, :3, :3] = np.multiply.outer([1, 2], 0.2 + 0.8 * np.eye(3))
    return _build_linear_model(slopes, np.outer([0.3, -0.3], np.arange(11) < 3), noise)


def sample_linear_model(gene_count: int, random_state: RandomState = None) -> GaussianModel:
    """Draw a model on a random signed DAG. In class 1 the roots are shifted and one gene has no parents."""
    generator = np.random.default_rng(random_state)
    root_count = max(gene_count // 4, 1)
    slopes = np.zeros((2, gene_count, gene_count))
    for gene in range(root_count, gene_count):
        parents = generator.choice(gene, min(int(generator.integers(1, 4)), gene), replace=False)
        signs = generator.choice([1, -1], len(parents), p=[0.7, 0.3])
        slopes[:, gene, parents] = signs * generator.uniform(0.5, 1, len(parents)) / np.sqrt(len(parents))
    slopes[1, generator.integers(root_count, gene_count)] = 0
    noise = np.diag(np.where(np.arange(gene_count) < root_count, 1, generator.uniform(0.2, 0.6, gene_count)))
    shifts = np.outer(
        [0.3, -0.3], (np.arange(gene_count) < root_count) * generator.choice([1, -1], gene_count)
    )
    return _build_linear_model(slopes, shifts, np.array([noise, noise]))


def _build_linear_model(slopes: np.ndarray, intercepts: np.ndarray, noise: np.ndarray) -> GaussianModel:
    """Solve x = slopes x + intercepts + N(0, noise). The first axis of each argument is the class."""
    total_effects = np.linalg.inv(np.eye(slopes.shape[1]) - slopes)
    signs = np.sign(slopes).astype(int).swapaxes(1, 2)
    graphs = tuple(nx.from_numpy_array(matrix, create_using=nx.DiGraph, edge_attr="sign") for matrix in signs)
    return GaussianModel(
        (total_effects @ intercepts[..., None])[..., 0],
        total_effects @ noise @ total_effects.swapaxes(1, 2),
        graphs,
    )
