import numpy as np
import pytest

from bnsim.markov.iteration import iterate_to_convergence
from bnsim.utils.errors import ConvergenceError
from bnsim.utils.parallel import Workers

SLOW_MATRIX = np.array([[1 - 1e-4, 1e-4], [3e-4, 1 - 3e-4]])


def run_power_iteration(matrix, **options):
    def apply_matrix(distribution, next_iterate):
        next_iterate[:] = distribution @ matrix

    with Workers() as workers:
        return iterate_to_convergence(apply_matrix, np.full(2, 0.5), np.empty(2), workers, **options)


def test_acceleration_solves_slowly_mixing_chain():
    actual = run_power_iteration(SLOW_MATRIX, acceleration_threshold=0, max_iterations=100)
    np.testing.assert_allclose(actual, [0.75, 0.25], rtol=1e-8)


def test_iteration_limit_error_reports_change_and_tolerance():
    with pytest.raises(ConvergenceError, match=r"2 states .* 100 steps.* 1\.9e-04 in L1 \(tolerance 2e-13\)"):
        run_power_iteration(SLOW_MATRIX, acceleration_threshold=10_000, max_iterations=100)


@pytest.mark.parametrize("entry", [0.0, np.inf, np.nan])
def test_invalid_iterate_error_reports_its_sum(entry):
    with pytest.raises(ConvergenceError, match=f"iterate 1 sums to {entry:g}"):
        run_power_iteration(np.full((2, 2), entry), acceleration_threshold=0)
