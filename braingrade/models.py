"""What every method's trained model offers, whatever is inside it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import torch

Tensors = dict[str, torch.Tensor]
WITH_AGE, WITHOUT_AGE = "with_age", "without_age"


@dataclass(frozen=True)
class Assessment:
    log_odds: dict[str, float]  # at a prevalence of 50%, from each classifier that can answer
    working_map: Callable[[], torch.Tensor]  # made only when it is wanted
    structure_grades: torch.Tensor | None = None  # (133,), from Deep Grading
    cell_contributions: torch.Tensor | None = None  # (M,), from sMRI-PatchNet

    @property
    def answered_by(self) -> str | None:
        return next((name for name in (WITH_AGE, WITHOUT_AGE) if name in self.log_odds), None)

    def without_map(self) -> "Assessment":
        """A copy that is small enough to keep for a whole cohort."""
        return replace(self, working_map=torch.Tensor)


class Model(Protocol):
    def assess(self, prepared: Tensors, age: float | None) -> Assessment:
        """Judge the input that its settings' ``input_kind`` names."""
