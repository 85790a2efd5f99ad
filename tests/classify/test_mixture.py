import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import dirichlet_multinomial
from sklearn.utils.estimator_checks import check_estimator

import bnsim
from bnsim import HistogramClassifier, MAPClassifier, MixtureClassifier, RMLClassifier, UncertaintyClass
from bnsim.moments import mixture
from bnsim.reproductions import nfkb
from tests.classify.test_estimators import PROFILES, make_problem


@given(seed=st.integers(0, 10**6), has_common_theta=st.booleans(), copies=st.sampled_from([1, 100]))
def test_predictions_match_the_joint_posterior(seed, has_common_theta, copies):
    knowledge, X, y, counts = make_problem(seed)
    if has_common_theta:
        knowledge = [
            UncertaintyClass(uncertainty_class.members, None, pd.DataFrame({"member": range(4)}))
            for uncertainty_class in knowledge
        ]
    prior = np.append(np.full(4, (1 - mixture.MEAN_PRIOR) / 4), mixture.MEAN_PRIOR)
    joint = (
        np.outer(prior, prior) * (1 - has_common_theta * mixture.COMMON_THETA_PRIOR)
        + np.diag(prior) * has_common_theta * mixture.COMMON_THETA_PRIOR
    )
    alphas = [
        np.multiply.outer(mixture.DEFAULT_CONCENTRATIONS, np.vstack([k.members, k.mean])) for k in knowledge
    ]
    counts = counts * copies
    first, second = (
        dirichlet_multinomial.logpmf(u, alpha, u.sum()) for u, alpha in zip(counts, alphas, strict=True)
    )
    weights = softmax(first[:, :, None, None] + second + np.log(joint)[:, None])
    scores = np.array(
        [
            u.sum()
            * np.einsum("ai,aik->k", weights.sum(axis=axes), (alpha + u) / (alpha + u).sum(axis=2)[..., None])
            for u, alpha, axes in zip(counts, alphas, [(2, 3), (0, 1)], strict=True)
        ]
    )
    model = MixtureClassifier(knowledge).fit(np.tile(X, (copies, 1)), np.tile(y, copies))
    np.testing.assert_allclose(model.predict_proba(PROFILES), (scores / scores.sum(axis=0)).T, rtol=1e-7)


def test_an_off_grid_theta_is_recovered_with_half_the_excess_error_of_rml():
    contexts = (
        nfkb.build_context(levels, "gene flips", (0.2, 0.5, 0.6)) for levels in nfkb.CONFIGURATIONS[3]
    )
    truth, knowledge = zip(*contexts, strict=True)
    X = pd.concat([distribution.sample(1000, random_state=0) for distribution in truth])
    posterior = MixtureClassifier(knowledge).fit(X, np.repeat([0, 1], 1000)).posterior(0)
    theta = posterior.probability @ posterior[["theta1", "theta3"]]
    assert 0.1 < theta.theta1 < 0.4
    assert 0.55 < theta.theta3 < 0.9
    rml_excess, mixture_excess = (
        bnsim.error_moments(rule(knowledge), truth, (25, 25), repeats=1000, random_state=0).mean
        - bnsim.bayes_error(*truth)
        for rule in (RMLClassifier, MixtureClassifier)
    )
    assert mixture_excess < rml_excess / 2


@pytest.mark.parametrize("rule", [RMLClassifier, MAPClassifier, MixtureClassifier])
def test_fit_memory_does_not_scale_with_the_bin_count(rule):
    generator = np.random.default_rng(0)
    knowledge = [UncertaintyClass(generator.dirichlet(np.ones(2**20), 2)) for _ in range(2)]
    X, y = generator.integers(2, size=(20, 20)), np.arange(20) % 2
    rule(knowledge).fit(X, y)
    tracemalloc.start()
    rule(knowledge).fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20


class ThresholdMixin:
    """Binarizes X at 0.5, because scikit-learn's checks pass real numbers."""

    def _encode_bins(self, values):
        return super()._encode_bins(np.asarray(values > 0.5, int))

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags


class ThresholdedHistogram(ThresholdMixin, HistogramClassifier): ...


class ThresholdedRML(ThresholdMixin, RMLClassifier): ...


class ThresholdedMAP(ThresholdMixin, MAPClassifier): ...


class ThresholdedMixture(ThresholdMixin, MixtureClassifier): ...


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("rule", [ThresholdedHistogram, ThresholdedRML, ThresholdedMAP, ThresholdedMixture])
def test_scikit_learn_checks(rule):
    results = check_estimator(rule(), on_fail=None)
    failed = {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}
    failed.pop("check_classifiers_classes", None)  # It needs three labels to be separable by two bits.
    assert not failed
