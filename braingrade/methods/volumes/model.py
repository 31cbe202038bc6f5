"""From z-scores to grades and log-odds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from braingrade.methods.protocol import WITH_AGE, Assessment, Tensors
from braingrade.methods.volumes.settings import VolumesSettings
from braingrade.segmentation.composites import COMPOSITES
from braingrade.segmentation.labels import LABELS, NAMES, OTHER_INTRACRANIAL
from braingrade.segmentation.norms import Floats

GRADE_SD = 3.0  # the z-score that gives a grade of tanh(1)
MAX_Z = 5.0  # beyond it, one odd structure would decide alone
MAX_MISSING_WEIGHT = 0.05
_DIRECTION = np.where(np.isin(LABELS, COMPOSITES["Ventricles"]), 1.0, -1.0)
_DIRECTION[LABELS.index(OTHER_INTRACRANIAL)] = np.nan  # not a structure of the brain


def atrophy(z: Floats) -> Floats:
    """z-scores ``(..., 133)``, turned so that smaller tissue and larger ventricles are positive."""
    return z * _DIRECTION


def features(z: Floats) -> Floats:
    """What the classifier reads. A structure that is not shown counts as usual."""
    return np.nan_to_num(atrophy(z).clip(-MAX_Z, MAX_Z))


@dataclass(frozen=True)
class VolumesModel:
    weights: Floats  # (133,) log-odds for each SD of atrophy
    intercept: float  # the log-odds of someone whose every volume is usual

    @classmethod
    def from_weights(
        cls, _: VolumesSettings, coverage: torch.Tensor, saved: Tensors, device: torch.device
    ) -> VolumesModel:
        return cls(saved["weights"].numpy(), float(saved["intercept"]))

    def tensors(self) -> Tensors:
        return {"weights": torch.tensor(self.weights), "intercept": torch.tensor(self.intercept)}

    def log_odds(self, z: Floats) -> Floats:
        return features(z) @ self.weights + self.intercept

    def assess(self, prepared: Tensors, age: float | None) -> Assessment:
        z = prepared["z"].cpu().numpy()
        grades = torch.from_numpy(np.tanh(atrophy(z) / GRADE_SD)).float()
        missing = np.abs(self.weights) * np.isnan(z)

        def paint(labels: torch.Tensor) -> torch.Tensor:
            by_label = grades.new_full((256,), torch.nan)
            by_label[list(LABELS)] = grades
            return (
                by_label.to(labels.device).index_select(0, labels.flatten().int()).view_as(labels)
            )

        if missing.sum() > MAX_MISSING_WEIGHT * np.abs(self.weights).sum():
            name = NAMES[LABELS[int(missing.argmax())]]
            objection = f"the scan does not show all that this model needs, such as the {name}"
            return Assessment({}, paint, grades, objection=objection)
        contributions = np.where(np.isnan(atrophy(z)), np.nan, features(z) * self.weights)
        return Assessment(
            {WITH_AGE: float(self.log_odds(z))},
            paint,
            grades,
            structure_contributions=torch.from_numpy(contributions),
            usual_log_odds=self.intercept,
        )
