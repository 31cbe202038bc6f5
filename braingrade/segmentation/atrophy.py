"""Simulated ageing, to teach a segmenter trained on healthy heads what patients look like."""

import numpy as np
import torch

from braingrade.imaging.filters import gaussian
from braingrade.imaging.geometry import HALF_GRID, WORKING_GRID, every, grid_points
from braingrade.imaging.resampling import sample
from braingrade.segmentation import labels as names
from braingrade.segmentation.labels import is_any

FLUID = 35.0
FLOW_STEPS = 6
# Structures, the reach of their pull (mm), and the range by which their walls move out (mm).
CHANGES = [
    (names.LATERAL_VENTRICLES, 5.0, (1.0, 7.0)),
    (names.LATERAL_VENTRICLES, 11.0, (0.0, 12.0)),
    (names.THIRD_VENTRICLE, 4.0, (0.0, 3.0)),
    *[((horn,), 4.0, (1.0, 6.0)) for horn in names.TEMPORAL_HORNS],
    *[((hippocampus,), 3.0, (-1.5, 0.0)) for hippocampus in names.HIPPOCAMPI],
]


def simulate_atrophy(
    image: torch.Tensor, labels: torch.Tensor, rng: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """Enlarge ventricles, shrink hippocampi, widen sulci and darken white matter, at 1 mm."""
    sources = _source_points(labels, rng)

    def warp(data: torch.Tensor) -> torch.Tensor:
        return sample(data[None].float(), WORKING_GRID, sources).view(WORKING_GRID.shape)

    index = (sources - torch.tensor(WORKING_GRID.affine[:3, 3])).round().long()
    index = index.clamp(min=0).minimum(torch.tensor(WORKING_GRID.shape) - 1)
    moved = labels[index[:, 0], index[:, 1], index[:, 2]].view(WORKING_GRID.shape)
    image = warp(image)
    # A stretched thin horn would stay grey from partial volume; a real large one is dark.
    ventricles = is_any(moved, names.LATERAL_VENTRICLES + names.TEMPORAL_HORNS).float()
    image = _blend(image, FLUID, (2.5 * gaussian(ventricles, 1.0) - 1).clamp(0, 1))
    image = _darken_white_matter(image, moved, ventricles, rng)
    return _widen_sulci(image, moved, rng)


def _source_points(labels: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """For each working voxel ``(N, 3)``, where its tissue lay before."""
    velocity = torch.zeros(3, *HALF_GRID.shape)
    points = grid_points(HALF_GRID)
    for structures, reach, bounds in CHANGES:
        mask = every(is_any(labels, structures), 2).float()
        pull = torch.stack(torch.gradient(gaussian(mask, reach / 2)))
        if structures == names.LATERAL_VENTRICLES:  # the septum between them must stay thin
            pull[0] *= ((points[..., 0].abs() - 4) / 8).clamp(0, 1)
        velocity += pull * (rng.uniform(*bounds) / FLOW_STEPS / (pull.abs().max() + 1e-9))
    points = points.reshape(-1, 3)
    for _ in range(FLOW_STEPS):
        points = points + sample(velocity, HALF_GRID, points).T
    field = points.T.reshape(1, 3, *HALF_GRID.shape)
    field = torch.nn.functional.interpolate(
        field, WORKING_GRID.shape, mode="trilinear", align_corners=True
    )
    return field[0].flatten(1).T


def _darken_white_matter(
    image: torch.Tensor, labels: torch.Tensor, ventricles: torch.Tensor, rng: np.random.Generator
) -> torch.Tensor:
    noise = torch.from_numpy(rng.random((1, 1, 14, 16, 14), dtype=np.float32))
    patchy = torch.nn.functional.interpolate(noise, WORKING_GRID.shape, mode="trilinear")[0, 0]
    lesions = (gaussian(ventricles, 3.5) * patchy * rng.uniform(0, 25)).clamp(0, 1)
    white = gaussian(is_any(labels, names.CEREBRAL_WHITE_MATTER).float(), 0.8)
    return _blend(image, rng.uniform(110, 190), lesions * white)


def _widen_sulci(
    image: torch.Tensor, labels: torch.Tensor, rng: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    fluid = gaussian(((labels == names.OTHER_INTRACRANIAL) & (image < 130)).float(), 1.2)
    lost = (fluid > rng.uniform(0.25, 0.6)) & is_any(labels, names.CORTEX)
    image = _blend(image, FLUID, gaussian(lost.float(), 0.7))
    return image, labels.masked_fill(lost, names.OTHER_INTRACRANIAL)


def _blend(image: torch.Tensor, level: float, share: torch.Tensor) -> torch.Tensor:
    """Darken towards ``level``; what is darker already stays."""
    return image - share * (image - level).clamp(min=0)
