"""Non-local means over the nearest neighbours of each voxel."""

import itertools

import torch

from braingrade.imaging.filters import SPATIAL_AXES, convolve, convolve_axis
from braingrade.runtime.devices import quantiles

# Half of the 18 face and edge neighbours: a pair of voxels shares one weight.
OFFSETS = [
    offset
    for offset in itertools.product((-1, 0, 1), repeat=3)
    if offset > (0, 0, 0) and sum(map(abs, offset)) <= 2
]
PATCH_VOXELS = 27
REACH = 2  # one voxel to a neighbour, and one more to the edge of its patch
SLICES_AT_ONCE = {"cpu": 16, "cuda": 1024}  # on a CPU, few enough to stay in its cache


def estimate_noise(data: torch.Tensor, mask: torch.Tensor) -> float:
    """The noise's standard deviation, from the median absolute second difference along all axes."""
    for axis in SPATIAL_AXES:
        data = convolve_axis(data, [2.0, -1.0], axis)
    detail = data[mask].abs()
    return quantiles(detail, 0.5)[0] * 1.4826 / 6**1.5 if len(detail) else 0.0


def denoise(data: torch.Tensor, noise: float) -> torch.Tensor:
    """Average each voxel with neighbours whose 3x3x3 surroundings look alike."""
    if noise <= 0:
        return data
    size, result = SLICES_AT_ONCE[data.device.type], torch.empty_like(data)
    for start in range(0, len(data), size):
        slab = data[max(start - REACH, 0) : start + size + REACH]
        result[start : start + size] = _averaged(slab, noise)[min(start, REACH) :][:size]
    return result


def _averaged(data: torch.Tensor, noise: float) -> torch.Tensor:
    total, weights = data.clone(), torch.ones_like(data)
    for offset in OFFSETS:
        here = tuple(slice(max(-step, 0), -step if step > 0 else None) for step in offset)
        there = tuple(slice(max(step, 0), step if step < 0 else None) for step in offset)
        distance = convolve((data[here] - data[there]).div_(noise).square_(), [1.0, 1.0])
        # Patches that differ only by noise have a squared distance of 2 per voxel: full weight.
        weight = distance.mul_(-0.5 / PATCH_VOXELS).add_(1).clamp_(-20, 0).exp_()
        for near, far in ((here, there), (there, here)):
            total[near].addcmul_(weight, data[far])
            weights[near].add_(weight)
    return total.div_(weights)
