"""What the segmenter's U-Net gives at 2 mm, and what its read-out needs of that at 1 mm."""

import itertools
from dataclasses import dataclass
from functools import cache

import torch
import torch.nn.functional as F

from braingrade.imaging.geometry import CORNERS, flat_index

MARGIN = 2
# A voxel, its face and edge neighbours, and the second voxel along each axis.
NEIGHBOURS = sorted(
    (step for step in itertools.product(range(-2, 3), repeat=3) if sum(map(abs, step)) <= 2),
    key=lambda step: sum(map(abs, step)),
)


@dataclass(frozen=True)
class Voxels:
    context: torch.Tensor  # (N, 32)
    around: torch.Tensor  # (25, N) intensities. With the voxels last, arithmetic is vectorised.


@dataclass(frozen=True)
class Features:
    context: torch.Tensor  # (X / 2, Y / 2, Z / 2, 32)
    image: torch.Tensor  # at 1 mm, with white matter at 1 and a margin all round

    def at(self, cells: torch.Tensor, corners: int = len(CORNERS)) -> Voxels:
        """The eight voxels of each 2 mm cell ``(M, 3)``, corner by corner, or only the first.

        They share most of their lookups. Each lies on a 2 mm point or halfway to the next.
        """
        shape, steps = self.context.shape[:3], cells.new_tensor(CORNERS[:corners])
        points = (cells + steps[:, None]).minimum(cells.new_tensor(shape) - 1)
        context = F.embedding(flat_index(points, shape), self.context.flatten(0, 2))
        for axis in range(corners.bit_length() - 1):
            pairs = context.unflatten(0, (2**axis, 2, -1))
            pairs[:, 1].add_(pairs[:, 0]).mul_(0.5)
        offsets, rows = _lookups(corners, cells.device)
        index = flat_index(offsets, self.image.shape)[:, None] + flat_index(
            2 * cells, self.image.shape
        )
        values = self.image.flatten().index_select(0, index.flatten()).view(index.shape)
        around = values.index_select(0, rows)
        return Voxels(context.flatten(0, 1), around.unflatten(0, (-1, corners)).flatten(1))


@cache
def _lookups(corners: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """The distinct voxels around a cell, and which of them each neighbour of each corner is."""
    wanted = torch.tensor(NEIGHBOURS)[:, None] + torch.tensor(CORNERS[:corners]) + MARGIN
    offsets, rows = wanted.flatten(0, 1).unique(dim=0, return_inverse=True)
    return offsets.to(device), rows.to(device)
