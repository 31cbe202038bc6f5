"""Voxel grids in world space (RAS, millimetres)."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Affine = NDArray[np.floating[Any]]
Box = tuple[slice, ...]
IDENTITY: Affine = np.eye(4)
CORNERS = list(itertools.product((0, 1), repeat=3))


@dataclass(frozen=True, eq=False)
class Grid:
    """A shape, and the affine that takes its voxel indices to world coordinates."""

    shape: tuple[int, ...]
    affine: Affine

    @property
    def spacing(self) -> NDArray[np.float64]:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_mm3(self) -> float:
        return float(abs(np.linalg.det(self.affine[:3, :3])))

    def every(self, step: int) -> Grid:
        """The grid of every ``step``-th point, starting with the first."""
        shape = tuple(-(-size // step) for size in self.shape)
        return Grid(shape, self.affine @ np.diag([step, step, step, 1.0]))

    def crop(self, box: Box) -> Grid:
        shift = np.eye(4)
        shift[:3, 3] = [side.start for side in box]
        return Grid(tuple(side.stop - side.start for side in box), self.affine @ shift)

    def resize(self, shape: Sequence[int]) -> Grid:
        """The same field of view, divided into another number of voxels."""
        factors = np.divide(self.shape, shape)
        scale = np.diag([*factors, 1.0])
        scale[:3, 3] = (factors - 1) / 2
        return Grid(tuple(shape), self.affine @ scale)

    def box_around(self, other: Grid) -> Box:
        """The part of this grid that holds ``other``."""
        corners = (np.indices((2, 2, 2)).reshape(3, -1).T * other.shape) - 0.5
        matrix = np.linalg.inv(self.affine) @ other.affine
        indices = corners @ matrix[:3, :3].T + matrix[:3, 3]
        lows = np.clip(np.floor(indices.min(0)), 0, np.subtract(self.shape, 1))
        highs = np.clip(np.ceil(indices.max(0)) + 1, lows + 1, self.shape)
        return tuple(slice(int(low), int(high)) for low, high in zip(lows, highs, strict=True))


@dataclass(frozen=True, eq=False)
class Volume:
    """Values ``(X, Y, Z)`` and the affine that places them in the world."""

    data: torch.Tensor
    affine: Affine

    @property
    def grid(self) -> Grid:
        return Grid(tuple(self.data.shape[-3:]), self.affine)

    def crop(self, box: Box) -> Volume:
        return Volume(self.data[box], self.grid.crop(box).affine)

    def with_data(self, data: torch.Tensor) -> Volume:
        return Volume(data, self.affine)


WORKING_GRID = Grid(
    (181, 217, 181),
    np.array([[1.0, 0, 0, -90], [0, 1, 0, -126], [0, 0, 1, -72], [0, 0, 0, 1]]),
)
HALF_GRID = WORKING_GRID.every(2)


def every(data: torch.Tensor, step: int) -> torch.Tensor:
    """The values ``(..., X, Y, Z)`` on :meth:`Grid.every`."""
    return data[..., ::step, ::step, ::step]


def flat_index(voxels: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """Where voxels ``(..., 3)`` lie in a flattened array of ``shape``; fractions are dropped."""
    x, y, z = voxels.int().unbind(-1)
    return z.add(y, alpha=shape[2]).add_(x, alpha=shape[1] * shape[2])


def corner_indices(voxels: torch.Tensor, grid: Grid) -> torch.Tensor:
    """The flat indices ``(8 * N,)`` of the cubes that start at voxels, corner by corner."""
    steps = flat_index(voxels.new_tensor(CORNERS), grid.shape)
    return (steps[:, None] + flat_index(voxels, grid.shape)).flatten()


def transform_points(matrix: Affine, points: torch.Tensor) -> torch.Tensor:
    """Apply an affine to points ``(..., 3)``."""
    affine = torch.as_tensor(matrix, dtype=torch.float32, device=points.device)
    return points.float() @ affine[:3, :3].T + affine[:3, 3]


def grid_points(grid: Grid, device: torch.device | None = None) -> torch.Tensor:
    """World coordinates ``(X, Y, Z, 3)`` of every voxel centre."""
    affine = torch.as_tensor(grid.affine, dtype=torch.float32, device=device)
    x, y, z = (
        torch.arange(size, device=device)[:, None] * affine[:3, axis]
        for axis, size in enumerate(grid.shape)
    )
    return (x[:, None, None] + y[None, :, None] + affine[:3, 3]) + z[None, None, :]


def bounding_box(mask: torch.Tensor, margin: int = 0) -> Box:
    """The smallest box around a mask that is not empty, widened within the array."""
    if mask.stride(0) < mask.stride(2):  # in NIfTI's memory order
        return bounding_box(mask.permute(2, 1, 0), margin)[::-1]
    mask = mask.bool().view(torch.uint8)
    plane = mask.amax(0)
    profiles = (mask.flatten(1).amax(1), plane.amax(1), plane.amax(0))
    spans = [(profile.nonzero()[:, 0], len(profile)) for profile in profiles]
    return tuple(
        slice(max(int(hits[0]) - margin, 0), min(int(hits[-1]) + 1 + margin, size))
        for hits, size in spans
    )
