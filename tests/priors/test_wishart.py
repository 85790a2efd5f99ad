"""The expected values come from cvxpy and from numerical integration."""

import networkx as nx
import numpy as np
import pytest

from bnsim.priors.constraints import Constraints, Segment
from bnsim.priors.wishart import ENTROPY_FLOOR, NormalWishart, solve_cp2, solve_cp3
from bnsim.reproductions import gaussian_models

V = np.array([[1, 0.5, 0.2, 0.1], [0.5, 1.5, -0.4, 0], [0.2, -0.4, 2, 0.3], [0.1, 0, 0.3, 0.8]])
PATHWAY = Constraints(4, (Segment(0, 1, 1), Segment(0, 2, 1), Segment(1, 2, -1), Segment(2, 3, 1)))


@pytest.mark.parametrize(
    ("floor", "objective", "diagonal"),
    [
        (ENTROPY_FLOOR, 3.845106, [3.8463, 5.7459, 8.7870, 11.1492]),
        (0, 4.003068, [6.9196, 5.8314, 8.7858, 11.1611]),
    ],
)
def test_cp2_matches_cvxpy(floor, objective, diagonal):
    psi, value = solve_cp2(V, PATHWAY, 14, 8 / 14, floor)
    assert value == pytest.approx(objective, abs=1e-5)
    np.testing.assert_allclose(psi.diagonal(), diagonal, atol=0.005)


@pytest.mark.parametrize(
    ("weight", "row", "tolerance"),
    [
        (0.5, [0.37677670, -0.54433757, 2, 0.49764235], 1e-7),
        (0.95, [1.41421, -1.71863, 3.46590, 1.26491], 1e-3),
    ],
)
def test_cp3_matches_cvxpy(weight, row, tolerance):
    np.testing.assert_allclose(solve_cp3(V, PATHWAY, weight)[2], row, atol=tolerance)


def test_effective_densities():
    psi = np.array([[4, 1, 0.5, 0], [1, 3, -1, 0.5], [0.5, -1, 5, 1], [0, 0.5, 1, 2]])
    prior, x = NormalWishart(np.zeros(4), 2, psi, 7), np.array([[0.5, -0.5, 1, 0]])
    posterior = prior.compute_posterior(np.array([[1, 0, 0.5, -1], [0, 1, 0, 0.5], [-0.5, 0.5, 1, 0]]))
    assert [*prior.compute_log_density(x), *posterior.compute_log_density(x)] == pytest.approx(
        [-4.242033641991, -3.961747249464]
    )


def test_bayes_errors_of_the_published_models():
    models = [
        gaussian_models.build_block_model(0.3, 0.6),
        gaussian_models.build_block_model(0.5),
        *map(gaussian_models.build_colon_model, "AB"),
    ]
    assert [m.compute_bayes_error() for m in models] == pytest.approx(
        [0.155677, 0.091465, 0.130408, 0.107904], abs=1e-6
    )


def test_algorithm_2_recovers_the_blocks():
    pathway = gaussian_models.build_block_model().pathways[0]
    assert list(nx.weakly_connected_components(pathway)) == [{0, 1, 2}, {3, 4, 5}, {6, 7}]
    assert all(sign == (-1 if 3 <= source <= 5 else 1) for source, _, sign in pathway.edges(data="sign"))
