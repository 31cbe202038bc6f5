"""A model's coverage: the voxels present in its training images. It reads no others."""

from collections.abc import Iterable

import torch

from braingrade.imaging.filters import dilate
from braingrade.imaging.geometry import WORKING_GRID
from braingrade.imaging.intensity import GREY, WHITE
from braingrade.imaging.template import template_brain
from braingrade.segmentation import labels as names
from braingrade.segmentation.labels import is_any

MIN_SHARE_OF_IMAGES = 0.95
CAVITY_MARGIN_MM = 8
MAX_MISSING_SHARE = 0.02
MIN_STRUCTURE_COVERAGE = 0.1
MIN_TISSUE_VOXELS = 200


def common_coverage(coverages: Iterable[torch.Tensor]) -> torch.Tensor:
    """The voxels in or near the brain that nearly all of the images cover."""
    seen, count = torch.zeros(WORKING_GRID.shape, dtype=torch.int32), 0
    for coverage in coverages:
        seen += coverage
        count += 1
    return (seen >= MIN_SHARE_OF_IMAGES * count) & dilate(template_brain(), CAVITY_MARGIN_MM)


def missing_share(scan_coverage: torch.Tensor, model_coverage: torch.Tensor) -> float:
    """The share of the brain inside a model's coverage that a scan does not show."""
    needed = model_coverage & template_brain().to(model_coverage.device)
    return int((needed & ~scan_coverage).count_nonzero()) / max(int(needed.count_nonzero()), 1)


def restrict(
    image: torch.Tensor, labels: torch.Tensor, coverage: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The covered intracranial image and labels, scaled so that CSF is 0, grey 0.5 and white 1.

    The scale comes from covered voxels alone, so a slab and a whole scan get the same one. With
    CSF at 0, a skull-stripped scan looks the same as an unstripped one.
    """
    labels = labels * coverage
    inside = labels.flatten().nonzero()[:, 0]  # found once: a mask is searched at each use
    values, kinds = (each.flatten().index_select(0, inside) for each in (image, labels))
    white = _level(values, is_any(kinds, names.CEREBRAL_WHITE_MATTER), 0.5, WHITE)
    grey = min(_level(values, is_any(kinds, names.CORTEX), 0.5, GREY), 0.95 * white)
    fluid = min(_level(values, is_any(kinds, names.LATERAL_VENTRICLES), 0.3, 0.0), 0.7 * grey)
    darker = ((values - fluid) / (grey - fluid)).clamp(0, 1)
    brighter = ((values - grey) / (white - grey)).clamp(0, 1.4)
    scaled = image.new_zeros(image.numel()).index_copy_(0, inside, (darker + brighter) / 2)
    return scaled.view(image.shape), labels


def _level(values: torch.Tensor, tissue: torch.Tensor, quantile: float, usual: float) -> float:
    chosen = values[tissue]
    if len(chosen) < MIN_TISSUE_VOXELS:  # the coverage lacks this tissue
        return usual
    return float(chosen.kthvalue(int(quantile * len(chosen))).values)
