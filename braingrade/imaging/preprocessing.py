"""The steps that take a scan to the working grid, in order."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
import torch

from braingrade.imaging.conforming import conform
from braingrade.imaging.denoising import denoise, estimate_noise
from braingrade.imaging.filters import dilate
from braingrade.imaging.geometry import WORKING_GRID, Affine, Volume, bounding_box
from braingrade.imaging.intensity import fit_tissues, standardise
from braingrade.imaging.masking import (
    brain_mask,
    clear_background,
    field_of_view,
    find_brain,
    is_stripped,
)
from braingrade.imaging.registration import register_finely, register_roughly
from braingrade.imaging.resampling import carry, resample, shrink
from braingrade.imaging.template import template_brain
from braingrade.runtime.errors import UnusableScanError

# A standardised image is stored in a byte. Far from the brain, finer steps would only hold noise.
INTENSITY_STEP, MAX_INTENSITY = 2, 510
FAR_STEP, FAR_MM = 16, 8
MIN_BRAIN_VOXELS = 20_000


@dataclass(frozen=True)
class Preprocessed:
    """A scan on the working grid."""

    image: torch.Tensor  # in steps, as it is stored: grey matter 150, white matter 250
    coverage: torch.Tensor  # True where the scan has data
    to_native: Affine | None  # template to scan coordinates; None if it came registered
    stripped: bool
    voxel_mm: float  # the source's mean voxel size


@dataclass(frozen=True)
class Evidence:
    """What the quality check needs from before standardisation."""

    corrected: torch.Tensor  # on the working grid, in the scan's own contrast
    brain: torch.Tensor
    noise: float  # standard deviation divided by the brain's median intensity
    head: Volume  # on its own grid and not denoised, with its background at zero


def preprocess(
    volume: Volume, recipe: Literal["fast", "ants"] = "fast"
) -> tuple[Preprocessed, Evidence]:
    """Mask, register, denoise, correct and standardise a native scan."""
    head = conformed = conform(volume)
    brain = find_brain(head)
    stripped = is_stripped(head, brain)
    if stripped:
        head = clear_background(head, brain)
    seen = field_of_view(head, stripped)
    coarse = shrink(head, 2)
    rough = register_roughly(_masked(coarse, _mask(coarse, brain, stripped)), seen)
    mask = _mask(head, brain if stripped else find_brain(head, rough), stripped)
    noise = _relative_noise(head, mask)
    if recipe == "ants":
        from braingrade.imaging.ants_recipe import correct_and_register

        head, to_native = correct_and_register(head, mask, rough)
    else:
        head = _denoise_brain(head, mask, noise)
        to_native = register_finely(_masked(head, mask), seen, rough)
    coverage, inside = (_in_template(each, to_native) for each in (seen, head.with_data(mask)))
    aligned = resample(head, WORKING_GRID, to_native).mul_(coverage)
    image, corrected = _correct_and_standardise(aligned, inside, with_bias=recipe == "fast")
    scan = Preprocessed(image, coverage, to_native, stripped, _voxel_mm(volume))
    return scan, Evidence(corrected, inside, noise, conformed)


def adopt_registered(volume: Volume, seen: Volume | None = None) -> tuple[Preprocessed, Evidence]:
    """Preprocess an image that is already in template space, skipping the registration."""
    head = conformed = conform(volume)
    covered = torch.ones_like(head.data) if seen is None else resample(seen, head.grid)
    expected = Volume(template_brain().to(head.data), WORKING_GRID.affine)
    mask = (resample(expected, head.grid) > 0.5) & (covered > 0.5) & (head.data > 0)
    noise = _relative_noise(head, mask)
    head = _denoise_brain(head.with_data(head.data * (covered > 0.5)), mask, noise)
    # Dividing by the covered share keeps the faces of a slab from going dark.
    share = resample(head.with_data(covered > 0.5), WORKING_GRID)
    coverage = share > 0.5
    aligned = resample(head, WORKING_GRID) / share.clamp(min=0.5) * coverage
    inside = (expected.data > 0) & coverage & (aligned > 0)
    image, corrected = _correct_and_standardise(aligned, inside, with_bias=True)
    beyond = image[coverage & ~dilate(expected.data > 0, 6)]
    stripped = int((beyond > 60).sum()) < 0.05 * int(inside.sum())
    scan = Preprocessed(image, coverage, None, stripped, _voxel_mm(volume))
    return scan, Evidence(corrected, inside, noise, conformed)


def _mask(head: Volume, brain: Volume, stripped: bool) -> torch.Tensor:
    return head.data > 0 if stripped else brain_mask(brain, head.grid)


def _in_template(mask: Volume, to_native: Affine) -> torch.Tensor:
    placed = Volume(mask.data.bool(), np.linalg.inv(to_native) @ mask.affine)
    return carry(placed, WORKING_GRID).contiguous()


def _masked(head: Volume, mask: torch.Tensor) -> Volume:
    """The brain alone, with a margin into which smoothing can spread."""
    margin = round(16 / head.grid.spacing.min())
    box = bounding_box(mask)
    brain = head.crop(box).with_data(head.data[box] * mask[box])
    padded = brain.grid.crop(tuple(slice(-margin, size + margin) for size in brain.grid.shape))
    return Volume(torch.nn.functional.pad(brain.data, [margin] * 6), padded.affine)


def _relative_noise(head: Volume, mask: torch.Tensor) -> float:
    if int(mask.sum()) * head.grid.voxel_mm3 < MIN_BRAIN_VOXELS:
        raise UnusableScanError("No brain was found where the template has one.")
    box = bounding_box(mask)
    return estimate_noise(head.data[box], mask[box]) / _typical(head, mask)


def _typical(head: Volume, mask: torch.Tensor) -> float:
    values = head.data[::2, ::2, ::2][mask[::2, ::2, ::2]]
    return float(values[values > 0].median())


def _denoise_brain(head: Volume, mask: torch.Tensor, noise: float) -> Volume:
    box = bounding_box(mask, margin=4)
    data = head.data.clone()
    # Zeros mean stripped or not imaged, and must stay so.
    data[box] = denoise(data[box].contiguous(), noise * _typical(head, mask)) * (data[box] > 0)
    return head.with_data(data)


def _correct_and_standardise(
    aligned: torch.Tensor, brain: torch.Tensor, *, with_bias: bool
) -> tuple[torch.Tensor, torch.Tensor]:
    if int((brain & (aligned > 0)).sum()) < MIN_BRAIN_VOXELS:
        raise UnusableScanError("Registration failed: no brain lies where the template has one.")
    tissues = fit_tissues(aligned, brain, with_bias=with_bias)
    corrected = aligned / tissues.field
    image, steps = standardise(corrected, tissues.grey, tissues.white), _steps(aligned.device)
    return image.div_(steps).round_().mul_(steps).clamp_(max=MAX_INTENSITY), corrected


@cache
def _steps(device: torch.device) -> torch.Tensor:
    near = dilate(template_brain(), FAR_MM).to(device)
    return torch.where(near, float(INTENSITY_STEP), FAR_STEP)


def _voxel_mm(volume: Volume) -> float:
    return round(float(volume.grid.voxel_mm3 ** (1 / 3)), 3)
