"""A scan's volumes in its own space, its head size, and how they compare with norms."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from braingrade.cohort.scan import Scan
from braingrade.derivatives.names import ScanFiles
from braingrade.derivatives.preprocessed import read_preprocessed
from braingrade.derivatives.records import PreprocessingRecord, SegmentationRecord
from braingrade.runtime.devices import choose_device
from braingrade.runtime.files import checksum_of
from braingrade.segmentation.composites import COMPOSITES
from braingrade.segmentation.labels import LABELS
from braingrade.segmentation.norms import Floats, Norms, Subject
from braingrade.segmentation.segmenter import segment
from braingrade.segmentation.stored import load_segmenter
from braingrade.segmentation.volumes import cavity_volume, shown_whole

# The affine registration brings whole heads to this ICV, to within 1%. So its scale gives the
# ICV of a stripped brain.
TEMPLATE_CAVITY_MM3 = 2.024e6


@dataclass(frozen=True)
class Measurement:
    template_mm3: Floats  # (133,)
    shown_whole: np.typing.NDArray[np.bool_]
    native_scale: float  # NaN if the scan came registered
    voxel_mm: float
    segmenter: str

    @property
    def labelled_mm3(self) -> Floats:
        """What is labelled, whether or not it is all of the structure."""
        return self.template_mm3 * self.native_scale

    @property
    def volumes(self) -> Floats:
        """In mm3; NaN for what the image does not show whole."""
        return np.where(self.shown_whole, self.labelled_mm3, np.nan)

    @property
    def percent(self) -> Floats:
        """Of the ICV."""
        return np.where(self.shown_whole, 100 * self.template_mm3 / self._template_cavity, np.nan)

    @property
    def cavity_mm3(self) -> float:
        return self._template_cavity * self.native_scale

    @property
    def cavity_is_estimated(self) -> bool:
        measured = cavity_volume(self.template_mm3, self.shown_whole)
        return bool(np.isnan(measured) and np.isfinite(self.native_scale))

    @property
    def _template_cavity(self) -> float:
        measured = cavity_volume(self.template_mm3, self.shown_whole)
        return TEMPLATE_CAVITY_MM3 if self.cavity_is_estimated else measured

    def subject(self, scan: Scan) -> Subject:
        assert scan.age is not None
        return Subject(scan.age, scan.sex, self.cavity_mm3, self.voxel_mm)

    def why_no_z(self, scan: Scan, norms: Norms) -> str | None:
        """The one reason why no structure of this scan can be compared with these norms."""
        if np.isnan(self.native_scale):
            return "the image came registered, so the true size of the head is unknown"
        if norms.segmenter != self.segmenter:
            return "the norms were fitted to another segmenter's volumes"
        if scan.age is None:
            return scan.age_problem or "no age was given"
        return norms.objection(scan.age, scan.sex)

    def z_scores(self, scan: Scan, norms: Norms) -> tuple[Floats, Floats]:
        """Of the labels, and of the composites."""
        if self.why_no_z(scan, norms):
            return np.full(len(LABELS), np.nan), np.full(len(COMPOSITES), np.nan)
        parts = self.volumes, self.subject(scan)
        return norms.z_scores(*parts), norms.composite_z_scores(*parts)


def stored_measurement(files: ScanFiles) -> Measurement:
    stored = SegmentationRecord.load(files)
    return Measurement(
        np.array(stored.template_volumes_mm3),
        np.array(stored.shown_whole),
        stored.native_scale or np.nan,
        PreprocessingRecord.load(files).source_voxel_mm,
        stored.segmenter,
    )


def model_measurement(files: ScanFiles, segmenter: Path, device: str) -> Measurement:
    """The volumes that a model expects: those of its own segmenter, whatever the tables use."""
    stored = stored_measurement(files)
    if stored.segmenter == checksum_of(segmenter):
        return stored
    scan = read_preprocessed(files, choose_device(device))
    network = load_segmenter(segmenter, scan.image.device).network
    found = segment(network, scan.image, scan.coverage, scan.voxel_mm)
    return replace(
        stored,
        template_mm3=found.template_mm3.numpy().round(2),
        shown_whole=shown_whole(found.labels, scan.coverage, scan.stripped),
        segmenter=checksum_of(segmenter),
    )
