"""The last files of a scan: its volumes, its predictions and its quality verdict."""

import dataclasses
from typing import Any

import pandas as pd
from msgspec import UnsetType
from msgspec.structs import asdict

from braingrade import __version__
from braingrade.derivatives.columns import PREDICTION_COLUMNS
from braingrade.derivatives.freshness import discard
from braingrade.derivatives.integrity import is_intact
from braingrade.derivatives.names import sidecar
from braingrade.derivatives.records import ModelRecord, QualityRecord
from braingrade.derivatives.tables import read_own_table, write_table
from braingrade.methods.bundles import in_table_order
from braingrade.participant.hashes import scan_hash
from braingrade.participant.job import Job
from braingrade.participant.model_norms import NormsChoice
from braingrade.participant.plan import PREPROCESSING, SEGMENTATION
from braingrade.participant.progress import Progress
from braingrade.participant.stages.measure import write_volumes

Row = dict[str, Any]


def conclude_scan(job: Job, progress: Progress) -> Progress:
    verdict, files = progress.verdict, job.files
    found = _failed_rows(job) if verdict.failures else _model_rows(job, progress)
    rows = [
        dict.fromkeys(PREDICTION_COLUMNS)
        | row
        | {"qc": verdict.status, "notes": "; ".join(row["notes"] + verdict.reasons)}
        for row in found
    ]
    progress = dataclasses.replace(progress, predictions=rows)
    if not verdict.failures:
        write_volumes(job)
    elif progress.plan.had_results and (progress.unreadable or not job.options.replace):
        return dataclasses.replace(progress, abandoned=True)
    else:
        evidence = files.of_preprocessing() + files.of_segmentation()
        spared = {*evidence, *map(sidecar, evidence), files.qc}
        spared |= {files.predictions, sidecar(files.predictions)} if rows else set()
        discard(path for path in files.existing() if path not in spared)
        images = {PREPROCESSING: files.preproc, SEGMENTATION: files.labels}
        left = [name for name, path in images.items() if path.exists()]
        progress = dataclasses.replace(progress, plan=progress.plan.after_failure(left))
    if rows:
        write_table(files.predictions, pd.DataFrame(rows), job.sources)
    record = QualityRecord(
        verdict.status, verdict.reasons, job.scan.source, verdict.measures, __version__
    )
    record.write(files.qc)
    return progress


def _earlier_rows(job: Job) -> dict[str, Row]:
    if not is_intact(job.files.predictions):
        return {}
    table = read_own_table(job.files.predictions).astype(object)
    return {row["model"]: row for row in table.where(table.notna(), None).to_dict("records")}


def _failed_rows(job: Job) -> list[Row]:
    """A row for each model that was asked for, now or before."""
    models = {name: row["model_sha256"] for name, row in _earlier_rows(job).items()}
    models |= {bundle.manifest.name: bundle.sha256 for bundle in job.bundles}
    common: Row = {
        "in_training": "unknown",
        "age": job.scan.age,
        "version": __version__,
        "notes": [],
    }
    return [
        {"model": name, "model_sha256": models[name], **common} for name in in_table_order(models)
    ]


def _model_rows(job: Job, progress: Progress) -> list[Row]:
    """A row for each model that has run, now or before."""
    earlier, rows = _earlier_rows(job), []
    for model in in_table_order(job.files.models()):
        if stored := ModelRecord.find(job.files, model):
            age = _age_used(stored, earlier.get(model))
            recorded = {
                "age": age,
                "prevalence": stored.prevalence,
                "version": stored.braingrade_version,
                "outdated": _why_outdated(stored, age, job, progress),
            }
            rows.append(asdict(stored.prediction) | recorded)
        elif model in earlier:  # its row is all that is left of its probability
            rows.append(earlier[model] | {"notes": [], "outdated": "its record is damaged"})
    return rows


def _age_used(stored: ModelRecord, row: Row | None) -> float | None:
    if not isinstance(stored.age, UnsetType):
        return stored.age
    # Version 0.1.0 kept the age in the table alone, and blanked the probability when it changed.
    unchanged = row is not None and row["probability"] == stored.prediction.probability
    return row["age"] if row and unchanged else None


def _why_outdated(
    stored: ModelRecord, age: float | None, job: Job, progress: Progress
) -> str | None:
    if stored.scan_hash == scan_hash(progress.input_hash, job.scan.age, job.scan.age_problem):
        return NormsChoice(job.scan.sex, job.options.norms).change_since(stored)
    if stored.braingrade_version != __version__:
        return f"made by braingrade {stored.braingrade_version}"
    if age != job.scan.age:
        return "made without an age" if age is None else f"made with an age of {age:g}"
    return "made from earlier preprocessing or labels"
