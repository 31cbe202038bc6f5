"""IXI's labelled heads, preprocessed once, and who is kept out of the segmenter's training."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from braingrade.imaging.geometry import WORKING_GRID, Affine, Volume
from braingrade.imaging.preprocessing import preprocess
from braingrade.imaging.reading import read_image
from braingrade.imaging.resampling import resample
from braingrade.segmentation.atrophy import simulate_atrophy
from braingrade.segmentation.examples import LabelledHead

TEST_EVERY = 7


def split(data: Path) -> tuple[list[str], list[str]]:
    """Training and test people; every seventh in order of age is a test person."""
    table = pd.read_csv(data / "ixi/participants.tsv", sep="\t")
    people = list(table.sort_values(["age", "participant_id"])["participant_id"])
    test = people[TEST_EVERY // 2 :: TEST_EVERY]
    return [person for person in people if person not in test], test


def reference_labels(data: Path, dataset: str, person: str) -> Volume:
    path = data / f"{dataset}-labels/{person}/anat/{person}_seg-braincolor_dseg.nii.gz"
    volume = read_image(path).volume
    return volume.with_data(volume.data.to(torch.uint8))


def preprocessed(data: Path, person: str, work: Path) -> tuple[torch.Tensor, Affine]:
    """The standardised image, and the map from the template to the scan."""
    cache = work / f"{person}.npz"
    if not cache.exists():
        scan, _ = preprocess(read_image(data / f"ixi/{person}/anat/{person}_T1w.nii.gz").volume)
        np.savez(cache, image=scan.image.short(), to_native=np.asarray(scan.to_native))
    with np.load(cache) as saved:
        return torch.from_numpy(saved["image"]).float(), saved["to_native"]


def labels_in_template(data: Path, person: str, work: Path) -> Volume:
    """The labels on their own grid, which is placed in template space."""
    native = reference_labels(data, "ixi", person)
    return Volume(native.data, np.linalg.inv(preprocessed(data, person, work)[1]) @ native.affine)


def training_heads(data: Path, people: list[str], work: Path) -> list[LabelledHead]:
    """Each person as scanned, and every second one also with simulated atrophy."""
    heads = []
    for number, person in enumerate(people):
        image, labels = preprocessed(data, person, work)[0], labels_in_template(data, person, work)
        heads.append(LabelledHead.of(image, labels))
        if number % 2:
            fine = resample(labels, WORKING_GRID, mode="nearest")
            image, aged = simulate_atrophy(image, fine, np.random.default_rng(number))
            heads.append(LabelledHead.of(image, Volume(aged, WORKING_GRID.affine)))
    return heads
