"""The vectorized rule against a transcription of docs/regulon.md, one gene at a time."""

from math import ceil, exp, log, prod, sqrt, tanh

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bnsim.classify.gene_statistics import PairData
from bnsim.classify.regulon_scores import Expectations, compute_pair_probabilities, fit_pair_rule


def fit_reference_scores(X, y, knowledge):
    """Return the functions f and g, and the concordance."""
    z, references, regulators, signature = knowledge
    (n, p), genes = X.shape, range(X.shape[1])
    size = y.sum() * (~y).sum() / n
    means = X[~y].mean(axis=0), X[y].mean(axis=0)
    d, m, residuals = means[1] - means[0], (means[0] + means[1]) / 2, X - np.array(means)[1 * y]
    s2 = np.square(residuals).sum(axis=0) / (n - 2)
    u = (X.var(axis=0) / X.var(axis=0).mean() + 0.2) ** 1.5
    u /= u.mean()
    v, target_v = ((prior * s2.mean() + (n - 2) * s2) / (prior + n - 2) for prior in (15, 4))
    ratios = {sign: np.exp(size * (sign * d / np.sqrt(v) - 0.5)) for sign in (1, -1)}
    up = down = 0.05
    for _ in range(5):
        background = 1 - up - down + up * ratios[1] + down * ratios[-1]
        up, down = np.mean(up * ratios[1] / background), np.mean(down * ratios[-1] / background)
    up, down = 0.98 * up + 0.005, 0.98 * down + 0.005
    background = 1 - up - down + up * ratios[1] + down * ratios[-1]

    def compute_set_posterior(signs, rate, power, prior):
        terms = np.array([sign * residuals[:, j] / sqrt(v[j]) for j, sign in signs.items()])
        inflation = max(1, np.square(terms.sum(axis=0)).sum() / np.square(terms).sum())
        factors = [1] + [
            prod(1 - rate + rate * ratios[side * sign][j] / background[j] for j, sign in signs.items())
            for side in (1, -1)
        ]
        posterior = np.multiply(prior, np.power(factors, inflation**-power))
        return *(posterior[1:] / posterior.sum()), inflation

    odds = {1: 1.5 * u / p, -1: 1.5 * u / p}
    targets = {j: int(z[j]) for j in genes if z[j]}
    concordant, opposed, inflation = compute_set_posterior(targets, 0.05, 1, (0.3, 0.6, 0.1))
    for j, sign in targets.items():
        bonus = 5 / inflation * u[j] / (20 + sum(u[k] for k in targets))
        odds[sign][j] += bonus * concordant
        odds[-sign][j] += bonus * opposed
    for j in np.flatnonzero(regulators):
        odds[regulators[j]][j] += 0.1
        odds[-regulators[j]][j] += 0.01
    if signature.any():
        leading = {j: int(np.sign(signature[j])) for j in np.argsort(-abs(signature))[: ceil(p / 5)]}
        concordant, opposed, _ = compute_set_posterior(leading, 0.3, 0.5, (0.45, 0.5, 0.05))
        odds = {sign: values * (1 - 0.9 * (concordant + opposed)) for sign, values in odds.items()}
        for j, sign in leading.items():
            odds[sign][j] += 0.5 * concordant
            odds[-sign][j] += 0.5 * opposed
    rise, fall = odds[1] * ratios[1], odds[-1] * ratios[-1]
    w = (rise - fall) / (1 + rise + fall) / np.sqrt(v)
    support = references**1.5 * u**0.2
    target_odds, signs = (
        3 * support / support.sum() + 0.1 * abs(regulators),
        (z + regulators) / np.sqrt(target_v),
    )
    posterior_odds = target_odds * np.exp(size * 0.7 * (signs * d - 0.35))
    target_w = signs * posterior_odds / (1 + posterior_odds)
    return (
        lambda x: (x - m) @ w / (abs(w * d).sum() / 2),
        lambda x: (x - m) @ target_w / sqrt(np.square((X - m) @ target_w).mean()),
        np.corrcoef(X @ (signs * target_odds / (1 + target_odds)), y)[0, 1],
    )


def predict_reference(X, y, knowledge, new_X):
    f, g, concordance = fit_reference_scores(X, y, knowledge)
    fold_count = min(5, max(y.sum(), (~y).sum()))
    folds = np.array([(y[: i + 1] == y[i]).sum() % fold_count for i in range(len(y))])
    scores = np.empty((len(y), 2))
    for fold in range(fold_count):
        fold_f, fold_g, _ = fit_reference_scores(X[folds != fold], y[folds != fold], knowledge)
        scores[folds == fold] = np.transpose([fold_f(X[folds == fold]), fold_g(X[folds == fold])])
    scores *= np.where(y, 1, -1)[:, None]
    sample_weights = np.array([len(y) / (2 * (y == label).sum()) for label in y])
    f_margin, g_margin = np.average(np.tanh(scores), axis=0, weights=sample_weights)
    support = min(max(knowledge.references.max() / 50, 1), 8) ** 1.25
    ratio = 0.06 * support * exp(3.5 * (g_margin - f_margin) + 1.5 * concordance)
    priors = {0: 0.3} | {4.5 * exp(j / 2): exp(-((j / 1.4) ** 2) / 2) for j in range(-6, 7)}
    posterior = {
        slope: prior
        * exp(
            -sum(
                weight * log(1 + exp(-slope * tanh((a + ratio * b) / (1 + ratio))))
                for weight, (a, b) in zip(sample_weights, scores, strict=True)
            )
        )
        for slope, prior in priors.items()
    }
    blended = np.tanh((f(new_X) + ratio * g(new_X)) / (1 + ratio))
    return sum(weight / (1 + np.exp(-slope * blended)) for slope, weight in posterior.items()) / sum(
        posterior.values()
    )


@given(
    seed=st.integers(0, 10**6),
    class_sizes=st.sampled_from([(3, 3), (5, 5), (3, 9), (8, 4)]),
    effect=st.sampled_from([0, 1, -1, 3]),
    has_signature=st.booleans(),
)
def test_the_rule_follows_its_equations(seed, class_sizes, effect, has_signature):
    generator, gene_count = np.random.default_rng(seed), 40
    y = generator.permutation(np.repeat([False, True], class_sizes))
    directions = np.pad(generator.choice([-1.0, 1.0], 8), (0, gene_count - 8))
    knowledge = Expectations(
        directions,
        abs(directions) * generator.choice([1, 3, 120], gene_count),
        np.eye(gene_count)[-1] * generator.choice([-1, 1]),
        has_signature * (directions + generator.normal(size=gene_count)),
    )
    X = generator.normal(size=(len(y), gene_count)) * generator.uniform(0.5, 2, gene_count)
    X += effect * np.outer(y, directions)
    new_X = generator.normal(size=(5, gene_count))
    rule = fit_pair_rule(PairData(X, y), knowledge)
    scores = (new_X - (X[y].mean(axis=0) + X[~y].mean(axis=0)) / 2) @ rule.weights
    actual = compute_pair_probabilities(scores, rule.slope_probabilities)
    np.testing.assert_allclose(actual, predict_reference(X, y, knowledge, new_X), atol=1e-5)
