"""Bring any stored image to a background of zero and a bounded number of voxels."""

import numpy as np

from braingrade.imaging.filters import gaussian
from braingrade.imaging.geometry import Volume, every
from braingrade.imaging.masking import MAX_STRIPPED_MM3
from braingrade.imaging.resampling import resample, shrink
from braingrade.runtime.devices import quantiles
from braingrade.runtime.errors import UnusableScanError

FINEST_MM = 0.8  # finer voxels add time, and nothing that a 1 mm grid can hold
MIN_FILL_SHARE = 0.05  # of the voxels, that have exactly one value
FAR_SHARE = 0.15  # of the range of intensities


def conform(volume: Volume) -> Volume:
    """Move the darkest level to zero, wherever it lay, and downsample very fine voxels to 1 mm."""
    data = volume.data
    if float(data.max()) == float(data.min()):
        raise UnusableScanError("The image is blank: every voxel has the same value.")
    for find_floor in (_floor, _floor_within_padding):
        floor = find_floor(Volume(every(data, 3), volume.grid.every(3).affine))
        if floor or float(data.min()) < 0:
            data = (data - floor).clamp_(min=0)
    return _to_one_millimetre(volume.with_data(data))


def _floor(sample: Volume) -> float:
    """The level of no signal. A constant that is added to the image is added to it too."""
    lowest, low, high = quantiles(sample.data, 0.005, 0.05, 0.99)
    is_fill_value = float((sample.data == low).float().mean()) > MIN_FILL_SHARE
    # Values far below the air are ringing or overflow. Those near it may be fluid, as in MP2RAGE.
    return low if is_fill_value or low - lowest > FAR_SHARE * (high - low) else lowest


def _floor_within_padding(sample: Volume) -> float:
    """That of a whole head whose air is far above the zeros with which it was padded or defaced."""
    imaged = sample.data[sample.data > 0]
    if len(imaged) * sample.grid.voxel_mm3 < MAX_STRIPPED_MM3:  # its darkest part is not air
        return 0.0
    air, tissue = quantiles(imaged, 0.03, 0.95)
    return air if air > FAR_SHARE * tissue else 0.0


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
