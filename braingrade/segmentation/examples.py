"""Random training crops: other poses, other scanners, stripped brains and slabs."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from braingrade.imaging.filters import gaussian
from braingrade.imaging.geometry import (
    HALF_GRID,
    WORKING_GRID,
    Affine,
    Grid,
    Volume,
    every,
    grid_points,
    transform_points,
)
from braingrade.imaging.intensity import GREY, WHITE
from braingrade.imaging.resampling import resample, sample
from braingrade.segmentation.labels import OTHER_INTRACRANIAL, swap_sides, to_classes

POINTS_PER_CROP = 12_000
STRIPPED_SHARE, SLAB_SHARE, CUT_SHARE = 0.25, 0.2, 0.05
FAR_BACKGROUND_SHARE = 0.25
HIPPOCAMPUS_MM = np.array([28.0, -22.0, -14.0])


@dataclass(frozen=True)
class LabelledHead:
    image: torch.Tensor  # on the working grid
    labels: Volume  # on their own grid, placed in template space
    smooth: torch.Tensor  # (3, ...) on the half grid: blurred image, brain and cavity

    @classmethod
    def of(cls, image: torch.Tensor, labels: Volume) -> "LabelledHead":
        half = resample(labels, HALF_GRID, mode="nearest")
        masks = torch.stack([half > OTHER_INTRACRANIAL, half > 0]).float()
        blurred = gaussian(every(image, 2).float(), 0.7)
        return cls(image.float(), labels, torch.cat([blurred[None], gaussian(masks, 1.2)]))


@dataclass(frozen=True)
class Crop:
    grid: Grid
    image: torch.Tensor
    coverage: torch.Tensor
    points: torch.Tensor  # (N, 3) centres of labelled voxels
    intensity: torch.Tensor  # (N,)
    classes: torch.Tensor  # (N,)


def draw_crop(head: LabelledHead, size: int, rng: np.random.Generator) -> Crop:
    """One augmented cube of ``size`` voxels at 2 mm, with labelled points inside it."""
    slab = rng.random() < SLAB_SHARE
    grid = _random_window(size, rng, near_hippocampus=rng.random() < (0.8 if slab else 0.15))
    to_source = _random_pose(rng)
    points, labels = _labelled_points(head.labels, grid, to_source, rng)
    # Voxels and points pass through every change together, as one list.
    voxels = grid_points(grid).reshape(-1, 3)
    where = torch.cat([voxels, points])
    source = transform_points(to_source, where)
    blurred, brain, cavity = sample(head.smooth, HALF_GRID, source)
    values = sample(head.image[None], WORKING_GRID, source)[0]
    values = _other_scanner(values, blurred, cavity, where, rng)
    if rng.random() < (0.8 if slab else STRIPPED_SHARE):
        kept = (
            brain > rng.uniform(0.15, 0.5) if rng.random() < 0.6 else cavity > rng.uniform(0.2, 0.8)
        )
        values = values * kept
        labels = labels * (kept[len(voxels) :] | (labels > OTHER_INTRACRANIAL))
    covered = _slabs(where, rng) if slab else _maybe_cut(where, rng)
    covered &= (transform_points(np.linalg.inv(WORKING_GRID.affine), where) + 1).amin(1) > 0
    useful = (cavity > 0.01) | torch.from_numpy(rng.random(len(where)) < FAR_BACKGROUND_SHARE)
    chosen = (covered & useful)[len(voxels) :].nonzero()[:POINTS_PER_CROP, 0]
    if np.linalg.det(to_source) < 0:
        labels = swap_sides(labels)
    return Crop(
        grid,
        values[: len(voxels)].view(grid.shape),
        covered[: len(voxels)].view(grid.shape),
        points[chosen],
        values[len(voxels) :][chosen],
        to_classes(labels[chosen]).long(),
    )


def _random_window(size: int, rng: np.random.Generator, near_hippocampus: bool) -> Grid:
    if near_hippocampus:
        centre = HIPPOCAMPUS_MM * [rng.choice([-1, 1]), 1, 0] + rng.normal(0, [12, 22, 12])
    else:
        centre = rng.uniform([-62, -92, -52], [62, 58, 68])
    start = np.rint((centre - HALF_GRID.affine[:3, 3]) / 2 - size / 2).astype(int)
    start = np.clip(start, 0, np.subtract(HALF_GRID.shape, size))
    return HALF_GRID.crop(tuple(slice(low, low + size) for low in start))


def _random_pose(rng: np.random.Generator) -> Affine:
    pose = np.eye(4)
    rotation = Rotation.from_rotvec(rng.normal(0, 2.5, 3), degrees=True).as_matrix()
    stretch = np.diag(rng.normal(1, 0.03, 3)) + rng.normal(0, 0.015, (3, 3))
    pose[:3, :3] = rotation @ stretch * [rng.choice([-1, 1]), 1, 1]
    pose[:3, 3] = rng.normal(0, 1.5, 3)
    return pose


def _labelled_points(
    labels: Volume, grid: Grid, to_source: Affine, rng: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """Points at the centres of the labels' own voxels, so that labels are never resampled."""
    inside = torch.from_numpy(rng.random((2 * POINTS_PER_CROP, 3)) * np.subtract(grid.shape, 1))
    to_index = np.linalg.inv(labels.affine) @ to_source
    index = transform_points(to_index @ grid.affine, inside).round().long()
    index = index[((index >= 0) & (index < torch.tensor(labels.grid.shape))).all(1)]
    values = labels.data[index[:, 0], index[:, 1], index[:, 2]]
    return transform_points(np.linalg.inv(to_index), index), values


