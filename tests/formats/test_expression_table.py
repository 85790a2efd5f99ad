import gzip

import numpy as np
import pandas as pd
import pytest

import bnsim
from bnsim import ModelError
from bnsim.formats.expression_table import open_expression
from bnsim.formats.labels import read_labels

GENES = ["TP53", "p21"]
EXPECTED = pd.DataFrame({"TP53": [1.5, 2, 1200.25], "p21": [-0.125, np.nan, 3]}, ["a b", "c", "d"])


@pytest.fixture
def write_file(tmp_path):
    def write_content(text, name="x.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write_content


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x.csv", "gene,a b,c,d\nTP53,1.5,2,1200.25\nother,1,oops,1\nCDKN1A,-0.125,,3\n"),
        ("x.csv", "\ufeffOur data;;;\r\n;;;\r\n;a b;c;d\r\ntp53 ;1,5;2;1.200,25\r\n\r\nP21;-0,125;NA;3\r\n"),
        ("x.csv", 'id,p21,note,TP53\na b,-1.25e-1,x,1.5\nc,#N/A,y,2\nd,3,z,"1,200.25"\n'),
        ("x.txt", '"a b" "c" "d"\n"TP53" 1.5 2 1200.25\n"p21" -0.125 NA 3\n'),
        (
            "x.gct",
            "#1.2\n2\t3\nName\tDescription\ta b\tc\td\n"
            "TP53\tna\t1.5\t2\t1200.25\np21\tCDK, inh\t-.125\t\t3\n",
        ),
        ("x.tsv.gz", gzip.compress(b"\tTP53\tp21\na b\t1.5\t-0.125\nc\t2\t\nd\t1200.25\t3\n")),
        ("x.csv", "entrez,symbol,a b,c,d\n7157,TP53,1.5,2,1200.25\n1026,p21,-0.125,,3\n"),
        ("x.csv", "TP53,p21,id\n1.5,-0.125,a b\n2,,c\n1200.25,3,d\n"),
        ("x.csv", "Geneid,Chr,Start,Length,a b,c,d\nTP53,17,7,9,1.5,2,1200.25\np21,6,3,4,-0.125,,3\n"),
        (
            "x.txt",
            '!Series_title\t"T"\n!Sample_title\t"t0"\t"t1"\t"t2"\n!Sample_channel_count\t"1"\t"1"\t"1"\n'
            '!series_matrix_table_begin\n"ID_REF"\t"a b"\t"c"\t"d"\n"TP53"\t1.5\t2\t1200.25\n'
            '"p21"\t-0.125\tnull\t3\n!series_matrix_table_end\n',
        ),
    ],
    ids=range(10),
)
@pytest.mark.filterwarnings("ignore:.*are not samples")
def test_common_table_layouts_are_read(write_file, name, text):
    table = bnsim.read_expression(write_file(text, name), GENES, {"P21": "cdkn1a"})
    pd.testing.assert_frame_equal(table, EXPECTED, check_names=False)


def test_a_workbook_is_read(tmp_path):
    EXPECTED.T.to_excel(tmp_path / "x.xlsx", startrow=2)
    pd.testing.assert_frame_equal(bnsim.read_expression(tmp_path / "x.xlsx"), EXPECTED, check_names=False)


def test_repeated_genes_are_averaged_with_a_warning(write_file):
    with pytest.warns(UserWarning, match="averaged: TP53"):
        assert bnsim.read_expression(write_file("g,a,b\nTP53,1,2\nTP53,3,4"), ["TP53"]).TP53.tolist() == [
            2,
            3,
        ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g,a,b\nTP53,1,<0.1\np21,1,2", "line 2: '<0.1' is not a number"),
        ("g,a,b\nTP53,1,inf\np21,1,2", "line 2: 'inf' is not a number"),
        ("g;a;b\nTP53;1,200;2", "line 2: cannot tell whether the comma"),
        ("g,a,b\nTP53,1,5,2,5\np21,1,5,2,5", "line 2: 5 cells, but the header has 3"),
        ("g,a,a\nTP53,1,2", "more than one sample is named 'a'"),
        ("g,a,b\nBAX,1,2", "no row or column names any of the genes"),
        ("", "expected a header"),
    ],
)
def test_invalid_tables_report_the_line(write_file, text, message):
    with pytest.raises(ModelError, match=message):
        bnsim.read_expression(write_file(text), GENES)


def test_labels_are_matched_to_samples(write_file):
    with pytest.warns(UserWarning, match="no expression data.*: e|no label.*: d") as caught:
        labels = read_labels(
            write_file("Status\n\nsample;status\nC;mut\na b;WT\ne;MUT\nd;NA\nc;MUT\nc;MUT"),
            EXPECTED.index.tolist(),
        )
    assert (labels.to_dict(), len(caught)) == ({"a b": "WT", "c": "MUT"}, 2)
    assert read_labels(write_file("age,id,type\n3,c,x\n"), ["c"], "type").tolist() == ["x"]
    with pytest.raises(ModelError, match="line 2: c was labelled 'x' above"):
        read_labels(write_file("c,x\nc,y"), ["c"])
    assert read_labels(write_file("K-562,x\n786-0,y"), ["X786.0", "K.562"]).tolist() == ["y", "x"]


def test_similar_names_are_not_confused(write_file):
    assert read_labels(write_file(",id,label\n1,X2,a\n2,X1,b"), ["X1", "X2"]).tolist() == ["b", "a"]
    with pytest.warns(UserWarning, match="no expression data.*ER-"):
        assert read_labels(write_file("ER+,a\nER-,b"), ["ER+"]).tolist() == ["a"]
    assert len(bnsim.read_expression(write_file("gene,Start,Mid,End\nTP53,1,2,3"))) == 3


@pytest.mark.parametrize("genes", [None, [], ["MYC"], ["TP53"]])
@pytest.mark.parametrize("text", ["gene,s1,s2\nTP53,1,2\nBAX,3,4\n", ",TP53,BAX\ns1,1,3\ns2,2,4\n"])
def test_labels_determine_the_orientation(write_file, text, genes):
    labels_path = write_file("sample,label\nS2,WT\ns1,MUT\ns9,WT\n", "y.csv")
    file = open_expression(write_file(text), genes, None, labels_path)
    assert file.absent_genes == (genes if genes == ["MYC"] else [])
    assert file.parse_genes().shape == (2, int(genes == ["TP53"]))
    expected = {"TP53": {"s1": 1, "s2": 2}, "BAX": {"s1": 3, "s2": 4}}
    assert file.parse_genes(include_unrequested=True).to_dict() == expected


def test_a_table_may_be_its_own_labels_file(write_file):
    path = write_file("sample,status,TP53,BAX\ns1,MUT,1,3\ns2,WT,2,4\n")
    frame = open_expression(path, None, None, path).parse_genes(include_unrequested=True)
    assert frame.to_dict("list") == {"TP53": [1, 2], "BAX": [3, 4]}


def test_cls_labels_imply_genes_in_rows(write_file):
    labels_path = write_file("2 2 1\n# MUT WT\n0 1\n", "y.cls")
    file = open_expression(write_file("gene,s1,s2\nTP53,1,2\n"), None, None, labels_path)
    assert file.parse_profiles().index.tolist() == ["s1", "s2"]


def test_an_undetermined_orientation_is_refused(write_file):
    labels_path = write_file("sample,label\np1,WT\n", "y.csv")
    with pytest.raises(ModelError, match=r"columns \(s1, s2\) or the rows \(TP53\).*names neither"):
        open_expression(write_file("gene,s1,s2\nTP53,1,2\n"), None, None, labels_path)
