"""sMRI-PatchNet: Shapley values choose cells of the brain, and a network reads them."""

from pathlib import Path
from typing import Any

from braingrade.methods.patchnet.settings import PRESETS, PatchNetSettings
from braingrade.methods.protocol import Method, Model
from braingrade.runtime.errors import SettingsError
from braingrade.runtime.overrides import updated


def _load_model(*parts: Any) -> Model:
    from braingrade.methods.patchnet.model import PatchNetModel

    return PatchNetModel.from_weights(*parts)


def _fit_checkpoint(settings: PatchNetSettings, path: Path) -> PatchNetSettings:
    if settings.selection != "shapley":
        raise SettingsError("Only sMRI-PatchNet with Shapley selection has an explainer.")
    from braingrade.methods.patchnet.patch_selection.checkpoints import read_checkpoint

    return updated(settings, read_checkpoint(path)[0])


METHOD = Method(
    title="sMRI-PatchNet",
    presets=PRESETS,
    load_model=_load_model,
    table="cells",
    map_limit=0.5,
    map_meaning="Each cell's contribution to the log-odds, negative for {} and positive for {}; "
    "NaN outside the model's cells.",
    procedure="Scans were classified with sMRI-PatchNet (Zhang et al. 2023)",
    references={
        "Zhang et al. 2023": "sMRI-PatchNet: A novel efficient explainable patch-based deep "
        "learning network for Alzheimer's disease diagnosis with structural MRI. IEEE Access 11. "
        "doi:10.1109/ACCESS.2023.3321220"
    },
    fit_checkpoint=_fit_checkpoint,
)
