import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bnsim import ModelError
from bnsim.utils.names import count_matches, get_patient_barcode, match_names

PATIENT = "TCGA-ZZ-0001"


@pytest.mark.parametrize(
    ("original", "rewritten"),
    [
        ("1", 1),
        ("1", 1.0),
        ("007", 7),
        ("IL6", " Il6 "),
        ("H2-Aa", "H2.Aa"),
        ("K-562", "k.562"),
        ("786-0", "X786.0"),
        (1, "X1"),
        ("_a", "X_a"),
        ("SEPT2", "2-Sep"),
        ("Sept2", "Sep-02"),
        ("SEPTIN2", "X2.Sep"),
        ("SEPT2", datetime.datetime(2024, 9, 2)),
        ("MARCH1", "01-Mar-24"),
        ("ENSG00000141510", "ENSG00000141510.18"),
        ("ENSMUSG00000059552.3", "ENSMUSG00000059552.14"),
        (PATIENT, f"{PATIENT}-01A-11R-A000-07"),
        (f"{PATIENT}-01", "tcga.zz.0001.01a"),
        (f"{PATIENT}-01A-11D-A111-09", f"{PATIENT}-01A-11R-A000-07"),
    ],
)
def test_rewritings_match_in_both_directions(original, rewritten):
    assert match_names([original, "absent"], ["other", rewritten]) == [[1], []]
    assert match_names([rewritten], [original, "other"]) == [[0]]


@pytest.mark.parametrize(
    ("name", "candidate"),
    [
        ("ER+", "ER-"),
        ("s1.1", "s1.2"),
        ("1.1", "1.10"),
        ("MARC1", "MARCH1"),
        ("2023-09-02", "2024-09-02"),
        ("ENSG00000182378", "ENSG00000182378.14_PAR_Y"),
        (f"{PATIENT}-01A", f"{PATIENT}-11A"),
        (f"{PATIENT}-01A", f"{PATIENT}-06A"),
        ("", ""),
    ],
)
def test_different_names_do_not_match(name, candidate):
    assert match_names([name], [candidate]) == [[]]


def test_exact_match_takes_precedence():
    assert match_names(["H2-Aa", "H2.Aa", "a", "A"], ["H2.Aa", "A", "h2-aa", "A"]) == [[2], [0], [], [1, 3]]


@pytest.mark.parametrize(
    ("names", "candidates", "cell"),
    [
        (["ER+", "ER-"], ["ER."], "ER."),
        (["tp53"], ["TP53", "Tp53"], "tp53"),
        (["MARC1", "MARCH1"], ["1-Mar"], "1-Mar"),
        (["MARCH1"], ["1-Mar", "1-Mar"], "1-Mar"),
    ],
)
def test_ambiguous_match_raises(names, candidates, cell):
    with pytest.raises(ModelError, match=f"'{cell}' is ambiguous"):
        match_names(names, candidates)
    assert count_matches(names, candidates)[0] == len(names)


def test_barcodes_match_the_most_specific_candidate():
    aliquots = [f"{PATIENT}-{suffix}" for suffix in ("01A-11R", "01B-11R", "11A-11R")]
    assert match_names(aliquots, [PATIENT, f"{PATIENT}-11"]) == [[0], [0], [1]]
    assert match_names(aliquots, aliquots[:1]) == [[0], [], []]
    assert match_names([PATIENT], aliquots) == [[0, 1, 2]]
    assert [get_patient_barcode(name) for name in ("tcga.zz.0001.01A", "s1", 3)] == [PATIENT, None, None]


def test_count_distinguishes_verbatim_matches():
    assert count_matches(["X1", "X2", "b"], ["1", "x2"]) == (2, 1)


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.text("aAxX1-.", min_size=1, max_size=3), unique=True))
def test_distinct_names_match_only_themselves(names):
    assert match_names(names, names) == [[index] for index in range(len(names))]
