"""The same anatomy from another scanner: motion, resolution, contrast, bias and noise."""

from collections.abc import Mapping

import numpy as np
import torch
import torch.nn.functional as F

from braingrade.imaging.filters import gaussian
from braingrade.imaging.intensity import GREY, WHITE, standardise
from recipes.segmenter.warps import smooth_noise

CHANGES = {"none": 0.3, "sharper": 0.2, "blurred": 0.25, "coarser": 0.25}
AS_IT_IS = {"none": 1.0}
SHARP, SOFT = {"none": 0.4, "sharper": 0.6}, {"blurred": 0.55, "coarser": 0.45}
# By how much a blur of 1 mm lowers the fitted levels of grey and white matter.
GREY_DROP, WHITE_DROP = 0.05, 0.045
WHITE_OVER_GREY = 1.18, 1.3, 1.5, 1.9  # each range between these is drawn equally often


def other_scanner(
    image: torch.Tensor,
    voxel_mm: float,
    rng: np.random.Generator,
    changes: Mapping[str, float] = CHANGES,
) -> tuple[torch.Tensor, float]:
    """A crop at 1 mm as another scan of it would be preprocessed, and that scan's voxel size.

    Equal generators give the same contrast and bias, whatever the ``changes``.
    """
    motion, resolution = rng.spawn(2)
    # Voxels mix tissues at the scanner's own contrast. Standardising a flat contrast afterwards
    # darkens the borders of fluid, which a blur of the standardised image would never show.
    grey = WHITE / float(np.interp(rng.random(), np.linspace(0, 1, 4), WHITE_OVER_GREY))
    image = image + _greyness(image) * (grey - GREY)
    if motion.random() < 0.15:
        image = _move(image, motion)
    image, voxel_mm, blur_mm = _change_resolution(image, voxel_mm, resolution, changes)
    image = standardise(image.clamp(min=0), grey, WHITE)
    image = _vary_grey_matter(_change_contrast(image, blur_mm, rng), rng)
    image *= 1 + rng.uniform(0, 0.05) * smooth_noise(image.shape, 40, rng)[0]
    noise = smooth_noise(image.shape, voxel_mm * rng.uniform(1.2, 1.8), rng)[0]
    return (image + noise * (16 * rng.random() ** 2)).abs(), voxel_mm


def _greyness(image: torch.Tensor) -> torch.Tensor:
    """1 at the level of grey matter, and down to 0 at black and at white matter."""
    return (image / GREY).minimum((WHITE - image) / (WHITE - GREY)).clamp(min=0)


def _change_resolution(
    image: torch.Tensor, voxel_mm: float, rng: np.random.Generator, changes: Mapping[str, float]
) -> tuple[torch.Tensor, float, float]:
    """The image, its voxel size, and about how much blur was added."""
    change = rng.choice(list(changes), p=list(changes.values()))
    blur_mm = 0.0
    if change == "sharper":
        amount = rng.uniform(0, 1.4)
        image, blur_mm = image + amount * (image - gaussian(image, 0.8)), -0.4 * amount
    elif change == "blurred":
        blur_mm = rng.uniform(0.4, 1.3)
        image = gaussian(image, (blur_mm * rng.uniform(0.85, 1.15, 3)).tolist())
    elif change == "coarser" and voxel_mm == 1:
        image, voxel_mm = _coarsen(image, rng)
        blur_mm = 0.7 * (voxel_mm - 1)
    return image, voxel_mm, blur_mm


def _move(image: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """The head lies elsewhere for each band of k-space, which gives ghosts, ringing and blur."""
    axis, spread_mm = int(rng.integers(3)), rng.uniform(0.2, 1.6)
    frequency = torch.fft.fftfreq(len(image))
    edges = torch.from_numpy(np.sort(rng.uniform(-0.5, 0.5, rng.integers(4, 24)))).float()
    shifts = torch.from_numpy(rng.normal(0, spread_mm, (len(edges) + 1, 3))).float()
    # The centre of k-space says where the anatomy is, and so must stay with the labels.
    x, y, z = (shifts[torch.bucketize(frequency, edges)] * (frequency.abs() > 0.03)[:, None]).T
    turns = (x * frequency)[:, None, None] + (y[:, None] * frequency)[..., None]
    turns = turns + (z[:, None] * frequency)[:, None]
    phase = torch.polar(torch.ones(()), -2 * torch.pi * turns).movedim(0, axis)
    return torch.fft.ifftn(torch.fft.fftn(image) * phase).abs()


def _coarsen(image: torch.Tensor, rng: np.random.Generator) -> tuple[torch.Tensor, float]:
    """Larger voxels or thick slices, interpolated back to 1 mm."""
    spacing = np.full(3, rng.uniform(1.4, 2.2))
    if rng.random() < 0.25:
        spacing = rng.permutation([1.0, 1.0, rng.uniform(1.5, 3.0)])
    smooth = gaussian(image, (rng.uniform(0.15, 0.45) * np.sqrt(spacing**2 - 1)).tolist())
    shape = np.rint(image.shape / spacing).astype(int).tolist()
    coarse = F.interpolate(smooth[None, None], shape, mode="trilinear")
    return F.interpolate(coarse, image.shape, mode="trilinear")[0, 0], spacing.prod() ** (1 / 3)


def _change_contrast(image: torch.Tensor, blur_mm: float, rng: np.random.Generator) -> torch.Tensor:
    """A gamma curve and another floor, then a standardisation that is a little off."""
    strength = rng.choice([0.4, 1.0])
    gamma = np.exp(strength * rng.uniform(-0.55, 0.55))
    floor = strength * rng.uniform(-0.2, 0.15)
    grey, white = (
        (level / WHITE * (1 - drop * blur_mm + strength * rng.normal(0, spread))) ** gamma - floor
        for level, drop, spread in ((GREY, GREY_DROP, 0.07), (WHITE, WHITE_DROP, 0.025))
    )
    return standardise(((image / WHITE) ** gamma - floor).clamp(min=0), grey, white)


def _vary_grey_matter(image: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """Sequences differ in how bright the amygdala and other deep grey matter are beside cortex."""
    change = rng.uniform(0, 16) * (0.4 + smooth_noise(image.shape, 28, rng)[0])
    return image + _greyness(image) * change
