import dataclasses
import itertools
import typing

import numpy as np
import pytest
import torch
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from benchmarks.plain_unet import plain_forward
from braingrade.cohort.sample import Sample
from braingrade.cohort.splits import people_by_class
from braingrade.imaging.geometry import HALF_GRID, WORKING_GRID
from braingrade.methods.grading.graph_classifier.classifier_training import fit_classifier
from braingrade.methods.grading.graph_classifier.graph import GraphBuilder, Measures
from braingrade.methods.grading.settings import ClassifierKind, GradingSettings
from braingrade.methods.grading.unets import ensemble
from braingrade.methods.grading.unets.patches import PatchGrid
from braingrade.methods.grading.unets.separate import SeparateEnsemble
from braingrade.methods.grading.unets.separate_training import accuracies, mixup, train_unet
from braingrade.methods.grading.unets.shared import SharedEnsemble
from braingrade.methods.grading.unets.shared_training import train_shared
from braingrade.methods.grading.unets.unet import UNet, learned_state
from braingrade.methods.inputs.coarse import CoarseInput, coarse_input
from braingrade.runtime.optimisers import train_until_stale
from braingrade.segmentation.labels import LABELS
from tests.precision import computing_in

HIPPOCAMPUS, CEREBELLUM = LABELS.index(47), LABELS.index(38)
NODES = torch.arange(133) < 20


def scan_of(image):
    return CoarseInput(
        image, torch.ones(image.shape, dtype=torch.uint8), torch.zeros(1), torch.zeros(133)
    )


