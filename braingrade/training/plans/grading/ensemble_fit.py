"""The tasks that train one ensemble on some or all of a fold's training scans."""

import dataclasses
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from braingrade.cohort.sample import Rows, Sample
from braingrade.cohort.splits import balanced_split
from braingrade.imaging.geometry import every
from braingrade.methods.grading.graph_classifier.graph import Measures
from braingrade.methods.grading.model import measure
from braingrade.methods.grading.settings import (
    CLASSIFIER_SETTINGS,
    FUSION_SETTINGS,
    GradingSettings,
)
from braingrade.methods.grading.unets.ensemble import Ensemble
from braingrade.methods.grading.unets.patches import PatchGrid
from braingrade.methods.grading.unets.separate import SeparateEnsemble
from braingrade.methods.grading.unets.separate_training import (
    PATCHES_PER_PERSON,
    accuracies,
    train_unet,
)
from braingrade.methods.grading.unets.shared import SharedEnsemble
from braingrade.methods.grading.unets.shared_training import train_shared, weigh_locations
from braingrade.methods.grading.unets.unet import UNet, learned_state
from braingrade.methods.inputs.coarse import CoarseInput
from braingrade.methods.protocol import Tensors
from braingrade.runtime.devices import choose_device
from braingrade.runtime.tasks import Task
from braingrade.runtime.weights import load_tensors
from braingrade.training.folds import Fold
from braingrade.training.study import COPIED, PREPARED, Cached

INPUTS = [PREPARED, COPIED]


@dataclass(frozen=True)
class EnsembleFit:
    fold: Fold
    name: str
    rows: Rows  # the study's rows to train on
    left_out: Rows

    def path(self, part: object, ignored: tuple[str, ...] = FUSION_SETTINGS) -> Path:
        """A cache path that ignores later steps' settings, so changing them retrains nothing."""
        settings = dataclasses.asdict(self.fold.settings)
        for name in (*CLASSIFIER_SETTINGS, *ignored):
            del settings[name]
        return self.fold.path(f"{self.name}-{part}", settings)

    @property
    def graded(self) -> Path:
        """The left-out scans' measures, which do depend on the fusion."""
        return self.path("graded", ignored=())

    def examples(self, rows: Rows) -> tuple[Cached[CoarseInput], Sample]:
        return self.fold.examples(rows, "coarse", CoarseInput)

    def tasks(self) -> list[Task]:
        """Train the networks, and then grade any scans that were left out."""
        training = self._training_tasks()
        if not len(self.left_out):
            return training
        after, cost = [task.name for task in training], 0.05 * len(self.left_out) * len(training)
        return [*training, self.fold.task(self.graded, self._grade_left_out, after, cost)]

    def _training_tasks(self) -> list[Task]:
        settings: GradingSettings = self.fold.settings
        cost = 0.05 * len(self.rows) * min(settings.epochs, 3 * settings.patience)
        if settings.shares_body:
            return [self.fold.task(self.path("shared"), self._train_shared, INPUTS, cost)]
        grid = PatchGrid(settings.locations_per_axis)
        locations = grid.covered(every(self.fold.study.coverage(), 2))
        if settings.networks == "individual":
            train = partial(self._train_unet, locations, None)
            return [self.fold.task(self.path("all"), train, INPUTS, cost * PATCHES_PER_PERSON)]
        tasks: dict[int, Task] = {}
        for location, parent in grid.transfer_order(locations).items():
            after = INPUTS if parent is None else [tasks[parent].name]
            train = partial(self._train_unet, [location], parent)
            tasks[location] = self.fold.task(self.path(location), train, after, cost)
        return list(tasks.values())

    def load(self) -> Ensemble:
        """The trained ensemble, in the precision in which a bundle stores it."""
        settings, coverage = self.fold.settings, self.fold.study.coverage()
        if settings.shares_body:
            shared = SharedEnsemble(settings, coverage)
            shared.load_state_dict(load_tensors(self.path("shared")))
            return shared.to(choose_device(self.fold.study.device))
        ensemble = SeparateEnsemble(settings, coverage)
        parts = ensemble.locations if settings.networks == "separate" else ["all"]
        states = [load_tensors(self.path(part)) for part in parts]
        ensemble.adopt(states)
        ensemble.alpha.copy_(torch.cat([state["alpha"] for state in states]))
        return ensemble.to(choose_device(self.fold.study.device))

    def _grade_left_out(self) -> Tensors:
        ensemble, (scans, sample) = self.load(), self.examples(self.left_out)
        pairs = zip(scans, sample.age, strict=True)
        measures = [measure(ensemble.grade(scan), scan, age) for scan, age in pairs]
        return vars(Measures.join(measures))

    def _train_shared(self) -> Tensors:
        study, rng = self.fold.study, self.fold.generator(self.name, "shared")
        ensemble = SharedEnsemble(self.fold.settings, study.coverage()).to(
            choose_device(study.device)
        )
        train_shared(ensemble, *self.examples(self.rows), rng)
        left_out = study.inputs(self.left_out, "coarse", CoarseInput)
        weigh_locations(ensemble, left_out, study.sample[self.left_out])
        return {name: value.half() for name, value in ensemble.state_dict().items()}

    def _train_unet(self, locations: list[int], parent: int | None) -> Tensors:
        study, settings = self.fold.study, self.fold.settings
        rng = self.fold.generator(self.name, locations[0])
        network = UNet(settings.width)
        if parent is not None:
            network.load_state_dict(load_tensors(self.path(parent)), strict=False)
        network.to(choose_device(study.device), memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        scans, sample = self.examples(self.rows)
        split = balanced_split(sample, int(rng.integers(2**31)))
        boxes = [PatchGrid(settings.locations_per_axis).boxes[location] for location in locations]
        epochs = torch.tensor(train_unet(network, scans, split, boxes, settings, rng))
        alpha = accuracies(network, scans, split[1], boxes, settings.batch_size)
        state = learned_state(network) | {"alpha": alpha, "epochs": epochs}
        return {name: value.half() for name, value in state.items()}
