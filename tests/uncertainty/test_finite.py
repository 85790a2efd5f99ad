import copy
import pickle

import numpy as np
import pytest

import bnsim
from bnsim import UncertaintyClass
from tests import reference


@pytest.mark.parametrize("update", ["synchronous", "asynchronous"])
@pytest.mark.parametrize("selection", [{"grid": [0.2, 1]}, {"samples": 4}, {"deterministic": True}], ids=str)
def test_members_are_the_steady_states_at_their_thetas(selection, update):
    network = bnsim.load("p53_pathways")
    uncertainty_class = UncertaintyClass.from_network(
        network, perturbation=0.01, nodes=["p53", "ATM"], update=update, **selection
    )
    assert len(uncertainty_class) == selection.get("samples", 32)
    for member, (_, theta) in zip(
        uncertainty_class.members, uncertainty_class.parameters.iterrows(), strict=True
    ):
        expected = bnsim.Distribution(
            reference.compute_steady_state(network.with_parameters(theta), 0.01, update), network.nodes
        )
        np.testing.assert_allclose(member, expected.marginal(["p53", "ATM"]).probabilities, rtol=1e-7)


def test_a_classifier_fits_sampled_members_of_a_100_node_model():
    statements = [f"g{i} = {value} => g{i + 1} = {value}" for i in range(99) for value in (0, 1)]
    network = bnsim.Network.from_pathways("\n".join([*statements, "g99 = 1 => g0 = 0"]))
    genes = [f"g{i}" for i in range(90, 100)]
    options = {"grid": [0.1, 0.9], "perturbation": 1e-3, "nodes": genes, "tolerance": 0.01, "random_state": 0}
    knowledge = {
        value: UncertaintyClass.from_network(network.fix({"g40": value}), **options) for value in (0, 1)
    }
    assert knowledge[0].members.shape == (2, 1024)
    assert knowledge[0].members.min() > 0
    X = np.repeat([[0], [1]], 10, axis=1)
    model = bnsim.RMLClassifier(knowledge).fit(X, [0, 1])
    assert model.predict(X ^ np.eye(10, dtype=int)[0]).tolist() == [0, 1]


def test_a_class_is_immutable_and_pickles():
    uncertainty_class = UncertaintyClass([[0.5, 0.5], [0.1, 0.9]], nodes=["A"])
    assert copy.deepcopy(uncertainty_class) is uncertainty_class
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(uncertainty_class)).members, uncertainty_class.members
    )
    assert uncertainty_class.variance == pytest.approx(0.16)
    with pytest.raises(ValueError, match="read-only"):
        uncertainty_class.members[0, 0] = 1


def test_invalid_members_and_oversized_grids_raise():
    with pytest.raises(bnsim.ModelError, match="sum to 1"):
        UncertaintyClass([[0.5, 0.6]])
    with pytest.raises(bnsim.TooLargeError, match="use samples="):
        UncertaintyClass.from_network(bnsim.load("p53_pathways"), np.linspace(0, 1, 100))
