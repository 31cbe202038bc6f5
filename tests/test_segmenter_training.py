"""The recipe that trains the segmenter, on a made-up brain."""

import itertools

import numpy as np
import pytest
import torch

from braingrade.imaging.geometry import WORKING_GRID, Volume, grid_points
from braingrade.imaging.template import template_brain
from braingrade.segmentation.labels import LABELS
from braingrade.segmentation.network import SegmentationNetwork, View
from recipes.segmenter import training
from recipes.segmenter.crops import draw_crop
from recipes.segmenter.heads import Head, TrainingHeads
from recipes.segmenter.losses import allowed_classes
from recipes.segmenter.normalisation import add_normalisation, folded
from recipes.segmenter.sources import ixi_split, manual_scans, unlabelled_slabs


@pytest.fixture(scope="module")
def head():
    """A brain that is labelled by side, and brighter on the left."""
    left = grid_points(WORKING_GRID)[..., 0] < 0
    labels = (template_brain() * (44 + left)).to(torch.uint8)
    image = template_brain() * (100.0 + 150 * left)
    return Head(image, None, Volume(labels, WORKING_GRID.affine))


def new_network():
    torch.manual_seed(0)
    return SegmentationNetwork().to(memory_format=torch.channels_last_3d)


def test_mirrored_crops_swap_the_names_of_the_sides(head):
    brighter_on_the_left = set()
    for seed in range(8):
        crop = draw_crop(head, 96, True, np.random.default_rng(seed))
        x = grid_points(crop.grid)[..., 0]
        assert x[crop.labels == 45].max() < 15
        assert x[crop.labels == 44].min() > -15
        left, right = (crop.image[crop.labels == label].median() for label in (45, 44))
        brighter_on_the_left.add(bool(left > right))
    assert brighter_on_the_left == {True, False}


@pytest.mark.slow
def test_a_training_that_is_stopped_halfway_ends_as_one_that_was_not(head, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_STEPS", 2)
    heads = TrainingHeads([head], [head], [Head(head.image)])
    straight, stopped, resumed = new_network(), new_network(), new_network()
    assert [*training.train_segmenter(straight, heads, 5, tmp_path / "a.pt")] == [1, 2, 3, 4, 5]
    [*itertools.islice(training.train_segmenter(stopped, heads, 5, tmp_path / "b.pt"), 3)]
    assert [*training.train_segmenter(resumed, heads, 5, tmp_path / "b.pt")] == [3, 4, 5]
    torch.testing.assert_close(resumed.state_dict(), straight.state_dict())
    assert not torch.equal(stopped.classify.weight, straight.classify.weight)


def test_adding_and_folding_the_normalisation_change_no_answer():
    network = new_network()
    image = 250 * torch.rand(32, 32, 32)
    views = [View(image, image > 0, WORKING_GRID, 1.0)]
    with torch.no_grad():
        before = network(views)[0].context
        add_normalisation(network, views)
        torch.testing.assert_close(network.eval()(views)[0].context, before, atol=1e-4, rtol=1e-4)
        network.train()(views)  # moves the running statistics
        plain = SegmentationNetwork()
        plain.load_state_dict(folded(network).state_dict())
        expected = network.eval()(views)[0].context
        torch.testing.assert_close(plain(views)[0].context, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("own", "neighbour", "allowed"),
    [(44, 100, {44, 100}), (100, 102, {100}), (1, 0, {1}), (0, 100, {0}), (47, 44, {44, 47, 49})],
)
def test_model_labels_leave_only_the_borders_between_tissues_open(own, neighbour, allowed):
    labels = torch.full((3, 3, 3), own, dtype=torch.uint8)
    labels[2] = neighbour
    classes = allowed_classes(labels, torch.tensor([[1, 1, 1]]))[0].nonzero()[:, 0]
    assert {(0, *LABELS)[number] for number in classes} == allowed


def test_no_one_who_tests_the_segmenter_is_trained_on(data):
    def people(paths):
        return {path.name.split("_")[0] for path in paths}

    trained = people(manual_scans(data, "train") + unlabelled_slabs(data)) | {*ixi_split(data)[0]}
    tested = people(manual_scans(data, "test")) | {*ixi_split(data)[1]}
    tested |= people([*data.glob("scans/sub-*"), *data.glob("oasis1-whole/sub-*")])
    assert {"sub-OAS10019", "sub-OAS10300", "sub-OAS10010"} < tested
    assert (len(trained) > 250, trained & tested) == (True, set())
