import itertools

import numpy as np
import pytest

from bnsim.dynamics.states import StateIndex


@pytest.mark.parametrize("node_count", [0, 1, 4, 5])
def test_the_first_node_is_the_most_significant_bit(node_count):
    index = StateIndex.from_node_count(node_count)
    expected = np.array(list(itertools.product([0, 1], repeat=node_count)), int)
    np.testing.assert_array_equal(index.list_states(), expected)
    np.testing.assert_array_equal(index.encode(expected), range(index.size))
    probabilities = np.random.default_rng(0).dirichlet(np.ones(index.size))
    np.testing.assert_allclose(index.compute_marginals(probabilities), probabilities @ expected)


def test_a_projection_reorders_nodes_and_includes_fixed_ones():
    probabilities = np.random.default_rng(0).dirichlet(np.ones(8))
    expected = np.zeros((2, 2, 2))
    expected[:, 1, :] = probabilities.reshape(2, 2, 2).sum(axis=1).T
    actual = StateIndex(["A", "B", "C"]).project(probabilities, ["C", "F", "A"], {"F": 1, "G": 1})
    np.testing.assert_allclose(actual, expected.ravel())
