"""Simulated changes of tissue that a warp cannot make: those of old age, and dura and vessels."""

import numpy as np
import torch

from braingrade.imaging.filters import gaussian
from braingrade.imaging.geometry import Grid, bounding_box, grid_points
from braingrade.imaging.intensity import GREY, WHITE
from braingrade.segmentation import labels as names
from braingrade.segmentation.labels import OTHER_INTRACRANIAL, is_any
from recipes.segmenter.warps import smooth_noise

VENTRICLES = names.LATERAL_VENTRICLES + names.TEMPORAL_HORNS + names.THIRD_VENTRICLE
ATRIUM_Y_MM = -38  # behind this the horn has become the lateral ventricle


def open_temporal_horns(
    labels: torch.Tensor, grid: Grid, atrophy: float, rng: np.random.Generator
) -> torch.Tensor:
    """Let each horn wrap its hippocampus from the side and from above, as in patients.

    In the young it is closed along most of its length, so a warp has nothing to widen.
    """
    labels = labels.clone()
    for hippocampus, horn in zip(names.HIPPOCAMPI, names.TEMPORAL_HORNS, strict=True):
        if rng.random() < 0.25 or not (labels == hippocampus).any():
            continue
        box = bounding_box(labels == hippocampus, margin=9)
        part, points = labels[box], grid_points(grid.crop(box))
        lateral = int(points[..., 0].mean().sign())
        reach = atrophy * rng.uniform([2, 0, 1], [8, 3, 4.5]) * [lateral, 1, 1]
        shifts = [np.rint(reach * share).astype(int) for share in (0.5, 1, [1, 0, -0.3], [0, 1, 1])]
        swept = torch.stack([(part == hippocampus).roll(tuple(s), (0, 1, 2)) for s in shifts])
        opened = gaussian(swept.any(0).float(), 1.2) + 0.12 * smooth_noise(part.shape, 8, rng)[0]
        opened *= ((points[..., 1] - ATRIUM_Y_MM) / 6).clamp(0, 1)
        yields = is_any(part, names.CEREBRAL_WHITE_MATTER)
        if rng.random() < 0.5:
            near = gaussian((part == hippocampus).float(), 1.2) > 0.3 - 0.25 * atrophy
            yields |= is_any(part, names.AMYGDALAE) & near
        part[(opened > 0.45) & yields] = horn
    return labels


