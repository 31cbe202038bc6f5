"""Each method trains on the stand-in for a GPU, and gives the CPU's model. Data are simulated."""

import dataclasses

import numpy as np
import pytest
import torch

import braingrade
from braingrade.cohort.classes import sample_of
from braingrade.imaging.geometry import WORKING_GRID
from braingrade.methods.inputs.kinds import prepare
from braingrade.methods.protocol import Z_SCORES
from braingrade.runtime.tasks import Workers, run_tasks
from braingrade.runtime.weights import load_tensors, save_mask, save_tensors
from braingrade.training import other_scanners
from braingrade.training.folds import Fold
from braingrade.training.plans import plan_of
from braingrade.training.study import Study
from tests.second_device import second_device
from tests.test_other_scanners import slab  # noqa: F401

pytestmark = pytest.mark.slow

ROWS = np.arange(20)  # odd ones are patients, and the last four are held out
GRADING = {"locations_per_axis": 3, "width": 2, "epochs": 1, "inner_folds": 2}
PATCHNET = {"method": "patchnet", "patch_count": 4, "inner_folds": 2, "epochs": 1,
            "explainer_width": 2, "explainer_epochs": 1, "explained_patients": 1,
            "refined_cells": 1}  # fmt: skip
SETTINGS = {
    "grading": GRADING,
    "grading, shared": GRADING | {"networks": "shared"},
    "grading, paper": GRADING | {"preset": "paper", "classifier_epochs": 1},
    "patchnet": PATCHNET,
    "patchnet, intensity": PATCHNET | {"input": "intensity", "scanner_copies": 0},
    "volumes": {"method": "volumes"},
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A filled cache: a block of white matter, with a hippocampus that is smaller in patients."""
    home, generator = tmp_path_factory.mktemp("cache"), torch.manual_seed(0)
    scans = [
        braingrade.LabelledScan(braingrade.Scan(home / f"sub-{n}_T1w.nii", 60 + n), bool(n % 2))
        for n in ROWS
    ]
    keys, config = [f"scan{n}" for n in ROWS], braingrade.TrainingConfig()
    study = Study(scans, sample_of(scans), keys, home, home / "coverage.safetensors", config, "cpu")
    coverage = torch.zeros(WORKING_GRID.shape, dtype=torch.bool)
    coverage[68:112, 88:118, 68:112] = True
    save_mask(study.coverage_path, coverage)
    for patient in (0, 1):
        labels = torch.full(WORKING_GRID.shape, 44, dtype=torch.uint8)
        labels[76 : 96 - 6 * patient, 94:112, 76:92] = 48
        image = 250 - 100.0 * (labels == 48)
        coarse, fine = (prepare(kind, image, labels, coverage) for kind in ("coarse", "fine"))
        for row in ROWS[patient::2]:
            for copy in (0, 1):
                noise = 0.05 * torch.randn(coarse["maps"].shape, generator=generator)
                noisy = coarse | {"maps": (coarse["maps"] + noise).half()}
                save_tensors(study.cached(row, "coarse", copy), noisy)
            save_tensors(study.cached(row, "fine"), fine)
            z = torch.randn(133, generator=generator).double() - patient
            save_tensors(study.cached(row, Z_SCORES), {"z": z})
    return study


def weights_and_log_odds(study, folder):
    fold = Fold(study, "fold", ROWS[:16], ROWS[16:], folder)
    tasks = study.preparation() + study.copying(0) + plan_of(study.config.method).fold_tasks(fold)
    list(run_tasks(tasks, Workers()))
    return load_tensors(fold.weights), load_tensors(fold.tested)


@pytest.mark.parametrize("name", SETTINGS)
def test_training_on_a_second_device_gives_the_cpus_model(study, name, tmp_path, monkeypatch):
    monkeypatch.setattr("braingrade.runtime.optimisers.MIN_STEPS_PER_EPOCH", 2)
    study = dataclasses.replace(study, config=braingrade.load_config(**SETTINGS[name]))
    monkeypatch.setattr("braingrade.runtime.devices.has_bfloat16", lambda device: False)
    expected = weights_and_log_odds(study, tmp_path / "cpu")
    with second_device() as device:
        found = weights_and_log_odds(dataclasses.replace(study, device="cuda"), tmp_path / "card")
    assert (device.operations > 500) == (name != "volumes")  # its few sums stay on the CPU
    torch.testing.assert_close(found, expected, atol=2e-3, rtol=2e-3, equal_nan=True)


@pytest.mark.parametrize("change", other_scanners.CHANGES, ids=lambda change: change.__name__)
def test_a_copy_from_another_scanner_is_the_cpus(slab, change, monkeypatch):  # noqa: F811
    monkeypatch.setattr(other_scanners, "CHANGES", {change: 1.0})
    expected = other_scanners.on_another_scanner(slab, np.random.default_rng(0)).image
    with second_device():
        there = dataclasses.replace(
            slab, image=slab.image.to("cuda"), coverage=slab.coverage.to("cuda")
        )
        found = other_scanners.on_another_scanner(there, np.random.default_rng(0)).image
        assert found.is_cuda
    torch.testing.assert_close(found, expected)
