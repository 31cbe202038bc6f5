"""The installed command, on simulated heads."""

import json
import shutil

import nibabel as nib
import numpy as np
import pytest
from bids import BIDSLayout
from scipy import ndimage

import braingrade
from tests.helpers import (
    ALL_MODELS,
    MNI,
    anat,
    command,
    contents,
    qc,
    save,
    table,
    validator_errors,
    voxels,
)

GRADES, VOLUMES = "seg-braincolor_desc-oasis1grading_grades.tsv", "seg-braincolor_morph.tsv"
LABELS, MAP = "seg-braincolor_dseg.nii.gz", "desc-oasis1grading_statmap.nii.gz"


def times(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def test_a_truncated_file_fails_alone(finished, out):
    assert finished.returncode == 65
    assert "sub-cut_T1w.nii.gz is truncated" in finished.stderr
    assert "3 done, 0 skipped, 1 failed" in finished.stderr
    assert qc(out, "cut")["Status"] == "fail"
    assert table(anat(out, "cut", "predictions.tsv"))["probability"].isna().all()
    assert [path.name for path in out.glob(".*")] == [".bidsignore"]


def test_the_output_is_valid_bids(out):
    assert validator_errors(out) == []
    layout = BIDSLayout(out, validate=False, is_derivative=True)
    preproc = layout.get(suffix="T1w", desc="preproc", extension=".nii.gz")
    assert {file.entities["subject"] for file in preproc} == {"left", "reordered", "healthy"}
    assert preproc[0].get_metadata()["SkullStripped"] is False


@pytest.mark.ants
def test_ants_reproduces_the_resampled_image(bids, out):
    import ants

    ours = ants.image_read(str(anat(out, "reordered", f"{MNI}_desc-preproc_T1w.nii.gz")))
    transform = anat(out, "reordered", "from-T1w_to-MNI152NLin2009aSym_mode-image_xfm.mat")
    source = shutil.copy(anat(bids, "reordered"), out.parent / "source.nii.gz")
    theirs = ants.apply_transforms(ours, ants.image_read(str(source)), [str(transform)]).numpy()
    inside = voxels(anat(out, "reordered", f"{MNI}_label-ICC_mask.nii.gz")) > 0

    def agreement(shift=0, axis=0):
        return np.corrcoef(np.roll(theirs, shift, axis)[inside], ours.numpy()[inside])[0, 1]

    assert agreement() > 0.94  # ours is also denoised, corrected and standardised
    assert agreement() > max(agreement(shift, axis) for shift in (-1, 1) for axis in range(3))


@pytest.mark.parametrize("label", ["left", "reordered"])
def test_left_stays_left(bids, out, label):
    volumes = table(anat(out, label, VOLUMES), "name")["volume_mm3"]
    assert volumes["Left Lateral Ventricle"] > 1.3 * volumes["Right Lateral Ventricle"]
    grades = table(anat(out, label, GRADES), "name")["grade"]
    assert grades["Left Hippocampus"] > grades["Right Hippocampus"]
    labels, source = nib.load(anat(out, label, LABELS)), nib.load(anat(bids, label))
    np.testing.assert_allclose(labels.affine, source.affine, atol=1e-4)
    left, right = (
        labels.affine[0] @ [*ndimage.center_of_mass(labels.get_fdata() == value), 1]
        for value in (48, 47)
    )
    assert right - left > 35
    assert (
        source.get_fdata()[labels.get_fdata() == 52].mean()
        < 0.5 * source.get_fdata()[labels.get_fdata() == 45].mean()
    )


def test_storage_order_changes_no_number(out):
    for ending in (GRADES, VOLUMES, "predictions.tsv"):
        first, second = (
            table(anat(out, label, ending)).select_dtypes("number")
            for label in ("left", "reordered")
        )
        centiles = first.columns.str.endswith("centile")  # 0.02 SD is up to 0.8 of one
        assert np.isclose(first, second, 0.01, np.where(centiles, 0.8, 0.02), equal_nan=True).all()


def test_the_tables_agree_with_the_images(out):
    grades = table(anat(out, "left", GRADES), "index")
    for space, tolerance in ((f"{MNI}_", 1e-3), ("", 0.05)):
        labels, values = (voxels(anat(out, "left", space + ending)) for ending in (LABELS, MAP))
        assert np.nanmean(values[labels == 48]) == pytest.approx(
            grades.loc[48, "grade"], abs=tolerance
        )
        assert np.isfinite(values[labels == 48]).mean() == pytest.approx(
            grades.loc[48, "coverage"], abs=tolerance
        )
        assert np.isnan(values[labels == 32]).all()
        assert np.nanmax(np.abs(values)) <= 1
    assert (grades["grade"].isna() == (grades["coverage"] < 0.1)).all()
    volumes = table(anat(out, "left", VOLUMES), "index")
    assert (len(grades), len(volumes)) == (133, 133)
    assert volumes["volume_pct_icc"].sum() == pytest.approx(100, abs=0.01)
    for label in (45, 48, 52):
        assert volumes.loc[label, "volume_mm3"] == pytest.approx(
            (labels == label).sum() * 1.2**3, rel=0.08
        )


def test_the_row_says_which_classifier_answered(out):
    left, healthy = (
        table(anat(out, label, "predictions.tsv")).iloc[0] for label in ("left", "healthy")
    )
    assert (left["classifier"], left["age"], left["in_training"]) == ("with_age", 70, "unknown")
    assert (healthy["classifier"], healthy["predicted"]) == ("without_age", "CN")
    assert "no age" in healthy["notes"]


def test_atrophy_raises_the_probability_at_the_same_age(bids, out, copy):
    healthy = braingrade.process_scan(braingrade.Scan(anat(bids, "healthy"), 70), copy)
    atrophied = table(anat(out, "left", "predictions.tsv"))["probability"][0]
    assert atrophied > healthy.predictions[0]["probability"]


@pytest.mark.slow
def test_a_second_run_gives_the_same_files_with_other_threads(bids, out, tmp_path):
    assert (
        command(
            "braingrade", bids, tmp_path, "participant", "--participant-label", "left", *ALL_MODELS
        ).returncode
        == 0
    )
    for path in (tmp_path / "sub-left/anat").glob("*.tsv"):
        assert path.read_text() == (out / "sub-left/anat" / path.name).read_text()


@pytest.mark.slow
def test_a_rerun_touches_nothing(bids, copy):
    before = times(copy)
    rerun = command("braingrade", bids, copy, "participant", "--nprocs", 1)
    assert "3 already done" in rerun.stderr
    assert times(copy) == before


def test_a_changed_age_or_prevalence_redoes_only_the_prediction(bids, out, copy):
    odds = (p := table(anat(out, "left", "predictions.tsv"))["probability"][0]) / (1 - p)
    before, preproc = times(copy), f"sub-left_{MNI}_desc-preproc_T1w.nii.gz"
    rare = braingrade.Options(prevalence=0.2)
    row = braingrade.process_scan(braingrade.Scan(anat(bids, "left"), 70), copy, rare).predictions[
        0
    ]
    assert row["probability"] == pytest.approx(odds / (odds + 4), abs=0.01)
    stored = json.loads(anat(copy, "left", f"{MNI}_desc-oasis1grading_statmap.json").read_text())
    assert stored["LogOdds"] == pytest.approx(np.log(odds), abs=0.01)
    row = braingrade.process_scan(braingrade.Scan(anat(bids, "left"), 12), copy).predictions[0]
    assert (row["probability"], "age 12" in row["notes"]) == (None, True)
    assert table(anat(copy, "left", GRADES))["grade"].notna().any()
    assert table(anat(copy, "left", VOLUMES))["volume_z"].isna().all()
    assert times(copy)[preproc] == before[preproc]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["native_structures_sub-left_T1w.nii.gz", "sub-left_T1w_seg.nii.gz"]
)
def test_given_labels_fill_the_tables_and_leave_the_probability(bids, out, copy, tmp_path, name):
    own = nib.load(anat(out, "left", LABELS))
    labels = np.asarray(own.dataobj).copy()
    labels[labels == 1] = 46  # fluid, which is none of the 132 structures
    labels[ndimage.binary_dilation(labels == 48)] = 48
    save(tmp_path / "given" / name, labels, own.affine)
    options = braingrade.Options(segmentation=tmp_path / "given")
    row = braingrade.process_scan(
        braingrade.Scan(anat(bids, "left"), 70, "F"), copy, options
    ).predictions[0]
    volumes = table(anat(copy, "left", VOLUMES), "index")
    assert volumes.loc[48, "volume_mm3"] == pytest.approx(
        (labels == 48).sum() * np.linalg.det(own.affine), abs=1
    )
    assert volumes["volume_z"].isna().all()  # the norms are those of our segmenter
    assert row["probability"] == table(anat(out, "left", "predictions.tsv"))["probability"][0]
    assert not braingrade.process_scan(braingrade.Scan(anat(bids, "left"), 70, "F"), copy).computed


