"""Section 4.5 of Esfahani (2014): Gaussian classifiers on a model of the colon-cancer pathways."""

import pandas as pd

from bnsim.reproductions import gaussian
from bnsim.reproductions.gaussian_models import build_colon_model
from bnsim.reproductions.result import StudyResult, format_claim_result
from bnsim.utils.parallel import Workers

REPEATS = 300
PUBLISHED_LDA_ERRORS = {30: 0.434, 50: 0.414, 70: 0.404}


def run_study(repeats: int, seed: int, workers: Workers) -> StudyResult:
    bayes_errors = pd.Series(
        {variant: build_colon_model(variant).compute_bayes_error() for variant in "AB"}, name="bayes_error"
    )
    table = gaussian.compute_learning_curves(build_colon_model("A"), repeats, seed, workers)
    errors = table.error.unstack("n")
    lda = table.xs("LDA", level="rule")
    claims = [
        format_claim_result(
            "The Bayes error is 0.132 (caption; model A, within 0.002)",
            abs(bayes_errors["A"] - 0.132) < 0.002,
        ),
        format_claim_result(
            "The Bayes error is 0.108 (text; model B)", abs(bayes_errors["B"] - 0.108) < 0.0005
        ),
        format_claim_result(
            "LDA has errors of 0.434, 0.414 and 0.404",
            ((lda.error - pd.Series(PUBLISHED_LDA_ERRORS)).abs() < 4 * lda.standard_error + 0.002).all(),
        ),
        *gaussian.evaluate_reml_claims(errors),
    ]
    return StudyResult(
        f"Bayes errors\n{bayes_errors.round(4).to_string()}\n\n"
        f"Expected error on model A\n{errors.round(3)}\n\n" + "\n".join(claims),
        {"colon_errors": table.reset_index()},
        {"figure_4_7": gaussian.plot_learning_curves(errors, bayes_errors["A"], "Colon cancer, model A")},
    )
