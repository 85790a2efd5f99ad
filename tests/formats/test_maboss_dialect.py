"""MaBoSS's grammar and semantics, with cmaboss as the reference."""

import itertools
import math
from pathlib import Path

import cmaboss
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import bnsim
from bnsim import ModelError, Network
from bnsim.rules.expression import evaluate

RUN_SETTINGS = "max_time = 40; time_tick = 1; sample_count = {sample_count};"
PUBLISHED_MODELS = sorted(Path(__file__).parents[3].glob("shared/models/*.bnd"))


def run_cmaboss(model_path):
    """Return each node's probability at the time horizon."""
    simulation = cmaboss.MaBoSSSim(network=str(model_path), config=str(model_path.with_suffix(".cfg")))
    probabilities, _, nodes = simulation.run().get_last_nodes_probtraj()[:3]
    return dict(zip(nodes, probabilities[0], strict=True))


@pytest.mark.parametrize(
    ("model", "config", "expected"),
    [
        ("node A { rate_up = exp(0); rate_down = $k; }", "$k = log(2);", {"A": 1 / (1 + math.log(2))}),
        ("node A { rate_up = exp(B, 3); rate_down = log(3 * B + 1, 2); } B: 1;", "", {"A": 0.6}),
        ("node A { rate_up = $k; rate_down = 1; }", ";$k = 0x1.8p1;; pop_base = 2;", {"A": 0.75}),
        ("A: !B;\nB: B;", "B.istate = 0;", {"A": 1, "B": 0}),
        ("A: B ? 0 : (1)\n or B B: 0 C: NOT\nA", "", {"A": 1, "B": 0, "C": 0}),
        ("targets, factors\nA, !B\nB, 0\n", "", {"A": 1, "B": 0}),
        ("node A { logic = 0; logic = 1; }", "", {"A": 1}),
        ('node A { x = 1; x = 3; x = "a"; X = 9; rate_up = @ x; rate_down = 1; }', "", {"A": 0.75}),
        ("node A { rate_up = 1; rate_down = 1 / A; }", "", {"A": 0.5}),
        ("node A { rate_up = 1 - 2 * A; rate_down = -1 + 4 * A; }", "", {"A": 0.25}),
        ("node A { rate_up = (B | C) - (B & C); rate_down = 1; } B: 1; C: 0;", "", {"A": 0.5}),
        ("node TRUE { logic = 0; } node C { logic = TRUE; }", "", {"TRUE": 0, "C": 0}),
        ("A: false; false: 1; log: !exp; exp: 0;", "", {"A": 1, "log": 1}),
    ],
)
def test_valid_model_has_the_probabilities_of_cmaboss(read_model, tmp_path, model, config, expected):
    network = read_model(model, "m.bnd", cfg=config + RUN_SETTINGS.format(sample_count=4000))
    assert bnsim.steady_state(network).marginals()[list(expected)].to_dict() == pytest.approx(expected)
    network.write(tmp_path / "written.bnd")
    assert bnsim.read(tmp_path / "written.bnd") == network
    for file_name in ("m.bnd", "written.bnd"):
        reference = run_cmaboss(tmp_path / file_name)
        assert {node: reference.get(node, 0) for node in expected} == pytest.approx(expected, abs=0.03)


def test_undeclared_true_and_false_are_constants(read_model):
    assert read_model("A: TRUE; B: A & false;", "m.bnd", cfg="").to_rules() == {"A": "1", "B": "A & 0"}


def test_config_keyword_is_renamed_only_if_the_config_names_it(read_model, tmp_path):
    network = read_model("TRUE: TRUE; A: TRUE;", "m.bnd", cfg="TRUE.istate = 0; max_time = 40;")
    with pytest.raises(ModelError, match="TRUE as TRUE_2"):
        network.write(tmp_path / "written.bnd")
    with pytest.warns(UserWarning, match="TRUE as TRUE_2"):
        network.write(tmp_path / "written.bnd", lossy=True)
    assert run_cmaboss(tmp_path / "written.bnd").get("A", 0) == 0


