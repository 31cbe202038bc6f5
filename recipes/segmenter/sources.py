"""The scans that the segmenter learns from, preprocessed once, and who is kept out."""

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
    manual = [
        _manual_brain(path, [whole[i] for i in rng.choice(len(whole), DONORS_PER_BRAIN)], cache)
        for path in manual_scans(data, "train")
    ]
    return TrainingHeads(manual, whole, [_slab(path, cache) for path in unlabelled_slabs(data)])


def _whole_head(path: Path, cache: Path) -> Head:
    stored = _preprocessed(path, cache)
    return Head(stored["image"], stored["coverage"], _placed(reference_labels(path), stored))


def _manual_brain(path: Path, donors: list[Head], cache: Path) -> Head:
    stored, native = _preprocessed(path, cache), reference_labels(path)
    # The manual protocol leaves the fluid in the sulci without a label.
    kept = read_image(path).volume.data > 0
    labels = _placed(
        native.with_data(native.data.maximum(kept.byte() * OTHER_INTRACRANIAL)), stored
    )
    grafts = cache / f"{path.name}.grafts.pt"
    if not grafts.exists():
        mask = resample(labels.with_data(labels.data > 0), WORKING_GRID)
        surroundings = torch.stack([graft(mask, donor) for donor in donors])
        torch.save(surroundings.half(), grafts)
    return Head(stored["image"], None, labels, torch.load(grafts, mmap=True))


def _slab(path: Path, cache: Path) -> Head:
    stored = _preprocessed(path, cache)
    return Head(stored["image"], stored["coverage"])


def _preprocessed(path: Path, cache: Path) -> dict[str, torch.Tensor]:
    stored = cache / f"{path.name}.pt"
    if not stored.exists():
        volume = read_image(path).volume
        if masks := list(path.parent.glob("*desc-coverage_mask.nii.gz")):
            scan, _ = adopt_registered(volume, read_image(masks[0]).volume)
        else:
            scan, _ = preprocess(volume)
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
