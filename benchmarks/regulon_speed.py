"""RegulonClassifier on 20 samples of raw counts of 19,745 genes, with all of CollecTRI"""

import subprocess
import sys
import tempfile
from pathlib import Path

import bnsim
from benchmarks.cohorts import draw_split, read_label_column
from benchmarks.harness import measure_time


def run_benchmark(input_directory):
    knowledge_path = (input_directory / "cohorts/collectri.tsv.gz").resolve()
    labels = read_label_column(input_directory / "cohorts/tcga_brca_counts_labels.tsv", "er")
    y = labels.iloc[draw_split((labels == "Positive").to_numpy(), 20, 0)[0]]
    X = bnsim.read_expression(input_directory / "cohorts/tcga_brca_raw_counts.tsv.gz").loc[y.index]
    model = bnsim.RegulonClassifier(bnsim.read_graph(knowledge_path), {"Negative": {"ESR1": 0}})
    command = [sys.executable, "-m", "bnsim", "fit", "x.csv", "y.csv"]
    command += ["--knowledge", knowledge_path, "--class", "Negative:ESR1=0"]
    with tempfile.TemporaryDirectory() as directory:
        X.T.to_csv(Path(directory, "x.csv"))
        y.to_csv(Path(directory, "y.csv"))
        yield {
            "fit, s": measure_time(model.fit, X, y)[0],
            "bnsim fit, s": measure_time(
                subprocess.run, command, cwd=directory, capture_output=True, check=True
            )[0],
            "file, MB": Path(directory, "classifier.json").stat().st_size / 1e6,
        }
