"""The tasks that train and test one sMRI-PatchNet.

Each inner fold goes through the whole method: evidence, explainer, cells and network. Its scores
for the people whom it left out set the calibration. The model is then fitted on everyone, with
the cells that all the explainers choose together.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from braingrade.cohort.calibration import fit_calibration
from braingrade.cohort.splits import stratified_folds
from braingrade.methods.patchnet.model import PatchNetModel
from braingrade.methods.patchnet.patch_selection.cells import Cells
from braingrade.methods.patchnet.patch_selection.ranking import covered_cells
from braingrade.methods.patchnet.settings import PatchNetSettings
from braingrade.methods.protocol import Tensors
from braingrade.runtime.tasks import Task
from braingrade.runtime.weights import load_tensors
from braingrade.training.folds import Fold, model_log_odds
from braingrade.training.plans.patchnet.cell_choice import cell_contents, choose_cells
from braingrade.training.plans.patchnet.inner_fit import InnerFit
from braingrade.training.study import COPIED, PREPARED

EXPLAINER = "ResNet explainer"


def fold_tasks(fold: Fold) -> list[Task]:
    settings: PatchNetSettings = fold.settings
    covered_cells(Cells(settings.patch_size), fold.study.coverage(), settings.patch_count)
    inner, final = inner_fits(fold), _final_fit(fold)
    tasks: list[Task] = []
    for fit in inner:
        ranking = _ranking_tasks(fit)
        tasks += ranking + _network_tasks(fit, [fit], 1, ranking)
    tasks.append(_views_task(final))
    tasks += _network_tasks(final, inner, settings.members, tasks)
    tasks.append(fold.task(fold.weights, partial(_assemble, fold), _names(tasks), 1))
    if len(fold.held_out):
        cost = 0.1 * len(fold.held_out)
        tasks.append(fold.task(fold.tested, partial(_test, fold), _names(tasks[-1:]), cost))
    return fold.copying() + tasks


def inner_fits(fold: Fold) -> list[InnerFit]:
    splits = stratified_folds(fold.sample, fold.settings.inner_folds, fold.seed("inner"))
    return [
        InnerFit(fold, f"inner{k}", fold.rows[a], fold.rows[b]) for k, (a, b) in enumerate(splits)
    ]


def _final_fit(fold: Fold) -> InnerFit:
    return InnerFit(fold, "everyone", fold.rows, fold.rows[:0])


def _names(tasks: Sequence[Task]) -> list[str]:
    return [task.name for task in tasks]


def _views_task(fit: InnerFit) -> Task:
    return fit.fold.task(fit.views.path, fit.views.fit, [PREPARED, COPIED], 0.02 * len(fit.rows))


def _ranking_tasks(fit: InnerFit) -> list[Task]:
    settings, views = fit.fold.settings, _views_task(fit)
    if settings.selection != "shapley":
        return [views]
    cost = 0.3 * settings.explained_patients * settings.refined_cells / settings.inner_folds
    return [views, fit.fold.task(fit.explainer_path, fit.fit_explainer, [views.name], cost)]


def _network_tasks(
    fit: InnerFit, explained_by: Sequence[InnerFit], members: int, after: Sequence[Task]
) -> list[Task]:
    fold, explainers = fit.fold, [each.explainer_path for each in explained_by]
    choose = partial(choose_cells, fold, fit.rows, explainers)
    cells = fold.task(fit.cells_path, choose, _names(after), 1)
    return [cells] + [
        fold.task(fit.network_path(member), partial(fit.fit_network, member), [cells.name], 3)
        for member in range(members)
    ]


def _calibration(fold: Fold, paths: list[Path]) -> tuple[float, float]:
    scores = np.zeros(len(fold.study.sample))
    for fit, path in zip(inner_fits(fold), paths, strict=True):
        scores[fit.left_out] = load_tensors(path)["scores"].numpy()
    return fit_calibration(scores[fold.rows], fold.sample)


def _assemble(fold: Fold) -> Tensors:
    model, final = PatchNetModel(fold.settings, fold.study.coverage()), _final_fit(fold)
    model.viewer = final.views.viewer()
    cells = load_tensors(final.cells_path) | {"contents": cell_contents(fold)}
    model.load_state_dict(cells, strict=False)
    for number, member in enumerate(model.members):
        member.load_state_dict(load_tensors(final.network_path(number)), strict=False)
    paths = [fit.network_path() for fit in inner_fits(fold)]
    model.calibration.copy_(torch.tensor(_calibration(fold, paths)))
    return dict(model.state_dict())


def _test(fold: Fold) -> Tensors:
    log_odds = model_log_odds(fold.assess_held_out())
    if fold.settings.selection != "shapley":
        return log_odds
    fits = inner_fits(fold)
    scores = [list(map(fit.explainer(), fit.views.of_others(fold.held_out))) for fit in fits]
    slope, intercept = _calibration(fold, [fit.explainer_path for fit in fits])
    return log_odds | {EXPLAINER: slope * torch.tensor(scores).mean(0) + intercept}
