"""Change held-out slabs, and ask the fold's model again: blur, contrast and planted atrophy."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import torch

from benchmarks.common import MODELS
from benchmarks.planting import PLANTED, shrunken
from benchmarks.shipped_folds import cross_validation, held_out_models
from braingrade.cohort.calibration import probability
from braingrade.derivatives.images import read_working_image
from braingrade.derivatives.preprocessed import read_preprocessed
from braingrade.imaging.filters import gaussian
from braingrade.imaging.geometry import Volume, every
from braingrade.imaging.preprocessing import Preprocessed, adopt_registered
from braingrade.imaging.reading import read_image
from braingrade.methods.bundles import DEFAULT_MODEL
from braingrade.methods.inputs.coarse import coarse_input
from braingrade.methods.protocol import Model, Tensors
from braingrade.runtime.devices import CPU
from braingrade.runtime.weights import load_tensors
from braingrade.segmentation.labels import LABELS, NAMES, structure_means
from braingrade.segmentation.segmenter import segment
from braingrade.segmentation.shipped import BUNDLED_SEGMENTER
from braingrade.segmentation.stored import load_segmenter
from braingrade.training.study import Study
from recipes.arguments import folders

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
        before = {
            method: _probability(by_row[row], _cached(study, row), scan.age)
            for method, by_row in models.items()
        }
        for name, change in CHANGES.items():
            changed = adopt_registered(slab.with_data(change(slab, seen.data)), seen)[0]
            after = vars(coarse_input(changed.image, _labels(changed), coverage))
            for method, by_row in models.items():
                a, b = before[method], _probability(by_row[row], after, scan.age)
                found.append((method, name, b - a, abs(b - a), a > 0.5, a > 0.5 >= b))
    columns = ["method", "change", "shift", "size", "found", "lost"]
    totals = {"shift": ["count", "mean", "sem"], "size": "mean", "found": "sum", "lost": "sum"}
    return pd.DataFrame(found, columns=columns).groupby(columns[:2]).agg(totals).round(3)


def planted_rises(study: Study, row: int, model: Model) -> pd.DataFrame:
    """For each structure, the rise of its grade, and its distance from the planted one."""
    labels, coverage = read_working_image(study.files(row).labels), study.coverage()
    changed = shrunken(read_preprocessed(study.files(row), CPU), labels == PLANTED, LOSS)
    found = _labels(changed)
    prepared = vars(coarse_input(changed.image, found, coverage))
    after = _table_grades(model, prepared, found * coverage)
    rise = after - out_of_fold_grades(study, row, model)
    distances = pd.Series(_distances(labels * coverage), NAMES.values())
    return pd.DataFrame({"rise": rise, "mm": distances[rise.index]})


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


def planted_locality(study: Study, models: dict[int, Model]) -> pd.DataFrame:
    classes = {"controls": ~study.sample.is_patient, "patients": study.sample.is_patient}
    rises = {
        name: [planted_rises(study, row, models[row]) for row in np.flatnonzero(own)]
        for name, own in classes.items()
    }
    rises["all"] = rises["controls"] + rises["patients"]
    return pd.DataFrame({name: locality(own) for name, own in rises.items()})


def out_of_fold_grades(study: Study, row: int, model: Model) -> pd.Series:
    labels = read_working_image(study.files(row).labels) * study.coverage()
    return _table_grades(model, _cached(study, row), labels)


def _table_grades(model: Model, prepared: Tensors, labels: torch.Tensor) -> pd.Series:
    """The covered structures' means of the 1 mm map, as in a scan's table."""
    means = structure_means(model.assess(prepared, None).working_map(labels), labels)
    return pd.Series(means.numpy(), NAMES.values())[model.nodes.numpy()]


def _cached(study: Study, row: int) -> Tensors:
    return load_tensors(study.cached(row, "coarse"))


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


if __name__ == "__main__":
    data, work = folders(__doc__)
    folds = {name: cross_validation(data, work, name).folds for name in MODELS}
    models = {name: held_out_models(own) for name, own in folds.items()}
    study = folds[DEFAULT_MODEL][0].study
    print(planted_locality(study, models[DEFAULT_MODEL]))
    print(probability_changes(study, models, np.flatnonzero(study.sample.is_patient)).to_string())
