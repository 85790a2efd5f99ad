import pandas as pd
import pytest

from bnsim.reproductions import zipf


def test_reproduce_writes_every_table_and_figure(run_cli, tmp_path, monkeypatch):
    monkeypatch.setattr(zipf, "SAMPLE_SIZES", (10,))
    assert run_cli("reproduce", "zipf", "--out", ".", "--repeats", 25)[0] == 0
    assert len(list(tmp_path.glob("figure_2_[1-7].png"))) == 7
    expected = [0.3442, 0.2261, 0.3268, 0.1903, 0.3630, 0.2335, 0.3440, 0.1961]
    assert pd.read_csv("table_2_2.csv").bayes_error.tolist() == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(
    ("n", "epsilon", "expected"), [(23, 0.1, 0.0433), (32, 0.55, 0.0304), (50, 1.0, 0.0181)]
)
def test_sure_regularization_matches_table_2_1(n, epsilon, expected):
    assert zipf.estimate_mean_sure_regularization(16, n, epsilon, 5000, seed=0) / n == pytest.approx(
        expected, abs=6e-4
    )
