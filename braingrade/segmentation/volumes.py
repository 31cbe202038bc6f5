"""Structure volumes, which of them the image shows whole, and whether they are plausible."""

import numpy as np
import torch
from numpy.typing import NDArray

from braingrade.imaging.filters import dilate
from braingrade.imaging.verdict import Verdict, judge
from braingrade.segmentation.labels import LABELS, NAMES, OTHER_INTRACRANIAL, count_voxels
from braingrade.segmentation.limits import ASYMMETRY, CAVITY, EMPTY, VOLUME_LIMITS

Floats = NDArray[np.float64]
MAX_SHARE_AT_EDGE = 0.005
_SIDES = np.array(
    [[NAMES[label].startswith(side) for label in LABELS] for side in ("Left", "Right")]
)


def shown_whole(labels: torch.Tensor, coverage: torch.Tensor, stripped: bool) -> NDArray[np.bool_]:
    """For each of the 133 labels, whether it is there and does not run into the unseen."""
    at_edge = count_voxels(labels[dilate(~coverage, 1)])
    whole = (at_edge < MAX_SHARE_AT_EDGE * count_voxels(labels)).numpy()
    whole[LABELS.index(OTHER_INTRACRANIAL)] &= not stripped
    return whole


def cavity_volume(volumes: Floats, whole: NDArray[np.bool_]) -> float:
    """The sum of all labels; NaN if the cavity is cut, or was stripped away."""
    return float(volumes.sum()) if whole[LABELS.index(OTHER_INTRACRANIAL)] else np.nan


def asymmetry(left: Floats, right: Floats) -> Floats:
    """The difference of two volumes in mm3 over their mean."""
    return 2 * abs(left - right) / (left + right + 1)


def check_volumes(template_mm3: Floats, typical_mm3: Floats, native_scale: float | None) -> Verdict:
    """Judge the segmentation of a whole brain."""
    measures = {
        ASYMMETRY.measure: float(asymmetry(*_SIDES @ template_mm3)),
        EMPTY.measure: int((template_mm3 < 0.15 * typical_mm3).sum()),
    }
    if native_scale is not None:
        measures[CAVITY.measure] = template_mm3.sum() * native_scale / 1000
    return judge(measures, VOLUME_LIMITS)
