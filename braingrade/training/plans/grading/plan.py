"""The tasks that train and test one Deep Grading model.

Inner folds give every training person grades from networks that never saw them. The classifier
and its calibration are fitted on those.
"""

import dataclasses
from functools import partial

import numpy as np
import torch

from braingrade.cohort.splits import stratified_folds
from braingrade.methods.grading.graph_classifier.classifier import MEMBERS, Classifier
from braingrade.methods.grading.graph_classifier.classifier_training import fit_classifier
from braingrade.methods.grading.graph_classifier.graph import Measures
from braingrade.methods.grading.model import GradingModel, classifier_settings
from braingrade.methods.grading.settings import GradingSettings
from braingrade.methods.inputs.coarse import CoarseInput
from braingrade.methods.inputs.coverage import MIN_STRUCTURE_COVERAGE
from braingrade.methods.protocol import Tensors
from braingrade.runtime.devices import CPU
from braingrade.runtime.tasks import Task
from braingrade.runtime.weights import load_tensors, save_tensors
from braingrade.segmentation.labels import LABELS, OTHER_INTRACRANIAL
from braingrade.segmentation.shipped import BUNDLED_SEGMENTER
from braingrade.segmentation.stored import load_segmenter
from braingrade.training.checks import MIN_PER_CLASS
from braingrade.training.folds import Fold, model_log_odds
from braingrade.training.plans.grading.ensemble_fit import EnsembleFit
from braingrade.training.plans.grading.variants import comparison_path, variants
from braingrade.training.study import with_copies

GRADES_ALONE = "grades alone"


def fold_tasks(fold: Fold) -> list[Task]:
    tasks = fold.copying()
    for fit in _inner_fits(fold):
        tasks += fit.tasks()
    if not fold.settings.shares_body:
        tasks += _final_fits(fold)[0].tasks()
    tasks.append(
        fold.task(fold.weights, partial(_assemble, fold), [task.name for task in tasks], 3)
    )
    if len(fold.held_out):
        test = fold.task(
            fold.tested, partial(_test, fold), [tasks[-1].name], 0.2 * len(fold.held_out)
        )
        tasks.append(test)
        for variant in variants(fold.study.config):
            compare = partial(_compare, fold, variant)
            tasks.append(fold.task(comparison_path(fold, variant), compare, [test.name], 30))
    return tasks


def _inner_fits(fold: Fold) -> list[EnsembleFit]:
    splits = stratified_folds(fold.sample, fold.settings.inner_folds, fold.seed("inner"))
    return [
        EnsembleFit(fold, f"inner{k}", fold.rows[a], fold.rows[b])
        for k, (a, b) in enumerate(splits)
    ]


def _final_fits(fold: Fold) -> list[EnsembleFit]:
    """The final ensembles: the inner folds' if shared, else one trained on all training scans."""
    if fold.settings.shares_body:
        return _inner_fits(fold)
    return [EnsembleFit(fold, "everyone", fold.rows, fold.rows[:0])]


def _out_of_fold(fold: Fold) -> list[Measures]:
    """Out-of-fold measures in the order of ``fold.rows``: of the scans, then of each copy."""
    fits, copies = _inner_fits(fold), fold.settings.scanner_copies
    joined = Measures.join([Measures(**load_tensors(fit.graded)) for fit in fits])
    rows = np.concatenate([with_copies(fit.left_out, copies) for fit in fits])
    return [joined[each] for each in np.argsort(rows, kind="stable").reshape(-1, 1 + copies).T]


def covered_structures(measures: Measures, settings: GradingSettings) -> torch.Tensor:
    """A mask of the covered structures."""
    typical = load_segmenter(BUNDLED_SEGMENTER, CPU).typical_mm3
    nodes = measures.volumes.median(0).values >= MIN_STRUCTURE_COVERAGE * typical
    if settings.volume_reference == "template":  # skull stripping changes what is left there
        nodes[LABELS.index(OTHER_INTRACRANIAL)] = False
    return nodes


def _fit(
    fold: Fold, settings: GradingSettings, repeat: int = 0, members: int = MEMBERS
) -> Classifier | None:
    """Fit a classifier. None if it needs age and too few people have one."""
    versions = _out_of_fold(fold)
    usable = ~np.isnan(fold.sample.age) | ("age" not in settings.features)
    if min(fold.sample[usable].people_per_class()) < MIN_PER_CLASS:
        return None
    seed = fold.seed("classifier", repeat)
    nodes, versions = covered_structures(versions[0], settings), [each[usable] for each in versions]
    return fit_classifier(settings, nodes, versions, fold.sample[usable], seed, members)


def _assemble(fold: Fold) -> Tensors:
    fitted = {name: _fit(fold, each) for name, each in classifier_settings(fold.settings).items()}
    classifiers = {
        name: classifier for name, classifier in fitted.items() if classifier is not None
    }
    ensembles = [fit.load() for fit in _final_fits(fold)]
    nodes = covered_structures(_out_of_fold(fold)[0], fold.settings)
    return GradingModel(ensembles, classifiers, nodes).weights()


def _test(fold: Fold) -> Tensors:
    assessments = fold.assess_held_out()
    scans = fold.study.inputs(fold.held_out, "coarse", CoarseInput)
    measures = Measures(
        torch.stack(
            [item.structure_grades for item in assessments if item.structure_grades is not None]
        ),
        torch.stack([scan.volumes.clone() for scan in scans]),
        torch.from_numpy(fold.study.sample.age[fold.held_out]).float(),
    )
    save_tensors(fold.path("measures", fold.settings), vars(measures))
    alone = _fit(fold, dataclasses.replace(fold.settings, features=("grade",)))
    assert alone is not None
    return model_log_odds(assessments) | {GRADES_ALONE: alone(measures)}


def held_out_measures(fold: Fold) -> Measures:
    return Measures(**load_tensors(fold.path("measures", fold.settings)))


def _compare(fold: Fold, variant: GradingSettings) -> Tensors:
    """Held-out scores ``(repeats, scans)``. Each repeat has its own seed and validation split."""
    measures = held_out_measures(fold)
    fits = (_fit(fold, variant, r, members=1) for r in range(fold.study.config.evaluation.repeats))
    unknown = torch.full_like(measures.ages, torch.nan)
    return {"scores": torch.stack([unknown if fit is None else fit(measures) for fit in fits])}
