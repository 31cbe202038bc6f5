"""An input layer of voxel-wise z-scores against the training cohort.

Given raw anatomy, a network trained on a small cohort learns that anatomy and misses a change
in one structure. This layer is fitted in closed form instead. It gives z-scores of the tissue
fractions, and the same z-scores weighted by the class difference at each voxel.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import nn

from braingrade.cohort.sample import Sample
from braingrade.cohort.splits import stratified_folds
from braingrade.imaging.filters import gaussian
from braingrade.methods.inputs.coarse import MAP_COUNT

TISSUE_COUNT = MAP_COUNT - 1
CHANNELS = 2 * TISSUE_COUNT + 1
MIN_SPREAD = 0.01  # at a smoothing of one voxel; more smoothing leaves less spread
MIN_T = 2.0  # a smaller difference between the classes gets no weight
MAX_Z = 5.0
Z_GAIN = 0.3  # scales the plain z-scores down relative to the weighted ones
LEAVE_OUT_GROUPS = 24
NARROW = (1.0,) * TISSUE_COUNT


class Deviations(nn.Module):
    inside: torch.Tensor
    index: torch.Tensor  # the flat indices of the voxels inside
    fitted: torch.Tensor  # (3, tissues, covered voxels): centre, spread and weight

    def __init__(self, inside: torch.Tensor, smoothing: Sequence[float] = NARROW) -> None:
        """``smoothing`` has a Gaussian's standard deviation for each tissue, in voxels."""
        super().__init__()
        self.smoothing = smoothing
        self.register_buffer("inside", inside, persistent=False)
        self.register_buffer("index", inside.flatten().nonzero()[:, 0], persistent=False)
        self.register_buffer("fitted", torch.ones(3, TISSUE_COUNT, len(self.index)))

    def forward(self, tissues: torch.Tensor, weight: torch.Tensor | None = None) -> torch.Tensor:
        """Channels ``(11, covered voxels)`` from one scan's tissue fractions ``(5, x, y, z)``."""
        z = self.z_scores(tissues)
        evidence = z * (self.fitted[2] if weight is None else weight)
        return torch.cat([Z_GAIN * z, evidence, evidence.sum(0, keepdim=True)])

    def evidence(self, tissues: torch.Tensor, weight: torch.Tensor | None = None) -> torch.Tensor:
        """An image of the weighted z-scores, summed over the tissues. Positive is patient-like."""
        return self.as_image(self(tissues, weight)[-1])

    def as_image(self, values: torch.Tensor) -> torch.Tensor:
        """From ``(..., covered voxels)`` to ``(..., x, y, z)``, with zeros elsewhere."""
        empty = values.new_zeros(*values.shape[:-1], self.inside.numel())
        return empty.index_copy(-1, self.index, values).unflatten(-1, self.inside.shape)

    def z_scores(self, tissues: torch.Tensor) -> torch.Tensor:
        return ((self._smooth(tissues) - self.fitted[0]) / self.fitted[1]).clamp(-MAX_Z, MAX_Z)

    def fit(self, tissues: Callable[[int], torch.Tensor], sample: Sample) -> list[torch.Tensor]:
        """Fit the layer, reading one scan at a time. Each person counts once.

        Returns, for each scan, weights that were fitted without that person. With those, a
        training scan looks like an unseen one.
        """
        group = _leave_out_groups(sample)
        sums = self.fitted.new_zeros(int(group.max()) + 1, 2, *self.fitted.shape[1:])
        squares, people = torch.zeros_like(sums[0]), sums.new_zeros(len(sums), 2, 1, 1)
        for row, share in enumerate(sample.person_weights().tolist()):
            values, kind = self._smooth(tissues(row)), int(sample.is_patient[row])
            sums[group[row], kind] += share * values
            squares[kind] += share * values.square()
            people[group[row], kind] += share
        total, counts = sums.sum(0), people.sum(0)
        variance = (squares / counts - (total / counts).square()).mean(0)
        self.fitted[0] = (total / counts).mean(0)
        least = MIN_SPREAD / variance.new_tensor(self.smoothing)[:, None] ** 2
        self.fitted[1] = (variance + least**2).sqrt()
        self.fitted[2] = self._weight(total, counts)
        without = [self._weight(total - s, counts - n) for s, n in zip(sums, people, strict=True)]
        return [without[each] for each in group]

    def _weight(self, sums: torch.Tensor, people: torch.Tensor) -> torch.Tensor:
        """The classes' difference in z, less what chance would give in so many people."""
        people = people.clamp(min=1e-3)
        controls, patients = sums / people
        error = float(people.reciprocal().sum().sqrt())
        difference = (patients - controls) / self.fitted[1]
        return nn.functional.softshrink(difference, MIN_T * error).clamp(-1, 1)

    def _smooth(self, tissues: torch.Tensor) -> torch.Tensor:
        pairs = zip(tissues.contiguous(), self.smoothing, strict=True)
        return torch.stack([gaussian(*pair).take(self.index) for pair in pairs])


def _leave_out_groups(sample: Sample) -> np.typing.NDArray[np.intp]:
    """People are left out a few at a time, so that memory does not grow with the cohort."""
    group = np.zeros(len(sample), dtype=np.intp)
    for number, (_, rows) in enumerate(stratified_folds(sample, LEAVE_OUT_GROUPS, seed=0)):
        group[rows] = number
    return group