def age_tissue(
    image: torch.Tensor, labels: torch.Tensor, atrophy: float, rng: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """Fill enlarged ventricles, darken white matter and widen sulci, in a crop at 1 mm."""
    fluid = rng.uniform(25, 65)
    # A stretched thin horn would stay grey from partial volume. A real large one is dark, but for
    # its choroid plexus.
    ventricles = gaussian(is_any(labels, VENTRICLES).float(), 0.65)
    plexus = (2 * smooth_noise(image.shape, 3.5, rng)[0] - rng.uniform(1.5, 4)).clamp(0, 1)
    filled = (1.5 * ventricles - 0.25).clamp(0, 1)
    image = _darken(image, 0.8 * GREY, filled)
    filled *= 1 - plexus
    image = _darken(image, fluid, filled)
    patches = smooth_noise(image.shape, 12, rng)[0]
    if rng.random() < 0.6:
        near = gaussian(ventricles, 2.5) * rng.uniform(0, 14) * (1 + patches).clamp(min=0)
        spots = 3 * smooth_noise(image.shape, 5, rng)[0] - rng.uniform(4, 7)
        white = gaussian(is_any(labels, names.CEREBRAL_WHITE_MATTER).float(), 0.8).square()
        lesions = (near + spots.clamp(min=0) * (image > 0.9 * WHITE)).clamp(0, 1) * white
        image = _darken(image, rng.uniform(110, 200), lesions)
    # Sulci open from what is dark already, which the manual labels of young brains count as cortex.
    cortex, outside = is_any(labels, names.CORTEX), labels <= OTHER_INTRACRANIAL
    dark = ((0.95 * GREY - image) / (0.45 * GREY)).clamp(0, 1) * cortex
    opening = gaussian(dark.maximum(outside.float()), 0.8) + 0.07 * patches
    lost = (6 * (opening - 0.75 + atrophy * rng.uniform(0.2, 0.5)) + 0.5).clamp(0, 1)
    image = _darken(image, fluid, lost * (cortex | (labels == OTHER_INTRACRANIAL)))
    return image, labels.masked_fill(cortex & (lost > 0.6), OTHER_INTRACRANIAL)


def vary_surroundings(
    image: torch.Tensor, labels: torch.Tensor, rng: np.random.Generator
) -> torch.Tensor:
    """Change what is not brain: the brightness of fat and marrow, the dura, and vessels."""
    cavity = gaussian((labels > 0).float(), 1.0)
    # Fat and marrow are up to three times brighter on other scanners than on IXI's.
    scalp = WHITE * np.exp(rng.uniform(-0.5, 1.0)) * (image / WHITE) ** rng.uniform(0.9, 1.7)
    # Heads at 2 mm lack the fine texture of bone and muscle.
    scalp *= (smooth_noise(image.shape, 2, rng)[0] * rng.uniform(0, 0.3)).exp()
    image = image.lerp(scalp, rng.uniform(0.3, 1) * (1 - 2.5 * cavity).clamp(min=0))
    if rng.random() < 0.65:
        image = _add_marrow(image, labels, rng)
    if rng.random() < 0.4:
        return image
    enhanced = rng.random() < 0.2  # as by gadolinium
    not_brain = labels <= OTHER_INTRACRANIAL
    dura = (1 - (cavity - rng.uniform(0.25, 0.55)).abs() / rng.uniform(0.2, 0.4)).clamp(min=0)
    dura *= (smooth_noise(image.shape, 14, rng)[0] + rng.uniform(0, 1.5)).clamp(0, 1)
    level = rng.uniform(1.0, 1.5) * WHITE if enhanced else rng.uniform(0.6, 1.2) * GREY
    image = _brighten(image, level, gaussian((1.5 * dura).clamp(max=1) * not_brain, 0.45))
    room = (not_brain | is_any(labels, VENTRICLES)) if enhanced else not_brain
    vessels = (smooth_noise(image.shape, 3, rng)[0] > rng.uniform(0.6, 1.5)) & room
    level = rng.uniform(1.2, 1.9) * WHITE if enhanced else rng.uniform(0.7 * GREY, 1.1 * WHITE)
    return _brighten(image, level, gaussian(vessels.float(), 0.5))


def _add_marrow(
    image: torch.Tensor, labels: torch.Tensor, rng: np.random.Generator
) -> torch.Tensor:
    """In old skulls it can look like cortex or white matter, behind a very thin inner table."""
    nearness = gaussian((labels > 0).float(), 2.4)
    inner, outer = rng.uniform(0.2, 0.55), rng.uniform(0.003, 0.08)
    patches = smooth_noise(image.shape, 16, rng)[0] + rng.uniform(-0.3, 1.5) > 0
    marrow = gaussian(
        ((nearness < inner) & (nearness > outer) & patches & (labels == 0)).float(), 0.6
    )
    texture = (rng.uniform(0.05, 0.25) * smooth_noise(image.shape, 4, rng)[0]).exp()
    if rng.random() < 0.6:  # dura and venous sinuses, almost as bright as the cortex they touch
        filled = (smooth_noise(image.shape, 18, rng)[0] + rng.uniform(0, 1.5)).clamp(0, 1)
        between = gaussian(((labels <= OTHER_INTRACRANIAL) & (nearness > outer)).float(), 0.6)
        shallow = ((0.97 - nearness) * 8).clamp(0, 1)
        image = _brighten(image, rng.uniform(0.55, 0.95) * GREY, filled * between * shallow)
    return image.lerp(rng.uniform(0.75 * GREY, 1.5 * WHITE) * texture, marrow)


def _darken(image: torch.Tensor, level: float, share: torch.Tensor) -> torch.Tensor:
    return image - share * (image - level).clamp(min=0)


def _brighten(image: torch.Tensor, level: float, share: torch.Tensor) -> torch.Tensor:
    return image + share * (level - image).clamp(min=0)