def _other_scanner(
    values: torch.Tensor,
    blurred: torch.Tensor,
    cavity: torch.Tensor,
    where: torch.Tensor,
    rng: np.random.Generator,
) -> torch.Tensor:
    """Change sharpness, tissue contrast, scalp brightness, bias and noise."""
    strength = float(rng.choice([0.3, 1.0]))
    values = (values + strength * rng.uniform(-0.4, 1.2) * (values - blurred)).clamp(min=0)
    knots = np.array([0, 60, GREY, WHITE, 2 * WHITE])
    moved = knots + strength * rng.uniform([0, -40, -25, -18, -120], [0, 25, 25, 18, 100])
    values = torch.from_numpy(np.interp(values.numpy(), knots, moved)).float()
    # Fat and marrow are up to three times brighter on other scanners than on IXI's.
    scalp = WHITE * np.exp(rng.uniform(-0.6, 1.1)) * (values / WHITE) ** rng.uniform(0.9, 1.7)
    values = values.lerp(scalp, strength * (1 - 2.5 * cavity).clamp(min=0))
    waves = where @ torch.from_numpy(rng.normal(0, 0.025, (3, 3))).float()
    values *= 1 + 0.03 * strength * (waves + torch.from_numpy(rng.uniform(0, 6.3, 3))).sin().sum(1)
    noise = torch.from_numpy(rng.standard_normal(len(values), dtype=np.float32))
    return (values + noise * strength * rng.uniform(0, 10)).abs()


def _slabs(where: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """A thin coronal slab crossing a thick axial one."""
    tilt = Rotation.from_rotvec(rng.normal(0, [5, 2, 2]), degrees=True).as_matrix()
    _, y, z = (where @ torch.from_numpy(tilt).float()).T
    coronal = (y - rng.normal(-22, 6)).abs() < rng.uniform(4.5, 7)
    return coronal | ((z - rng.normal(14, 6)).abs() < rng.uniform(14, 20))


def _maybe_cut(where: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    limit = rng.uniform(40, 80) if rng.random() < CUT_SHARE else np.inf
    normal = torch.nn.functional.normalize(torch.from_numpy(rng.normal(size=3)).float(), dim=0)
    return where @ normal < limit
