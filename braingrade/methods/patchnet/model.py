"""A trained sMRI-PatchNet: its cells, its networks and their calibration."""

import torch
from torch import nn

from braingrade.methods.patchnet.patch_classifier.network import PatchNet
from braingrade.methods.patchnet.settings import PatchNetSettings
from braingrade.methods.patchnet.views import Viewer
from braingrade.methods.protocol import WITHOUT_AGE, Assessment, Tensors
from braingrade.segmentation.labels import LABELS, NAMES, OTHER_INTRACRANIAL

MIN_SHARE_OF_STRUCTURE, MIN_SHARE_OF_CELL = 0.2, 0.1  # a structure over either is listed
MIN_MM3 = 50  # less is a stray label


def new_network(settings: PatchNetSettings, viewer: Viewer) -> PatchNet:
    return PatchNet(settings.patch_count, viewer.per_side**3, settings.dimension, settings.depth)


class PatchNetModel(nn.Module):
    chosen: torch.Tensor  # (M,) the cells, most important first
    importance: torch.Tensor  # (all cells,) mean Shapley value, or absolute t
    contents: torch.Tensor  # (all cells, 133) each structure's mean mm3 in each cell
    calibration: torch.Tensor  # slope and intercept, for a prevalence of 50%

    def __init__(self, settings: PatchNetSettings, coverage: torch.Tensor) -> None:
        super().__init__()
        self.viewer = Viewer(settings, coverage)
        self.members = nn.ModuleList(
            new_network(settings, self.viewer) for _ in range(settings.members)
        )
        self.register_buffer("chosen", torch.arange(settings.patch_count))
        self.register_buffer("importance", torch.zeros(self.viewer.cells.count))
        self.register_buffer("contents", torch.zeros(self.viewer.cells.count, len(LABELS)))
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))

    @classmethod
    def from_weights(
        cls,
        settings: PatchNetSettings,
        coverage: torch.Tensor,
        weights: Tensors,
        device: torch.device,
    ) -> "PatchNetModel":
        model = cls(settings, coverage)
        model.load_state_dict(weights)
        return model.to(device).eval()

    @torch.no_grad()
    def assess(self, prepared: Tensors, age: float | None) -> Assessment:
        """A cell's contribution is the fall in log-odds when it alone is blanked."""
        view = self.viewer(prepared).to(self.calibration)
        patches = self.viewer.patches(view, self.viewer.points(self.chosen))
        scores = torch.stack([member.with_each_blanked(patches) for member in self.members]).mean(0)  # type: ignore[operator]
        log_odds = (self.calibration[0] * scores + self.calibration[1]).cpu()
        contributions = log_odds[0] - log_odds[1:]
        return Assessment(
            {WITHOUT_AGE: float(log_odds[0])},
            lambda _: self.viewer.cells.paint(self.chosen.cpu(), contributions).to(view.device),
            cell_contributions=contributions,
        )

    def describe_cells(self) -> dict[str, list[object]]:
        """The columns that say where each chosen cell lies, and what it holds."""
        x, y, z = self.viewer.cells.points(self.chosen.cpu(), 1)[:, 0].T.tolist()
        ranks = list(range(1, len(x) + 1))
        structures = [self._structures(cell) for cell in self.chosen.tolist()]
        return {"rank": [*ranks], "x": x, "y": y, "z": z, "structures": [*structures]}

    def _structures(self, cell: int) -> str:
        """A cell's structures, sorted by the fraction of each one's covered volume in it."""
        inside = self.contents[cell].cpu() * (torch.tensor(LABELS) != OTHER_INTRACRANIAL)
        of_structure = inside / self.contents.sum(0).cpu().clamp(min=1)
        of_cell = inside / inside.sum().clamp(min=1)
        named = (of_structure > MIN_SHARE_OF_STRUCTURE) | (of_cell > MIN_SHARE_OF_CELL)
        order = of_structure.argsort(descending=True, stable=True).tolist()
        return "; ".join(NAMES[LABELS[i]] for i in order if named[i] and inside[i] >= MIN_MM3)
