import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bnsim
from bnsim import Network, Restart
from tests import networks, reference


@pytest.mark.parametrize("update", ["synchronous", "asynchronous", "jump"])
@settings(max_examples=150)
@given(
    build_network=st.sampled_from(
        [networks.build_boolean_network, networks.build_probabilistic_network, networks.build_pathway_network]
    ),
    seed=st.integers(0, 10**6),
    perturbation=st.sampled_from([0, 0, 0.1, 1e-4, Restart(0.01)]),
    initial=st.sampled_from([None, {"x1": 0}, {"x1": 0, "x2": 1, "x3": 0.2}]),
)
def test_passage_matches_dense_elimination(update, build_network, seed, perturbation, initial):
    network = build_network(5, seed, seed % 2)
    target = np.array([state["x1"] and not state["x4"] for state in reference.list_states(network)], bool)
    matrix = reference.build_transition_matrix(network, update, perturbation) * ~target[:, None]
    recurrent = np.concatenate(reference.find_recurrent_classes(matrix))
    transient = np.setdiff1d(np.arange(32), recurrent)
    absorbed, time = reference.eliminate_transient_states(
        matrix, reference.build_initial_distribution(network, initial), transient
    )
    passage = bnsim.first_passage(network, "x1 & !x4", update, perturbation, initial=initial)
    assert passage.probability == pytest.approx(absorbed[target].sum(), abs=1e-9)
    assert passage.mean_time == pytest.approx(math.inf if absorbed[~target].any() else time, rel=1e-6)


def test_the_conditional_mean_time_is_finite_when_the_target_can_be_missed():
    race = Network.from_rules({"Death": "Death | !Life", "Life": "Life | !Death"})
    passage = bnsim.first_passage(race, "Death", "asynchronous", initial={"Death": 0, "Life": 0})
    assert (passage.probability, passage.mean_time, passage.mean_time_if_reached) == (0.5, math.inf, 0.5)
