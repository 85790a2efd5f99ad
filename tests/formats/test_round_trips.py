import contextlib
import warnings

import biodivine_aeon as aeon
import libsbml
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bnsim
from bnsim import ModelError, Network
from tests import networks
from tests.formats import test_maboss
from tests.reference import tabulate_transitions

SUFFIXES = [".bnet", ".bn", ".sbml", ".aeon", ".bnd"]


def is_unambiguous(rule):
    try:
        Network.from_rules({"X": rule})
    except ModelError as error:
        if "repeated argument" not in str(error):
            raise
        return False
    return True


rules = st.recursive(
    st.sampled_from("ABCD01"),
    lambda parts: st.one_of(
        parts.map("!{}".format),
        st.builds("({} {} {})".format, parts, st.sampled_from(["&", "|", "^", "and"]), parts),
        st.builds("maj({}, {}, {})".format, parts, parts, parts),
        st.builds("sumgt({}, {}, {}, {})".format, parts, parts, parts, st.integers(0, 3)),
        st.builds("sum{}({}, {}, {})".format, st.sampled_from(["lt", "is"]), parts, parts, st.integers(0, 3)),
    ),
    max_leaves=8,
).filter(is_unambiguous)

pytestmark = pytest.mark.filterwarnings("ignore:.*is a MaBoSS model")


def write_and_read(network, path, **options):
    network.write(path, **options)
    return bnsim.read(path)


@pytest.mark.parametrize("suffix", SUFFIXES)
@given(st.dictionaries(st.sampled_from("ABC"), rules, min_size=1))
def test_a_round_trip_preserves_the_functions(tmp_path, suffix, rule_texts):
    network = Network.from_rules(rule_texts)
    restored = write_and_read(network, tmp_path / f"m{suffix}")
    assert (restored.nodes, tabulate_transitions(restored)) == (network.nodes, tabulate_transitions(network))
    if suffix in (".bnet", ".sbml", ".aeon"):
        aeon_network = aeon.BooleanNetwork.from_file(str(tmp_path / f"m{suffix}"))
        if suffix != ".bnet":  # The declared regulations must be satisfiable.
            assert aeon.AsynchronousGraph(aeon_network).mk_unit_colors().cardinality() == 1
        (tmp_path / "reference.aeon").write_text(aeon_network.to_aeon())
        assert tabulate_transitions(bnsim.read(tmp_path / "reference.aeon")) == tabulate_transitions(network)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_round_trip_preserves_rule_structure(tmp_path, suffix):
    network = Network.from_rules({"K": "1", "B": "!(K | !C) & (C | !C) & !!B", "C": "C"})
    assert write_and_read(network, tmp_path / f"m{suffix}").rules == network.rules
    assert (
        str(write_and_read(Network.from_rules({"A": "((A))&!B"}), tmp_path / "m.bnet").rules["A"])
        == "((A))&!B"
    )


@pytest.mark.parametrize("suffix", [".bn", ".txt"])
def test_boolnet_files_distinguish_fixed_nodes_from_constant_rules(tmp_path, suffix):
    network = Network.from_rules({"A": 0, "K": 1, "L": 0, "B": [("A | K", 0.5), ("1", 0.5)]}).fix("A=0")
    path = tmp_path / f"m{suffix}"
    assert write_and_read(network, path) == network
    assert path.read_text().splitlines()[1:4] == ["A, 0, 1.0", "K, 1 | K, 1.0", "L, 0 & L, 1.0"]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("sumis(A, B, 0)", "1 & sumlt(A, B, 1)"),
        ("sumlt(A, 0) | B", "0 | B"),
        ("!!A & B", "!(!A) & B"),
        ("not not A", "!(!A)"),
        ("sumis(A, 1, 2)", "A & sumlt(A, 1, 3)"),
    ],
)
def test_written_rules_avoid_forms_that_boolnet_misreads(tmp_path, rule, expected):
    network = Network.from_rules({"X": rule, "A": "A", "B": "B"})
    assert tabulate_transitions(write_and_read(network, tmp_path / "m.bn")) == tabulate_transitions(network)
    assert f"X, {expected}\n" in (tmp_path / "m.bn").read_text()


def test_written_sbml_has_no_xor_and_no_adjacent_negations(tmp_path):
    Network.from_rules({"X": "A ^ B", "Y": "!!A"}).write(tmp_path / "m.sbml")
    text = "".join((tmp_path / "m.sbml").read_text().split())
    assert "<xor/>" not in text
    assert "<not/><apply><not/>" not in text


@pytest.mark.parametrize(("suffix", "name"), [(".aeon", "and"), (".bn", "not"), (".bn", "maj")])
def test_keywords_are_not_written_as_names(tmp_path, suffix, name):
    network = Network.from_rules({"X": f'!"{name}"'})
    with pytest.warns(UserWarning, match=f"{name} as {name}_2"):
        assert write_and_read(network, tmp_path / f"m{suffix}", lossy=True).nodes == ("X", f"{name}_2")


