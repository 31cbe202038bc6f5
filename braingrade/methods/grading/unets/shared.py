"""The default ensemble: the locations share one U-Net body, and each has its own output layer.

Patches overlap sevenfold, so running the body once over the whole brain saves most of the work.
"""

import torch
from torch import nn

from braingrade.imaging.filters import halve
from braingrade.imaging.geometry import WORKING_GRID, Box, bounding_box, grid_points
from braingrade.imaging.template import template
from braingrade.methods.grading.settings import GradingSettings
from braingrade.methods.grading.unets.ensemble import Ensemble
from braingrade.methods.inputs.coarse import CoarseInput
from braingrade.methods.inputs.deviations import CHANNELS, Deviations
from braingrade.runtime.devices import channels_last, reduced_precision

STEP = 4
SIZE_MULTIPLE = 4
CONTEXT_COUNT = 4


class _Body(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        wide = 2 * width
        self.first = nn.Conv3d(CHANNELS + CONTEXT_COUNT, width, 3, padding=1)
        self.down = nn.Conv3d(width, wide, 3, stride=2, padding=1)
        self.bottom = nn.Sequential(
            nn.Conv3d(wide, wide, 3, stride=2, padding=1),
            nn.ReLU(True),
            nn.Conv3d(wide, wide, 3, padding=1),
            nn.Upsample(scale_factor=2),
        )
        self.up = nn.Sequential(nn.Conv3d(wide, width, 3, padding=1), nn.Upsample(scale_factor=2))
        self.last = nn.Conv3d(width, width, 3, padding=1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        fine = self.first(x).relu_()
        middle = self.down(fine).relu_()
        features: torch.Tensor = self.last((fine + self.up(middle + self.bottom(middle))).relu_())
        return features


class SharedEnsemble(Ensemble):
    context: torch.Tensor  # what is the same for every scan: coverage, template and position

    def __init__(self, settings: GradingSettings, coverage: torch.Tensor) -> None:
        super().__init__(settings, coverage, STEP)
        self.body = _Body(settings.width).to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        self.head = nn.Parameter(torch.randn(settings.width + 1) * 0.1)
        self.head_offsets = nn.Parameter(torch.zeros(len(self.locations), settings.width + 1))
        context = _context(coverage.cpu())
        self.box = _poolable(bounding_box(context[0] > 0), self.grid.shape)
        self.register_buffer("context", context[:, *self.box], persistent=False)
        self.deviations = Deviations(self.context[0] > 0)

    def tissues(self, maps: torch.Tensor) -> torch.Tensor:
        """The tissue fractions ``(5, x, y, z)`` inside ``self.box``."""
        return maps[1:][:, *self.box].to(self.head)

    def features(self, deviations: torch.Tensor) -> torch.Tensor:
        """The body's output ``(N, x, y, z, width)`` inside ``self.box``."""
        context = self.context.expand(len(deviations), -1, -1, -1, -1)
        x = torch.cat([deviations * self.context[0], context], 1)
        with reduced_precision(x.device):
            features: torch.Tensor = self.body(channels_last(x))
        return features.movedim(1, -1)

    def heads(self) -> torch.Tensor:
        """Each location's output layer ``(L, width + 1)``: its weights, then its bias."""
        return self.head + self.head_offsets

    def grade_patches(self, scan: CoarseInput) -> torch.Tensor:
        features = self.head.new_zeros(*self.grid.shape, len(self.head) - 1)
        features[self.box] = self.features(self.deviations(self.tissues(scan.maps))[None])[0]
        pairs = zip(self.locations, self.heads(), strict=True)
        grades = [features[self.grid.boxes[i]] @ head[:-1] + head[-1] for i, head in pairs]
        return torch.stack(grades).tanh_()


def _context(coverage: torch.Tensor) -> torch.Tensor:
    covered = halve(halve(coverage.float()))
    anatomy = [halve(halve(template(kind))) for kind in ("gm", "wm")]
    height = grid_points(WORKING_GRID.every(STEP))[..., 2] / 100
    return torch.stack([torch.ones_like(height), *anatomy, height]) * covered


def _poolable(box: Box, shape: tuple[int, ...]) -> Box:
    """The box, widened within the grid until it can be halved twice."""
    sides = []
    for side, limit in zip(box, shape, strict=True):
        size = side.stop - side.start
        size = min(size + -size % SIZE_MULTIPLE, limit - limit % SIZE_MULTIPLE)
        start = min(side.start, limit - size)
        sides.append(slice(start, start + size))
    return tuple(sides)
