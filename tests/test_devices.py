"""Choosing a device, and all of a scan's stages on a stand-in for a GPU."""

import numpy as np
import pytest
import torch

import braingrade
from braingrade.runtime import devices, gpu_check
from braingrade.runtime.errors import SettingsError
from tests.helpers import anat, table
from tests.reruns import VOLUMES, predictions
from tests.second_device import SecondDevice, second_device

MODELS = "oasis1grading", "oasis1patchnet", "lifespan"


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Two cards, a driver, and the CUDA build of torch. What they compute is up to the test."""
    for card in ("0", "1"):
        (tmp_path / card).mkdir()
    monkeypatch.setattr(gpu_check, "DRIVERS", (tmp_path,))
    monkeypatch.setattr(gpu_check, "HOST_CARDS", tmp_path)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(devices, "_make_repeatable", lambda: None)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    caches = gpu_check.gpu_problem, devices._best_device
    for cache in caches:
        cache.cache_clear()
    yield monkeypatch
    for cache in caches:
        cache.cache_clear()


class OldCard(SecondDevice):
    def _placed(self, result):
        raise RuntimeError("CUDA error: no kernel image is available\nSearch for it in the docs")


class FaultyCard(SecondDevice):
    def _placed(self, result):
        return super()._placed(result.mul_(1.1) if isinstance(result, torch.Tensor) else result)


@pytest.mark.parametrize(("size", "padding"), [(2, 0), (3, 1)])
def test_repeatable_pooling_equals_torchs(size, padding):
    batch = torch.randn(2, 3, 8, 11, 6, generator=torch.manual_seed(0), requires_grad=True)
    expected = torch.nn.functional.max_pool3d(batch, size, 2, padding)
    with SecondDevice():
        pooled = devices.max_pool(batch.to("cuda"), size, padding).cpu()
    torch.testing.assert_close(pooled, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(p.square().sum(), batch) for p in (pooled, expected))
    )


def test_a_working_card_is_chosen(machine):
    with SecondDevice():
        assert devices.choose_device("auto").type == "cuda"


@pytest.mark.parametrize(
    ("card", "cause"), [(OldCard, "no kernel image is available"), (FaultyCard, "from the CPU's")]
)
def test_a_bad_card_is_named_and_left(machine, caplog, card, cause):
    with card():
        assert [devices.choose_device("auto").type for _ in range(2)] == ["cpu", "cpu"]
        assert caplog.text.count(cause) == 1
        with pytest.raises(SettingsError, match=cause):
            devices.choose_device("cuda")


def test_a_job_without_a_card_uses_the_cpu_in_silence(machine, caplog):
    machine.setenv("CUDA_VISIBLE_DEVICES", "")
    assert (devices.choose_device("auto").type, caplog.text) == ("cpu", "")


def test_the_cpu_build_and_a_missing_card_are_told_apart(machine):
    assert gpu_check.gpu_problem("cuda:2") == "torch sees 2 GPU(s)"
    machine.setattr(torch.version, "cuda", None)
    assert "CPU build of torch" in gpu_check.gpu_problem("cuda")


def test_a_container_that_lost_its_list_of_cards_takes_none(machine):
    machine.setenv("APPTAINER_CONTAINER", "braingrade.sif")
    with SecondDevice():
        assert "--env CUDA_VISIBLE_DEVICES" in gpu_check.gpu_problem("cuda")
        gpu_check.gpu_problem.cache_clear()
        machine.setenv("CUDA_VISIBLE_DEVICES", "0,1")
        assert gpu_check.gpu_problem("cuda") is None


def test_the_stand_in_refuses_what_cuda_would():
    with second_device():
        there = torch.ones(3).to("cuda")[1:] * 2
        assert (there.is_cuda, there.cpu().numpy().tolist()) == (True, [2, 2])
        with pytest.raises(RuntimeError, match="two devices"):
            there + torch.ones(2)
        with pytest.raises(RuntimeError, match="two devices"):
            torch.ones(3)[there.long()]
        with pytest.raises(TypeError):
            there.numpy()


@pytest.mark.slow
@pytest.mark.parametrize("room", [float("inf"), 2**24], ids=["roomy", "full"])
def test_every_stage_gives_the_cpus_result_on_a_second_device(bids, out, tmp_path, caplog, room):
    scan = braingrade.Scan(anat(bids, "left"), age=70, sex="F")
    with second_device(room) as device:
        braingrade.process_scan(scan, tmp_path, braingrade.Options(MODELS, device="cuda"))
    assert caplog.text.count("the CPU takes over") == (3 if room < 2**30 else 0)
    assert device.operations > (0 if room < 2**30 else 10_000)
    found, expected = (predictions(each)["probability"] for each in (tmp_path, out))
    np.testing.assert_allclose(found[expected.index], expected, atol=0.02)
    found, expected = (table(anat(each, "left", VOLUMES))["volume_mm3"] for each in (tmp_path, out))
    np.testing.assert_allclose(found, expected, rtol=0.02)
