import dataclasses
import itertools
import typing

import numpy as np
import pytest
import torch
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from benchmarks.plain_unet import plain_forward
from braingrade.cohort.sample import Sample
from braingrade.imaging.geometry import HALF_GRID, WORKING_GRID
from braingrade.methods.grading.graph_classifier.classifier_training import fit_classifier
from braingrade.methods.grading.graph_classifier.graph import GraphBuilder, Measures
from braingrade.methods.grading.settings import ClassifierKind, GradingSettings
from braingrade.methods.grading.unets import ensemble
from braingrade.methods.grading.unets.patches import PatchGrid
from braingrade.methods.grading.unets.separate import SeparateEnsemble
from braingrade.methods.grading.unets.separate_training import mixup, train_unet
from braingrade.methods.grading.unets.shared import SharedEnsemble
from braingrade.methods.grading.unets.shared_training import train_shared
from braingrade.methods.grading.unets.unet import UNet, learned_state
from braingrade.methods.inputs.coarse import CoarseInput, coarse_input
from braingrade.methods.inputs.deviations import Deviations
from braingrade.runtime.optimisers import train_until_stale
from braingrade.segmentation.labels import LABELS
from tests.precision import computing_in

HIPPOCAMPUS, CEREBELLUM = LABELS.index(47), LABELS.index(38)
NODES = torch.arange(133) < 20


def scan_of(image):
    return CoarseInput(
        image, torch.ones(image.shape, dtype=torch.uint8), torch.zeros(1), torch.zeros(133)
    )


def test_the_grid_is_the_papers():
    boxes = PatchGrid().boxes
    starts = [sorted({box[axis].start for box in boxes}) for axis in range(3)]
    assert starts == [[0, 15, 30, 44, 59], [0, 15, 30, 46, 61], [0, 15, 30, 44, 59]]
    assert len(boxes) == 125
    assert {tuple(side.stop - side.start for side in box) for box in boxes} == {(32, 48, 32)}


def test_fusion_is_the_weighted_mean_of_the_patches_over_a_voxel():
    grid, rng = PatchGrid(), np.random.default_rng(0)
    patches, alpha = torch.from_numpy(rng.uniform(-1, 1, (125, 32, 48, 32))), rng.random(125)
    fused = grid.fuse(patches, range(125), torch.from_numpy(alpha))
    for voxel in [(0, 0, 0), (45, 54, 45), (90, 20, 31)]:
        offsets = [np.subtract(voxel, [side.start for side in box]) for box in grid.boxes]
        over = [i for i, at in enumerate(offsets) if (at >= 0).all() and (at < (32, 48, 32)).all()]
        grades = [patches[i][tuple(offsets[i])] for i in over]
        assert fused[voxel] == pytest.approx(np.average(grades, weights=alpha[over]))


def test_each_location_starts_from_an_adjacent_one_that_is_already_trained():
    parents = PatchGrid().transfer_order(range(125))
    order = list(parents)
    assert (order[0], parents[order[0]]) == (62, None)
    for location in order[1:]:
        assert order.index(parents[location]) < order.index(location)
        steps = np.subtract(
            *(np.unravel_index(i, (5, 5, 5)) for i in (location, parents[location]))
        )
        assert np.abs(steps).sum() == 1


def test_alpha_is_balanced_accuracy():
    grades, truth = torch.randn(40, generator=torch.manual_seed(0)), torch.arange(40) < 10
    assert ensemble.sign_accuracy(grades, truth) == pytest.approx(
        balanced_accuracy_score(truth, grades > 0)
    )


@pytest.mark.parametrize("networks", ["separate", "individual"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 0.005), (torch.bfloat16, 0.05)])
def test_batched_members_match_a_plain_loop_in_either_precision(networks, dtype, tolerance):
    torch.manual_seed(0)
    coverage = torch.zeros(WORKING_GRID.shape, dtype=torch.bool)
    coverage[:10, :10, :90] = True
    batched = SeparateEnsemble(GradingSettings(networks=networks, width=4), coverage)
    assert batched.locations == [0, 1, 2, 3]
    members = [UNet(4) for _ in range(batched.members)]
    for member, _ in itertools.product(members, range(30)):
        member(torch.rand(2, 1, 8, 8, 8))  # settles batch normalisation
    batched.adopt(map(learned_state, members))
    scan = scan_of(torch.rand(HALF_GRID.shape))
    with torch.no_grad():
        pairs = zip(itertools.cycle(members), batched.grid.boxes[:4])
        loop = torch.cat([member.eval()(scan.image[box][None, None])[0] for member, box in pairs])
    with computing_in(dtype):
        assert (batched.grade_patches(scan) - loop).abs().mean() < tolerance * loop.std()