@pytest.mark.slow
def test_given_labels_with_swapped_sides_are_refused_and_destroy_nothing(bids, out, copy, tmp_path):
    own = nib.load(anat(out, "left", LABELS))
    save(anat(tmp_path / "given", "left", LABELS), np.asarray(own.dataobj)[::-1], own.affine)
    options = braingrade.Options(segmentation=tmp_path / "given")
    verdict = braingrade.process_scan(braingrade.Scan(anat(bids, "left")), copy, options).verdict
    assert "do not line up" in verdict.failures[0]
    assert contents(copy) == contents(out)
    assert not braingrade.process_scan(braingrade.Scan(anat(bids, "left"), 70, "F"), copy).computed


@pytest.mark.slow
def test_the_demo_is_a_valid_dataset_that_says_it_is_simulated(tmp_path):
    assert command("braingrade-demo", tmp_path / "demo").returncode == 0
    assert validator_errors(tmp_path / "demo") == []
    assert "Simulated" in (tmp_path / "demo/dataset_description.json").read_text()
    assert command("braingrade-demo", tmp_path).returncode == 64


def test_results_outlast_an_input_that_is_absent_for_a_while(bids, out, copy, tmp_path):
    link = anat(tmp_path / "in", "left")
    link.parent.mkdir(parents=True)
    link.symlink_to(tmp_path / "content")
    scan = braingrade.Scan(link, 70, "F")
    assert "datalad get" in braingrade.process_scan(scan, copy).verdict.failures[0]
    shutil.copy(anat(bids, "left"), tmp_path / "content")
    assert not braingrade.process_scan(scan, copy).computed
    assert (
        anat(copy, "left", "predictions.tsv").read_text()
        == anat(out, "left", "predictions.tsv").read_text()
    )
