"""The evidence, explainer, cells and networks that are fitted on one set of people."""

import dataclasses
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from braingrade.cohort.sample import Rows
from braingrade.cohort.splits import people_by_class
from braingrade.methods.patchnet.model import new_network
from braingrade.methods.patchnet.network_training import train_network
from braingrade.methods.patchnet.patch_selection.checkpoints import read_checkpoint
from braingrade.methods.patchnet.patch_selection.explainer import Explainer
from braingrade.methods.patchnet.settings import NETWORK_SETTINGS, PatchNetSettings
from braingrade.methods.protocol import Tensors
from braingrade.runtime.devices import choose_device
from braingrade.runtime.weights import load_tensors
from braingrade.training.folds import Fold
from braingrade.training.plans.patchnet.training_views import TrainingViews, View

JITTER_MM = 1.5


@dataclass(frozen=True)
class InnerFit:
    fold: Fold
    name: str
    rows: Rows  # of the study
    left_out: Rows  # only ever scored

    @property
    def views(self) -> TrainingViews:
        return TrainingViews(self.fold, self.name, self.rows)

    @property
    def explainer_path(self) -> Path:
        """A cache path that ignores network settings, so other networks reuse the explanations."""
        settings = dataclasses.asdict(self.fold.settings)
        shaping = {name: value for name, value in settings.items() if name not in NETWORK_SETTINGS}
        return self.fold.path(f"{self.name}-explainer", shaping, self.fold.study.config.checkpoint)

    @property
    def cells_path(self) -> Path:
        return self.fold.path(f"{self.name}-cells", self.fold.recipe)

    def network_path(self, member: int = 0) -> Path:
        return self.fold.path(f"{self.name}-network{member}", self.fold.recipe)

    def explainer(self) -> Explainer:
        explainer = self._new_explainer()
        explainer.load_state_dict(load_tensors(self.explainer_path), strict=False)
        return explainer.eval()

    def fit_explainer(self) -> Tensors:
        settings: PatchNetSettings = self.fold.settings
        rng, view = self.fold.generator(self.name, "explainer"), self.views.reader()
        explainer = self._new_explainer()
        if checkpoint := self.fold.study.config.checkpoint:
            explainer.network.load_state_dict(read_checkpoint(checkpoint.path)[1], strict=False)

        def example(index: int) -> torch.Tensor:
            image = explainer.image(self._mirrored(view(index), rng))
            return image.roll(rng.integers(-1, 2, 3).tolist(), (0, 1, 2))

        schedule = settings.explainer_epochs, settings.batch_size, settings.explainer_learning_rate
        train_network(explainer.network, example, self.views.sample, schedule, rng)
        scores = [explainer(each) for each in self.views.of_others(self.left_out)]
        explanations = [explainer.explain(view(i)) for i in self._to_explain(explainer, view, rng)]
        return dict(explainer.state_dict()) | {
            "scores": torch.tensor(scores),
            "values": torch.stack([each.values for each in explanations]),
            "evaluations": torch.tensor([each.evaluations for each in explanations]),
        }

    def fit_network(self, member: int) -> Tensors:
        settings: PatchNetSettings = self.fold.settings
        rng, views = self.fold.generator(self.name, "network", member), self.views
        viewer, view = views.viewer(), views.reader()
        network = new_network(settings, viewer).to(choose_device(self.fold.study.device))
        points = viewer.points(load_tensors(self.cells_path)["chosen"])

        def example(index: int) -> torch.Tensor:
            shift = torch.from_numpy(rng.normal(0, JITTER_MM, 3)).float()
            return viewer.patches(self._mirrored(view(index), rng), points + shift)

        schedule = settings.epochs, settings.batch_size, settings.learning_rate
        train_network(network, example, views.sample, schedule, rng)
        with torch.no_grad():
            patches = (viewer.patches(each, points) for each in views.of_others(self.left_out))
            scores = [float(network(each[None])) for each in patches]
        return dict(network.state_dict()) | {"scores": torch.tensor(scores)}

    def _new_explainer(self) -> Explainer:
        explainer = Explainer(self.fold.settings, self.fold.study.coverage())
        return explainer.to(choose_device(self.fold.study.device))

    def _mirrored(self, view: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        return view.flip(0) if self.fold.settings.mirror and rng.random() < 0.5 else view

    def _to_explain(self, explainer: Explainer, view: View, rng: np.random.Generator) -> list[int]:
        """One scan each of a few patients whom it gets right, or else the top-scoring one."""
        settings, patients = (
            self.fold.settings,
            people_by_class(self.fold.study.sample[self.rows])[1],
        )
        scans = rng.permutation([rng.choice(own) for own in patients]).tolist()
        scores = {index: explainer(view(index)) for index in scans}
        right = [index for index in scans if scores[index] > 0]
        share = math.ceil(settings.explained_patients / settings.inner_folds)
        return right[:share] or [max(scans, key=scores.__getitem__)]
