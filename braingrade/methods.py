"""The methods that a bundle can hold. Their code is imported only when it is used."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from braingrade.bundles import COVERAGE, WEIGHTS, Bundle
from braingrade.errors import BundleError, SettingsError
from braingrade.grading import settings as grading
from braingrade.patchnet import settings as patchnet
from braingrade.settings import updated

if TYPE_CHECKING:
    import torch

    from braingrade.models import Model
    from braingrade.tasks import Task
    from braingrade.training.study import Side


@dataclass(frozen=True)
class Method:
    title: str
    package: str
    class_name: str
    presets: Mapping[str, Any]
    table: Literal["grades", "cells"]  # what it writes for each scan, beside its map
    map_limit: float  # the end of its map's colour scale
    map_meaning: str  # a format for the two classes

    @property
    def model_class(self) -> Any:
        return getattr(import_module(f"braingrade.{self.package}.model"), self.class_name)

    @property
    def plan(self) -> Callable[[Side], list[Task]]:
        """The tasks that train one model; the last of them saves its weights."""
        return import_module(f"braingrade.{self.package}.fitting").plan

    @property
    def write_extras(self) -> Callable[[Path, Side, Sequence[Side]], str]:
        return import_module(f"braingrade.{self.package}.extras").write_extras


METHODS = {
    "grading": Method(
        "Deep Grading", "grading", "GradingModel", grading.PRESETS, "grades", 1.0,
        "From -1, like {}, to 1, like {}; NaN where not graded.",
    ),
    "patchnet": Method(
        "sMRI-PatchNet", "patchnet", "PatchNetModel", patchnet.PRESETS, "cells", 0.5,
        "Each cell's contribution to the log-odds, negative for {} and positive for {}; "
        "NaN outside the model's cells.",
    ),
}  # fmt: skip


def bundle_settings(bundle: Bundle) -> Any:
    try:
        return updated(METHODS[bundle.manifest.method].presets["default"], bundle.manifest.settings)
    except (KeyError, AttributeError, SettingsError) as error:
        raise BundleError(
            f"{bundle.folder} is damaged, or needs a newer braingrade: {error}"
        ) from error


@lru_cache(maxsize=4)
def load_model(bundle: Bundle, device: torch.device) -> tuple[Model, torch.Tensor]:
    """A bundle's model, and its coverage on the working grid."""
    from braingrade.weights import load_mask, load_tensors

    coverage = load_mask(bundle.folder / COVERAGE)
    model_class = METHODS[bundle.manifest.method].model_class
    weights = load_tensors(bundle.folder / WEIGHTS)
    model = model_class.from_weights(bundle_settings(bundle), coverage, weights, device)
    return model, coverage.to(device)
