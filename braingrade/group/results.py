"""Read what the participant level left, for every scan."""

import csv
import logging
import math
import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from braingrade.cohort.calibration import Floats, probability
from braingrade.cohort.scan import Scan
from braingrade.derivatives.integrity import is_intact, require_intact
from braingrade.derivatives.names import ScanFiles, sidecar
from braingrade.derivatives.records import (
    ModelRecord,
    PreprocessingRecord,
    QualityRecord,
    SegmentationRecord,
    VolumesRecord,
)
from braingrade.derivatives.seen import trained_on
from braingrade.methods.bundles import OUT_OF_FOLD
from braingrade.methods.registry import METHODS
from braingrade.participant.choices import with_recorded
from braingrade.participant.claim import finish_interrupted
from braingrade.runtime.errors import DamagedOutputError, NothingSelectedError
from braingrade.segmentation.composites import COMPOSITES, INTRACRANIAL, composite_volumes

MAX_NAMED = 20
NORMED_COLUMNS = ["volume_z", "volume_centile"]
VOLUME_COLUMNS = ["volume_mm3", "volume_pct_icc", *NORMED_COLUMNS]
NUMERIC_PREDICTIONS = ("probability", "age", "prevalence")
MISSING = "n/a"
AGE_CHANGED = "the age has changed: run this model again"
PERSON_CHANGED = "the age or sex has changed: run this model again"
logger = logging.getLogger(__name__)


@dataclass(frozen=True, order=True)
class Version:
    """Results are pooled only within one of these."""

    name: str
    sha256: str
    braingrade: str


@dataclass(frozen=True)
class ModelResult:
    row: dict[Any, Any]  # of the predictions table
    stored: ModelRecord | None  # None for a failed scan, and for a result that is left out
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
        return Version(name, self.row["model_sha256"], self.row["version"])

    @property
    def norms_sha256(self) -> str | None:
        """Of the run's norms, if the model follows them."""
        return self.stored.norms.followed_sha256 if self.stored and self.stored.norms else None

    def without_answer(self, reason: str) -> "ModelResult":
        blank = dict.fromkeys(["probability", "predicted", "classifier"], np.nan)
        return replace(self, row=self.row | blank | {"notes": reason})

    def left_out(self, reason: str) -> "ModelResult":
        """It keeps its rows in the tables of scans, but has no value and is in no analysis."""
        grades = None if self.grades is None else self.grades * np.nan
        return replace(self.without_answer(reason), stored=None, grades=grades)


@dataclass(frozen=True)
class ScanResult:
    scan: Scan
    files: ScanFiles
    qc: QualityRecord
    excluded: bool
    preprocessing: PreprocessingRecord | None = None
    age_changed: bool = False
    z_outdated: bool = False  # its z-scores were for another age or sex
    segmenter: Version | None = None
    norms_sha256: str | None = None
    volumes: Floats | None = None  # (133, 4), as VOLUME_COLUMNS
    composites: Floats | None = None  # a row for each of COMPOSITES, with the same columns
    icv_is_estimated: bool = False
    models: list[ModelResult] = field(default_factory=list)
    owner: str | None = None  # whose plain image it is, if a table says so

    @property
    def person(self) -> str:
        return self.owner or self.scan.participant

    @property
    def icv_mm3(self) -> float:
        if self.composites is None:
            return np.nan
        return float(self.composites[list(COMPOSITES).index(INTRACRANIAL), 0])

    @property
    def quality_score(self) -> float:
        """NaN in the results of earlier releases."""
        return np.nan if self.qc.score is None else self.qc.score

    @property
    def usable(self) -> bool:
        return self.qc.passed and not self.excluded

    def without_z_scores(self) -> "ScanResult":
        return replace(
            self, volumes=_without_z(self.volumes), composites=_without_z(self.composites)
        )


