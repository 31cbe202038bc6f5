"""An input layer of voxel-wise z-scores against the training cohort.

Given raw anatomy, a network trained on a small cohort learns that anatomy and misses a change
in one structure. This layer is fitted in closed form instead. It gives z-scores of the tissue
fractions, and the same z-scores weighted by the class difference at each voxel.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from braingrade.imaging.filters import gaussian
from braingrade.methods.inputs.coarse import MAP_COUNT

TISSUE_COUNT = MAP_COUNT - 1
CHANNELS = 2 * TISSUE_COUNT + 2
SMOOTHING = 1.0  # voxels of 4 mm
MIN_SPREAD = 0.01
MIN_T = 2.0  # a smaller difference between the classes gets no weight
MAX_Z = 5.0
Z_GAIN = 0.3  # scales the plain z-scores down relative to the weighted ones


class Deviations(nn.Module):
    inside: torch.Tensor
    fitted: torch.Tensor  # (3, tissues, covered voxels): centre, spread and weight

    def __init__(self, inside: torch.Tensor) -> None:
        super().__init__()
        self.register_buffer("inside", inside, persistent=False)
        self.register_buffer("fitted", torch.ones(3, TISSUE_COUNT, int(inside.sum())))
        self._index = inside.flatten().nonzero()[:, 0]

    def forward(self, tissues: torch.Tensor, weight: torch.Tensor | None = None) -> torch.Tensor:
        """Channels ``(12, x, y, z)`` from one scan's tissue fractions ``(5, x, y, z)``."""
        z = self.z_scores(tissues)
        evidence = z * (self.fitted[2] if weight is None else weight)
        result = z.new_zeros(CHANNELS, self.inside.numel())
        values = torch.cat([Z_GAIN * z, evidence, evidence.sum(0, keepdim=True)])
        result[:-1].index_copy_(1, self._index.to(z.device), values)
        result = result.unflatten(1, self.inside.shape)
        result[-1] = 2 * gaussian(result[-2], 2.0)
        return result

    def evidence(self, tissues: torch.Tensor, weight: torch.Tensor | None = None) -> torch.Tensor:
        """The weighted z-scores, summed over the tissues. Positive values are patient-like."""
        evidence = (self.z_scores(tissues) * (self.fitted[2] if weight is None else weight)).sum(0)
        return evidence.new_zeros(self.inside.shape).masked_scatter_(self.inside, evidence)

    def z_scores(self, tissues: torch.Tensor) -> torch.Tensor:
        return ((self._smooth(tissues) - self.fitted[0]) / self.fitted[1]).clamp(-MAX_Z, MAX_Z)

    def fit(
        self, tissues: Callable[[int], torch.Tensor], is_patient: NDArray[np.bool_]
    ) -> "ClassMeans":
        """Fit the layer, reading one scan at a time: ``tissues(i)`` gives its tissue fractions."""
        counts = np.bincount(is_patient, minlength=2)
        sums, squares = self.fitted.new_zeros(2, 2, *self.fitted.shape[1:])
        for index, group in enumerate(is_patient.astype(int)):
            values = self._smooth(tissues(index))
            sums[group] += values / counts[group]
            squares[group] += values.square() / counts[group]
        self.fitted[0] = sums.mean(0)
        self.fitted[1] = ((squares - sums.square()).mean(0) + MIN_SPREAD**2).sqrt()
        class_means = ClassMeans(self, (sums - self.fitted[0]) / self.fitted[1], counts)
        self.fitted[2] = class_means.weight(class_means.means[1] - class_means.means[0])
        return class_means

    def _smooth(self, tissues: torch.Tensor) -> torch.Tensor:
        smooth = gaussian(tissues.contiguous(), SMOOTHING).flatten(1)
        return smooth.index_select(1, self._index.to(smooth.device))


@dataclass(frozen=True)
class ClassMeans:
    """Each class's mean z-scores, kept for computing leave-one-out weights."""

    layer: Deviations
    means: torch.Tensor
    counts: NDArray[np.intp]

    def weight(self, difference: torch.Tensor) -> torch.Tensor:
        error = float(np.sqrt((1 / self.counts).sum()))
        return nn.functional.softshrink(difference, MIN_T * error).clamp(-1, 1)

    def without(self, scans: Iterable[tuple[torch.Tensor, bool]]) -> torch.Tensor:
        """Leave-one-out weights. ``scans`` holds the tissues and class of each left-out scan."""
        pulls, left = torch.zeros_like(self.means), self.counts.copy()
        for tissues, is_patient in scans:
            group = int(is_patient)
            pulls[group] += self.layer.z_scores(tissues) - self.means[group]
            left[group] -= 1
        controls, patients = (self.means[g] - pulls[g] / max(left[g], 1) for g in (0, 1))
        return self.weight(patients - controls)
