"""Choose the cells that a network reads."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from braingrade.cohort.sample import Rows
from braingrade.methods.inputs.coarse import CoarseInput
from braingrade.methods.patchnet.patch_selection.cells import Cells
from braingrade.methods.patchnet.patch_selection.ranking import (
    covered_cells,
    t_statistics,
    top_cells,
)
from braingrade.methods.patchnet.settings import PatchNetSettings
from braingrade.methods.protocol import Tensors
from braingrade.runtime.weights import load_tensors
from braingrade.segmentation.labels import CLASS_COUNT, to_classes
from braingrade.training.folds import Fold

SCANS_FOR_CONTENTS = 30


def choose_cells(fold: Fold, rows: Rows, explainers: Sequence[Path]) -> Tensors:
    """By the Shapley values that these explainers found, or by a t-test of these scans."""
    settings: PatchNetSettings = fold.settings
    cells = Cells(settings.patch_size)
    if settings.selection == "shapley":
        importance = torch.cat([load_tensors(path)["values"] for path in explainers]).mean(0)
    else:
        importance = t_statistics(_cell_features(fold, rows, cells), fold.study.sample[rows])
    candidates = covered_cells(cells, fold.study.coverage(), settings.patch_count)
    chosen = top_cells(importance, candidates, settings.patch_count)
    return {"chosen": chosen, "importance": importance.float()}


def _cell_features(fold: Fold, rows: Rows, cells: Cells) -> Iterator[torch.Tensor]:
    """Each cell's total intensity, or its total of each tissue."""
    for scan in fold.study.inputs(rows, "coarse", CoarseInput):
        if fold.settings.input == "intensity":
            yield cells.totals(scan.image, 2)[None]
        else:
            yield torch.stack([cells.totals(tissue, 4) for tissue in scan.maps[1:]])


def cell_contents(fold: Fold) -> torch.Tensor:
    """Each structure's mean volume in each cell."""
    cells = Cells(fold.settings.patch_size)
    scans = fold.study.inputs(fold.rows[:SCANS_FOR_CONTENTS], "coarse", CoarseInput)
    first = cells.numbers(2) * CLASS_COUNT
    counts = torch.zeros((cells.count + 1) * CLASS_COUNT)
    for scan in scans:
        counts += torch.bincount((first + to_classes(scan.labels)).flatten(), None, len(counts))
    return counts.view(-1, CLASS_COUNT)[:-1, 1:] * 2**3 / len(scans)
