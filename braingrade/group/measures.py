"""What is measured in each scan, and what its columns of the wide table are called."""

import re
from dataclasses import dataclass, replace
from unicodedata import normalize

from braingrade.segmentation.composites import COMPOSITES
from braingrade.segmentation.labels import LABELS, NAMES

COMBAT = "combat_"
MAX_COLUMN_LENGTH = 64  # of a variable's name in SPSS
MIN_PART_LENGTH = 32  # enough to tell all structures apart


@dataclass(frozen=True)
class Measure:
    title: str
    stem: str  # with which its columns' names start
    names: tuple[str | None, ...] = (None,)  # a summary has one number, without a name
    units: str | None = None
    is_tested: bool = True

    @property
    def is_volume(self) -> bool:
        return self.units in ("mm^3", "%")

    @property
    def indices(self) -> tuple[int | None, ...]:
        return LABELS if self.names == _STRUCTURES else (None,) * len(self.names)

    def columns(self, prefix: str) -> list[str]:
        start = prefix + self.stem
        length = max(MAX_COLUMN_LENGTH, len(start) + 1 + MIN_PART_LENGTH)
        return [
            f"{start}_{column_name(name)}"[:length].rstrip("_") if name else start
            for name in self.names
        ]


def column_name(text: str) -> str:
    """Lower case, digits and underscores, which R and SPSS take as they are."""
    plain = re.sub(r"[\u0300-\u036f]", "", normalize("NFKD", text.lower()))
    return re.sub(r"\W+", "_", plain).strip("_")


_STRUCTURES, _COMPOSITES = tuple(NAMES.values()), tuple(COMPOSITES)
_Z, _CENTILE = "Z-score of the volume in the norms", "Centile of the volume in the norms"
_SHARE = "Volume, % of intracranial volume (ICV)"
MEASURES = {
    "grade": Measure("Grade", "grade", _STRUCTURES),
    "probability": Measure("Probability at even odds", "even_odds_probability"),
    "mean_grade": Measure("Mean grade", "mean_grade"),
    "hippocampal_grade": Measure("Hippocampal grade", "hippocampal_grade"),
    "volume_mm3": Measure("Volume, mm³", "volume_mm3", _STRUCTURES, "mm^3"),
    "volume_pct_icc": Measure(_SHARE, "volume_pct_icc", _STRUCTURES, "%"),
    "volume_z": Measure(_Z, "volume_z", _STRUCTURES, is_tested=False),
    "volume_centile": Measure(_CENTILE, "volume_centile", _STRUCTURES, is_tested=False),
    "composite_mm3": Measure("Volume, mm³", "volume_mm3", _COMPOSITES, "mm^3"),
    "composite_pct_icc": Measure(_SHARE, "volume_pct_icc", _COMPOSITES, "%"),
    "composite_z": Measure(_Z, "volume_z", _COMPOSITES, is_tested=False),
    "composite_centile": Measure(_CENTILE, "volume_centile", _COMPOSITES, is_tested=False),
}
# ComBat pools over structures, so a summary has no harmonised twin.
MEASURES |= {
    COMBAT + name: replace(each, title=f"{each.title}, after ComBat", stem=COMBAT + each.stem)
    for name, each in MEASURES.items()
    if each.is_tested and len(each.names) > 1
}
