import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bnsim

NODES = ["A", "B", "C", "D"]


def test_the_first_node_is_the_most_significant_bit():
    distribution = bnsim.Distribution([0.1, 0.2, 0.3, 0.4], ["A", "B"])
    assert distribution.marginals().to_dict() == pytest.approx({"A": 0.7, "B": 0.6})
    assert distribution.probability("A & !B") == distribution.probability({"A": 1, "B": 0}) == 0.3
    assert distribution.top(2).to_numpy().tolist() == [[1, 1, 0.4], [1, 0, 0.3]]
    np.testing.assert_allclose(distribution.given("B").probabilities, [0, 1 / 3, 0, 2 / 3])
    assert distribution.sample(20_000, random_state=0).mean().to_dict() == pytest.approx(
        {"A": 0.7, "B": 0.6}, abs=0.015
    )
    assert not distribution.standard_errors().any()


@given(st.lists(st.sampled_from(NODES), min_size=1, unique=True), st.integers(0, 1000))
def test_marginals_follow_the_requested_node_order(nodes, seed):
    tensor = np.random.default_rng(seed).dirichlet(np.ones(16)).reshape(2, 2, 2, 2)
    joint = bnsim.Distribution(tensor.ravel(), NODES).marginal(nodes)
    np.testing.assert_allclose(joint.probabilities, np.einsum(f"ABCD->{''.join(nodes)}", tensor).ravel())


@pytest.mark.parametrize("method", ["exact", "sampled"])
def test_fixed_nodes_are_included_in_queries(method):
    distribution = bnsim.steady_state(bnsim.load("p53").fix({"DSB": 1}), 0.05, method=method, random_state=0)
    assert distribution.marginals().index.tolist() == ["DSB", "ATM", "p53", "Wip1", "Mdm2"]
    assert distribution.probability("DSB") == 1
    assert distribution.standard_errors()["DSB"] == 0
    atm_probability = distribution.probability("ATM")
    np.testing.assert_allclose(
        distribution.marginal(["ATM", "DSB"]).probabilities, [0, 1 - atm_probability, 0, atm_probability]
    )
    assert (distribution.sample(5).DSB == 1).all()
    with pytest.raises(bnsim.ModelError, match="cannot condition"):
        distribution.given("!DSB")


def test_repr_names_the_method_and_the_dynamics():
    assert "exact; synchronous update, flips with p = 0.001, which also reach the inputs (DSB)" in repr(
        bnsim.steady_state(bnsim.load("p53"))
    )


def test_plot_escapes_mathtext_in_node_names():
    ax = bnsim.Distribution([0.5, 0.5], [r"$\broken{$"]).plot()
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()] == [r"\$\broken{\$"]
