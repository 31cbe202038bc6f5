"""The views of a side's people, and the explainer and network of one of its inner folds."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from braingrade.cohort.sample import Rows
from braingrade.compute import choose_device
from braingrade.features.coarse import CoarseInput
from braingrade.models import Tensors
from braingrade.patchnet.checkpoints import read_checkpoint
from braingrade.patchnet.explainer import Explainer
from braingrade.patchnet.model import new_network
from braingrade.patchnet.settings import NETWORK_SETTINGS, PatchNetSettings
from braingrade.patchnet.training import train_network
from braingrade.patchnet.views import Viewer
from braingrade.training.study import Cached, Side
from braingrade.weights import load_tensors, save_tensors

JITTER_MM = 1.5
View = Callable[[int], torch.Tensor]


@dataclass(frozen=True)
class TrainingViews:
    """A training scan's evidence is weighed without that person, as a new person's will be."""

    side: Side

    @property
    def path(self) -> Path:
        return self.side.path("viewer", self.side.settings.input, self.side.settings.mirror)

    def fit(self) -> Tensors:
        side = self.side
        viewer = Viewer(side.settings, side.study.coverage())
        if (layer := viewer.deviations) is not None:
            scans = side.study.inputs(side.rows, "coarse", CoarseInput)

            def tissues(index: int, mirror: bool = side.settings.mirror) -> torch.Tensor:
                own = scans[index].maps[1:].float()
                return (own + own.flip(1)) / 2 if mirror else own

            contrast = layer.fit(tissues, side.sample.is_patient)
            for person in np.unique(side.sample.person):
                own = np.flatnonzero(side.sample.person == person).tolist()
                weight = contrast.without((tissues(i), side.sample.is_patient[i]) for i in own)
                for index in own:
                    view = layer.evidence(tissues(index, mirror=False), weight)
                    save_tensors(self._stored(index), {"view": view.half()})
        return dict(viewer.state_dict())

    def viewer(self) -> Viewer:
        viewer = Viewer(self.side.settings, self.side.study.coverage())
        viewer.load_state_dict(load_tensors(self.path))
        return viewer

    def reader(self) -> View:
        """From a position among the side's rows to that scan's view, on the device."""
        side, device = self.side, choose_device(self.side.study.device)
        if side.settings.input == "evidence":
            return lambda index: load_tensors(self._stored(index))["view"].to(device).float()
        inputs: Cached[Tensors] = side.study.inputs(side.rows, "fine", dict)
        viewer = self.viewer()
        return lambda index: viewer({"image": inputs[index]["image"].to(device)})

    def _stored(self, index: int) -> Path:
        return self.path.with_suffix("") / f"{index}.safetensors"


@dataclass(frozen=True)
class FoldFit:
    side: Side
    name: str
    rows: Rows  # positions among the side's rows
    left_out: Rows

    @property
    def explainer_path(self) -> Path:
        """Keyed without the network's settings, so that other networks reuse its explanations."""
        settings = dataclasses.asdict(self.side.settings)
        shaping = {name: value for name, value in settings.items() if name not in NETWORK_SETTINGS}
        return self.side.path(f"{self.name}-explainer", shaping, self.side.study.config.checkpoint)

    @property
    def network_path(self) -> Path:
        return self.side.path(f"{self.name}-network", self.side.recipe)

    def explainer(self) -> Explainer:
        explainer = self._new_explainer()
        explainer.load_state_dict(load_tensors(self.explainer_path), strict=False)
        return explainer.eval()

    def fit_explainer(self) -> Tensors:
        settings: PatchNetSettings = self.side.settings
        rng, view = self.side.generator(self.name, "explainer"), TrainingViews(self.side).reader()
        explainer, is_patient = self._new_explainer(), self.side.sample.is_patient
        if checkpoint := self.side.study.config.checkpoint:
            explainer.network.load_state_dict(read_checkpoint(checkpoint.path)[1], strict=False)

        def example(index: int) -> torch.Tensor:
            image = explainer.image(self._mirrored(view(self.rows[index]), rng))
            return image.roll(rng.integers(-1, 2, 3).tolist(), (0, 1, 2))

        schedule = settings.explainer_epochs, settings.batch_size, settings.explainer_learning_rate
        train_network(explainer.network, example, is_patient[self.rows], schedule, rng)
        scores = np.array([explainer(view(row)) for row in self.left_out])
        explanations = [explainer.explain(view(row)) for row in self._to_explain(scores, rng)]
        return dict(explainer.state_dict()) | {
            "scores": torch.from_numpy(scores),
            "values": torch.stack([each.values for each in explanations]),
            "evaluations": torch.tensor([each.evaluations for each in explanations]),
        }

    def fit_network(self, cells: Path) -> Tensors:
        settings: PatchNetSettings = self.side.settings
        rng, views = self.side.generator(self.name, "network"), TrainingViews(self.side)
        viewer, view = views.viewer(), views.reader()
        network = new_network(settings, viewer).to(choose_device(self.side.study.device))
        points = viewer.points(load_tensors(cells)["chosen"])

        def example(index: int) -> torch.Tensor:
            shift = torch.from_numpy(rng.normal(0, JITTER_MM, 3)).float()
            return viewer.patches(self._mirrored(view(self.rows[index]), rng), points + shift)

        schedule = settings.epochs, settings.batch_size, settings.learning_rate
        train_network(network, example, self.side.sample.is_patient[self.rows], schedule, rng)
        with torch.no_grad():
            scores = [float(network(viewer.patches(view(i), points)[None])) for i in self.left_out]
        return dict(network.state_dict()) | {"scores": torch.tensor(scores)}

    def _new_explainer(self) -> Explainer:
        explainer = Explainer(self.side.settings, self.side.study.coverage())
        return explainer.to(choose_device(self.side.study.device))

    def _mirrored(self, view: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        return view.flip(0) if self.side.settings.mirror and rng.random() < 0.5 else view

    def _to_explain(self, scores: np.typing.NDArray[np.float64], rng: np.random.Generator) -> Rows:
        """This fold's share of the patients whom it gets right; failing any, its best guess."""
        is_patient = self.side.sample.is_patient[self.left_out]
        right = np.flatnonzero(is_patient & (scores > 0))
        if not len(right):
            right = np.lexsort((scores, is_patient))[-1:]
        share = math.ceil(self.side.settings.explained_patients / self.side.settings.inner_folds)
        return self.left_out[rng.permutation(right)[:share]]
