"""A scan at 2 mm, and its tissue fractions at 4 mm."""

from dataclasses import dataclass

import torch

from braingrade.imaging.filters import gaussian, halve
from braingrade.imaging.geometry import every
from braingrade.methods.inputs.coverage import restrict
from braingrade.segmentation import labels as names
from braingrade.segmentation.labels import count_voxels, is_any

TISSUES = (
    names.LATERAL_VENTRICLES + names.THIRD_VENTRICLE + names.TEMPORAL_HORNS,
    names.HIPPOCAMPI + names.AMYGDALAE,
    names.CORTEX + names.DEEP_GREY,
    names.CEREBRAL_WHITE_MATTER,
)
MAP_COUNT = 2 + len(TISSUES)


@dataclass(frozen=True)
class CoarseInput:
    image: torch.Tensor  # (91, 109, 91) at 2 mm
    labels: torch.Tensor  # the same grid; 0 outside the coverage or the intracranial cavity
    maps: torch.Tensor  # (6, 46, 55, 46) at 4 mm: intracranial, CSF and TISSUES fractions
    volumes: torch.Tensor  # (133,) inside the coverage, in template mm3


def coarse_input(image: torch.Tensor, labels: torch.Tensor, coverage: torch.Tensor) -> CoarseInput:
    """Reduce a standardised image and its labels, using only what lies inside ``coverage``."""
    scaled, labels = restrict(image, labels, coverage)
    # Voxels removed by skull stripping count as CSF, so that stripping changes nothing.
    fluid = (1 - 2 * scaled).clamp_(min=0) * coverage
    shares = [coverage, labels > 0, fluid, *(is_any(labels, kind) for kind in TISSUES)]
    half = torch.stack([halve(share) for share in shares])
    small = every(labels, 2).contiguous()
    return CoarseInput(
        (halve(scaled) / half[0].clamp(min=1e-3) * (small > 0)).half(),
        small,
        _per_covered_voxel(halve(half)).half(),
        count_voxels(labels).float(),
    )


def _per_covered_voxel(sums: torch.Tensor) -> torch.Tensor:
    """Divide by the covered fraction (channel 0), and extrapolate a little past its edge.

    Jittered anatomy then still fills the coverage, as it does in a whole scan.
    """
    blended = sums + 0.02 * gaussian(sums, 0.8)
    return blended[1:] / blended[:1].clamp(min=1e-6)
