"""Running again never loses, mixes or changes a result unasked."""

import dataclasses
import gzip
import json
import os
import shutil

import nibabel as nib
import numpy as np
import pytest
from scipy.special import expit, logit

import braingrade
from bids_app.main import main
from braingrade.methods.bundles import open_bundle, seal_bundle
from braingrade.runtime.errors import ConflictError
from tests.helpers import MNI, anat, contents, dataset, save, table
from tests.reruns import VOLUMES, own_norms, predictions, set_version, z_scores

pytestmark = pytest.mark.usefixtures("quickly")
GRADING, PATCHNET = "oasis1grading", "oasis1patchnet"
MAP = f"{MNI}_desc-{GRADING}_statmap.nii.gz"


@pytest.fixture
def source(bids, tmp_path):
    """A dataset of its own, with the scan that the output folder knows as sub-left."""
    root = dataset(tmp_path / "in", participants="participant_id\tage\tsex\nsub-left\t70\tF\n")
    anat(root, "left").parent.mkdir(parents=True)
    shutil.copy(anat(bids, "left"), anat(root, "left"))
    return root


@pytest.fixture
def run(source, copy, capsys):
    def run(*options, level="participant"):
        code = main([str(each) for each in (source, copy, level, "--nprocs", 1, *options)])
        run.out, run.err = capsys.readouterr()
        return code

    return run


def left(out):
    return {name: value for name, value in contents(out).items() if name.startswith("sub-left")}


def dry_run(run, *options):
    run("--dry-run", *options)
    return dict(zip(*(line.split("\t") for line in run.out.splitlines()), strict=True))


def test_a_new_version_keeps_another_models_result_and_marks_it(run, out, copy, monkeypatch):
    set_version(monkeypatch, "9.9.9")
    planned = dry_run(run)
    assert planned["replaced"] == f"preprocessing, segmentation, volumes, {GRADING}, lifespan"
    assert (planned["outdated"], left(copy)) == (PATCHNET, left(out))
    assert run() == 0
    assert "0 computed, 5 replaced, 0 kept, 1 kept as outdated" in run.err
    now, then = predictions(copy), predictions(out)
    assert now["probability"].tolist() == then["probability"].tolist()
    assert now["version"].tolist() == ["9.9.9", then["version"][PATCHNET], "9.9.9"]
    assert now["outdated"].isna().tolist() == [True, False, True]
    assert "This result is outdated" in (copy / "sub-left.html").read_text()
    assert dry_run(run)["action"] == "keep"


@pytest.mark.parametrize("how", ["compressed again", "not compressed", "as floats"])
def test_an_input_that_was_only_saved_again_changes_no_result(run, source, out, copy, how):
    path = anat(source, "left")
    image, plain = nib.load(path), gzip.decompress(path.read_bytes())
    if how == "as floats":
        save(path, image.get_fdata(dtype=np.float32), image.affine)
    elif how == "compressed again":
        path.write_bytes(gzip.compress(plain, 0))
    else:
        path.unlink()
        path.with_suffix("").write_bytes(plain)
    assert (run(), "1 already done" in run.err) == (0, True)
    for ending in (MAP, VOLUMES, "predictions.tsv"):
        assert anat(copy, "left", ending).read_bytes() == anat(out, "left", ending).read_bytes()


@pytest.mark.slow
def test_the_same_voxels_with_another_size_are_measured_again(run, source, out, copy):
    image = nib.load(anat(source, "left"))
    save(anat(source, "left"), np.asarray(image.dataobj), image.affine @ np.diag([1.05, 1, 1, 1]))
    assert run() == 0
    now, then = (table(anat(root, "left", VOLUMES))["volume_mm3"].sum() for root in (copy, out))
    assert now / then == pytest.approx(1.05, abs=0.01)
    assert predictions(copy)["outdated"].isna().tolist() == [True, False, True]


@pytest.mark.slow
def test_given_labels_keep_other_results_and_outlast_an_upgrade(
    run, out, copy, tmp_path, monkeypatch
):
    own = nib.load(anat(out, "left", "seg-braincolor_dseg.nii.gz"))
    labels = np.asarray(own.dataobj).copy()
    labels[labels == 50] = 48
    save(tmp_path / "given/sub-left_T1w_seg.nii.gz", labels, own.affine)
    assert run("--segmentation", tmp_path / "given") == 0
    assert predictions(copy)["probability"].equals(predictions(out)["probability"])
    set_version(monkeypatch, "9.9.9")
    assert (run(), "5 replaced" in run.err) == (0, True)
    volume = table(anat(copy, "left", VOLUMES), "index").loc[48, "volume_mm3"]
    assert volume == pytest.approx((labels == 48).sum() * np.linalg.det(own.affine), abs=1)


@pytest.mark.parametrize("options", [(), ("--replace",)])
def test_an_input_that_is_cut_short_takes_nothing_away(run, source, out, copy, options):
    os.truncate(anat(source, "left"), 1_000_000)
    assert dry_run(run)["action"] == "refuse"
    assert (run(*options), "truncated" in run.err, left(copy)) == (65, True, left(out))


