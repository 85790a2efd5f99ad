import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import bnsim
from bnsim.sparse import RegulatorDiscovery
from bnsim.sparse.regulators import estimate_noise_variances
from tests.sparse.test_regression import enumerate_posterior


def simulate_series(gene_count, time_count, seed):
    """Simulate a series in which gene 0 activates the odd genes and represses the even ones."""
    generator = np.random.default_rng(seed)
    values = generator.normal(size=(time_count, gene_count))
    values[1:, 1:] = 0.7 * values[1:, 1:] - np.outer(values[:-1, 0], (-1.0) ** np.arange(1, gene_count))
    return pd.DataFrame(values, columns=[f"g{k}" for k in range(gene_count)])


def test_regulator_probabilities_match_enumeration():
    table, priors = simulate_series(4, 12, 0), np.array([0.05, 0.6])
    model = RegulatorDiscovery(0.3, tuple(priors), 0.5, self_term=False).fit(table)
    predictors, responses = (
        ((part - part.mean()) / table.std(ddof=0)).to_numpy() for part in (table[:-1], table[1:])
    )
    states, noise_variances = (
        np.array(list(itertools.product((0, 1), repeat=4))),
        estimate_noise_variances(predictors, responses),
    )
    log_joints = [
        np.log(np.where(state, 0.3, 0.7)).sum()
        + sum(
            enumerate_posterior(
                predictors,
                responses[:, gene],
                noise_variances[gene],
                priors[state] * (np.arange(4) != gene),
                0.5,
            )[2]
            for gene in range(4)
        )
        for state in states
    ]
    np.testing.assert_allclose(
        model.regulators_.sort_values("gene").probability, softmax(log_joints) @ states, atol=0.035
    )


def test_multiple_series_recover_the_regulator_and_edge_signs():
    series_list = [simulate_series(20, 15, seed) for seed in range(3)]
    model = RegulatorDiscovery().fit(series_list)
    assert model.regulators_.gene[0] == "g0"
    assert [model.graph()["g0"][f"g{k}"]["sign"] for k in range(1, 7)] == [1, -1] * 3
    assert "g0" in bnsim.Network.from_graph(model.graph()).rules["g1"].regulators
    reordered = RegulatorDiscovery().fit(pd.concat(series_list[::-1]), series=np.repeat(["a", "b", "c"], 15))
    np.testing.assert_allclose(reordered.coef_, model.coef_, atol=1e-6)


@pytest.mark.parametrize("has_series_column", [True, False])
def test_regulators_command_writes_edges_and_rejects_unequal_spacing(run_cli, has_series_column):
    table = pd.concat(
        [simulate_series(8, 15, seed).assign(Time=10 * np.arange(15), replicate=seed) for seed in range(2)]
    )
    table = table.iloc[::-1] if has_series_column else table.drop(columns="replicate")
    table.to_csv("t.csv", index=False)
    status, out, _ = run_cli("regulators", "t.csv", "--edges", "e.csv")
    assert (status, out.split()[0], bnsim.read_graph("e.csv")["g0"]["g2"]["sign"]) == (0, "2", -1)
    table.query("Time != 30").to_csv("t.csv", index=False)
    assert "must be equally spaced" in run_cli("regulators", "t.csv")[2]
