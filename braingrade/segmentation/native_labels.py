"""Carry a segmentation from the working grid to the scan's own."""

import numpy as np
import torch

from braingrade.imaging.geometry import (
    WORKING_GRID,
    Grid,
    Volume,
    corner_indices,
    flat_index,
    transform_points,
)
from braingrade.imaging.resampling import carry
from braingrade.segmentation.islands import without_islands
from braingrade.segmentation.segmenter import VOXELS_AT_ONCE, Segmentation

FINEST_INTERPOLATED_MM3 = 0.3  # finer grids take the nearest working voxel's label
AT_BORDER = 255  # no label has this number


def labels_on(found: Segmentation, grid: Grid) -> torch.Tensor:
    """Labels on another grid that is placed in template space.

    At borders the probabilities are interpolated, which leaves no steps of the working grid.
    """
    if grid.voxel_mm3 < FINEST_INTERPOLATED_MM3:
        return without_islands(carry(Volume(found.labels, WORKING_GRID.affine), grid))
    marked = found.labels.maximum(_borders(found.labels).view(torch.uint8) * AT_BORDER)
    labels = carry(Volume(marked, WORKING_GRID.affine), grid)
    stored = labels.permute(2, 1, 0)  # as it lies in memory
    to_working = (np.linalg.inv(WORKING_GRID.affine) @ grid.affine)[:, [2, 1, 0, 3]]
    for part in (stored == AT_BORDER).nonzero().split(VOXELS_AT_ONCE[labels.device.type]):
        voted = _vote(found, transform_points(to_working, part))
        stored.view(-1).scatter_(0, flat_index(part, stored.shape).long(), voted)
    return without_islands(labels)


def _borders(labels: torch.Tensor) -> torch.Tensor:
    borders = torch.zeros_like(labels, dtype=torch.bool)
    for axis, size in enumerate(labels.shape):
        differs = labels.narrow(axis, 1, size - 1) != labels.narrow(axis, 0, size - 1)
        for start in (0, 1):
            borders.narrow(axis, start, size - 1).logical_or_(differs)
    return borders


def _vote(found: Segmentation, points: torch.Tensor) -> torch.Tensor:
    """The label with the largest interpolated probability at working voxel coordinates.

    It is sought among the labels of the eight voxels around each point.
    """
    points = points.clamp(min=0).minimum(points.new_tensor(WORKING_GRID.shape) - 1.001)
    fractions = points.T.contiguous().frac_()
    x, y, z = torch.stack([1 - fractions, fractions], 1)
    weights = (x[:, None, None] * y[:, None] * z).flatten(0, 2)
    index = corner_indices(points, WORKING_GRID)
    first, second, lead = (
        values.flatten().index_select(0, index).view(weights.shape)
        for values in (found.labels, found.runner_up, found.lead)
    )
    candidates, votes = first.long(), weights.new_zeros(AT_BORDER, len(points))
    votes.scatter_add_(0, candidates, lead.mul_(weights))
    votes.scatter_add_(0, second.long(), weights.sub_(lead))
    # The label rides in the last byte of its share, so that amax finds both.
    shares = votes.gather(0, candidates).mul_(2**22).int()
    return shares.bitwise_left_shift_(8).add_(first).amax(0).byte()
