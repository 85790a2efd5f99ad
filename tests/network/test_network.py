import copy
import itertools
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bnsim
from bnsim import ModelError, Network
from tests import networks, reference


def get_edge_signs(network):
    return {(source, target): sign for source, target, sign in network.graph().edges(data="sign")}


def test_a_name_without_a_rule_is_an_input():
    network = Network.from_rules({"A": "!B", "B": "A & C", "D": "D"})
    assert (network.nodes, network.inputs) == (("A", "B", "D", "C"), ("D", "C"))


def test_networks_are_immutable():
    network = bnsim.load("nfkb")
    modified = network.fix({"p65": 0}).with_rules({"LPS": "1"}).with_parameters({"theta2": 0.1})
    assert modified.fixed == {"p65": 0}
    assert modified.inputs == ("TNFa", "LTbR")
    assert modified.parameters["theta2"].value == 0.1
    assert network == bnsim.load("nfkb") != modified
    assert pickle.loads(pickle.dumps(modified)) == modified
    assert copy.deepcopy(modified) is modified
    with pytest.raises(TypeError):
        network.fixed["p65"] = 1


def test_pickling_preserves_the_node_order_and_the_hash():
    network = Network.from_rules({"B": "!A", "A": "B & C"}).fix("C=1")
    restored = pickle.loads(pickle.dumps(network))
    assert restored.nodes == ("B", "A", "C")
    assert hash(restored) == hash(network)
    assert isinstance(restored.fixed, frozendict)


def test_plot_draws_all_nodes_and_edges_except_self_loops():
    ax = Network.from_rules({"A": "A & !B | C", "B": "A ^ C", "D": "D"}).fix("C=1").plot()
    labels = [text.get_text() for text in ax.texts]
    assert sorted(filter(None, labels)) == ["A", "B", "C = 1", "D"]
    assert labels.count("") == 4


def test_signs_depend_on_semantics_not_syntax():
    network = Network.from_rules({"X": "!(!A | B) & (C ^ D) & (E | !E)"})
    assert get_edge_signs(network) == {("A", "X"): 1, ("B", "X"): -1, ("C", "X"): 0, ("D", "X"): 0}


@given(st.integers(0, 10**6))
def test_signs_match_the_truth_table(seed):
    network, expected = networks.build_boolean_network(4, seed), {}
    for source, target in itertools.product(network.nodes, set(network.nodes) - set(network.inputs)):
        rule = network.rules[target].expression
        effects = {
            reference.evaluate_expression(rule, state | {source: 1})
            - reference.evaluate_expression(rule, state | {source: 0})
            for state in reference.list_states(network)
        } - {0}
        if effects:
            expected[source, target] = sum(effects)
    assert get_edge_signs(network) == expected


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda network: network.fix({"P65": 0}), "did you mean 'p65'"),
        (lambda network: network.fix({"p65": 0.5}), "0 or 1"),
        (lambda network: network.with_rules({"p65": "IkB &"}), "rule for p65, column 6"),
        (lambda network: network.with_rules({"p65": "!IKB"}), "did you mean 'IkB'"),
        (lambda network: network.with_rules({"p65": [("IkB", 0.5), ("A20", 0.6)]}), "sum to 1.1"),
        (lambda network: network.with_parameters([0.5]), "expected 3 values"),
        (lambda network: network.with_parameters([0.5, 2, 0.5]), "theta2 must be a probability"),
    ],
)
def test_invalid_arguments_raise(modify, message):
    with pytest.raises(ModelError, match=message):
        modify(bnsim.load("nfkb"))
