import pytest

import bnsim
from bnsim import ModelError, Network
from tests.reference import tabulate_transitions


def compute_marginals(network, **options):
    return bnsim.steady_state(network, 0, **options).marginals().to_dict()


def test_constants_inputs_and_cycles(read_model):
    assert compute_marginals(read_model("K, 1\nB, K")) == {"K": 1, "B": 1}
    assert compute_marginals(read_model("A, A\nB, A").fix({"A": 0})) == {"A": 0, "B": 0}
    assert compute_marginals(read_model("A, A")) == {"A": 0.5}
    assert compute_marginals(read_model("A, !A"), initial={"A": 0}) == {"A": 0.5}


@pytest.mark.parametrize(
    ("rule", "equivalent_rule"),
    [
        ("A | false", "A"),
        ("TRUE", "1"),
        ("A and not B", "A & !B"),
        ("A && !B", "A & !B"),
        ("!!A", "A"),
        ("A | B & !C", "A | (B & (!C))"),
        ("(A ^ B) & C", "A & !B & C | !A & B & C"),
        ("all(A, any(B, C))", "A & (B | C)"),
        ("maj(A, B, C, D)", "A & B & (C | D) | (A | B) & C & D"),
        ("sumgt(A, B, C, 1)", "A & B | A & C | B & C"),
        ("sumlt(A, B, 2)", "!(A & B)"),
        ("sumis(A, B, 1)", "A ^ B"),
    ],
)
def test_operators_match_their_expansions(read_model, rule, equivalent_rule):
    network = read_model(f"X, {rule}")
    assert tabulate_transitions(network) == tabulate_transitions(Network.from_rules({"X": equivalent_rule}))
    assert compute_marginals(network) == pytest.approx(
        compute_marginals(Network.from_rules({"X": equivalent_rule}))
    )


@pytest.mark.parametrize(
    "text",
    [
        "\ufefftargets, factors\r\nA, !B\r\n\r\nB, A & NF-κB\r\n",
        "A, !B\nB, A & NF-κB",
        "TARGETS\tFUNCTIONS\nA\t!B\nB\tA & NF-κB\t\n",
        "A\t, !B\nB ,\tA & NF-κB\n",
        "My model, version 2\ntargets;factors\nA;!B # why not\n;\nB;A & NF-κB\n",
        "targets, factors, probabilities\nA, !B, 1\nB, A & NF-κB, 1.0\n",
        "# BooleanNet\nA = B = Random\n1: A* = not B\n1: B *= A and NF-κB\n",
    ],
)
def test_file_layouts_give_the_same_network(read_model, text):
    assert read_model(text, "model.txt") == Network.from_rules({"A": "!B", "B": "A & NF-κB"})


@pytest.mark.filterwarnings("ignore:p53 has no rule")
def test_names_allow_punctuation_and_are_case_sensitive(read_model):
    assert read_model("all, IL-2 & 4EBP1 | a.b & NF-κB").nodes == ("all", "IL-2", "4EBP1", "a.b", "NF-κB")
    assert "inputs: p53, Y" in repr(read_model("X, p53\nP53, Y"))


def test_a_third_column_gives_rule_probabilities(read_model):
    assert compute_marginals(read_model("X, 1, 0.25\nX, all(0, 1), 0.75", "model.bn")) == {"X": 0.25}


@pytest.mark.parametrize(
    ("name", "fixed", "expected"), [("m.bn", {"A": 0}, 0.5), ("m.TXT", {"A": 0}, 0.5), ("m.bnet", {}, 0.75)]
)
@pytest.mark.parametrize("constant", ["0", "false", "!1 & 1"])
def test_constants_are_fixed_except_in_bnet(read_model, name, fixed, expected, constant):
    network = read_model(f"targets, factors\nA, {constant}\nB, A | B", name)
    assert network.fixed == fixed
    assert compute_marginals(network, update="synchronous")["B"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rule", "argument"),
    [
        ("sumgt(A, A, B, 1)", "A"),
        ("maj(A & B, C, all(A, B))", "A & B"),
        ("SUMLT(A, !(!A), 2)", r"!\(!A\)"),
        ("sumis(A, 1, 1)", "1"),
    ],
)
def test_repeated_counting_arguments_are_rejected(read_model, rule, argument):
    with pytest.raises(ModelError, match=f"line 1, column 4: the repeated argument {argument} of"):
        read_model(f"X, {rule}", "m.bn")


@pytest.mark.parametrize("name", ["P+_A", "-A", "Ca2+-ATPase", "A--"])
def test_booleannet_names_contain_plus_and_minus(read_model, name):
    network = read_model(f"{name} = True\nB = False\nB* = ({name}) or not {name} and False", "m.booleannet")
    assert compute_marginals(network) == {"B": 1, name: 1}
    assert tabulate_transitions(Network.from_rules(network.to_rules())) == tabulate_transitions(network)


def test_booleannet_initial_values_are_applied(read_model):
    assert compute_marginals(read_model("A = B = True\nC = False\nX* = A and B and not C", "m.txt"))["X"] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("X, A B", "line 1, column 6: expected an operator"),
        ("\nX, (A & B", "line 2, column 4: this '.' is never closed"),
        ("X, A\nX, B", "line 1: X has another rule on line 2"),
        ("X, A ^ B & C", "add parentheses"),
        ("X, A, 0.5\nX, B, 0.4", "line 1: .* sum to 0.9"),
        ("X, A\nY, A[-2]", "line 2, column 5: time delays"),
        ("X, timeis(3)", "temporal"),
        ("X, " + "!" * 1000 + "A", "more than 200 operators deep"),
        ("1: A* = B\n2: B* = A", "line 2: ranks"),
        ("A* = Random", "Random within a rule"),
        ("", "no rules"),
        ("X, A".encode("utf-16"), "not UTF-8"),
    ],
)
def test_invalid_files_report_the_location(read_model, text, message):
    with pytest.raises(ModelError, match=f"model.bnet.*{message}"):
        read_model(text)


def test_wide_and_deeply_bracketed_rules_load(read_model):
    assert len(read_model("X, " + " | ".join(f"A{i}" for i in range(1, 31))).nodes) == 31
    network = read_model("X, " + "(" * 10_000 + "A0" + "".join(f" | A{i % 8} & B)" for i in range(10_000)))
    assert compute_marginals(network.fix({"B": 1}))["X"] == pytest.approx(1 - 2**-8)


def test_a_file_above_the_size_limit_is_rejected(tmp_path):
    with (tmp_path / "huge.bnet").open("wb") as file:
        file.truncate(1 << 30)
    with pytest.raises(ModelError, match="limit of 32 MiB"):
        bnsim.read(tmp_path / "huge.bnet")
