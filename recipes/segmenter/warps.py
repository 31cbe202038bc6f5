"""Random changes of shape: pose, smooth deformation, and structures that grow or shrink."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial.transform import Rotation

from braingrade.imaging.filters import gaussian
from braingrade.imaging.geometry import (
    HALF_GRID,
    Affine,
    Box,
    Grid,
    bounding_box,
    grid_points,
    transform_points,
)
from braingrade.imaging.resampling import sample
from braingrade.segmentation import labels as names
from braingrade.segmentation.labels import is_any

FLOW_STEPS = 4
WAVES = ((40, 2.2), (16, 1.0), (8, 0.3))  # the spacing of random shifts, and their spread, in mm


@dataclass(frozen=True)
class Change:
    """How far the walls of some structures move outwards, in mm."""

    structures: tuple[int, ...]
    reach_mm: float
    healthy: tuple[float, float]
    atrophied: tuple[float, float]
    between_visits: float = 0.0  # at most, either way


CHANGES = [
    Change(names.LATERAL_VENTRICLES, 5.0, (-0.5, 1.5), (1.0, 7.0)),
    Change(names.LATERAL_VENTRICLES, 11.0, (0.0, 1.0), (0.0, 13.0)),
    Change(names.THIRD_VENTRICLE, 4.0, (0.0, 0.7), (0.5, 3.5)),
    *[Change((horn,), 3.5, (0.0, 1.0), (0.0, 6.0)) for horn in names.TEMPORAL_HORNS],
    *[Change((each,), 2.5, (-1.0, 0.9), (-1.7, 0.4), 0.6) for each in names.HIPPOCAMPI],
    *[Change((each,), 5.0, (-0.9, 0.9), (-1.2, 0.5), 0.7) for each in names.HIPPOCAMPI],
    *[Change((each,), 3.0, (-0.8, 0.8), (-1.5, 0.4), 0.6) for each in names.AMYGDALAE],
]


@dataclass(frozen=True)
class Pull:
    change: Change
    box: Box  # of the half grid
    velocity: torch.Tensor  # (3, ...) towards the structure, at most 1


def structure_pulls(half_labels: torch.Tensor) -> list[Pull]:
    pulls = []
    for change in CHANGES:
        mask = is_any(half_labels, change.structures)
        if not mask.any():
            continue
        box = bounding_box(mask, margin=round(1.3 * change.reach_mm) + 2)
        velocity = torch.stack(torch.gradient(gaussian(mask[box].float(), change.reach_mm / 2)))
        if change.structures == names.LATERAL_VENTRICLES:  # the septum between them stays thin
            velocity[0] *= ((grid_points(HALF_GRID.crop(box))[..., 0].abs() - 4) / 8).clamp(0, 1)
        pulls.append(Pull(change, box, (velocity / velocity.abs().max()).half()))
    return pulls


def random_pose(rng: np.random.Generator) -> Affine:
    """Half of the poses are mirrored."""
    pose = np.eye(4)
    rotation = Rotation.from_rotvec(rng.normal(0, 2.2, 3), degrees=True).as_matrix()
    stretch = np.diag(rng.normal(1, 0.025, 3)) + rng.normal(0, 0.012, (3, 3))
    pose[:3, :3] = rotation @ stretch * [rng.choice([-1, 1]), 1, 1]
    pose[:3, 3] = rng.normal(0, 1.3, 3)
    return pose


def smooth_noise(
    shape: tuple[int, ...], spacing: float, rng: np.random.Generator, channels: int = 1
) -> torch.Tensor:
    """Normal values ``spacing`` voxels apart, interpolated to ``(channels, *shape)``."""
    knots = [round(size / spacing) + 2 for size in shape]
    noise = torch.from_numpy(rng.standard_normal((1, channels, *knots), dtype=np.float32))
    return F.interpolate(noise, shape, mode="trilinear", align_corners=True)[0]


def source_points(
    grid: Grid,
    pose: Affine,
    pulls: list[Pull],
    atrophy: float,
    rng: np.random.Generator,
    later: bool,
) -> torch.Tensor:
    """For each point of a 2 mm grid, where its tissue lies in the head: ``(X, Y, Z, 3)``.

    At a ``later`` visit, the hippocampi and amygdalae have another size.
    """
    strength = rng.uniform(0.1, 1.2)
    shift = sum(smooth_noise(grid.shape, mm / 2, rng, 3) * (strength * sd) for mm, sd in WAVES)
    points = transform_points(pose, grid_points(grid) + shift.movedim(0, -1)).reshape(-1, 3)
    velocity = torch.zeros(3, *HALF_GRID.shape)
    for pull in pulls:
        healthy, atrophied = rng.uniform(*pull.change.healthy), rng.uniform(*pull.change.atrophied)
        outwards_mm = healthy + atrophy * (atrophied - healthy)
        outwards_mm += later * pull.change.between_visits * rng.uniform(-1, 1)
        velocity[:, *pull.box].add_(pull.velocity, alpha=outwards_mm / FLOW_STEPS)
    for _ in range(FLOW_STEPS if pulls else 0):
        points = points + sample(velocity, HALF_GRID, points).T
    return points.view(*grid.shape, 3)
