"""Resample volumes between grids."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F

from braingrade.imaging.geometry import (
    IDENTITY,
    Affine,
    Grid,
    Volume,
    bounding_box,
    grid_points,
    transform_points,
)

Interpolation = Literal["bilinear", "nearest"]
POINTS_AT_ONCE = {"cpu": 2**17, "cuda": 2**24}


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
    matrix = world_to_sampler(volume.grid) @ to_source @ target.affine
    source = volume.data.float().contiguous()
    values = source.new_empty(target.shape)
    for part, where in _points_in_parts(Grid(target.shape, matrix), source.device):
        # grid_sample spreads only its batch over threads, so each slice is one item.
        items = source.expand(len(where), 1, -1, -1, -1)
        values[part] = F.grid_sample(items, where[:, None], mode, padding, False)[:, 0, 0]
    return values.to(volume.data.dtype) if mode == "nearest" else values


def _points_in_parts(grid: Grid, device: torch.device) -> Iterator[tuple[slice, torch.Tensor]]:
    """:func:`grid_points`, a few slices at a time, so that they stay in a CPU's cache."""
    plane = grid_points(Grid((1, *grid.shape[1:]), grid.affine), device)
    steps = torch.arange(grid.shape[0], device=device)[:, None] * plane.new_tensor(
        grid.affine[:3, 0]
    )
    size = max(POINTS_AT_ONCE[device.type] // plane[..., 0].numel(), torch.get_num_threads())
    for start in range(0, grid.shape[0], size):
        part = slice(start, start + size)
        yield part, plane + steps[part].repeat(1, grid.shape[2]).view(-1, 1, grid.shape[2], 3)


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
        data = F.pad(part.data, [1] * 6, value=torch.nan if floats else 0)
        _look_up(data, np.linalg.inv(rimmed.affine) @ target.crop(box).affine, result[box])
    return result


def _look_up(data: torch.Tensor, to_index: Affine, out: torch.Tensor) -> None:
    """Nearest-neighbour lookup into ``out``, several times faster than grid_sample on a CPU."""
    flat, out = data.contiguous().flatten(), out.permute(2, 1, 0)
    plane = grid_points(Grid((1, *out.shape[1:]), to_index[:, [2, 1, 0, 3]]), data.device)
    plane = plane.movedim(-1, 0).contiguous() + 0.5  # so that truncating rounds
    size = max(POINTS_AT_ONCE[data.device.type] // plane[0].numel(), 1)
    for part in torch.arange(len(out), device=data.device).split(size):
        index = torch.zeros(len(part), *out.shape[1:], dtype=torch.int32, device=data.device)
        for axis, length in enumerate(data.shape):
            along = plane[axis] + (part * to_index[axis, 2])[:, None, None]
            index.mul_(length).add_(along.clamp_(0, length - 1).int())
        out[int(part[0]) : int(part[-1]) + 1] = flat.index_select(0, index.flatten()).view(
            index.shape
        )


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
    data = F.avg_pool3d(volume.data.float()[None], tuple(int(step) for step in steps))[0]
    return Volume(data, volume.affine @ scale)
