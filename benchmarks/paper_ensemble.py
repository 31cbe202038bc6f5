"""The paper's comparison on the same held-out people: its ensemble, one U-Net, and our default.

It takes hours. Run it again after a kill: it loses only the networks in flight.
"""

import argparse
import dataclasses
import logging
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import expit

import braingrade
from benchmarks.training_checks import old_and_young
from braingrade.cohort.metrics import auc_difference, metrics_table
from braingrade.cohort.splits import stratified_folds
from braingrade.methods.bundles import MODEL
from braingrade.reports.numbers import interval, number
from braingrade.runtime.tasks import Task, Workers, available_cores, run_tasks
from braingrade.runtime.weights import load_tensors
from braingrade.training.baselines import baseline_log_odds
from braingrade.training.enrolment import enrol
from braingrade.training.folds import Fold, pooled
from braingrade.training.plans.grading.plan import fold_tasks
from braingrade.training.runners import LocalRunner
from braingrade.training.study import Study
from recipes import oasis1
from recipes.arguments import arguments

COHORTS = {"ixi": old_and_young, "oasis1-slabs": oasis1.cohort}
FOLDS = 3
DEFAULT = "Our default", "readout"
# One epoch of a few locations at the least width: it shows only that everything runs.
SHORTENED = {"locations_per_axis": 3, "epochs": 1, "classifier_epochs": 1, "scanner_copies": 0}
SHORTENED_PEOPLE = 16  # of each class
logger = logging.getLogger(__name__)


def configs(
    cohort: str, width: int, shortened: bool
) -> dict[tuple[str, str], braingrade.TrainingConfig]:
    """Variants that differ only in fusion or classifier share their U-Nets."""
    paper = {"preset": "paper", "width": 2 if shortened else width}
    networks = {
        DEFAULT[0]: {"mirror": True},
        "One U-Net for all": paper | {"networks": "individual", "fusion": "unweighted"},
        "Ensemble, unweighted": paper | {"fusion": "unweighted"},
        "Ensemble, weighted": paper,
    }
    # Every row's classifier reads the same. Age would give away which people are the old ones.
    features = ["grade"] if cohort == "ixi" else ["grade", "age"]
    common = {"features": features} | (SHORTENED if shortened else {})
    return {
        (name, classifier): braingrade.load_config(**own | common, classifier=classifier)
        for name, own in networks.items()
        for classifier in ("readout", "gcn")
    }


def enrolled(cohort: str, args: argparse.Namespace, workers: Workers) -> Study:
    scans, out = COHORTS[cohort](args.data), args.work / cohort
    if args.shortened:
        by_class = ([s for s in scans if s.is_patient == wanted] for wanted in (False, True))
        scans = [item for own in by_class for item in own[:SHORTENED_PEOPLE]]
    options = braingrade.Options(models=(), device=args.device, replace=True).resolve()
    LocalRunner(workers).process([item.scan for item in scans], out, options)
    return enrol(scans, out, args.work / "fits", braingrade.TrainingConfig(), options.device)


def fit(folds: Sequence[Fold], workers: Workers) -> None:
    study = folds[0].study
    tasks = study.preparation() + study.copying(folds[0].settings.scanner_copies)
    tasks += [task for fold in folds for task in fold_tasks(fold)]
    left, start = sum(map(_is_work, tasks)), time.monotonic()
    for task, _ in run_tasks(tasks, workers):
        if _is_work(task):
            left -= 1
            logger.info("%s after %.0f s; %d left", task.name, time.monotonic() - start, left)


def _is_work(task: Task) -> bool:
    return task.cost > 0


def compare(cohort: str, args: argparse.Namespace, workers: Workers) -> str:
    study = enrolled(cohort, args, workers)
    splits, log_odds = stratified_folds(study.sample, FOLDS, seed=0)[: args.folds], {}
    for variant, config in configs(cohort, args.width, args.shortened).items():
        logger.info("%s: %s with the %s", cohort, *variant)
        own = dataclasses.replace(study, config=config)
        folds = [Fold.of(own, f"fold{k}", *split) for k, split in enumerate(splits, 1)]
        fit(folds, workers)
        log_odds[variant] = pooled(folds, [load_tensors(fold.tested)[MODEL] for fold in folds])
    for name, values in baseline_log_odds(study, splits).items():
        log_odds[name[0].upper() + name[1:], ""] = values.numpy()
    return markdown({name: expit(values) for name, values in log_odds.items()}, study)


def markdown(probabilities: dict[tuple[str, str], np.ndarray], study: Study) -> str:
    lines = [["Networks", "Classifier", "AUC", "Balanced accuracy", "AUC less the default's"]]
    lines.append(["---"] * len(lines[0]))
    for variant, own in probabilities.items():
        metrics = metrics_table(own, study.sample).set_index("metric").to_dict("index")
        gap = auc_difference(own, probabilities[DEFAULT], study.sample)
        figures = [interval(metrics[name]) for name in ("auc", "balanced_accuracy")]
        lines.append(
            [*variant, *figures, "{} ({} to {})".format(*(number(each, "+.2f") for each in gap))]
        )
    people = "{controls} and {patients} held-out people".format(**metrics["auc"])
    return f"{people}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


if __name__ == "__main__":
    args = arguments(
        __doc__,
        cohorts={"choices": list(COHORTS), "nargs": "+", "default": list(COHORTS)},
        width={"type": int, "default": 8},
        folds={
            "type": int,
            "choices": range(1, FOLDS + 1),
            "default": 1,
            "help": "thirds held out",
        },
        nprocs={"type": int, "default": available_cores()},
        device={"default": "auto"},
        shortened={"action": "store_true"},
    )
    workers = Workers.sharing_cores(args.nprocs, args.device)
    # Networks this small gain nothing from a second thread.
    workers = dataclasses.replace(workers, threads=1)
    for cohort in args.cohorts:
        report = compare(cohort, args, workers)
        Path(args.work, f"paper-ensemble-{cohort}.md").write_text(report)
        print(cohort, report, sep=": ")