def test_a_run_whose_quality_check_fails_leaves_the_earlier_results(run, out, copy, monkeypatch):
    from braingrade.imaging.verdict import Verdict

    stricter = "braingrade.participant.stages.preprocess.check_header"
    monkeypatch.setattr(stricter, lambda image: Verdict(failures=["resolution: too coarse"]))
    set_version(monkeypatch, "9.9.9")
    assert (run(), left(copy)) == (65, left(out))
    assert (run("--replace"), "1 replaced, 0 kept, 5 discarded" in run.err) == (65, True)
    assert predictions(copy)["probability"].isna().all()
    assert not anat(copy, "left", VOLUMES).exists()


@pytest.mark.parametrize("name", ["Simulated", "", "Another"])
def test_another_person_under_the_same_name_stops_the_run(run, bids, source, out, copy, name):
    description = {"Name": name, "BIDSVersion": "1.10.0"}
    (source / "dataset_description.json").write_text(json.dumps(description))
    shutil.copy(anat(bids, "healthy"), anat(source, "left"))
    assert (dry_run(run)["action"], run()) == ("refuse", 64)
    assert "1 of the scans" in run.err
    assert "--replace" in run.err
    assert contents(copy) == contents(out)


@pytest.mark.slow
def test_replace_takes_nothing_over_from_the_other_person(run, bids, source, out, copy):
    assert run("--age", 80, "--prevalence", 0.1) == 0
    shutil.copy(anat(bids, "healthy"), anat(source, "left"))
    assert (run("--replace"), "1 discarded" in run.err) == (0, True)
    assert predictions(copy)[["age", "prevalence"]].values.tolist() == [[70, 0.5]] * 2
    assert not list(copy.glob(f"sub-left/anat/*{PATCHNET}*"))
    ours, theirs = table(anat(copy, "left", VOLUMES)), table(anat(out, "healthy", VOLUMES))
    np.testing.assert_allclose(ours["volume_mm3"], theirs["volume_mm3"], rtol=1e-3)


def test_another_bundle_of_the_same_name_stops_the_run(source, out, copy, tmp_path):
    bundled = open_bundle(GRADING)
    other = shutil.copytree(bundled.folder, tmp_path / "other")
    seal_bundle(other, dataclasses.replace(bundled.manifest, request_hash="another"))
    scan, options = braingrade.Scan(anat(source, "left"), 70, "F"), braingrade.Options((other,))
    with pytest.raises(ConflictError, match=f"another model named {GRADING}"):
        braingrade.process_scan(scan, copy, options)
    assert left(copy) == left(out)
    braingrade.process_scan(scan, copy, dataclasses.replace(options, replace=True))
    assert predictions(copy)["model_sha256"][GRADING] == open_bundle(other).sha256
    with pytest.raises(ConflictError):  # nor does the bundled model replace the user's
        braingrade.process_scan(scan, copy)


def test_norms_prevalence_and_labels_stay_when_left_off(run, out, copy, tmp_path):
    norms = own_norms(tmp_path / "norms.json")
    assert run("--norms", norms, "--prevalence", 0.1) == 0
    np.testing.assert_allclose(z_scores(copy), z_scores(out) / 2, atol=0.011)
    rare = expit(logit(predictions(out)["probability"][GRADING]) + logit(0.1))
    assert predictions(copy)["probability"][GRADING] == pytest.approx(rare, abs=2e-4)
    (tmp_path / "labels.csv").write_text("participant_id,age,sex\nsub-left,62,M\n")
    assert (run("--labels", tmp_path / "labels.csv"), "3 replaced" in run.err) == (0, True)
    assert predictions(copy).loc[GRADING, ["age", "prevalence"]].tolist() == [62, 0.1]
    norms.unlink()
    before = left(copy)
    assert (run(), "1 already done" in run.err, left(copy)) == (0, True, before)
    assert run("--norms", "bundled", "--age", 70, "--sex", "F") == 0
    np.testing.assert_array_equal(z_scores(copy), z_scores(out))


def test_norms_of_another_segmenter_are_not_applied(run, copy, tmp_path):
    assert run("--norms", own_norms(tmp_path / "norms.json", segmenter="0" * 64)) == 0
    assert "train --method norms" in run.err
    assert np.isnan(z_scores(copy)).all()


def test_z_scores_whose_norms_are_lost_are_not_overwritten(run, copy, tmp_path):
    assert run("--norms", own_norms(tmp_path / "norms.json")) == 0
    shutil.rmtree(copy / "norms")
    before = left(copy)
    assert (run(), "give --norms again" in run.err, left(copy)) == (64, True, before)


def test_a_corrected_age_keeps_the_result_of_a_model_that_did_not_run(run, source, out, copy):
    (source / "participants.tsv").write_text("participant_id\tage\tsex\nsub-left\t75\tF\n")
    assert run("--model", PATCHNET) == 0
    kept = predictions(copy).loc[GRADING]
    assert (kept["age"], kept["outdated"]) == (70, "made with an age of 70")
    assert kept["probability"] == predictions(out)["probability"][GRADING]


