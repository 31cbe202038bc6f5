"""The tasks that train one ensemble on part of a side's people."""

import dataclasses
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from braingrade.cohort.sample import Rows
from braingrade.cohort.splits import balanced_split
from braingrade.compute import choose_device
from braingrade.features.coarse import CoarseInput
from braingrade.grading.ensemble import Ensemble
from braingrade.grading.patches import PatchGrid
from braingrade.grading.separate import SeparateEnsemble
from braingrade.grading.separate_training import train_unet
from braingrade.grading.settings import CLASSIFIER_SETTINGS, GradingSettings
from braingrade.grading.shared import SharedEnsemble
from braingrade.grading.shared_training import train_shared, weigh_locations
from braingrade.grading.unet import UNet, learned_state
from braingrade.imaging.geometry import every
from braingrade.models import Tensors
from braingrade.tasks import Task
from braingrade.training.study import PREPARED, Cached, Side
from braingrade.weights import load_tensors


@dataclass(frozen=True)
class EnsembleFit:
    side: Side
    name: str
    rows: Rows  # of the study
    left_out: Rows

    def path(self, part: object) -> Path:
        """Keyed by what shapes the networks, so that another classifier reuses them."""
        settings = dataclasses.asdict(self.side.settings)
        shaping = {
            name: value for name, value in settings.items() if name not in CLASSIFIER_SETTINGS
        }
        return self.side.path(f"{self.name}-{part}", shaping)

    def inputs(self, rows: Rows) -> Cached[CoarseInput]:
        return self.side.study.inputs(rows, "coarse", CoarseInput)

    def tasks(self) -> list[Task]:
        settings: GradingSettings = self.side.settings
        cost = 0.05 * len(self.rows) * min(settings.epochs, 3 * settings.patience)
        if settings.networks == "shared":
            return [self.side.task(self.path("shared"), self._train_shared, [PREPARED], cost)]
        grid = PatchGrid(settings.locations_per_axis)
        locations = grid.covered(every(self.side.study.coverage(), 2))
        if settings.networks == "individual":
            train = partial(self._train_unet, locations, None)
            return [self.side.task(self.path("all"), train, [PREPARED], cost * len(locations))]
        tasks: dict[int, Task] = {}
        for location, parent in grid.transfer_order(locations).items():
            after = PREPARED if parent is None else tasks[parent].name
            train = partial(self._train_unet, [location], parent)
            tasks[location] = self.side.task(self.path(location), train, [after], cost)
        return list(tasks.values())

    def load(self) -> Ensemble:
        """The trained ensemble, in the precision in which a bundle stores it."""
        settings, coverage = self.side.settings, self.side.study.coverage()
        if settings.networks == "shared":
            shared = SharedEnsemble(settings, coverage)
            shared.load_state_dict(load_tensors(self.path("shared")))
            return shared.to(choose_device(self.side.study.device))
        ensemble = SeparateEnsemble(settings, coverage)
        parts = ensemble.locations if settings.networks == "separate" else ["all"]
        states = [load_tensors(self.path(part)) for part in parts]
        ensemble.adopt(states)
        ensemble.alpha.copy_(torch.cat([state["alpha"] for state in states]))
        return ensemble.to(choose_device(self.side.study.device))

    def _train_shared(self) -> Tensors:
        study, rng = self.side.study, self.side.generator(self.name, "shared")
        ensemble = SharedEnsemble(self.side.settings, study.coverage()).to(
            choose_device(study.device)
        )
        train_shared(ensemble, self.inputs(self.rows), study.sample.is_patient[self.rows], rng)
        weigh_locations(
            ensemble, self.inputs(self.left_out), study.sample.is_patient[self.left_out]
        )
        return {name: value.half() for name, value in ensemble.state_dict().items()}

    def _train_unet(self, locations: list[int], parent: int | None) -> Tensors:
        study, settings, rng = (
            self.side.study,
            self.side.settings,
            self.side.generator(self.name, locations[0]),
        )
        network = UNet(settings.width)
        if parent is not None:
            network.load_state_dict(load_tensors(self.path(parent)), strict=False)
        network.to(choose_device(study.device), memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        split = balanced_split(study.sample[self.rows], int(rng.integers(2**31)))
        boxes = [PatchGrid(settings.locations_per_axis).boxes[location] for location in locations]
        alpha = train_unet(network, self.inputs(self.rows), split, boxes, settings, rng)
        return {
            name: value.half()
            for name, value in (learned_state(network) | {"alpha": alpha}).items()
        }
