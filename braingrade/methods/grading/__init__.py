"""Deep Grading: U-Nets grade patches, and a classifier reads the structures' grades."""

from typing import Any

from braingrade.methods.grading.settings import PRESETS
from braingrade.methods.protocol import Method, Model


def _load_model(*parts: Any) -> Model:
    from braingrade.methods.grading.model import GradingModel

    return GradingModel.from_weights(*parts)


METHOD = Method(
    title="Deep Grading",
    presets=PRESETS,
    load_model=_load_model,
    table="grades",
    map_limit=1.0,
    map_meaning="From -1, like {}, to 1, like {}; NaN where not graded.",
    procedure="Structures were graded and scans classified with Deep Grading (Nguyen et al. 2023)",
    references={
        "Nguyen et al. 2023": "Towards better interpretable and generalizable AD detection using "
        "collective artificial intelligence. Computerized Medical Imaging and Graphics 104."
    },
    has_variants=True,
)
