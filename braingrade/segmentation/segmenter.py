"""Label a standardised image, on the working grid and on the scan's own."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F

from braingrade.imaging.components import largest_solid
from braingrade.imaging.filters import dilate, erode, halve
from braingrade.imaging.geometry import (
    HALF_GRID,
    WORKING_GRID,
    Grid,
    Volume,
    every,
    transform_points,
)
from braingrade.imaging.resampling import carry, sample
from braingrade.imaging.template import template_brain
from braingrade.runtime.devices import Batching, reduced_precision
from braingrade.segmentation.labels import CLASS_COUNT, to_labels
from braingrade.segmentation.network import SIZE_MULTIPLE, SegmentationNetwork

SHARP_MM = 1.5  # scans finer than this are blurred like the 2 mm training heads
CAVITY_REACH = 3  # voxels of 2 mm by which the cavity may exceed the template's brain
FINEST_READ_OUT_MM3 = 0.3  # finer grids take the working grid's labels
POINTS_AT_ONCE = {"cpu": 8192, "cuda": 2**18}  # on a CPU, few enough to stay in its cache


@dataclass(frozen=True)
class Segmentation:
    """The network's view of one scan, from which labels can be read on any grid."""

    network: SegmentationNetwork
    features: Volume  # (X, Y, Z, C) on the padded half grid
    image: torch.Tensor
    region: torch.Tensor  # on the working grid: covered, and in or near the cavity

    def logits(self, points: torch.Tensor, intensity: torch.Tensor) -> Iterator[torch.Tensor]:
        grid = Grid(tuple(self.features.data.shape[:3]), self.features.affine)

        def read_out(part: slice) -> torch.Tensor:
            with reduced_precision(points.device):
                logits = self.network.read_out(
                    self.features.data, grid, points[part], intensity[part]
                )
            return logits.float()

        # Even no points give one result, so that callers can always join them.
        return Batching(POINTS_AT_ONCE[points.device.type]).map(read_out, max(len(points), 1))


@torch.no_grad()
def segment(
    network: SegmentationNetwork, image: torch.Tensor, coverage: torch.Tensor, voxel_mm: float
) -> Segmentation:
    """Run the network once, and find the one connected cavity in which labels may lie."""
    seen = every(coverage, 2)
    half = every(image, 2)
    if voxel_mm < SHARP_MM:
        half = halve(image) / halve(coverage.float()).clamp(min=1e-3)
    padding = [pad for size in half.shape[::-1] for pad in (0, -size % SIZE_MULTIPLE)]
    padded = F.pad(half, padding)
    with reduced_precision(image.device):
        features = network(padded, F.pad(seen, padding), Grid(padded.shape, HALF_GRID.affine))
    everywhere = Segmentation(network, Volume(features, HALF_GRID.affine), image, coverage)
    asked = seen & dilate(every(template_brain(), 2).to(seen), CAVITY_REACH)
    points = transform_points(HALF_GRID.affine, asked.nonzero())
    cavity = torch.zeros_like(seen)
    cavity[asked] = torch.cat(
        [part[:, 1:].amax(1) > part[:, 0] for part in everywhere.logits(points, half[asked])]
    )
    # Eroding first cuts the thin bridges by which tissue of the neck or scalp would hang on.
    core = largest_solid(erode(cavity | ~seen, 2) & cavity)
    near = dilate(dilate(core, 3) & cavity, 1)
    for axis in range(3):
        near = near.repeat_interleave(2, axis)
    return Segmentation(network, everywhere.features, image, near[:-1, :-1, :-1] & coverage)


@torch.no_grad()
def working_labels(found: Segmentation) -> tuple[torch.Tensor, torch.Tensor]:
    """Labels on the working grid, and the 133 volumes in template mm3 from soft probabilities."""
    points = transform_points(WORKING_GRID.affine, found.region.nonzero())
    volumes = torch.zeros(CLASS_COUNT, dtype=torch.float64, device=points.device)
    classes = []
    for logits in found.logits(points, found.image[found.region]):
        classes.append(_most_likely(logits))
        volumes += logits.softmax(1).sum(0)
    return _fill(found.region, classes), volumes[1:].cpu()


@torch.no_grad()
def labels_on(found: Segmentation, working: torch.Tensor, grid: Grid) -> torch.Tensor:
    """Labels on another grid that is placed in template space, read out at its own voxels."""
    if grid.voxel_mm3 < FINEST_READ_OUT_MM3 or not working.any():
        return carry(Volume(working, WORKING_GRID.affine), grid)
    region = carry(Volume(found.region, WORKING_GRID.affine), grid)
    points = transform_points(grid.affine, region.nonzero())
    intensity = sample(found.image[None], WORKING_GRID, points)[0]
    return _fill(region, [_most_likely(logits) for logits in found.logits(points, intensity)])


def _most_likely(logits: torch.Tensor) -> torch.Tensor:
    if logits.is_cuda:
        return logits.argmax(1)
    return torch.from_numpy(np.argmax(logits.numpy(), 1))  # several times faster than torch's


def _fill(region: torch.Tensor, classes: list[torch.Tensor]) -> torch.Tensor:
    labels = torch.zeros_like(region, dtype=torch.uint8)
    labels[region] = to_labels(torch.cat(classes))
    return labels
