import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bnsim
from bnsim import Network
from bnsim.dynamics.states import StateIndex
from tests import networks, reference

network_builders = st.sampled_from(
    [networks.build_boolean_network, networks.build_probabilistic_network, networks.build_pathway_network]
)


@pytest.mark.parametrize("update", ["synchronous", "asynchronous"])
@given(
    build_network=network_builders,
    size=st.integers(2, 7),
    seed=st.integers(0, 10**6),
    initial_value=st.sampled_from([0.5, 0.1, 1]),
)
def test_attractors_are_the_recurrent_classes(update, build_network, size, seed, initial_value):
    network, initial = build_network(size, seed, 1), {"x1": initial_value}
    matrix = reference.build_transition_matrix(network, update, 0)
    limit = reference.compute_limit(matrix, reference.build_initial_distribution(network, initial))
    expected = {tuple(members): limit[members].sum() for members in reference.find_recurrent_classes(matrix)}
    attractors = bnsim.attractors(network, update, initial=initial)
    assert {
        tuple(sorted(StateIndex(network.nodes).encode(attractor.states().to_numpy()))): attractor.probability
        for attractor in attractors
    } == pytest.approx(expected, abs=1e-10)
    for attractor in attractors:
        states = attractor.states()
        assert attractor.pattern == {
            node: "*" if values.nunique() > 1 else values[0] for node, values in states.items()
        }


@given(size=st.integers(1, 8), seed=st.integers(0, 10**6))
def test_cycles_are_in_order_and_basins_are_counted(size, seed):
    network = networks.build_boolean_network(size, seed)
    successors = reference.build_transition_matrix(network, "synchronous", 0).argmax(axis=1)
    final_states = np.arange(1 << size)
    for _ in range(1 << size):
        final_states = successors[final_states]
    for attractor in bnsim.attractors(network):
        cycle = StateIndex(network.nodes).encode(attractor.states().to_numpy())
        np.testing.assert_array_equal(successors[cycle], np.roll(cycle, -1))
        assert attractor.basin == np.isin(final_states, cycle).sum()
        assert attractor.kind == ("cycle" if len(cycle) > 1 else "fixed point")


@given(build_network=network_builders, size=st.integers(2, 7), seed=st.integers(0, 10**6))
def test_the_symbolic_method_matches_the_exact_one(build_network, size, seed):
    network = build_network(size, seed).fix({"x0": 1} if seed % 2 else {})
    exact, symbolic = (
        sorted(
            str((attractor.kind, attractor.size, attractor.pattern))
            for attractor in bnsim.attractors(network, "asynchronous", method)
        )
        for method in ("exact", "symbolic")
    )
    assert exact == symbolic


def test_a_large_network_falls_back_on_the_symbolic_method():
    ring = Network.from_rules({f"x{i}": f"x{(i + 1) % 60}" for i in range(60)})
    attractors = bnsim.attractors(ring, "asynchronous")
    assert attractors.method == "symbolic"
    assert sorted(attractors.to_frame().x7) == [0, 1]
    with pytest.raises(bnsim.TooLargeError, match="asynchronous"):
        bnsim.attractors(ring)


@given(
    seed=st.integers(0, 10**6),
    initial=st.dictionaries(st.sampled_from([f"x{i}" for i in range(6)]), st.sampled_from([0, 1, 0.3])),
)
def test_symbolic_attractors_are_those_reachable_from_the_initial_distribution(seed, initial):
    network = networks.build_boolean_network(6, seed, inputs=2)
    exact, symbolic = (
        bnsim.attractors(network, "asynchronous", method, initial=initial) for method in ("exact", "symbolic")
    )
    expected = sorted(str(attractor.pattern) for attractor in exact if attractor.probability)
    assert sorted(str(attractor.pattern) for attractor in symbolic) == expected
