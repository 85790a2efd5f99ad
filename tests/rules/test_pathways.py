import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bnsim
from bnsim import ModelError, Network
from tests import reference

CONDITIONS = st.dictionaries(st.sampled_from("ABC"), st.integers(0, 1))


@settings(max_examples=200)
@given(st.lists(st.tuples(CONDITIONS, st.integers(0, 1)), min_size=1, max_size=7))
def test_highest_specificity_determines_the_value(statements):
    lines = [
        ", ".join(f"{node} = {level}" for node, level in condition.items()) + f" => X = {value}"
        for condition, value in statements
    ]
    network = Network.from_pathways("\n".join(["nodes: X, A, B, C", *lines]))
    for state, up in zip(
        reference.list_states(network), reference.tabulate_node_rates(network)[:, 0, 0], strict=True
    ):
        applicable = [
            (len(condition), value) for condition, value in statements if condition.items() <= state.items()
        ]
        values = {value for specificity, value in applicable if specificity == max(applicable)[0]}
        assert up == (values.pop() if len(values) == 1 else 0.5)


def test_nfkb_has_three_conflicts():
    parameters = bnsim.load("nfkb").parameters.values()
    assert [(p.name, p.node, p.cause.partition(":")[0]) for p in parameters] == [
        ("theta1", "IkB", "conflict at IKKb = 1, p65 = 1"),
        ("theta2", "NEMO", "conflict at A20 = 1, LTbR = 1, RIP = 0"),
        ("theta3", "p65", "conflict at IkB = 0, IKKa = 1"),
    ]


def test_cause_describes_a_cell_without_statements():
    assert bnsim.load("two_genes").parameters["theta1"].cause == "silence at A = 0: no statement applies"


def test_alternative_syntax_gives_an_equal_network():
    text = "\ufeff# Title\r\n\r\nA=on AND B = OFF -> C=1;  A == 0 ⇒ C = 0\r\n"
    assert Network.from_pathways(text) == Network.from_pathways("A = 1, B = 0 => C = 1\nA = 0 => C = 0")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A = 1 => B = 1\nA activates B", "line 2: expected a statement"),
        ("A = 2 => B = 1", "line 1: expected 'NAME = 0'"),
        ("A = 1, A = 0 => B = 1", "both 0 and 1"),
        ("nodes: A, B\nA = 1 => b = 1", "line 2: 'b' is not on"),
        (", ".join(f"A{i} = 1" for i in range(40)) + " => B = 1", "the limit is 20"),
        ("# nothing", "no statements"),
    ],
)
def test_invalid_text_raises_with_its_line_number(text, message):
    with pytest.raises(ModelError, match=message):
        Network.from_pathways(text)
