"""A preprocessed scan as another scanner would have given it: resolution, motion and contrast."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F

from braingrade.imaging.filters import gaussian
from braingrade.imaging.intensity import GREY, WHITE, fit_tissues, standardise
from braingrade.imaging.preprocessing import Preprocessed
from braingrade.imaging.template import template_brain

Filter = Callable[[torch.Tensor], torch.Tensor]
BLUR_MM, VOXEL_MM, MOTION_MM, SHARPENING = (0.5, 1.25), (1.3, 2.2), (0.2, 0.8), (0.4, 1.0)
MAX_LOG_GAMMA = 0.4
MOTION_BANDS = 12
STILL_FREQUENCY = 0.03  # the centre of k-space says where the anatomy is, and so does not move


def on_another_scanner(scan: Preprocessed, rng: np.random.Generator) -> Preprocessed:
    """One random change of sharpness, and a random contrast."""
    changed = list(CHANGES)[rng.choice(len(CHANGES), p=list(CHANGES.values()))](scan, rng)
    gamma = float(np.exp(rng.uniform(-MAX_LOG_GAMMA, MAX_LOG_GAMMA)))
    image = (changed.image.clamp(min=0) / WHITE) ** gamma
    return replace(changed, image=_standardised_like(image, scan))


def _standardised_like(image: torch.Tensor, scan: Preprocessed) -> torch.Tensor:
    """Preprocessing would fit the tissue levels after the change, and blur lowers them too."""
    brain = template_brain().to(image.device) & scan.coverage
    before, after = (fit_tissues(each, brain, with_bias=False) for each in (scan.image, image))
    grey, white = GREY * after.grey / before.grey, WHITE * after.white / before.white
    return standardise(image, grey, white).round_()


def _filtered(scan: Preprocessed, change: Filter) -> Preprocessed:
    """Dividing by the filtered coverage keeps the faces of a slab from going dark."""
    share = change(scan.coverage.float()).clamp(min=0.1)
    return replace(scan, image=change(scan.image) / share * scan.coverage)


def _blurred(scan: Preprocessed, rng: np.random.Generator) -> Preprocessed:
    sigmas = (rng.uniform(*BLUR_MM) * rng.uniform(0.85, 1.15, 3)).tolist()
    return _filtered(scan, lambda image: gaussian(image, sigmas))


def _sharpened(scan: Preprocessed, rng: np.random.Generator) -> Preprocessed:
    amount = rng.uniform(*SHARPENING)
    return _filtered(scan, lambda image: image + amount * (image - gaussian(image, 0.8)))


def _coarsened(scan: Preprocessed, rng: np.random.Generator) -> Preprocessed:
    """Larger voxels, interpolated back to 1 mm."""
    voxel_mm = rng.uniform(*VOXEL_MM)
    shape = [round(size / voxel_mm) for size in scan.image.shape]

    def change(image: torch.Tensor) -> torch.Tensor:
        smooth = gaussian(image, 0.3 * (voxel_mm**2 - 1) ** 0.5)[None, None]
        coarse = F.interpolate(smooth, shape, mode="trilinear")
        return F.interpolate(coarse, image.shape, mode="trilinear")[0, 0]

    return replace(_filtered(scan, change), voxel_mm=max(voxel_mm, scan.voxel_mm))


def _moved(scan: Preprocessed, rng: np.random.Generator) -> Preprocessed:
    """The head lies elsewhere for each band of k-space, which gives ghosts, ringing and blur."""
    axis, device = int(rng.integers(3)), scan.image.device
    axes = (torch.fft.fftfreq(size, device=device) for size in scan.image.shape)
    frequencies = torch.meshgrid(*axes, indexing="ij")
    along = frequencies[axis]
    band = torch.bucketize(along.contiguous(), along.new_tensor(_band_edges(rng)))
    shifts = along.new_tensor(rng.normal(0, rng.uniform(*MOTION_MM), (3, MOTION_BANDS)))
    turns = sum(shift[band] * each for shift, each in zip(shifts, frequencies, strict=True))
    angle = -2 * torch.pi * turns * (along.abs() > STILL_FREQUENCY)
    phase = torch.polar(torch.ones_like(angle), angle)
    return _filtered(scan, lambda image: torch.fft.ifftn(torch.fft.fftn(image) * phase).abs())


def _band_edges(rng: np.random.Generator) -> list[float]:
    return sorted(rng.uniform(-0.5, 0.5, MOTION_BANDS - 1))


CHANGES = {_blurred: 0.4, _coarsened: 0.25, _moved: 0.2, _sharpened: 0.15}  # and their chances
