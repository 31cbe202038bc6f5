"""The explainer and the network of one inner fold."""

import dataclasses
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from braingrade.cohort.sample import Rows
from braingrade.methods.patchnet.model import new_network
from braingrade.methods.patchnet.network_training import train_network
from braingrade.methods.patchnet.patch_selection.checkpoints import read_checkpoint
from braingrade.methods.patchnet.patch_selection.explainer import Explainer
from braingrade.methods.patchnet.settings import NETWORK_SETTINGS, PatchNetSettings
from braingrade.methods.protocol import Tensors
from braingrade.runtime.devices import choose_device
from braingrade.runtime.weights import load_tensors
from braingrade.training.folds import Fold
from braingrade.training.plans.patchnet.training_views import TrainingViews

JITTER_MM = 1.5


@dataclass(frozen=True)
class InnerFit:
    fold: Fold
    name: str
    rows: Rows  # indices into ``fold.rows``
    left_out: Rows

    @property
    def explainer_path(self) -> Path:
        """A cache path that ignores network settings, so other networks reuse the explanations."""
        settings = dataclasses.asdict(self.fold.settings)
        shaping = {name: value for name, value in settings.items() if name not in NETWORK_SETTINGS}
        return self.fold.path(f"{self.name}-explainer", shaping, self.fold.study.config.checkpoint)

    @property
    def network_path(self) -> Path:
        return self.fold.path(f"{self.name}-network", self.fold.recipe)

    def explainer(self) -> Explainer:
        explainer = self._new_explainer()
        explainer.load_state_dict(load_tensors(self.explainer_path), strict=False)
        return explainer.eval()

    def fit_explainer(self) -> Tensors:
        settings: PatchNetSettings = self.fold.settings
        rng, view = self.fold.generator(self.name, "explainer"), TrainingViews(self.fold).reader()
        explainer, is_patient = self._new_explainer(), self.fold.sample.is_patient
        if checkpoint := self.fold.study.config.checkpoint:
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
        settings: PatchNetSettings = self.fold.settings
        rng, views = self.fold.generator(self.name, "network"), TrainingViews(self.fold)
        viewer, view = views.viewer(), views.reader()
        network = new_network(settings, viewer).to(choose_device(self.fold.study.device))
        points = viewer.points(load_tensors(cells)["chosen"])

        def example(index: int) -> torch.Tensor:
            shift = torch.from_numpy(rng.normal(0, JITTER_MM, 3)).float()
            return viewer.patches(self._mirrored(view(self.rows[index]), rng), points + shift)

        schedule = settings.epochs, settings.batch_size, settings.learning_rate
        train_network(network, example, self.fold.sample.is_patient[self.rows], schedule, rng)
        with torch.no_grad():
            scores = [float(network(viewer.patches(view(i), points)[None])) for i in self.left_out]
        return dict(network.state_dict()) | {"scores": torch.tensor(scores)}

    def _new_explainer(self) -> Explainer:
        explainer = Explainer(self.fold.settings, self.fold.study.coverage())
        return explainer.to(choose_device(self.fold.study.device))

    def _mirrored(self, view: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        return view.flip(0) if self.fold.settings.mirror and rng.random() < 0.5 else view

    def _to_explain(self, scores: np.typing.NDArray[np.float64], rng: np.random.Generator) -> Rows:
        """A sample of the correctly classified left-out patients, or else the top-scoring one."""
        is_patient = self.fold.sample.is_patient[self.left_out]
        right = np.flatnonzero(is_patient & (scores > 0))
        if not len(right):
            right = np.lexsort((scores, is_patient))[-1:]
        share = math.ceil(self.fold.settings.explained_patients / self.fold.settings.inner_folds)
        return self.left_out[rng.permutation(right)[:share]]
