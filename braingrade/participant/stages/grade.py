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
from braingrade.derivatives.records import (
    ModelRecord,
    Prediction,
    PreprocessingRecord,
    SegmentationRecord,
)
from braingrade.derivatives.tables import write_table
from braingrade.methods.bundles import Bundle, Manifest
from braingrade.methods.inputs.coverage import (
    MAX_MISSING_SHARE,
    MIN_STRUCTURE_COVERAGE,
    missing_share,
)
from braingrade.methods.inputs.kinds import prepare
from braingrade.methods.loading import bundle_settings, load_model
from braingrade.methods.protocol import WITHOUT_AGE, Z_SCORES, Assessment, CellModel
from braingrade.methods.registry import METHODS
from braingrade.participant import hashes
from braingrade.participant.cavity import Cavity
from braingrade.participant.conflicts import is_other_model
from braingrade.participant.job import Job
from braingrade.participant.measurement import model_measurement
from braingrade.participant.model_norms import NormsChoice
from braingrade.participant.progress import Progress
from braingrade.participant.stages.measure import structure_table
from braingrade.participant.stages.segment import model_labels
from braingrade.segmentation.labels import count_voxels, structure_means
from braingrade.segmentation.norms import Floats, load_norms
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
    map: torch.Tensor  # for each voxel of the cavity
    usual_log_odds: float | None


def grade_scan(job: Job, progress: Progress) -> Progress:
    cavity = Cavity(job)
    for bundle in job.bundles:
        progress = apply_model(job, bundle, progress, cavity=cavity)
    return progress


def apply_model(
    job: Job,
    bundle: Bundle,
    before: Progress,
    held_out: HeldOut | None = None,
    cavity: Cavity | None = None,
) -> Progress:
    if before.verdict.failures:
        return before
    manifest = bundle.manifest
    name = held_out.name if held_out else manifest.name
    method, outputs = METHODS[manifest.method], job.files.of_model(name)
    scan_hash = hashes.scan_hash(before.input_hash, job.scan.age, job.scan.age_problem)
    prevalence = before.plan.choices.prevalence(name)
    norms = NormsChoice(job.scan.sex, job.options.norms).use_by(bundle)
    input_hash = hashes.model_hash(scan_hash, bundle.sha256, prevalence, norms, held_out)
    if is_current([*outputs, job.files.tables(name)[method.table]], input_hash):
        return before
    stored = ModelRecord.find(job.files, name)
    if is_other_model(stored, (held_out or bundle).sha256, bundle.is_bundled):
        discard(job.files.all_of_model(name))  # allowed before anything was computed
    cavity = cavity or Cavity(job)
    answer = _answer(job, bundle, name, cavity, prevalence)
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
        norms=norms,
        usual_log_odds=answer.usual_log_odds,
    )
    cavity.write_maps(name, answer.map, record)
    return before


def _answer(job: Job, bundle: Bundle, name: str, cavity: Cavity, prevalence: float) -> _Answer:
    """Run the model, and write its table."""
    scan, labels, manifest = cavity.scan, cavity.labels, bundle.manifest
    device = scan.image.device
    model, coverage = load_model(bundle, device)
    seen = PreprocessingRecord.load(job.files).source_fingerprint in manifest.fingerprints
    prediction = Prediction(
        model=name, model_sha256=bundle.sha256, in_training="true" if seen else "unknown", notes=[]
    )
    assessment = _assess(job, bundle, cavity)
    prediction, log_odds = _with_probability(prediction, job, manifest, assessment, prevalence)
    drawn = assessment.working_map(labels) if assessment.working_map else scan.image * torch.nan
    grades = cavity.values(drawn).where(cavity.values(coverage), torch.nan)
    if METHODS[manifest.method].table == "cells":
        table = pd.DataFrame(cast(CellModel, model).describe_cells())
        table["contribution"] = _rounded(assessment.cell_contributions)
        write_table(job.files.cells(name), table, job.sources)
    else:
        typical = load_segmenter(bundle.segmenter_path, device).typical_mm3
        table = _grades(job, grades, cavity.values(labels), typical)
        if bundle_settings(bundle).input_kind == Z_SCORES:
            answered = None if log_odds is None else assessment.structure_contributions
            table["contribution"] = _rounded(answered)
        write_table(job.files.grades(name), table, job.sources)
    return _Answer(prediction, log_odds, grades, assessment.usual_log_odds)


def _assess(job: Job, bundle: Bundle, cavity: Cavity) -> Assessment:
    scan = cavity.scan
    model, coverage = load_model(bundle, scan.image.device)
    if (kind := bundle_settings(bundle).input_kind) == Z_SCORES:
        norms = load_norms(NormsChoice(job.scan.sex, job.options.norms).path_for(bundle))
        measured = model_measurement(job.files, bundle.segmenter_path, job.options.device)
        if objection := measured.why_no_z(job.scan, norms):
            return Assessment({}, None, objection=objection)
        z = torch.from_numpy(measured.z_scores(job.scan, norms)[0])
        return model.assess({"z": z}, job.scan.age)
    if (missing := missing_share(scan.coverage, coverage)) > MAX_MISSING_SHARE:
        objection = f"the scan lacks {missing:.0%} of the brain that this model needs"
        return Assessment({}, None, objection=objection)
    expected = model_labels(job.files, scan, bundle.segmenter_path, cavity.labels)
    return model.assess(prepare(kind, scan.image, expected, coverage), job.scan.age)


def _rounded(values: torch.Tensor | None) -> Floats | float:
    return np.nan if values is None else values.double().numpy().round(4) + 0


def _with_probability(
    prediction: Prediction, job: Job, manifest: Manifest, assessment: Assessment, prevalence: float
) -> tuple[Prediction, float | None]:
    """The prediction with its probability or the reason for none, and the log-odds."""
    classifier = assessment.answered_by
    about_age = job.scan.age_problem or manifest.age_objection(job.scan.age)
    if objection := assessment.objection or about_age:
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


def _grades(
    job: Job, grades: torch.Tensor, labels: torch.Tensor, typical_mm3: torch.Tensor
) -> pd.DataFrame:
    graded = ~grades.isnan()
    size = count_voxels(labels).double()
    if job.scan.coverage_path is not None:  # a slab does not show how large a cut structure is
        whole = torch.tensor(SegmentationRecord.load(job.files).shown_whole)
        size = size.where(whole, size.maximum(typical_mm3))
    share = (count_voxels(labels * graded) / size.clamp(min=1)).numpy().round(3)
    means = structure_means(grades, labels * graded).double().numpy().round(4)
    means[share < MIN_STRUCTURE_COVERAGE] = np.nan
    return structure_table(grade=means, coverage=share)
