"""The tasks that train and test one sMRI-PatchNet. Cells are chosen on the training side alone.

Each inner fold has an explainer, which explains patients whom it never saw, and a network, whose
scores for those people set the calibration.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

from braingrade.cohort.calibration import fit_calibration
from braingrade.cohort.splits import stratified_folds
from braingrade.compute import choose_device
from braingrade.features.coarse import CoarseInput
from braingrade.models import Tensors
from braingrade.patchnet.cells import Cells
from braingrade.patchnet.fold_fitting import FoldFit, TrainingViews
from braingrade.patchnet.model import PatchNetModel
from braingrade.patchnet.selection import covered_cells, t_statistics, top_cells
from braingrade.patchnet.settings import PatchNetSettings
from braingrade.segmentation.labels import CLASS_COUNT, to_classes
from braingrade.tasks import Task
from braingrade.training.study import PREPARED, Cached, Side, model_log_odds
from braingrade.weights import load_tensors

EXPLAINER = "ResNet explainer"
SCANS_FOR_CONTENTS = 30


def plan(side: Side) -> list[Task]:
    settings: PatchNetSettings = side.settings
    covered_cells(Cells(settings.patch_size), side.study.coverage(), settings.patch_count)
    views, inner = TrainingViews(side), inner_fits(side)
    tasks = [side.task(views.path, views.fit, [PREPARED], 0.02 * len(side.rows))]

    def names() -> list[str]:
        return [task.name for task in tasks]

    if settings.selection == "shapley":
        cost = 0.3 * settings.explained_patients * settings.refined_cells / len(inner)
        tasks += [side.task(f.explainer_path, f.fit_explainer, names(), cost) for f in inner]
    tasks.append(side.task(_cells_path(side), partial(_choose_cells, side), names(), 1))
    fits = {fit.name: fit for fit in inner + _final_fits(side)}.values()
    tasks += [
        side.task(fit.network_path, partial(fit.fit_network, _cells_path(side)), names(), 3)
        for fit in fits
    ]
    tasks.append(side.task(side.weights, partial(_assemble, side), names(), 1))
    if len(side.held_out):
        tasks.append(
            side.task(side.tested, partial(_test, side), names(), 0.1 * len(side.held_out))
        )
    return tasks


def inner_fits(side: Side) -> list[FoldFit]:
    folds = stratified_folds(side.sample, side.settings.inner_folds, side.seed("inner"))
    return [FoldFit(side, f"inner{k}", *split) for k, split in enumerate(folds)]


def _final_fits(side: Side) -> list[FoldFit]:
    everyone = np.arange(len(side.rows))
    return (
        inner_fits(side)
        if side.settings.ensemble
        else [FoldFit(side, "all", everyone, everyone[:0])]
    )


def _cells_path(side: Side) -> Path:
    return side.path("cells", side.recipe)


def _choose_cells(side: Side) -> Tensors:
    settings: PatchNetSettings = side.settings
    cells = Cells(settings.patch_size)
    if settings.selection == "shapley":
        explained = [load_tensors(fit.explainer_path)["values"] for fit in inner_fits(side)]
        importance = torch.cat(explained).mean(0)
    else:
        importance = t_statistics(_cell_features(side, cells), side.sample.is_patient)
    candidates = covered_cells(cells, side.study.coverage(), settings.patch_count)
    return {
        "chosen": top_cells(importance, candidates, settings.patch_count),
        "importance": importance.float(),
        "contents": _contents(side, cells),
    }


def _cell_features(side: Side, cells: Cells) -> Iterator[torch.Tensor]:
    """Each cell's total intensity, or its total of each tissue."""
    for scan in side.study.inputs(side.rows, "coarse", CoarseInput):
        if side.settings.input == "intensity":
            yield cells.totals(scan.image, 2)[None]
        else:
            yield torch.stack([cells.totals(tissue, 4) for tissue in scan.maps[1:]])


def _contents(side: Side, cells: Cells) -> torch.Tensor:
    scans = side.study.inputs(side.rows[:SCANS_FOR_CONTENTS], "coarse", CoarseInput)
    first = cells.numbers(2) * CLASS_COUNT
    counts = torch.zeros((cells.count + 1) * CLASS_COUNT)
    for scan in scans:
        counts += torch.bincount((first + to_classes(scan.labels)).flatten(), None, len(counts))
    return counts.view(-1, CLASS_COUNT)[:-1, 1:] * 2**3 / len(scans)


def _calibration(side: Side, paths: list[Path]) -> tuple[float, float]:
    scores = np.zeros(len(side.rows))
    for fit, path in zip(inner_fits(side), paths, strict=True):
        scores[fit.left_out] = load_tensors(path)["scores"].numpy()
    return fit_calibration(scores, side.sample)


def _assemble(side: Side) -> Tensors:
    model = PatchNetModel(side.settings, side.study.coverage())
    model.viewer = TrainingViews(side).viewer()
    model.load_state_dict(load_tensors(_cells_path(side)), strict=False)
    for member, fit in zip(model.members, _final_fits(side), strict=True):
        member.load_state_dict(load_tensors(fit.network_path), strict=False)
    paths = [fit.network_path for fit in inner_fits(side)]
    model.calibration.copy_(torch.tensor(_calibration(side, paths)))
    return dict(model.state_dict())


def _test(side: Side) -> Tensors:
    log_odds = model_log_odds(side.assess_held_out())
    if side.settings.selection != "shapley":
        return log_odds
    viewer, fits = TrainingViews(side).viewer(), inner_fits(side)
    explainers, device = [fit.explainer() for fit in fits], choose_device(side.study.device)
    inputs: Cached[Tensors] = side.study.inputs(side.held_out, side.settings.input_kind, dict)
    views = (viewer(prepared).to(device) for prepared in inputs)
    scores = torch.tensor([[explainer(view) for explainer in explainers] for view in views]).mean(1)
    slope, intercept = _calibration(side, [fit.explainer_path for fit in fits])
    return log_odds | {EXPLAINER: slope * scores + intercept}
