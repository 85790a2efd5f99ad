import numpy as np
import pandas as pd
import pytest

from bnsim import ModelError
from bnsim.formats.signature import read_signature

LABELS = ["MUT", "WT"]
EXPECTED = {"TP53": 3.0, "MDM2": -1.5}


@pytest.fixture
def parse_signature(tmp_path):
    def parse_text(text, labels=LABELS, genes=()):
        (path := tmp_path / "signature.txt").write_text(text, encoding="utf-8")
        return read_signature(path, labels, genes)

    return parse_text


@pytest.mark.parametrize(
    "text",
    [
        "gene,effect\nTP53,3\nMDM2,-1.5\nBAX,NA\n",
        "effect;gene\n3;TP53\n-1,5;MDM2\n",
        ",0\nTP53,3\nMDM2,-1.5\n",
        ",gene,effect\n0,TP53,3\n1,MDM2,-1.5\n",
        # GSEA's ranked lists.
        "TP53\t3\nMDM2\t-1.5\n",
        "# mutant, wild type\nBAX\tNA\nTP53\t3\nMDM2\t-1.5\n",
        "#gene\tscore\nTP53\t3\nMDM2\t-1.5\n",
        "Ranked genes, cohort 2\n\nTP53,3\nMDM2,-1.5\n",
        # DESeq2: the Wald test, and the likelihood-ratio test.
        '"","baseMean","log2FoldChange","lfcSE","stat","pvalue","padj"\n'
        '"TP53",90.5,1.2,0.4,3,0.01,0.02\n"MDM2",8.5,-0.3,0.2,-1.5,0.1,NA\n"BAX",0,NA,NA,NA,NA,NA\n',
        ",baseMean,log2FoldChange,stat,padj\nTP53,90.5,3,9.1,0.01\nMDM2,8.5,-1.5,12.2,0.001\n",
        # limma, edgeR, scanpy and Seurat.
        "logFC\tAveExpr\tt\tP.Value\tB\nTP53\t1.2\t7.5\t3\t0.01\t2.2\nMDM2\t-0.3\t6.5\t-1.5\t0.1\t-4.1\n",
        ",logFC,logCPM,F,PValue,FDR\nTP53,3,5.5,20.1,0.01,0.02\nMDM2,-1.5,4.5,9.1,0.1,0.1\n",
        ",names,scores,logfoldchanges,pvals\n0,TP53,3,1.2,0.01\n1,MDM2,-1.5,-0.3,0.1\n",
        ",p_val,avg_log2FC,pct.1,pct.2,p_val_adj\nTP53,0,3,0.9,0.2,0\nMDM2,0.01,-1.5,0.1,0.5,1\n",
        "ensembl,entrez,logFC,symbol\nENSG01,7157,3,TP53\nENSG02,4193,-1.5,MDM2\nENSG03,12,0.5,NA\n",
    ],
)
def test_the_effect_size_column_is_selected(parse_signature, text):
    assert parse_signature(text).to_dict() == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        "gene,wt,logFC,mut\nTP53,-3,9.5,3\nMDM2,,9.5,-1.5\n",
        ",p_val,avg_log2FC,cluster,gene\nTP53,0,3,MUT,TP53\nMDM2,0,-1.5,MUT,MDM2\nTP53.1,0,-3,WT,TP53\n",
        "group,names,scores,pvals\nMUT,TP53,3,0.1\nMUT,MDM2,-1.5,0.1\nWT,TP53,-3,0.1\n",
    ],
)
def test_effect_sizes_by_class_are_a_frame(parse_signature, text):
    expected = pd.DataFrame({"MUT": [3, -1.5], "WT": [-3, np.nan]}, pd.Index(["TP53", "MDM2"], name="gene"))
    pd.testing.assert_frame_equal(parse_signature(text), expected)


def test_numeric_labels_head_columns(parse_signature):
    frame = parse_signature("gene,1,0\nTP53,3,0.5\nMDM2,-1.5,2\n", [0, 1])
    assert frame.to_dict() == {0: {"TP53": 0.5, "MDM2": 2}, 1: EXPECTED}


def test_limma_statistics_are_not_class_columns(parse_signature):
    text = ",logFC,t,B\nTP53,1.2,3,2.2\nMDM2,-0.3,-1.5,-4.1\n"
    assert parse_signature(text, ["B", "T"]).to_dict() == EXPECTED


def test_genes_select_the_column_of_names(parse_signature):
    text = ",logFC,symbol\n7157,3,TP53\n4193,-1.5,MDM2\n"
    assert parse_signature(text, genes=["7157"]).to_dict() == {"7157": 3, "4193": -1.5}


def test_repeated_genes_are_averaged(parse_signature):
    with pytest.warns(UserWarning, match="averaged: TP53$"):
        assert parse_signature("TP53,2\nMDM2,-1.5\nTP53,4\n").to_dict() == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gene,a,b\nTP53,1.5,2\n", "found 'a', 'b'"),
        ("gene,padj\nTP53,0.01\n", "found 'padj'"),
        ("gene,logFC,logFC\nTP53,1.5,2\n", "found 'logFC', 'logFC'"),
        ("gene,MUT,MUT\nTP53,1.5,2\n", "more than one column is named 'MUT'"),
        ("logFC,t\n1.5,2.5\n", "no column names the genes"),
        ("gene,logFC\nTP53,1.5\nBAX,2\nMDM2,high\n", "line 4: 'high' is not a number"),
        ("cluster,gene,avg_log2FC\n0,TP53,1.5\n1,TP53,-2\n", "values 0, 1; expected the classes MUT, WT"),
        ("TP53,Inf\nBAX,2\n", "line 1: 'Inf' is not a number"),
        ("TP53,over 3\nBAX,2\n", "line 1: 'over 3' is not a number"),
        ("", "expected a header"),
    ],
)
def test_invalid_signatures_are_refused(parse_signature, text, message):
    with pytest.raises(ModelError, match=f"signature.txt.*{message}"):
        parse_signature(text)
