"""Other templates and atlases, from a made-up TEMPLATEFLOW_HOME whose geometry is known."""

import shutil

import nibabel as nib
import numpy as np
import pytest
import torch
from scipy import ndimage

from braingrade.imaging.geometry import WORKING_GRID, Grid, Volume
from braingrade.imaging.resampling import resample
from braingrade.imaging.template import template
from braingrade.runtime.errors import TableError
from braingrade.spaces.parcel_names import parcel_names
from tests.helpers import MNI, anat, command, save, table, validator_errors, voxels

TO_OTHER = np.array([[0.95, 0, 0, 6], [0, 0.95, 0, -10], [0, 0, 0.95, 4], [0, 0, 0, 1]])
# Stored from right to left, as FSL's templates are.
GRID = Grid(
    (100, 120, 100), np.array([[-2.0, 0, 0, 104], [0, 2, 0, -140], [0, 0, 2, -84], [0, 0, 0, 1]])
)
MAP = "desc-oasis1grading_statmap.nii.gz"


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("templateflow") / "tpl-Other"

    def moved(values, mode):
        return resample(Volume(values, WORKING_GRID.affine), GRID, np.linalg.inv(TO_OTHER), mode)

    save(folder / "tpl-Other_res-02_T1w.nii.gz", 500 * moved(template(), "bilinear"), GRID.affine)
    parcels = torch.zeros(WORKING_GRID.shape, dtype=torch.int16)
    parcels[50:80, 90:140, 78:94], parcels[100:130, 90:140, 78:94] = 1, 2
    parcels[70:110, 40:70, 20:40] = 3  # the cerebellum, which the model does not cover
    for desc in ("a", "b"):
        name = f"tpl-Other_res-02_atlas-Boxes_desc-{desc}_dseg.nii.gz"
        save(folder / name, moved(parcels, "nearest"), GRID.affine)
    (folder / "tpl-Other_atlas-Boxes_dseg.tsv").write_text(
        "index\tname\n0\tleft\n1\t=right\n2\tlow\n"
    )
    for unfetched in ("res-01_T1w", "res-01_atlas-Unfetched_dseg"):
        (folder / f"tpl-Other_{unfetched}.nii.gz").touch()
    (folder / "tpl-Other_res-03_T1w.nii.gz").write_bytes(
        (folder / "tpl-Other_res-02_T1w.nii.gz").read_bytes()[:50_000]
    )
    return folder.parent


def run(bids, out, *options):
    return command("braingrade", bids, out, "participant", "--participant-label", "left", *options)


def given(out, folder):
    """Labels whose cavity is a little larger, so that the map changes."""
    own = nib.load(anat(out, "left", "seg-braincolor_dseg.nii.gz"))
    labels = np.asarray(own.dataobj)
    labels = np.where(labels > 0, labels, 44 * (np.roll(labels, 3, axis=0) > 0))
    return save(
        folder / "given/sub-left_T1w_seg.nii.gz", labels.astype(np.uint8), own.affine
    ).parent


