"""The `regulon` rule and the scale summary of a saved classifier; see docs/saved_classifiers.md.

The string literals are the JSON keys of the stored format: never rename them.
"""

import math
from typing import Any

import numpy as np

from bnsim.classify.expression_scale import SCALE_KINDS, ExpressionScale
from bnsim.classify.regulon_model import RegulonModel
from bnsim.classify.regulon_scores import SLOPES
from bnsim.classify.scale_summary import ScaleSummary
from bnsim.utils.json_values import JsonValue

_MAX_MAGNITUDE = 1e100


def encode_regulon_model(model: RegulonModel) -> dict[str, Any]:
    return {
        "kind": "regulon",
        "weights": model.class_prior,
        "input": {
            "scale": model.scale.kind,
            "detected": model.scale.detected_kind,
            "total": model.scale.total,
            "depth": model.scale.median_depth,
        },
        "center": model.centers_cohorts,
        "summary": encode_scale_summary(model.summary),
        "means": model.class_means,
        "coef": model.weights,
        "slope_probabilities": model.slope_probabilities,
    }


def decode_regulon_model(rule: JsonValue, class_count: int, width: int) -> RegulonModel:
    _, weights, scale, center, summary, means, coef, slope_probabilities = rule.get_fields(
        "kind", "weights", "input", "center", "summary", "means", "coef", "slope_probabilities"
    )
    kind, detected_kind, total, depth = scale.get_fields("scale", "detected", "total", "depth")
    pair_count = math.comb(class_count, 2)
    return RegulonModel(
        ExpressionScale(
            kind.get_choice(SCALE_KINDS),
            detected_kind.get_choice(SCALE_KINDS),
            *(
                None if field.value is None else float(field.get_positive_floats())
                for field in (total, depth)
            ),
        ),
        decode_scale_summary(summary, class_count),
        means.get_floats(class_count, width, minimum=-_MAX_MAGNITUDE, maximum=_MAX_MAGNITUDE),
        coef.get_floats(pair_count, width, minimum=-_MAX_MAGNITUDE, maximum=_MAX_MAGNITUDE),
        slope_probabilities.get_probabilities(pair_count, len(SLOPES)),
        weights.get_probabilities(class_count),
        center.get_boolean(),
    )


def encode_scale_summary(summary: ScaleSummary) -> dict[str, Any]:
    return {
        "levels": summary.class_levels,
        "counts": summary.class_counts,
        "level_deviation": summary.level_deviation,
        "gene_deviation": summary.gene_deviation,
        "distance": summary.distance,
    }


def decode_scale_summary(field: JsonValue, class_count: int | None = None) -> ScaleSummary:
    levels, counts, *deviations = field.get_fields(
        "levels", "counts", "level_deviation", "gene_deviation", "distance"
    )
    class_levels: np.ndarray = levels.get_floats(class_count, minimum=-_MAX_MAGNITUDE, maximum=_MAX_MAGNITUDE)
    return ScaleSummary(
        class_levels,
        counts.get_integers(len(class_levels), minimum=1, maximum=2**31),
        *(float(deviation.get_floats(minimum=0, maximum=_MAX_MAGNITUDE)) for deviation in deviations),
    )
