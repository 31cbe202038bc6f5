"""sMRI-PatchNet's parts, each against an independent calculation."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_ind

from braingrade import load_config
from braingrade.cohort.sample import Sample
from braingrade.imaging.geometry import WORKING_GRID
from braingrade.methods.patchnet.patch_classifier.network import PatchNet
from braingrade.methods.patchnet.patch_selection.cells import Cells
from braingrade.methods.patchnet.patch_selection.explainer import Explainer
from braingrade.methods.patchnet.patch_selection.ranking import covered_cells, t_statistics
from braingrade.methods.patchnet.patch_selection.shapley import coalitions, explain, shapley_values
from braingrade.methods.patchnet.settings import PRESETS, PatchNetSettings
from braingrade.methods.patchnet.views import Viewer
from braingrade.runtime.errors import SettingsError


@given(st.integers(1, 6), st.integers(0, 1000))
def test_shapley_values_are_the_mean_gain_over_all_orders(players, seed):
    worth = np.random.default_rng(seed).normal(size=2**players)
    orders, gains = list(itertools.permutations(range(players))), np.zeros(players)
    rows = {frozenset(np.flatnonzero(row)): n for n, row in enumerate(coalitions(players))}
    for order, turn in itertools.product(orders, range(players)):
        before, after = (worth[rows[frozenset(order[:n])]] for n in (turn, turn + 1))
        gains[order[turn]] += (after - before) / len(orders)
    np.testing.assert_allclose(shapley_values(torch.from_numpy(worth)), gains, atol=1e-12)
    assert gains.sum() == pytest.approx(worth[-1] - worth[0])


def test_full_refinement_of_an_additive_game_finds_each_cells_worth():
    own, asked = torch.randn(512, generator=torch.Generator().manual_seed(0)).double(), []

    def worth(present):
        asked.append(len(present))
        return present.double() @ own

    explanation = explain(worth, torch.ones(8, 8, 8, dtype=torch.bool), budget=64)
    np.testing.assert_allclose(explanation.values, own, atol=1e-9)
    assert explanation.evaluations == sum(asked) == 256 * (1 + 8 + 64)


@given(st.integers(0, 1000), st.integers(1, 8))
def test_a_budget_keeps_the_sum_and_follows_the_highest_cells(seed, budget):
    rng = np.random.default_rng(seed)
    occupied = torch.from_numpy(rng.random(512) < 0.4)
    own = torch.from_numpy(rng.normal(0, 0.02, 512)) * occupied
    own[hot := int(rng.choice(occupied.nonzero()[:, 0]))] = 3

    def worth(present):
        return (present.double() @ own - 1).sigmoid()

    explanation = explain(worth, occupied.view(8, 8, 8), budget)
    everything, nothing = worth(torch.tensor([[True], [False]]).expand(2, 512)).tolist()
    assert float(explanation.values.sum()) == pytest.approx(everything - nothing)
    assert (explanation.values.argmax(), explanation.values[~occupied].any()) == (hot, False)
    assert explanation.evaluations <= 256 * (1 + 2 * budget)


def test_the_explainers_values_sum_to_its_change_in_probability(monkeypatch):
    monkeypatch.setattr("braingrade.runtime.devices.has_bfloat16", lambda device: False)
    torch.manual_seed(0)
    coverage = torch.zeros(WORKING_GRID.shape, dtype=torch.bool)
    coverage[60:100, 90:120, 60:80] = True
    explainer = Explainer(PatchNetSettings(refined_cells=2), coverage).eval()
    view = 50 * torch.randn(46, 55, 46) * coverage[::4, ::4, ::4]
    whole, blank = torch.tensor([explainer(view), explainer(0 * view)]).sigmoid().tolist()
    assert abs(whole - blank) > 1e-3
    assert float(explainer.explain(view).values.sum()) == pytest.approx(whole - blank, abs=1e-5)


@given(st.integers(10, 100), st.tuples(*[st.integers(20, 160)] * 3))
def test_a_voxel_lies_in_the_cell_that_has_its_number(size, voxel):
    cells = Cells(size)
    number = cells.numbers(1)[voxel].long()
    centre = cells.points(number[None], 1)[0, 0].numpy()
    assert np.abs(WORKING_GRID.affine[:3] @ [*voxel, 1] - centre).max() <= (size - 1) / 2


def test_the_papers_patches_are_the_cells_own_voxels():
    viewer = Viewer(PRESETS["paper"], torch.ones(WORKING_GRID.shape, dtype=torch.bool))
    view = torch.rand(WORKING_GRID.shape)
    patch = viewer.patches(view, viewer.points(torch.tensor([2 * 64 + 3 * 8 + 4])))
    assert viewer.cells.count == 512
    np.testing.assert_allclose(patch.view(25, 25, 25), view[40:65, 85:110, 90:115], atol=1e-3)


def test_the_papers_network_has_the_size_that_its_layers_add_up_to():
    paper = PRESETS["paper"]
    with torch.device("meta"):
        network = PatchNet(paper.patch_count, paper.patch_size**3, paper.dimension, paper.depth)
    block = 1600 * (36 + 1) + 1600 * (1600 + 1) + 2 * 2 * 1600
    expected = 1600 * (25**3 + 1) + 36 * 1600 + 12 * block + 1601
    assert sum(parameter.numel() for parameter in network.parameters()) == expected == 56_587_201


@pytest.mark.parametrize("count", [1, 9, 16])
def test_blanking_gives_what_patches_of_zeros_give(count):
    torch.manual_seed(0)
    network, patches = PatchNet(count, 27, 8, 2).eval(), 10 * torch.randn(count, 27)
    variants = patches.repeat(count + 1, 1, 1)
    variants[torch.arange(count) + 1, torch.arange(count)] = 0
    torch.testing.assert_close(network.with_each_blanked(patches), network(variants))


def test_t_statistics_are_scipys_and_zero_where_nothing_varies():
    features, is_patient = torch.randn(20, 2, 5).double(), np.arange(20) % 3 == 0
    expected = np.abs(ttest_ind(features[is_patient], features[~is_patient]).statistic).max(0)
    features[..., 4] = 7
    sample = Sample(np.arange(20), is_patient, np.zeros(20))
    np.testing.assert_allclose(t_statistics(features, sample), [*expected[:4], 0])


def test_impossible_patches_are_refused():
    with pytest.raises(SettingsError, match=r"must be a square.*25 or 36, not 30"):
        load_config(method="patchnet", patch_count=30)
    with pytest.raises(SettingsError, match="10 to 100 mm"):
        load_config(method="patchnet", patch_size=2)
    with pytest.raises(SettingsError, match="only 8 cells"):
        covered_cells(Cells(100), torch.ones(WORKING_GRID.shape), 9)


def medicalnet(blocks, width):
    """Tensors as MedicalNet names them. Only its ResNet-10 has learned shortcuts."""
    shapes, inputs = {"conv1": (width, 1, 7, 7, 7), "conv_seg.0": (8, 32, 2, 2, 2)}, width
    norms = {"bn1": width}
    for layer, block in itertools.product(range(4), range(blocks)):
        name, outputs = f"layer{layer + 1}.{block}", width * 2**layer
        shapes[f"{name}.conv1"] = (outputs, inputs, 3, 3, 3)
        shapes[f"{name}.conv2"] = (outputs, outputs, 3, 3, 3)
        norms |= {f"{name}.bn1": outputs, f"{name}.bn2": outputs}
        if blocks == 1 and layer:
            shapes[f"{name}.downsample.0"] = (outputs, inputs, 1, 1, 1)
            norms[f"{name}.downsample.1"] = outputs
        inputs = outputs
    tensors = {f"{name}.weight": 0.1 * torch.randn(shape) for name, shape in shapes.items()}
    for (name, size), part in itertools.product(
        norms.items(), ("weight", "bias", "running_mean", "running_var")
    ):
        tensors[f"{name}.{part}"] = torch.ones(size)
    return {f"module.{name}": value for name, value in tensors.items()}


@pytest.mark.parametrize(("blocks", "kind"), [(1, "resnet10"), (2, "resnet18")])
def test_a_checkpoint_sets_the_explainers_shape(tmp_path, blocks, kind):
    torch.save({"state_dict": medicalnet(blocks, 4)}, tmp_path / "net.pth")
    settings = load_config(method="patchnet", explainer_weights=tmp_path / "net.pth").settings
    assert (settings.explainer, settings.explainer_width) == (kind, 4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: medicalnet(3, 4), r"layer1\.2\.conv1\.weight is \(4, 4, 3, 3, 3\).* absent"),
        (
            lambda: medicalnet(1, 4) | {"module.conv1.weight": torch.ones(4, 3, 7, 7)},
            r"conv1\.weight is \(4, 3, 7, 7\), where a resnet10 has it \(4, 1, 7, 7, 7\)",
        ),
        (lambda: torch.ones(3), "no named tensors"),
        (lambda: torch.nn.Linear(1, 1), "more than tensors"),
    ],
)
def test_a_wrong_checkpoint_is_refused(tmp_path, content, message):
    torch.save(content(), tmp_path / "net.pth")
    with pytest.raises(SettingsError, match=message):
        load_config(method="patchnet", explainer_weights=tmp_path / "net.pth")