def finished_scans(bids_dir: Path, out_dir: Path) -> list[Scan]:
    """The scans that have a verdict. Their images need not exist."""
    records = {path: QualityRecord.beside(path) for path in of_all_scans(out_dir, "qc.json")}
    for path in sorted(path for path, record in records.items() if record is None):
        logger.warning("%s", DamagedOutputError(path))
    sources = sorted({record.source for record in records.values() if record})
    if not sources:
        raise NothingSelectedError(f"{out_dir} holds no results. Run the participant level first.")
    return [Scan(bids_dir / source) for source in sources]


def read_results(
    scans: Iterable[Scan], out_dir: Path, excluded: Collection[str], notes: list[str]
) -> list[ScanResult]:
    """A damaged file is named, and what needs it is left out: a model's result, or the scan."""
    results, damaged = [], list[Path]()
    for scan in scans:
        try:
            results.append(_read_result(scan, out_dir, scan.source in excluded, damaged))
        except DamagedOutputError as error:
            damaged.append(error.args[0])
    if damaged:
        names = ", ".join(path.name for path in damaged[:MAX_NAMED])
        notes.append(
            f"{len(damaged)} files are damaged or missing, so their results are left out: {names}"
            f"{' and more' if len(damaged) > MAX_NAMED else ''}. Restore them, or run the "
            "participant level again."
        )
    if not results:
        raise NothingSelectedError(f"{out_dir} holds no result that can be read. {notes[-1]}")
    return results


def _read_result(scan: Scan, out_dir: Path, excluded: bool, damaged: list[Path]) -> ScanResult:
    files = ScanFiles.of(out_dir, scan)
    finish_interrupted(files)
    qc, volumes = QualityRecord.required(files.qc), VolumesRecord.find(files)
    scan = with_recorded(scan, volumes)
    has_rows = os.path.lexists(files.predictions) or os.path.lexists(sidecar(files.predictions))
    rows = _predictions(files.predictions) if has_rows else []
    result = ScanResult(scan, files, qc, excluded, PreprocessingRecord.find(files))
    if not qc.passed:
        version = {"version": qc.braingrade_version}
        failed = [
            ModelResult(row | version, None, None, files.statmap(row["model"])) for row in rows
        ]
        return replace(result, models=failed)
    segmentation, models = SegmentationRecord.load(files), []
    for row in rows:
        try:
            models.append(_model_result(files, row))
        except DamagedOutputError as error:
            damaged.append(error.args[0])
    structures = _numbers(_rows(files.volumes), VOLUME_COLUMNS)
    volumes = volumes or VolumesRecord.load(files)
    result = replace(
        result,
        age_changed=any(_age_changed(scan, model.row) for model in models if not model.out_of_fold),
        segmenter=Version("segmenter", segmentation.segmenter, segmentation.braingrade_version),
        norms_sha256=volumes.norms_sha256,
        volumes=structures,
        composites=_composites(files.composites, structures, damaged),
        icv_is_estimated=volumes.cavity_is_estimated,
        models=[_for_age(scan, model) for model in models],
    )
    return _without_outdated_z(result) if _person_changed(scan, volumes) else result


def seen_in_training(out_dir: Path, results: Sequence[ScanResult]) -> set[tuple[str, str]]:
    """As ``trained_on``, which is slow, so it is asked only about those who may be seen."""
    may_be_seen = {
        path.name.partition("_")[0].removeprefix("sub-")
        for path in of_all_scans(out_dir, "predictions.tsv")
        if path.is_file() and re.search(rb"\t(true|false)\b", path.read_bytes())
    }
    return trained_on(out_dir, may_be_seen & {result.scan.participant for result in results})


def of_all_scans(out_dir: Path, ending: str) -> list[Path]:
    return [*out_dir.glob(f"sub-*/anat/*_{ending}"), *out_dir.glob(f"sub-*/ses-*/anat/*_{ending}")]


