"""The "mechanisms" prior, in which each gene is a linear regression on the genes upstream of it.

The posterior averages over the hypotheses of `regression_hypotheses` for each gene, and estimates their
frequencies from all genes. An incorrect pathway therefore receives a low weight, and coefficients that the
classes have in common are estimated from all samples.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.special import log_softmax, softmax

from bnsim.priors import regression_hypotheses as hypotheses
from bnsim.priors.conjugate import compute_evidence_terms, compute_posterior_moments
from bnsim.priors.conjugate_kernels import Regression
from bnsim.priors.constraints import Constraints
from bnsim.priors.factors import Factor, compute_log_densities, standardize_points

_REGRESSOR_BUDGET = 1200
"""The total over all genes, 4 to 20 each, of the parents that are regressors, and of the predecessors."""

_MIN_LOG_MODEL_WEIGHT = -9
_MIN_RELATIVE_HYPOTHESIS_WEIGHT = 1e-3

_IDENTICAL_CLASSES_PRIOR = 0.25
"""For the error estimate, the prior probability that all classes have the same distribution."""


class RegressionPosterior:
    """The posterior of `GaussianOBC` under the "mechanisms" prior.

    It averages over up to three models with equal prior probabilities: the full pathways, only their fixed
    genes, and no pathway.

    Parameters
    ----------
    samples : sequence of ndarray of shape (n_samples, n_genes)
        The training samples of each class.
    constraints : sequence of Constraints
        The pathway of each class.

    Attributes
    ----------
    center, scale : ndarray of shape (n_genes,)
        The pooled mean and standard deviation of each gene.
    components : list of tuple
        The log weight and the factors of each model whose weight is not negligible.
    """

    def __init__(self, samples: Sequence[np.ndarray], constraints: Sequence[Constraints]) -> None:
        variants = [list(constraints)]
        for variant in (
            [replace(pathway, segments=()) for pathway in constraints],
            [Constraints(pathway.gene_count) for pathway in constraints],
        ):
            if variant not in variants:
                variants.append(variant)
        self._pooled_samples = np.vstack(samples)
        self._constraints = constraints
        self._models = [_RegressionModel(samples, variant) for variant in variants]
        self._log_weights = log_softmax([model.log_evidence for model in self._models])
        self.center, self.scale = self._models[0].center, self._models[0].scale
        self.components = [
            (log_weight, list(model.iterate_factors()))
            for log_weight, model in zip(self._log_weights, self._models, strict=True)
            if log_weight > _MIN_LOG_MODEL_WEIGHT
        ]

    @property
    def trust(self) -> float:
        """The posterior probability of the models that use the pathways."""
        return float(np.exp(self._log_weights[:-1]).sum())

    def compute_log_densities(self, points: np.ndarray) -> np.ndarray:
        """Compute the log posterior predictive (effective) density of each class.

        Parameters
        ----------
        points : ndarray of shape (n_points, n_genes)
            The points, in the original units.

        Returns
        -------
        ndarray of shape (n_points, n_classes)
            The log densities.
        """
        return compute_log_densities(points, self.center, self.scale, self.components)

    def sample_parameters(self, generator: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
        """Sample a Gaussian distribution for each class, including the case of identical classes.

        Parameters
        ----------
        generator : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        list of tuple of ndarray
            Each class's mean, and a matrix A such that A Aᵀ is its covariance.
        """
        models, probabilities = self._error_models
        parameters = models[generator.choice(len(models), p=probabilities)].sample_parameters(generator)
        # A model of identical classes has only one class.
        return parameters * (len(self._constraints) // len(parameters))

    @cached_property
    def _error_models(self) -> tuple[list[_RegressionModel], np.ndarray]:
        """The models with those of identical classes, which affect only the error; and their posterior."""
        pathways = {
            pathway.segments: replace(pathway, fixed_values={}, intervention_effects={})
            for pathway in [*self._constraints, Constraints(self._pooled_samples.shape[1])]
        }
        null_models = [_RegressionModel([self._pooled_samples], [pathway]) for pathway in pathways.values()]
        priors = [(1 - _IDENTICAL_CLASSES_PRIOR) / len(self._models)] * len(self._models)
        priors += [_IDENTICAL_CLASSES_PRIOR / len(null_models)] * len(null_models)
        models = self._models + null_models
        return models, softmax(np.log(priors) + [model.log_evidence for model in models])


class _GeneFit(NamedTuple):
    """One gene's regression on `columns`. The last two arrays are by coefficient prior and variance ratio."""

    columns: np.ndarray
    regression: Regression
    log_evidence: np.ndarray
    variance_scales: np.ndarray
    """The scale parameters of the inverse gamma posterior of the residual variance."""


