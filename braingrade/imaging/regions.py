"""Parts of the template on the 2 mm grid, where quality is measured."""

from dataclasses import dataclass
from functools import cache

import torch

from braingrade.imaging.filters import erode, gaussian, halve
from braingrade.imaging.geometry import HALF_GRID, every, grid_points
from braingrade.imaging.template import template

HALF_VOXEL_ML = HALF_GRID.voxel_mm3 / 1000
SKULL_BASE_MM = -15  # the eyes, the large arteries and most of the cerebellum lie below


@dataclass(frozen=True)
class Regions:
    points: torch.Tensor  # (X, Y, Z, 3) world coordinates
    brain: torch.Tensor
    core: torch.Tensor  # without the outer 4 mm, where heads differ after an affine
    upper: torch.Tensor  # without the outer 6 mm, and above the skull's base
    deep: torch.Tensor  # without the outer 12 mm
    rind: torch.Tensor  # the outer 22 mm
    grey: torch.Tensor
    white: torch.Tensor
    tissue: torch.Tensor  # the core, where nearly everyone has grey or white matter
    smooth: torch.Tensor  # the template's intensities


@cache
def regions(device: torch.device) -> Regions:
    t1, grey, white = (halve(template(kind).to(device)) for kind in ("t1", "gm", "wm"))
    brain, points = every(template().to(device), 2) > 0, grid_points(HALF_GRID, device)
    core = erode(brain, 2)
    upper = erode(core, 1)
    deep = erode(upper, 3)
    return Regions(
        points=points,
        brain=brain,
        core=core,
        upper=upper & (points[..., 2] > SKULL_BASE_MM),
        deep=deep,
        rind=brain & ~erode(deep, 5),
        grey=grey > 0.8,
        white=white > 0.9,
        tissue=core & (gaussian(grey + white, 0.9) > 0.8),
        smooth=gaussian(t1, 1.0),
    )
