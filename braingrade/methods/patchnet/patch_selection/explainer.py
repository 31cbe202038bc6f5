"""The explainer: a ResNet classifier, and the Shapley values of its predictions."""

import torch
from torch import nn

from braingrade.imaging.filters import halve
from braingrade.imaging.geometry import bounding_box, every
from braingrade.methods.patchnet.patch_selection.cells import Cells
from braingrade.methods.patchnet.patch_selection.resnet import ResNet
from braingrade.methods.patchnet.patch_selection.shapley import Explanation, explain
from braingrade.methods.patchnet.settings import PatchNetSettings
from braingrade.runtime.devices import Batching

VOXELS_AT_ONCE = {"cpu": 2**20, "cuda": 2**25}  # on a CPU, few enough to stay in its cache


class Explainer(nn.Module):
    numbers: torch.Tensor  # the cell of each voxel that it sees

    def __init__(self, settings: PatchNetSettings, coverage: torch.Tensor) -> None:
        super().__init__()
        self.settings, self.cells = settings, Cells(settings.patch_size)
        self.network = ResNet(settings.explainer, settings.explainer_width)
        covered = every(coverage, settings.explainer_mm)
        self.shape, self.box = covered.shape, bounding_box(covered, margin=1)
        numbers = self.cells.numbers(settings.explainer_mm)[self.box]
        self.register_buffer("numbers", numbers.flatten().long(), persistent=False)

    def image(self, view: torch.Tensor) -> torch.Tensor:
        """A view at the explainer's resolution, cropped to the coverage."""
        while view.shape != self.shape:
            view = halve(view)
        return view[self.box]

    @torch.no_grad()
    def forward(self, view: torch.Tensor) -> float:
        return float(self.network(self.image(view)[None]))

    @torch.no_grad()
    def explain(self, view: torch.Tensor) -> Explanation:
        """Each cell's Shapley value for the probability. An absent cell is filled with zeros."""
        image = self.image(view).contiguous()
        batching = Batching(max(VOXELS_AT_ONCE[image.device.type] // image.numel(), 1))

        def worth(present: torch.Tensor) -> torch.Tensor:
            factors = nn.functional.pad(present.to(image), (0, 1), value=1.0)  # beyond the cube

            def logits(part: slice) -> torch.Tensor:
                masks = factors[part].gather(1, self.numbers.expand(len(factors[part]), -1))
                result: torch.Tensor = self.network(masks.view(-1, *image.shape) * image)
                return result

            return torch.cat([*batching.map(logits, len(present))]).cpu().double().sigmoid()

        filled = torch.bincount(self.numbers[image.flatten() != 0], minlength=self.cells.count + 1)
        occupied = filled[:-1].cpu().view((self.cells.per_axis,) * 3) > 0
        return explain(worth, occupied, self.settings.refined_cells)
