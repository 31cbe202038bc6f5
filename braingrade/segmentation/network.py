"""A U-Net at 2 mm whose features can be read out at any point, so labels come at any resolution."""

import itertools

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from braingrade.imaging.geometry import Grid, grid_points, transform_points
from braingrade.imaging.intensity import WHITE
from braingrade.runtime.devices import channels_last
from braingrade.segmentation.labels import CLASS_COUNT

WAVELENGTHS_MM = (320.0, 160.0, 80.0, 40.0)
POSITION_CHANNELS = 3 * 2 * len(WAVELENGTHS_MM)
SIZE_MULTIPLE = 8
FEATURES = 64


class _Conv(nn.Conv3d):
    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__(inputs, outputs, kernel, stride, padding=kernel // 2)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        # On one thread in float32, a kernel of 1 loses the layout, which slows all that follows.
        return channels_last(super().forward(input))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _Conv(width, width), _Conv(width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = x + self.second(self.first(x.relu()).relu_())
        return result


class SegmentationNetwork(nn.Module):
    """It has no normalisation layers, so crops, slabs and whole heads are treated alike."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(_Conv(2, 16), nn.ReLU(True), _Conv(16, 16), nn.ReLU(True))
        widths = (48, 96, 128)
        self.down = nn.ModuleList(
            _Conv(a, b, stride=2) for a, b in itertools.pairwise((16, *widths))
        )
        self.place = nn.ModuleList(_Conv(POSITION_CHANNELS, width, 1) for width in widths)
        self.encode = nn.ModuleList(_Residual(width) for width in widths)
        self.up = nn.ModuleList(_Conv(b, a, 1) for a, b in itertools.pairwise((32, *widths)))
        self.decode = nn.ModuleList(_Residual(width) for width in widths[:-1])
        self.skip = _Conv(16, 32, 1)
        self.refine = _Conv(32, 32)
        self.mix = nn.Linear(32 + 3, FEATURES)
        self.classify = nn.Linear(FEATURES, CLASS_COUNT)

    def forward(self, image: torch.Tensor, coverage: torch.Tensor, grid: Grid) -> torch.Tensor:
        """Features ``(X, Y, Z, 32)`` of a standardised image on a 2 mm grid in template space."""
        x = torch.stack([image.clamp(max=2 * WHITE) * (2 / WHITE) - 1, torch.ones_like(image)])
        x = fine = self.stem(channels_last((x * coverage)[None]))
        skips = []
        for level, down in enumerate(self.down):
            position = _position(grid.every(2 ** (level + 1)), image.device)
            x = self.encode[level](down(x) + self.place[level](position))
            skips.append(x)
        for level in (1, 0):
            x = self.decode[level](skips[level] + _double(self.up[level + 1](x)))
        x = self.skip(fine) + _double(self.up[0](x))
        features: torch.Tensor = (x + self.refine(x.relu()))[0].movedim(0, -1)
        return features.float()

    def read_out(
        self, features: torch.Tensor, grid: Grid, points: torch.Tensor, intensity: torch.Tensor
    ) -> torch.Tensor:
        """Logits ``(N, 134)`` at template points ``(N, 3)``, whose own intensity sharpens edges."""
        relative = intensity[:, None] / WHITE
        steps = torch.tanh(4 * (relative - relative.new_tensor([0.35, 0.6, 0.8])))
        hidden = self.mix(torch.cat([_interpolate(features, grid, points), 2 * steps], 1))
        logits: torch.Tensor = self.classify(hidden.relu_())
        return logits


def _double(x: torch.Tensor) -> torch.Tensor:
    return F.interpolate(x, scale_factor=2.0)


def _position(grid: Grid, device: torch.device) -> torch.Tensor:
    frequencies = 2 * torch.pi / torch.tensor(WAVELENGTHS_MM, device=device)
    phases = (grid_points(grid, device)[..., None] * frequencies).flatten(-2)
    return torch.cat([phases.sin(), phases.cos()], -1).movedim(-1, 0)[None]


def _interpolate(features: torch.Tensor, grid: Grid, points: torch.Tensor) -> torch.Tensor:
    """Trilinear, as a weighted lookup of rows: many times faster than grid_sample on a CPU."""
    with torch.autocast(points.device.type, enabled=False):
        index = transform_points(np.linalg.inv(grid.affine), points).T.contiguous()
    last = index.new_tensor(grid.shape)[:, None] - 1
    index = index.clamp(min=0).minimum(last)
    low = index.floor().minimum(last - 1)
    x, y, z = torch.stack([1 - (index - low), index - low], 1)
    weights = (x[:, None, None] * y[:, None] * z).flatten(0, 2).T.contiguous()
    strides = (grid.shape[1] * grid.shape[2], grid.shape[2], 1)
    corners = torch.tensor(list(itertools.product((0, 1), repeat=3))) @ torch.tensor(strides)
    first = (low[0] * strides[0] + low[1] * strides[1] + low[2]).long()
    rows = first[:, None] + corners.to(first)
    return F.embedding_bag(rows, features.flatten(0, 2), per_sample_weights=weights, mode="sum")
