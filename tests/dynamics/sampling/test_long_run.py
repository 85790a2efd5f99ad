import tracemalloc

import numpy as np
import pytest

import bnsim
from bnsim import Network, Restart
from tests import networks

UPDATES = ("synchronous", "asynchronous", "jump")


def compute_z_scores(network, perturbation, update, seed, **options):
    sampled = bnsim.steady_state(
        network, perturbation, update, "sampled", tolerance=0.01, random_state=seed, **options
    )
    exact = bnsim.steady_state(network, perturbation, update, "exact", **options)
    assert sampled.method == "sampled"
    assert sampled.standard_errors().max() <= 0.01
    return ((sampled.marginals() - exact.marginals()) / sampled.standard_errors()).abs()


@pytest.mark.parametrize(
    ("update", "perturbation"),
    [(update, perturbation) for update in UPDATES for perturbation in (0, 1e-2, Restart(1e-2))]
    + [(update, 1e-5) for update in UPDATES[:2]],  # The jump chain cannot skip idle time in an oscillation.
    ids=str,
)
def test_standard_errors_cover_the_exact_marginals(update, perturbation):
    cases = [networks.build_boolean_network(8, seed, inputs=2) for seed in range(12)]
    cases += [networks.build_pathway_network(6, seed, inputs=1) for seed in (1, 3, 5)]
    scores = np.concatenate(
        [compute_z_scores(case, perturbation, update, seed) for seed, case in enumerate(cases)]
    )
    assert (scores < 2).mean() > 0.88
    assert scores.max() < 4.5


@pytest.mark.parametrize("update", UPDATES[:2])
def test_metastable_basins_raise_convergence_error(update):
    with pytest.raises(bnsim.ConvergenceError, match=r"did not mix.*a[0-9]"):
        bnsim.steady_state(networks.HARD_NETWORKS["asymmetric switch"], 1e-5, update, "sampled", effort=0.003)


def test_queries_of_a_sampled_distribution_match_the_exact_one():
    network = bnsim.load("p53")
    exact, sampled = (
        bnsim.steady_state(network, 0.02, method=method, random_state=0) for method in ("exact", "sampled")
    )
    for query in (
        lambda distribution: distribution.marginal(["Mdm2", "ATM"]).probabilities,
        lambda distribution: distribution.probability("p53 & !Mdm2"),
        lambda distribution: distribution.given("DSB").marginals(),
        lambda distribution: distribution.top(1),
    ):
        np.testing.assert_allclose(query(sampled), query(exact), atol=0.008)
    assert 0 < sampled.standard_error("p53 & !Mdm2") < 0.002


@pytest.mark.parametrize("update", UPDATES)
def test_results_do_not_depend_on_the_thread_count(update):
    network = networks.build_boolean_network(40, 3)
    for solve in (
        lambda **options: bnsim.steady_state(network, 0.02, update, tolerance=0.01, **options),
        lambda **options: bnsim.simulate(network, 10, 5000, update, **options),
    ):
        serial, parallel = (solve(random_state=7, n_jobs=n_jobs).marginals() for n_jobs in (1, 3))
        assert serial.equals(parallel)


@pytest.mark.parametrize("update", UPDATES[:2])
def test_a_rule_with_thirty_regulators(update):
    inputs = [f"a{i}" for i in range(30)]
    network = Network.from_rules({"x": " | ".join(inputs)})
    time_course = bnsim.simulate(
        network, 20, 20_000, update, initial=dict.fromkeys(inputs, 0.02), random_state=0
    )
    assert time_course.marginals().x.iloc[-1] == pytest.approx(1 - 0.98**30, abs=0.015)


def test_peak_memory_does_not_grow_with_the_trajectory_count():
    def measure_peak_memory(trajectory_count):
        tracemalloc.start()
        bnsim.simulate(bnsim.load("p53"), 5, trajectory_count, method="sampled", n_jobs=1)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    measure_peak_memory(10)
    assert measure_peak_memory(10_000_000) < 2 * measure_peak_memory(1_000_000)
