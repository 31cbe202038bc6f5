"""The real networks, when memory runs out."""

import contextlib
import copy

import pytest
import torch
from torch.nn.modules.module import register_module_forward_pre_hook

from braingrade.imaging.geometry import HALF_GRID, WORKING_GRID
from braingrade.methods.grading.settings import GradingSettings
from braingrade.methods.grading.unets import separate
from braingrade.methods.grading.unets.unet import UNet, learned_state
from braingrade.methods.patchnet.patch_classifier.network import PatchNet
from braingrade.methods.patchnet.patch_selection.explainer import Explainer
from braingrade.methods.patchnet.patch_selection.resnet import ResNet
from braingrade.methods.patchnet.settings import PatchNetSettings
from braingrade.runtime.devices import Batching
from braingrade.runtime.errors import SettingsError
from braingrade.runtime.optimisers import WholeBatches
from tests.precision import computing_in
from tests.test_grading import scan_of

# Each network that is trained in whole batches, and the shape of one example.
NETWORKS = {
    "unet": (lambda: UNet(2), (1, 16, 16, 16)),
    "resnet": (lambda: ResNet("resnet10", 2), (24, 24, 24)),
    "patchnet": (lambda: PatchNet(4, 27, 8, 2), (4, 27)),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@contextlib.contextmanager
def memory_for(values):
    """In float32, networks run out of memory on a larger input than this. At least one must."""
    refused = []

    def check(module, inputs):
        if isinstance(module, UNet | ResNet | PatchNet) and inputs[0].numel() > values:
            refused.append(module)
            raise torch.OutOfMemoryError

    with computing_in(torch.float32), register_module_forward_pre_hook(check):
        yield
    assert refused


@pytest.mark.parametrize("networks", ["separate", "individual"])
def test_grades_are_the_same_with_little_memory(networks, monkeypatch):
    monkeypatch.setitem(separate.MEMBERS_AT_ONCE, "cpu", 6)
    coverage = torch.zeros(WORKING_GRID.shape, dtype=torch.bool)
    coverage[:10, :10, :90] = True  # four locations, which then go as three and one
    ensemble = separate.SeparateEnsemble(GradingSettings(networks=networks, width=4), coverage)
    ensemble.adopt(learned_state(UNet(4)) for _ in range(ensemble.members))
    scan = scan_of(10 * torch.rand(HALF_GRID.shape))
    with computing_in(torch.float32):
        whole = ensemble.grade_patches(scan)
    assert (whole[3] - whole[0]).abs().max() > 0.01
    with memory_for(3 * whole[0].numel()):
        torch.testing.assert_close(ensemble.grade_patches(scan), whole)


def test_shapley_values_are_the_same_with_little_memory():
    coverage = torch.zeros(WORKING_GRID.shape, dtype=torch.bool)
    coverage[60:100, 90:120, 60:80] = True
    explainer = Explainer(PatchNetSettings(refined_cells=1), coverage).eval()
    view = 50 * torch.randn(46, 55, 46) * coverage[::4, ::4, ::4]
    with computing_in(torch.float32):
        whole = explainer.explain(view).values
    assert whole.abs().max() > 1e-4
    with memory_for(3 * explainer.image(view).numel()):
        torch.testing.assert_close(explainer.explain(view).values, whole, atol=1e-6, rtol=0)


@pytest.mark.parametrize(("build", "shape"), NETWORKS.values(), ids=NETWORKS)
def test_after_running_out_of_memory_a_step_is_the_same_with_its_batch_statistics(build, shape):
    network, x, attempts = build().train(), torch.randn(10, *shape), []
    plain = copy.deepcopy(network)

    def loss():
        attempts.append(network(x).square().mean())
        if len(attempts) == 1:
            attempts[0].backward()  # the worst case: statistics and gradients are both touched
            raise torch.OutOfMemoryError
        return attempts[-1]

    with computing_in(torch.float32):
        plain(x).square().mean().backward()
        WholeBatches(network).backward(loss)
    torch.testing.assert_close(network.state_dict(), plain.state_dict())
    torch.testing.assert_close(*([p.grad for p in each.parameters()] for each in (network, plain)))


def test_a_training_batch_that_cannot_fit_is_refused_and_not_split():
    network, x = PatchNet(4, 27, 8, 2), torch.randn(10, 4, 27)
    with pytest.raises(SettingsError, match="Lower batch_size"), memory_for(x[:5].numel()):
        WholeBatches(network).backward(lambda: network(x).sum())


def test_the_error_is_raised_when_not_even_one_example_fits():
    network, x, tried = PatchNet(4, 27, 8, 2).eval(), torch.randn(10, 4, 27), []

    def compute(part):
        tried.append(len(x[part]))
        return network(x[part])

    with pytest.raises(torch.OutOfMemoryError), memory_for(0):
        list(Batching(4).map(compute, len(x)))
    assert tried == [4, 2, 1]
