"""The grid of overlapping patches, and the fusion of their grades into one map."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from braingrade.imaging.geometry import WORKING_GRID, Box

PATCH_MM = (64, 96, 64)  # 32 x 48 x 32 voxels at 2 mm


def within(data: torch.Tensor, box: Box) -> torch.Tensor:
    """A view of the box in the last three axes."""
    x, y, z = box
    return data[..., x, y, z]


@dataclass(frozen=True)
class PatchGrid:
    """Evenly spaced patches, from edge to edge of every ``step``-th point of the working grid."""

    per_axis: int = 5
    step: int = 2

    @property
    def shape(self) -> tuple[int, ...]:
        return WORKING_GRID.every(self.step).shape

    @property
    def patch_shape(self) -> tuple[int, ...]:
        return tuple(size // self.step for size in PATCH_MM)

    @cached_property
    def boxes(self) -> list[Box]:
        sides = [
            [
                slice(int(start), int(start) + patch)
                for start in np.rint(np.linspace(0, size - patch, self.per_axis))
            ]
            for size, patch in zip(self.shape, self.patch_shape, strict=True)
        ]
        return list(itertools.product(*sides))

    def covered(self, coverage: torch.Tensor) -> list[int]:
        """The locations that hold a covered voxel. The others get no network."""
        return [location for location, box in enumerate(self.boxes) if coverage[box].any()]

    def extract(self, data: torch.Tensor, locations: Iterable[int]) -> torch.Tensor:
        """Patches ``(L, ..., x, y, z)`` of one scan."""
        return torch.stack([within(data, self.boxes[location]) for location in locations])

    def fuse(
        self, patches: torch.Tensor, locations: Sequence[int], weights: torch.Tensor
    ) -> torch.Tensor:
        """At each voxel, the weighted mean of the patches over it; 0 where there is none."""
        total = patches.new_zeros(*patches.shape[1:-3], *self.shape)
        norm = patches.new_zeros(self.shape)
        for patch, location, weight in zip(patches, locations, weights.tolist(), strict=True):
            within(total, self.boxes[location]).add_(patch, alpha=weight)
            norm[self.boxes[location]] += weight
        return total / norm.clamp(min=torch.finfo(norm.dtype).tiny)

    def transfer_order(self, locations: Sequence[int]) -> dict[int, int | None]:
        """For each location, in training order, the nearest one that is trained before it.

        Training spreads from the centre, so the result is a shallow tree with many branches.
        """
        corners = {i: np.array([side.start for side in self.boxes[i]]) for i in locations}
        middle = np.mean(list(corners.values()), axis=0)
        parents: dict[int, int | None] = {}
        for location in sorted(locations, key=lambda i: np.linalg.norm(corners[i] - middle)):
            gaps = {i: float(np.linalg.norm(corners[i] - corners[location])) for i in parents}
            parents[location] = min(gaps, key=gaps.__getitem__, default=None)
        return parents
