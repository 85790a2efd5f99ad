import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bnsim
from bnsim import Network, Restart
from tests import networks, reference

UPDATES = ("synchronous", "asynchronous", "jump")
NETWORK_BUILDERS = (
    networks.build_boolean_network,
    networks.build_probabilistic_network,
    networks.build_pathway_network,
)


def assert_exact(network, perturbation, update, initial=None):
    probabilities = bnsim.steady_state(network, perturbation, update, "exact", initial=initial).probabilities
    expected = reference.compute_steady_state(network, perturbation, update, initial)
    assert np.abs(probabilities - expected).sum() < 1e-10
    np.testing.assert_allclose(probabilities, expected, rtol=1e-6, atol=1e-250)


@pytest.mark.parametrize("update", UPDATES[:2])
@pytest.mark.parametrize("p", [0.5, 1e-2, 1e-5, 1e-9])
@pytest.mark.parametrize("name", networks.HARD_NETWORKS)
def test_deep_basins_and_many_attractors_are_accurate_in_every_state(name, p, update):
    assert_exact(networks.HARD_NETWORKS[name], p, update)


@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.parametrize("build_network", NETWORK_BUILDERS)
@settings(max_examples=60)
@given(
    size=st.integers(1, 7),
    seed=st.integers(0, 10**6),
    inputs=st.integers(0, 2),
    perturbation=st.sampled_from([0, 0.5, 0.05, 1e-3, 1e-7, 1e-9, Restart(0.8), Restart(1e-7)]),
)
def test_random_networks_match_dense_elimination(build_network, update, size, seed, inputs, perturbation):
    assert_exact(build_network(size, seed, min(inputs, size - 1)), perturbation, update)


@pytest.mark.parametrize("update", UPDATES)
@given(
    build_network=st.sampled_from(NETWORK_BUILDERS),
    seed=st.integers(0, 10**6),
    initial=st.dictionaries(st.sampled_from([f"x{i}" for i in range(5)]), st.sampled_from([0, 1, 0.3])),
    fixed=st.dictionaries(st.sampled_from(["x1", "x4"]), st.integers(0, 1)),
)
def test_the_limit_follows_the_initial_distribution(build_network, update, seed, initial, fixed):
    assert_exact(build_network(5, seed, 1).fix(fixed), 0, update, initial)


@pytest.mark.parametrize("update", UPDATES)
@given(
    build_network=st.sampled_from(NETWORK_BUILDERS),
    seed=st.integers(0, 10**6),
    nodes=st.lists(st.sampled_from([f"x{i}" for i in range(7)]), min_size=1, max_size=3, unique=True),
    perturbation=st.sampled_from([0, 0.1, 1e-4, Restart(0.1)]),
)
def test_an_upstream_subnetwork_gives_the_marginal_of_the_full_distribution(
    build_network, update, seed, nodes, perturbation
):
    network = build_network(7, seed, 1)
    full_distribution = bnsim.Distribution(
        reference.compute_steady_state(network, perturbation, update), network.nodes
    )
    marginal = bnsim.steady_state(network, perturbation, update, nodes=nodes)
    np.testing.assert_allclose(
        marginal.probabilities, full_distribution.marginal(nodes).probabilities, atol=1e-10
    )


def test_a_small_upstream_subnetwork_of_a_large_network_is_exact():
    network = Network.from_rules({"x0": "1"} | {f"x{i}": f"x{i - 1}" for i in range(1, 2000)})
    steady = bnsim.steady_state(network, 0.01, "asynchronous", nodes="x0")
    assert steady.method == "exact"
    assert steady.probability("x0") == pytest.approx(1.01 / 1.02)


