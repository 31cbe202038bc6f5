"""Check the train level on IXI's real whole brains: age, shuffled labels, planted atrophy, time."""

import dataclasses
import shutil
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import torch

import braingrade
from benchmarks.common import BRAINGRADE, anat, grades, new_dataset, participant, people, timed
from braingrade.bundles import Bundle, open_bundle
from braingrade.imaging.filters import gaussian
from braingrade.imaging.geometry import grid_points, sample
from braingrade.imaging.reading import read_image
from braingrade.tasks import available_cores
from recipes.arguments import folders
from recipes.ixi_heads import reference_labels

SHUFFLES = 10
PLANTED, PLANTED_NAME, SHRINK_MM = 48, "Left Hippocampus", 1.0
TIMED_BRAINS = 340


def aucs(bundle: Bundle) -> pd.DataFrame:
    metrics = pd.DataFrame(bundle.manifest.metrics).query("metric == 'auc'")
    return metrics.set_index("predictor")[["value", "ci_low", "ci_high", "controls", "patients"]]


def old_and_young(data: Path) -> list[braingrade.LabelledScan]:
    ages = people(data / "ixi")["age"]
    chosen = ages[(ages >= 60) | (ages <= 40)].items()
    return [
        braingrade.LabelledScan(braingrade.Scan(anat(data / "ixi", p), age), age >= 60)
        for p, age in chosen
    ]


def _train(
    scans: list[braingrade.LabelledScan], work: Path, folder: Path, **settings: object
) -> Bundle:
    config = braingrade.load_config(preset="quick", out_of_fold_maps=False, **settings)
    return braingrade.train(scans, work / "ixi", folder, config, classes=("young", "old"),
                            work_dir=work / "fits", workers=available_cores())  # fmt: skip


def age(data: Path, work: Path, scratch: Path) -> None:
    bundle = _train(old_and_young(data), work, scratch / "age")
    participant(data / "scans", scratch / "out", "--model", bundle.folder)
    graded = [int(grades(scratch / "out", p, "age").count()) for p in people(data / "scans").index]
    print(aucs(bundle), f"structures graded in each of the five scans: {graded}", sep="\n")


def shuffled(data: Path, work: Path, scratch: Path) -> None:
    scans, values = old_and_young(data), []
    for seed in range(SHUFFLES):
        labels = np.random.default_rng(seed).permutation([item.is_patient for item in scans])
        mixed = [
            dataclasses.replace(s, is_patient=bool(b)) for s, b in zip(scans, labels, strict=True)
        ]
        values.append(aucs(_train(mixed, work, scratch / f"shuffle{seed}", folds=3))["value"])
    print(pd.DataFrame(values).describe().round(3).to_string())


def plant(data: Path, person: str, shrink_mm: float, rng: np.random.Generator) -> nib.Nifti1Image:
    """Everyone is resampled at a random offset, so that blur does not reveal the class."""
    head, labels = (
        read_image(anat(data / "ixi", person)).volume,
        reference_labels(data, "ixi", person),
    )
    inward = torch.stack(torch.gradient(gaussian((labels.data == PLANTED).float(), 1.25)), -1)
    inward = inward @ torch.from_numpy(np.linalg.inv(head.affine[:3, :3])).float()
    points = grid_points(head.grid) - shrink_mm * inward / inward.norm(dim=-1).max()
    points += torch.from_numpy(rng.uniform(-1, 1, 3)).float()
    values = sample(head.data[None], head.grid, points.reshape(-1, 3)).view(head.grid.shape)
    return nib.Nifti1Image(values.numpy(), head.affine, dtype=np.int16)


def planted(data: Path, work: Path, scratch: Path) -> None:
    cohort, rng = people(data / "ixi").sort_values("age"), np.random.default_rng(0)
    cohort["diagnosis"] = np.resize(["CN", "AD", "AD", "CN"], len(cohort))
    root, out = new_dataset(scratch / "planted", cohort), scratch / "planted-out"
    for person, diagnosis in cohort["diagnosis"].items():
        plant(data, person, SHRINK_MM * (diagnosis == "AD"), rng).to_filename(anat(root, person))
    timed(BRAINGRADE, root, out, "train", "--preset", "quick", "--model-out", scratch / "plant")
    means = (
        pd.DataFrame([grades(out, p, "plantoof") for p in cohort.index], cohort["diagnosis"])
        .groupby(level=0)
        .mean()
    )
    print(aucs(open_bundle(scratch / "plant")), f"planted in the {PLANTED_NAME}:", sep="\n")
    print((means.loc["AD"] - means.loc["CN"]).abs().nlargest(6).round(2))


def duration(data: Path, work: Path, scratch: Path) -> None:
    """From the derivatives of the participant level, which are copied under new names."""
    participant(data / "ixi", work / "ixi", "--preprocess-only")
    sources = np.resize(people(data / "ixi").index, TIMED_BRAINS)
    cohort = (
        people(data / "ixi").loc[sources].set_axis([f"sub-{n:03d}" for n in range(TIMED_BRAINS)])
    )
    root = new_dataset(
        scratch / "many", cohort.assign(diagnosis=np.where(cohort["age"] > 50, "AD", "CN"))
    )
    out = scratch / "many-out"
    for person, source in zip(cohort.index, sources, strict=True):
        shutil.copy(anat(data / "ixi", source), anat(root, person))
        anat(out, person).parent.mkdir(parents=True)
        for path in anat(work / "ixi", source).parent.iterdir():
            shutil.copy(path, anat(out, person, path.name.partition("_")[2]))
    shutil.copy(work / "ixi/dataset_description.json", out)
    seconds, memory = timed(
        BRAINGRADE, root, out, "train", "--folds", 0, "--model-out", scratch / "timed"
    )
    print(f"{TIMED_BRAINS} brains: {seconds / 60:.1f} minutes, {memory:.1f} GB")


CHECKS = {check.__name__: check for check in (age, shuffled, planted, duration)}

if __name__ == "__main__":
    chosen = [CHECKS[name] for name in sys.argv[3:]] or CHECKS.values()
    del sys.argv[3:]
    data, work = folders(__doc__)
    for check in chosen:
        with tempfile.TemporaryDirectory(dir=work) as scratch:
            check(data, work, Path(scratch))
