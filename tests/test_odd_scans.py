"""One real head, changed in the ways in which users' scans differ, from file to result."""

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

import braingrade
from benchmarks.perturbations import moved
from tests.helpers import anat, qc, save, table, voxels

pytestmark = pytest.mark.slow

LABEL, AGE = "OAS10019", 89
LABELS = "seg-braincolor_dseg.nii.gz"


def results(image, folder):
    path = anat(folder / "in", LABEL, "T1w.nii")
    path.parent.mkdir(parents=True)
    image.to_filename(path)
    outcome = braingrade.process_scan(braingrade.Scan(path, AGE), folder / "out")
    if outcome.verdict.failures:
        assert outcome.predictions[0]["probability"] is None
        return None
    volumes = table(anat(folder / "out", LABEL, "seg-braincolor_morph.tsv"), "index")["volume_mm3"]
    return outcome.predictions[0]["probability"], volumes[[47, 48, 51, 52]]


@pytest.fixture(scope="module")
def clean(data, tmp_path_factory):
    folder, image = tmp_path_factory.mktemp("clean"), nib.load(anat(data / "scans", LABEL))
    found = results(image, folder)
    labels = nib.as_closest_canonical(nib.load(anat(folder / "out", LABEL, LABELS)))
    image = nib.as_closest_canonical(image)
    return found, image.get_fdata(dtype=np.float32), image.affine, np.asarray(labels.dataobj)


def assert_same(found, clean):
    assert found[0] == pytest.approx(clean[0][0], abs=0.06)
    np.testing.assert_allclose(found[1], clean[0][1], rtol=0.05)


def test_defaced_with_a_long_neck_and_holes_far_from_the_origin(clean, tmp_path):
    _, values, affine, labels = clean
    values = values.copy()
    y, z = (np.flatnonzero(labels.any(axes)) for axes in ((0, 2), (0, 1)))
    face = np.zeros(values.shape, bool)
    face[:, y[-1] - 55 :, : z[0] + 55] = True
    values[face & ~ndimage.binary_dilation(labels > 0, iterations=4)] = 0
    values[:3, :3, -1] = np.nan
    values = np.pad(values, ((0, 0), (0, 0), (110, 0)), mode="edge")
    far = affine.copy()
    far[:3, 3] += (400, -300, 900)
    assert_same(results(nib.Nifti1Image(values, far), tmp_path), clean)
    assert qc(tmp_path / "out", LABEL)["NonFiniteVoxels"] == 9


def test_tilted_by_thirty_degrees(data, clean, tmp_path):
    assert_same(results(moved(anat(data / "scans", LABEL), 30, room=30), tmp_path), clean)


def test_half_millimetre_voxels(data, clean, tmp_path):
    image = moved(anat(data / "scans", LABEL), 0, room=0, voxel_mm=0.5)
    assert_same(results(image, tmp_path), clean)
    native = voxels(anat(tmp_path / "out", LABEL, LABELS))
    assert native.shape == image.shape
    assert (native == 48).sum() * 0.5**3 == pytest.approx(clean[0][1][48], rel=0.1)


def test_an_mp2rage_background_gives_the_same_result_or_none(clean, tmp_path):
    _, values, affine, labels = clean
    white = np.median(values[labels == 45])
    # Wherever there is no signal, such an image has noise over its whole range.
    noise = np.random.default_rng(0).uniform(0, 1.3 * white, values.shape).astype(np.float32)
    silent = (ndimage.uniform_filter(values, 3) < 0.2 * white) & (labels == 0)
    found = results(nib.Nifti1Image(np.where(silent, noise, values), affine), tmp_path)
    if found is not None:
        assert_same(found, clean)


@pytest.mark.parametrize(
    "levels",  # of air, fluid, grey matter, white matter and fat
    [(0, 10, 100, 75, 90), (0, 110, 100, 85, 110), (-1000, 8, 38, 28, -80)],
    ids=["FLAIR", "PD", "CT"],
)
def test_a_simulated_other_contrast_gets_no_probability(clean, tmp_path, levels):
    _, values, affine, labels = clean
    fluid, grey, white = (np.median(values[labels == label]) for label in (52, 143, 45))
    other = np.interp(values, [0.3 * fluid, fluid, grey, white, 2 * white], levels)
    assert results(nib.Nifti1Image(other.astype(np.float32), affine), tmp_path) is None


def test_sessions_and_runs_each_get_their_own_result(data, tmp_path):
    stems = {"sub-01/ses-1/anat/sub-01_ses-1": 0, "sub-01/ses-1/anat/sub-01_ses-1_acq-b_run-2": 1}
    sources = sorted((data / "ixi").glob("sub-*/anat/*_T1w.nii.gz"))
    cavities = []
    for stem, number in stems.items():
        image = nib.load(sources[number])
        path = save(tmp_path / f"in/{stem}_T1w.nii.gz", image.dataobj, image.affine)
        braingrade.process_scan(braingrade.Scan(path), tmp_path / "out")
    for stem, number in stems.items():
        given = nib.load(next((data / "ixi-labels" / sources[number].parts[-3]).rglob("*.nii.gz")))
        cavity = np.count_nonzero(given.dataobj) * abs(np.linalg.det(given.affine))
        cavities.append(
            table(tmp_path / f"out/{stem}_seg-braincolor_morph.tsv")["volume_mm3"].sum()
        )
        assert cavities[-1] == pytest.approx(cavity, rel=0.03)
    assert abs(cavities[0] / cavities[1] - 1) > 0.03
