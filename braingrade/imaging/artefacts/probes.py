"""Read a scan's own voxels at points of the template, since resampling would hide its faults."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from braingrade.imaging.geometry import Volume, flat_index, transform_points

MIN_PROBES = 500  # fewer say nothing reliable


@dataclass(frozen=True)
class Probes:
    data: torch.Tensor  # (X, Y, Z), contiguous
    index: torch.Tensor  # (N,) into the flattened data

    @classmethod
    def at(cls, placed: Volume, points: torch.Tensor, reach: int) -> Probes:
        """The voxels nearest to world points, if ``reach`` more lie on every side of them."""
        voxels = transform_points(np.linalg.inv(placed.affine), points).round()
        inside = (voxels >= reach) & (voxels < voxels.new_tensor(placed.grid.shape) - reach)
        return cls(placed.data.contiguous(), flat_index(voxels[inside.all(1)], placed.grid.shape))

    @property
    def enough(self) -> bool:
        return len(self.index) >= MIN_PROBES

    def values(self) -> torch.Tensor:
        return self.data.flatten()[self.index]

    def indices(self, *steps: int) -> torch.Tensor:
        """``(steps, axes, N)``: the voxels so many steps further along each axis."""
        offsets = self.index.new_tensor(steps)[:, None] * self.index.new_tensor(self.data.stride())
        return self.index + offsets[..., None]

    def neighbours(self, *steps: int) -> torch.Tensor:
        """The values at :meth:`indices`."""
        index = self.indices(*steps)
        return self.data.flatten().index_select(0, index.flatten()).view(index.shape)