def test_mixup_blends_images_and_targets_alike():
    scans = [scan_of(torch.full(HALF_GRID.shape, value)) for value in (0.2, 0.8)]
    groups, rng = (np.array([0]), np.array([1])), np.random.default_rng(0)
    drawn = torch.stack([mixup(scans, groups, PatchGrid().boxes[:1], rng) for _ in range(200)])
    image, target = drawn[:, :, 5, 5, 5].T
    np.testing.assert_allclose(image, 0.5 + 0.3 * target, atol=1e-5)
    assert target.var() == pytest.approx(4 / (4 * 1.6), rel=0.15)  # Beta(0.3, 0.3), stretched
    assert 0.3 < (drawn[:, 0, 0, 5, 5] < image - 1e-6).float().mean() < 0.7  # shifts at the edge


def test_a_unet_learns_to_grade_unseen_patches():
    torch.manual_seed(0)
    scans = [scan_of(torch.rand(18, 18, 18) + 1.0 * (i % 2)) for i in range(20)]
    rows, network = np.arange(20), UNet(4)
    split = (rows[:16:2], rows[1:16:2]), (rows[16::2], rows[17::2])
    settings = GradingSettings(epochs=40, batch_size=16, learning_rate=0.01, patience=40)
    alpha = train_unet(
        network, scans, split, [(slice(1, 17),) * 3], settings, np.random.default_rng(0)
    )
    assert alpha.tolist() == [1]
    control, patient = network(
        torch.rand(2, 1, 16, 16, 16) + torch.tensor([0, 1.0]).view(2, 1, 1, 1, 1)
    )
    assert control.mean() < 0 < patient.mean()  # how far depends on the CPU's rounding


def test_early_stopping_returns_to_the_best_weights():
    network, losses = torch.nn.Linear(1, 1), iter([3, 1, 2, 2, 2, 0])
    torch.nn.init.zeros_(network.bias)
    train_until_stale(
        network, lambda: network.bias.data.add_(1), lambda: next(losses), 99, patience=3
    )
    assert (network.bias.item(), next(losses)) == (2, 0)


def test_nothing_outside_the_coverage_reaches_the_model():
    generator = torch.manual_seed(0)
    image = 300 * torch.rand(WORKING_GRID.shape, generator=generator)
    labels = torch.tensor([0, 44, 51, 100], dtype=torch.uint8)[(image / 40 % 4).long()]
    coverage = torch.zeros(WORKING_GRID.shape, dtype=torch.bool)
    coverage[:, 100:110] = True
    whole = coarse_input(image, labels, coverage)
    changed = coarse_input(image.where(coverage, 999), labels.where(coverage, 47), coverage)
    assert all(map(torch.equal, vars(whole).values(), vars(changed).values()))
    assert whole.volumes[LABELS.index(51)] == (labels[:, 100:110] == 51).sum()


def test_leaving_scans_out_of_the_contrast_equals_refitting_without_them():
    tissues = torch.rand(20, 5, 6, 6, 6, generator=torch.manual_seed(0))
    is_patient = np.arange(20) % 2 == 1
    tissues[is_patient] += 0.05
    layer = Deviations(torch.ones(6, 6, 6, dtype=torch.bool))
    contrast = layer.fit(tissues.__getitem__, is_patient)
    z = torch.stack([layer.z_scores(each) for each in tissues])
    expected = contrast.weight(z[5::2].mean(0) - z[2::2].mean(0))
    assert expected.count_nonzero() > 100
    person = [(tissues[n], is_patient[n]) for n in (0, 1, 3)]
    np.testing.assert_allclose(contrast.without(person), expected, atol=1e-3)


