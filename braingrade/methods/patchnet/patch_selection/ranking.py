"""Choose cells by importance. Also the t-test, the paper's baseline for Shapley values."""

from collections.abc import Iterable

import numpy as np
import torch
from scipy.stats import ttest_ind

from braingrade.cohort.sample import Sample
from braingrade.cohort.splits import people_by_class
from braingrade.methods.patchnet.patch_selection.cells import Cells
from braingrade.runtime.errors import SettingsError


def covered_cells(cells: Cells, coverage: torch.Tensor, needed: int) -> torch.Tensor:
    """The cells that hold a covered voxel, the fullest first."""
    voxels = cells.totals(coverage)
    if (count := int(voxels.count_nonzero())) < needed:
        raise SettingsError(
            f"patch_count is {needed}, but only {count} cells of {cells.size} mm hold any of the "
            "covered brain. Ask for fewer or smaller patches."
        )
    return voxels.argsort(descending=True, stable=True)[:count]


def top_cells(importance: torch.Tensor, candidates: torch.Tensor, count: int) -> torch.Tensor:
    return candidates[importance[candidates].argsort(descending=True, stable=True)[:count]]


def t_statistics(features: Iterable[torch.Tensor], sample: Sample) -> torch.Tensor:
    """Each cell's largest absolute t between people, from each scan's ``(kinds, cells)``."""
    values = torch.stack(list(features)).numpy()
    varies = values.std(0) > 1e-6
    controls, patients = (
        np.stack([values[rows].mean(0)[varies] for rows in people])
        for people in people_by_class(sample)
    )
    t = np.zeros(varies.shape)
    t[varies] = ttest_ind(patients, controls).statistic
    return torch.from_numpy(np.abs(t).max(0))
