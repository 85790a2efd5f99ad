"""The table parser, through the readers of expression, labels and time series."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bnsim
from bnsim import ModelError
from bnsim.formats.expression_table import ExpressionFile, read_aliases
from bnsim.formats.labels import read_labels
from bnsim.formats.time_series import read_series

EXPECTED = {"BAX": {"s1": 10, "s2": 20}, "IDS": {"s1": 30, "s2": 40}}
DATA_ROWS = "BAX,10,20\nIDS,30,40\n"
SAMPLES = ["s1", "s2", "s3"]


@pytest.fixture
def write_file(tmp_path):
    def write_text(text, name="table.txt"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write_text


@pytest.mark.filterwarnings("ignore:.*left out")
@pytest.mark.parametrize("genes", [None, ["BAX", "IDS"]])
@pytest.mark.parametrize(
    "text",
    [
        "#gene,s1,s2\n" + DATA_ROWS,
        "#marker,s1,s2\n" + DATA_ROWS,
        '# made by a, b, c\n# a 5" disk,"\n# gene,s1,s2\n'
        + DATA_ROWS
        + "# checked, twice, today\n# rows,2\n",
        "# gene s1 s2\nBAX 10 20\n# 2 genes\nIDS 30 40\n",
        "#made,by,us\nmarker,s1,s2\n" + DATA_ROWS,
        "Expression of BAX, IDS, and others\nmarker,s1,s2\n" + DATA_ROWS,
        "Study,Laboratory,Date\ngene,s1,s2\n" + DATA_ROWS,
        "Gene title,s1,s2\n,9,9\n" + DATA_ROWS + ",8,9\n",
        "Gene title,s1,s2\ngroup,WT,WT\n" + DATA_ROWS,
        "Normalised counts, genes, samples\n,s1,s2\n" + DATA_ROWS,
        "Exported,2024,3\ngene,s1,s2\n" + DATA_ROWS,
        "Counts of genes, by us, this year, again\ns1,s2\n" + DATA_ROWS,
        "gene,s1,s2\ngroup,WT,MUT\npatient,1,2\n" + DATA_ROWS,
        "gene,s1,s2\nN_unmapped,9,9\nN_noFeature,9,9\n" + DATA_ROWS,
        "gene,s1,s2\n"
        + DATA_ROWS
        + "__no_feature,9,9\ntoo_low_aQual,9,9\nUnassigned_Ambiguity,9,9\nTotal,9,9\n",
        "gene,s1,s2\n#N/A,9,9\nNA,9,9\n" + DATA_ROWS,
        "gene,s1,s2,Total\nBAX,10,20,30\nIDS,30,40,70\n",
        ",gene,s1,s2\n0,BAX,10,20\n1,IDS,30,40\n",
        "#,gene,s1,s2\n1,BAX,10,20\n2,IDS,30,40\n",
        "gene,s1,s2,index\nBAX,10,20,7\nIDS,30,40,3\n",
        "gene,s1,s2,\nBAX,10,20,checked\nIDS,30,40,checked\n",
        "#1.2\n2\t2\nName\tDescription\ts1\ts2\nBAX\t581\t10\t20\nIDS\t3423\t30\t40\n",
        "#1.3\n2\t2\t0\t0\nid\ts1\ts2\nBAX\t10\t20\nIDS\t30\t40\n",
        "#1.3\n2\t2\t1\t1\nid\tflag\ts1\ts2\nscore\tna\t1\t0\nBAX\t1\t10\t20\nIDS\t0\t30\t40\n",
    ],
)
def test_only_genes_and_samples_are_read(write_file, text, genes):
    assert bnsim.read_expression(write_file(text), genes).to_dict() == EXPECTED


@pytest.mark.filterwarnings("ignore:.*left out")
@pytest.mark.parametrize(
    "text",
    [
        ",sample,BAX,IDS\n0,s1,10,30\n1,s2,20,40\n",
        "id,sample,BAX,IDS\n1,s1,10,30\n2,s2,20,40\n",
        "sample,row,BAX,IDS,N_unmapped,label,os_days\ns1,1,10,30,9,0,900\ns2,2,20,40,9,1,800\n",
        "sample,BAX,IDS\n,tpm,tpm\ns1,10,30\ns2,20,40\nMean,15,35\n",
        "Levels of BAX, IDS, and nothing else\nsample,BAX,IDS\ns1,10,30\ns2,20,40\n",
        "Geneid,Chr,Start,End,Strand,Length,gene_name,s1,s2\nE1,c1,1,2,+,2,BAX,10,20\nIDS,c2,1,2,-,2,IDS,30,40\n",
    ],
)
def test_unrequested_columns_are_genes_only(write_file, text):
    file = ExpressionFile(write_file(text), ["BAX"])
    assert file.parse_genes(include_unrequested=True).to_dict() == EXPECTED
    assert file.parse_profiles().to_numpy().tolist() == [[10, 30], [20, 40]]


def test_omissions_are_reported(write_file):
    path = write_file("gene,s1,s2\nN_unmapped,9,9\n" + DATA_ROWS)
    with pytest.warns(UserWarning, match="not genes, and are left out: N_unmapped"):
        bnsim.read_expression(path)
    with pytest.warns(UserWarning, match="lacks these genes, which are left out: MDM2"):
        bnsim.read_expression(path, ["BAX", "MDM2"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sample,BAX\n#1,5\n# a comment, only\n#2,6\nctrl,7\n", ["#1", "#2", "ctrl"]),
        ("#id\tBAX\n#1\t5\n#2\t6\n", ["#1", "#2"]),
        ("#1,#2\nBAX,5,6\n", ["#1", "#2"]),
        ("Our study, first, run\ngene,7,3\nBAX,5,6\n", ["7", "3"]),
        ("marker,1,2\nBAX,5,6\n", ["1", "2"]),
        ("gene,Nuclear,Cytoplasm,Total\nBAX,5,6,7\n", ["Nuclear", "Cytoplasm", "Total"]),
    ],
)
def test_samples_with_unusual_names_are_retained(write_file, text, expected):
    assert bnsim.read_expression(write_file(text), ["BAX"]).index.tolist() == expected


@pytest.mark.parametrize(
    "marker", ["#VALUE!", "#DIV/0!", "#NAME?", "#NV", "Err:502", "[Not Available]", "'--"]
)
def test_markers_are_missing_values(write_file, marker):
    table = bnsim.read_expression(write_file(f"gene,s1,s2\nBAX,{marker},20\nIDS,30,40\n"))
    np.testing.assert_array_equal(table, [[np.nan, 30], [20, 40]])
    with pytest.warns(UserWarning, match="have no label.*: s2"):
        labels = read_labels(write_file(f"sample,status\ns1,none\ns2,{marker}\ns3,-\n"), SAMPLES)
    assert labels.to_dict() == {"s1": "none", "s3": "-"}


def test_a_column_of_errors_is_a_sample(write_file, tmp_path):
    frame = pd.DataFrame({"s1": ["#REF!", "#REF!"], "s2": [1.5, 2]}, ["BAX", "IDS"])
    frame.to_excel(tmp_path / "table.xlsx")
    for path in (write_file(frame.to_csv()), tmp_path / "table.xlsx"):
        np.testing.assert_array_equal(bnsim.read_expression(path), [[np.nan, np.nan], [1.5, 2]])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gene;s1;s2\nBAX;1.301;120\nIDS;0,5;3\n", 1301),
        ("gene;s1;s2\nBAX;1.301;120\nIDS;1.200.300;3\n", 1301),
        ("sample;BAX;IDS\ns1;1.301;0,5\n", 1301),
        ("gene;s1;s2\nBAX;1.301;120\nIDS;0.5;3\n", 1.301),
        ("gene\ts1\ts2\nBAX\t1.301\t7.250\n", 1.301),
        ('gene,exons,s1,s2\nBAX,"x1,2",1.301,120\n', 1.301),
    ],
)
def test_unrequested_cells_show_the_decimal_separator(write_file, text, expected):
    assert bnsim.read_expression(write_file(text), ["BAX"]).BAX["s1"] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gene;s1;s2\nATM;150;160\np53;1.301;120\n", "line 3: cannot tell whether the point in '1.301'"),
        ("gene\ts1\nATM\t150\np53\t1.301\n", "line 3: cannot tell whether the point in '1.301'"),
        ("gene;s1;s2\nATM;1,5;2.5\n", "line 2: '2.5' is not a number; other cells have"),
        ("A1BG,101.5,202.5\nATM,150,160\n", "line 1: expected a header, found numbers"),
        ("Study,Lab,Date\nmarker,s1,s2\nATM,1,2\n", "line 1: cannot tell whether this line or line 2"),
        ("s1,s2\n1.5,2.5\n", "no column names the genes"),
        ("#1.3\n3\t1\t0\t0\nid\ts1\nBAX\t1\n", "line 2: the GCT dimensions are 3 genes by 1 samples"),
    ],
)
def test_ambiguous_tables_are_rejected(write_file, text, message):
    with pytest.raises(ModelError, match=message):
        bnsim.read_expression(write_file(text))


def test_rewritten_gene_names_match(write_file):
    path = write_file("sample,H2.Aa,2-Sep,ENSG00000000001.4,p53\ns1,1,2,3,4\n")
    aliases = read_aliases(write_file("# BAX, p53\nBAX,ENSG00000000001,NA\nTP53,p53,NA\n", "aliases.csv"))
    table = bnsim.read_expression(path, ["H2-Aa", "SEPT2", "BAX", "tp53"], aliases)
    assert table.loc["s1"].to_dict() == {"H2-Aa": 1, "SEPT2": 2, "BAX": 3, "tp53": 4}
    assert "na" not in aliases
    with pytest.raises(ModelError, match=r"table.txt: 'H2.Aa' is ambiguous"):
        bnsim.read_expression(path, ["H2-Aa", "H2/Aa"])


@given(
    values=st.lists(st.lists(st.floats(-1e6, 1e6), min_size=3, max_size=3), min_size=2, max_size=4),
    separator=st.sampled_from(",;\t"),
    title=st.sampled_from(["", "Title\n", "# comment\n", "A wide title|with|four|cells\n"]),
    is_transposed=st.booleans(),
)
def test_saved_frames_are_read_back(write_file, values, separator, title, is_transposed):
    frame = pd.DataFrame(values, columns=["BAX", "IDS", "SET"]).add_prefix("#s", axis=0)
    text = (frame.T if is_transposed else frame).to_csv(sep=separator, float_format="%.17e")
    table = bnsim.read_expression(write_file(title.replace("|", separator) + text), frame.columns)
    pd.testing.assert_frame_equal(table, frame, check_names=False, check_exact=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("y.csv", "Labels of, our study, 2024\nsample,status\ns1,MUT\ns2,MUT\ns3,WT\n"),
        ("y.csv", "Study,Lab,Date\nsample,age,Class\ns1,1,MUT\ns2,2,MUT\ns3,3,WT\n"),
        ("y.csv", "#sample,age,label\ns1,1,MUT\n# checked, twice\ns2,2,MUT\ns3,3,WT\n"),
        ("y.csv", ",sample,status\n0,s1,MUT\n1,s2,MUT\n2,s3,WT\n"),
        ("y.txt", '"sample" "status"\n"1" "s1" "MUT"\n"2" "s2" "MUT"\n"3" "s3" "WT"\n'),
        ("y.txt", '"status"\n"s1" "MUT"\n"s2" "MUT"\n"s3" "WT"\n'),
        ("y.cls", "3 2 1\n# MUT WT\n0 0 1\n"),
        ("y.CLS", "3\t2\t1\n#WT\tMUT\nMUT\tMUT\tWT\n"),
        ("y.cls", "3 2 1\n# MUT WT\nb b a\n"),
    ],
)
def test_label_layouts(write_file, name, text):
    assert read_labels(write_file(text, name), SAMPLES).tolist() == ["MUT", "MUT", "WT"]


def test_labels_of_hash_names_and_barcodes(write_file):
    assert read_labels(write_file("#1,a\n#2,b\n"), ["#2", "#1"]).tolist() == ["b", "a"]
    aliquots = ["TCGA-ZZ-0001-01A-11R-0000-07", "TCGA-ZZ-0000-01A-11R-0000-07", "TCGA-ZZ-0001-01B"]
    labels = read_labels(write_file("TCGA-ZZ-0000,WT\nTCGA-ZZ-0001,MUT\n"), aliquots)
    assert labels.to_dict() == dict(zip(aliquots, ["MUT", "WT", "MUT"], strict=True))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3 2 1\n# MUT WT\n1 0 0\n", "line 3: the labels first appear in the order 1, 0"),
        ("2 2 1\n# MUT WT\n0 1\n", "line 3: there are 2 labels.*has 3 samples"),
        ("3 2 1\n# MUT WT\n0 1 2\n", "line 3: the labels 0, 1, 2 do not correspond"),
        ("3 2 1\n# MUT\n0 0 1\n", "line 2: expected 2 class names, got 1"),
        ("#numeric\n#dose\n1 2 3\n", "line 1: .*categorical"),
    ],
)
def test_ambiguous_cls_files_are_rejected(write_file, text, message):
    with pytest.raises(ModelError, match=message):
        read_labels(write_file(text, "y.cls"), SAMPLES)


@pytest.mark.filterwarnings("ignore:.*left out")
@pytest.mark.parametrize(
    ("text", "series"),
    [
        ("time,rep,a\n0,1,.1\n0,2,.3\n1,1,.2\n1,2,.4\n", ["REP"]),
        ("time,rep,a\n0,1,.1\n1,1,.2\n0,2,.3\n1,2,.4\n", None),
        (",time,a\n0,0,.1\n1,1,.2\n2,0,.3\n3,1,.4\n", None),
        ("#time,a\nh,units\n0,.1\n1,.2\n# second, run\n0,.3\n1,.4\n", None),
        ("Course,2024\nTime,a\n0,.1\n1,.2\n0,.3\n1,.4\n", None),
    ],
)
def test_series_layouts(write_file, text, series):
    parts = read_series(write_file(text), series=series)
    assert [part.to_dict("list") for part in parts] == [{"a": [0.1, 0.2]}, {"a": [0.3, 0.4]}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,rep,a\n0,1,.1\n0,2,.3\n1,1,.2\n1,2,.4\n", r"line 3: this time is repeated.*--series"),
        ("time,a,b\n0,1,NA\n1,2,NA\n", "line 2: the value of b is missing"),
    ],
)
def test_ambiguous_series_are_rejected(write_file, text, message):
    with pytest.raises(ModelError, match=message):
        read_series(write_file(text))
