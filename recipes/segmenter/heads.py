"""The three kinds of training head."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch

from braingrade.imaging.geometry import HALF_GRID, Volume
from braingrade.imaging.resampling import resample
from recipes.segmenter.warps import Pull, structure_pulls


@dataclass(frozen=True, eq=False)
class Head:
    image: torch.Tensor  # standardised, on the working grid
    coverage: torch.Tensor | None = None  # None: everything was seen
    labels: Volume | None = None  # on their own grid, placed in template space
    # A stripped brain also has other people's heads to lie in.
    surroundings: torch.Tensor | None = None  # (N, 2, ...) on the half grid: image and cavity
    voxel_mm: float = 1.0

    @cached_property
    def half_labels(self) -> torch.Tensor:
        assert self.labels is not None
        return resample(self.labels, HALF_GRID, mode="nearest")

    @cached_property
    def pulls(self) -> list[Pull]:
        return [] if self.labels is None else structure_pulls(self.half_labels)


@dataclass(frozen=True)
class TrainingHeads:
    manual: Sequence[Head]  # stripped, at 1 mm. They alone decide where borders lie.
    whole: Sequence[Head]  # at 2 mm, model-labelled. They teach the skull, and other anatomies.
    slabs: Sequence[Head]  # old brains without labels. They teach consistency.
    rescans: Sequence[Sequence[Head]]  # manual brains again: a sharp scan, then soft ones
