"""A cubic grid of cells around the brain, with a power of two along each axis."""

import math
from dataclasses import dataclass

import torch

from braingrade.imaging.geometry import WORKING_GRID, transform_points

MIN_EDGE_MM = 200
# The cube's centre lies on the midline, so that both hemispheres are divided alike.
CENTRE_VOXEL = (90, 110, 90)


@dataclass(frozen=True)
class Cells:
    """Cubes of ``size`` working voxels, numbered in C order."""

    size: int

    @property
    def per_axis(self) -> int:
        return int(2 ** math.ceil(math.log2(MIN_EDGE_MM / self.size)))

    @property
    def count(self) -> int:
        return self.per_axis**3

    def numbers(self, step: int = 1) -> torch.Tensor:
        """The cell of every ``step``-th working voxel; ``self.count`` outside the cube."""
        x, y, z = (
            (torch.arange(0, length, step, dtype=torch.int32) - first) // self.size
            for length, first in zip(WORKING_GRID.shape, self._first_voxel().tolist(), strict=True)
        )
        x, y, z = (
            side.where((side >= 0) & (side < self.per_axis), self.count) for side in (x, y, z)
        )
        numbers = (x[:, None, None] * self.per_axis + y[:, None]) * self.per_axis + z
        return numbers.clamp_(max=self.count)

    def totals(self, values: torch.Tensor, step: int = 1) -> torch.Tensor:
        """The sum in each cell of ``values`` on every ``step``-th working voxel."""
        numbers = self.numbers(step).flatten()
        return torch.bincount(numbers, values.flatten().cpu().double(), self.count + 1)[:-1]

    def paint(self, numbers: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        """The working grid with a value in each of these cells, and NaN elsewhere."""
        table = torch.full((self.count + 1,), torch.nan)
        table[numbers] = values.float()
        return table.index_select(0, self.numbers().flatten()).view(WORKING_GRID.shape)

    def points(self, numbers: torch.Tensor, per_side: int) -> torch.Tensor:
        """World coordinates ``(cells, per_side ** 3, 3)``, spread evenly through each cell."""
        corners = torch.stack(torch.unravel_index(numbers, (self.per_axis,) * 3), 1)
        along = (torch.arange(per_side) + 0.5) * self.size / per_side - 0.5
        voxels = (corners * self.size + self._first_voxel())[:, None]
        return transform_points(WORKING_GRID.affine, voxels + torch.cartesian_prod(*[along] * 3))

    def _first_voxel(self) -> torch.Tensor:
        return torch.tensor(CENTRE_VOXEL) - self.size * self.per_axis // 2
