"""The generator ψ of an Archimedean copula, tabulated from an unconstrained function g of logit u.

With h = exp g and H its integral from 0, ψ(u) is the integral of 1 / H from u to 1. Each table holds
logarithms on a uniform grid of logits, and is extrapolated linearly.
"""

import numpy as np
from scipy.special import log_expit

from bnsim.utils.jit import compile_kernel


class ArchimedeanGenerator:
    """Tables of g, log H and log ψ on `grid`. A `pairs` argument has shape (2, n): the logits of u and v."""

    def __init__(self, grid: np.ndarray, g: np.ndarray) -> None:
        self.grid, self.g, self.spacing = grid, g, grid[1] - grid[0]
        self.log_jacobian = log_expit(grid) + log_expit(-grid)  # du / d logit u
        self._H_integral = _CumulativeIntegral(g + self.log_jacobian, self.spacing)
        self.log_H = self._H_integral.log_values
        self._psi_integral = _CumulativeIntegral((self.log_jacobian - self.log_H)[::-1], self.spacing)
        self.log_psi = self._psi_integral.log_values[::-1]

    def compute_kendall_tau(self) -> float:
        """Compute τ = 1 - 4 ∫ ψ H du."""
        return 1 - 4 * self.spacing * np.exp(self.log_psi + self.log_H + self.log_jacobian).sum()

    def compute_cdf_logits(self, pairs: np.ndarray) -> np.ndarray:
        """Compute the logit of C(u, v) = ψ⁻¹(ψ(u) + ψ(v))."""
        return self._invert_log_psi(np.logaddexp(*self._interpolate_table(self.log_psi, pairs)))

    def compute_log_density(self, pairs: np.ndarray) -> np.ndarray:
        """Compute log c(u, v) = log h(C) + log H(C) - log H(u) - log H(v)."""
        log_numerators = self._interpolate_table(self.g + self.log_H, self.compute_cdf_logits(pairs))
        return log_numerators - self._interpolate_table(self.log_H, pairs).sum(axis=0)

    def compute_log_likelihood(self, pairs: np.ndarray) -> tuple[float, np.ndarray]:
        """Compute the total log density, and its gradient with respect to the table of g in reverse mode."""
        marginal_log_psi, log_numerator = self._interpolate_table(self.log_psi, pairs), self.g + self.log_H
        joint_log_psi = np.logaddexp(*marginal_log_psi)
        cdf_logits = self._invert_log_psi(joint_log_psi)
        slopes = (np.diff(log_numerator) / np.diff(self.log_psi))[self._locate_cells(cdf_logits)[0]]
        marginal_slopes = slopes * np.exp(marginal_log_psi - joint_log_psi)
        psi_gradient = self._scatter_weights(pairs, marginal_slopes) - self._scatter_weights(
            cdf_logits, slopes
        )
        joint_weights = self._scatter_weights(cdf_logits, 1.0)
        marginal_weights = self._scatter_weights(pairs, 1.0)
        H_gradient = (
            joint_weights - marginal_weights - self._psi_integral.propagate_gradient(psi_gradient[::-1])[::-1]
        )
        log_likelihood = joint_weights @ log_numerator - marginal_weights @ self.log_H
        return log_likelihood, joint_weights + self._H_integral.propagate_gradient(H_gradient)

    def sample_pairs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw logit pairs: C = H⁻¹(w H(u)) for uniform u and w, and then ψ(v) = ψ(C) - ψ(u)."""
        u_logits = rng.logistic(size=count)
        joint_log_H = self._interpolate_table(self.log_H, u_logits) - rng.exponential(size=count)
        cdf_logits = self._invert_table(self.log_H, joint_log_H)
        joint_log_psi, u_log_psi = self._interpolate_table(self.log_psi, np.array([cdf_logits, u_logits]))
        v_log_psi = joint_log_psi + np.log(np.maximum(-np.expm1(u_log_psi - joint_log_psi), 1e-300))
        return np.array([u_logits, self._invert_log_psi(v_log_psi)])

    def _locate_cells(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find the index of each logit's grid cell, and its fractional offset in that cell."""
        positions = (logits - self.grid[0]) / self.spacing
        cells = np.clip(positions, 0, len(self.grid) - 2).astype(int)
        return cells, positions - cells

    def _interpolate_table(self, table: np.ndarray, logits: np.ndarray) -> np.ndarray:
        cells, offsets = self._locate_cells(logits)
        return table[cells] + offsets * np.diff(table)[cells]

    def _scatter_weights(self, logits: np.ndarray, weights: np.ndarray | float) -> np.ndarray:
        """Apply the transpose of `_interpolate_table` to `weights`."""
        (cells, offsets), size = self._locate_cells(logits), len(self.grid)
        sums = np.bincount(cells.ravel(), (weights * (1 - offsets)).ravel(), size)
        return sums + np.bincount(cells.ravel() + 1, (weights * offsets).ravel(), size)

    def _invert_table(self, table: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Find the logits at which an increasing table takes `values`."""
        cells = np.searchsorted(table[1:-1], values)
        increments = np.maximum(np.diff(table), 1e-300)[cells]
        return self.grid[cells] + self.spacing * (values - table[cells]) / increments

    def _invert_log_psi(self, values: np.ndarray) -> np.ndarray:
        return self._invert_table(-self.log_psi, -values)


class _CumulativeIntegral:
    """The integral from -∞ to each grid point of a function whose logarithm is piecewise linear."""

    def __init__(self, log_integrand: np.ndarray, spacing: float) -> None:
        increments = np.diff(log_integrand)
        magnitudes = np.maximum(np.abs(increments), 1e-6)
        log_maxima = np.maximum(log_integrand[1:], log_integrand[:-1])
        log_cell_areas = log_maxima + np.log(-np.expm1(-magnitudes) / magnitudes * spacing)
        self._tail_increment = max(increments[0], 1e-9)
        self._log_areas = np.append(log_integrand[0] + np.log(spacing / self._tail_increment), log_cell_areas)
        # The centroid of each cell's area relative to the cell's midpoint, in units of `spacing`.
        self._centroids = np.sign(increments) * (0.5 / np.tanh(magnitudes / 2) - 1 / magnitudes)
        self.log_values = np.logaddexp.accumulate(self._log_areas)

    def propagate_gradient(self, gradient: np.ndarray) -> np.ndarray:
        """Convert a gradient with respect to `log_values` to one with respect to the log integrand."""
        suffix_sums = _accumulate_backward(np.ascontiguousarray(gradient), np.exp(-np.diff(self.log_values)))
        area_gradient = suffix_sums * np.exp(self._log_areas - self.log_values)
        result = np.append(area_gradient[1:] * (0.5 - self._centroids), 0)
        result[1:] += area_gradient[1:] * (0.5 + self._centroids)
        result[:2] += area_gradient[0] * np.array([1 + 1 / self._tail_increment, -1 / self._tail_increment])
        return result


@compile_kernel
def _accumulate_backward(values: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Solve sums[k] = values[k] + factors[k] sums[k + 1], for `values` (n,) and `factors` (n - 1,)."""
    sums = values.copy()
    for k in range(len(sums) - 2, -1, -1):
        sums[k] += factors[k] * sums[k + 1]
    return sums
