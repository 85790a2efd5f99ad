"""The Normal-Wishart distribution, and the REML prior of Section 4 of Esfahani (2014). Ψ is W⁻¹."""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, stats
from scipy.special import digamma, gammaln

from bnsim.priors.constraints import Constraints
from bnsim.utils import blas
from bnsim.utils.errors import ConvergenceError

ENTROPY_FLOOR = -math.log(math.pi * math.e)
"""The bound on ξ that makes each conditional entropy non-negative. Its effect depends on the units."""


class NormalWishart(NamedTuple):
    """The conjugate prior of a multivariate normal: Σ ~ inverse Wishart(Ψ, κ), and μ | Σ ~ N(m, Σ / ν).

    Pass one for each label as the `prior` of `GaussianOBC`.

    Parameters
    ----------
    m : ndarray of shape (p,)
        The expected mean.
    nu : float
        ν, the equivalent sample size of `m`.
    psi : ndarray of shape (p, p)
        Ψ, the scale matrix.
    kappa : float
        κ, the degrees of freedom. The distribution is proper if κ > p - 1, ν > 0 and Ψ is positive definite.

    Examples
    --------
    >>> import numpy as np
    >>> from bnsim import GaussianOBC, NormalWishart
    >>> priors = [NormalWishart(np.array([mean]), 5, np.eye(1), 5) for mean in (0.0, 2.0)]
    >>> GaussianOBC(prior=priors).fit([[0.1], [1.8]], ["a", "b"]).predict([[1.5]]).tolist()
    ['b']
    """

    m: np.ndarray
    nu: float
    psi: np.ndarray
    kappa: float

    def compute_posterior(self, points: np.ndarray) -> NormalWishart:
        """Apply the conjugate update.

        Parameters
        ----------
        points : ndarray of shape (n_points, p)
            The observations.

        Returns
        -------
        NormalWishart
            The posterior.
        """
        if not (n := len(points)):
            return self
        mean, nu = points.mean(axis=0), self.nu + n
        shift = mean - self.m
        scatter = (points - mean).T @ (points - mean) + self.nu * n / nu * np.outer(shift, shift)
        return NormalWishart((self.nu * self.m + n * mean) / nu, nu, self.psi + scatter, self.kappa + n)

    def compute_log_density(self, points: np.ndarray) -> np.ndarray:
        """Compute the log predictive (effective) density: Student's t with κ - p + 1 degrees of freedom.

        Parameters
        ----------
        points : ndarray of shape (n_points, p)
            The points at which to evaluate it.

        Returns
        -------
        ndarray of shape (n_points,)
            The log densities.
        """
        p, df = len(self.m), self.kappa - len(self.m) + 1
        root = np.linalg.cholesky(self.psi * (self.nu + 1) / self.nu)
        distances = np.square(linalg.solve_triangular(root, (points - self.m).T, lower=True)).sum(axis=0)
        constant = gammaln((df + p) / 2) - gammaln(df / 2) - p / 2 * math.log(math.pi)
        return constant - np.log(root.diagonal()).sum() - (df + p) / 2 * np.log1p(distances)

    def sample_parameters(self, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Sample the parameters of a multivariate normal.

        Parameters
        ----------
        generator : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        mean : ndarray of shape (p,)
            The mean μ.
        root : ndarray of shape (p, p)
            The lower Cholesky factor of the covariance Σ.
        """
        root = np.linalg.cholesky(
            np.atleast_2d(stats.invwishart.rvs(self.kappa, self.psi, random_state=generator))
        )
        return self.m + root @ generator.normal(size=len(self.m)) / math.sqrt(self.nu), root


@blas.limit_to_one_thread()
def solve_cp2(
    covariance: np.ndarray,
    constraints: Constraints,
    kappa: float,
    weight: float,
    floor: float = ENTROPY_FLOOR,
) -> tuple[np.ndarray, float]:
    """Return the Ψ that solves (4.18), and the objective's value. `weight` is λ1.

    Ψ = C L Lᵀ Cᵀ with C Cᵀ = κV preconditions the likelihood in the triangular L. The maximum of each
    entropy and `floor` is handled by the method of multipliers.
    """
    p, regulatory_sets = len(covariance), constraints.regulatory_sets
    preconditioner = np.linalg.cholesky(kappa * covariance)
    lower_indices = np.tril_indices(p, -1)
    shifts = digamma((kappa - p + np.array([len(targets) for targets in regulatory_sets.values()]) + 1) / 2)
    sets_by_size = {}  # Sets of equal size are solved together.
    for size in set(map(len, regulatory_sets.values())):
        rows = [row for row, targets in enumerate(regulatory_sets.values()) if len(targets) == size]
        sets_by_size[size] = (
            rows,
            np.array([[gene, *targets] for gene, targets in regulatory_sets.items() if len(targets) == size]),
        )

    def compute_terms(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, float]:
        """`x` contains the log diagonal of L, and then its strict lower triangle."""
        triangle = np.diag(np.exp(x[:p]))
        triangle[lower_indices] = x[p:]
        root = preconditioner @ triangle
        inverse = linalg.lapack.dtrtri(triangle, lower=True)[0]
        psi = root @ root.T
        residuals = np.zeros((len(regulatory_sets), p))
        entropies = np.empty(len(regulatory_sets))
        for rows, genes in sets_by_size.values():
            precision = np.linalg.inv(psi[genes[:, :, None], genes[:, None]])[:, 0]
            residuals[np.array(rows)[:, None], genes] = precision / np.sqrt(precision[:, :1])
            entropies[rows] = -np.log(precision[:, 0])
        likelihood_term = np.log(root.diagonal()).sum() + np.square(inverse).sum() / 2
        return root, inverse, residuals, entropies - shifts, likelihood_term

    def compute_lagrangian(
        x: np.ndarray, multipliers: np.ndarray, penalty_parameter: float
    ) -> tuple[float, np.ndarray]:
        root, inverse, residuals, entropies, likelihood_term = compute_terms(x)
        active = np.clip(multipliers + penalty_parameter * (entropies - floor), 0, 1)
        proximal_term = np.square(active - multipliers).sum() / (2 * penalty_parameter)
        penalty = active @ (entropies - floor) - proximal_term
        gradient = 2 * weight * (residuals @ preconditioner).T @ (active[:, None] * (residuals @ root))
        gradient -= (1 - weight) * inverse.T @ (inverse @ inverse.T)
        diagonal_gradient = gradient.diagonal() * np.exp(x[:p]) + 1 - weight
        value = (1 - weight) * likelihood_term + weight * penalty
        return value, np.concatenate([diagonal_gradient, gradient[lower_indices]])

    x = np.zeros(p * (p + 1) // 2)
    multipliers = np.zeros(len(regulatory_sets))
    penalty_parameter = 60 * (1 - weight)
    for _ in range(300):
        options = {"ftol": 1e-12, "gtol": 1e-6, "maxcor": 5}
        result = optimize.minimize(
            compute_lagrangian, x, (multipliers, penalty_parameter), "L-BFGS-B", jac=True, options=options
        )
        root, _, _, entropies, likelihood_term = compute_terms(x := result.x)
        previous_multipliers = multipliers
        multipliers = np.clip(multipliers + penalty_parameter * (entropies - floor), 0, 1)
        multiplier_change = np.abs(multipliers - previous_multipliers).max(initial=0)
        if multiplier_change < 1e-5 * penalty_parameter and np.abs(result.jac).max() < 1e-2:
            return root @ root.T, (1 - weight) * likelihood_term + weight * np.maximum(entropies, floor).sum()
    raise ConvergenceError("CP2 did not converge; increase shrinkage")


@blas.limit_to_one_thread()
def solve_cp3(psi: np.ndarray, constraints: Constraints, weight: float) -> np.ndarray:
    """Return the Ψ that solves (4.20). `weight` is λ2. Each signed edge shifts its entry, within bounds."""
    scales = np.sqrt(np.outer(psi.diagonal(), psi.diagonal()))
    target = psi.copy()
    low = np.full_like(psi, -np.inf)
    high = np.full_like(psi, np.inf)
    for source, gene, sign, _ in constraints.segments:
        pair = [source, gene], [gene, source]
        target[pair] += sign * weight / (4 * (1 - weight) * scales[pair])
        if sign:
            (high if sign > 0 else low)[pair] = sign * scales[pair]
    min_eigenvalue = 1e-4 * np.linalg.eigvalsh(psi)[0]  # Ψ must remain strictly positive definite.
    point, box_correction, cone_correction = target, 0.0, 0.0
    for _ in range(20_000):  # Dykstra's projections onto the bounds and onto the semidefinite cone.
        clipped = np.clip(point + box_correction, low, high)
        box_correction = point + box_correction - clipped
        eigenvalues, eigenvectors = np.linalg.eigh(clipped + cone_correction)
        previous = point
        point = eigenvectors * np.maximum(eigenvalues, min_eigenvalue) @ eigenvectors.T
        cone_correction = clipped + cone_correction - point
        if max(np.abs((point - other) / scales).max() for other in (clipped, previous)) < 1e-7:
            return point
    raise ConvergenceError("CP3 did not converge; decrease weights[1]")
