import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm

import bnsim
from bnsim import Network, Restart
from bnsim.dynamics.exact.time_course import ExactTimeCourse
from tests import networks, reference

UPDATES = ("synchronous", "asynchronous", "jump")
NETWORK_BUILDERS = (
    networks.build_boolean_network,
    networks.build_probabilistic_network,
    networks.build_pathway_network,
)
INITIAL = {"x0": 0.8, "x2": 0}
TIMES = [0, 3, 6, 7]
STIFF_NODES = """
node F { rate_up = 1e4; rate_down = 1e4; }
node S { rate_up = F ? 2e-6 : 0; rate_down = 3e-6; }
"""
STIFF_CONFIG = "max_time = 1e6; time_tick = 1e5; S.istate = 0;"


def compute_expected_course(network, update, perturbation):
    matrix = reference.build_transition_matrix(network, update, perturbation)
    step = expm(matrix - np.diag(matrix.sum(axis=1))) if update == "asynchronous" else matrix
    states = pd.DataFrame(reference.list_states(network))
    states["x1 & !x3"] = states.x1 & (1 - states.x3)
    initial = reference.build_initial_distribution(network, INITIAL)
    rows = [initial @ np.linalg.matrix_power(step, time) @ states for time in TIMES]
    return pd.DataFrame(rows, TIMES, states.columns)


def simulate_course(network, update, perturbation, **options):
    options |= {"initial": INITIAL, "readouts": "x1 & !x3", "interval": 3, "random_state": 0}
    return bnsim.simulate(network, 7, 40_000, update, perturbation, **options)


@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.parametrize("perturbation", [0, 0.05, Restart(0.2)], ids=str)
@pytest.mark.parametrize("build_network", NETWORK_BUILDERS)
def test_sampled_courses_match_matrix_powers(build_network, update, perturbation):
    network = build_network(5, 4, 1)
    expected = compute_expected_course(network, update, perturbation).to_numpy()
    actual = simulate_course(network, update, perturbation, method="sampled").marginals()
    assert actual.index.tolist() == TIMES
    margin = 4.5 * np.sqrt(np.abs(expected * (1 - expected)) / 40_000) + 1e-4
    assert (np.abs(actual.to_numpy() - expected) <= margin).all()


@pytest.mark.parametrize("costs", [(1, 2), (2, 1)], ids=["iteration", "squaring"])
@pytest.mark.parametrize("update", UPDATES)
@given(
    build_network=st.sampled_from(NETWORK_BUILDERS),
    seed=st.integers(0, 10**6),
    perturbation=st.sampled_from([0, 0.05, Restart(0.2)]),
    fixed=st.sampled_from([{}, {"x4": 1}]),
    nodes=st.sampled_from([None, ["x0", "x4"]]),
)
def test_exact_courses_match_matrix_powers(
    monkeypatch, costs, update, build_network, seed, perturbation, fixed, nodes
):
    monkeypatch.setattr(ExactTimeCourse, "_estimate_costs", lambda _: costs)
    network = build_network(6, seed, 1).fix(fixed)
    course = simulate_course(network, update, perturbation, nodes=nodes)
    expected = compute_expected_course(network, update, perturbation)[course.marginals().columns]
    np.testing.assert_allclose(course.marginals(), expected, atol=1e-12, rtol=0)
    assert course.method == "exact"
    assert not course.standard_errors().any(axis=None)


@pytest.mark.parametrize("method", ["exact", "sampled"])
@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.parametrize("until", [0, 2])
def test_a_network_without_free_nodes_is_constant(method, update, until):
    network = Network.from_rules({"A": "!A"}).fix("A=1")
    course = bnsim.simulate(network, until, update=update, perturbation=0.1, method=method)
    assert (course.marginals().A == 1).all()


def test_a_stiff_course_is_exact(read_model):
    course = bnsim.simulate(read_model(STIFF_NODES, "m.bnd", cfg=STIFF_CONFIG)).marginals()
    np.testing.assert_allclose(course.S, 0.25 * -np.expm1(-4e-6 * course.index), atol=1e-10, rtol=0)


def test_a_stiff_course_of_moderate_size_is_exact_once_sampling_proves_slower(read_model):
    padding = "".join(f"node P{index} {{ logic = S; }}" for index in range(7))
    course = bnsim.simulate(read_model(STIFF_NODES + padding, "m.bnd", cfg=STIFF_CONFIG))
    assert course.marginals().S.iloc[-1] == pytest.approx(0.25 * -math.expm1(-4), abs=1e-10)


def test_a_large_stiff_course_is_rejected_with_its_event_count(read_model):
    padding = "".join(f"node P{index} {{ logic = S; }}" for index in range(40))
    network = read_model(STIFF_NODES + padding, "m.bnd", cfg=STIFF_CONFIG)
    with pytest.raises(bnsim.TooLargeError, match=r"about (1\.0e\+16|9\.9e\+15) events"):
        bnsim.simulate(network, trajectories=10**6, random_state=0)


@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.parametrize("until", [1e6, 1e19, 1e20, 1e300])
def test_a_huge_horizon_gives_the_limit(update, until):
    network = bnsim.load("p53").fix("DSB=1,Wip1=0")
    course = bnsim.simulate(network, until, update=update, interval=until).marginals()
    assert course.index.tolist() == [0, until]
    assert course.p53.iloc[-1] == pytest.approx(1)


def test_a_huge_horizon_preserves_the_phase_of_a_cycle():
    network, until = Network.from_rules({"A": "!A"}), 10**20 + 1
    assert bnsim.simulate(network, until, initial={"A": 0}, interval=10**20).marginals().A.tolist() == [
        0,
        0,
        1,
    ]


@pytest.mark.parametrize("update", UPDATES)
def test_a_huge_horizon_of_a_large_network_is_reached_or_rejected(update):
    cascade = Network.from_rules({"x0": "1"} | {f"x{index}": f"x{index - 1}" for index in range(1, 40)})
    if update == "synchronous":
        with pytest.raises(bnsim.TooLargeError, match=r"about 1\.0e\+22 events"):
            bnsim.simulate(cascade, 1e20, 100, update, interval=1e20)
    else:
        assert bnsim.simulate(cascade, 1e20, 100, update, interval=1e20).marginals().x39.iloc[-1] == 1


def test_an_event_that_was_never_sampled_has_a_positive_standard_error():
    network = Network.from_rules({"R": " & ".join(f"i{index}" for index in range(40))}).fix("i0=1")
    course = bnsim.simulate(network, 3, random_state=0)
    assert course.marginals().R[3] == 0
    assert course.standard_errors().R[3] == pytest.approx(1.5e-4)
    assert course.standard_errors().i0[3] == 0


@pytest.mark.parametrize("method", ["exact", "sampled"])
@pytest.mark.parametrize(("max_time", "expected"), [(2.5, [1, 1, 0]), (2, [1, 0, 0]), (3, [1, 1, 0])])
def test_discrete_time_makes_the_jumps_before_the_horizon(read_model, method, max_time, expected):
    model = "node A { logic = 1; } node B { logic = A; } node C { logic = B; }"
    config = f"[A, B, C].istate = 1 [0, 0, 0]; discrete_time = 1; time_tick = 1; max_time = {max_time};"
    course = bnsim.simulate(read_model(model, "m.bnd", cfg=config), method=method)
    assert course.marginals().iloc[-1].tolist() == expected
