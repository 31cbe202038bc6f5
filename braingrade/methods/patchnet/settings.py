"""The settings of sMRI-PatchNet, and its presets."""

import math
from dataclasses import dataclass
from typing import Literal

from braingrade.runtime.errors import SettingsError
from braingrade.runtime.overrides import require_at_least

MIN_PATCH_MM, MAX_PATCH_MM = 10, 100


@dataclass(frozen=True)
class PatchNetSettings:
    """docs/training.md describes each of these."""

    input: Literal["evidence", "intensity"] = "evidence"
    mirror: bool = False
    scanner_copies: int = 1
    patch_size: int = 25
    inner_folds: int = 4
    batch_size: int = 8
    explainer: Literal["resnet10", "resnet18"] = "resnet10"
    explainer_width: int = 8
    explainer_mm: Literal[1, 2, 4] = 4
    explainer_epochs: int = 8
    explainer_learning_rate: float = 0.003
    explained_patients: int = 16
    refined_cells: int = 12
    selection: Literal["shapley", "t-test"] = "shapley"
    patch_count: int = 36
    dimension: int = 32
    depth: int = 2
    epochs: int = 4
    learning_rate: float = 0.003
    ensemble: bool = True

    def __post_init__(self) -> None:
        counts = ("explainer_width", "explainer_epochs", "explained_patients", "refined_cells",
                  "patch_count", "dimension", "depth", "epochs")  # fmt: skip
        rates = {"learning_rate": 1e-9, "explainer_learning_rate": 1e-9}
        least = {"inner_folds": 2, "batch_size": 2, "scanner_copies": 0}
        require_at_least(self, dict.fromkeys(counts, 1) | rates | least)
        if (side := math.isqrt(self.patch_count)) ** 2 != self.patch_count:
            raise SettingsError(
                f"patch_count must be a square, since the patches form a square grid: "
                f"try {side**2} or {(side + 1) ** 2}, not {self.patch_count}."
            )
        if not MIN_PATCH_MM <= self.patch_size <= MAX_PATCH_MM:
            raise SettingsError(
                f"patch_size must be {MIN_PATCH_MM} to {MAX_PATCH_MM} mm, not {self.patch_size}."
            )
        if self.input == "evidence" and self.explainer_mm != 4:
            raise SettingsError('Evidence has voxels of 4 mm; a finer explainer needs "intensity".')

    @property
    def members(self) -> int:
        """How many networks a model averages."""
        return self.inner_folds if self.ensemble else 1

    @property
    def input_kind(self) -> str:
        return "coarse" if self.input == "evidence" else "fine"

    @property
    def needs_age(self) -> bool:
        return False


NETWORK_SETTINGS = ("selection", "patch_count", "dimension", "depth", "epochs", "learning_rate",
                    "ensemble")  # fmt: skip

PRESETS = {
    "quick": PatchNetSettings(
        inner_folds=2, explainer_epochs=5, explained_patients=4, refined_cells=4, scanner_copies=0
    ),
    "default": PatchNetSettings(),
    "paper": PatchNetSettings(
        input="intensity",
        scanner_copies=0,
        inner_folds=3,
        explainer="resnet18",
        explainer_width=64,
        explainer_mm=2,
        explainer_epochs=50,
        explainer_learning_rate=1e-4,
        explained_patients=60,
        refined_cells=24,
        dimension=1600,
        depth=12,
        epochs=100,
        learning_rate=1e-4,
        ensemble=False,
    ),
}