@pytest.mark.slow
def test_maps_and_grades_land_where_the_known_affine_puts_them(bids, copy, filled, monkeypatch):
    monkeypatch.setenv("TEMPLATEFLOW_HOME", str(filled))
    before = sorted(filled.rglob("*"))
    options = "--output-spaces", "Other:res-2", "T1w", "--atlas", "Boxes:desc-a"
    assert (result := run(bids, copy, *options)).returncode == 0, result.stderr
    own = voxels(anat(copy, "left", f"{MNI}_{MAP}"))
    other = nib.load(anat(copy, "left", f"space-Other_res-2_{MAP}"))
    np.testing.assert_allclose(other.affine, GRID.affine)
    to_own = np.linalg.inv(TO_OTHER @ WORKING_GRID.affine) @ GRID.affine
    expected = ndimage.affine_transform(own, to_own, output_shape=GRID.shape, order=0, cval=np.nan)
    assert np.nanmean(np.abs(other.get_fdata() - expected)) < 0.01
    assert (np.isnan(other.get_fdata()) != np.isnan(expected)).sum() < 0.1 * np.isfinite(
        expected
    ).sum()
    grades = table(anat(copy, "left", "seg-Boxesa_desc-oasis1grading_grades.tsv"), "name")
    atlas = voxels(filled / "tpl-Other/tpl-Other_res-02_atlas-Boxes_desc-a_dseg.nii.gz")
    parcels = ndimage.affine_transform(
        atlas, np.linalg.inv(to_own), output_shape=own.shape, order=0
    )
    for number, name in enumerate(("left", "'=right"), 1):
        mean = np.nanmean(own[parcels == number])
        assert grades.loc[name, "grade"] == pytest.approx(mean, abs=0.02)
    assert (grades.loc["low", "coverage"], np.isnan(grades.loc["low", "grade"])) == (0, True)
    assert validator_errors(copy) == []
    assert "from TemplateFlow" in (copy / "sub-left.html").read_text()
    assert "1 already done" in run(bids, copy, *options).stderr
    sidecars = [*copy.glob("sub-left/anat/*Other*.json"), *copy.glob("sub-left/anat/*Boxes*.json")]
    assert run(bids, copy, "--prevalence", 0.2).returncode == 0  # which leaves the map as it is
    assert {"Outdated" in path.read_text() for path in sidecars} == {False}
    assert run(bids, copy, "--segmentation", given(copy, copy.parent)).returncode == 0
    assert {"Outdated" in path.read_text() for path in sidecars} == {True}
    assert sorted(filled.rglob("*")) == before


@pytest.mark.parametrize(
    ("options", "messages"),
    [
        (
            ["--output-spaces", "Other:res-1"],
            [
                "tpl-Other_res-01_T1w.nii.gz is missing or empty",
                "templateflow get Other --resolution 01",
            ],
        ),
        (["--atlas", "Unfetched"], ["get Other --resolution 01 --atlas Unfetched --suffix dseg"]),
        (["--atlas", "Boxes"], ["ambiguous. Add one of :desc-a, :desc-b"]),
        (["--output-spaces", "Other:res-3"], ["res-03_T1w.nii.gz is truncated", "delete"]),
        (["--atlas", "Boxes:desc-a", "--model", "oasis1patchnet"], ["oasis1patchnet gives none"]),
        (["--output-spaces", "Other:2mm"], [":cohort-, :res-"]),
    ],
)
def test_what_is_not_there_is_named_before_any_scan(
    bids, tmp_path, filled, monkeypatch, options, messages
):
    monkeypatch.setenv("TEMPLATEFLOW_HOME", str(shutil.copytree(filled, tmp_path / "home")))
    result = run(bids, tmp_path / "out", *options)
    assert result.returncode == 64
    assert all(message in result.stderr for message in messages), result.stderr
    assert not list(tmp_path.glob("out/sub-*"))


def test_an_absent_home_is_not_created(bids, tmp_path, monkeypatch):
    monkeypatch.setenv("TEMPLATEFLOW_HOME", str(tmp_path / "home"))
    result = run(bids, tmp_path / "out", "--output-spaces", "MNI152NLin6Asym")
    assert "templateflow get MNI152NLin6Asym --suffix T1w" in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_names_that_count_from_zero_are_shifted_only_when_that_is_certain(tmp_path):
    (path := tmp_path / "names.tsv").write_text("index\tname\n0\ta\n1\tb\n2\tc\n3\td\n")
    assert parcel_names(path, [1, 2, 4]) == {1: "a", 2: "b", 3: "c", 4: "d"}
    with pytest.raises(TableError, match="index 0 is 'a'"):
        parcel_names(path, [1, 2, 3])
    path.write_text(path.read_text().replace("\ta", "\tBackground"))
    assert parcel_names(path, [1, 2, 3])[1] == "b"
