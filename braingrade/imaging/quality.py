"""Quality control: the measures taken of a scan, and their limits."""

from functools import cache

import numpy as np
import torch

from braingrade.imaging.denoising import estimate_noise
from braingrade.imaging.filters import erode, gaussian, halve
from braingrade.imaging.geometry import (
    HALF_GRID,
    IDENTITY,
    Volume,
    every,
    grid_points,
    transform_points,
)
from braingrade.imaging.masking import brain_mask, find_brain
from braingrade.imaging.preprocessing import Evidence, Preprocessed
from braingrade.imaging.reading import Image
from braingrade.imaging.registration import register_finely, register_roughly
from braingrade.imaging.template import template
from braingrade.imaging.verdict import Limit, Verdict, judge
from braingrade.runtime.devices import quantiles

HEADER_LIMITS = [
    Limit("LargestVoxelMm", "resolution", "voxels are {:.1f} mm long", high=3.01, warn_high=1.6),
]
NOISE = Limit("RelativeNoise", "noise", "noise is {:.0%} of the signal", high=0.2, warn_high=0.1)
CONTRAST = Limit(
    "WhiteGreyContrast", "contrast", "white matter is {:+.0%} against grey; is this T1-weighted?",
    low=0.06,
)  # fmt: skip
FLATNESS = Limit(
    "TissueSpread", "contrast", "the brain varies by only {:.0%}; is this T1-weighted?", low=0.14
)
CORRELATION = Limit(
    "TemplateCorrelation", "registration", "the brain correlates {:.2f} with the template", low=0.4
)
POSE_LIMITS = [
    Limit("BrainOverlap", "registration", "the brain overlaps the template's by {:.0%}", low=0.85),
    Limit("Stretch", "registration", "one axis is stretched {:.2f} times another", high=1.45),
    Limit(
        "DisplacementMm",
        "registration",
        "the brain lies {:.0f} mm from the template's",
        high=8,
        warn_high=5,
    ),
]
COVERAGE = Limit("MissingBrain", "coverage", "{:.1%} of the brain is not in the image", high=0.012)
LIMITS = [*HEADER_LIMITS, NOISE, CONTRAST, FLATNESS, CORRELATION, *POSE_LIMITS, COVERAGE]
MAX_MISSING_TO_REGISTER = 0.1


def check_header(image: Image) -> Verdict:
    measures = {
        "LargestVoxelMm": float(image.stored_grid.spacing.max()),
        "NonFiniteVoxels": image.nonfinite_voxels,
    }
    return judge(measures, HEADER_LIMITS)


def check_brainless(volume: Volume) -> Verdict:
    """Check the noise level of an image in which no brain was found."""
    data = volume.data - volume.data.min()
    bright = data > data.mean()
    if not bright.any():
        return Verdict()
    return judge(
        {NOISE.measure: estimate_noise(data, bright) / float(data[bright].mean())}, [NOISE]
    )


def check_image(scan: Preprocessed, evidence: Evidence, *, declared_coverage: bool) -> Verdict:
    """Judge a preprocessed scan. Part of a brain is fine if a mask declares which part."""
    measures = _measure(scan, evidence)
    limits = [NOISE] if declared_coverage else [NOISE, COVERAGE]
    # With a wrong contrast, a brain correlates poorly with the template wherever it lies.
    wrong_contrast = judge(measures, [FLATNESS, CONTRAST]).failures
    limits += [FLATNESS, CONTRAST, *POSE_LIMITS] if wrong_contrast else [CORRELATION, *POSE_LIMITS]
    return judge(measures, limits)


def _measure(scan: Preprocessed, evidence: Evidence) -> dict[str, float]:
    atlas = _atlas(scan.image.device)
    seen, brain = every(scan.coverage, 2), every(evidence.brain, 2)
    image = halve(evidence.corrected) / halve(scan.coverage.float()).clamp(min=1e-3)
    white, grey = (_quantiles(image[atlas[kind] & brain], 0.5)[0] for kind in ("white", "grey"))
    low, middle, high = _quantiles(image[atlas["core"] & brain], 0.15, 0.5, 0.85)
    smooth = gaussian(image * seen, 1.0) / gaussian(seen.float(), 1.0).clamp(min=1e-3)
    compared = atlas["rind"] & seen
    unseen = atlas["brain"] & ~seen | atlas["core"] & ~brain & (image == 0)
    measures = {
        NOISE.measure: evidence.noise,
        CONTRAST.measure: white / grey - 1,
        FLATNESS.measure: (high - low) / middle,
        COVERAGE.measure: int(unseen.sum()) / int(atlas["brain"].sum()),
        CORRELATION.measure: _correlation(smooth[compared], atlas["smooth"][compared]),
    }
    if scan.to_native is not None:
        expected, found = atlas["brain"] & seen, brain & seen
        scales = np.linalg.svd(scan.to_native[:3, :3], compute_uv=False)
        measures["BrainOverlap"] = (
            2 * int((expected & found).sum()) / int(expected.sum() + found.sum())
        )
        measures["Stretch"] = float(scales[0] / scales[-1])
    elif measures[COVERAGE.measure] < MAX_MISSING_TO_REGISTER:
        measures["DisplacementMm"] = _displacement(evidence.corrected, atlas["brain"])
    return measures


def _displacement(image: torch.Tensor, brain: torch.Tensor) -> float:
    """How far our own registration would move a brain that is said to be registered already."""
    head = Volume(halve(image), HALF_GRID.affine)
    found = head.with_data(head.data * brain_mask(find_brain(head, IDENTITY), HALF_GRID))
    seen = Volume(image.new_ones(1, 1, 1), HALF_GRID.resize((1, 1, 1)).affine)
    affine = register_finely(found, seen, register_roughly(found, seen))
    points = grid_points(HALF_GRID, image.device)[brain]
    return float((transform_points(affine, points) - points).norm(dim=1).mean())


@cache
def _atlas(device: torch.device) -> dict[str, torch.Tensor]:
    t1, grey, white = (halve(template(kind).to(device)) for kind in ("t1", "gm", "wm"))
    brain = every(template().to(device), 2) > 0
    return {
        "brain": brain,
        "core": erode(brain, 2),
        # Without the deep part, so that huge ventricles are never taken for misregistration.
        "rind": brain & ~erode(brain, 11),
        "smooth": gaussian(t1, 1.0),
        "grey": grey > 0.8,
        "white": white > 0.9,
    }


def _quantiles(values: torch.Tensor, *levels: float) -> list[np.float64]:
    if not len(values):
        return [np.float64("nan")] * len(levels)
    return list(np.add(quantiles(values.double(), *levels), 1e-12))


def _correlation(a: torch.Tensor, b: torch.Tensor) -> float:
    return float(torch.corrcoef(torch.stack([a, b]).double())[0, 1].nan_to_num())
