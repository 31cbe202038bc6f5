"""Random training crops at 1 mm: other shapes, other heads, stripped brains and slabs."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial.transform import Rotation

from braingrade.imaging.filters import gaussian, halve
from braingrade.imaging.geometry import (
    HALF_GRID,
    WORKING_GRID,
    Affine,
    Grid,
    Volume,
    flat_index,
    grid_points,
    transform_points,
)
from braingrade.imaging.resampling import double, sample, world_to_sampler
from braingrade.segmentation.labels import OTHER_INTRACRANIAL, swap_sides
from recipes.segmenter.heads import Head
from recipes.segmenter.tissue import age_tissue, open_temporal_horns, vary_surroundings
from recipes.segmenter.warps import random_pose, source_points

POINTS_PER_CROP = 9000  # anywhere, and as many again in each medial temporal lobe
BOTH_SIDES_MM = 112  # a crop this large holds both of them
ATROPHY_SHARE, STRIPPED_SHARE, SLAB_SHARE, CUT_SHARE = 0.4, 0.3, 0.08, 0.03
OCCIPITAL_SHARE, OCCIPITAL_MM = 0.35, (0.0, -84.0, -12.0)  # where sinuses and thin bone meet cortex
MEDIAL_TEMPORAL_MM, MEDIAL_TEMPORAL_RADII_MM = (26.0, -15.0, -19.0), (19.0, 33.0, 27.0)


@dataclass(frozen=True)
class Crop:
    grid: Grid
    image: torch.Tensor
    kept: torch.Tensor  # False where the image was stripped, or not seen
    coverage: torch.Tensor
    labels: torch.Tensor | None
    voxels: torch.Tensor  # (N, 3) at which the loss is taken


def draw_crop(
    head: Head,
    size: int,
    medial_temporal: bool,
    rng: np.random.Generator,
    atrophy_share: float = ATROPHY_SHARE,
    *,
    later: bool = False,
    seen: torch.Tensor | None = None,
) -> Crop:
    """One cube of ``size`` mm, before any change of scanner.

    With an equal generator, a ``later`` crop differs only in its hippocampi and amygdalae.
    ``seen`` replaces the head's own coverage.
    """
    grid = _random_window(size, medial_temporal, rng)
    pose = random_pose(rng)
    atrophy = rng.uniform(0.15, 1) if rng.random() < atrophy_share else 0.0
    knots = grid.crop((slice(0, size + 1),) * 3).every(2)
    source = source_points(knots, pose, head.pulls, atrophy, rng, later)
    image = _interpolated(head.image, source)
    coverage = torch.ones_like(image, dtype=torch.bool)
    if (seen := head.coverage if seen is None else seen) is not None:
        coverage = _nearest(Volume(seen, WORKING_GRID.affine), source)
    if head.labels is None:
        kept = coverage & (image > 0)
        return Crop(grid, image, kept, coverage, None, _loss_voxels(grid, kept, rng))
    labels = _nearest(head.labels, source)
    stripped = rng.random() < STRIPPED_SHARE
    if head.surroundings is not None and not (stripped and rng.random() < 0.6):
        image, labels = _surround(head, image, labels, source, rng)
    kept = image > 0
    if atrophy:
        labels = open_temporal_horns(labels, grid, atrophy, *rng.spawn(1))
        image, labels = age_tissue(image, labels, atrophy, rng)
    if stripped:
        kept &= _stripping_mask(labels, rng)
    else:
        image = vary_surroundings(image, labels, rng)
    coverage &= _field_of_view(grid, rng)
    labels = labels * (kept | (labels > OTHER_INTRACRANIAL) | (not stripped))
    labels = swap_sides(labels) if np.linalg.det(pose) < 0 else labels
    near = _to_one_millimetre(gaussian(halve(_padded(labels > 0)), 2.0)) > 0.02
    voxels = _loss_voxels(grid, coverage & (near | _every_fourth_slice(size, rng)), rng)
    return Crop(grid, image, kept & coverage, coverage, labels, voxels)


def _random_window(size: int, medial_temporal: bool, rng: np.random.Generator) -> Grid:
    if medial_temporal:
        side = rng.choice([-1, 1]) * (size < BOTH_SIDES_MM)
        centre = np.multiply(MEDIAL_TEMPORAL_MM, [side, 1, 1]) + rng.normal(0, 6, 3)
    elif rng.random() < OCCIPITAL_SHARE:
        centre = rng.normal(OCCIPITAL_MM, [18, 6, 14])
    else:
        centre = rng.uniform([-60, -98, -50], [60, 60, 68])
    start = 2 * np.rint((centre - WORKING_GRID.affine[:3, 3] - size / 2) / 2).astype(int)
    start = np.clip(start, 0, np.subtract(WORKING_GRID.shape, size + 1))
    return WORKING_GRID.crop(tuple(slice(low, low + size) for low in start))


def _surround(
    head: Head,
    image: torch.Tensor,
    labels: torch.Tensor,
    source: torch.Tensor,
    rng: np.random.Generator,
) -> tuple[torch.Tensor, torch.Tensor]:
    assert head.surroundings is not None
    donor = head.surroundings[rng.integers(len(head.surroundings))].float()
    values = sample(donor, HALF_GRID, source.reshape(-1, 3)).view(2, *source.shape[:3])
    outside, cavity = _to_one_millimetre(values)
    image = image + (1 - gaussian((labels > 0).float(), 0.45)) * outside
    return image, labels.maximum((cavity > 0.5).byte() * OTHER_INTRACRANIAL)


def _stripping_mask(labels: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """From tight around the brain to loose around the cavity."""
    inside = labels > (OTHER_INTRACRANIAL if rng.random() < 0.5 else 0)
    smooth = _to_one_millimetre(gaussian(halve(_padded(inside)), 1.0))
    return (smooth > rng.uniform(0.1, 0.5)) | (labels > OTHER_INTRACRANIAL)


def _field_of_view(grid: Grid, rng: np.random.Generator) -> torch.Tensor | bool:
    """Mostly all; else a thin coronal slab crossing a thick axial one, or a head that is cut."""
    kind = rng.random()
    if kind < SLAB_SHARE:
        tilt = Rotation.from_rotvec(rng.normal(0, [5, 2, 2]), degrees=True).as_matrix()
        _, y, z = (grid_points(grid) @ torch.from_numpy(tilt).float()).unbind(-1)
        coronal = (y - rng.normal(-22, 6)).abs() < rng.uniform(4.5, 7)
        return coronal | ((z - rng.normal(14, 6)).abs() < rng.uniform(14, 20))
    if kind < SLAB_SHARE + CUT_SHARE:
        normal = torch.from_numpy(Rotation.random(random_state=rng).as_matrix()[0]).float()
        return grid_points(grid) @ normal < rng.uniform(40, 80)
    return True


def _loss_voxels(grid: Grid, wanted: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """Drawn by place and never by structure, so that the probabilities stay calibrated."""
    size = grid.shape[0]
    drawn = torch.from_numpy(rng.integers(0, size, (size**3 // 4, 3)))
    drawn = drawn[wanted[*drawn.T]]
    points = transform_points(grid.affine, drawn)
    points[:, 0].abs_()
    offsets = (points - torch.tensor(MEDIAL_TEMPORAL_MM)) / torch.tensor(MEDIAL_TEMPORAL_RADII_MM)
    inside = offsets.norm(dim=1) < 1
    sides = 1 + (size >= BOTH_SIDES_MM)
    return torch.cat([drawn[~inside][:POINTS_PER_CROP], drawn[inside][: sides * POINTS_PER_CROP]])


def _every_fourth_slice(size: int, rng: np.random.Generator) -> torch.Tensor:
    """Far from the cavity there is little to learn."""
    return torch.arange(size) % 4 == rng.integers(4)


def _padded(mask: torch.Tensor) -> torch.Tensor:
    return F.pad(mask.float()[None], (0, 1) * 3, mode="replicate")[0]


def _to_one_millimetre(knots: torch.Tensor) -> torch.Tensor:
    return double(knots)[..., :-1, :-1, :-1]


def _mapped(matrix: Affine, source: torch.Tensor) -> torch.Tensor:
    """Points at 2 mm, ``(x, y, z, 3)``, through an affine and on to 1 mm: ``(3, X, Y, Z)``."""
    return _to_one_millimetre(transform_points(matrix, source).movedim(-1, 0))


def _interpolated(image: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    where = _mapped(world_to_sampler(WORKING_GRID), source).movedim(0, -1)
    return F.grid_sample(image[None, None].float(), where[None], align_corners=False)[0, 0]


def _nearest(volume: Volume, source: torch.Tensor) -> torch.Tensor:
    voxels = _mapped(np.linalg.inv(volume.affine), source).add_(0.5)
    for along, size in zip(voxels, volume.grid.shape, strict=True):
        along.clamp_(0, size - 1)
    index = flat_index(voxels.movedim(0, -1), volume.grid.shape)
    return volume.data.flatten().index_select(0, index.flatten()).view(index.shape)
