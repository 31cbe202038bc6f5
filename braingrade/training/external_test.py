"""Test a bundle on another labelled dataset."""

import dataclasses
import itertools
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from braingrade.cohort.calibration import Floats
from braingrade.cohort.classes import LabelledScan, reverses
from braingrade.cohort.splits import stratified_folds
from braingrade.derivatives.records import ExternalTestRecord, ModelRecord, fields_of
from braingrade.derivatives.seen import trained_on
from braingrade.derivatives.tables import write_table
from braingrade.methods.bundles import MODEL, Bundle, open_bundle
from braingrade.participant.job import Options
from braingrade.runtime.errors import CohortError
from braingrade.runtime.tasks import Workers
from braingrade.training import checks, evaluation_tables
from braingrade.training.baselines import baseline_log_odds
from braingrade.training.config import TrainingConfig
from braingrade.training.enrolment import enrol
from braingrade.training.overwriting import check_earlier_test, folder_of_test
from braingrade.training.page.evaluation import Evaluation
from braingrade.training.page.evaluation_page import write_page
from braingrade.training.page.methods import external_test_methods
from braingrade.training.runners import (
    LocalRunner,
    Runner,
    with_recorded_ages,
    without_rejected,
    work_folder,
)
from braingrade.training.study import Study

BASELINE_FOLDS = 5
logger = logging.getLogger(__name__)


def evaluate_model(
    model: str | Path,
    scans: Sequence[LabelledScan],
    out_dir: str | Path,
    *,
    classes: tuple[str, str] = ("CN", "AD"),
    options: Options | None = None,
    workers: int = 1,
) -> pd.DataFrame:
    """Run a model on labelled scans, and return the table of metrics that is also written."""
    resolved = dataclasses.replace(options or Options(), models=(model,)).resolve()
    runner = LocalRunner(Workers.sharing_cores(workers, resolved.device))
    return run_test(scans, classes, Path(out_dir).absolute(), resolved, runner)


def run_test(
    scans: Sequence[LabelledScan],
    classes: tuple[str, str],
    out_dir: Path,
    options: Options,
    runner: Runner,
) -> pd.DataFrame:
    """The order of a test of the one model in ``options``, for the command and for Python."""
    [bundle] = map(open_bundle, options.models)
    check_class_order(bundle, classes)
    if not options.replace:
        check_earlier_test(scans, out_dir, bundle, classes)
    scans = without_rejected(scans, out_dir)
    runner.process([item.scan for item in scans], out_dir, options)
    return score_predictions(bundle, with_recorded_ages(scans, out_dir), out_dir, classes)


def check_class_order(bundle: Bundle, classes: Sequence[str]) -> None:
    """Other classes are fine, as in prognosis. Its own in reverse would invert every figure."""
    own = bundle.manifest.classes
    if reverses(classes, own):
        raise CohortError(
            f"The classes of {bundle.manifest.name} are {' then '.join(own)}. Keep that order."
        )


def score_predictions(
    bundle: Bundle, scans: Sequence[LabelledScan], out_dir: Path, classes: tuple[str, str]
) -> pd.DataFrame:
    """Score the predictions in ``out_dir``, without anyone whose image the model was trained on.

    A bundle holds no baselines. They are cross-validated in this dataset, which favours them.
    """
    config, name = TrainingConfig(), bundle.manifest.name
    with work_folder(out_dir, None, checks.request_hash(scans, bundle.sha256)) as work:
        study = enrol(scans, out_dir, work, config, "cpu")
        own, left_out = _probabilities(study, bundle, out_dir)
        scored = np.flatnonzero(~np.isnan(own))
        if not all(study.sample[scored].people_per_class()):
            raise CohortError(
                f"Nothing to test: {name} was trained on, or gave no probability to, "
                "everyone in one of the classes."
            )
        LocalRunner(Workers()).run(study.preparation(), work)
        folds = stratified_folds(study.sample[scored], BASELINE_FOLDS, seed=0)
        baselines = baseline_log_odds(study, [(scored[a], scored[b]) for a, b in folds])
    probabilities = {MODEL: own} | evaluation_tables.probabilities_of(
        {k: v.numpy() for k, v in baselines.items()}
    )
    folder = folder_of_test(out_dir, bundle, classes)
    evaluation_tables.write_predictions(
        folder / "predictions.tsv", study.scans, classes, probabilities
    )
    metrics = evaluation_tables.all_metrics(probabilities, study.sample)
    write_table(folder / checks.METRICS, metrics, fields_of(ExternalTestRecord(bundle.sha256)))
    _write_report(folder, bundle, Evaluation(study, classes, probabilities, metrics), left_out)
    return metrics


def _write_report(folder: Path, bundle: Bundle, found: Evaluation, left_out: str) -> None:
    scans = list(itertools.compress(found.study.scans, found.scored))
    warnings = [] if found.scored.all() else [left_out]
    warnings += checks.confounds(scans, found.sample)
    methods = external_test_methods(bundle, found, BASELINE_FOLDS, left_out)
    write_page(folder, bundle.manifest, found, methods, warnings, is_test=True)


def _probabilities(study: Study, bundle: Bundle, out_dir: Path) -> tuple[Floats, str]:
    """NaN for the scans that are left out, and a sentence that counts them."""
    name, people = bundle.manifest.name, [item.scan.participant for item in study.scans]
    records = [ModelRecord.find(study.files(row), name) for row in range(len(study.scans))]
    records = [r if r and r.prediction.model_sha256 == bundle.sha256 else None for r in records]
    # At a prevalence of 50%, whatever was recorded for each scan.
    values = expit(np.array([record and record.log_odds for record in records], float)).round(4)
    trained = trained_on(out_dir, people)
    known = study.sample.person[[(bundle.sha256, person) in trained for person in people]]
    seen = np.isin(study.sample.person, known)
    tested, unanswered = (~seen & ~np.isnan(values)).sum(), (~seen & np.isnan(values)).sum()
    left_out = (
        f"{tested} scans are tested. Left out: {seen.sum()} of people seen in training, "
        f"{unanswered} without a probability."
    )
    logger.warning("%s", left_out)
    return np.where(seen, np.nan, values), left_out
