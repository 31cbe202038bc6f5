"""A U-Net at 2 mm that sees all 1 mm samples, and a read-out that labels each 1 mm voxel."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn

from braingrade.imaging.filters import halve
from braingrade.imaging.geometry import CORNERS, Grid, every, grid_points
from braingrade.imaging.intensity import WHITE
from braingrade.runtime.devices import channels_last
from braingrade.segmentation.features import MARGIN, NEIGHBOURS, Features, Voxels
from braingrade.segmentation.labels import CLASS_COUNT

WAVELENGTHS_MM = (320.0, 160.0, 80.0, 40.0)
POSITION_CHANNELS = 3 * 2 * len(WAVELENGTHS_MM)
SIZE_MULTIPLE = 16
FEATURES = 64
SHARP_MM = 1.5  # scans finer than this are smoothed before they are halved
ALL = slice(None)


@dataclass(frozen=True)
class View:
    """A standardised image on a 1 mm grid in template space."""

    image: torch.Tensor
    coverage: torch.Tensor
    grid: Grid
    voxel_mm: float  # of the scan that it came from

    def padded(self) -> "View":
        padding = [pad for size in self.image.shape[::-1] for pad in (0, -size % SIZE_MULTIPLE)]
        image, coverage = F.pad(self.image, padding), F.pad(self.coverage, padding)
        return View(image, coverage, Grid(tuple(image.shape), self.grid.affine), self.voxel_mm)


class _Conv(nn.Conv3d):
    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__(inputs, outputs, kernel, stride, padding=kernel // 2)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if self.kernel_size != (1, 1, 1):
            return channels_last(super().forward(input))
        # On one thread in float32, torch would copy the voxels into another layout and back.
        return F.linear(input.movedim(1, -1), self.weight.flatten(1), self.bias).movedim(-1, 1)


class Residual(nn.Module):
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
        self.stem = nn.Sequential(
            _Conv(2 + len(CORNERS), 16), nn.ReLU(True), _Conv(16, 16), nn.ReLU(True)
        )
        widths = (48, 96, 128)
        self.down = nn.ModuleList(
            _Conv(a, b, stride=2) for a, b in itertools.pairwise((16, *widths))
        )
        self.place = nn.ModuleList(_Conv(POSITION_CHANNELS, width, 1) for width in widths)
        self.encode = nn.ModuleList(Residual(width) for width in widths)
        self.up = nn.ModuleList(_Conv(b, a, 1) for a, b in itertools.pairwise((32, *widths)))
        self.decode = nn.ModuleList(Residual(width) for width in widths[:-1])
        self.skip = _Conv(16, 32, 1)
        self.detail = _Conv(2 + len(CORNERS), 32)
        self.refine = _Conv(32, 32)
        self.mix = nn.Linear(32 + 3 + len(NEIGHBOURS) - 1, FEATURES)
        self.classify = nn.Linear(FEATURES, CLASS_COUNT)

    def forward(self, views: Sequence[View]) -> list[Features]:
        """The views must have one shape."""
        views = [view.padded() for view in views]
        channels = channels_last(torch.stack([_input_channels(view) for view in views]))
        x = fine = self.stem(channels)
        skips = []
        for level, down in enumerate(self.down):
            grids = [view.grid.every(2 ** (level + 2)) for view in views]
            position = torch.cat([_position(grid, x.device) for grid in grids])
            x = self.encode[level](down(x) + self.place[level](position))
            skips.append(x)
        for level in (1, 0):
            x = self.decode[level](skips[level] + _double(self.up[level + 1](x)))
        x = self.skip(fine).add_(self.detail(channels)).add_(_double(self.up[0](x)))
        contexts = self.refine(x.relu()).add_(x).movedim(1, -1).unbind()
        images = [F.pad(view.image, [MARGIN] * 6).div_(WHITE) for view in views]
        return [Features(*pair) for pair in zip(contexts, images, strict=True)]

    def read_out(self, voxels: Voxels, classes: torch.Tensor | slice = ALL) -> torch.Tensor:
        """Logits ``(N, classes)`` of voxels, whose own intensities sharpen the borders."""
        own, context = voxels.around[:1], voxels.context
        steps = (own - own.new_tensor([[0.35], [0.6], [0.8]])).mul_(4).tanh_().mul_(2)
        edges = voxels.around[1:].sub(own).clamp_(-0.7, 0.7).mul_(3)
        local = torch.cat([steps, edges, torch.ones_like(own)]).to(context.dtype)
        of_context, of_local = self.mix.weight.split([context.shape[1], len(local) - 1], 1)
        of_local = torch.cat([of_local, self.mix.bias[:, None]], 1)
        hidden = (of_local @ local).addmm_(of_context.to(local), context.T)
        weight, bias = self.classify.weight[classes], self.classify.bias[classes]
        return (weight @ hidden.relu_()).float().add_(bias[:, None]).T


def _input_channels(view: View) -> torch.Tensor:
    """At 2 mm: the image, its coverage, and how each of the eight 1 mm samples differs from it."""
    image, coverage = view.image, view.coverage
    seen, half = every(coverage, 2), every(image, 2)
    if view.voxel_mm < SHARP_MM:
        half = halve(image) / halve(coverage).clamp(min=1e-3)
    half = half.clamp(max=2 * WHITE)
    channels = [half * (2 / WHITE) - 1, torch.ones_like(half)]
    for x, y, z in CORNERS:
        sample = every(image[x:, y:, z:], 2).clamp(max=2 * WHITE)
        channels.append((sample - half) * (6 / WHITE) * every(coverage[x:, y:, z:], 2))
    return torch.stack(channels) * seen


def _double(x: torch.Tensor) -> torch.Tensor:
    return F.interpolate(x, scale_factor=2.0)


def _position(grid: Grid, device: torch.device) -> torch.Tensor:
    frequencies = 2 * torch.pi / torch.tensor(WAVELENGTHS_MM, device=device)
    phases = (grid_points(grid, device)[..., None] * frequencies).flatten(-2)
    return torch.cat([phases.sin(), phases.cos()], -1).movedim(-1, 0)[None]