def one_scan_each(is_patient):
    return Sample(np.arange(len(is_patient)), is_patient, np.full(len(is_patient), 70.0))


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
    classes = people_by_class(one_scan_each(truth.numpy()))
    assert ensemble.sign_accuracy(grades, classes) == pytest.approx(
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
    groups, rng = ([np.array([0])], [np.array([1])]), np.random.default_rng(0)
    drawn = torch.stack([mixup(scans, groups, PatchGrid().boxes[:1], rng) for _ in range(200)])
    image, target = drawn[:, :, 5, 5, 5].T
    np.testing.assert_allclose(image, 0.5 + 0.3 * target, atol=1e-5)
    assert target.var() == pytest.approx(4 / (4 * 1.6), rel=0.15)  # Beta(0.3, 0.3), stretched
    assert 0.3 < (drawn[:, 0, 0, 5, 5] < image - 1e-6).float().mean() < 0.7  # shifts at the edge


def test_a_unet_learns_to_grade_unseen_patches():
    torch.manual_seed(0)
    scans = [scan_of(torch.rand(18, 18, 18) + 1.0 * (i % 2)) for i in range(20)]
    rows, network = np.arange(20)[:, None], UNet(4)
    split = (rows[:16:2], rows[1:16:2]), (rows[16::2], rows[17::2])
    settings = GradingSettings(epochs=80, batch_size=16, learning_rate=0.003, patience=80)
    boxes = [(slice(1, 17),) * 3]
    train_unet(network, scans, split, boxes, settings, np.random.default_rng(0))
    assert accuracies(network, scans, split[1], boxes, batch=3).tolist() == [1]
    control, patient = network(
        torch.rand(2, 1, 16, 16, 16) + torch.tensor([0, 1.0]).view(2, 1, 1, 1, 1)
    )
    assert control.mean() < 0 < patient.mean()  # how far depends on the CPU's rounding


def test_after_a_short_epoch_a_unet_grades_as_it_did_in_training():
    torch.manual_seed(0)
    scans = [scan_of(torch.rand(18, 18, 18) + 1.0 * (i % 2)) for i in range(20)]
    rows, network = np.arange(20)[:, None], UNet(4)
    split = (rows[:16:2], rows[1:16:2]), (rows[16::2], rows[17::2])
    settings, boxes = GradingSettings(epochs=3, batch_size=16), [(slice(1, 17),) * 3]
    rng = np.random.default_rng(0)
    train_unet(network, scans, split, boxes, settings, rng)
    images = torch.stack([mixup(scans, split[0], boxes, rng)[:1] for _ in range(64)])
    with torch.no_grad():
        stored, own = network.eval()(images), network.train()(images)
    assert (stored - own).std() < 0.2 * own.std()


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


def graded_after_training(networks, changed):
    """The patients' mean grade less the controls', in unseen simulated people.

    A hippocampus lies in white matter on each side. ``changed`` are the maps that lose some of
    their tissue around the left one.
    """
    torch.manual_seed(0)
    coverage = torch.zeros(WORKING_GRID.shape, dtype=torch.bool)
    coverage[30:150, 80:130, 50:100] = True
    labels = torch.full(HALF_GRID.shape, 44, dtype=torch.uint8)
    labels[26:31, 50:55, 34:39], labels[60:65, 50:55, 34:39] = 48, 47
    maps = 0.1 + 0.05 * torch.randn(60, 6, 46, 55, 46)
    maps[:, 0] = 1
    maps[1::2, changed, 12:17, 24:29, 16:21] -= 0.05
    scans = [CoarseInput(torch.zeros(1), labels, each, torch.zeros(133)) for each in maps]
    shared = SharedEnsemble(GradingSettings(networks=networks, epochs=3), coverage)
    sample = one_scan_each(np.arange(40) % 2 == 1)
    train_shared(shared, scans[:40], sample, np.random.default_rng(0))
    grades = torch.stack([shared.grade(scan) for scan in scans[40:]])
    return shared, scans[40], grades[1::2].mean(0) - grades[::2].mean(0)


def test_the_wide_body_finds_a_small_change_in_unseen_people_and_locates_it():
    difference = graded_after_training("shared", 3)[2]
    assert difference[28, 52, 36] > 1
    assert difference[90 - 28, 52, 36].abs() < difference[28, 52, 36] / 2


def test_a_local_grade_comes_from_its_own_tissue_nearby_and_from_nothing_else():
    local, scan, difference = graded_after_training("local", 3)
    assert difference[28, 52, 36] > 1
    assert difference[32, 52, 36].abs() < 0.2  # white matter, 4 mm from that hippocampus
    maps = scan.maps.clone()
    maps[3, 23:] += 0.1  # the right hippocampus
    maps[[1, 2, 4, 5]] += 0.1
    change = local.grade(dataclasses.replace(scan, maps=maps)) - local.grade(scan)
    assert (change[scan.labels == 48] == 0).all()
    assert change[scan.labels == 47].abs().mean() > 0.1


def test_a_thin_structure_keeps_its_own_tissues_grade_at_1_mm():
    local = SharedEnsemble(GradingSettings(), torch.ones(WORKING_GRID.shape, dtype=torch.bool))
    maps = torch.tensor([0.1, 0.2, 1.0, 0.4, -1.0]).view(5, 1, 1, 1).expand(-1, 46, 55, 46)
    labels = torch.full(WORKING_GRID.shape, 44, dtype=torch.uint8)
    labels[61] = 48  # a sheet of hippocampus in white matter, between the points of the 2 mm grid
    assert local.as_one_map(maps, labels)[60:63, 100, 70].tolist() == [-1, 1, -1]


def people(count, seed, where):
    generator, is_patient = torch.manual_seed(seed), np.arange(count) % 2 == 1
    grades = 0.2 * torch.randn(count, 133, generator=generator)
    grades[:, where] += torch.from_numpy(is_patient - 0.5).float()[:, None]
    volumes = 1000 * torch.arange(1, 134) * (1 + 0.1 * torch.rand(count, 133, generator=generator))
    ages = 60 + 20 * torch.rand(count, generator=generator)
    return [Measures(grades, volumes, ages)], Sample(
        np.arange(count), is_patient, ages.double().numpy()
    )


@pytest.mark.parametrize("kind", typing.get_args(ClassifierKind))
def test_every_classifier_learns_and_answers_the_same_alone_as_in_a_batch(kind):
    settings = GradingSettings(classifier=kind, features=("grade", "age"), classifier_epochs=25)
    classifier = fit_classifier(settings, NODES, *people(60, 0, slice(20)), seed=0, members=1)
    [measures], sample = people(40, 1, slice(20))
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
    [measures] = people(2, 1, [HIPPOCAMPUS])[0]
    swapped = measures.grades.clone()
    swapped[:, [HIPPOCAMPUS, CEREBELLUM]] = swapped[:, [CEREBELLUM, HIPPOCAMPUS]]
    change = (
        (classifier(dataclasses.replace(measures, grades=swapped)) - classifier(measures))
        .abs()
        .max()
    )
    assert change > 0.5 if knows else change < 1e-5


def hippocampal_weights(versions, sample, **settings):
    """The change in log-odds for a rise of 1 in the right and in the left grade, and in a third."""
    settings = GradingSettings(**{"features": ("grade",)} | settings)
    classifier = fit_classifier(settings, NODES, versions, sample, seed=0, members=1)
    probes = versions[0][np.zeros(4, dtype=int)]
    probes.grades[[1, 2, 3], [HIPPOCAMPUS, HIPPOCAMPUS + 1, CEREBELLUM]] += 1
    return (classifier(probes)[1:] - classifier(probes)[0]).tolist()


def test_the_readout_relies_less_on_what_another_scanner_changes():
    [measures], sample = people(80, 0, [HIPPOCAMPUS, CEREBELLUM])
    copy = dataclasses.replace(measures, grades=measures.grades.clone())
    copy.grades[:, CEREBELLUM] += 0.4 * torch.randn(80)
    steady, _, unsteady = hippocampal_weights([measures], sample)
    assert unsteady == pytest.approx(steady, rel=0.3)
    steady, _, unsteady = hippocampal_weights([measures, copy], sample)
    assert 0 < unsteady < steady / 5


def test_with_mirror_the_readout_weighs_both_sides_alike():
    right, left, _ = hippocampal_weights(*people(80, 0, [HIPPOCAMPUS]))
    assert abs(left) < right / 10
    versions, sample = people(80, 0, [HIPPOCAMPUS])
    right, left, _ = hippocampal_weights(versions, sample, mirror=True)
    spreads = versions[0].grades.std(0)[[HIPPOCAMPUS, HIPPOCAMPUS + 1]].tolist()
    assert left * spreads[1] == pytest.approx(right * spreads[0], rel=0.15)


def test_the_readout_discounts_what_age_explains():
    def ageing(seed):
        [measures], sample = people(200, seed, [HIPPOCAMPUS])
        measures.grades[:, HIPPOCAMPUS] += 0.2 * (measures.ages - 70)
        return measures, sample

    (measures, sample), (unseen, truth) = ageing(0), ageing(1)
    settings = GradingSettings(features=("grade", "age"))
    classifier = fit_classifier(settings, NODES, [measures], sample, seed=0, members=1)
    assert roc_auc_score(truth.is_patient, unseen.grades[:, HIPPOCAMPUS]) < 0.8
    assert roc_auc_score(truth.is_patient, classifier(unseen)) > 0.98


def test_edges_are_the_papers():
    [measures] = people(30, 0, slice(5))[0]

    def edge(kind):
        graph = GraphBuilder(GradingSettings(edges=kind, volume_reference="cavity"), NODES)
        graph.fit(measures, np.ones(30))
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