def test_unreadable_model_is_not_written(read_model, tmp_path):
    with pytest.warns(UserWarning, match="defaults apply"):
        network = read_model("node A { rate_up = $u; }", "m.bnd")
    with pytest.raises(ModelError, match="needs values for u"):
        network.write(tmp_path / "written.bnd")
    with pytest.raises(ModelError, match="can be -1"):
        network.with_parameters({"u": -1}).write(tmp_path / "written.bnd")
    assert [path.name for path in tmp_path.iterdir()] == ["m.bnd"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_fixed_node_starts_at_its_value(tmp_path):
    Network.from_rules({"A": "A", "B": "A | B"}).fix({"A": 0}).write(tmp_path / "m.bnd", lossy=True)
    assert bnsim.steady_state(bnsim.read(tmp_path / "m.bnd")).probability("B") == pytest.approx(0.5)


NODES = ("TRUE", "log")
TEMPLATES = [
    *(f"{{}} {operator} {{}}" for operator in ("+", "-", "*", "/", "<", ">=", "==", "!=", "&", "OR", "^")),
    *(f"{prefix}({{}})" for prefix in ("", "!", "-", "+", "NOT ", "log", "exp")),
    *("log({}, {})", "exp({}, {})", "{} ? {} : {}"),
]
formulas = st.recursive(
    st.sampled_from([*NODES, "$k", "@base", "0", "1", "2", ".5", "3e-7", "1E308", "1e308 / $k"]),
    lambda operands: st.builds(
        lambda template, arguments: template.format(*arguments),
        st.sampled_from(TEMPLATES),
        st.lists(operands, min_size=3, max_size=3),
    ),
    max_leaves=15,
)


@given(formulas, st.floats(1, 1e308))
def test_written_formula_has_the_same_value_in_cmaboss(tmp_path, formula, parameter_value):
    """Node A turns on only where cmaboss evaluates `formula` to the value that bnsim computes."""
    model_path, written_path = tmp_path / "m.bnd", tmp_path / "written.bnd"
    config = f"$k = {parameter_value!r}; {RUN_SETTINGS.format(sample_count=40)}"
    model_path.with_suffix(".cfg").write_text(config)

    def read_with_logic(logic):
        model_path.write_text(f"TRUE: TRUE; log: log; node A {{ base = 3; x = {formula}; logic = {logic}; }}")
        return bnsim.read(model_path)

    attributes = dict(read_with_logic("1").rules["A"].formulas)
    symbols = dict(read_with_logic("$k + @base").rules["A"].formulas)["logic"].operands
    comparisons = []
    for state in itertools.product((0, 1), repeat=2):
        values = dict(zip((*NODES, *symbols), (*state, parameter_value, 3), strict=True))
        value = float(evaluate(attributes["x"], values))
        assume(math.isfinite(value))
        tolerance = abs(value) * 1e-9
        comparisons.append(
            f"(TRUE == {state[0]} & log == {state[1]} & @x - {value!r} <= {tolerance!r}"
            f" & {value!r} - @x <= {tolerance!r})"
        )
    network = read_with_logic(" | ".join(comparisons))
    network.write(written_path)
    assert bnsim.read(written_path) == network
    assert [run_cmaboss(path)["A"] for path in (model_path, written_path)] == pytest.approx([1, 1])


@given(st.floats(0, allow_infinity=False), st.sampled_from(["1E308", "1.7976931348623157e308", "1e999"]))
def test_extreme_rates_are_unchanged_by_a_round_trip(read_model, tmp_path, rate, unused_rate):
    model = f"node A {{ rate_up = $knock_in ? {unused_rate} : $up; rate_down = {rate!r}; }}"
    network = read_model(model, "m.bnd", cfg=f"$knock_in = 0; $up = {rate.hex()};")
    network.write(tmp_path / "written.bnd")
    assert bnsim.read(tmp_path / "written.bnd") == network
    reference = cmaboss.MaBoSSSim(network=str(tmp_path / "written.bnd"), config=str(tmp_path / "written.cfg"))
    assert reference.param["$up"] == rate


@pytest.mark.parametrize("model_path", PUBLISHED_MODELS, ids=lambda path: path.stem)
def test_published_model_is_unchanged_by_a_round_trip(tmp_path, model_path):
    network = bnsim.read(model_path)
    network.write(tmp_path / "m.bnd")
    assert bnsim.read(tmp_path / "m.bnd") == network
