"""Sharp and soft scans of one brain, simulated before preprocessing.

Blur also moves the registration, the bias field and the tissue levels, which no change of a
preprocessed crop can imitate.
"""

from collections.abc import Iterator

import numpy as np

from braingrade.imaging.filters import gaussian
from braingrade.imaging.geometry import Volume
from braingrade.imaging.resampling import resample

GAMMAS = (0.37, 0.65), (0.8, 1.2)  # the first range flattens the contrast, as many sequences do


def simulated_rescans(brain: Volume, rng: np.random.Generator) -> Iterator[list[Volume]]:
    """For each contrast: a sharp scan, a blurred one, and one with large voxels."""
    for gammas in GAMMAS:
        detail = brain.data - gaussian(brain.data, 0.8)
        sharpened = (brain.data + rng.uniform(0.2, 1.2) * detail).clamp(min=0) * (brain.data > 0)
        sharp = brain.with_data(sharpened ** rng.uniform(*gammas))
        blurred = gaussian(sharp.data, rng.uniform(0.7, 1.2))
        yield [sharp, sharp.with_data(blurred), _coarser(sharp, rng.uniform(1.6, 2.2))]


def _coarser(scan: Volume, voxel_mm: float) -> Volume:
    grid = scan.grid.resize([round(mm / voxel_mm) for mm in scan.grid.spacing * scan.grid.shape])
    smooth = gaussian(scan.data, 0.27 * np.sqrt(voxel_mm**2 - 1))
    return Volume(resample(scan.with_data(smooth), grid), grid.affine)
