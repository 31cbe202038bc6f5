"""Resample volumes between grids."""

import functools
from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F

from braingrade.imaging.geometry import (
    CORNERS,
    IDENTITY,
    Affine,
    Grid,
    Volume,
    bounding_box,
    flat_index,
    grid_points,
    transform_points,
)

Interpolation = Literal["bilinear", "nearest"]
POINTS_AT_ONCE = {"cpu": 2**16, "cuda": 2**24}


def world_to_sampler(grid: Grid) -> Affine:
    """World coordinates to those of ``grid_sample``: -1 to 1, last axis first."""
    scale = np.diag([*(2 / np.array(grid.shape)), 1.0])
    scale[:3, 3] = 1 / np.array(grid.shape) - 1
    return (scale @ np.linalg.inv(grid.affine))[[2, 1, 0, 3]]


def sample(channels: torch.Tensor, grid: Grid, points: torch.Tensor) -> torch.Tensor:
    """Interpolate ``(C, X, Y, Z)`` at world points ``(N, 3)``, giving ``(C, N)``; 0 outside."""
    where = transform_points(world_to_sampler(grid), points)[None, None, None]
    return F.grid_sample(channels[None], where, align_corners=False)[0, :, 0, 0]


def resample(
    volume: Volume,
    target: Grid,
    to_source: Affine = IDENTITY,
    mode: Interpolation = "bilinear",
    padding: Literal["zeros", "border"] = "zeros",
) -> torch.Tensor:
    """Values on ``target``. ``to_source`` maps the target's world to the volume's, as in ANTs."""
    source = volume.data if mode == "nearest" else volume.data.float()
    # All points outside are clamped to a rim of zeros, or to the last voxels within it.
    rimmed = F.pad(source, (1, 2) * 3).contiguous()
    to_index = np.linalg.inv(volume.affine) @ to_source @ target.affine
    to_index[:3, 3] += 1
    values = source.new_empty(target.shape)
    reach = int(padding == "zeros")
    limits = 1 - reach, np.add(source.shape, reach)
    for part, voxels in _in_parts(Grid(target.shape, to_index), *limits, source.device):
        found = _nearest(rimmed, voxels) if mode == "nearest" else _trilinear(rimmed, voxels)
        values[part] = found.view(-1, *target.shape[1:])
    return values


def _in_parts(
    grid: Grid, low: int, highs: Iterable[int], device: torch.device
) -> Iterator[tuple[slice, torch.Tensor]]:
    """A grid's points ``(3, N)`` within limits, a few slices at a time to stay in a CPU's cache."""
    plane = grid_points(Grid((1, *grid.shape[1:]), grid.affine), device).view(-1, 3).T.contiguous()
    steps = plane.new_tensor(grid.affine[:3, :1] * np.arange(grid.shape[0]))
    size = max(POINTS_AT_ONCE[device.type] // plane.shape[1], 1)
    for start in range(0, grid.shape[0], size):
        part = slice(start, start + size)
        points = (plane[:, None] + steps[:, part, None]).flatten(1)
        for along, high in zip(points, highs, strict=True):
            along.clamp_(low, high)
        yield part, points


def _nearest(data: torch.Tensor, voxels: torch.Tensor) -> torch.Tensor:
    return data.flatten().index_select(0, flat_index(voxels.add_(0.5).T, data.shape))


def _trilinear(data: torch.Tensor, voxels: torch.Tensor) -> torch.Tensor:
    """Eight lookups and seven blends, which on a CPU take half the time of grid_sample."""
    index, flat = flat_index(voxels.T, data.shape), data.flatten()
    corners = data.new_empty(len(CORNERS), len(index))
    for values, corner in zip(corners, CORNERS, strict=True):
        torch.index_select(flat[int(np.dot(corner, data.stride())) :], 0, index, out=values)
    for fraction in voxels.frac_():
        near, far = corners.chunk(2)
        corners = near.lerp_(far, fraction)
    return corners[0]


def carry(volume: Volume, target: Grid) -> torch.Tensor:
    """Nearest-neighbour resampling that computes only the bounding box of non-empty voxels.

    Empty means NaN in a map of floats, and 0 in labels.
    """
    floats = volume.data.is_floating_point()
    filled = ~volume.data.isnan() if floats else volume.data != 0
    # In NIfTI's memory order, since these arrays are large and about to be written.
    result = volume.data.new_full(target.shape[::-1], torch.nan if floats else 0).permute(2, 1, 0)
    if filled.any():
        part = volume.crop(bounding_box(filled))
        box = target.box_around(part.grid)
        # Pad with one empty voxel, to which all points outside the box are clamped.
        rimmed = part.grid.crop(tuple(slice(-1, size + 1) for size in part.grid.shape))
        data = F.pad(part.data, [1] * 6, value=torch.nan if floats else 0).contiguous()
        out = result[box].permute(2, 1, 0)
        to_index = np.linalg.inv(rimmed.affine) @ target.crop(box).affine
        stored = Grid(tuple(out.shape), to_index[:, [2, 1, 0, 3]])
        for slices, voxels in _in_parts(stored, 0, np.subtract(data.shape, 1), data.device):
            out[slices] = _nearest(data, voxels).view(-1, *out.shape[1:])
    return result


def double(data: torch.Tensor) -> torch.Tensor:
    """Upsample linearly by two, from the grid ``every(2)`` back to the odd-sized original."""
    for axis in (-1, -2, -3):
        coarse = data.movedim(axis, 0)
        shape = list(data.shape)
        shape[axis] = 2 * len(coarse) - 1
        data = data.new_empty(shape)
        fine = data.movedim(axis, 0)
        fine[::2] = coarse
        torch.lerp(coarse[:-1], coarse[1:], 0.5, out=fine[1::2])
    return data


def shrink(volume: Volume, spacing_mm: float) -> Volume:
    """Average blocks of voxels, to come as close to ``spacing_mm`` as whole blocks allow."""
    steps = np.clip(np.floor(spacing_mm / volume.grid.spacing + 0.35), 1, volume.data.shape)
    scale = np.diag([*steps, 1.0])
    scale[:3, 3] = (steps - 1) / 2
    data = volume.data.float()
    for axis, step in enumerate(map(int, steps)):  # several times faster than avg_pool3d
        blocks = data.narrow(axis, 0, data.shape[axis] // step * step).unflatten(axis, (-1, step))
        data = functools.reduce(torch.add, blocks.unbind(axis + 1))
    return Volume(data / float(steps.prod()), volume.affine @ scale)
