"""Bring any stored image to a background of zero and a bounded number of voxels."""

import numpy as np

from braingrade.imaging.filters import gaussian
from braingrade.imaging.geometry import Volume, every
from braingrade.imaging.resampling import resample, shrink
from braingrade.runtime.devices import quantiles
from braingrade.runtime.errors import UnusableScanError

FINEST_MM = 0.8  # finer voxels add time, and nothing that a 1 mm grid can hold


def conform(volume: Volume) -> Volume:
    """Downsample very fine voxels to 1 mm, and remove a negative offset."""
    data = volume.data
    background = quantiles(every(data, 4), 0.05)[0]
    if background < 0:
        data = data - background
    if float(data.min()) < 0:
        data = data.clamp(min=0)
    if float(data.max()) == float(data.min()):
        raise UnusableScanError("The image is blank: every voxel has the same value.")
    return _to_one_millimetre(volume.with_data(data))


def _to_one_millimetre(volume: Volume) -> Volume:
    if volume.grid.spacing.min() >= FINEST_MM:
        return volume
    if volume.grid.spacing.min() < 0.6:
        volume = shrink(volume, 0.85)
    spacing = volume.grid.spacing
    fine = spacing < FINEST_MM
    if not fine.any():
        return volume
    # The blur that voxels of 1 mm would have had, less what interpolation adds.
    sigmas = np.sqrt(np.clip(1 / spacing**2 - 1, 0, None) / 12) * fine
    smooth = volume.with_data(gaussian(volume.data, sigmas.tolist()))
    shape = np.where(fine, np.rint(spacing * volume.grid.shape), volume.grid.shape)
    target = volume.grid.resize([max(int(size), 2) for size in shape])
    return Volume(resample(smooth, target, padding="border"), target.affine)