def test_libsbml_finds_no_error(tmp_path):
    network = Network.from_rules({"NF-κB": "!IkB | 4EBP1", "K": 0}).fix({"IkB": 1})
    assert write_and_read(network, tmp_path / "m.sbml") == network
    document = libsbml.readSBMLFromFile(str(tmp_path / "m.sbml"))
    document.checkConsistency()
    assert document.getNumErrors(libsbml.LIBSBML_SEV_ERROR) == 0


@pytest.mark.parametrize("suffix", [".aeon", ".bnd", ".bn"])
def test_renaming_requires_lossy_and_gives_distinct_identifiers(tmp_path, suffix):
    network, path = Network.from_rules({"IL-2": "IL_2 & IL.2 & NF-κB & 4EBP1"}), tmp_path / f"m{suffix}"
    with pytest.raises(ModelError, match="IL-2 as IL_2_2"):
        network.write(path)
    assert not list(tmp_path.iterdir())
    with pytest.warns(UserWarning, match="NF-κB as NF_kappaB"):
        assert write_and_read(network, path, lossy=True).nodes == (
            "IL_2_2",
            "IL_2",
            "IL_2_3",
            "NF_kappaB",
            "_4EBP1",
        )


@pytest.mark.parametrize("suffix", [".bn", ".bnd"])
@pytest.mark.parametrize(
    "build_network", [networks.build_probabilistic_network, networks.build_pathway_network]
)
@pytest.mark.filterwarnings("ignore::UserWarning")
@given(seed=st.integers(0, 10**6))
def test_a_round_trip_preserves_rule_probabilities(tmp_path, suffix, build_network, seed):
    network = build_network(4, seed)
    assert tabulate_transitions(
        write_and_read(network, tmp_path / f"m{suffix}", lossy=True)
    ) == pytest.approx(tabulate_transitions(network))


def test_open_cells_become_unknown_constants_in_aeon(tmp_path):
    with pytest.warns(UserWarning, match="unknown constants"):
        restored = write_and_read(bnsim.load("p53_pathways"), tmp_path / "m.aeon")
    thetas = dict(zip(sorted(restored.parameters), [0.1, 0.2, 0.3, 0.4, 0.5], strict=True))
    assert tabulate_transitions(restored.with_parameters(thetas)) == tabulate_transitions(
        bnsim.load("p53_pathways").with_parameters(thetas)
    )


def test_convert_reports_unsupported_features(run_cli, tmp_path):
    (tmp_path / "m.bnd").write_text(test_maboss.MODEL)
    (tmp_path / "m.cfg").write_text(test_maboss.CONFIG)
    (tmp_path / "m.bnet").write_text("original")
    status, _, error_output = run_cli("convert", "m.bnd", "m.bnet")
    assert (status, (tmp_path / "m.bnet").read_text()) == (1, "original")
    assert all(
        word in error_output for word in ("initial distribution", "rates (A, C)", "knock_out", "--lossy")
    )
    status, _, error_output = run_cli("convert", "m.bnd", "m.bnet", "--lossy")
    assert (status, bnsim.read("m.bnet").nodes) == (0, ("Signal", "A", "B", "C"))
    assert "Warning: m.bnet cannot represent" in error_output
    assert "is random" in run_cli("convert", "nfkb", "m.sbml", "--lossy")[2]


def test_rules_are_exchanged_as_a_mapping():
    network = Network.from_rules({"A": "~B and C", "B": True})
    assert network.to_rules() == {"A": "!B & C", "B": "1", "C": "C"}
    with pytest.raises(ModelError, match="IkB, NEMO, p65"):
        bnsim.load("nfkb").to_rules()


VALID_FILES = {
    "m.bn": "targets, factors\nA, !B & maj(A, B, C), 0.5\nA, sumgt(A, B, 1), 0.5\nB, A | 1\n",
    "m.txt": "A = B = True\n1: A* = not B and (A or C)\n",
    "m.aeon": "A -> B\nB -|? A\nA -? C\n$A: !B => (f(B) <=> true)\n$B: A ^ k\n",
    "m.pathways": "nodes: A, B\nA = 1, B = 0 => B = 1; B = 1 => A = 0\n",
    "m.csv": "source,target,sign\nA,B,1\nB,A,inhibits\n",
    "m.bnd": test_maboss.MODEL,
    "m.cfg": test_maboss.CONFIG,
}
fragments = st.one_of(
    st.sampled_from([*'()[]{},;:?$@"#\n\t!&|=-*/.01A', "1e999", "9" * 30]), st.text(max_size=2)
)


@pytest.mark.parametrize("name", VALID_FILES)
@settings(max_examples=300)
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 6), fragments), min_size=1, max_size=3))
def test_corrupt_files_raise_only_model_error(tmp_path, name, edits):
    text = VALID_FILES[name]
    for relative_offset, length, fragment in edits:
        start = int(relative_offset * len(text))
        text = text[:start] + fragment + text[start + length :]
    for file_name in ("m.bnd", "m.cfg"):
        (tmp_path / file_name).write_text(VALID_FILES[file_name])
    (tmp_path / name).write_text(text)
    with contextlib.suppress(ModelError), warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", ".*contradicts the sign")
        assert bnsim.read(tmp_path / name).nodes
