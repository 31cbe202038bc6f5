"""The recipe that trains the segmenter, on a made-up brain."""

import itertools

import numpy as np
import pytest
import torch

from braingrade.imaging.filters import dilate
from braingrade.imaging.geometry import WORKING_GRID, Volume, grid_points
from braingrade.imaging.template import template_brain
from braingrade.segmentation.labels import HIPPOCAMPI, LABELS, is_any, to_classes
from braingrade.segmentation.network import SegmentationNetwork, View
from recipes.segmenter import training
from recipes.segmenter.crops import draw_crop
from recipes.segmenter.heads import Head, TrainingHeads
from recipes.segmenter.losses import allowed_classes, difference_loss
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


def test_a_later_crop_differs_only_around_the_hippocampi(head):
    points = grid_points(WORKING_GRID)
    ball = (points - torch.tensor([26.0, -20, -14])).norm(dim=-1) < 9
    labels = head.labels.with_data(head.labels.data.masked_fill(ball, 47))
    with_hippocampus = Head(head.image + 50 * ball, None, labels)
    first, later = (
        draw_crop(with_hippocampus, 112, True, np.random.default_rng(1), 0.0, later=each)
        for each in (False, True)
    )
    sizes = [int(is_any(crop.labels, HIPPOCAMPI).sum()) for crop in (first, later)]
    assert abs(sizes[1] / sizes[0] - 1) > 0.02
    far = ~dilate(is_any(first.labels, HIPPOCAMPI), 22)
    assert far.float().mean() > 0.5
    assert torch.equal(first.image[far], later.image[far])


@pytest.mark.parametrize(("found", "loss"), [((900, 800), 0), ((850, 750), 0), ((900, 900), 0.09)])
def test_only_errors_that_two_scans_do_not_share_count_as_a_difference(found, loss):
    """The second hippocampus is truly 100 voxels smaller than the first, which has 900."""

    def classes(size):
        return to_classes(torch.where(torch.arange(2000) < size, 47, 44)).long()

    answers = [torch.nn.functional.one_hot(classes(size), 134).float().log() for size in found]
    assert difference_loss(answers, [classes(900), classes(800)]) == pytest.approx(loss, abs=1e-6)


@pytest.mark.slow
def test_a_training_that_is_stopped_halfway_ends_as_one_that_was_not(head, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_STEPS", 2)
    heads = TrainingHeads([head], [head], [Head(head.image, head.image > 0)], [[head, head]])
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
