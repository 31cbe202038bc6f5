"""The scans that the segmenter learns from, preprocessed once, and who is kept out."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from braingrade.imaging.filters import convolve
from braingrade.imaging.geometry import IDENTITY, WORKING_GRID, Volume
from braingrade.imaging.preprocessing import adopt_registered, preprocess
from braingrade.imaging.reading import read_image
from braingrade.imaging.resampling import resample
from braingrade.segmentation.labels import OTHER_INTRACRANIAL
from recipes.segmenter.grafting import graft
from recipes.segmenter.heads import Head, TrainingHeads
from recipes.segmenter.rescans import simulated_rescans

TEST_EVERY = 7
DONORS_PER_BRAIN = 10
# A crop is interpolated once more than a user's scan. These taps take that blur out beforehand.
SHARPEN = [1 + 2 / 12, -1 / 12]


def ixi_split(data: Path) -> tuple[list[str], list[str]]:
    """Training and test people; every seventh in order of age is a test person."""
    people = list(_people(data, "ixi").sort_values(["age", "participant_id"])["participant_id"])
    test = people[TEST_EVERY // 2 :: TEST_EVERY]
    return [person for person in people if person not in test], test


def manual_people(data: Path, split: str) -> list[str]:
    """The MICCAI 2012 challenge's ``train`` or ``test`` side."""
    return list(_people(data, "miccai").query("split == @split")["participant_id"])


def manual_scans(data: Path, split: str) -> list[Path]:
    return [
        path for person in manual_people(data, split) for path in _scans(data, "miccai", person)
    ]


def unlabelled_slabs(data: Path) -> list[Path]:
    """The slabs, less those of anyone on whom the segmenter is tested elsewhere."""
    tested = {
        path.name
        for name in ("miccai", "oasis1-whole", "scans")
        for path in (data / name).iterdir()
    }
    people = _people(data, "oasis1-slabs")["participant_id"]
    return [_scans(data, "oasis1-slabs", person)[0] for person in people if person not in tested]


def reference_labels(scan: Path) -> Volume:
    """The labels of a scan of ``ixi``, ``miccai`` or ``oasis1-whole``, on the scan's own grid."""
    root = next(folder for folder in scan.parents if (folder / "participants.tsv").exists())
    name = scan.name.replace("T1w", "seg-braincolor_dseg")
    folder = root.with_name(f"{root.name}-labels") / scan.parent.relative_to(root)
    volume = read_image(folder / name).volume
    return volume.with_data(volume.data.to(torch.uint8))


def training_heads(data: Path, cache: Path) -> TrainingHeads:
    cache.mkdir(parents=True, exist_ok=True)
    whole = [_whole_head(_scans(data, "ixi", person)[0], cache) for person in ixi_split(data)[0]]
    rng = np.random.default_rng(0)
    manual, rescans = [], []
    for path in manual_scans(data, "train"):
        donors = [whole[i] for i in rng.choice(len(whole), DONORS_PER_BRAIN)]
        labels = _manual_labels(path)
        manual.append(_manual_brain(path, labels, donors, cache))
        for contrast, scans in enumerate(simulated_rescans(read_image(path).volume, rng)):
            stem = cache / f"{path.name}.{contrast}"
            rescans.append([
                _rescan(manual[-1], labels, _cached(Path(f"{stem}.{number}.pt"), scan), scan)
                for number, scan in enumerate(scans)
            ])  # fmt: skip
    slabs = [_slab(path, cache) for path in unlabelled_slabs(data)]
    return TrainingHeads(manual, whole, slabs, rescans)


def _whole_head(path: Path, cache: Path) -> Head:
    stored = _preprocessed(path, cache)
    labels = _placed(reference_labels(path), stored)
    return Head(stored["image"], stored["coverage"], labels, voxel_mm=2.0)


def _manual_labels(path: Path) -> Volume:
    """The manual protocol leaves the fluid in the sulci without a label, so it gets one here."""
    labels, kept = reference_labels(path), read_image(path).volume.data > 0
    return labels.with_data(labels.data.maximum(kept.byte() * OTHER_INTRACRANIAL))


def _manual_brain(path: Path, native: Volume, donors: list[Head], cache: Path) -> Head:
    stored = _preprocessed(path, cache)
    labels = _placed(native, stored)
    grafts = cache / f"{path.name}.grafts.pt"
    if not grafts.exists():
        mask = resample(labels.with_data(labels.data > 0), WORKING_GRID)
        surroundings = torch.stack([graft(mask, donor) for donor in donors])
        torch.save(surroundings.half(), grafts)
    return Head(stored["image"], None, labels, torch.load(grafts, mmap=True))


def _rescan(brain: Head, native: Volume, stored: dict[str, torch.Tensor], scan: Volume) -> Head:
    voxel_mm = scan.grid.voxel_mm3 ** (1 / 3)
    return replace(brain, image=stored["image"], labels=_placed(native, stored), voxel_mm=voxel_mm)


def _slab(path: Path, cache: Path) -> Head:
    stored = _preprocessed(path, cache)
    return Head(stored["image"], stored["coverage"])


def _preprocessed(path: Path, cache: Path) -> dict[str, torch.Tensor]:
    masks = [read_image(mask).volume for mask in path.parent.glob("*desc-coverage_mask.nii.gz")]
    return _cached(cache / f"{path.name}.pt", read_image(path).volume, *masks)


def _cached(stored: Path, volume: Volume, seen: Volume | None = None) -> dict[str, torch.Tensor]:
    """The scan preprocessed. Only the slabs, which are registered, say what they have ``seen``."""
    if not stored.exists():
        scan, _ = preprocess(volume) if seen is None else adopt_registered(volume, seen)
        to_native = IDENTITY if scan.to_native is None else scan.to_native
        image = convolve(scan.image, SHARPEN).clamp(min=0).round().short()
        torch.save(
            {"image": image, "coverage": scan.coverage, "to_native": torch.tensor(to_native)},
            stored,
        )
    return torch.load(stored, mmap=True)


def _placed(native: Volume, stored: dict[str, torch.Tensor]) -> Volume:
    """Labels stay on their own grid, which is placed in template space."""
    return Volume(native.data, np.linalg.inv(stored["to_native"].numpy()) @ native.affine)


def _people(data: Path, dataset: str) -> pd.DataFrame:
    return pd.read_csv(data / dataset / "participants.tsv", sep="\t")


def _scans(data: Path, dataset: str, person: str) -> list[Path]:
    return sorted((data / dataset / person).rglob("*_T1w.nii.gz"))
