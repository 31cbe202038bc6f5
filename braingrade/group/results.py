"""Read what the participant level left, for every scan."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from braingrade.cohort.calibration import Floats, probability
from braingrade.cohort.scan import Scan
from braingrade.derivatives.columns import AGE_CHANGED, ANSWER_COLUMNS
from braingrade.derivatives.names import ScanFiles
from braingrade.derivatives.records import (
    ModelRecord,
    PreprocessingRecord,
    QualityRecord,
    SegmentationRecord,
)
from braingrade.derivatives.tables import read_own_table
from braingrade.methods.bundles import OUT_OF_FOLD
from braingrade.methods.registry import METHODS
from braingrade.runtime.errors import NothingSelectedError

VOLUME_COLUMNS = ["volume_mm3", "volume_pct_icc", "volume_z"]
OUTDATED = dict.fromkeys(ANSWER_COLUMNS, np.nan) | {"notes": AGE_CHANGED}


@dataclass(frozen=True, order=True)
class Version:
    """Results are pooled only within one of these."""

    name: str
    sha256: str


@dataclass(frozen=True)
class ModelResult:
    row: dict[Any, Any]  # of the predictions table
    stored: ModelRecord | None  # None for a failed scan
    grades: Floats | None  # (133, 2): grade and coverage
    map: Path

    @property
    def out_of_fold(self) -> bool:
        return bool(self.row["in_training"] == "false")

    @property
    def even_odds_probability(self) -> float:
        if pd.isna(self.row["probability"]) or not self.stored or self.stored.log_odds is None:
            return np.nan
        return probability(self.stored.log_odds)

    @property
    def version(self) -> Version:
        """An out-of-fold result counts as one of the model that was being trained."""
        name = self.row["model"].removesuffix(OUT_OF_FOLD if self.out_of_fold else "")
        return Version(name, self.row["model_sha256"])


@dataclass(frozen=True)
class ScanResult:
    scan: Scan
    files: ScanFiles
    qc: QualityRecord
    excluded: bool
    dataset: str | None = None  # the Name of the one that it came from
    age_changed: bool = False
    segmenter: Version | None = None
    volumes: Floats | None = None  # (133, 3), as VOLUME_COLUMNS
    models: list[ModelResult] = field(default_factory=list)

    @property
    def usable(self) -> bool:
        return self.qc.passed and not self.excluded


def finished_scans(bids_dir: Path, out_dir: Path) -> list[Scan]:
    """The scans that have a verdict. Their images need not exist."""
    verdicts = [*out_dir.glob("sub-*/anat/*_qc.json"), *out_dir.glob("sub-*/ses-*/anat/*_qc.json")]
    sources = sorted({qc.source for path in verdicts if (qc := QualityRecord.beside(path))})
    if not sources:
        raise NothingSelectedError(f"{out_dir} holds no results. Run the participant level first.")
    return [Scan(bids_dir / source) for source in sources]


def read_result(scan: Scan, out_dir: Path, excluded: bool) -> ScanResult:
    files = ScanFiles.of(out_dir, scan)
    qc = QualityRecord.required(files.qc)
    passed = qc.passed
    rows = read_own_table(files.predictions).to_dict("records")
    age_changed = passed and any(_age_changed(scan, row) for row in rows)
    models = [_model_result(files, row | OUTDATED if age_changed else row, passed) for row in rows]
    preprocessing = PreprocessingRecord.find(files)
    dataset = preprocessing.source_dataset if preprocessing else None
    if not passed:
        return ScanResult(scan, files, qc, excluded, dataset, models=models)
    segmenter = Version("segmenter", SegmentationRecord.load(files).segmenter)
    volumes = _numbers(files.volumes, VOLUME_COLUMNS)
    return ScanResult(scan, files, qc, excluded, dataset, age_changed, segmenter, volumes, models)


def identities(results: Sequence[ScanResult]) -> pd.DataFrame:
    return pd.DataFrame([result.scan.identity for result in results])


def _age_changed(scan: Scan, row: dict[Any, Any]) -> bool:
    """Tables without ages contradict nothing."""
    differs = scan.age is not None and not math.isclose(scan.age, row["age"])
    return (differs or bool(scan.age_problem)) and not pd.isna(row["probability"])


def _model_result(files: ScanFiles, row: dict[Any, Any], passed: bool) -> ModelResult:
    name = row["model"]
    stored = ModelRecord.load(files, name) if passed else None
    graded = stored is not None and METHODS[stored.method].table == "grades"
    grades = _numbers(files.grades(name), ["grade", "coverage"]) if graded else None
    return ModelResult(row, stored, grades, files.statmap(name))


def _numbers(path: Path, columns: list[str]) -> Floats:
    return np.asarray(pd.read_csv(path, sep="\t", usecols=columns, dtype=float)[columns])
