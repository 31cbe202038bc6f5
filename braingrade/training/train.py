"""From labelled scans to a bundle: check, preprocess, plan the tasks, and run them."""

import dataclasses
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from braingrade.cohort.classes import LabelledScan, sample_of
from braingrade.methods.bundles import Bundle, open_bundle
from braingrade.methods.protocol import Z_SCORES
from braingrade.participant.job import Options
from braingrade.runtime.files import checksum_of, hash_of
from braingrade.runtime.tasks import Task, Workers
from braingrade.training import checks
from braingrade.training.baselines import baseline_log_odds
from braingrade.training.config import TrainingConfig
from braingrade.training.enrolment import enrol
from braingrade.training.folds import Fold
from braingrade.training.overwriting import check_earlier_evaluation
from braingrade.training.plans import plan_of
from braingrade.training.publishing import Publication
from braingrade.training.runners import (
    LocalRunner,
    Runner,
    with_recorded_ages,
    without_rejected,
    work_folder,
)
from braingrade.training.study import PREPARED, SCANS_PER_TASK
from braingrade.training.z_scores import training_norms

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    scans: Sequence[LabelledScan]
    classes: tuple[str, str]
    out_dir: Path
    model_out: Path
    config: TrainingConfig
    options: Options  # resolved, and without models

    @property
    def norms(self) -> Path | None:
        """Those that the model is trained with, if it reads z-scores."""
        if self.config.settings.input_kind != Z_SCORES:
            return None
        return training_norms(self.options.norms)

    @property
    def hash(self) -> str:
        inputs = self.options.recipe(), self.norms and checksum_of(self.norms)
        return checks.request_hash(self.scans, self.config, self.classes, *inputs)

    @property
    def work_key(self) -> str:
        """Jobs that write different models must not remove each other's work."""
        return hash_of(self.hash, self.model_out)

    def check(self) -> None:
        """Refuse what is bound to fail, without opening an image."""
        usable = [item for item in self.scans if item.scan.age_problem is None]
        if problems := [item.scan.age_problem for item in self.scans if item.scan.age_problem]:
            logger.warning(
                "%d scans are left out for their age, as in %s", len(problems), problems[0]
            )
        checks.outer_folds(usable, sample_of(usable), self.config)
        checks.check_model_folder(self.model_out, self.hash)
        if self.config.evaluation.folds and not self.options.replace:
            scans = [item.scan for item in self.scans]
            check_earlier_evaluation(scans, self.out_dir, self.model_out, self.hash)


def train(
    scans: Sequence[LabelledScan],
    out_dir: str | Path,
    model_out: str | Path,
    config: TrainingConfig | None = None,
    *,
    classes: tuple[str, str] = ("CN", "AD"),
    options: Options | None = None,
    work_dir: str | Path | None = None,
    workers: int = 1,
) -> Bundle:
    """Preprocess what is missing, cross-validate, train, and write a bundle.

    Called again after a kill, it goes on where it stopped.
    """
    resolved = dataclasses.replace(options or Options(), models=()).resolve()
    folders = Path(out_dir).absolute(), Path(model_out).absolute()
    request = Request(scans, classes, *folders, config or TrainingConfig(), resolved)
    runner = LocalRunner(Workers.sharing_cores(workers, resolved.device))
    return run_training(request, runner, work_dir)


def run_training(request: Request, runner: Runner, work_dir: str | Path | None) -> Bundle:
    """The order of a training, for the command and the Python interface alike."""
    given = without_rejected(request.scans, request.out_dir)
    request = _with_recorded_ages(request, given)
    request.check()
    runner.process([item.scan for item in given], request.out_dir, request.options)
    request = _with_recorded_ages(request, given)  # a replaced image has lost its predecessor's
    with work_folder(request.out_dir, work_dir, request.work_key) as work:
        runner.run(plan_training(request, work)[0], work)
    return open_bundle(request.model_out)


def _with_recorded_ages(request: Request, scans: Sequence[LabelledScan]) -> Request:
    return dataclasses.replace(request, scans=with_recorded_ages(scans, request.out_dir))


def plan_training(request: Request, work_dir: Path) -> tuple[list[Task], Publication]:
    """Every task from the derivatives to the bundle. Those done before a kill return at once."""
    config = request.config
    device, norms = request.options.device, request.norms
    study = enrol(request.scans, request.out_dir, work_dir, config, device, norms)
    for warning in checks.confounds(study.scans, study.sample):
        logger.warning("%s", warning)
    splits = checks.outer_folds(study.scans, study.sample, config)
    everyone = np.arange(len(study.scans))
    checks.check_same_images(request.model_out, [*map(study.preprocessing, everyone.tolist())])
    folds = [Fold.of(study, f"fold{k}", *split) for k, split in enumerate(splits, 1)]
    final = Fold.of(study, "final", everyone, everyone[:0])
    publication = Publication(
        final, folds, request.model_out, request.classes, request.hash, request.options, norms
    )
    tasks = study.preparation()
    tasks += [task for fold in (*folds, final) for task in plan_of(config.method).fold_tasks(fold)]
    if folds:
        baselines = partial(baseline_log_odds, study, splits)
        tasks.append(final.task(publication.baselines, baselines, [PREPARED], 5))
    tasks.append(Task("publish", publication.publish, tuple(task.name for task in tasks), 3))
    if config.evaluation.out_of_fold_maps:
        tasks += _out_of_fold_tasks(publication)
    return tasks, publication


def _out_of_fold_tasks(publication: Publication) -> Iterator[Task]:
    for fold in publication.folds:
        for start in range(0, len(fold.held_out), SCANS_PER_TASK):
            rows = fold.held_out[start : start + SCANS_PER_TASK].tolist()
            write: Callable[[], None] = partial(publication.write_out_of_fold, fold, rows)
            yield Task(f"{fold.name}_maps_{start}", write, ("publish",), len(rows))
