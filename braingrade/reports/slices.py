"""Slices of the working grid, with the person's left on the left."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from braingrade.imaging.geometry import WORKING_GRID
from braingrade.segmentation.labels import AMYGDALAE, HIPPOCAMPI

SAGITTAL, CORONAL, AXIAL = range(3)
MIN_SHARE_OF_BEST = 0.6
MIN_GAP_MM = 8


@dataclass(frozen=True)
class Slice:
    axis: int
    mm: int

    @property
    def index(self) -> int:
        return self.mm - int(WORKING_GRID.affine[self.axis, 3])

    @property
    def sides(self) -> str:
        """What lies at the picture's left and right edges."""
        return "PA" if self.axis == SAGITTAL else "LR"

    @property
    def caption(self) -> str:
        side = ", left" if self.mm < 0 else ", right"
        suffix = side if self.axis == SAGITTAL else ""
        return f"{'xyz'[self.axis]} = {self.mm}{suffix}".replace("-", "−")

    def of(self, volume: NDArray[Any]) -> NDArray[Any]:
        """This slice of a volume, as picture rows from top to bottom."""
        return np.moveaxis(volume, self.axis, 0)[self.index].T[::-1]


# Through the hippocampi, the temporal horns and the ventricles.
USUAL = [
    Slice(SAGITTAL, -27),
    Slice(CORONAL, -22),
    Slice(AXIAL, -16),
    Slice(AXIAL, 14),
    Slice(SAGITTAL, 27),
]
# Close-ups go through the amygdala, with the entorhinal cortex below it, and through the head,
# body and tail of the hippocampus. Each has the share of its structure that lies behind it.
MEDIAL_TEMPORAL = ((AMYGDALAE, 0.6), (HIPPOCAMPI, 0.7), (HIPPOCAMPI, 0.4), (HIPPOCAMPI, 0.15))
TEMPORAL_LOBES = np.s_[40:141, :, 20:90]
# In a head that lies anywhere, a sagittal slice could show the profile.
UNPLACED = [where for where in USUAL if where.axis != SAGITTAL]


def showing(covered: NDArray[np.bool_], brain: NDArray[np.bool_]) -> list[Slice]:
    """The usual slices, each moved to the nearest one in which much of the brain is covered."""
    covered = covered[::2, ::2, ::2] & brain[::2, ::2, ::2]
    chosen: list[Slice] = []
    for usual in USUAL:
        area = covered.sum(tuple({0, 1, 2} - {usual.axis}))
        good = 2 * np.flatnonzero(area >= MIN_SHARE_OF_BEST * area.max())
        shift = int(good[np.abs(good - usual.index).argmin()]) - usual.index
        moved = Slice(usual.axis, usual.mm + shift if abs(shift) > 1 else usual.mm)
        if all(s.axis != moved.axis or abs(s.mm - moved.mm) >= MIN_GAP_MM for s in chosen):
            chosen.append(moved)
    return chosen


def medial_temporal(labels: NDArray[np.uint8]) -> list[Slice]:
    """Coronal slices through this brain's own structures, where it has them."""
    near, chosen = labels[TEMPORAL_LOBES], []
    for (right, left), behind in MEDIAL_TEMPORAL:
        voxels = ((near == right) | (near == left)).sum((0, 2)).cumsum()
        if voxels[-1]:
            index = np.searchsorted(voxels, behind * voxels[-1])
            chosen.append(Slice(CORONAL, int(index + WORKING_GRID.affine[CORONAL, 3])))
    return list(dict.fromkeys(chosen))
