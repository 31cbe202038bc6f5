"""Change held-out slabs, and ask the fold's model again: blur, contrast and planted atrophy."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import torch

from benchmarks.planting import PLANTED, shrunken
from braingrade.cohort.calibration import probability
from braingrade.imaging.filters import gaussian
from braingrade.imaging.geometry import Volume, every
from braingrade.imaging.preprocessing import Preprocessed, adopt_registered
from braingrade.imaging.reading import read_image
from braingrade.methods.inputs.coarse import coarse_input
from braingrade.methods.protocol import Model, Tensors
from braingrade.runtime.devices import CPU
from braingrade.segmentation.labels import LABELS, NAMES, structure_means
from braingrade.segmentation.segmenter import segment
from braingrade.segmentation.shipped import BUNDLED_SEGMENTER
from braingrade.segmentation.stored import load_segmenter
from braingrade.training.study import Study

LOSS, FAR_MM = 0.15, 30
Change = Callable[[Volume, torch.Tensor], torch.Tensor]  # from a slab and its coverage


def _blurred(slab: Volume, seen: torch.Tensor) -> torch.Tensor:
    """As if the slab had been cut from a blurred head, so that its faces do not go dark."""
    sigmas = list(1 / slab.grid.spacing)
    return gaussian(slab.data * seen, sigmas) / gaussian(seen, sigmas).clamp(min=0.1) * seen


CHANGES: dict[str, Change] = {
    "blur of 1 mm": _blurred,
    "gamma 0.8": lambda slab, seen: slab.data.clamp(min=0) ** 0.8,
}


def probability_changes(
    study: Study, models: dict[str, dict[int, Model]], rows: Sequence[int]
) -> pd.DataFrame:
    """``models`` gives, for each method, the model that held out each row."""
    found, coverage = [], study.coverage()
    for row in rows:
        scan = study.scans[row].scan
        slab, seen = (read_image(path).volume for path in (scan.path, scan.coverage_path))
        seen = seen.with_data((seen.data > 0).float())
        before = study.inputs(np.array([row]), "coarse", dict)[0]
        for name, change in CHANGES.items():
            changed = adopt_registered(slab.with_data(change(slab, seen.data)), seen)[0]
            after = vars(coarse_input(changed.image, _labels(changed), coverage))
            for method, by_row in models.items():
                a, b = (_probability(by_row[row], each, scan.age) for each in (before, after))
                found.append((method, name, b - a, abs(b - a), a > 0.5, a > 0.5 >= b))
    columns = ["method", "change", "shift", "size", "found", "lost"]
    totals = {"shift": ["count", "mean", "sem"], "size": "mean", "found": "sum", "lost": "sum"}
    return pd.DataFrame(found, columns=columns).groupby(columns[:2]).agg(totals).round(3)


def planted_rises(
    scan: Preprocessed, labels: torch.Tensor, model: Model, coverage: torch.Tensor
) -> pd.DataFrame:
    """For each structure, the rise of its grade, and its distance from the planted one."""
    changed = shrunken(scan, labels == PLANTED, LOSS)
    before = _table_grades(model, scan, labels, coverage)
    after = _table_grades(model, changed, _labels(changed), coverage)
    columns = {"rise": (after - before).numpy(), "mm": _distances(labels * coverage)}
    return pd.DataFrame(columns, list(NAMES.values()))[model.nodes.numpy()]


def locality(rises: Sequence[pd.DataFrame]) -> pd.Series:
    mean = pd.concat(rises).groupby(level=0).mean()
    own = pd.Series([each.loc[NAMES[PLANTED], "rise"] for each in rises])
    others = mean["rise"].drop(NAMES[PLANTED]).abs()
    return pd.Series({
        "people": len(own),
        "rise": own.mean(),
        "its standard error": own.sem(),
        "largest other change": others.max(),
        f"largest over {FAR_MM} mm away": others[mean["mm"] > FAR_MM].max(),
    }).round(3)  # fmt: skip


def _table_grades(
    model: Model, scan: Preprocessed, labels: torch.Tensor, coverage: torch.Tensor
) -> torch.Tensor:
    """The means of the 1 mm map, as in a scan's table."""
    assessment = model.assess(vars(coarse_input(scan.image, labels, coverage)), None)
    return structure_means(assessment.working_map(), labels * coverage)


def _distances(labels: torch.Tensor) -> np.ndarray:
    """From each structure's centre to the planted one's, in mm."""
    small = every(labels, 2)
    axes = torch.meshgrid(*(2.0 * torch.arange(size) for size in small.shape), indexing="ij")
    centres = torch.stack([structure_means(axis, small) for axis in axes], 1)
    return (centres - centres[LABELS.index(PLANTED)]).norm(dim=1).numpy()


def _labels(scan: Preprocessed) -> torch.Tensor:
    network = load_segmenter(BUNDLED_SEGMENTER, CPU).network
    return segment(network, scan.image, scan.coverage, scan.voxel_mm).labels


def _probability(model: Model, prepared: Tensors, age: float | None) -> float:
    assessment = model.assess(prepared, age)
    return probability(assessment.log_odds[assessment.answered_by])
