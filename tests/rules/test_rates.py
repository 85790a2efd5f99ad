"""Edits of networks whose nodes have rates."""

import pytest

import bnsim
from bnsim import ModelError

MODEL = """
node S { logic = S; rate_up = 0; rate_down = 0; description = "stimulus"; }
node A { logic = S; rate_up = @logic ? $u : 0; rate_down = @logic ? 0 : 3; }
node Constant { rate_up = $u; rate_down = 2 * @rate_up; }
node Embedded { rate_up = S & A ? $v : 0; rate_down = 1; }
"""


@pytest.fixture
def network(read_model):
    return read_model(MODEL, "m.bnd", cfg="$u = 1; $v = 4; S.istate = 1; A.is_internal = 1; max_time = 5;")


def compute_probability(network, node):
    return bnsim.steady_state(network).probability(node)


def test_unchanged_logic_gives_an_equal_network(network):
    assert network.with_rules({"A": "S"}) == network
    assert network.fix({"A": 0}).with_parameters({"u": 1}).with_rules({"A": "S"}) == network


@pytest.mark.parametrize(("node", "expected"), [("A", 1 / 4), ("Constant", 1 / 3), ("S", 1 / 2)])
def test_new_logic_uses_the_existing_rates(network, tmp_path, node, expected):
    edited = network.with_rules({node: f"sumlt({node}, 1)"})
    assert compute_probability(edited, node) == pytest.approx(expected)
    assert (edited.parameters, edited.defaults) == (network.parameters, network.defaults)
    assert compute_probability(network.with_rules({node: 0}), node) == 0
    edited.write(tmp_path / "edited.bnd")
    assert bnsim.read(tmp_path / "edited.bnd") == edited


@pytest.mark.parametrize(
    ("rules", "message"),
    [({"Embedded": "!S"}, "read S, A directly"), ({"A": [("S", 0.5), ("!S", 0.5)]}, "random rule")],
)
def test_inseparable_rates_raise(network, rules, message):
    with pytest.raises(ModelError, match=f"{message}.*keep_rates=False"):
        network.with_rules(rules)


def test_parameters_of_discarded_rates_are_written_to_the_config(network, tmp_path):
    edited = network.with_rules({"Embedded": "!Embedded", "A": "!A"}, keep_rates=False)
    assert compute_probability(edited, "Embedded") == pytest.approx(1 / 2)
    assert list(edited.parameters) == ["u"]
    edited.write(tmp_path / "edited.bnd")
    assert "$v = 4;" in (tmp_path / "edited.cfg").read_text()
    assert bnsim.read(tmp_path / "edited.bnd") == edited