def identities(results: Sequence[ScanResult]) -> pd.DataFrame:
    return pd.DataFrame([result.scan.identity for result in results])


def _age_changed(scan: Scan, row: dict[Any, Any]) -> bool:
    """Tables without ages contradict nothing, and an outdated result has been marked already."""
    if row["outdated"]:
        return False
    differs = scan.age is not None and not math.isclose(scan.age, row["age"])
    return (differs or bool(scan.age_problem)) and not pd.isna(row["probability"])


def _for_age(scan: Scan, model: ModelResult) -> ModelResult:
    """An out-of-fold result stays, marked, since only a new training could make it again."""
    if not _age_changed(scan, model.row):
        return model
    if not model.out_of_fold:
        return model.without_answer(AGE_CHANGED)
    return replace(model, row=model.row | {"outdated": "made with another age"})


def _person_changed(scan: Scan, made: VolumesRecord) -> bool:
    """Whether the tables contradict the age or sex for which the norms were read."""
    if made.age is None:
        return False
    other_age = scan.age is not None and not math.isclose(scan.age, made.age)
    other_sex = bool(scan.sex and made.sex) and scan.sex != made.sex
    return other_age or other_sex or bool(scan.age_problem)


def _without_outdated_z(result: ScanResult) -> ScanResult:
    """The grades of a model that reads z-scores go with them, unless it is kept as outdated."""
    models = [
        model.left_out(PERSON_CHANGED)
        if model.stored and model.stored.norms and not (model.out_of_fold or model.row["outdated"])
        else model
        for model in result.models
    ]
    return replace(result.without_z_scores(), models=models, z_outdated=True)


def _without_z(table: Floats | None) -> Floats | None:
    is_normed = np.isin(VOLUME_COLUMNS, NORMED_COLUMNS)
    return None if table is None else np.where(is_normed, np.nan, table)


def _model_result(files: ScanFiles, row: dict[Any, Any]) -> ModelResult:
    name = row["model"]
    stored = ModelRecord.load(files, name)
    graded = METHODS[stored.method].table == "grades"
    grades = _numbers(_rows(files.grades(name)), ["grade", "coverage"]) if graded else None
    recorded = {
        "prevalence": stored.prevalence,
        "version": stored.braingrade_version,
        "outdated": None if pd.isna(row.get("outdated")) else row["outdated"],
    }
    return ModelResult(row | recorded, stored, grades, require_intact(files.statmap(name)))


def _composites(path: Path, structures: Floats, damaged: list[Path]) -> Floats | None:
    """The first release wrote no such table. Its sums can be made again, but not their norms."""
    if is_intact(path):
        rows = _rows(path)
        if [row[0] for row in rows[1:]] == list(COMPOSITES):
            return _numbers(rows, VOLUME_COLUMNS)
    elif os.path.lexists(path):
        damaged.append(path)
    return _without_z(composite_volumes(structures.T).T.round(5))


def _rows(path: Path) -> list[list[str]]:
    """With the heading. For thousands of small tables, pandas would take ten times as long."""
    lines = require_intact(path).read_text(encoding="utf-8").splitlines()
    return list(csv.reader(lines, delimiter="\t"))


def _numbers(rows: list[list[str]], columns: list[str]) -> Floats:
    """A column that an earlier release did not write is NaN."""
    cells = {column[0]: column[1:] for column in zip(*rows, strict=True)}
    absent = (MISSING,) * (len(rows) - 1)
    return np.array([list(map(_number, cells.get(name, absent))) for name in columns]).T


def _predictions(path: Path) -> list[dict[str, Any]]:
    heading, *rows = _rows(path)
    return [
        {
            name: _number(cell) if name in NUMERIC_PREDICTIONS or cell == MISSING else cell
            for name, cell in zip(heading, row, strict=True)
        }
        for row in rows
    ]


def _number(cell: str) -> float:
    return math.nan if cell == MISSING else float(cell)
