"""The checks of a scan before it is segmented, and which fault explains which."""

import numpy as np
import torch

from braingrade.imaging import limits
from braingrade.imaging.artefacts.survey import measure_artefacts
from braingrade.imaging.denoising import estimate_noise
from braingrade.imaging.filters import dilate, erode, gaussian, halve
from braingrade.imaging.geometry import (
    HALF_GRID,
    IDENTITY,
    Volume,
    every,
    grid_points,
    transform_points,
)
from braingrade.imaging.intensity import FLUID_UP_TO
from braingrade.imaging.masking import brain_mask, find_brain
from braingrade.imaging.preprocessing import Evidence, Preprocessed
from braingrade.imaging.reading import Image
from braingrade.imaging.regions import regions
from braingrade.imaging.registration import register_finely, register_roughly
from braingrade.imaging.verdict import Verdict, judge
from braingrade.runtime.devices import quantiles

MAX_MISSING_TO_REGISTER = 0.1


def check_header(image: Image) -> Verdict:
    size = {limits.VOXEL_SIZE.measure: float(image.stored_grid.spacing.max())}
    return judge(size, [limits.VOXEL_SIZE]) + Verdict({"NonFiniteVoxels": image.nonfinite_voxels})


def note_repair(voxels: int) -> Verdict:
    return judge({limits.REPAIRED.measure: voxels}, [limits.REPAIRED])


def check_brainless(volume: Volume) -> Verdict:
    """Check the noise level of an image in which no brain was found."""
    data = volume.data - volume.data.min()
    bright = data > data.mean()
    if not bright.any():
        return Verdict()
    noise = estimate_noise(data, bright) / float(data[bright].mean())
    return judge({limits.NOISE.measure: noise}, [limits.NOISE])


def check_scan(
    source: Volume, scan: Preprocessed, evidence: Evidence, *, declared_coverage: bool
) -> Verdict:
    """Judge a person's scan: as an image of a brain, and for artefacts."""
    measures = _measure(scan, evidence) | measure_artefacts(source, evidence.head, scan)
    return _judge_in_order(measures, declared_coverage)


def check_image(scan: Preprocessed, evidence: Evidence, *, declared_coverage: bool) -> Verdict:
    """Judge whether an image is a T1w brain in the right place. It may be a blurred template."""
    return _judge_in_order(_measure(scan, evidence), declared_coverage)


def _judge_in_order(measures: dict[str, float], declared_coverage: bool) -> Verdict:
    """Stop at the first fault, because it would also break the later limits and hide the cause.

    Part of a brain is fine if a mask declares which part, but zeros within that part are not.
    """
    if declared_coverage:
        gaps = (limits.SLICES.measure, limits.COVERAGE.measure)
        measures = {name: value for name, value in measures.items() if name not in gaps}
    steps = [
        [limits.NOISE],
        [limits.SLICES, *limits.VALUE_LIMITS],
        [*limits.CONTRAST_LIMITS, *limits.ZEROING_LIMITS],
        limits.CLARITY_LIMITS,
        [limits.CORRELATION],
    ]
    verdict = Verdict()
    for step in steps:
        if not verdict.failures:
            verdict += judge(measures, step)
    return verdict + judge(measures, [limits.COVERAGE, *limits.POSE_LIMITS])


def _measure(scan: Preprocessed, evidence: Evidence) -> dict[str, float]:
    atlas = regions(scan.image.device)
    seen, brain = every(scan.coverage, 2), every(evidence.brain, 2)
    image = halve(evidence.corrected) / halve(scan.coverage).clamp(min=1e-3)
    away = ~_near_ventricles(scan.image, brain)
    tissues = (image[kind & brain & away] for kind in (atlas.white, atlas.grey))
    white, grey = (_quantiles(values, 0.5)[0] for values in tissues)
    low, middle, high = _quantiles(image[atlas.core & brain], 0.15, 0.5, 0.85)
    smooth = gaussian(image * seen, 1.0) / gaussian(seen.float(), 1.0).clamp(min=1e-3)
    compared = atlas.rind & seen & away
    unseen = atlas.brain & ~seen | atlas.core & ~brain & (image == 0)
    measures = {
        limits.NOISE: evidence.noise,
        limits.CONTRAST: white / grey - 1,
        limits.FLATNESS: (high - low) / middle,
        limits.COVERAGE: int(unseen.sum()) / int(atlas.brain.sum()),
        limits.CORRELATION: _correlation(smooth[compared], atlas.smooth[compared]),
    }
    if scan.to_native is not None:
        expected, found = atlas.brain & seen, brain & seen
        scales = np.linalg.svd(scan.to_native[:3, :3], compute_uv=False)
        measures[limits.OVERLAP] = (
            2 * int((expected & found).sum()) / int(expected.sum() + found.sum())
        )
        measures[limits.STRETCH] = float(scales[0] / scales[-1])
    elif measures[limits.COVERAGE] < MAX_MISSING_TO_REGISTER:
        measures[limits.DISPLACEMENT] = _displacement(evidence.corrected, atlas.brain)
    return {limit.measure: value for limit, value in measures.items()}


def _near_ventricles(image: torch.Tensor, brain: torch.Tensor) -> torch.Tensor:
    """Deep pools of fluid and their walls. However large, they say nothing of contrast or pose."""
    fluid = (every(image, 2) < FLUID_UP_TO) & brain & regions(image.device).deep
    return dilate(erode(fluid, 1), 3)


def _displacement(image: torch.Tensor, brain: torch.Tensor) -> float:
    """How far our own registration would move a brain that is said to be registered already."""
    head = Volume(halve(image), HALF_GRID.affine)
    found = head.with_data(head.data * brain_mask(find_brain(head, IDENTITY), HALF_GRID))
    seen = Volume(image.new_ones(1, 1, 1), HALF_GRID.resize((1, 1, 1)).affine)
    affine = register_finely(found, seen, register_roughly(found, seen))
    points = grid_points(HALF_GRID, image.device)[brain]
    return float((transform_points(affine, points) - points).norm(dim=1).mean())


def _quantiles(values: torch.Tensor, *levels: float) -> list[np.float64]:
    if not len(values):
        return [np.float64("nan")] * len(levels)
    return list(np.add(quantiles(values.double(), *levels), 1e-12))


def _correlation(a: torch.Tensor, b: torch.Tensor) -> float:
    return float(torch.corrcoef(torch.stack([a, b]).double())[0, 1].nan_to_num())
