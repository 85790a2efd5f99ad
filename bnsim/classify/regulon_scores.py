"""The two-class rule of `RegulonClassifier`. The step numbers are those of docs/regulon.md.

Two linear scores are blended: one on all genes, for contrasts that move many, and one on the best-supported
targets, for contrasts that move little else. Every direction is the second class minus the first.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from bnsim.classify.gene_statistics import GeneStatistics, PairData

SLOPES = np.append(0.0, 4.5 * np.exp(np.arange(-6, 7) / 2))
"""The logistic slopes over which step 8 averages. Slope 0 stands for a score without information."""

_SLOPE_LOG_PRIOR = np.append(math.log(0.3), -np.square(np.arange(-6, 7) / 1.4) / 2)
_SIGNATURE_SIZE = 100
_ORDINARY_REFERENCE_COUNT = 50


class Expectations(NamedTuple):
    """What the knowledge predicts for one pair of classes. Each array has shape (genes,)."""

    directions: np.ndarray
    """+1 or -1 for a target, and 0 for any other gene."""
    references: np.ndarray
    """The support of each target's direction; 0 for any other gene."""
    regulators: np.ndarray
    """+1 or -1 for a regulator's own transcript, and 0 for any other gene."""
    signature: np.ndarray
    """The effect size in another cohort; 0 where unknown."""

    def permute_genes(self, order: np.ndarray) -> Expectations:
        return Expectations(*(values[order] for values in self))


class PairRule(NamedTuple):
    """A fitted rule: the score is `weights` times a sample's difference from the classes' midpoint."""

    weights: np.ndarray
    slope_probabilities: np.ndarray
    """The posterior probability of each of `SLOPES`."""
    concordance: float
    """From -1 to 1: how well the targets follow their expected directions; see `_compute_concordance`."""


def fit_pair_rule(data: PairData, expectations: Expectations) -> PairRule:
    """Fit the rule to samples on a log scale."""
    statistics, is_second = data.statistics, data.is_second
    weights, concordance = _compute_weights(statistics, expectations), 0.0
    scores = np.zeros((len(is_second), 2))
    for fold in data.folds:
        scores[~fold.is_training] = fold.score_test_samples(_compute_weights(fold, expectations))
    scores *= statistics.labels[:, None]
    sample_weights = 1 / (2 * np.where(is_second, is_second.sum(), (~is_second).sum()))
    target_fraction = 0.0
    if weights[1].any():  # Step 7.
        all_gene_margin, target_margin = sample_weights @ np.tanh(scores)
        support = np.clip(expectations.references.max() / _ORDINARY_REFERENCE_COUNT, 1, 8) ** 1.25
        concordance = _compute_concordance(statistics, expectations)
        odds = 0.06 * support * math.exp(3.5 * (target_margin - all_gene_margin) + 1.5 * concordance)
        target_fraction = float(odds / (1 + odds))
    blend = np.array([1 - target_fraction, target_fraction])
    log_losses = np.logaddexp(0, -np.outer(SLOPES, np.tanh(scores @ blend))) @ sample_weights
    slope_probabilities = softmax(_SLOPE_LOG_PRIOR - len(is_second) * log_losses)
    return PairRule(blend @ weights, slope_probabilities, concordance)


def compute_pair_probabilities(scores: np.ndarray, slope_probabilities: np.ndarray) -> np.ndarray:
    """Return the probability of the second class, for equal class priors (step 8)."""
    # The linear term keeps the order of scores at which tanh rounds to 1.
    return expit(np.outer(np.tanh(scores) + 1e-6 * scores, SLOPES)) @ slope_probabilities


def _compute_weights(statistics: GeneStatistics, expectations: Expectations) -> np.ndarray:
    """Return the weights of the all-gene score and of the target score as rows."""
    return np.array(
        [
            _compute_all_gene_weights(statistics, expectations),
            _compute_target_weights(statistics, expectations),
        ]
    )


