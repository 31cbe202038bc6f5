"""Put a stripped brain into someone else's head, so that manual labels meet dura and skull."""

import torch
import torch.nn.functional as F

from braingrade.imaging.filters import gaussian, halve
from braingrade.imaging.geometry import HALF_GRID, Grid, every, grid_points
from braingrade.imaging.resampling import sample
from braingrade.segmentation.labels import OTHER_INTRACRANIAL
from recipes.segmenter.heads import Head

QUARTER_GRID = HALF_GRID.every(2)
ITERATIONS = 25


def graft(mask: torch.Tensor, donor: Head) -> torch.Tensor:
    """The donor's head without its brain, and its cavity, bent to fit around ``mask``.

    Both ``(2, ...)`` are on the half grid.
    """
    brain = donor.half_labels > OTHER_INTRACRANIAL
    image = every(donor.image, 2).float()
    fluid = image[donor.half_labels == OTHER_INTRACRANIAL].quantile(0.4)
    hollow = torch.stack([image.masked_fill(brain, fluid), (donor.half_labels > 0).float()])
    shift = _demons(_envelope(halve(mask)), _envelope(brain.float()))
    shift = F.interpolate(shift[None], HALF_GRID.shape, mode="trilinear", align_corners=True)[0]
    return _warp(hollow, HALF_GRID, shift)


def _envelope(mask: torch.Tensor) -> torch.Tensor:
    """The outer surface, with the sulci closed, as a soft edge at 4 mm."""
    return halve((4 * gaussian(mask, 1.2) - 1.5).clamp(0, 1))


def _demons(fixed: torch.Tensor, moving: torch.Tensor) -> torch.Tensor:
    """The smooth shift ``(3, ...)`` in mm at which ``moving`` matches ``fixed``."""
    shift = torch.zeros(3, *fixed.shape)
    for _ in range(ITERATIONS):
        moved = _warp(moving[None], QUARTER_GRID, shift)[0]
        slope, error = torch.stack(torch.gradient(moved + fixed)) / 2, fixed - moved
        step = 4 * error * slope / (slope.square().sum(0) + error.square() + 1e-3)
        shift = gaussian(shift + 1.5 * gaussian(step, 1.2), 0.4)
    return shift


def _warp(channels: torch.Tensor, grid: Grid, shift: torch.Tensor) -> torch.Tensor:
    points = grid_points(grid) + shift.movedim(0, -1)
    return sample(channels, grid, points.reshape(-1, 3)).view(channels.shape)
