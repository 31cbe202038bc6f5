"""Rebuild the bundled segmenter and its norms from IXI: about an hour on one core."""

import tempfile
from pathlib import Path

import numpy as np
import torch

from bids_app.main import main as braingrade
from braingrade.runtime.devices import choose_device
from braingrade.segmentation.labels import count_voxels
from braingrade.segmentation.shipped import BUNDLED_NORMS, BUNDLED_SEGMENTER
from braingrade.segmentation.stored import Segmenter, save_segmenter
from braingrade.segmentation.training import train_segmenter
from recipes.arguments import folders
from recipes.ixi_heads import labels_in_template, split, training_heads

STEPS = 6000


def rebuild_segmenter(data: Path, people: list[str], work: Path) -> None:
    work.mkdir(exist_ok=True)
    heads = training_heads(data, people, work)
    network = train_segmenter(heads, STEPS, work / "checkpoint.pt", choose_device())
    save_segmenter(BUNDLED_SEGMENTER, Segmenter(network, typical_volumes(data, people, work)))


def typical_volumes(data: Path, people: list[str], work: Path) -> torch.Tensor:
    labels = (labels_in_template(data, person, work) for person in people)
    volumes = [count_voxels(each.data).numpy() * each.grid.voxel_mm3 for each in labels]
    return torch.from_numpy(np.median(volumes, axis=0))


def rebuild_norms(data: Path, people: list[str], work: Path) -> None:
    """Fitted to the segmenter's own volumes, as users fit theirs."""
    with tempfile.TemporaryDirectory() as folder:
        level = [str(data / "ixi"), str(work / "ixi"), "train", "--method", "norms"]
        braingrade([*level, "--model-out", folder, "--participant-label", *people])
        BUNDLED_NORMS.write_bytes(Path(folder, BUNDLED_NORMS.name).read_bytes())


if __name__ == "__main__":
    data, work = folders(__doc__)
    training_people = split(data)[0]
    rebuild_segmenter(data, training_people, work / "segmenter")
    rebuild_norms(data, training_people, work)
