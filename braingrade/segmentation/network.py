"""A U-Net at 2 mm that sees all 1 mm samples, and a read-out that labels each 1 mm voxel."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn

from braingrade.imaging.filters import halve
from braingrade.imaging.geometry import Grid, every, flat_index, grid_points
from braingrade.imaging.intensity import WHITE
from braingrade.runtime.devices import channels_last
from braingrade.segmentation.labels import CLASS_COUNT

WAVELENGTHS_MM = (320.0, 160.0, 80.0, 40.0)
POSITION_CHANNELS = 3 * 2 * len(WAVELENGTHS_MM)
SIZE_MULTIPLE = 16
FEATURES = 64
SHARP_MM = 1.5  # scans finer than this are smoothed before they are halved
MARGIN = 2
CORNERS = list(itertools.product((0, 1), repeat=3))
# A voxel, its face and edge neighbours, and the second voxel along each axis.
NEIGHBOURS = sorted(
    (step for step in itertools.product(range(-2, 3), repeat=3) if sum(map(abs, step)) <= 2),
    key=lambda step: sum(map(abs, step)),
)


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


@dataclass(frozen=True)
class Features:
    """What the read-out needs of one image."""

    context: torch.Tensor  # (X / 2, Y / 2, Z / 2, 32)
    image: torch.Tensor  # at 1 mm, with white matter at 1 and a margin all round


class _Conv(nn.Conv3d):
    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__(inputs, outputs, kernel, stride, padding=kernel // 2)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        # On one thread in float32, a kernel of 1 loses the layout, which slows all that follows.
        return channels_last(super().forward(input))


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

    def read_out(self, features: Features, voxels: torch.Tensor) -> torch.Tensor:
        """Logits ``(N, 134)`` of voxels ``(N, 3)``, whose own intensities sharpen the borders."""
        context, around = _interpolate(features.context, voxels), _around(features.image, voxels)
        own = around[:1]
        steps = (own - own.new_tensor([[0.35], [0.6], [0.8]])).mul_(4).tanh_().mul_(2)
        edges = around[1:].sub_(own).clamp_(-0.7, 0.7).mul_(3)
        local = torch.cat([steps, edges]).to(context.dtype)
        of_context, of_local = self.mix.weight.split([context.shape[1], len(local)], 1)
        hidden = F.linear(context, of_context, self.mix.bias).addmm(local.T, of_local.T)
        logits: torch.Tensor = self.classify(hidden.relu_())
        return logits


def _input_channels(view: View) -> torch.Tensor:
    """At 2 mm: the image, its coverage, and how each of the eight 1 mm samples differs from it."""
    image, coverage = view.image, view.coverage
    seen, half = every(coverage, 2), every(image, 2)
    if view.voxel_mm < SHARP_MM:
        half = halve(image) / halve(coverage.float()).clamp(min=1e-3)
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


def _around(image: torch.Tensor, voxels: torch.Tensor) -> torch.Tensor:
    """Intensities ``(25, N)``. With the voxels last, all arithmetic on them is vectorised."""
    steps = flat_index(voxels.new_tensor(NEIGHBOURS) + MARGIN, image.shape)
    index = steps[:, None] + flat_index(voxels, image.shape)
    return image.flatten().index_select(0, index.flatten()).view(index.shape)


def _interpolate(context: torch.Tensor, voxels: torch.Tensor) -> torch.Tensor:
    """Trilinear, as a lookup of rows: many times faster than grid_sample on a CPU.

    A 1 mm voxel lies on a 2 mm point or halfway to the next, so it is the mean of its corners.
    """
    shape, corners = context.shape[:3], voxels.new_tensor(CORNERS)
    voxels = voxels.T.contiguous().int().minimum(2 * voxels.new_tensor(shape).int()[:, None] - 2)
    steps = flat_index(corners[:, None] * corners, shape)  # for each way of lying between points
    rows = steps.index_select(0, flat_index((voxels & 1).T, (2, 2, 2)))
    rows += flat_index((voxels >> 1).T, shape)[:, None]
    return F.embedding_bag(rows, context.flatten(0, 2), mode="sum").div_(len(CORNERS))
