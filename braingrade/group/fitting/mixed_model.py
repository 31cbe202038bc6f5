"""A linear mixed model with an intercept and a slope for each person, fitted by REML.

It is the model of statsmodels' MixedLM, which loops over people and takes seconds for each
structure of a large study. Here each person is reduced to a few sums, once. The tests compare
the two.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from braingrade.cohort.calibration import Floats

LOWER_TRIANGLE = np.tril_indices(2)
START = np.array([5.0, 0.0, 1.0])  # people differ far more than one person's scans do
MAX_RATIO = 1e3  # of a random effect's SD to the residual SD


def fit_mixed_model(
    y: Floats, x: Floats, years: Floats, person: NDArray[np.intp]
) -> tuple[Floats, Floats] | None:
    """The coefficients of ``x`` and their covariance. None if ``y`` has no noise to test with.

    Each person's rows must be adjacent.
    """
    # Fitting what least squares leave keeps the sums small, and so precise.
    start = np.linalg.lstsq(x, y, rcond=None)[0]
    left = y - x @ start
    if left.std() <= 1e-9 * np.abs(y).max():
        return None
    sums = _Sums.of(np.c_[x, left], years, person)
    bounds = [(-MAX_RATIO, MAX_RATIO)] * len(START)
    best = minimize(sums.deviance, START, jac=True, bounds=bounds, options={"ftol": 1e-11})
    fit = sums.solve(best.x)
    return start + fit.coefficients, fit.unscaled * fit.residual / sums.df


@dataclass(frozen=True)
class _Solution:
    coefficients: Floats
    unscaled: Floats  # (X' V⁻¹ X)⁻¹
    residual: float  # r' V⁻¹ r
    spread: Floats  # I + Z'Z Ψ for each person, whose determinant is that of V
    weighted: Floats  # Z' V⁻¹ W for each person


@dataclass(frozen=True)
class _Sums:
    """Z is a person's ones and years, W is X beside y, and V = I + Z Ψ Z'."""

    zz: Floats  # (people, 2, 2)
    zw: Floats  # (people, 2, columns)
    ww: Floats
    df: int

    @classmethod
    def of(cls, w: Floats, years: Floats, person: NDArray[np.intp]) -> "_Sums":
        z = np.c_[np.ones(len(years)), years]
        starts = np.flatnonzero(np.diff(person, prepend=-1))
        zz, zw = (np.add.reduceat(z[:, :, None] * each[:, None], starts) for each in (z, w))
        return cls(zz, zw, w.T @ w, len(w) - w.shape[1] + 1)

    def solve(self, triangle: Floats) -> _Solution:
        psi = _root(triangle) @ _root(triangle).T
        spread = np.eye(2) + self.zz @ psi
        weighted = np.linalg.inv(spread) @ self.zw
        gram = self.ww - np.tensordot(self.zw, psi @ weighted, ((0, 1), (0, 1)))
        unscaled = np.linalg.inv(gram[:-1, :-1])
        coefficients = unscaled @ gram[:-1, -1]
        residual = max(gram[-1, -1] - coefficients @ gram[:-1, -1], 1e-14 * self.ww[-1, -1])
        return _Solution(coefficients, unscaled, residual, spread, weighted)

    def deviance(self, triangle: Floats) -> tuple[float, Floats]:
        """Minus twice the restricted log-likelihood, but for a constant, and its gradient."""
        fit = self.solve(triangle)
        value = (
            np.linalg.slogdet(fit.spread)[1].sum()
            - np.linalg.slogdet(fit.unscaled)[1]
            + self.df * np.log(fit.residual)
        )
        zx, zr = fit.weighted[..., :-1], fit.weighted @ np.r_[-fit.coefficients, 1]
        by_psi = (
            np.linalg.solve(fit.spread, self.zz).sum(0)
            - np.tensordot(zx @ fit.unscaled, zx, ((0, 2), (0, 2)))
            - self.df / fit.residual * zr.T @ zr
        )
        return value, (2 * by_psi @ _root(triangle))[LOWER_TRIANGLE]


def _root(triangle: Floats) -> Floats:
    """The Cholesky factor of Ψ."""
    root = np.zeros((2, 2))
    root[LOWER_TRIANGLE] = triangle
    return root
