"""From a bundle to its method, its settings and its model."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

from braingrade.methods.bundles import COVERAGE, WEIGHTS, Bundle
from braingrade.methods.protocol import Model, Settings
from braingrade.methods.registry import METHODS
from braingrade.runtime.errors import BundleError, SettingsError
from braingrade.runtime.overrides import updated

if TYPE_CHECKING:
    import torch


def bundle_settings(bundle: Bundle) -> Settings:
    try:
        return updated(METHODS[bundle.manifest.method].presets["default"], bundle.manifest.settings)
    except (KeyError, SettingsError) as error:
        raise BundleError(
            f"{bundle.folder} is damaged, or needs a newer braingrade: {error}"
        ) from error


@lru_cache(maxsize=4)
def load_model(bundle: Bundle, device: torch.device) -> tuple[Model, torch.Tensor]:
    """A bundle's model, and its coverage on the working grid."""
    from braingrade.runtime.weights import load_mask, load_tensors

    coverage, weights = load_mask(bundle.folder / COVERAGE), load_tensors(bundle.folder / WEIGHTS)
    method = METHODS[bundle.manifest.method]
    model = method.load_model(bundle_settings(bundle), coverage, weights, device)
    return model, coverage.to(device)
