"""The last files of a scan: its volumes, its predictions and its quality verdict."""

from typing import Any

import pandas as pd

from braingrade.derivatives.columns import AGE_CHANGED, PREDICTION_COLUMNS
from braingrade.derivatives.records import discard_all_but, record
from braingrade.derivatives.tables import read_own_table, write_table
from braingrade.files import hash_of, write_json
from braingrade.stages.job import Job, Outcome, Progress
from braingrade.stages.measure import write_volumes

_KEPT = ("model", "model_sha256", "in_training")


def conclude_scan(job: Job, progress: Progress) -> Outcome:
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
    summary = {"Status": verdict.status, "Reasons": verdict.reasons, "Source": job.scan.source}
    write_json(files.qc, summary | verdict.measures)
    return Outcome(job.scan, verdict, rows, progress.computed)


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
    scan_hash = hash_of(progress.input_hash, job.scan.age, job.scan.age_problem)
    rows = []
    for model in job.files.models():
        stored = record(job.files.of_model(model))
        if row := stored.get("Prediction"):
            outdated = dict.fromkeys(["probability", "predicted", "classifier"])
            outdated |= {"notes": [AGE_CHANGED]}
            rows.append(row if stored["ScanHash"] == scan_hash else row | outdated)
    return rows
