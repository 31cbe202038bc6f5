"""Repair unsigned integers that were stored as signed ones."""

import torch

from braingrade.imaging.geometry import Volume

PERIODS = (2**8, 2**16)
MIN_JUMP = 0.75  # of the period, between typical neighbours of opposite sign


def undo_overflow(volume: Volume) -> tuple[Volume, int]:
    """The true values, and how many voxels had wrapped to negative ones."""
    data = volume.data
    low, high = map(float, data.aminmax())
    period = next((each for each in PERIODS if -each / 2 <= low < 0 < high < each / 2), None)
    if period is None or high - low < MIN_JUMP * period or not _wraps(data, period):
        return volume, 0
    negative = data < 0
    return volume.with_data(data + period * negative), int(negative.sum())


def _wraps(data: torch.Tensor, period: int) -> bool:
    """True negatives are reached through zero. Wrapped ones lie next to the highest values."""
    here, there = data[..., 1:], data[..., :-1]
    crossing = (here < 0) != (there < 0)
    jumps = (here[crossing] - there[crossing]).abs()
    return bool(jumps.median() > MIN_JUMP * period) and not jumps.frac().any()