def _compute_all_gene_weights(statistics: GeneStatistics, expectations: Expectations) -> np.ndarray:
    """Steps 2 to 5. Arrays of shape (2, genes) have a row for an increase and a row for a decrease."""
    deviations, ratios, gene_count = statistics.deviations, statistics.ratios, len(statistics.differences)
    odds = np.tile(1.5 / gene_count * statistics.variability, (2, 1))
    if len(targets := np.flatnonzero(expectations.directions)):
        signs = expectations.directions[targets]
        inflation = _compute_variance_inflation(statistics, targets, signs / deviations[targets])
        posterior = _compute_set_posterior(
            ratios[:, targets] / statistics.background[targets], signs, 0.05, inflation, (0.3, 0.6, 0.1)
        )
        variability = statistics.variability[targets]
        odds[:, targets] += _assign_by_direction(posterior, signs) * (
            5 / inflation * variability / (20 + variability.sum())
        )
    regulators = np.flatnonzero(expectations.regulators)
    odds[:, regulators] += _assign_by_direction(np.array([0.1, 0.01]), expectations.regulators[regulators])
    if len(genes := np.flatnonzero(expectations.signature)):
        size = min(_SIGNATURE_SIZE, math.ceil(gene_count / 5))
        genes = genes[np.argsort(-np.abs(expectations.signature[genes]), kind="stable")[:size]]
        signs = np.sign(expectations.signature[genes])
        temperature = math.sqrt(_compute_variance_inflation(statistics, genes, signs / deviations[genes]))
        posterior = _compute_set_posterior(
            ratios[:, genes] / statistics.background[genes], signs, 0.3, temperature, (0.45, 0.5, 0.05)
        )
        odds *= 1 - 0.9 * posterior.sum()
        odds[:, genes] += 0.5 * _assign_by_direction(posterior, signs)
    increase, decrease = odds * ratios
    weights = (increase - decrease) / ((1 + increase + decrease) * deviations) * statistics.is_informative
    return weights / (np.abs(weights * statistics.differences).sum() / 2 or 1.0)


def _compute_variance_inflation(statistics: GeneStatistics, genes: np.ndarray, weights: np.ndarray) -> float:
    """Return the size of a gene set over its effective number of independent genes."""
    terms = statistics.compute_residuals(genes) * weights
    return max(1.0, np.square(terms.sum(axis=1)).sum() / (np.square(terms).sum() or 1.0))


def _compute_set_posterior(
    ratios: np.ndarray, signs: np.ndarray, response_rate: float, temperature: float, prior: tuple[float, ...]
) -> np.ndarray:
    """Return the probabilities that a set follows `signs` and that it opposes them (step 3).

    `prior` covers three hypotheses: unrelated, concordant and reversed.
    """
    log_factors = np.log1p(response_rate * (np.where(signs > 0, ratios, ratios[::-1]) - 1)).sum(axis=1)
    return softmax(np.log(prior) + np.append(0.0, log_factors) / temperature)[1:]


def _assign_by_direction(concordant_and_reversed: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Return each gene's value for an increase and for a decrease, given its expected sign."""
    return np.where(signs > 0, concordant_and_reversed[:, None], concordant_and_reversed[::-1, None])


def _compute_target_odds(statistics: GeneStatistics, expectations: Expectations) -> np.ndarray:
    """Return each gene's prior odds of responding in its expected direction."""
    odds = np.zeros(len(expectations.references))
    targets = np.flatnonzero(expectations.directions)
    odds[targets] = expectations.references[targets] ** 1.5 * statistics.variability[targets] ** 0.2
    return 3 * odds / (odds.sum() or 1.0) + 0.1 * np.abs(expectations.regulators)


def _compute_target_weights(statistics: GeneStatistics, expectations: Expectations) -> np.ndarray:
    """Step 6."""
    signs = expectations.directions + expectations.regulators
    weights = np.zeros(len(signs))
    if len(genes := np.flatnonzero(signs * statistics.is_informative)):
        scaled_signs = signs / statistics.target_deviations
        ratios = statistics.compute_likelihood_ratios(scaled_signs * statistics.differences, 0.7)
        odds = (_compute_target_odds(statistics, expectations) * ratios)[genes]
        weights[genes] = scaled_signs[genes] * odds / (1 + odds)
        weights /= _compute_root_mean_square(statistics.score_training_samples(weights[genes], genes))
    return weights


def _compute_concordance(statistics: GeneStatistics, expectations: Expectations) -> float:
    """Return the correlation of the labels with a target score whose weights ignore class differences."""
    signs = expectations.directions + expectations.regulators
    genes = np.flatnonzero(signs)
    odds = _compute_target_odds(statistics, expectations)
    weights = (signs * odds / (1 + odds) / statistics.target_deviations)[genes]
    scores = statistics.score_training_samples(weights, genes)
    scores, labels = scores - scores.mean(), statistics.labels - statistics.labels.mean()
    return float(
        np.mean(scores * labels) / _compute_root_mean_square(scores) / _compute_root_mean_square(labels)
    )


def _compute_root_mean_square(scores: np.ndarray) -> float:
    return math.hypot(*scores) / math.sqrt(len(scores)) or 1.0
