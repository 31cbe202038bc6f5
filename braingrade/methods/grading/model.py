"""A trained Deep Grading model: its ensembles, and its classifiers with and without age."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import cast

import torch
from torch import nn

from braingrade.methods.grading.graph_classifier.classifier import Classifier
from braingrade.methods.grading.graph_classifier.graph import Measures
from braingrade.methods.grading.settings import GradingSettings
from braingrade.methods.grading.unets.ensemble import Ensemble
from braingrade.methods.grading.unets.separate import SeparateEnsemble
from braingrade.methods.grading.unets.shared import SharedEnsemble
from braingrade.methods.inputs.coarse import CoarseInput
from braingrade.methods.protocol import WITH_AGE, WITHOUT_AGE, Assessment, Tensors
from braingrade.segmentation.labels import structure_means


def new_ensemble(settings: GradingSettings, coverage: torch.Tensor) -> Ensemble:
    kind = SharedEnsemble if settings.shares_body else SeparateEnsemble
    return kind(settings, coverage)


def classifier_settings(settings: GradingSettings) -> dict[str, GradingSettings]:
    """The classifiers that a model holds. Age is often missing, and is never imputed."""
    ageless = tuple(feature for feature in settings.features if feature != "age")
    variants = {WITH_AGE: settings} if ageless != settings.features else {}
    if ageless:
        variants[WITHOUT_AGE] = dataclasses.replace(settings, features=ageless)
    return variants


def measure(grades: torch.Tensor, scan: CoarseInput, age: float | None) -> Measures:
    """One scan's classifier input, from its grading map at 2 mm."""
    ages = torch.tensor([torch.nan if age is None else age], dtype=torch.float32)
    return Measures(structure_means(grades, scan.labels)[None], scan.volumes[None], ages)


class GradingModel(nn.Module):
    nodes: torch.Tensor

    def __init__(
        self,
        ensembles: Sequence[Ensemble],
        classifiers: Mapping[str, Classifier],
        nodes: torch.Tensor,
    ) -> None:
        super().__init__()
        self.ensembles = nn.ModuleList(ensembles)
        self.classifiers = nn.ModuleDict(classifiers)
        self.register_buffer("nodes", nodes)

    @classmethod
    def from_weights(
        cls,
        settings: GradingSettings,
        coverage: torch.Tensor,
        weights: Tensors,
        device: torch.device,
    ) -> "GradingModel":
        """The ensembles go to ``device``; the small classifiers stay on the CPU."""
        count = sum(name.endswith(".alpha") for name in weights)
        classifiers = {
            name: Classifier(variant, weights["nodes"])
            for name, variant in classifier_settings(settings).items()
            if f"classifiers.{name}.calibration" in weights
        }
        ensembles = [new_ensemble(settings, coverage).to(device) for _ in range(count)]
        model = cls(ensembles, classifiers, weights["nodes"])
        model.load_state_dict(weights)
        return model.eval()

    def weights(self) -> Tensors:
        return {
            name: value.half() if name.startswith("ensembles") else value
            for name, value in self.state_dict().items()
        }

    def assess(self, prepared: Tensors, age: float | None) -> Assessment:
        scan = CoarseInput(**prepared)
        ensembles = cast(list[Ensemble], list(self.ensembles))
        maps = torch.stack([ensemble.fused(scan) for ensemble in ensembles]).mean(0)
        measures = measure(ensembles[0].as_one_map(maps, scan.labels), scan, age)
        log_odds = {
            name: float(classifier(measures))
            for name, classifier in self.classifiers.items()
            if name == WITHOUT_AGE or age is not None
        }

        def draw(labels: torch.Tensor) -> torch.Tensor:
            """In steps of 1/64, which makes its files several times smaller."""
            return ensembles[0].as_one_map(maps * 64, labels).round_().div_(64)

        return Assessment(log_odds, draw, measures.grades[0])
