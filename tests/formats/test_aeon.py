import re
import warnings

import biodivine_aeon as aeon
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import bnsim
from bnsim import ModelError, Network, UncertaintyClass
from bnsim.uncertainty.members import build_theta_table
from tests.reference import tabulate_transitions

REGULATIONS = "A -?? X\nB -?? X\nC -?? X\n"


@pytest.mark.parametrize(
    ("rule", "equivalent_rule"),
    [
        ("A ^ B & C", "(A ^ B) & C"),
        ("A => B => C", "!A | !B | C"),
        ("A | B => C <=> true", "!(A | B) | C"),
        ("A <=> B | !C & False", "!(A ^ B)"),
    ],
)
def test_operators_bind_as_in_aeon(read_model, rule, equivalent_rule):
    expected = Network.from_rules({"X": equivalent_rule, "A": "A", "B": "B", "C": "C"})
    assert tabulate_transitions(
        read_model(f"#position:X:1,2\n{REGULATIONS}$X: {rule}", "m.aeon")
    ) == tabulate_transitions(expected)


@pytest.mark.parametrize(
    "text",
    [
        "A -> X\nB -| X",
        "A -> X\nB ->? X\nC -? X",
        "A -> X\nB -> X\nC -| X\n$X: A & f(B, C)",
        "A -> X\nB -| Y\nA ->? Y\n$X: f(A)\n$Y: f(!B) | (k & A)",
    ],
)
def test_deterministic_members_are_those_that_aeon_counts(read_model, text):
    inputs = "".join(f"{name} -> {name}\n${name}: {name}\n" for name in "ABC")
    colors = aeon.AsynchronousGraph(aeon.BooleanNetwork.from_aeon(inputs + text)).mk_unit_colors()
    uncertainty_class = UncertaintyClass.from_network(read_model(inputs + text, "m.aeon"), deterministic=True)
    assert len(uncertainty_class) == colors.cardinality()


partial_formulas = st.recursive(
    st.sampled_from(["A", "B", "k", "l", "f(A)", "f(!B)", "g(A, B)", "f(k)"]),
    lambda parts: st.one_of(
        parts.map("!{}".format),
        st.builds("({} {} {})".format, parts, st.sampled_from(["&", "|", "^", "=>", "<=>"]), parts),
    ),
    max_leaves=3,
)


@st.composite
def generate_partial_network(draw):
    lines = ["$A: true", "$B: false"]
    for target in "XY"[: draw(st.integers(1, 2))]:
        formula = draw(st.none() | partial_formulas.filter(re.compile("[fgkl]").search))
        regulators = sorted(set(re.findall("[AB]", formula))) if formula else ["A", target]
        arrows = st.sampled_from(["->", "-|", "-?", "->?", "-|?", "-??"])
        lines += [f"{regulator} {draw(arrows)} {target}" for regulator in regulators]
        lines += [f"${target}: {formula}"] if formula else []
    return "\n".join(lines)


def count_members(network):
    try:
        return len(build_theta_table(network, None, None, True, None))
    except ModelError as error:
        if "no members" not in str(error):
            raise
        return 0


def count_aeon_colors(network):
    try:
        return aeon.AsynchronousGraph(network).mk_unit_colors().cardinality()
    except RuntimeError as error:
        if "No update functions satisfy" not in str(error):
            raise
        return 0


@pytest.mark.filterwarnings("ignore:.*contradicts the sign")
@given(generate_partial_network())
@example("A -> B\n$A: true\n$B: k | f(A)")
@example("A ->? B\n$A: true\n$B: k | f(A)")
@example("A -> B\n$A: true\n$B: A & (k <=> k)")
@example("A -| A")
@example("A -? A")
@example("A ->? A")
def test_partial_networks_have_aeons_member_count_in_both_formats(read_model, tmp_path, text):
    aeon_network = aeon.BooleanNetwork.from_aeon(text)
    expected = count_aeon_colors(aeon_network)
    for network in (read_model(text, "m.aeon"), read_model(aeon_network.to_sbml(), "m.sbml")):
        assert count_members(network) == expected
        network.write(tmp_path / "written.aeon")
        assert count_aeon_colors(aeon.BooleanNetwork.from_file(str(tmp_path / "written.aeon"))) == expected


@pytest.mark.parametrize(
    ("arrow", "rule", "is_conflict"),
    [
        ("-|", "A", True),
        ("->?", "!(A & B)", True),
        ("->", "A ^ B", True),
        ("-|", "A & f(B)", True),
        ("-|", "A => B", False),
        ("->", "A | !A & B", False),
        ("-?", "!A", False),
        ("->", "!f(A)", False),
    ],
)
def test_a_sign_that_contradicts_its_rule_warns(read_model, arrow, rule, is_conflict):
    with warnings.catch_warnings(record=True, action="always") as records:
        read_model(f"A {arrow} X\nB -?? X\n$X: {rule}", "m.aeon")
    expected = [f"line 3: the rule for X contradicts the sign of 'A {arrow[:2]} X'"] * is_conflict
    assert [str(record.message).partition(", ")[2] for record in records] == expected


def test_an_unknown_function_has_no_default(read_model, tmp_path):
    network = read_model("A -> X\nB -| X", "m.aeon")
    assert network.inputs == ("A", "B")
    assert dict(network.graph()["B"]["X"]) == {"sign": -1}
    with pytest.raises(ModelError, match=r"X\[00\].*UncertaintyClass"):
        bnsim.steady_state(network)
    result = bnsim.steady_state(network.with_parameters([0, 0, 0.3, 0]).fix({"A": 1, "B": 0}), 0)
    assert result.probability("X") == pytest.approx(0.3)
    network.write(tmp_path / "written.aeon")
    assert bnsim.read(tmp_path / "written.aeon") == network


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A -> X\nA => X", "line 2: expected 'A -> B'"),
        ("$X: 1\n$X: 0", "line 2: X has another rule on line 1"),
        ("A -> X\nA -| X", "line 2: the regulation"),
        (REGULATIONS + "$X: f(A) & f(A, B)", "line 4: f has 1 arguments"),
        ("".join(f"A{i} -> X\n" for i in range(40)), "line 1: .* more than 4,096 cells"),
    ],
)
def test_invalid_files_report_the_location(read_model, text, message):
    with pytest.raises(ModelError, match=message):
        read_model(text, "m.aeon")
