"""The paper's network: projected patches on a square grid, mixed globally and then locally."""

import math

import torch
from torch import nn


class _Block(nn.Module):
    def __init__(self, dimension: int, side: int) -> None:
        super().__init__()
        self.across_patches = nn.Sequential(
            nn.ZeroPad2d(((side - 1) // 2, side // 2, (side - 1) // 2, side // 2)),
            nn.Conv2d(dimension, dimension, side, groups=dimension),
            nn.ReLU(),
            nn.BatchNorm2d(dimension),
        )
        self.within_patches = nn.Sequential(
            nn.Conv2d(dimension, dimension, 1), nn.ReLU(), nn.BatchNorm2d(dimension)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        mixed: torch.Tensor = self.within_patches(x + self.across_patches(x))
        return mixed


class PatchNet(nn.Module):
    def __init__(self, patches: int, voxels: int, dimension: int, depth: int) -> None:
        super().__init__()
        self.side = math.isqrt(patches)
        self.projection = nn.Linear(voxels, dimension)
        self.position = nn.Parameter(0.02 * torch.randn(patches, dimension))
        self.blocks = nn.Sequential(*(_Block(dimension, self.side) for _ in range(depth)))
        self.output = nn.Linear(dimension, 1)

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        """Logits ``(N,)`` of flattened patches ``(N, M, voxels)``."""
        return self._classify(self.projection(patches))

    def with_each_blanked(self, patches: torch.Tensor) -> torch.Tensor:
        """Logits ``(1 + M,)`` of one scan: whole, then with zeros in each patch in turn."""
        blanked = torch.eye(len(patches) + 1, dtype=torch.bool, device=patches.device)[:, 1:, None]
        return self._classify(torch.where(blanked, self.projection.bias, self.projection(patches)))

    def _classify(self, projected: torch.Tensor) -> torch.Tensor:
        grid = (projected + self.position).unflatten(1, (self.side, self.side)).movedim(-1, 1)
        logits: torch.Tensor = self.output(self.blocks(grid).mean((2, 3)))[:, 0]
        return logits
