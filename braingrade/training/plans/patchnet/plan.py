"""The tasks that train and test one sMRI-PatchNet. Cells are chosen from training scans only.

Each inner fold has an explainer, which explains the patients left out of that fold, and a network,
whose scores for the left-out people set the calibration.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

from braingrade.cohort.calibration import fit_calibration
from braingrade.cohort.splits import stratified_folds
from braingrade.methods.inputs.coarse import CoarseInput
from braingrade.methods.patchnet.model import PatchNetModel
from braingrade.methods.patchnet.patch_selection.cells import Cells
from braingrade.methods.patchnet.patch_selection.ranking import (
    covered_cells,
    t_statistics,
    top_cells,
)
from braingrade.methods.patchnet.settings import PatchNetSettings
from braingrade.methods.protocol import Tensors
from braingrade.runtime.devices import choose_device
from braingrade.runtime.tasks import Task
from braingrade.runtime.weights import load_tensors
from braingrade.segmentation.labels import CLASS_COUNT, to_classes
from braingrade.training.folds import Fold, model_log_odds
from braingrade.training.plans.patchnet.inner_fit import InnerFit
from braingrade.training.plans.patchnet.training_views import TrainingViews
from braingrade.training.study import PREPARED, Cached

EXPLAINER = "ResNet explainer"
SCANS_FOR_CONTENTS = 30


def fold_tasks(fold: Fold) -> list[Task]:
    settings: PatchNetSettings = fold.settings
    covered_cells(Cells(settings.patch_size), fold.study.coverage(), settings.patch_count)
    views, inner = TrainingViews(fold), inner_fits(fold)
    tasks = [fold.task(views.path, views.fit, [PREPARED], 0.02 * len(fold.rows))]

    def names() -> list[str]:
        return [task.name for task in tasks]

    if settings.selection == "shapley":
        cost = 0.3 * settings.explained_patients * settings.refined_cells / len(inner)
        tasks += [fold.task(fit.explainer_path, fit.fit_explainer, names(), cost) for fit in inner]
    tasks.append(fold.task(_cells_path(fold), partial(_choose_cells, fold), names(), 1))
    fits = {fit.name: fit for fit in inner + _final_fits(fold)}.values()
    tasks += [
        fold.task(fit.network_path, partial(fit.fit_network, _cells_path(fold)), names(), 3)
        for fit in fits
    ]
    tasks.append(fold.task(fold.weights, partial(_assemble, fold), names(), 1))
    if len(fold.held_out):
        tasks.append(
            fold.task(fold.tested, partial(_test, fold), names(), 0.1 * len(fold.held_out))
        )
    return tasks


def inner_fits(fold: Fold) -> list[InnerFit]:
    splits = stratified_folds(fold.sample, fold.settings.inner_folds, fold.seed("inner"))
    return [InnerFit(fold, f"inner{k}", *split) for k, split in enumerate(splits)]


def _final_fits(fold: Fold) -> list[InnerFit]:
    everyone = np.arange(len(fold.rows))
    return (
        inner_fits(fold)
        if fold.settings.ensemble
        else [InnerFit(fold, "all", everyone, everyone[:0])]
    )


def _cells_path(fold: Fold) -> Path:
    return fold.path("cells", fold.recipe)


def _choose_cells(fold: Fold) -> Tensors:
    settings: PatchNetSettings = fold.settings
    cells = Cells(settings.patch_size)
    if settings.selection == "shapley":
        explained = [load_tensors(fit.explainer_path)["values"] for fit in inner_fits(fold)]
        importance = torch.cat(explained).mean(0)
    else:
        importance = t_statistics(_cell_features(fold, cells), fold.sample.is_patient)
    candidates = covered_cells(cells, fold.study.coverage(), settings.patch_count)
    return {
        "chosen": top_cells(importance, candidates, settings.patch_count),
        "importance": importance.float(),
        "contents": _contents(fold, cells),
    }


def _cell_features(fold: Fold, cells: Cells) -> Iterator[torch.Tensor]:
    """Each cell's total intensity, or its total of each tissue."""
    for scan in fold.study.inputs(fold.rows, "coarse", CoarseInput):
        if fold.settings.input == "intensity":
            yield cells.totals(scan.image, 2)[None]
        else:
            yield torch.stack([cells.totals(tissue, 4) for tissue in scan.maps[1:]])


def _contents(fold: Fold, cells: Cells) -> torch.Tensor:
    scans = fold.study.inputs(fold.rows[:SCANS_FOR_CONTENTS], "coarse", CoarseInput)
    first = cells.numbers(2) * CLASS_COUNT
    counts = torch.zeros((cells.count + 1) * CLASS_COUNT)
    for scan in scans:
        counts += torch.bincount((first + to_classes(scan.labels)).flatten(), None, len(counts))
    return counts.view(-1, CLASS_COUNT)[:-1, 1:] * 2**3 / len(scans)


def _calibration(fold: Fold, paths: list[Path]) -> tuple[float, float]:
    scores = np.zeros(len(fold.rows))
    for fit, path in zip(inner_fits(fold), paths, strict=True):
        scores[fit.left_out] = load_tensors(path)["scores"].numpy()
    return fit_calibration(scores, fold.sample)


def _assemble(fold: Fold) -> Tensors:
    model = PatchNetModel(fold.settings, fold.study.coverage())
    model.viewer = TrainingViews(fold).viewer()
    model.load_state_dict(load_tensors(_cells_path(fold)), strict=False)
    for member, fit in zip(model.members, _final_fits(fold), strict=True):
        member.load_state_dict(load_tensors(fit.network_path), strict=False)
    paths = [fit.network_path for fit in inner_fits(fold)]
    model.calibration.copy_(torch.tensor(_calibration(fold, paths)))
    return dict(model.state_dict())


def _test(fold: Fold) -> Tensors:
    log_odds = model_log_odds(fold.assess_held_out())
    if fold.settings.selection != "shapley":
        return log_odds
    viewer, fits = TrainingViews(fold).viewer(), inner_fits(fold)
    explainers, device = [fit.explainer() for fit in fits], choose_device(fold.study.device)
    inputs: Cached[Tensors] = fold.study.inputs(fold.held_out, fold.settings.input_kind, dict)
    views = (viewer(prepared).to(device) for prepared in inputs)
    scores = torch.tensor([[explainer(view) for explainer in explainers] for view in views]).mean(1)
    slope, intercept = _calibration(fold, [fit.explainer_path for fit in fits])
    return log_odds | {EXPLAINER: slope * scores + intercept}
