import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from bnsim import ModelError, TooLargeError, read_expression
from bnsim.formats.expression_table import open_expression
from bnsim.formats.labels import read_labels

anndata = pytest.importorskip("anndata")
h5py = pytest.importorskip("h5py")

pytestmark = pytest.mark.filterwarnings("ignore:.*names are not unique")

SAMPLES = ["s1", "s2", "s3"]
GENES = ["TP53", "CDKN1A", "BAX"]
VALUES = np.array([[1, 0, 3], [0, 5, 6], [7, 8, 0]])


@pytest.fixture
def write_h5ad(tmp_path):
    def write_elements(X=VALUES, samples=SAMPLES, genes=GENES, obs=None, var=None, layers=None):
        obs, var = pd.DataFrame(obs, samples), pd.DataFrame(var, genes)
        anndata.AnnData(X, obs, var, layers=layers).write_h5ad(path := tmp_path / "data.h5ad")
        return path

    return write_elements


@pytest.mark.parametrize("convert_matrix", [np.int32, np.float32, sparse.csr_matrix, sparse.csc_array])
def test_dense_and_sparse_matrices_are_read(write_h5ad, convert_matrix):
    path = write_h5ad(convert_matrix(VALUES))
    expected = pd.DataFrame(VALUES, pd.Index(SAMPLES, name="sample"), GENES, float)
    pd.testing.assert_frame_equal(read_expression(path), expected)
    file = open_expression(path, ["bax", "p21", "MYC"], {"p21": "CDKN1A"})
    assert file.absent_genes == ["MYC"]
    assert file.parse_genes().to_dict("list") == {"bax": [3, 6, 0], "p21": [0, 5, 8]}
    assert file.parse_profiles().sum(axis=1).tolist() == [4, 11, 15]


def test_gene_names_come_from_the_best_matching_var_column(write_h5ad):
    var = {"feature_type": ["rna"] * 3, "feature_name": ["TP53", None, "TP53"], "entrez_id": [1, 2, 3]}
    path = write_h5ad(genes=["ENSG1", "ENSG2", "ENSG3"], var=var)
    with pytest.warns(UserWarning, match="averaged: TP53$"):
        frame = open_expression(path, ["TP53"], None).parse_genes(include_unrequested=True)
    assert frame.to_dict("list") == {"TP53": [2, 3, 3.5], "ENSG2": [0, 5, 8]}
    assert read_expression(path, ["ENSG3"])["ENSG3"].tolist() == [3, 6, 0]
    assert read_expression(path, ["2"])["2"].tolist() == [0, 5, 8]


def test_all_genes_may_be_absent_only_with_labels(write_h5ad):
    path = write_h5ad(sparse.csr_matrix(VALUES))
    file = open_expression(path, ["MYC"], None, path)
    assert (file.absent_genes, file.parse_genes().shape) == (["MYC"], (3, 0))
    with pytest.raises(ModelError, match="any of the genes MYC"):
        open_expression(path, ["MYC"], None)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pd.Categorical(["MUT", None, "WT"]), ["MUT", "WT"]),
        (["MUT", "unknown", "none"], ["MUT", "none"]),
        ([1, np.nan, 0], ["1", "0"]),
        (pd.array([True, None, False]), ["True", "False"]),
    ],
)
def test_labels_are_read_from_obs(write_h5ad, values, expected):
    path = write_h5ad(obs={"age": [50, 60, 70], "status": values})
    with pytest.warns(UserWarning, match="have no label, and are left out: s2"):
        labels = read_labels(path, SAMPLES, "Status")
    assert labels.to_dict() == dict(zip(["s1", "s3"], expected, strict=True))
    with pytest.raises(ModelError, match=r"--label-column\): age, status"):
        read_labels(path, SAMPLES)


def test_obs_names_orient_a_table(write_h5ad, tmp_path):
    pd.DataFrame(VALUES, SAMPLES, GENES).to_csv(path := tmp_path / "x.csv")
    frame = open_expression(path, None, None, write_h5ad()).parse_genes(include_unrequested=True)
    assert frame.index.tolist() == SAMPLES


@pytest.mark.parametrize(
    ("elements", "message"),
    [
        ({"X": None, "layers": {"counts": VALUES}}, "no matrix X; .*: counts"),
        ({"samples": ["s1", "s2", "s1"]}, "more than one sample is named 's1'"),
        ({"X": np.where(VALUES == 6, -np.inf, 1)}, "X is -inf for BAX in s2"),
        ({"X": VALUES[:0], "samples": pd.Index([], dtype=str)}, "X is empty"),
    ],
)
def test_invalid_elements_are_refused(write_h5ad, elements, message):
    with pytest.raises(ModelError, match=f"data.h5ad: .*{message}"):
        read_expression(write_h5ad(**elements))


def test_damaged_files_are_refused(write_h5ad):
    path = write_h5ad(sparse.csr_matrix(VALUES))
    with h5py.File(path, "r+") as file:
        file["X/indices"][0] = 3
    content = path.read_bytes()
    for damaged_content in (content, content[:2000], b"gene,s1\nTP53,1\n", b""):
        path.write_bytes(damaged_content)
        with pytest.raises(ModelError, match=r"data\.h5ad: the file is damaged"):
            read_expression(path)
    h5py.File(path, "w").close()
    with pytest.raises(ModelError, match="no data frame 'obs'"):
        read_expression(path)


def test_memory_is_checked_before_densifying(write_h5ad, monkeypatch):
    names = [f"G{index}" for index in range(5000)]
    path = write_h5ad(sparse.eye_array(5000, format="csr"), names, names)
    monkeypatch.setattr("bnsim.utils.validation.measure_available_memory", lambda: 1 << 20)
    assert read_expression(path, ["G7"])["G7"].idxmax() == "G7"
    with pytest.raises(TooLargeError, match="5,000 samples by 5,000 genes"):
        read_expression(path)


def test_a_missing_library_names_the_extra(write_h5ad):
    script = "import sys; sys.modules['anndata'] = None; import bnsim; bnsim.read_expression(sys.argv[1])"
    process = subprocess.run([sys.executable, "-c", script, write_h5ad()], capture_output=True, text=True)
    assert process.stderr.endswith("install bnsim with its 'h5ad' extra\n")
