"""Small separable filters over the last three axes."""

import math
from collections.abc import Sequence

import torch

SPATIAL_AXES = (-3, -2, -1)


def convolve_axis(data: torch.Tensor, taps: Sequence[float], axis: int) -> torch.Tensor:
    """Filter with a symmetric kernel given from its centre outwards; zero beyond the edges."""
    result = data * taps[0]
    size = data.shape[axis]
    for offset, tap in enumerate(taps[1:size], start=1):
        length = size - offset
        result.narrow(axis, offset, length).add_(data.narrow(axis, 0, length), alpha=tap)
        result.narrow(axis, 0, length).add_(data.narrow(axis, offset, length), alpha=tap)
    return result


def convolve(data: torch.Tensor, taps: Sequence[float]) -> torch.Tensor:
    """The same symmetric kernel along each axis."""
    for axis in SPATIAL_AXES:
        data = convolve_axis(data, taps, axis)
    return data


def gaussian(data: torch.Tensor, sigmas: float | Sequence[float]) -> torch.Tensor:
    """Smooth with standard deviations in voxels: one, or one for each axis."""
    per_axis = [sigmas] * 3 if isinstance(sigmas, int | float) else sigmas
    for axis, sigma in zip(SPATIAL_AXES, per_axis, strict=True):
        if sigma <= 0:
            continue
        taps = [math.exp(-0.5 * (i / sigma) ** 2) for i in range(math.ceil(2.5 * sigma) + 1)]
        total = 2 * sum(taps) - taps[0]
        data = convolve_axis(data, [tap / total for tap in taps], axis)
    return data


def dilate(mask: torch.Tensor, radius: int) -> torch.Tensor:
    """Grow a mask by a cube of ``radius`` voxels."""
    mask = mask.bool()
    for axis in SPATIAL_AXES:
        grown, size = mask.clone(), mask.shape[axis]
        for offset in range(1, min(radius + 1, size)):
            for here, there in ((offset, 0), (0, offset)):
                part = grown.narrow(axis, here, size - offset).view(torch.uint8)
                part |= mask.narrow(axis, there, size - offset).view(torch.uint8)
        mask = grown
    return mask


def erode(mask: torch.Tensor, radius: int) -> torch.Tensor:
    """Shrink a mask by a cube of ``radius`` voxels; the array's edge does not erode it."""
    return ~dilate(~mask, radius)


def halve(data: torch.Tensor) -> torch.Tensor:
    """Downsample by two, with a tent filter that weights every input voxel equally.

    A mask gives the share that it fills. It is summed in bytes, which is several times faster.
    """
    data = data.view(torch.uint8) if data.dtype == torch.bool else data.float()
    for axis in SPATIAL_AXES:
        moved = data.movedim(axis, 0)
        even, odd = moved[::2], moved[1::2]
        result = even * 2
        result[: len(odd)].add_(odd)
        result[1:].add_(odd[: len(even) - 1])
        data = result.movedim(0, axis)
    return data.contiguous() / 64