class _RegressionModel:
    """The regressions of all genes under one pathway per class. `fits` and `weights` follow `order`."""

    def __init__(self, samples: Sequence[np.ndarray], constraints: Sequence[Constraints]) -> None:
        pooled = np.vstack(samples)
        self.center = pooled.mean(axis=0)
        self.scale = pooled.std(axis=0)
        self.class_count = len(samples)
        self.variance_shape = hypotheses.VARIANCE_PRIOR_SHAPE + len(pooled) / 2
        self.variance_ratios = hypotheses.build_variance_ratios(self.class_count)
        self._ratio_log_determinants = np.log(self.variance_ratios) @ [len(points) for points in samples]
        self.order = _order_genes(constraints)

        signs = _build_sign_matrices(constraints, self.order)
        effects = np.array([_list_intervention_effects(pathway) for pathway in constraints])
        designs = [standardize_points(points, self.center, self.scale) for points in samples]
        reference_counts = _build_reference_matrix(constraints)
        limit = min(max(_REGRESSOR_BUDGET // len(self.order), 4), 20)
        self.fits, roles = [], []
        for position, gene in enumerate(self.order):
            parents = np.flatnonzero(signs[:, gene].any(axis=0))
            parents = parents[np.argsort(-reference_counts[gene, parents], stable=True)[:limit]]
            regressors = np.union1d(parents, self.order[max(position - limit, 0) : position])
            gene_signs = signs[:, gene, regressors]
            gene_effects = effects[:, gene] - effects[:, gene].mean()
            roles.append(hypotheses.determine_role(gene_signs, gene_effects))
            self.fits.append(
                self._fit_gene(designs, gene, np.append(regressors, -1), gene_signs, gene_effects)
            )

        weights, self.log_evidence = hypotheses.compute_hypothesis_weights(
            np.array([fit.log_evidence for fit in self.fits]), np.array(roles)
        )
        weights[weights <= _MIN_RELATIVE_HYPOTHESIS_WEIGHT * weights.max(axis=(1, 2), keepdims=True)] = 0.0
        self.weights = weights / weights.sum(axis=(1, 2), keepdims=True)

    def _fit_gene(
        self,
        designs: list[np.ndarray],
        gene: int,
        columns: np.ndarray,
        signs: np.ndarray,
        effects: np.ndarray,
    ) -> _GeneFit:
        """Compute the log evidence of each hypothesis, up to a constant that is common to all."""
        tables = [design[np.append(columns, gene)] for design in designs]
        grams = np.array([table @ table.T for table in tables])
        regression = Regression(
            grams, *hypotheses.build_coefficient_priors(signs, effects), self.variance_ratios
        )
        log_determinants, sums_of_squares = compute_evidence_terms(regression)
        prior_scales = hypotheses.compute_variance_prior_scales(signs)[:, None]
        scales = prior_scales + sums_of_squares / 2
        scale_terms = hypotheses.VARIANCE_PRIOR_SHAPE * np.log(prior_scales) - self.variance_shape * np.log(
            scales
        )
        log_evidence = scale_terms - (log_determinants + self._ratio_log_determinants) / 2
        return _GeneFit(columns, regression, log_evidence, scales)

    def iterate_factors(self) -> Iterator[Factor]:
        """Approximate each gene's mixture of Student densities by a single one, by moment matching."""
        for gene, fit, all_weights in zip(self.order, self.fits, self.weights, strict=True):
            variances, is_retained = fit.variance_scales / self.variance_shape, all_weights > 0
            means, within = compute_posterior_moments(fit.regression, all_weights * variances)
            means, weights = means[is_retained].swapaxes(0, 1), all_weights[is_retained]
            slopes = weights @ means
            deviations = means - slopes[:, None]
            between = deviations.swapaxes(1, 2) * weights @ deviations
            covariances = np.einsum("yiyj->yij", within) + between
            log_variances = np.log((variances[:, :, None] * self.variance_ratios)[is_retained])
            log_mean = weights @ log_variances
            degrees_of_freedom = 2 / (1 / self.variance_shape + weights @ (log_variances - log_mean) ** 2)
            yield Factor(gene, fit.columns, slopes, covariances, np.exp(log_mean), degrees_of_freedom)

    def sample_parameters(self, generator: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
        """Sample each class's mean and a square root of its covariance."""
        gene_count = len(self.order)
        coefficients = np.zeros((self.class_count, gene_count, gene_count + 1))
        residual_deviations = np.empty((self.class_count, gene_count))
        for gene, fit, weights in zip(self.order, self.fits, self.weights, strict=True):
            indicator = generator.multinomial(1, weights.ravel()).reshape(weights.shape)
            prior, ratio = np.argwhere(indicator)[0]
            variance = fit.variance_scales[prior, ratio] / generator.gamma(self.variance_shape)
            means, covariance = compute_posterior_moments(fit.regression, variance * indicator)
            mean = means[prior, ratio]
            root = np.linalg.cholesky(covariance.reshape(mean.size, -1) + 1e-10 * np.eye(mean.size))
            offset = root @ generator.normal(size=mean.size)
            coefficients[:, gene, fit.columns] = mean + offset.reshape(mean.shape)
            residual_deviations[:, gene] = np.sqrt(variance * self.variance_ratios[ratio])
        # x = B x + b + e has the solution x = (I - B)⁻¹ (b + e).
        transforms = self.scale[:, None] * np.linalg.inv(np.eye(gene_count) - coefficients[:, :, :-1])
        return [
            (self.center + transform @ intercepts, transform * deviations)
            for transform, intercepts, deviations in zip(
                transforms, coefficients[:, :, -1], residual_deviations, strict=True
            )
        ]


def _order_genes(constraints: Sequence[Constraints]) -> np.ndarray:
    """Sort topologically; within a feedback loop, by in-degree minus out-degree. Isolated genes are last."""
    graph = nx.DiGraph(
        (segment.source, segment.target) for pathway in constraints for segment in pathway.segments
    )
    components = nx.condensation(graph)
    order = []
    for component in nx.topological_sort(components):
        members = components.nodes[component]["members"]
        order += sorted(members, key=lambda gene: (graph.in_degree(gene) - graph.out_degree(gene), gene))
    return np.array(order + [gene for gene in range(constraints[0].gene_count) if gene not in graph], int)


def _build_sign_matrices(constraints: Sequence[Constraints], order: np.ndarray) -> np.ndarray:
    """Return edge signs by class, gene and earlier gene.

    An edge that runs against `order` is reversed, unless the pair also has a forward edge.
    """
    rank = np.argsort(order)
    signs = np.zeros((len(constraints), len(order), len(order)), np.int8)
    for matrix, pathway in zip(signs, constraints, strict=True):
        forward_last = sorted(
            pathway.segments, key=lambda segment: rank[segment.source] < rank[segment.target]
        )
        for source, target, sign, _ in forward_last:
            entry = (target, source) if rank[source] < rank[target] else (source, target)
            matrix[entry] = sign or hypotheses.UNKNOWN_SIGN
    return signs


def _build_reference_matrix(constraints: Sequence[Constraints]) -> np.ndarray:
    """Return the largest reference count of each pair of genes, over both directions and all classes."""
    matrix = np.zeros((constraints[0].gene_count,) * 2, np.float32)
    for pathway in constraints:
        for pair, count in pathway.reference_counts.items():
            matrix[pair] = matrix[pair[::-1]] = max(matrix[pair], count)
    return matrix


def _list_intervention_effects(pathway: Constraints) -> list[float]:
    """Return each gene's expected shift in [-1, 1], from being fixed or downstream of a fixed gene."""
    direct_effects = {gene: 2 * value - 1 for gene, value in pathway.fixed_values.items()}
    effects = {**pathway.intervention_effects, **direct_effects}
    return [effects.get(gene, 0) for gene in range(pathway.gene_count)]