def test_the_shared_ensemble_finds_a_small_change_in_unseen_people_and_locates_it():
    torch.manual_seed(0)
    coverage = torch.zeros(WORKING_GRID.shape, dtype=torch.bool)
    coverage[30:150, 80:130, 50:100] = True
    maps = 0.3 + 0.1 * torch.randn(60, 6, 46, 55, 46)
    maps[1::2, 3, 13:16, 25:28, 17:20] -= 0.15
    scans = [dataclasses.replace(scan_of(torch.zeros(1)), maps=each) for each in maps]
    shared = SharedEnsemble(GradingSettings(epochs=4), coverage)
    train_shared(shared, scans[:40], np.arange(40) % 2 == 1, np.random.default_rng(0))
    grades = torch.stack([shared.grade(scan) for scan in scans[40:]])
    difference = grades[1::2].mean(0) - grades[::2].mean(0)
    assert difference[28, 52, 36] > 1
    assert difference[90 - 28, 52, 36].abs() < difference[28, 52, 36] / 2


def people(count, seed, where):
    generator, is_patient = torch.manual_seed(seed), np.arange(count) % 2 == 1
    grades = 0.2 * torch.randn(count, 133, generator=generator)
    grades[:, where] += torch.from_numpy(is_patient - 0.5).float()[:, None]
    volumes = 1000 * torch.arange(1, 134) * (1 + 0.1 * torch.rand(count, 133, generator=generator))
    ages = 60 + 20 * torch.rand(count, generator=generator)
    return Measures(grades, volumes, ages), Sample(
        np.arange(count), is_patient, ages.double().numpy()
    )


@pytest.mark.parametrize("kind", typing.get_args(ClassifierKind))
def test_every_classifier_learns_and_answers_the_same_alone_as_in_a_batch(kind):
    settings = GradingSettings(classifier=kind, features=("grade", "age"), classifier_epochs=25)
    classifier = fit_classifier(settings, NODES, *people(60, 0, slice(20)), seed=0, members=1)
    measures, sample = people(40, 1, slice(20))
    assert roc_auc_score(sample.is_patient, classifier(measures)) > 0.9
    assert classifier(measures[np.array([7])]).item() == pytest.approx(
        classifier(measures)[7].item(), abs=1e-4
    )


@pytest.mark.parametrize(("kind", "knows"), [("readout", True), ("gcn", False)])
def test_only_the_readout_knows_which_structure_is_which(kind, knows):
    settings = GradingSettings(
        classifier=kind, features=("grade",), edges="ones", classifier_epochs=3
    )
    classifier = fit_classifier(settings, NODES, *people(60, 0, [HIPPOCAMPUS]), seed=0, members=1)
    measures = people(2, 1, [HIPPOCAMPUS])[0]
    swapped = measures.grades.clone()
    swapped[:, [HIPPOCAMPUS, CEREBELLUM]] = swapped[:, [CEREBELLUM, HIPPOCAMPUS]]
    change = (
        (classifier(dataclasses.replace(measures, grades=swapped)) - classifier(measures))
        .abs()
        .max()
    )
    assert change > 0.5 if knows else change < 1e-5


def test_edges_are_the_papers():
    measures = people(30, 0, slice(5))[0]

    def edge(kind):
        graph = GraphBuilder(GradingSettings(edges=kind, volume_reference="cavity"), NODES)
        graph.fit(measures)
        return graph.edges(measures)[3, 1, 4].item()

    volumes = measures.volumes[3]
    assert edge("ones") == 1
    assert edge("correlation") == pytest.approx(
        np.corrcoef(measures.grades[:, [1, 4]].T)[0, 1], abs=1e-5
    )
    assert edge("volume-difference") == pytest.approx(
        100 * abs(volumes[1] - volumes[4]) / volumes.sum()
    )


def test_the_unet_computes_what_joining_and_convolving_would():
    torch.manual_seed(0)
    network, patch = UNet(4), torch.randn(2, 1, 16, 24, 32)
    grades = network(patch), plain_forward(network, patch)
    torch.testing.assert_close(*grades, atol=1e-4, rtol=0)
    kernel = network.decode[0][0].weight
    gradients = [torch.autograd.grad(each.square().mean(), kernel)[0] for each in grades]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)
