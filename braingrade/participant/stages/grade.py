"""Apply a model: its map, its table of grades or cells, and its row for the predictions table."""

import dataclasses
from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd
import torch
from msgspec.structs import replace

from braingrade import __version__
from braingrade.cohort.calibration import probability
from braingrade.derivatives.freshness import discard, is_current
from braingrade.derivatives.images import read_working_image, write_image
from braingrade.derivatives.preprocessed import read_preprocessed
from braingrade.derivatives.records import (
    ModelRecord,
    Prediction,
    PreprocessingRecord,
    SegmentationRecord,
    fields_of,
)
from braingrade.derivatives.tables import write_table
from braingrade.imaging.geometry import WORKING_GRID, Volume
from braingrade.imaging.preprocessing import Preprocessed
from braingrade.imaging.resampling import carry
from braingrade.methods.bundles import Bundle, Manifest
from braingrade.methods.inputs.coverage import (
    MAX_MISSING_SHARE,
    MIN_STRUCTURE_COVERAGE,
    missing_share,
)
from braingrade.methods.inputs.kinds import prepare
from braingrade.methods.loading import bundle_settings, load_model
from braingrade.methods.protocol import WITHOUT_AGE, Assessment, CellModel
from braingrade.methods.registry import METHODS
from braingrade.participant import hashes
from braingrade.participant.conflicts import is_other_model
from braingrade.participant.job import Job
from braingrade.participant.native import native_grid
from braingrade.participant.progress import Progress
from braingrade.participant.stages.measure import structure_table
from braingrade.participant.stages.segment import model_labels
from braingrade.runtime.devices import choose_device
from braingrade.segmentation.labels import count_voxels, structure_means
from braingrade.segmentation.stored import load_segmenter


@dataclass(frozen=True)
class HeldOut:
    """Marks the results of a fold's model as the out-of-fold results of the final one."""

    name: str
    sha256: str
    note: str
    manifest: Manifest = dataclasses.field(repr=False)


@dataclass(frozen=True)
class _Answer:
    prediction: Prediction
    log_odds: float | None
    map: torch.Tensor  # on the working grid


def grade_scan(job: Job, progress: Progress) -> Progress:
    for bundle in job.bundles:
        progress = apply_model(job, bundle, progress)
    return progress


def apply_model(
    job: Job, bundle: Bundle, before: Progress, held_out: HeldOut | None = None
) -> Progress:
    if before.verdict.failures:
        return before
    manifest = bundle.manifest
    name = held_out.name if held_out else manifest.name
    method, outputs = METHODS[manifest.method], job.files.of_model(name)
    scan_hash = hashes.scan_hash(before.input_hash, job.scan.age, job.scan.age_problem)
    prevalence = before.plan.choices.prevalence(name)
    input_hash = hashes.model_hash(scan_hash, bundle.sha256, prevalence, held_out)
    if is_current([*outputs, job.files.tables(name)[method.table]], input_hash):
        return before
    stored = ModelRecord.find(job.files, name)
    if is_other_model(stored, (held_out or bundle).sha256, bundle.is_bundled):
        discard(job.files.all_of_model(name))  # allowed before anything was computed
    scan = read_preprocessed(job.files, choose_device(job.options.device))
    answer = _answer(job, bundle, name, scan, prevalence)
    prediction = answer.prediction
    if held_out:
        notes = [*prediction.notes, held_out.note]
        prediction = replace(
            prediction, model_sha256=held_out.sha256, in_training="false", notes=notes
        )
    record = ModelRecord(
        description=method.map_meaning.format(*manifest.classes),
        method=manifest.method,
        classes=manifest.classes,
        sources=job.source_uris,
        prediction=prediction,
        prevalence=prevalence,
        scan_hash=scan_hash,
        log_odds=answer.log_odds,
        model=(held_out or bundle).manifest.summary(prediction.classifier == WITHOUT_AGE),
        input_hash=input_hash,
        braingrade_version=__version__,
        age=job.scan.age,
        bundled=bundle.is_bundled,
    )
    _write_native_map(job, name, answer.map, scan, record)
    write_image(job.files.statmap(name), answer.map, fields_of(record))
    return before


