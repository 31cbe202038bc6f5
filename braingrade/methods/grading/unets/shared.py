"""The default ensemble: the locations share one body, and each has its own output layer.

Patches overlap sevenfold, so running the body once over the whole brain saves most of the work.
"""

from functools import cache

import torch
from torch import nn

from braingrade.imaging.filters import halve
from braingrade.imaging.geometry import WORKING_GRID, Box, bounding_box, grid_points
from braingrade.imaging.template import template
from braingrade.methods.grading.settings import GradingSettings
from braingrade.methods.grading.unets.bodies import BODIES, Body
from braingrade.methods.grading.unets.ensemble import Ensemble
from braingrade.methods.grading.unets.patches import within
from braingrade.methods.inputs.coarse import CoarseInput
from braingrade.methods.inputs.deviations import Deviations

STEP = 4
SIZE_MULTIPLE = 4


class SharedEnsemble(Ensemble):
    context: torch.Tensor  # what is the same for every scan: coverage, template and position
    map_of_label: torch.Tensor  # which of the body's maps grades each label

    def __init__(self, settings: GradingSettings, coverage: torch.Tensor) -> None:
        super().__init__(settings, coverage, STEP)
        self.body = BODIES[settings.networks](settings.width)
        outputs = self.body.outputs
        self.head = nn.Parameter(torch.tensor([1 / outputs] * outputs + [0.0]))
        self.head_offsets = nn.Parameter(torch.zeros(len(self.locations), outputs + 1))
        self.register_buffer("map_of_label", _map_of_label(self.body), persistent=False)
        context = _context(coverage.cpu())
        self.box = _poolable(bounding_box(context[0] > 0), self.grid.shape)
        self.register_buffer("context", context[:, *self.box], persistent=False)
        self.deviations = Deviations(self.context[0] > 0, self.body.smoothing)

    def tissues(self, maps: torch.Tensor) -> torch.Tensor:
        """The tissue fractions ``(5, x, y, z)`` inside ``self.box``."""
        tissues = maps[1:][:, *self.box].to(self.head)
        # Only jitter needs the fractions that are extrapolated past the coverage.
        return tissues if self.body.needs_jitter else tissues * self.context[0]

    def shares(self, maps: torch.Tensor) -> torch.Tensor:
        """How much of each voxel each of the body's maps grades: ``(maps, x, y, z)``."""
        own = maps[2:][: len(self.body.own_maps)].float()
        return torch.cat([(maps[:1] - own.sum(0)).clamp(min=0), own])

    def features(self, deviations: torch.Tensor, voxels: torch.Tensor) -> torch.Tensor:
        """The body's output ``(N, voxels, maps, outputs)``. ``voxels`` counts the covered ones."""
        features: torch.Tensor = self.body(deviations, voxels, self.deviations, self.context)
        return features

    def heads(self) -> torch.Tensor:
        """Each location's output layer ``(L, outputs + 1)``: its weights, then its bias."""
        return self.head + self.head_offsets

    def grade_patches(self, scan: CoarseInput) -> torch.Tensor:
        deviations = self.deviations(self.tissues(scan.maps))
        everywhere = torch.arange(deviations.shape[1], device=deviations.device)
        covered = self.features(deviations[None], everywhere)[0].movedim(0, -1)
        features = covered.new_zeros(*covered.shape[:2], *self.grid.shape)
        within(features, self.box).copy_(self.deviations.as_image(covered))
        patches, heads = self.grid.extract(features, self.locations).flatten(3), self.heads()
        grades = (patches * heads[:, None, :-1, None]).sum(2).add_(heads[:, -1, None, None])
        return grades.tanh_().unflatten(-1, self.grid.patch_shape)

    def as_one_map(self, maps: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Each voxel takes the grade of its own tissue.

        The tissues are joined after interpolation, or a thin one would take on its neighbours'.
        """
        own = self.map_of_label.index_select(0, labels.to(maps.device).flatten().int())
        joined = super().as_one_map(maps[0], labels)
        for number, grades in enumerate(maps[1:], 1):
            here = own.view(labels.shape) == number
            torch.where(here, super().as_one_map(grades, labels), joined, out=joined)
        return joined


def _map_of_label(body: Body) -> torch.Tensor:
    table = torch.zeros(256, dtype=torch.uint8)
    for number, labels in enumerate(body.own_maps, 1):
        table[list(labels)] = number
    return table


def _context(coverage: torch.Tensor) -> torch.Tensor:
    return _everywhere() * halve(halve(coverage))


@cache
def _everywhere() -> torch.Tensor:
    anatomy = [halve(halve(template(kind))) for kind in ("gm", "wm")]
    height = grid_points(WORKING_GRID.every(STEP))[..., 2] / 100
    return torch.stack([torch.ones_like(height), *anatomy, height])


def _poolable(box: Box, shape: tuple[int, ...]) -> Box:
    """The box, widened within the grid until it can be halved twice."""
    sides = []
    for side, limit in zip(box, shape, strict=True):
        size = side.stop - side.start
        size = min(size + -size % SIZE_MULTIPLE, limit - limit % SIZE_MULTIPLE)
        start = min(side.start, limit - size)
        sides.append(slice(start, start + size))
    return tuple(sides)
