"""A scan's view: the input image of both the explainer and the network."""

import math

import torch
from torch import nn

from braingrade.imaging.filters import halve
from braingrade.imaging.geometry import WORKING_GRID
from braingrade.imaging.resampling import sample
from braingrade.methods.inputs.deviations import Deviations
from braingrade.methods.inputs.kinds import FINE_LEVELS
from braingrade.methods.patchnet.patch_selection.cells import Cells
from braingrade.methods.patchnet.settings import PatchNetSettings
from braingrade.methods.protocol import Tensors

EVIDENCE_MM = 4


class Viewer(nn.Module):
    """Gives intensities at 1 mm, as in the paper, or :meth:`Deviations.evidence` at 4 mm.

    Zero means no brain in the first, and the cohort's average in the second.
    """

    def __init__(self, settings: PatchNetSettings, coverage: torch.Tensor) -> None:
        super().__init__()
        self.cells = Cells(settings.patch_size)
        self.step = EVIDENCE_MM if settings.input == "evidence" else 1
        self.per_side = math.ceil(settings.patch_size / self.step)
        self.deviations = None
        if settings.input == "evidence":
            self.deviations = Deviations(halve(halve(coverage.float())) > 0)

    def forward(self, prepared: Tensors) -> torch.Tensor:
        if self.deviations is None:
            return prepared["image"] / FINE_LEVELS
        return self.deviations.evidence(prepared["maps"][1:].to(self.deviations.fitted))

    def points(self, cells: torch.Tensor) -> torch.Tensor:
        return self.cells.points(cells.cpu(), self.per_side)

    def patches(self, view: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
        """The view's values ``(M, voxels)`` at its cells' :meth:`points`."""
        where = points.flatten(0, 1).to(view.device)
        return sample(view[None], WORKING_GRID.every(self.step), where).view(points.shape[:2])
