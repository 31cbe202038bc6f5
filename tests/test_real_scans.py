"""The installed command and the bundled models, on real scans."""

import numpy as np
import pytest

import braingrade
from recipes.segmenter.sources import ixi_split
from tests.helpers import MNI, anat, command, dice, qc, table, validator_errors, voxels

pytestmark = pytest.mark.slow

LABELS, VOLUMES = "seg-braincolor_dseg.nii.gz", "seg-braincolor_morph.tsv"
GRADES = "seg-braincolor_desc-oasis1grading_grades.tsv"


def run(root, out, *labels):
    selection = ["--participant-label", *labels] if labels else []
    result = command("braingrade", root, out, "participant", *selection)
    assert result.returncode == 0, result.stderr


def test_scans_of_five_scanners_get_every_result(data, tmp_path):
    run(data / "scans", tmp_path)
    assert validator_errors(tmp_path) == []
    for label in ("OAS10019", "conformed", "longneck", "sagittal", "stripped"):
        assert qc(tmp_path, label)["Status"] == "pass"
        assert 0 < table(anat(tmp_path, label, "predictions.tsv"))["probability"][0] < 1
        assert (
            table(anat(tmp_path, label, GRADES), "index")
            .loc[[47, 48], "grade"]
            .between(-1, 1)
            .all()
        )
        volumes = table(anat(tmp_path, label, VOLUMES), "index")["volume_mm3"]
        assert volumes[[47, 48]].between(2500, 6000).all()
        assert np.isnan(volumes[1]) == (label == "stripped")
        assert (
            voxels(anat(tmp_path, label, LABELS)).shape == voxels(anat(data / "scans", label)).shape
        )
    assert qc(tmp_path, "OAS10019")["CavityMl"] == pytest.approx(1536, rel=0.1)  # OASIS's own eTIV


def test_the_segmenter_matches_the_labels_of_a_person_it_never_saw(data, tmp_path):
    label = ixi_split(data)[1][10].removeprefix("sub-")
    run(data / "ixi", tmp_path, label)
    ours, theirs = (voxels(anat(root, label, LABELS)) for root in (tmp_path, data / "ixi-labels"))
    assert np.mean([dice(ours == value, theirs == value) for value in np.unique(theirs)[2:]]) > 0.75
    assert dice(ours > 0, theirs > 0) > 0.96
    z = table(anat(tmp_path, label, VOLUMES))["volume_z"]
    assert (z.count(), 0.5 < (z**2).mean() < 2.5) == (133, True)


@pytest.mark.parametrize("label", ["OAS10001", "OAS10004"])
def test_a_stripped_brain_passes_and_its_hippocampi_agree_with_freesurfer(data, tmp_path, label):
    scan = braingrade.Scan(anat(data / "oasis1-whole", label))
    assert braingrade.process_scan(scan, tmp_path).verdict.status == "pass"
    ours, theirs = (
        voxels(anat(root, label, LABELS)) for root in (tmp_path, data / "oasis1-whole-labels")
    )
    assert min(dice(ours == value, theirs == value) for value in (47, 48)) > 0.7


def test_a_slab_is_graded_without_registration(data, tmp_path):
    run(data / "oasis1-slabs", tmp_path, "OAS10015")
    assert validator_errors(tmp_path) == []
    row = table(anat(tmp_path, "OAS10015", "predictions.tsv")).iloc[0]
    assert (row["in_training"], row["qc"]) == ("true", "pass")
    assert "MissingBrain" not in qc(tmp_path, "OAS10015")
    assert table(anat(tmp_path, "OAS10015", VOLUMES)).iloc[:, 2:].isna().all(axis=None)
    coverage = table(anat(tmp_path, "OAS10015", GRADES), "name")["coverage"]
    assert 0.15 < coverage["Left Hippocampus"] < 0.5  # of a typical one, and this one is small
    assert coverage["Left Amygdala"] < 0.1
    seen = voxels(anat(data / "oasis1-slabs", "OAS10015", f"{MNI}_desc-coverage_mask.nii.gz")) > 0
    assert seen[voxels(anat(tmp_path, "OAS10015", LABELS)) > 0].mean() > 0.99


def test_an_old_test_brain_matches_its_manual_labels(data, tmp_path):
    name = "sub-OAS10220/ses-1/anat/sub-OAS10220_ses-1_"
    scan = braingrade.Scan(data / f"miccai/{name}T1w.nii.gz")
    braingrade.process_scan(scan, tmp_path, braingrade.Options(models=()))
    ours, manual = (voxels(root / f"{name}{LABELS}") for root in (tmp_path, data / "miccai-labels"))
    scores = {value: dice(ours == value, manual == value) for value in np.unique(manual)[2:]}
    assert np.mean([*scores.values()]) > 0.74
    assert (scores[47] + scores[48]) / 2 > 0.85
    sums = table(tmp_path / f"{name}composites.tsv", "name").loc["Hippocampus"]
    left, right = table(tmp_path / f"{name}{VOLUMES}", "index")["volume_mm3"][[48, 47]]
    assert sums["volume_mm3"] == pytest.approx(np.isin(manual, (47, 48)).sum(), rel=0.08)
    assert sums["asymmetry_pct"] == pytest.approx(200 * (left - right) / (left + right), abs=0.02)
