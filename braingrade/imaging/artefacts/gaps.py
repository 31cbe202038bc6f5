"""Brain that is absent within the field of view: blank slices, and regions set to zero.

Overlap with the template cannot find these, because registration stretches what is left to fit.
"""

import torch

from braingrade.imaging.artefacts.probes import Probes
from braingrade.imaging.filters import dilate, erode
from braingrade.imaging.geometry import HALF_GRID, Volume, bounding_box
from braingrade.imaging.intensity import WHITE_FROM
from braingrade.imaging.regions import regions

MIN_SLICE_CONTRAST = 0.4  # of that on both sides; the cleft between the hemispheres keeps 0.6
MIN_SIDE_CONTRAST = 0.2  # of the best slice's; below it lie air and the tips of a stripped brain
GREY_FROM = 120  # in the standardised image
REACH_MM = 2
MIN_EVENNESS = 0.85  # of white matter along a few millimetres
MIN_ZERO_NEIGHBOURS = 3  # of six. Very dark fluid, as in MP2RAGE, has scattered zeros


def missing_slices(source: Volume) -> int:
    """Count stored slices that hold far less than some slice on each side of them."""
    brain = HALF_GRID.crop(bounding_box(regions(source.data.device).brain))
    data = source.data[source.grid.box_around(brain)]
    return sum(_dips(data.movedim(axis, 0)[:, ::3, ::3].flatten(1).std(1)) for axis in range(3))


def _dips(contrast: torch.Tensor) -> int:
    sides = contrast.cummax(0).values.minimum(contrast.flip(0).cummax(0).values.flip(0))
    dips = (contrast < MIN_SLICE_CONTRAST * sides) & (sides > MIN_SIDE_CONTRAST * contrast.max())
    return int(dips.sum())


def zeroed_white_cm2(head: Volume, image: torch.Tensor, seen: torch.Tensor) -> float:
    """Even in a stripped brain, cortex lies between white matter and the zeros."""
    atlas = regions(image.device)
    white = (image > WHITE_FROM) & seen & atlas.brain & ~_bared_by_stripping(atlas.points)
    steps = max(round(REACH_MM / head.grid.spacing.mean()), 1)
    probes = Probes.at(head, atlas.points[white], 3 * steps)
    count = int((_ends_in_zeros(probes, steps) | _ends_in_zeros(probes, -steps)).sum())
    return count * HALF_GRID.voxel_mm3 / (steps * head.grid.spacing.mean()) / 100


def _ends_in_zeros(probes: Probes, step: int) -> torch.Tensor:
    """Zeros ahead, and white matter behind. Bright marrow at a mask's edge has bone behind it."""
    even = probes.neighbours(-step, -2 * step, -3 * step).amin(0) > MIN_EVENNESS * probes.values()
    ends = even & (probes.neighbours(step)[0] == 0)
    beyond = Probes(probes.data, probes.indices(step)[0][ends])
    solid = (beyond.neighbours(-1, 1) == 0).sum((0, 1)) >= MIN_ZERO_NEIGHBOURS
    return ends.masked_scatter(ends, solid).any(0)


def _bared_by_stripping(points: torch.Tensor) -> torch.Tensor:
    """Around the corpus callosum and the brain stem, which have no cortex."""
    x, y, z = points.unbind(-1)
    return (x.abs() < 12) | (x.abs() < 32) & (y > -60) & (y < 10) & (z < 10)


def cut_surface_cm2(zeros: torch.Tensor, image: torch.Tensor, seen: torch.Tensor) -> float:
    """In a whole head, fluid and bone lie between the brain and any block of zeros.

    The template's outer 4 mm do not count: there, a close defacing borders on fat and marrow.
    """
    blocks = dilate(erode(zeros, 1), 1)
    cut = dilate(blocks, 1) & (image > GREY_FROM) & seen & regions(image.device).core
    return int(cut.sum()) * HALF_GRID.spacing[0] ** 2 / 100
