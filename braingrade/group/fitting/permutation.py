"""A t test in many voxels, corrected for all of them by permutation (Freedman and Lane, 1983)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import orth

from braingrade.cohort.calibration import Floats

PERMUTATIONS_AT_ONCE, VOXELS_AT_ONCE = 100, 2048
ROUNDING = 1e-5  # of the error's share of the sum of squares, in single precision


def permutation_test(
    values: Floats, tested: Floats, others: Floats, permutations: int, seed: int
) -> tuple[Floats, Floats]:
    """t and the two-sided family-wise p of ``tested``, for values ``(people, voxels)``.

    ``others`` are the design's other columns, without an intercept. Many permutations share one
    matrix product, which is far faster than nilearn's loop over them.
    """
    nuisance = orth(others - others.mean(0)) if others.size else others
    basis = np.vstack([_unit_residuals(tested[:, None], nuisance).T, nuisance.T])
    residuals, freedom = _unit_residuals(values, nuisance), len(values) - len(basis) - 1
    observed = _effect_ratio(basis[None], residuals)[0]
    orders = np.random.default_rng(seed).permuted(
        np.tile(np.arange(len(values)), (permutations, 1)), axis=1
    )
    largest, single = np.zeros(permutations), residuals.astype(np.float32)
    for start in range(0, permutations, PERMUTATIONS_AT_ONCE):
        part = slice(start, start + PERMUTATIONS_AT_ONCE)
        shuffled = np.ascontiguousarray(basis[:, orders[part]].swapaxes(0, 1), np.float32)
        for first in range(0, values.shape[1], VOXELS_AT_ONCE):
            ratios = _effect_ratio(shuffled, single[:, first : first + VOXELS_AT_ONCE])
            largest[part] = np.maximum(largest[part], ratios.max(1))
    # A permutation that equals the observed one must count, which matters in small groups.
    least = observed / (1 + ROUNDING * (1 + observed))
    as_large = permutations - np.searchsorted(np.sort(largest), least)
    t = np.sign(basis[0] @ residuals) * np.sqrt(freedom * observed)
    return t, (1 + as_large) / (1 + permutations)


def _unit_residuals(values: Floats, nuisance: Floats) -> Floats:
    """Each column without its mean and the orthonormal ``nuisance``, and of length 1."""
    residuals = values - values.mean(0)
    residuals -= nuisance @ (nuisance.T @ residuals)
    residuals /= np.linalg.norm(residuals, axis=0).clip(min=1e-30)
    return residuals


def _effect_ratio(bases: NDArray[Any], residuals: NDArray[Any]) -> Floats:
    """The first column's sum of squares over the error's, for bases ``(N, columns, people)``."""
    squares = (bases.reshape(-1, len(residuals)) @ residuals).reshape(*bases.shape[:2], -1)
    np.square(squares, out=squares)
    ratios: Floats = squares[:, 0] / (1 - squares.sum(1)).clip(min=1e-7)
    return ratios
