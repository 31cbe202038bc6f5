"""A real card's kernels, precision and memory, which the stand-in lacks. Data are simulated."""

import dataclasses

import numpy as np
import pytest
import torch

import braingrade
from braingrade.methods.bundles import MODEL
from tests.helpers import ALL_MODELS, anat, table
from tests.test_device_training import SETTINGS, study, weights_and_log_odds  # noqa: F401

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("error:.*deterministic")]


def results(bids, out, device):
    scan = braingrade.Scan(anat(bids, "left"), age=70, sex="F")
    braingrade.process_scan(scan, out, braingrade.Options(ALL_MODELS[1:], device=device))
    return (
        table(anat(out, "left", "predictions.tsv"), "model")["probability"],
        table(anat(out, "left", "seg-braincolor_morph.tsv"))["volume_mm3"],
    )


@pytest.fixture(scope="module")
def on_cpu(bids, tmp_path_factory):
    return results(bids, tmp_path_factory.mktemp("cpu"), "cpu")


@pytest.fixture(params=[False, True], ids=["roomy", "full"])
def is_full(request):
    braingrade.Options(device="cuda").resolve()
    torch.cuda.empty_cache()
    if request.param:
        room = torch.cuda.memory_reserved() + 2**27
        torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    yield request.param
    torch.cuda.set_per_process_memory_fraction(1.0)


def test_a_scan_gets_the_cpus_result(bids, on_cpu, is_full, tmp_path, caplog):
    probabilities, volumes = results(bids, tmp_path, "cuda")
    assert ("the CPU takes over" in caplog.text) == is_full
    assert probabilities.notna().sum() == 3
    np.testing.assert_allclose(probabilities, on_cpu[0], atol=0.02)
    np.testing.assert_allclose(volumes, on_cpu[1], rtol=0.02, atol=10)


@pytest.mark.parametrize("name", SETTINGS)
def test_one_seed_trains_one_model(study, name, tmp_path):  # noqa: F811
    config = braingrade.load_config(**SETTINGS[name])
    there = dataclasses.replace(study, config=config, device="cuda")
    first, second = (weights_and_log_odds(there, tmp_path / run) for run in "ab")
    assert first[1][MODEL].isfinite().all()
    torch.testing.assert_close(first, second, atol=0, rtol=0, equal_nan=True)
