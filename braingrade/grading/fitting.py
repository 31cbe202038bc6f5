"""The tasks that train and test one Deep Grading model.

Inner folds give every training person grades from networks that never saw them. The classifier
and its calibration are fitted on those.
"""

import dataclasses
from functools import partial

import numpy as np
import torch

from braingrade.bundles import BUNDLED_SEGMENTER
from braingrade.cohort.splits import stratified_folds
from braingrade.compute import CPU
from braingrade.coverage import MIN_STRUCTURE_COVERAGE
from braingrade.features.coarse import CoarseInput
from braingrade.grading.classifier import MEMBERS, Classifier
from braingrade.grading.classifier_training import fit_classifier
from braingrade.grading.comparison import comparison_path, variants
from braingrade.grading.ensemble_fitting import EnsembleFit
from braingrade.grading.graph import Measures
from braingrade.grading.model import GradingModel, classifier_settings, measure
from braingrade.grading.settings import GradingSettings
from braingrade.models import Tensors
from braingrade.segmentation.stored import load_segmenter
from braingrade.tasks import Task
from braingrade.training.checks import MIN_PER_CLASS
from braingrade.training.study import Side, model_log_odds
from braingrade.weights import load_tensors, save_tensors

GRADES_ALONE = "grades alone"


def plan(side: Side) -> list[Task]:
    tasks: list[Task] = []
    for fit in _inner_fits(side):
        training = fit.tasks()
        after = [task.name for task in training]
        cost = 0.05 * len(fit.left_out) * len(training)
        tasks += [
            *training,
            side.task(fit.path("graded"), partial(_grade_left_out, fit), after, cost),
        ]
    if side.settings.networks != "shared":
        tasks += _final_fits(side)[0].tasks()
    tasks.append(
        side.task(side.weights, partial(_assemble, side), [task.name for task in tasks], 3)
    )
    if len(side.held_out):
        test = side.task(
            side.tested, partial(_test, side), [tasks[-1].name], 0.2 * len(side.held_out)
        )
        tasks.append(test)
        for variant in variants(side.study.config):
            compare = partial(_compare, side, variant)
            tasks.append(side.task(comparison_path(side, variant), compare, [test.name], 30))
    return tasks


def _inner_fits(side: Side) -> list[EnsembleFit]:
    folds = stratified_folds(side.sample, side.settings.inner_folds, side.seed("inner"))
    return [
        EnsembleFit(side, f"inner{k}", side.rows[a], side.rows[b]) for k, (a, b) in enumerate(folds)
    ]


def _final_fits(side: Side) -> list[EnsembleFit]:
    """Small ensembles are averaged over the inner folds; the paper's is trained on everyone."""
    if side.settings.networks == "shared":
        return _inner_fits(side)
    return [EnsembleFit(side, "everyone", side.rows, side.rows[:0])]


def _grade_left_out(fit: EnsembleFit) -> Tensors:
    ensemble = fit.load()
    pairs = zip(fit.inputs(fit.left_out), fit.side.study.sample.age[fit.left_out], strict=True)
    return vars(Measures.join([measure(ensemble.grade(scan), scan, age) for scan, age in pairs]))


def _out_of_fold(side: Side) -> tuple[Measures, torch.Tensor]:
    """The training people's measures, in the side's order, and the structures that they cover."""
    fits = _inner_fits(side)
    joined = Measures.join([Measures(**load_tensors(fit.path("graded"))) for fit in fits])
    measures = joined[np.argsort(np.concatenate([fit.left_out for fit in fits]))]
    typical = load_segmenter(BUNDLED_SEGMENTER, CPU).typical_mm3
    return measures, measures.volumes.median(0).values >= MIN_STRUCTURE_COVERAGE * typical


def _fit(
    side: Side, settings: GradingSettings, repeat: int = 0, members: int = MEMBERS
) -> Classifier | None:
    """None if too few people have the age that the classifier needs."""
    measures, nodes = _out_of_fold(side)
    usable = ~np.isnan(side.sample.age) | ("age" not in settings.features)
    if min(side.sample[usable].people_per_class()) < MIN_PER_CLASS:
        return None
    seed = side.seed("classifier", repeat)
    return fit_classifier(settings, nodes, measures[usable], side.sample[usable], seed, members)


def _assemble(side: Side) -> Tensors:
    fitted = {name: _fit(side, each) for name, each in classifier_settings(side.settings).items()}
    classifiers = {
        name: classifier for name, classifier in fitted.items() if classifier is not None
    }
    ensembles = [fit.load() for fit in _final_fits(side)]
    return GradingModel(ensembles, classifiers, _out_of_fold(side)[1]).weights()


def _test(side: Side) -> Tensors:
    assessments = side.assess_held_out()
    scans = side.study.inputs(side.held_out, "coarse", CoarseInput)
    measures = Measures(
        torch.stack(
            [item.structure_grades for item in assessments if item.structure_grades is not None]
        ),
        torch.stack([scan.volumes.clone() for scan in scans]),
        torch.from_numpy(side.study.sample.age[side.held_out]).float(),
    )
    save_tensors(side.path("measures", side.settings), vars(measures))
    alone = _fit(side, dataclasses.replace(side.settings, features=("grade",)))
    assert alone is not None
    return model_log_odds(assessments) | {GRADES_ALONE: alone(measures)}


def held_out_measures(side: Side) -> Measures:
    return Measures(**load_tensors(side.path("measures", side.settings)))


def _compare(side: Side, variant: GradingSettings) -> Tensors:
    """Held-out scores ``(repeats, scans)``; each repeat has its own start and validation split."""
    measures = held_out_measures(side)
    fits = (_fit(side, variant, r, members=1) for r in range(side.study.config.evaluation.repeats))
    unknown = torch.full_like(measures.ages, torch.nan)
    return {"scores": torch.stack([unknown if fit is None else fit(measures) for fit in fits])}
