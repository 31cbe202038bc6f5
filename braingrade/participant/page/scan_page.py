"""The page of one scan, from its derivatives alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from braingrade.cohort.scan import Scan
from braingrade.derivatives.columns import QC_MEASURES
from braingrade.derivatives.freshness import are_intact
from braingrade.derivatives.images import read_working_array
from braingrade.derivatives.names import ScanFiles
from braingrade.derivatives.records import (
    ModelRecord,
    PreprocessingRecord,
    QualityRecord,
    SegmentationRecord,
    Stamp,
    VolumesRecord,
)
from braingrade.derivatives.tables import read_own_table
from braingrade.imaging.quality import LIMITS as IMAGE_LIMITS
from braingrade.imaging.template import template_brain
from braingrade.imaging.verdict import judge
from braingrade.methods.registry import METHODS
from braingrade.participant.page.age_curves import age_curves
from braingrade.participant.page.procedure import Procedure, procedure_of
from braingrade.reports import pictures, slices
from braingrade.reports.charts import Chart
from braingrade.reports.pictures import Array, Picture
from braingrade.reports.rendering import render
from braingrade.runtime.files import checksum_of
from braingrade.segmentation.norms import load_norms
from braingrade.segmentation.volumes import LIMITS as VOLUME_LIMITS

LIMITS = {limit.measure: limit for limit in [*IMAGE_LIMITS, *VOLUME_LIMITS]}
MAX_MODELS_PICTURED = 5  # keeps a page under 2 MB


@dataclass(frozen=True)
class ScanPage:
    scan: Scan
    files: ScanFiles
    norms: Path

    def html(self, input_hash: str) -> bytes:
        rows = read_own_table(self.files.predictions).to_dict("records")
        models = [self._model(row, n < MAX_MODELS_PICTURED) for n, row in enumerate(rows)]
        return render("scan.html", page=self, models=models, input_hash=input_hash)

    @cached_property
    def qc(self) -> QualityRecord:
        return QualityRecord.required(self.files.qc)

    @property
    def failed(self) -> bool:
        return not self.qc.passed

    @property
    def measures(self) -> list[dict[str, Any]]:
        return [
            _measure(name, self.qc.measures[name], self.qc.reasons)
            for name in QC_MEASURES
            if name in self.qc.measures
        ]

    @cached_property
    def segmenter(self) -> str | None:
        stored = SegmentationRecord.find(self.files)
        return stored.segmenter if stored else None

    @cached_property
    def procedure(self) -> Procedure | None:
        if self.failed or self.segmenter is None:
            return None
        stored = {name: ModelRecord.find(self.files, name) for name in self.files.models()}
        finished = {name: each for name, each in stored.items() if each}
        exported = any(map(self.files.is_export, self.files.existing()))
        preprocessing = PreprocessingRecord.load(self.files)
        return procedure_of(preprocessing, self.segmenter, finished, exported)

    @cached_property
    def volumes(self) -> pd.DataFrame:
        return pd.DataFrame() if self.failed else read_own_table(self.files.volumes)

    @property
    def has_its_norms(self) -> bool:
        return VolumesRecord.load(self.files).norms_sha256 == checksum_of(self.norms)

    def curves(self) -> list[Chart]:
        stored, norms = VolumesRecord.load(self.files), load_norms(self.norms)
        fitting = self.has_its_norms and self.segmenter == norms.segmenter
        if not fitting or stored.cavity_volume_mm3 is None:
            return []
        voxel_mm = PreprocessingRecord.load(self.files).source_voxel_mm
        return age_curves(self.scan, self.volumes, norms, stored.cavity_volume_mm3, voxel_mm)

    def registration(self) -> list[Picture]:
        if not self._shows(self.files.of_preprocessing()):
            return []
        return pictures.registration_pictures(self._anatomy, self._seen, self._checking_slices)

    def segmentation(self) -> list[Picture]:
        if not self._shows(self.files.of_segmentation()):
            return []
        return pictures.label_pictures(self._anatomy, self._labels, self._checking_slices)

    def _shows(self, outputs: list[Path]) -> bool:
        """Not the images that were kept from an input that is now absent."""
        measured = any(name in self.qc.measures for name in LIMITS)
        return measured and Stamp.beside(outputs[0]) is not None

    def _model(self, row: Mapping[Any, Any], pictured: bool) -> dict[str, Any]:
        name = row["model"]
        stored = None if self.failed else ModelRecord.find(self.files, name)
        model: dict[str, Any] = {
            "row": row,
            "stored": stored,
            "map": [],
            "by_structure": [],
            "table": None,
        }
        if not stored:
            return model
        method = METHODS[stored.method]
        if not are_intact(
            [self.files.statmap(name), self.files.tables(name)[method.table]], thorough=True
        ):
            return model | {"method": method}
        limit = method.map_limit
        table = read_own_table(self.files.tables(name)[method.table])
        model |= {"method": method, "limit": limit, "table": table}
        if pictured and not np.isnan(values := read_working_array(self.files.statmap(name))).all():
            chosen = slices.showing(~np.isnan(values), template_brain().numpy())
            model["map"] = pictures.map_pictures(self._anatomy, values, limit, chosen)
            if method.table == "grades":
                means = np.full(256, np.nan, np.float32)
                means[table["index"]] = table["grade"]
                painted = np.where(np.isnan(values), values, means[self._labels])
                model["by_structure"] = pictures.map_pictures(self._anatomy, painted, limit, chosen)
        return model

    @cached_property
    def _checking_slices(self) -> list[slices.Slice]:
        if self.failed:  # a head that lies anywhere could show its profile in a sagittal slice
            return [where for where in slices.USUAL if where.axis != slices.SAGITTAL]
        return slices.showing(self._seen > 0, template_brain().numpy())

    @cached_property
    def _anatomy(self) -> Array:
        return read_working_array(self.files.preproc)

    @cached_property
    def _seen(self) -> Array:
        return read_working_array(self.files.coverage)

    @cached_property
    def _labels(self) -> Array:
        return read_working_array(self.files.labels)


def _measure(name: str, value: float | None, reasons: list[str]) -> dict[str, Any]:
    row = {"name": name, "meaning": QC_MEASURES[name], "value": value, "fails": "", "status": ""}
    if limit := LIMITS.get(name):
        bounds = {"below": limit.low, "above": limit.high}
        row["fails"] = ", ".join(f"{side} {at:g}" for side, at in bounds.items() if np.isfinite(at))
        status = judge({name: np.nan if value is None else value}, [limit]).status
        # Some measures are not judged, such as the missing brain of a declared slab.
        if status != "pass" and any(reason.startswith(limit.topic) for reason in reasons):
            row["status"] = status
    return row
