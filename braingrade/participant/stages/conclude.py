"""The last files of a scan: its volumes, its predictions and its quality verdict."""

import dataclasses
from typing import Any

import pandas as pd
from msgspec.structs import asdict

from braingrade.derivatives.columns import AGE_CHANGED, ANSWER_COLUMNS, PREDICTION_COLUMNS
from braingrade.derivatives.freshness import discard_all_but
from braingrade.derivatives.records import ModelRecord, QualityRecord
from braingrade.derivatives.tables import read_own_table, write_table
from braingrade.participant.job import Job, Progress
from braingrade.participant.stages.measure import write_volumes

_KEPT = ("model", "model_sha256", "in_training")


def conclude_scan(job: Job, progress: Progress) -> Progress:
    verdict, files = progress.verdict, job.files
    if verdict.failures:
        found = _failed_rows(job)
        evidence = files.of_preprocessing() + files.of_segmentation()
        if not progress.keep_earlier:
            discard_all_but(files, [*evidence, files.qc, files.predictions])
    else:
        write_volumes(job)
        found = _model_rows(job, progress)
    common = {"age": job.scan.age, "qc": verdict.status}
    rows = [
        dict.fromkeys(PREDICTION_COLUMNS)
        | row
        | common
        | {"notes": "; ".join(row["notes"] + verdict.reasons)}
        for row in found
    ]
    if rows:
        write_table(files.predictions, pd.DataFrame(rows), job.sources)
    QualityRecord(verdict.status, verdict.reasons, job.scan.source, verdict.measures).write(
        files.qc
    )
    return dataclasses.replace(progress, predictions=rows)


def _failed_rows(job: Job) -> list[dict[str, Any]]:
    """A row for each model that was asked for, now or before."""
    earlier = read_own_table(job.files.predictions).to_dict("records")
    rows = {row["model"]: {key: row[key] for key in _KEPT} for row in earlier}
    for bundle in job.bundles:
        if rows.get(name := bundle.manifest.name, {}).get("model_sha256") != bundle.sha256:
            rows[name] = dict(zip(_KEPT, (name, bundle.sha256, "unknown"), strict=True))
    return [rows[name] | {"notes": []} for name in sorted(rows)]


def _model_rows(job: Job, progress: Progress) -> list[dict[str, Any]]:
    """A row for each model that has run, now or before."""
    rows = []
    for model in job.files.models():
        if stored := ModelRecord.find(job.files, model):
            row = asdict(stored.prediction)
            if stored.scan_hash != job.scan_hash(progress):
                row |= dict.fromkeys(ANSWER_COLUMNS) | {"notes": [AGE_CHANGED]}
            rows.append(row)
    return rows
