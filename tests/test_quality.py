"""Each unusable scan must fail, and for the right reason."""

import nibabel as nib
import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

import braingrade
from braingrade.imaging.geometry import WORKING_GRID, Volume
from braingrade.imaging.preprocessing import adopt_registered, preprocess
from braingrade.imaging.quality import check_image
from braingrade.imaging.reading import read_image
from braingrade.simulation import SimulatedPerson, simulate_head
from tests.helpers import MNI, anat, save, table


def failures(path, out):
    verdict = braingrade.process_scan(braingrade.Scan(path, age=70), out).verdict
    if verdict.failures:
        row = table(next(out.rglob("*_predictions.tsv"))).iloc[0]
        assert np.isnan(row["probability"])
        assert row["qc"] == "fail"
        assert not list(out.rglob("*statmap*"))
    return {reason.partition(":")[0] for reason in verdict.failures}


@pytest.fixture(scope="module")
def good(data):
    """A real 1 mm head, and which of its voxels are brain."""
    head = read_image(anat(data / "scans", "conformed")).volume
    scan, evidence = preprocess(head)
    to_index = np.linalg.inv(WORKING_GRID.affine) @ np.linalg.inv(scan.to_native) @ head.affine
    brain = ndimage.affine_transform(evidence.brain.numpy(), to_index, 0, head.grid.shape, order=0)
    return head, brain, scan


@pytest.mark.slow
@pytest.mark.parametrize(
    ("label", "reasons"),
    [
        ("t2", {"contrast"}),
        ("cutoff", {"resolution", "coverage"}),
        ("phantom", {"resolution", "registration"}),
    ],
)
def test_the_unusable_scans(data, tmp_path, label, reasons):
    assert failures(anat(data / "unusable", label), tmp_path) >= reasons


@pytest.mark.slow
@pytest.mark.parametrize(
    ("axis", "high", "padded", "stripped"),
    [
        (2, True, False, False),
        (2, False, True, False),
        (1, True, True, True),
        (0, False, False, False),
    ],
)
def test_two_centimetres_of_brain_cropped_off(good, tmp_path, axis, high, padded, stripped):
    head, brain, _ = good
    side = ndimage.find_objects(brain.astype(int))[0][axis]
    kept = [slice(None)] * 3
    kept[axis] = slice(0, side.stop - 20) if high else slice(side.start + 20, None)
    values = head.data.numpy() * (brain | (not stripped))
    image = nib.Nifti1Image(values, head.affine).slicer[tuple(kept)]
    if padded:
        zeros = np.zeros_like(values)
        zeros[tuple(kept)] = values[tuple(kept)]
        image = nib.Nifti1Image(zeros, head.affine)
    path = save(tmp_path / "sub-a_T1w.nii", image.dataobj, image.affine)
    assert failures(path, tmp_path / "out") == {"coverage"}


@pytest.mark.slow
def test_a_flat_contrast(good, tmp_path):
    head, brain, _ = good
    values = head.data.numpy()
    flat = np.where(brain, 100 - 0.08 * values, values * 0.8)
    assert failures(save(tmp_path / "sub-a_T1w.nii", flat, head.affine), tmp_path / "out") == {
        "contrast"
    }


@pytest.mark.slow
@pytest.mark.parametrize(("degrees", "mm"), [(15, 0), (0, 10)])
def test_a_forced_misregistration(good, tmp_path, degrees, mm):
    wrong = np.eye(4)
    wrong[:3] = np.c_[Rotation.from_euler("x", degrees, degrees=True).as_matrix(), [0, mm, 0]]
    path = save(tmp_path / f"sub-a_{MNI}_T1w.nii", good[2].image, wrong @ WORKING_GRID.affine)
    assert "registration" in failures(path, tmp_path / "out")


@pytest.mark.slow
def test_a_registered_whole_head_passes(good):
    scan, evidence = adopt_registered(Volume(good[2].image, WORKING_GRID.affine))
    assert check_image(scan, evidence, declared_coverage=False).status == "pass"
    assert not scan.stripped


@pytest.mark.slow
def test_wrong_voxel_sizes(good, tmp_path):
    path = save(
        tmp_path / "sub-a_T1w.nii", good[0].data, np.diag([1.3, 1.3, 1.3, 1]) @ good[0].affine
    )
    assert failures(path, tmp_path / "out") == {"volumes"}


def test_pure_noise(tmp_path):
    noise = np.abs(np.random.default_rng(0).normal(0, 100, (160, 200, 160))).astype(np.float32)
    assert "noise" in failures(save(tmp_path / "sub-a_T1w.nii", noise, np.eye(4)), tmp_path / "out")


def test_a_blank_image(tmp_path):
    path = save(tmp_path / "sub-a_T1w.nii", torch.zeros(60, 60, 60), np.eye(4))
    assert failures(path, tmp_path / "out") == {"brain"}


@pytest.mark.slow
def test_severe_atrophy_is_no_reason_to_fail(tmp_path):
    head, _ = simulate_head(SimulatedPerson(80, "M", (1.3, 1.3), seed=0), voxel_mm=1.5)
    assert not failures(save(tmp_path / "sub-a_T1w.nii", head.data, head.affine), tmp_path / "out")
