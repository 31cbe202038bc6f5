"""A t test in many voxels, corrected for all of them by permutation."""

import numpy as np

from braingrade.cohort.calibration import Floats


def permutation_test(
    values: Floats, tested: Floats, others: Floats, permutations: int, seed: int
) -> tuple[Floats, Floats]:
    """t and the two-sided family-wise p of ``tested``, for values ``(people, voxels)``.

    ``others`` are the design's other columns, without an intercept.
    """
    from nilearn.mass_univariate import permuted_ols

    # One job, since nilearn would draw other permutations for another number of them.
    found = permuted_ols(
        tested[:, None],
        values,
        others if others.size else None,
        n_perm=permutations,
        random_state=seed,
        n_jobs=1,
        output_type="dict",
    )
    return found["t"][0], np.power(10, -found["logp_max_t"][0])
