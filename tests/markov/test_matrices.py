import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import bnsim
from tests import reference


def normalize_rows(rates):
    rates = rates + np.diag(rates.sum(axis=1) == 0)
    return rates / rates.sum(axis=1, keepdims=True)


@settings(max_examples=150)
@given(
    size=st.sampled_from([1, 2, 5, 20, 90, 200]),
    degree=st.sampled_from([1, 2, 4, 300]),
    decades=st.sampled_from([0, 3, 14]),
    seed=st.integers(0, 10**6),
    convert=st.sampled_from([np.asarray, sparse.csr_array, sparse.coo_matrix]),
)
def test_random_chains_match_reference_elimination(size, degree, decades, seed, convert):
    generator = np.random.default_rng(seed)
    adjacency = generator.random((size, size)) < degree / size
    matrix = normalize_rows(adjacency * 10.0 ** (-decades * generator.random((size, size))))
    initial = generator.dirichlet(np.ones(size))
    np.testing.assert_allclose(
        bnsim.stationary(convert(matrix), initial),
        reference.compute_limit(matrix, initial),
        rtol=1e-7,
        atol=1e-200,
    )


def test_long_biased_random_walk_matches_closed_form():
    size, up, down = 50_000, 0.5, 0.4995
    walk = sparse.diags_array([up, down], offsets=[1, -1], shape=(size, size))
    actual = bnsim.stationary(walk + sparse.diags_array(1 - walk.sum(axis=1)))
    expected = (up / down) ** np.arange(size)
    np.testing.assert_allclose(actual, expected / expected.sum(), rtol=1e-8)


def test_weakly_coupled_sparse_blocks_match_closed_form():
    """A reversible chain, whose stationary distribution is proportional to each state's total weight."""
    generator, size = np.random.default_rng(0), 8000
    rows = np.repeat(np.arange(2 * size), 4)
    columns = generator.integers(size, size=len(rows)) + rows // size * size
    weights = sparse.coo_array(
        (np.where(rows < size, 1.0, 3.0), (rows, columns)), (2 * size, 2 * size)
    ).tolil()
    weights[0, size] = 1e-13
    weights = (weights + weights.T).tocsr()
    totals = weights.sum(axis=1)
    actual = bnsim.stationary(sparse.diags_array(1 / totals) @ weights)
    np.testing.assert_allclose(actual, totals / totals.sum(), rtol=1e-7)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[0.9, 0.5], [0.1, 0.5]], "transpose"),
        ([[1.5, -0.5], [0, 1]], "negative"),
        ([[np.nan, 1], [0, 1]], "missing"),
        ([[0.5, 0.5]], "square"),
    ],
)
def test_non_stochastic_matrices_are_rejected(matrix, message):
    with pytest.raises(bnsim.ModelError, match=message):
        bnsim.stationary(matrix)


def build_birth_death_chain(up):
    """Return a birth-death chain whose step down from state k mirrors the step up from state -1 - k."""
    matrix = sparse.diags_array([up[:-1], up[::-1][1:]], offsets=[1, -1])
    return matrix + sparse.diags_array(1 - matrix.sum(axis=1))


@pytest.mark.parametrize(
    "convert", [sparse.csr_array, lambda matrix: matrix.toarray()], ids=["sparse", "dense"]
)
@pytest.mark.parametrize(
    ("size", "escape_probability"), [(1400, 0.25), (2000, 0.25), (80, 1e-9), (10, 1e-100)]
)
def test_symmetric_metastable_sets_have_equal_mass_despite_underflow(size, escape_probability, convert):
    order = np.random.default_rng(0).permutation(size)
    walk = build_birth_death_chain(
        np.where(np.arange(size) < size // 2, escape_probability, 1 - escape_probability)
    ).tocsr()
    actual = bnsim.stationary(convert(walk[order][:, order]))[np.argsort(order)]
    half_weights = (escape_probability / (1 - escape_probability)) ** np.arange(size // 2)
    np.testing.assert_allclose(
        actual, np.append(half_weights, half_weights[::-1]) / 2 / half_weights.sum(), rtol=1e-9, atol=1e-300
    )


def test_absorption_probabilities_are_exact_when_absorption_time_overflows():
    """A walk that is biased toward its midpoint is still absorbed at either end with equal probability."""
    size = 3000
    up = np.where(np.arange(size) < size // 2, 0.75, 0.25)
    up[0] = 0
    initial = np.zeros(size)
    initial[size // 2 - 1 : size // 2 + 1] = 0.5
    np.testing.assert_allclose(
        bnsim.stationary(build_birth_death_chain(up), initial)[[0, -1]], 0.5, rtol=1e-9
    )


@given(size=st.integers(2, 14), seed=st.integers(0, 10**6), degree=st.sampled_from([1.5, 2.5, 4]))
def test_entries_of_any_magnitude_match_decimal_arithmetic(size, seed, degree):
    generator = np.random.default_rng(seed)
    adjacency = generator.random((size, size)) < degree / size
    matrix = normalize_rows(adjacency * 10.0 ** (-300 * generator.random((size, size))))
    expected = reference.compute_decimal_limit(matrix, np.full(size, 1 / size))
    np.testing.assert_allclose(bnsim.stationary(matrix), expected, rtol=1e-9, atol=1e-250)


@pytest.fixture
def labeled_matrix():
    states = ["dormant", "primed", "active"]
    return pd.DataFrame([[0.9, 0.1, 0], [0.3, 0.6, 0.1], [0, 0.5, 0.5]], states, states)


def test_columns_are_matched_to_rows_by_name(labeled_matrix):
    expected = np.array([15, 5, 1]) / 21
    np.testing.assert_allclose(bnsim.stationary(labeled_matrix.sort_index(axis=1)), expected)
    numbered = pd.DataFrame(labeled_matrix.to_numpy(), columns=["0", "1", "2"])
    np.testing.assert_allclose(bnsim.stationary(numbered[["2", "0", "1"]]), expected)
    np.testing.assert_allclose(bnsim.stationary(labeled_matrix.reset_index(drop=True)), expected)
    with pytest.raises(bnsim.ModelError, match=r"dormant, primed, active.*dormant, primed, dead"):
        bnsim.stationary(labeled_matrix.rename(columns={"active": "dead"}))


def test_an_initial_series_is_matched_by_name():
    identity = pd.DataFrame(np.eye(2), ["a", "b"], ["a", "b"])
    np.testing.assert_allclose(bnsim.stationary(identity, pd.Series({"b": 0.2, "a": 0.8})), [0.8, 0.2])


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_round_off_below_zero_is_accepted(convert):
    matrix = convert([[1 - 0.9 - 0.1, 0.9, 0.1], [1, 0, -1e-17], [1, 0, 0]])
    np.testing.assert_allclose(bnsim.stationary(matrix, [1, 0, -1e-17]), [0.5, 0.45, 0.05])