def drop(path):
    """As DataLad does."""
    path.unlink()
    path.symlink_to("../../.git/annex/objects/absent")


def garble(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 64] = bytes(64)
    path.write_bytes(content)


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize(
    ("ending", "damage"),
    [
        (MAP, truncate),
        (MAP, garble),
        (MAP, drop),
        (f"seg-braincolor_desc-{GRADING}_grades.tsv", truncate),
        (VOLUMES, drop),
        ("predictions.tsv", truncate),
        ("qc.json", truncate),
        ("desc-review_thumbnail.jpg", truncate),
        pytest.param("seg-braincolor_dseg.nii.gz", os.remove, marks=pytest.mark.slow),
        pytest.param(f"{MNI}_desc-preproc_T1w.nii.gz", truncate, marks=pytest.mark.slow),
    ],
)
def test_a_damaged_output_is_named_and_made_again(run, out, copy, ending, damage):
    damage(anat(copy, "left", ending))
    assert (run(), f"sub-left_{ending}" in run.err) == (0, True)
    assert left(copy) == left(out)


@pytest.mark.parametrize(
    "ending", [f"{MNI}_desc-{GRADING}_statmap.json", "seg-braincolor_morph.json"]
)
def test_a_damaged_sidecar_loses_no_recorded_option(run, copy, tmp_path, ending):
    assert run("--age", 85, "--prevalence", 0.1, "--norms", own_norms(tmp_path / "n.json")) == 0
    before = left(copy)
    truncate(anat(copy, "left", ending))
    assert (run(), left(copy)) == (0, before)


def test_damaged_sidecars_do_not_let_another_person_in(run, bids, source, copy):
    shutil.copy(anat(bids, "healthy"), anat(source, "left"))
    drop(anat(copy, "left", f"{MNI}_desc-preproc_T1w.json"))
    assert (run(), "another image" in run.err) == (64, True)
    drop(next(copy.glob("sub-left/anat/*xfm.json")))
    assert (run(), "datalad get" in run.err) == (64, True)


def test_without_antspy_results_of_the_ants_recipe_stay(run, copy, monkeypatch):
    monkeypatch.setattr("braingrade.participant.job.find_spec", lambda name: None)
    record = anat(copy, "left", f"{MNI}_desc-preproc_T1w.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"Preprocessing": "ants"}))
    before = left(copy)
    assert (run("--preproc", "ants"), "Python 3.13" in run.err) == (64, True)
    assert (run(), "Python 3.13" in run.err, left(copy)) == (65, True, before)


def test_a_model_does_not_change_the_recipe_unasked(run, tmp_path, monkeypatch):
    monkeypatch.setattr("braingrade.participant.job.find_spec", lambda name: True)
    bundled = open_bundle(GRADING)
    other = shutil.copytree(bundled.folder, tmp_path / "other")
    seal_bundle(other, dataclasses.replace(bundled.manifest, name="m", preprocessing=["ants"]))
    assert (run("--model", other), "give --preproc" in run.err) == (64, True)


def test_pages_name_a_damaged_table_and_a_dropped_description_locks_no_one_out(run, copy):
    drop(copy / "dataset_description.json")
    drop(anat(copy, "left", VOLUMES))
    assert (run("--reports-only"), VOLUMES in run.err) == (65, True)
    assert run() == 0
    assert "braingrade" in (copy / "dataset_description.json").read_text()


def test_a_dropped_file_of_a_model_that_does_not_run_is_named_and_left(run, out, copy):
    drop(path := anat(copy, "left", MAP))
    assert (run("--model", PATCHNET, "--prevalence", 0.3), path.name in run.err) == (0, True)
    assert path.is_symlink()
    assert predictions(copy)["probability"][GRADING] == predictions(out)["probability"][GRADING]


@pytest.mark.parametrize("damage", [truncate, drop])
def test_the_group_level_names_damaged_files_and_goes_on(bids, copy, capsys, damage):
    damaged = [anat(copy, "left", MAP), anat(copy, "healthy", VOLUMES)]
    for path in damaged:
        damage(path)
    assert main([str(bids), str(copy), "group"]) == 0
    said = capsys.readouterr().err
    assert all(path.name in said for path in damaged)
    rows = table(copy / "group/predictions.tsv").dropna(subset="probability")
    assert rows[["participant_id", "model"]].values.tolist() == [
        ["sub-left", PATCHNET],
        ["sub-left", "lifespan"],
        ["sub-reordered", GRADING],
        ["sub-reordered", PATCHNET],
        ["sub-reordered", "lifespan"],
    ]


def test_the_group_level_leaves_a_garbled_map_out(bids, copy, capsys):
    garble(path := anat(copy, "left", MAP))
    assert (main([str(bids), str(copy), "group"]), path.name in capsys.readouterr().err) == (
        0,
        True,
    )


def test_a_shared_folder_holds_no_absolute_path_and_warns_of_faces(bids, out):
    texts = [path for path in out.rglob("*") if path.suffix in (".json", ".tsv", ".html", ".md")]
    assert not [path for path in texts if bids.parent.name in path.read_text()]
    assert "show faces" in (out / "README.md").read_text()
