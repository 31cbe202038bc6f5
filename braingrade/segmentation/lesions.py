"""Local signs of what no healthy or merely atrophied brain has.

All images are on the 2 mm grid, whose first axis runs from left to right through a symmetric
template. ``paired`` is where the image shows both sides.
"""

import torch

from braingrade.imaging.filters import erode, gaussian
from braingrade.imaging.intensity import FLUID_UP_TO
from braingrade.imaging.regions import HALF_VOXEL_ML, regions
from braingrade.segmentation import labels as names
from braingrade.segmentation.composites import COMPOSITES
from braingrade.segmentation.labels import is_any

VENTRICLES = COMPOSITES["Ventricles"]
HINDBRAIN = (*COMPOSITES["Cerebellum"], 35)  # its folia and the brain stem blend grey with white
CEREBRAL_GREY = names.CORTEX + COMPOSITES["Subcortical grey matter"]
# Standardised intensities, where grey matter is 150 and white matter 250. In the old, white
# matter can be as dark as grey.
GREY_LIKE = (80, 200)
FITTING = {names.CEREBRAL_WHITE_MATTER: (100, 330), CEREBRAL_GREY: (70, 275), VENTRICLES: (0, 130)}
BRIGHT_FROM, SPECK_HEIGHT = 250, 80


def lost_tissue_ml(image: torch.Tensor, labels: torch.Tensor, paired: torch.Tensor) -> float:
    """Ventricles may be of any size, but a "ventricle" that reaches the surface is a cavity."""
    atlas = regions(image.device)
    empty = (labels <= names.OTHER_INTRACRANIAL) | (image < FLUID_UP_TO)
    lost = empty & paired & atlas.tissue & ~(is_any(labels, VENTRICLES) & atlas.deep)
    return int((_over_other_side(lost, lost, 2.0) > 0.5).sum()) * HALF_VOXEL_ML


def mass_like(image: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Where the cerebrum is neither fluid nor as bright as white matter."""
    return _within(image, GREY_LIKE) & regions(image.device).brain & ~is_any(labels, HINDBRAIN)


def one_sided_grey(grey: torch.Tensor, labels: torch.Tensor, paired: torch.Tensor) -> float:
    """Cortex is a thin sheet, and the deep nuclei come in pairs. A mass is neither."""
    # Where a ventricle has grown into the other side's grey matter, this side has no excess.
    return float(_over_other_side(grey & paired, grey | is_any(labels, VENTRICLES), 3.5).max())


def solid_grey(grey: torch.Tensor) -> float:
    """A mass on the midline has no other side to differ from, but is thicker than any nucleus."""
    return float(gaussian(grey.float(), 5.0).max())


def label_mismatch(image: torch.Tensor, labels: torch.Tensor) -> float:
    wrong = [is_any(labels, tissue) & ~_within(image, fit) for tissue, fit in FITTING.items()]
    return float(gaussian(torch.stack(wrong).any(0).float(), 2.0).max())


def enhancement_ml(image: torch.Tensor, labels: torch.Tensor) -> float:
    """Thin blades of white matter between wide sulci are bright specks too, and are left out."""
    specks = (image > BRIGHT_FROM) & (image - gaussian(image, 1.5) > SPECK_HEIGHT)
    inside = erode(labels > 0, 1) & regions(image.device).upper
    white = is_any(labels, COMPOSITES["White matter"] + HINDBRAIN)
    return int((specks & inside & ~white).sum()) * HALF_VOXEL_ML


def _within(image: torch.Tensor, bounds: tuple[int, int]) -> torch.Tensor:
    return (image >= bounds[0]) & (image <= bounds[1])


def _over_other_side(here: torch.Tensor, there: torch.Tensor, sigma: float) -> torch.Tensor:
    """The local share of one mask, less that of another at the mirrored place."""
    return gaussian(here.float() - there.flip(0).float(), sigma)
