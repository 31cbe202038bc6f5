"""Volumes: each structure's deviation from the norms, read by a linear classifier."""

from typing import Any

from braingrade.methods.protocol import Method, Model
from braingrade.methods.volumes.settings import PRESETS


def _load_model(*parts: Any) -> Model:
    from braingrade.methods.volumes.model import VolumesModel

    return VolumesModel.from_weights(*parts)


METHOD = Method(
    title="volume z-score",
    presets=PRESETS,
    load_model=_load_model,
    table="grades",
    map_limit=1.0,
    map_meaning="Atrophy for the age, as tanh(z / 3): 0 is usual, and towards 1 tissue is smaller "
    "or a ventricle larger; NaN where not graded.",
    procedure="Each structure's volume was compared with norms for age, sex and intracranial "
    "volume, and the z-scores were read by a calibrated logistic regression",
    references={},
)
