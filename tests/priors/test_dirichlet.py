import numpy as np
import pytest
from scipy.optimize import approx_fprime

from bnsim.priors.constraints import Constraints
from bnsim.priors.dirichlet import PriorProgram
from bnsim.reproductions import p53

PROGRAM = PriorProgram(Constraints.from_pathway(p53.build_pathways(False)[0], p53.GENES))
COUNTS = np.array([2, 1, 1, 1, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 1, 0])


@pytest.mark.parametrize(
    ("prior_name", "concentration", "weights", "expected"),
    [
        ("rmep", 32, (0.6, 0.3), 3.002164),
        ("rmdip", 32, (0.6, 0.3), 2.867380),
        ("remlp", 40, (8 / 15, 4 / 15), 0.309903),
    ],
)
def test_optima_match_those_of_slsqp_with_explicit_slacks(prior_name, concentration, weights, expected):
    counts, frequencies = (COUNTS, COUNTS / 8) if prior_name == "remlp" else (None, None)
    alpha = PROGRAM.solve(prior_name, concentration, weights, counts, starts=4)
    assert PROGRAM.compute_objective(alpha, prior_name, weights, frequencies)[0] == pytest.approx(
        expected, abs=1e-5
    )
    point, direction = np.linspace(1, 3, 16), np.cos(np.arange(16) * np.pi / 8)
    numeric = approx_fprime(
        [0], lambda t: PROGRAM.compute_objective(point + t * direction, prior_name, weights, frequencies)[0]
    )
    assert PROGRAM.compute_objective(point, prior_name, weights, frequencies)[1] @ direction == pytest.approx(
        numeric[0], abs=1e-5
    )
