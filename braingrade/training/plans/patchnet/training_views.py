"""The input images of a fold's training scans."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from braingrade.methods.inputs.coarse import CoarseInput
from braingrade.methods.patchnet.views import Viewer
from braingrade.methods.protocol import Tensors
from braingrade.runtime.devices import choose_device
from braingrade.runtime.weights import load_tensors, save_tensors
from braingrade.training.folds import Fold
from braingrade.training.study import Cached

View = Callable[[int], torch.Tensor]


@dataclass(frozen=True)
class TrainingViews:
    """Evidence maps use leave-one-person-out weights, so training scans resemble unseen ones."""

    fold: Fold

    @property
    def path(self) -> Path:
        return self.fold.path("viewer", self.fold.settings.input, self.fold.settings.mirror)

    def fit(self) -> Tensors:
        fold = self.fold
        viewer = Viewer(fold.settings, fold.study.coverage())
        if (layer := viewer.deviations) is not None:
            scans = fold.study.inputs(fold.rows, "coarse", CoarseInput)

            def tissues(index: int, mirror: bool = fold.settings.mirror) -> torch.Tensor:
                own = scans[index].maps[1:].float()
                return (own + own.flip(1)) / 2 if mirror else own

            class_means = layer.fit(tissues, fold.sample.is_patient)
            for person in np.unique(fold.sample.person):
                own = np.flatnonzero(fold.sample.person == person).tolist()
                weight = class_means.without((tissues(i), fold.sample.is_patient[i]) for i in own)
                for index in own:
                    view = layer.evidence(tissues(index, mirror=False), weight)
                    save_tensors(self._stored(index), {"view": view.half()})
        return dict(viewer.state_dict())

    def viewer(self) -> Viewer:
        viewer = Viewer(self.fold.settings, self.fold.study.coverage())
        viewer.load_state_dict(load_tensors(self.path))
        return viewer

    def reader(self) -> View:
        """A function from an index into ``fold.rows`` to that scan's view, on the device."""
        fold, device = self.fold, choose_device(self.fold.study.device)
        if fold.settings.input == "evidence":
            return lambda index: load_tensors(self._stored(index))["view"].to(device).float()
        inputs: Cached[Tensors] = fold.study.inputs(fold.rows, "fine", dict)
        viewer = self.viewer()
        return lambda index: viewer({"image": inputs[index]["image"].to(device)})

    def _stored(self, index: int) -> Path:
        return self.path.with_suffix("") / f"{index}.safetensors"
