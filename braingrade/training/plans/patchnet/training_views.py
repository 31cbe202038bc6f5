"""The input images of some training scans, and of their copies from other scanners."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch

from braingrade.cohort.sample import Rows, Sample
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
    """A scan's evidence is weighted without its own person, so that it resembles an unseen one."""

    fold: Fold
    name: str
    rows: Rows  # of the study

    @property
    def path(self) -> Path:
        settings = self.fold.settings
        shaping = settings.input, settings.mirror, settings.scanner_copies, self.rows.tolist()
        return self.fold.path(f"{self.name}-viewer", *shaping)

    @property
    def sample(self) -> Sample:
        """Whose each view is. The scans come first, and then their copies."""
        return self.fold.examples(self.rows, "coarse", dict)[1]

    def fit(self) -> Tensors:
        fold = self.fold
        viewer = Viewer(fold.settings, fold.study.coverage())
        if (layer := viewer.deviations) is not None:
            scans, sample = fold.examples(self.rows, "coarse", CoarseInput)

            def tissues(index: int, mirror: bool = fold.settings.mirror) -> torch.Tensor:
                own = scans[index].maps[1:].float()
                return (own + own.flip(1)) / 2 if mirror else own

            for index, weight in enumerate(layer.fit(tissues, sample)):
                view = layer.evidence(tissues(index, mirror=False), weight)
                save_tensors(self._stored(index), {"view": view.half()})
        return dict(viewer.state_dict())

    def viewer(self) -> Viewer:
        viewer = Viewer(self.fold.settings, self.fold.study.coverage())
        viewer.load_state_dict(load_tensors(self.path))
        return viewer

    def reader(self) -> View:
        """A function from an index into :attr:`sample` to that view, on the device."""
        if self.fold.settings.input == "evidence":
            device = choose_device(self.fold.study.device)
            return lambda index: load_tensors(self._stored(index))["view"].to(device).float()
        inputs: Cached[Tensors]
        inputs, _ = self.fold.examples(self.rows, "fine", dict)
        return self._viewing(inputs)

    def of_others(self, rows: Rows) -> Iterator[torch.Tensor]:
        """The views of scans that had no part in the fit."""
        view = self._viewing(self.fold.study.inputs(rows, self.fold.settings.input_kind, dict))
        return map(view, range(len(rows)))

    def _viewing(self, inputs: Cached[Tensors]) -> View:
        device = choose_device(self.fold.study.device)
        viewer = self.viewer().to(device)
        return lambda index: viewer(inputs[index]).to(device)

    def _stored(self, index: int) -> Path:
        return self.path.with_suffix("") / f"{index}.safetensors"
