"""A scan's volumes against the norms, in words, and the reason for each that is missing."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from braingrade.derivatives.integrity import is_intact
from braingrade.derivatives.names import ScanFiles
from braingrade.derivatives.records import SegmentationRecord, VolumesRecord
from braingrade.derivatives.tables import read_own_table
from braingrade.participant.choices import has_own_norms
from braingrade.participant.page.procedure import NormsKind
from braingrade.reports.numbers import share
from braingrade.reports.structures import KEY_STRUCTURES, KeyStructure
from braingrade.reports.wording import listed
from braingrade.segmentation.labels import RIGHT_AND_LEFT
from braingrade.segmentation.norms import centiles
from braingrade.segmentation.shipped import EXTERNAL

SMALL, LARGE = 5, 95  # centiles
NEAR_EDGE, EXTREME = 5, 1  # centiles inside the usual range, and from the ends of the scale
NOT_WHOLE = "the image does not show it whole"
REGISTERED = "the image came registered, so the true size of the head is unknown"
NO_CAVITY = "the image does not show the whole inside of the skull"


@dataclass(frozen=True)
class Finding:
    """One side of a key structure."""

    structure: KeyStructure
    side: str
    mm3: float
    z: float
    centile: float

    @property
    def size(self) -> str:
        """Empty without a centile."""
        if np.isnan(self.centile):
            return ""
        very = "" if EXTREME <= self.centile <= 100 - EXTREME else "very "
        if self.centile < SMALL:
            return f"{very}small"
        return f"{very}large" if self.centile > LARGE else "usual"

    @property
    def words(self) -> str:
        if SMALL <= self.centile < SMALL + NEAR_EDGE:
            return "usual, but low"
        return "usual, but high" if LARGE - NEAR_EDGE < self.centile <= LARGE else self.size

    @property
    def centile_words(self) -> str:
        """With a decimal where a whole number would seem to contradict the words."""
        edges = (EXTREME, SMALL, LARGE, 100 - EXTREME)
        is_close = self.is_unusual and round(self.centile) in edges
        return share(self.centile, ".1f" if is_close else ".0f", 100)

    @property
    def is_unusual(self) -> bool:
        return self.size not in ("usual", "")

    @property
    def suggests_atrophy(self) -> bool:
        return self.size.endswith("large" if self.structure.is_fluid else "small")


@dataclass(frozen=True)
class Volumes:
    files: ScanFiles

    @cached_property
    def record(self) -> VolumesRecord:
        return VolumesRecord.load(self.files)

    @cached_property
    def structures(self) -> pd.DataFrame:
        return _with_centiles(self._stored)

    @cached_property
    def wholes(self) -> pd.DataFrame:
        """Tissues and lobes. The first release had no such table."""
        if not is_intact(self.files.composites):
            return pd.DataFrame()
        table = _with_centiles(read_own_table(self.files.composites))
        return table[~table["name"].isin(RIGHT_AND_LEFT.values())]

    @property
    def norms(self) -> NormsKind:
        """The bundled norms that came before centiles were fitted to IXI alone."""
        if has_own_norms(self.record):
            return "own"
        return "bundled" if "volume_centile" in self._stored else "first"

    @cached_property
    def key_findings(self) -> list[list[Finding]]:
        """Left and right of each key structure."""
        rows = self.structures.set_index("index")[["volume_mm3", "volume_z", "volume_centile"]]
        return [
            [
                Finding(structure, side, *rows.loc[label])
                for side, label in zip(("left", "right"), structure.labels[::-1], strict=True)
            ]
            for structure in KEY_STRUCTURES
        ]

    @property
    def sentences(self) -> list[str]:
        """The hippocampus is always named, and the others if they are unusual."""
        if self.why_no_z:
            return [f"Volumes cannot be compared with healthy people's: {self.why_no_z}."]
        hippocampus, *others = self.key_findings
        unusual = [
            phrase for pair in others for phrase in _phrases(f for f in pair if f.is_unusual)
        ]
        measured = [finding for pair in others for finding in pair if finding.size]
        rest = "The other structures below are in the usual range." if measured else ""
        return [
            f"For this age, {listed(_phrases(hippocampus))}.",
            f"{listed(unusual).capitalize()}." if unusual else rest,
        ]

    @cached_property
    def is_registered(self) -> bool:
        return SegmentationRecord.load(self.files).native_scale is None

    @property
    def why_no_volume(self) -> str:
        return REGISTERED if self.is_registered else NOT_WHOLE

    @property
    def why_no_percent(self) -> str:
        return NO_CAVITY if self.structures["volume_pct_icc"].isna().all() else NOT_WHOLE

    @cached_property
    def why_no_z(self) -> str | None:
        """For the whole scan. Earlier releases did not record it, so there it is worked out."""
        record = self.record
        if self.structures["volume_z"].notna().any() or record.why_no_z:
            return record.why_no_z
        if self.is_registered:
            return REGISTERED
        if record.age is None:
            return record.age_problem or "no age was given"
        if record.cavity_volume_mm3 is None:
            return NO_CAVITY
        if SegmentationRecord.load(self.files).segmenter == EXTERNAL:
            return "the labels came from another program"
        return "the norms of that run did not apply to this person"

    @cached_property
    def _stored(self) -> pd.DataFrame:
        return read_own_table(self.files.volumes)


def _with_centiles(table: pd.DataFrame) -> pd.DataFrame:
    if "volume_centile" in table:
        return table
    return table.assign(volume_centile=centiles(table["volume_z"].to_numpy(float)))


def _phrases(sides: Iterable[Finding]) -> list[str]:
    """One for both sides of a structure, if they are alike."""
    sides = list(sides)
    sizes = [{"usual": "of usual size", "": "not measured"}.get(f.size, f.size) for f in sides]
    if len(sides) == 2 and sizes[0] == sizes[1]:
        return [f"the {sides[0].structure.name} is {sizes[0]} on both sides"]
    pairs = zip(sides, sizes, strict=True)
    return [f"the {each.side} {each.structure.name} is {size}" for each, size in pairs]
