"""What one step of training sees: unrelated crops, or a series of scans of one brain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from braingrade.segmentation.network import View
from recipes.segmenter.crops import Crop, draw_crop
from recipes.segmenter.heads import Head, TrainingHeads
from recipes.segmenter.scanners import AS_IT_IS, CHANGES, SHARP, SOFT, other_scanner

MEDIAL_TEMPORAL_SHARE = 0.4
SLAB_SHARE = 0.2  # of the crops without manual labels
# How the second scan of a series differs from the first, and how often.
SECOND_SCANS = {"rescan": 0.52, "slab": 0.26, "soft": 0.1, "scanner": 0.12}
SERIES_ATROPHY_SHARE = 0.7


@dataclass(frozen=True)
class Example:
    crop: Crop
    clean: View
    changed: View  # as from another scanner
    is_manual: bool
    medial_temporal: bool


def mixed_examples(
    heads: TrainingHeads, size: int, rng: np.random.Generator, device: torch.device
) -> list[Example]:
    """Two examples with manual labels, and one without."""

    def draw(pool: Sequence[Head], share: float) -> Example:
        while True:
            medial_temporal, head = rng.random() < share, pool[rng.integers(len(pool))]
            crop = draw_crop(head, size, medial_temporal, rng)
            if len(crop.voxels):
                break
        changed = _view(crop, *other_scanner(crop.image, head.voxel_mm, rng), device)
        clean = _view(crop, crop.image, head.voxel_mm, device)
        return Example(crop, clean, changed, pool is heads.manual, medial_temporal)

    manual = [draw(heads.manual, MEDIAL_TEMPORAL_SHARE / 2) for _ in range(2)]
    if rng.random() < SLAB_SHARE:
        return [*manual, draw(heads.slabs, 2 * MEDIAL_TEMPORAL_SHARE)]
    return [*manual, draw(heads.whole, MEDIAL_TEMPORAL_SHARE)]


def series(
    heads: TrainingHeads, size: int, rng: np.random.Generator, device: torch.device
) -> list[Example]:
    """A brain's medial temporal lobes, the same in a worse scan, and after a change in size."""
    kind = rng.choice(list(SECOND_SCANS), p=list(SECOND_SCANS.values()))
    anatomy, scanner, another = rng.integers(2**32, size=3)
    # Simulated atrophy would paint sharp borders into a rescan that is soft already.
    atrophy_share = 0.0 if kind == "rescan" else SERIES_ATROPHY_SHARE

    def scan(
        head: Head,
        changes: Mapping[str, float],
        seed: int = scanner,
        *,
        later: bool = False,
        seen: torch.Tensor | None = None,
    ) -> Example:
        shapes = np.random.default_rng(anatomy)
        crop = draw_crop(head, size, True, shapes, atrophy_share, later=later, seen=seen)
        scanned = other_scanner(crop.image, head.voxel_mm, np.random.default_rng(seed), changes)
        view = _view(crop, *scanned, device)
        return Example(crop, view, view, is_manual=True, medial_temporal=True)

    head, changes = heads.manual[rng.integers(len(heads.manual))], SHARP
    if kind == "rescan":
        (head, *soft), changes = heads.rescans[rng.integers(len(heads.rescans))], AS_IT_IS
        second = scan(soft[rng.integers(len(soft))], changes)
    elif kind == "slab":  # models learn from slabs, and are used on whole scans
        second = scan(head, changes, seen=heads.slabs[0].coverage)
    else:
        second = scan(head, SOFT) if kind == "soft" else scan(head, CHANGES, another)
    scans = scan(head, changes), second, scan(head, changes, later=True)
    return [replace(each, crop=replace(each.crop, voxels=second.crop.voxels)) for each in scans]


def _view(crop: Crop, image: torch.Tensor, voxel_mm: float, device: torch.device) -> View:
    return View((image * crop.kept).to(device), crop.coverage.to(device), crop.grid, voxel_mm)
