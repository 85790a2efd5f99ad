import sys
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import bnsim
from bnsim import Restart
from bnsim.dynamics.exact import builders
from tests import networks, reference

MUTANT = """
node A { logic = 0; rate_up = 1E308 / $nb_mutable; rate_down = 0; }
node B { logic = D | !C; }
node C { logic = C; }
node D { logic = !D & !B; }
"""
RATE_SAMPLERS = {
    "mutants": lambda generator: generator.choice([1, 1, 0.3, 5, sys.float_info.max, 1e308]),
    "tiny": lambda generator: generator.choice([1, 1, 0.3, 5, 2e-300]),
    "all huge": lambda generator: generator.uniform(0.1, 1.7) * 1e308,
    "all tiny": lambda generator: generator.uniform(0.1, 1.7) * 1e-300,
    "any": lambda generator: 10 ** generator.uniform(-320, 308),
}


def read_random_model(read_model, size, seed, sample_rate):
    generator, names = np.random.default_rng(seed), [f"x{index}" for index in range(size)]
    nodes = (
        f"node {name} {{ logic = {networks.draw_rule(generator, names)}; "
        f"rate_up = @logic ? {sample_rate(generator)} : 0; "
        f"rate_down = @logic ? 0 : {sample_rate(generator)}; }}"
        for name in names
    )
    return read_model("\n".join(nodes), "m.bnd", cfg="")


def build_decimal_rates(network, update, perturbation):
    rates = np.vectorize(Decimal, otypes=[object])(
        reference.build_transition_matrix(network, "asynchronous", perturbation)
    )
    if update == "jump":
        rates /= np.array([[total or 1] for total in rates.sum(axis=1)])
    return rates


@pytest.fixture(params=[8, 0], ids=["extended range", "narrowed gap"])
def absolute_tolerance(request, monkeypatch):
    """Selects the method for small networks, and returns the probability below which it may be inaccurate."""
    monkeypatch.setattr(builders, "_MAX_ALWAYS_EXTENDED_NODES", request.param)
    return 1e-250 if request.param else 1e-40


@pytest.mark.parametrize("sample_rate", RATE_SAMPLERS.values(), ids=RATE_SAMPLERS)
@given(
    seed=st.integers(0, 10**6),
    update=st.sampled_from(["asynchronous", "jump"]),
    perturbation=st.sampled_from([0, 1e-3, Restart(0.01)]),
)
def test_steady_states_are_accurate_for_any_finite_rates(
    read_model, absolute_tolerance, sample_rate, seed, update, perturbation
):
    network = read_random_model(read_model, 4, seed, sample_rate)
    expected = reference.compute_decimal_limit(
        build_decimal_rates(network, update, perturbation), [1 / 16] * 16
    )
    actual = bnsim.steady_state(network, perturbation, update).probabilities
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=absolute_tolerance)
    assert bnsim.attractors(network, update).to_frame().probability.sum() == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("sample_rate", RATE_SAMPLERS.values(), ids=RATE_SAMPLERS)
@given(
    seed=st.integers(0, 10**6),
    update=st.sampled_from(["asynchronous", "jump"]),
    perturbation=st.sampled_from([0, 1e-3, Restart(0.01)]),
)
def test_first_passage_is_accurate_for_any_finite_rates(
    read_model, absolute_tolerance, sample_rate, seed, update, perturbation
):
    network = read_random_model(read_model, 3, seed, sample_rate)
    rates, killing_rate = build_decimal_rates(network, update, perturbation), Decimal("1e-20000")
    rates[-1] = Decimal(0)
    times = reference.compute_decimal_occupancy(rates, [1 / 8] * 8, killing_rate)
    assume(sum(time for time in times if time * killing_rate < Decimal("1e-10000")) < 1e308)
    passage = bnsim.first_passage(network, "x0 & x1 & x2", update, perturbation)
    assert passage.probability == pytest.approx(float(times[-1] * killing_rate), rel=1e-6)
    assert passage.mean_time == pytest.approx(float(times[:-1].sum()), rel=1e-6, abs=1e-315)


@pytest.mark.parametrize("nb_mutable", [1, 2])
@pytest.mark.parametrize("method", ["exact", "sampled"])
def test_an_instantaneous_mutation_equals_a_fixed_node(read_model, nb_mutable, method):
    network = read_model(MUTANT, "m.bnd", cfg=f"$nb_mutable = {nb_mutable};")
    options, tolerance = {"method": method, "random_state": 0}, 1e-10 if method == "exact" else 0.02
    marginals = bnsim.steady_state(network, **options).marginals()
    np.testing.assert_allclose(marginals, [1, 0.7, 0.5, 0.2], atol=tolerance)
    np.testing.assert_allclose(bnsim.attractors(network).to_frame().probability, [0.5, 0.5])
    expected = bnsim.simulate(network.fix("A=1"), 3).marginals()
    np.testing.assert_allclose(
        bnsim.simulate(network, 3, **options).marginals()[1:], expected[1:], atol=tolerance
    )


def test_trajectories_handle_rates_whose_sum_overflows(read_model):
    nodes = (f"node A{index} {{ rate_up = 1.7E308; rate_down = 0; }}" for index in range(40))
    network = read_model(
        "node B { rate_up = 1; rate_down = 0; }" + "".join(nodes), "m.bnd", cfg="B.istate = 0;"
    )
    final = bnsim.simulate(network, 1, random_state=0).marginals().iloc[-1]
    np.testing.assert_allclose(final, [1 - np.exp(-1), *[1] * 40], atol=0.02)


def test_a_long_run_that_is_too_stiff_to_sample_is_rejected(read_model):
    network = read_model(
        "node F { rate_up = 1e30; rate_down = 1e30; } node S { logic = F; }", "m.bnd", cfg=""
    )
    with pytest.raises(bnsim.ConvergenceError, match="too wide to sample"):
        bnsim.steady_state(network, method="sampled")


def test_an_unreachable_tolerance_is_rejected():
    with pytest.raises(bnsim.TooLargeError, match="raise the tolerance"):
        bnsim.steady_state(bnsim.load("p53"), method="sampled", tolerance=1e-200)
