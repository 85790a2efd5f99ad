import pytest

import bnsim
from bnsim import EpsilonContamination, HistogramClassifier, RMLClassifier
from bnsim.reproductions.zipf import compute_zipf_distributions

TRUTH = compute_zipf_distributions(8, 1)
KNOWLEDGE = [EpsilonContamination(distribution, 0.6, 250) for distribution in TRUTH]


def test_the_optimal_regularization_is_no_worse_than_a_dense_grid_search():
    best = bnsim.optimal_regularization(RMLClassifier(KNOWLEDGE), TRUTH, (12, 18), 0.4)
    errors = [
        bnsim.error_moments(RMLClassifier(KNOWLEDGE, pair), TRUTH, (12, 18), 0.4).mean
        for pair in (best, (0.99, 0.98))
    ]
    assert errors[0] <= errors[1] == pytest.approx(0.241, abs=5e-4)


def test_sample_sizes_are_where_the_error_crosses_the_target():
    def compute_min_error(rules, n):
        return min(bnsim.error_moments(rule, TRUTH, (round(n / 2), n - round(n / 2))).mean for rule in rules)

    model = RMLClassifier([random_class.mean for random_class in KNOWLEDGE], 0.9)
    baselines = [HistogramClassifier(ties=ties) for ties in ("first", "last")]
    plan = bnsim.sample_size(model, TRUTH, 0.25)
    assert plan.with_knowledge < plan.without_knowledge
    for rule, n in (([model], plan.with_knowledge), (baselines, plan.without_knowledge)):
        assert compute_min_error(rule, n) <= 0.25
        assert n == 2 or compute_min_error(rule, n - 1) > 0.25
    assert (
        bnsim.sample_size(RMLClassifier(KNOWLEDGE), TRUTH, 0.234, limit=40, repeats=200).without_knowledge
        is None
    )
    with pytest.raises(bnsim.ModelError, match=r"Bayes error is 0\.2334"):
        bnsim.sample_size(model, TRUTH, 0.2)
