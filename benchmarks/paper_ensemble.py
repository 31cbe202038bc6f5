"""The paper's comparison on the same held-out people: its ensemble, one U-Net, and our default.

The networks are trained on half of the people. The classifiers are cross-validated in the other
half, which needs one ensemble where the train level needs three for each fold.

It needs a GPU, or else `--width 8` and hours. After a kill it loses only the networks in flight.
"""

import argparse
import dataclasses
import logging
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import expit
from sklearn.decomposition import PCA

import braingrade
from benchmarks.training_checks import old_and_young
from braingrade.cohort.metrics import auc_difference, metrics_table
from braingrade.cohort.sample import Sample
from braingrade.cohort.splits import stratified_folds
from braingrade.methods.grading.graph_classifier.classifier_training import fit_classifier
from braingrade.methods.grading.graph_classifier.graph import Measures
from braingrade.methods.grading.settings import GradingSettings
from braingrade.reports.numbers import interval, number
from braingrade.runtime.tasks import Task, Workers, available_cores, run_tasks
from braingrade.runtime.weights import load_tensors
from braingrade.segmentation.labels import LABELS, NAMES
from braingrade.training.enrolment import enrol
from braingrade.training.folds import Fold
from braingrade.training.plans.grading.ensemble_fit import EnsembleFit
from braingrade.training.plans.grading.plan import covered_structures, fold_tasks, held_out_measures
from braingrade.training.runners import LocalRunner
from braingrade.training.study import Study
from recipes import oasis1
from recipes.arguments import arguments

COHORTS = {"ixi": old_and_young, "oasis1-slabs": oasis1.cohort}
CLASSIFIER_FOLDS = 5
DEFAULT = "Our default", "readout"
# One epoch of a few locations at the least width: it shows only that everything runs.
SHORTENED = {"locations_per_axis": 3, "epochs": 1, "classifier_epochs": 1, "scanner_copies": 0}
SHORTENED_PEOPLE = 16  # of each class
logger = logging.getLogger(__name__)


def configs(cohort: str, width: int, shortened: bool) -> dict[str, braingrade.TrainingConfig]:
    """The two fusions share their U-Nets."""
    paper = {"preset": "paper", "width": 2 if shortened else width}
    networks = {
        DEFAULT[0]: {"mirror": True},
        "Ensemble, weighted": paper,
        "Ensemble, unweighted": paper | {"fusion": "unweighted"},
        "One U-Net for all": paper | {"networks": "individual", "fusion": "unweighted"},
    }
    # Every row's classifier reads the same. Age would give away which people are the old ones.
    features = ["grade"] if cohort == "ixi" else ["grade", "age"]
    common = {"features": features, "volume_reference": "template"}
    common |= SHORTENED if shortened else {}
    return {name: braingrade.load_config(**own | common) for name, own in networks.items()}


def enrolled(cohort: str, args: argparse.Namespace, workers: Workers) -> Study:
    scans, out = COHORTS[cohort](args.data), args.work / cohort
    if args.shortened:
        by_class = ([s for s in scans if s.is_patient == wanted] for wanted in (False, True))
        scans = [item for own in by_class for item in own[:SHORTENED_PEOPLE]]
    options = braingrade.Options(models=(), device=args.device, replace=True).resolve()
    LocalRunner(workers).process([item.scan for item in scans], out, options)
    return enrol(scans, out, args.work / "fits", braingrade.TrainingConfig(), options.device)


def halved(study: Study, config: braingrade.TrainingConfig) -> Fold:
    rows, held_out = stratified_folds(study.sample, 2, seed=0)[0]
    return Fold.of(dataclasses.replace(study, config=config), "half", rows, held_out)


def _whole_fit(fold: Fold) -> EnsembleFit:
    return EnsembleFit(fold, "everyone", fold.rows, fold.held_out)


def training(folds: Sequence[Fold]) -> list[Task]:
    """All folds' tasks together, since the single U-Net would leave the other workers idle."""
    study = folds[0].study
    tasks = study.preparation() + study.copying(max(f.settings.scanner_copies for f in folds))
    for fold in reversed(folds):
        if fold.settings.shares_body:
            tasks += fold_tasks(fold)
        elif not _whole_fit(fold).graded.exists():
            tasks += _whole_fit(fold).tasks()
    return list({task.name: task for task in tasks}.values())