@pytest.mark.parametrize("p", [0, 1e-3])
def test_independent_asynchronous_parts_multiply(p):
    """Twenty nodes reach the vectorised and threaded paths."""
    parts = [networks.build_boolean_network(5, seed) for seed in (2, 3, 8, 11)]
    rules = {
        f"{name}{node}": str(rule).replace("x", f"{name}x")
        for name, part in zip("abcd", parts, strict=True)
        for node, rule in part.rules.items()
    }
    expected = np.ones(1)
    for part in parts:
        expected = np.kron(expected, reference.compute_steady_state(part, p, "asynchronous"))
    probabilities = bnsim.steady_state(Network.from_rules(rules), p, "asynchronous").probabilities
    assert np.abs(probabilities - expected).sum() < 1e-9


def test_a_large_synchronous_distribution_is_stationary_on_any_number_of_threads():
    network, p = networks.build_boolean_network(20, seed=1, inputs=2), 0.01
    probabilities, threaded_probabilities = (
        bnsim.steady_state(network, p, n_jobs=jobs).probabilities for jobs in (1, 3)
    )
    np.testing.assert_array_equal(probabilities, threaded_probabilities)
    states = np.arange(len(probabilities))
    values = {node: (states >> 19 - i & 1).astype(bool) for i, node in enumerate(network.nodes)}
    successors = sum(
        reference.evaluate_expression(rule.expression, values) * (1 << 19 - i)
        for i, rule in enumerate(network.rules.values())
    )
    flipped = probabilities
    for bit in range(20):
        flipped = (1 - p) * flipped + p * flipped[states ^ 1 << bit]
    stepped = flipped + (1 - p) ** 20 * (
        np.bincount(successors, probabilities, len(probabilities)) - probabilities
    )
    np.testing.assert_allclose(stepped, probabilities, rtol=1e-7)


def test_many_random_nodes_need_no_matrix():
    size = 13
    rules = {f"x{i}": [(f"x{(i + 1) % size}", 0.7), (f"!x{(i + 1) % size}", 0.3)] for i in range(size)}
    bnsim.steady_state(Network.from_rules({"a": [("a", 0.7), ("!a", 0.3)]}), 0, method="exact")
    tracemalloc.start()
    probabilities = bnsim.steady_state(Network.from_rules(rules), 0, method="exact").probabilities
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(probabilities, 0.5**size, rtol=1e-8)
    assert peak < 4**size


@pytest.mark.parametrize(
    ("theta", "probabilities"), [(0, [1 / 4] * 4), (0.5, [2 / 9, 4 / 9, 1 / 9, 2 / 9]), (1, [0, 1, 0, 0])]
)
def test_the_three_distributions_of_appendix_b(theta, probabilities):
    network = bnsim.load("two_genes").with_parameters([theta])
    np.testing.assert_allclose(bnsim.steady_state(network, 0).probabilities, probabilities, atol=1e-14)


@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.parametrize("p", [0, 0.1])
def test_a_network_with_every_node_fixed_has_one_state(update, p):
    steady = bnsim.steady_state(Network.from_rules({"A": "!A"}).fix({"A": 1}), p, update)
    assert steady.marginals().to_dict() == {"A": 1}


def test_a_solve_that_exceeds_memory_is_rejected_with_its_size():
    with pytest.raises(bnsim.TooLargeError, match=r"40 free nodes needs [\d,.]+ GiB"):
        bnsim.steady_state(networks.build_boolean_network(40, 0), method="exact")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"perturbation": 1.5}, "probability from 0 to 1"),
        ({"perturbation": float("nan")}, "probability from 0 to 1"),
        ({"update": "async"}, "did you mean 'asynchronous'"),
        ({"nodes": ["P53"]}, "did you mean 'p53'"),
        ({"initial": {"ATM": 2}}, "initial value of ATM"),
        ({"method": "fast"}, "unknown method"),
    ],
)
def test_invalid_arguments_are_named(options, message):
    with pytest.raises(bnsim.ModelError, match=message):
        bnsim.steady_state(bnsim.load("p53"), **options)


def test_solves_can_run_on_several_threads_at_once():
    cases = [(networks.build_pathway_network(7, seed), update) for seed in range(6) for update in UPDATES]

    def solve_case(case):
        return bnsim.steady_state(case[0], 0.01, case[1]).probabilities

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(solve_case, cases)), list(map(solve_case, cases)))
