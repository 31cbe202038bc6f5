"""Apply a model: its map, its table of grades or cells, and its row for the predictions table."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from braingrade.bundles import Bundle, Manifest
from braingrade.cohort.calibration import probability
from braingrade.compute import choose_device
from braingrade.coverage import MAX_MISSING_SHARE, MIN_STRUCTURE_COVERAGE, missing_share
from braingrade.derivatives.images import read_working_image, write_image
from braingrade.derivatives.preprocessed import read_preprocessed
from braingrade.derivatives.records import discard, is_current, record
from braingrade.derivatives.tables import write_table
from braingrade.features.kinds import prepare
from braingrade.files import hash_of
from braingrade.imaging.geometry import WORKING_GRID, Volume
from braingrade.imaging.preprocessing import Preprocessed
from braingrade.imaging.resampling import carry
from braingrade.methods import METHODS, bundle_settings, load_model
from braingrade.models import WITHOUT_AGE, Assessment
from braingrade.patchnet.model import PatchNetModel
from braingrade.segmentation.labels import count_voxels, structure_means
from braingrade.segmentation.stored import load_segmenter
from braingrade.stages.job import Job, Progress
from braingrade.stages.measure import structure_table
from braingrade.stages.native import native_grid
from braingrade.stages.segment import model_labels


@dataclass(frozen=True)
class HeldOut:
    """Marks the results of a fold's model as the out-of-fold results of the final one."""

    name: str
    sha256: str
    note: str
    manifest: Manifest = dataclasses.field(repr=False)


def grade_scan(
    job: Job, bundle: Bundle, before: Progress, held_out: HeldOut | None = None
) -> Progress:
    if before.verdict.failures:
        return before
    name = held_out.name if held_out else bundle.manifest.name
    method, outputs = METHODS[bundle.manifest.method], job.files.of_model(name)
    scan_hash = hash_of(before.input_hash, job.scan.age, job.scan.age_problem)
    input_hash = hash_of(scan_hash, bundle.sha256, job.options.prevalence, held_out)
    if is_current([*outputs, job.files.tables(name)[method.table]], input_hash):
        return before
    if record(outputs).get("InputHash", input_hash) != input_hash:
        discard(job.files, job.files.all_of_model(name))
    row, grades, scan = _apply(job, bundle, name)
    log_odds = row.pop("log_odds", None)
    if held_out:
        row |= {"model_sha256": held_out.sha256, "in_training": "false"}
        row["notes"].append(held_out.note)
    description = {
        "Description": method.map_meaning.format(*bundle.manifest.classes),
        "Method": bundle.manifest.method,
        "Classes": bundle.manifest.classes,
    } | job.sources
    _write_native_map(job, name, grades, scan, description)
    stored = {"Prediction": row, "Prevalence": job.options.prevalence, "ScanHash": scan_hash}
    stored["LogOdds"] = log_odds  # the group level cannot undo a rare prevalence once it is rounded
    stored["Model"] = (held_out or bundle).manifest.summary(row.get("classifier") == WITHOUT_AGE)
    write_image(outputs[0], grades, description | stored | {"InputHash": input_hash})
    return dataclasses.replace(before, computed=True)


def _apply(
    job: Job, bundle: Bundle, name: str
) -> tuple[dict[str, Any], torch.Tensor, Preprocessed]:
    device = choose_device(job.options.device)
    model, coverage = load_model(bundle, device)
    scan = read_preprocessed(job.files, device)
    labels = read_working_image(job.files.labels).to(device)
    seen = record(job.files.of_preprocessing())["SourceFingerprint"] in bundle.manifest.fingerprints
    row: dict[str, Any] = {"model": name, "model_sha256": bundle.sha256}
    row["in_training"] = "true" if seen else "unknown"
    grades, contributions = torch.full_like(scan.image, torch.nan), None
    if (missing := missing_share(scan.coverage, coverage)) > MAX_MISSING_SHARE:
        row["notes"] = [f"the scan lacks {missing:.0%} of the brain that this model needs"]
    else:
        expected = model_labels(job.files, scan, bundle.segmenter_path)
        prepared = prepare(bundle_settings(bundle).input_kind, scan.image, expected, coverage)
        assessment = model.assess(prepared, job.scan.age)
        row |= _prediction(job, bundle.manifest, assessment)
        grades = assessment.working_map().where(coverage & (labels > 0), grades)
        contributions = assessment.cell_contributions
    if isinstance(model, PatchNetModel):
        values = np.nan if contributions is None else contributions.double().numpy().round(4)
        table = pd.DataFrame(model.describe_cells()).assign(contribution=values)
        write_table(job.files.cells(name), table, job.sources)
    else:
        typical_mm3 = load_segmenter(bundle.segmenter_path, device).typical_mm3
        _write_grades(job, name, grades, labels, typical_mm3)
    return row, grades, scan


def _prediction(job: Job, manifest: Manifest, assessment: Assessment) -> dict[str, Any]:
    classifier = assessment.answered_by
    if objection := job.scan.age_problem or manifest.age_objection(job.scan.age):
        return {"notes": [objection]}
    if classifier is None:
        return {"notes": ["this model needs an age"]}
    value = round(probability(assessment.log_odds[classifier], job.options.prevalence), 4)
    ageless = classifier == WITHOUT_AGE and job.scan.age is None
    return {
        "probability": value,
        "log_odds": round(float(assessment.log_odds[classifier]), 4),
        "predicted": manifest.classes[value > 0.5],
        "classifier": classifier,
        "notes": ["no age given: answered without age, assuming one like the model's"] * ageless,
    }


def _write_grades(
    job: Job, name: str, grades: torch.Tensor, labels: torch.Tensor, typical_mm3: torch.Tensor
) -> None:
    graded = ~grades.isnan()
    size = count_voxels(labels).double()
    if job.scan.coverage_path is not None:  # a slab does not show how large a cut structure is
        whole = torch.tensor(record(job.files.of_segmentation())["ShownWhole"])
        size = size.where(whole, size.maximum(typical_mm3))
    share = (count_voxels(labels[graded]) / size.clamp(min=1)).numpy().round(3)
    means = structure_means(grades[graded], labels[graded]).double().numpy().round(4)
    means[share < MIN_STRUCTURE_COVERAGE] = np.nan
    write_table(job.files.grades(name), structure_table(grade=means, coverage=share), job.sources)


def _write_native_map(
    job: Job, name: str, grades: torch.Tensor, scan: Preprocessed, metadata: dict[str, Any]
) -> None:
    grid, affine = native_grid(job.scan, scan)
    native = carry(Volume(grades, WORKING_GRID.affine), grid)
    write_image(job.files.native_statmap(name), native, metadata, affine)
