import numpy as np
import pytest
import torch

from braingrade.imaging.geometry import WORKING_GRID, Volume, grid_points
from braingrade.imaging.template import template, template_brain
from braingrade.runtime.devices import CPU
from braingrade.segmentation import labels as names
from braingrade.segmentation.examples import LabelledHead, draw_crop
from braingrade.segmentation.training import train_segmenter
from braingrade.segmentation.volumes import shown_whole


@pytest.fixture(scope="module")
def head():
    """A brain that is labelled by side, and brighter on the left."""
    left = grid_points(WORKING_GRID)[..., 0] < 0
    labels = (template_brain() * (44 + left)).to(torch.uint8)
    return LabelledHead.of(
        template_brain() * (100.0 + 150 * left), Volume(labels, WORKING_GRID.affine)
    )


def test_the_labels_are_braincolors(data):
    rows = (data / "braincolor_dseg.tsv").read_text().splitlines()[1:]
    assert [f"{label}\t{name}" for label, name in names.NAMES.items()] == rows


def test_mirrored_crops_swap_the_names_of_the_sides(head):
    brighter_on_the_left = set()
    for seed in range(12):
        crop = draw_crop(head, 64, np.random.default_rng(seed))
        labels, x = names.to_labels(crop.classes), crop.points[:, 0]
        assert x[labels == 45].max() < 15
        assert x[labels == 44].min() > -15
        brighter_on_the_left.add(
            bool(crop.intensity[labels == 45].mean() > crop.intensity[labels == 44].mean())
        )
    assert brighter_on_the_left == {True, False}


def test_training_learns_and_resumes_from_its_checkpoint(head, tmp_path):
    trained = train_segmenter([head], 12, tmp_path / "checkpoint.pt", CPU)
    resumed = train_segmenter([], 12, tmp_path / "checkpoint.pt", CPU)
    assert all(map(torch.equal, trained.parameters(), resumed.parameters()))
    crop = draw_crop(head, 48, np.random.default_rng(99))
    with torch.no_grad():
        logits = trained.read_out(
            trained(crop.image, crop.coverage, crop.grid), crop.grid, crop.points, crop.intensity
        )
    assert torch.nn.functional.cross_entropy(logits, crop.classes) < 0.8 * np.log(134)


def test_a_structure_that_runs_into_the_unseen_is_not_whole():
    labels = (template("wm") > 0.9).to(torch.uint8) * 44
    labels[80:84, 80:84, 20:24], labels[60:64, 80:84, 20:24] = 47, 1
    coverage = grid_points(WORKING_GRID)[..., 2] < 30
    whole = shown_whole(labels * coverage, coverage, stripped=False)
    assert [label for label, shown in zip(names.LABELS, whole, strict=True) if shown] == [1, 47]
    assert shown_whole(labels * coverage, coverage, stripped=True).sum() == 1