def graded(fold: Fold) -> Measures:
    """The held-out people's measures, from networks trained on the others."""
    if fold.settings.shares_body:
        return held_out_measures(fold)
    return Measures(**load_tensors(_whole_fit(fold).graded))


def run(tasks: Sequence[Task], workers: Workers) -> None:
    left, start = sum(task.cost > 0 for task in tasks), time.monotonic()
    for task, _ in run_tasks(tasks, workers):
        if task.cost > 0:
            left -= 1
            logger.info("%s after %.0f s; %d left", task.name, time.monotonic() - start, left)


def cross_validated(measures: Measures, sample: Sample, settings: GradingSettings) -> np.ndarray:
    """Each person's probability, from a classifier fitted on the other held-out people."""
    log_odds = np.zeros(len(sample))
    for fit, tested in stratified_folds(sample, CLASSIFIER_FOLDS, seed=0):
        nodes = covered_structures(measures[fit], settings)
        classifier = fit_classifier(settings, nodes, [measures[fit]], sample[fit], seed=0)
        log_odds[tested] = classifier(measures[tested]).numpy()
    return expit(log_odds)


def compare(cohort: str, args: argparse.Namespace, workers: Workers) -> str:
    study = enrolled(cohort, args, workers)
    variants = configs(cohort, args.width, args.shortened)
    folds = {name: halved(study, config) for name, config in variants.items()}
    run(training([*folds.values()]), workers)
    sample, probabilities, maps = study.sample[folds[DEFAULT[0]].held_out], {}, []
    for name, fold in folds.items():
        measures = graded(fold)
        maps.append([name, *map_summary(measures, sample, fold.settings)])
        for classifier in ("readout", "gcn"):
            settings = dataclasses.replace(fold.settings, classifier=classifier)
            probabilities[name, classifier] = cross_validated(measures, sample, settings)
    people = "{} controls and {} patients held out".format(*sample.people_per_class())
    headings = ["Networks", "AUC of the mean grade", "First component", "Largest differences"]
    tables = accuracy(probabilities, sample), [headings, *maps]
    return "\n\n".join([people, *map(markdown, tables)]) + "\n"


def map_summary(measures: Measures, sample: Sample, settings: GradingSettings) -> list[str]:
    """What the grades say with no classifier, how alike they are, and where the classes differ."""
    nodes = covered_structures(measures, settings).numpy()
    grades = measures.grades.nan_to_num().numpy()[:, nodes]
    auc = metrics_table(expit(grades.mean(1)), sample).set_index("metric").loc["auc"]
    gap = grades[sample.is_patient].mean(0) - grades[~sample.is_patient].mean(0)
    largest = np.array(LABELS)[nodes][np.argsort(-gap)[:3]]
    share = PCA(1).fit(grades).explained_variance_ratio_[0]
    return [interval(auc.to_dict()), f"{share:.0%}", ", ".join(NAMES[label] for label in largest)]


def accuracy(probabilities: dict[tuple[str, str], np.ndarray], sample: Sample) -> list[list[str]]:
    lines = [["Networks", "Classifier", "AUC", "Balanced accuracy", "AUC less the default's"]]
    for variant, own in probabilities.items():
        metrics = metrics_table(own, sample).set_index("metric").to_dict("index")
        gap = auc_difference(own, probabilities[DEFAULT], sample)
        figures = [interval(metrics[name]) for name in ("auc", "balanced_accuracy")]
        lines.append(
            [*variant, *figures, "{} ({} to {})".format(*(number(each, "+.2f") for each in gap))]
        )
    return lines


def markdown(lines: list[list[str]]) -> str:
    ruled = [lines[0], ["---"] * len(lines[0]), *lines[1:]]
    return "\n".join(f"| {' | '.join(line)} |" for line in ruled)


if __name__ == "__main__":
    args = arguments(
        __doc__,
        cohorts={"choices": list(COHORTS), "nargs": "+", "default": list(COHORTS)},
        width={"type": int, "default": 24},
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
