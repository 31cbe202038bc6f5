"""Label a standardised image, on the working grid and on the scan's own."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from braingrade.imaging.components import largest_solid
from braingrade.imaging.filters import dilate, erode
from braingrade.imaging.geometry import (
    WORKING_GRID,
    Grid,
    Volume,
    every,
    flat_index,
    transform_points,
)
from braingrade.imaging.resampling import carry
from braingrade.imaging.template import template_brain
from braingrade.runtime.devices import Batching, reduced_precision
from braingrade.segmentation.islands import without_islands
from braingrade.segmentation.labels import CLASS_COUNT, LABELS, to_labels
from braingrade.segmentation.network import CORNERS, Features, SegmentationNetwork, View

# No cavity reaches the last slices, and with them the network would need 16 more.
VIEWED = (slice(0, 176), slice(0, WORKING_GRID.shape[1]), slice(0, 176))
CAVITY_REACH = 3  # voxels of 2 mm by which the cavity may exceed the template's brain
FINEST_INTERPOLATED_MM3 = 0.3  # finer grids take the nearest working voxel's label
VOXELS_AT_ONCE = {"cpu": 8192, "cuda": 2**18}  # on a CPU, few enough to stay in its cache


@dataclass(frozen=True)
class Segmentation:
    """On the working grid."""

    labels: torch.Tensor
    runner_up: torch.Tensor  # each voxel's second most likely label
    lead: torch.Tensor  # the first label's share of the two, from 0.5 to 1
    template_mm3: torch.Tensor  # (133,) sums of those shares, which are steadier than counts


@torch.no_grad()
def segment(
    network: SegmentationNetwork, image: torch.Tensor, coverage: torch.Tensor, voxel_mm: float
) -> Segmentation:
    """Run the network once, and read out every voxel in or next to the cranial cavity."""
    view = View(image[VIEWED], coverage[VIEWED], WORKING_GRID.crop(VIEWED), voxel_mm)
    with reduced_precision(image.device):
        [features] = network([view])
    region = _near_cavity(network, features, coverage)
    parts = map(_two_most_likely, _logits(network, features, region.nonzero()))
    first, second, lead = (torch.cat(each) for each in zip(*parts, strict=True))
    volumes = lead.new_zeros(CLASS_COUNT, dtype=torch.float64)
    volumes.index_add_(0, first, lead.double()).index_add_(0, second, (1 - lead).double())
    labels, runner_up = (_fill(region, to_labels(each), 0) for each in (first, second))
    return Segmentation(
        without_islands(labels), runner_up, _fill(region, lead, 1), volumes[1:].cpu()
    )


def labels_on(found: Segmentation, grid: Grid) -> torch.Tensor:
    """Labels on another grid that is placed in template space.

    At borders the probabilities are interpolated, which leaves no steps of the working grid.
    """
    labels = carry(Volume(found.labels, WORKING_GRID.affine), grid)
    if grid.voxel_mm3 < FINEST_INTERPOLATED_MM3:
        return without_islands(labels)
    voxels = carry(Volume(_borders(found.labels), WORKING_GRID.affine), grid).nonzero()
    to_working = np.linalg.inv(WORKING_GRID.affine) @ grid.affine
    for part in voxels.split(VOXELS_AT_ONCE[voxels.device.type]):
        labels[*part.T] = _vote(found, transform_points(to_working, part))
    return without_islands(labels)


def _borders(labels: torch.Tensor) -> torch.Tensor:
    borders = torch.zeros_like(labels, dtype=torch.bool)
    for axis, size in enumerate(labels.shape):
        differs = labels.narrow(axis, 1, size - 1) != labels.narrow(axis, 0, size - 1)
        for start in (0, 1):
            borders.narrow(axis, start, size - 1).logical_or_(differs)
    return borders


def _vote(found: Segmentation, points: torch.Tensor) -> torch.Tensor:
    """The label with the largest interpolated probability at working voxel coordinates."""
    points = points.clamp(min=0).minimum(points.new_tensor(WORKING_GRID.shape) - 1.001)
    x, y, z = torch.stack([1 - points.frac(), points.frac()], -1).unbind(1)
    weights = (x[:, :, None, None] * y[:, None, :, None] * z[:, None, None, :]).flatten(1)
    corners = flat_index(points.new_tensor(CORNERS), WORKING_GRID.shape)
    index = (flat_index(points, WORKING_GRID.shape)[:, None] + corners).flatten()
    first, second, lead = (
        values.flatten().index_select(0, index).view(weights.shape)
        for values in (found.labels, found.runner_up, found.lead)
    )
    votes = weights.new_zeros(len(points), LABELS[-1] + 1)
    votes.scatter_add_(1, first.long(), weights * lead)
    votes.scatter_add_(1, second.long(), weights * (1 - lead))
    return _most_likely(votes)[:, 0].byte()


def _near_cavity(
    network: SegmentationNetwork, features: Features, coverage: torch.Tensor
) -> torch.Tensor:
    """The covered voxels in or next to the one connected cavity, where labels may lie."""
    seen = every(coverage, 2)
    asked = seen & dilate(every(template_brain(), 2).to(seen), CAVITY_REACH)
    cavity = torch.zeros_like(seen)
    logits = _logits(network, features, 2 * asked.nonzero())
    cavity[asked] = torch.cat([part[:, 1:].amax(1) > part[:, 0] for part in logits])
    # Eroding first cuts the thin bridges by which tissue of the neck or scalp would hang on.
    core = largest_solid(erode(cavity | ~seen, 2) & cavity)
    near = dilate(dilate(core, 3) & cavity, 1)
    for axis in range(3):
        near = near.repeat_interleave(2, axis)
    return near[:-1, :-1, :-1] & coverage


def _logits(
    network: SegmentationNetwork, features: Features, voxels: torch.Tensor
) -> Iterator[torch.Tensor]:
    def read_out(part: slice) -> torch.Tensor:
        with reduced_precision(voxels.device):
            return network.read_out(features, voxels[part]).float()

    # Even no voxels give one result, so that callers can always join them.
    return Batching(VOXELS_AT_ONCE[voxels.device.type]).map(read_out, max(len(voxels), 1))


def _two_most_likely(logits: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    first = _most_likely(logits)
    best = logits.gather(1, first)
    second = _most_likely(logits.scatter_(1, first, -torch.inf))
    return first[:, 0], second[:, 0], (best - logits.gather(1, second))[:, 0].sigmoid()


def _most_likely(scores: torch.Tensor) -> torch.Tensor:
    if scores.device.type != "cpu":
        return scores.argmax(1, keepdim=True)
    return torch.from_numpy(scores.numpy().argmax(1, keepdims=True))  # several times faster


def _fill(region: torch.Tensor, values: torch.Tensor, outside: int) -> torch.Tensor:
    return values.new_full(region.shape, outside).masked_scatter_(region, values)
