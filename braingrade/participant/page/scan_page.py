"""The page of one scan, from its derivatives alone."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from braingrade.cohort.scan import Scan
from braingrade.derivatives.names import ScanFiles
from braingrade.derivatives.records import PreprocessingRecord, QualityRecord, SegmentationRecord
from braingrade.derivatives.tables import read_own_table
from braingrade.participant.page import atrophy_map
from braingrade.participant.page.age_curves import age_curves
from braingrade.participant.page.answers import BORDERLINE, Answer, consensus, read_answers
from braingrade.participant.page.procedure import Procedure, procedure_of
from braingrade.participant.page.quality import Quality
from braingrade.participant.page.scan_pictures import Map, ScanPictures
from braingrade.participant.page.volumes import LARGE, SMALL, Volumes
from braingrade.reports.charts import Chart
from braingrade.reports.numbers import centile
from braingrade.reports.rendering import MAX_PAGE_BYTES, render
from braingrade.runtime.files import checksum_of
from braingrade.segmentation.labels import NAMES
from braingrade.segmentation.norms import load_norms

MAX_MODELS_PICTURED = 5
# What the viewer gets, from the best down, until the page is small enough: the quality of its
# JPEG, and how many models' maps. Noisy scans and many models need the later steps.
VIEWER_STEPS = ((75, MAX_MODELS_PICTURED), (60, 2), (35, 0), (10, 0))


@dataclass(frozen=True)
class ScanPage:
    scan: Scan
    files: ScanFiles
    norms: Path

    def html(self, input_hash: str) -> bytes:
        content = {
            "page": self,
            "input_hash": input_hash,
            "borderline": BORDERLINE,
            "usual": (SMALL, LARGE),
            "strips": self._strips(),
            "atrophy_steps": atrophy_map.KEY,
        }
        for step in VIEWER_STEPS:
            page = render("scan.html", viewer=self._viewer(*step), **content)
            if len(page) < MAX_PAGE_BYTES:
                break
        return page

    @cached_property
    def qc(self) -> QualityRecord:
        return QualityRecord.required(self.files.qc)

    @cached_property
    def quality(self) -> Quality:
        return Quality(self.files, self.qc)

    @cached_property
    def volumes(self) -> Volumes | None:
        return Volumes(self.files) if self.qc.passed else None

    @cached_property
    def answers(self) -> list[Answer]:
        return read_answers(self.files, self.qc)

    @property
    def consensus(self) -> list[str]:
        return consensus(self.answers)

    @property
    def checksums(self) -> dict[str, str]:
        """Of every model that was asked for, whether or not it has a result."""
        rows = read_own_table(self.files.predictions).to_dict("records")
        return {row["model"]: row["model_sha256"] for row in rows}

    @cached_property
    def segmenter(self) -> str | None:
        stored = SegmentationRecord.find(self.files)
        return stored.segmenter if stored else None

    @cached_property
    def procedure(self) -> Procedure | None:
        if self.volumes is None or self.segmenter is None:
            return None
        models = {answer.name: answer.stored for answer in self.answers}
        exported = any(map(self.files.is_export, self.files.existing()))
        preprocessing = PreprocessingRecord.load(self.files)
        return procedure_of(preprocessing, self.segmenter, self.volumes.norms, models, exported)

    @cached_property
    def curves(self) -> list[Chart]:
        """Empty unless the norms that were used are at hand, and fit this scan."""
        if self.volumes is None:
            return []
        stored, norms = self.volumes.record, load_norms(self.norms)
        fitting = (
            stored.norms_sha256 == checksum_of(self.norms) and self.segmenter == norms.segmenter
        )
        if not fitting or stored.cavity_volume_mm3 is None:
            return []
        voxel_mm = PreprocessingRecord.load(self.files).source_voxel_mm
        table = self.volumes.structures
        return age_curves(self.scan, table, norms, stored.cavity_volume_mm3, voxel_mm)

    @cached_property
    def pictures(self) -> ScanPictures | None:
        """Not of the images that were kept from an input that is now absent."""
        if not (self.qc.measures and PreprocessingRecord.beside(self.files.preproc)):
            return None
        return ScanPictures(self.files, SegmentationRecord.beside(self.files.labels) is not None)

    @cached_property
    def atrophy(self) -> Map | None:
        if not (self.volumes and self._labelled):
            return None
        shades = atrophy_map.atrophy_shades(self.volumes.structures, self.answers)
        return None if shades is None else self._labelled.structure_map(shades)

    @cached_property
    def maps(self) -> dict[str, Map]:
        if not (labelled := self._labelled):
            return {}
        found = {each.name: labelled.model_map(each) for each in self.answers[:MAX_MODELS_PICTURED]}
        return {name: each for name, each in found.items() if each}

    @property
    def _labelled(self) -> ScanPictures | None:
        return self.pictures if self.pictures and self.pictures.has_labels else None

    def _strips(self) -> dict[str, Any]:
        return {
            "registration": self.pictures.registration() if self.pictures else [],
            "segmentation": self._labelled.segmentation() if self._labelled else [],
            "close_ups": self._labelled.close_ups() if self._labelled else [],
        }

    def _viewer(self, quality: int, map_count: int) -> dict[str, Any] | None:
        if self._labelled is None:
            return None
        layers = {"atrophy": self.atrophy.layer} if self.atrophy else {}
        layers |= {f"map-{name}": each.layer for name, each in [*self.maps.items()][:map_count]}
        return self._labelled.viewer.packed(layers, self._captions(), quality)

    def _captions(self) -> dict[int, str]:
        table = self.volumes.structures.to_dict("records") if self.volumes else []
        return NAMES | {
            row["index"]: f"{row['name']}, centile {centile(row['volume_centile'])}"
            for row in table
            if pd.notna(row["volume_centile"])
        }
