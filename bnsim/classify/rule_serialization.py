"""An encoder and a decoder for each `kind` of rule in a saved classifier; see docs/saved_classifiers.md.

The string literals are the JSON keys of the stored format: never rename them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from bnsim.classify.base import (
    MAX_FEATURES,
    BinnedClassifier,
    count_occurrences,
    encode_bins,
    normalize_scores,
    round_ties,
)
from bnsim.classify.gaussian import GaussianOBC, IndependentPosteriors, compute_class_probabilities
from bnsim.classify.regulon import RegulonClassifier
from bnsim.classify.regulon_serialization import encode_regulon_model
from bnsim.priors.factors import Factor, compute_log_densities
from bnsim.priors.regression_prior import RegressionPosterior
from bnsim.priors.wishart import NormalWishart
from bnsim.sparse.classifier import NetworkSparseClassifier, compute_probit_probabilities
from bnsim.utils.errors import ModelError
from bnsim.utils.json_values import JsonValue
from bnsim.utils.validation import require_memory

type Predictor = Callable[[np.ndarray], np.ndarray]
"""Maps transformed values by sample and gene to probabilities by sample and class."""

_SUM_TOLERANCE = 1e-5
_PRUNED_WEIGHT = 1e-3
"""An upper bound on the total weight of the negligible components that a `regressions` rule omits."""


def encode_rule(model: object) -> dict[str, Any]:
    """Return the `rule` object of a fitted classifier, with arrays in place of lists.

    Raises
    ------
    ModelError
        If the format has no kind for the classifier.
    """
    match model:
        case RegulonClassifier():
            return encode_regulon_model(model.model_)
        case BinnedClassifier():
            return _encode_bins(model)
        case NetworkSparseClassifier():
            return _encode_probit(model)
        case GaussianOBC():
            if isinstance(model.posterior_, RegressionPosterior):
                return _encode_regressions(model, model.posterior_)
            return _encode_student(model, model.posterior_.distributions)
    raise ModelError(f"cannot save a {type(model).__name__}")


def decode_rule(rule: JsonValue, class_count: int, width: int, genes: list[str] | None) -> Predictor:
    """Validate the `rule` object of a classifier with `width` columns, and return its predictor.

    Raises
    ------
    ModelError
        If a field is missing or invalid. The message has its path.
    """
    decoders: dict[str, Callable[[JsonValue, int, int], Predictor]] = {
        "bins": partial(_decode_bins, genes=genes),
        "probit": _decode_probit,
        "student": _decode_student,
        "regressions": _decode_regressions,
    }
    return decoders[rule.get_field("kind").get_choice(decoders)](rule, class_count, width)


def _encode_bins(model: BinnedClassifier) -> dict[str, Any]:
    tables = []
    for points, estimate in zip(model._training_bins, model._estimates, strict=True):
        is_constant = not estimate.weights.any() or estimate.basis.strides[1] == 0
        require_memory(0 if is_constant else 64 << model.n_features_in_, "saving a value for each profile")
        offset = estimate.compute_offsets(np.arange(1 if is_constant else 1 << model.n_features_in_))
        tables.append({"points": points, "per_point": estimate.per_count[0], "offset": offset})
    return {"kind": "bins", "weights": model.class_prior_, "ties": model.ties, "tables": tables}


def _decode_bins(rule: JsonValue, class_count: int, width: int, genes: list[str] | None) -> Predictor:
    _, weights, ties, tables = rule.get_fields("kind", "weights", "ties", "tables")
    rule.require_condition(width <= MAX_FEATURES, f"have a width of at most {MAX_FEATURES}, not {width}")
    ties.get_choice(("first", "last"))
    bin_tables = [_decode_bin_table(table, 1 << width) for table in tables.get_items(class_count)]
    return partial(_predict_bins, weights.get_probabilities(class_count), bin_tables, genes)


def _decode_bin_table(table: JsonValue, bin_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    points, per_point, offset = table.get_fields("points", "per_point", "offset")
    bins = points.get_integers(None, minimum=0, maximum=bin_count - 1)
    points.require_condition((np.diff(bins) >= 0).all(), "be sorted")
    point_probability = per_point.get_floats(minimum=0)
    offsets = offset.get_floats(None, minimum=-1e-12)
    offset.require_condition(
        len(offsets) in (1, bin_count), f"have 1 or {bin_count} items, not {len(offsets)}"
    )
    total = point_probability * len(bins) + offsets.mean() * bin_count
    table.require_condition(
        abs(total - 1) <= _SUM_TOLERANCE, f"give probabilities that sum to 1, not to {total:.9g}"
    )
    return bins, point_probability, offsets


def _predict_bins(
    weights: np.ndarray,
    tables: list[tuple[np.ndarray, np.ndarray, np.ndarray]],
    genes: list[str] | None,
    values: np.ndarray,
) -> np.ndarray:
    bins = encode_bins(values, genes)
    scores = [
        point_probability * count_occurrences(points, bins) + np.take(offsets, bins, mode="clip")
        for points, point_probability, offsets in tables
    ]
    return normalize_scores(round_ties(np.column_stack(scores) * weights))


def _encode_probit(model: NetworkSparseClassifier) -> dict[str, Any]:
    fields = {
        "coef": model.coef_,
        "intercept": model.intercept_,
        "centre": model.centre_,
        "variances": model.variances_,
        "noise": model.label_noise_,
    }
    return {"kind": "probit", "fields": fields}


def _decode_probit(rule: JsonValue, class_count: int, width: int) -> Predictor:
    _, fields = rule.get_fields("kind", "fields")
    rule.require_condition(class_count == 2, f"have 2 classes, not {class_count}")
    coef, intercept, center, variances, label_noise = fields.get_fields(
        "coef", "intercept", "centre", "variances", "noise"
    )
    variance_array = variances.get_floats(width + 1, minimum=0)
    variances.require_condition(variance_array[-1] > 0, "end in a positive variance of the intercept")
    return partial(
        compute_probit_probabilities,
        coef=coef.get_floats(width),
        intercept=float(intercept.get_floats()),
        center=center.get_floats(width),
        variances=variance_array,
        label_noise=float(label_noise.get_floats(minimum=0, maximum=0.5)),
    )


def _encode_student(model: GaussianOBC, posteriors: list[NormalWishart]) -> dict[str, Any]:
    return {
        "kind": "student",
        "weights": model.class_prior_,
        "used": np.flatnonzero(model.used_),
        "laws": [
            {"m": posterior.m, "nu": posterior.nu, "psi": posterior.psi, "kappa": posterior.kappa}
            for posterior in posteriors
        ],
    }


def _decode_student(rule: JsonValue, class_count: int, width: int) -> Predictor:
    _, weights, used, entries = rule.get_fields("kind", "weights", "used", "laws")
    columns = _decode_used_columns(used, width)
    gene_count, posteriors = len(columns), []
    for entry in entries.get_items(class_count):
        m, nu, psi, kappa = entry.get_fields("m", "nu", "psi", "kappa")
        posterior = NormalWishart(
            m.get_floats(gene_count),
            float(nu.get_positive_floats()),
            _decode_covariances(psi, gene_count, gene_count, allow_singular=False),
            float(kappa.get_floats()),
        )
        kappa.require_condition(
            posterior.kappa > gene_count - 1, f"exceed {gene_count - 1}, but is {kappa.value}"
        )
        posteriors.append(posterior)
    density = IndependentPosteriors(posteriors).compute_log_densities
    return partial(_predict_from_densities, weights.get_probabilities(class_count), columns, density)


def _encode_regressions(model: GaussianOBC, posterior: RegressionPosterior) -> dict[str, Any]:
    return {
        "kind": "regressions",
        "weights": model.class_prior_,
        "used": np.flatnonzero(model.used_),
        "centre": posterior.center,
        "scale": posterior.scale,
        "log_odds_scale": model.log_odds_scale_,
        "parts": [
            {"log_weight": log_weight, "factors": list(map(_encode_factor, factors))}
            for log_weight, factors in posterior.components
        ],
    }


def _encode_factor(factor: Factor) -> dict[str, Any]:
    return {
        "gene": factor.gene,
        "columns": factor.columns,
        "slopes": factor.slopes,
        "covariances": factor.covariances,
        "noises": factor.residual_variances,
        "freedoms": factor.degrees_of_freedom,
    }


def _decode_regressions(rule: JsonValue, class_count: int, width: int) -> Predictor:
    _, weights, used, center, scale, parts = rule.get_fields(
        "kind", "weights", "used", "centre", "scale", "parts", optional_keys=["log_odds_scale"]
    )
    log_odds_scale = None
    if "log_odds_scale" in rule.value:
        log_odds_scale = float(rule.get_field("log_odds_scale").get_positive_floats())
    columns = _decode_used_columns(used, width)
    gene_count, components = len(columns), []
    for part in parts.get_items():
        log_weight, factors = part.get_fields("log_weight", "factors")
        components.append((float(log_weight.get_floats()), _decode_factors(factors, class_count, gene_count)))
    total = np.exp(logsumexp([-np.inf, *(log_weight for log_weight, _ in components)]))
    parts.require_condition(
        abs(total - 1) <= _PRUNED_WEIGHT, f"have weights that sum to 1, not to {total:.9g}"
    )
    density = partial(
        compute_log_densities,
        center=center.get_floats(gene_count),
        scale=scale.get_positive_floats(gene_count),
        components=components,
    )
    class_weights = weights.get_probabilities(class_count)
    return partial(_predict_from_densities, class_weights, columns, density, log_odds_scale=log_odds_scale)


def _decode_factors(entries: JsonValue, class_count: int, gene_count: int) -> list[Factor]:
    """Decode one factor per gene. Each must regress on earlier genes only, or the product is no density."""
    factors, earlier_columns = [], {-1}
    for entry in entries.get_items(gene_count):
        gene, columns, slopes, covariances, residual_variances, degrees_of_freedom = entry.get_fields(
            "gene", "columns", "slopes", "covariances", "noises", "freedoms"
        )
        gene_index = int(gene.get_integers(minimum=0, maximum=gene_count - 1))
        gene.require_condition(gene_index not in earlier_columns, "differ from the genes of earlier factors")
        regressors = columns.get_integers(None, minimum=-1, maximum=gene_count - 1)
        count = len(regressors)
        columns.require_condition(
            len(earlier_columns.intersection(columns.value)) == count,
            "be distinct, and be -1 or genes of earlier factors",
        )
        earlier_columns.add(gene_index)
        factors.append(
            Factor(
                gene_index,
                regressors,
                slopes.get_floats(class_count, count),
                _decode_covariances(covariances, class_count, count, count, allow_singular=True),
                residual_variances.get_positive_floats(class_count),
                degrees_of_freedom.get_positive_floats(class_count),
            )
        )
    return factors


def _predict_from_densities(
    weights: np.ndarray,
    columns: np.ndarray,
    compute_log_densities: Callable[[np.ndarray], np.ndarray],
    values: np.ndarray,
    log_odds_scale: float | None = None,
) -> np.ndarray:
    return compute_class_probabilities(compute_log_densities(values[:, columns]), weights, log_odds_scale)


def _decode_used_columns(field: JsonValue, width: int) -> np.ndarray:
    columns = field.get_integers(None, minimum=0, maximum=width - 1)
    field.require_condition((np.diff(columns) > 0).all(), "be strictly increasing")
    return columns


def _decode_covariances(field: JsonValue, *shape: int, allow_singular: bool) -> np.ndarray:
    """Decode a symmetric positive definite or semidefinite matrix, or a stack of them."""
    matrices = field.get_floats(*shape)
    deviations = np.sqrt(np.abs(matrices.diagonal(axis1=-2, axis2=-1)))
    deviations[deviations == 0] = 1
    correlations = matrices / deviations[..., None] / deviations[..., None, :]
    field.require_condition(np.abs(correlations - correlations.mT).max() <= 1e-6, "be symmetric")
    try:
        np.linalg.cholesky(correlations + 1e-6 * np.eye(shape[-1]) if allow_singular else matrices)
    except np.linalg.LinAlgError:
        field.require_condition(
            False, "be positive semidefinite" if allow_singular else "be positive definite"
        )
    return matrices