def _answer(job: Job, bundle: Bundle, name: str, scan: Preprocessed, prevalence: float) -> _Answer:
    """Run the model, and write its table."""
    device, manifest = scan.image.device, bundle.manifest
    model, coverage = load_model(bundle, device)
    labels = read_working_image(job.files.labels).to(device)
    seen = PreprocessingRecord.load(job.files).source_fingerprint in manifest.fingerprints
    prediction = Prediction(
        model=name, model_sha256=bundle.sha256, in_training="true" if seen else "unknown", notes=[]
    )
    grades, contributions, log_odds = torch.full_like(scan.image, torch.nan), None, None
    if (missing := missing_share(scan.coverage, coverage)) > MAX_MISSING_SHARE:
        prediction.notes.append(f"the scan lacks {missing:.0%} of the brain that this model needs")
    else:
        expected = model_labels(job.files, scan, bundle.segmenter_path)
        prepared = prepare(bundle_settings(bundle).input_kind, scan.image, expected, coverage)
        assessment = model.assess(prepared, job.scan.age)
        prediction, log_odds = _with_probability(prediction, job, manifest, assessment, prevalence)
        if assessment.working_map:
            grades = assessment.working_map().where(coverage & (labels > 0), grades)
        contributions = assessment.cell_contributions
    if METHODS[manifest.method].table == "cells":
        values = np.nan if contributions is None else contributions.double().numpy().round(4)
        table = pd.DataFrame(cast(CellModel, model).describe_cells()).assign(contribution=values)
        write_table(job.files.cells(name), table, job.sources)
    else:
        typical_mm3 = load_segmenter(bundle.segmenter_path, device).typical_mm3
        _write_grades(job, name, grades, labels, typical_mm3)
    return _Answer(prediction, log_odds, grades)


def _with_probability(
    prediction: Prediction, job: Job, manifest: Manifest, assessment: Assessment, prevalence: float
) -> tuple[Prediction, float | None]:
    """The prediction with its probability or the reason for none, and the log-odds."""
    classifier = assessment.answered_by
    if objection := job.scan.age_problem or manifest.age_objection(job.scan.age):
        return replace(prediction, notes=[objection]), None
    if classifier is None:
        return replace(prediction, notes=["this model needs an age"]), None
    log_odds = float(assessment.log_odds[classifier])
    value = round(probability(log_odds, prevalence), 4)
    ageless = classifier == WITHOUT_AGE and job.scan.age is None
    answered = replace(
        prediction,
        probability=value,
        predicted=manifest.classes[value > 0.5],
        classifier=classifier,
        notes=[_without_age(manifest)] if ageless else [],
    )
    return answered, round(log_odds, 4)


def _without_age(manifest: Manifest) -> str:
    ages = "of about {:g} to {:g}".format(*manifest.ages) if manifest.ages else "like its cohort"
    return f"no age was given, so this probability holds only for someone {ages}"


def _write_grades(
    job: Job, name: str, grades: torch.Tensor, labels: torch.Tensor, typical_mm3: torch.Tensor
) -> None:
    graded = ~grades.isnan()
    size = count_voxels(labels).double()
    if job.scan.coverage_path is not None:  # a slab does not show how large a cut structure is
        whole = torch.tensor(SegmentationRecord.load(job.files).shown_whole)
        size = size.where(whole, size.maximum(typical_mm3))
    share = (count_voxels(labels[graded]) / size.clamp(min=1)).numpy().round(3)
    means = structure_means(grades[graded], labels[graded]).double().numpy().round(4)
    means[share < MIN_STRUCTURE_COVERAGE] = np.nan
    write_table(job.files.grades(name), structure_table(grade=means, coverage=share), job.sources)


def _write_native_map(
    job: Job, name: str, grades: torch.Tensor, scan: Preprocessed, record: ModelRecord
) -> None:
    grid, affine = native_grid(job.scan, scan)
    native = carry(Volume(grades, WORKING_GRID.affine), grid)
    write_image(job.files.native_statmap(name), native, fields_of(record), affine)
