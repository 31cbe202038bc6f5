"""Finding scans, and refusing wrong usage. No image is opened."""

import io
import json
import shutil

import pandas as pd
import pytest

from bids_app.main import main
from braingrade import Options
from braingrade.derivatives.tables import table_text
from braingrade.segmentation.shipped import BUNDLED
from tests.helpers import MNI, dataset, table

ONE = "sub-01/anat/sub-01_T1w.nii.gz"


@pytest.fixture
def run(tmp_path, capsys):
    def run(root, *options, level="participant", out=tmp_path / "out"):
        try:
            code = main([str(root), str(out), level, *map(str, options)])
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run


def plan(run, root, *options):
    code, text, _ = run(root, "--dry-run", *options)
    assert code == 0
    return table(io.StringIO(text), "source")


def test_what_is_done_with_each_file(run, tmp_path):
    expected = {
        ONE: "process",
        "sub-01/anat/sub-01_T1w.nii": "process",
        "sub-02/ses-a/anat/sub-02_ses-a_acq-x_run-1_T1w.nii": "process",
        "sub-02/ses-a/anat/sub-02_ses-a_acq-x_run-2_T1w.nii": "process",
        "sub-03/anat/sub-03_part-mag_T1w.nii": "process",
        "sub-03/anat/sub-03_part-phase_T1w.nii": "skip",
        "sub-03/anat/sub-03_ce-gad_T1w.nii": "skip",
        "sub-03/anat/sub-03_chunk-1_T1w.nii": "skip",
        f"sub-04/anat/sub-04_{MNI}_desc-preproc_T1w.nii": "process",
        "sub-04/anat/sub-04_run-2_space-fsaverage_T1w.nii": "skip",
        "sub-002_S_0295/anat/sub-002_S_0295_T1w.nii": "refuse",
        "sub-05/anat/sub-06_T1w.nii": "refuse",
    }
    others = ["sub-07/anat/sub-07_UNIT1.nii", "sub-01/anat/._sub-01_T1w.nii.gz",
              "derivatives/x/sub-08/anat/sub-08_T1w.nii", "sourcedata/sub-09/anat/sub-09_T1w.nii",
              "sub-01/anat/sub-01_T1w.json"]  # fmt: skip
    root = dataset(
        tmp_path / "my data [1]", *expected, *others, participants="participant_id\tage\n02\t89+\n"
    )
    found = plan(run, root)
    assert found["action"].to_dict() == expected | {ONE: "skip", "sub-07": "skip"}
    assert "UNIT1" in found.loc["sub-07", "reason"]
    assert found["age"].dropna().tolist() == [89, 89]
    assert not (tmp_path / "out").exists()


def test_selection(run, tmp_path):
    names = [
        f"sub-{p}/ses-{s}/anat/sub-{p}_ses-{s}{a}_T1w.nii"
        for p in ("1", "10")
        for s in "ab"
        for a in ("", "_acq-x")
    ]
    root = dataset(tmp_path / "in", *names)
    (tmp_path / "filter.json").write_text('{"t1w": {"acquisition": null}}')
    options = [
        "--participant_label",
        "sub-1",
        "--session-label",
        "ses-b",
        "--bids-filter-file",
        tmp_path / "filter.json",
    ]
    assert list(plan(run, root, *options).index) == ["sub-1/ses-b/anat/sub-1_ses-b_T1w.nii"]


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (["--participant-label", "99"], 18, "sub-99"),
        (["--session-label", "x"], 18, "No T1"),
        (["--model", "absent"], 64, "oasis1grading"),
        (["--prevalence", "50"], 64, "between 0 and 1"),
        (["--device", "cuda:99"], 64, "cuda:99 was asked for, but"),
        (["--nprocs", "0"], 64, "--nprocs"),
        (["--folds", "3"], 64, "train level"),
        (["--unknown"], 64, "--unknown"),
    ],
)
def test_wrong_usage(run, tmp_path, options, code, message):
    result = run(dataset(tmp_path / "in", ONE), *options)
    assert (result[0], message in result[2]) == (code, True)
    assert not (tmp_path / "out").exists()


def test_a_folder_that_is_not_bids(run, tmp_path):
    root = dataset(tmp_path / "in", ONE)
    (root / "dataset_description.json").unlink()
    assert run(root)[0] == 16
    assert list(plan(run, root, "--skip-bids-validation").index) == [ONE]


def test_other_datasets_are_never_written_into(run, tmp_path):
    root, other = dataset(tmp_path / "in", ONE), dataset(tmp_path / "other", ONE)
    before = sorted(tmp_path.rglob("*"))
    assert [run(root, out=out)[0] for out in (root, other)] == [64, 64]
    assert sorted(tmp_path.rglob("*")) == before


def edit_manifest(folder, **changes):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "weights.safetensors").write_bytes(b"cut"), "checksum"),
        (lambda folder: (folder / "coverage.safetensors").unlink(), "missing"),
        (lambda folder: (folder / "model.json").write_text("{"), "damaged"),
        (lambda folder: edit_manifest(folder, name="../x"), "damaged"),
        (lambda folder: edit_manifest(folder, method="other"), "newer"),
        (lambda folder: edit_manifest(folder, format_version=99), "Upgrade"),
        (lambda folder: edit_manifest(folder, preprocessing=["ants"]), "not been shown to agree"),
    ],
)
def test_a_bad_bundle_is_refused_before_any_computing(run, tmp_path, damage, message):
    folder = shutil.copytree(BUNDLED / "oasis1grading", tmp_path / "model")
    damage(folder)
    code, _, errors = run(dataset(tmp_path / "in", ONE), "--model", folder, "--preproc", "fast")
    assert (code, message in errors) == (64, True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "config", "message"),
    [
        (["--label-column", "diagnosys"], "", "diagnosis"),
        (["--classes", "CN", "FTD"], "", "AD (12)"),
        (["--exclude", "0", "sub-2", "sub-4_T1w.nii", "6", "8"], "", "Too few people"),
        (["--folds", "2"], "", "training side of a fold"),
        (["--hold-out", "site"], "", "site"),
        ([], "[grading]\nepoch = 3", "epochs"),
        ([], "[grading]\nclassifier = 'forest'", "gcn"),
        ([], "[grading]\nwidth = 0", "at least 1"),
        ([], "epochs = 3", "[grading]"),
    ],
)
def test_a_hopeless_training_is_refused_before_any_computing(
    run, tmp_path, options, config, message
):
    rows = "".join(f"{n}\t{'AD' if n % 2 else 'CN'}\n" for n in range(24))
    files = [f"sub-{n}/anat/sub-{n}_T1w.nii" for n in range(24)]
    root = dataset(tmp_path / "in", *files, participants="participant_id\tdiagnosis\n" + rows)
    (tmp_path / "c.toml").write_text(config)
    code, _, errors = run(
        root,
        "--model-out",
        tmp_path / "m",
        "--config",
        tmp_path / "c.toml",
        *options,
        level="train",
    )
    assert (code, message in errors) == (64, True)
    assert not (tmp_path / "out").exists()


def test_text_in_a_table_stays_text():
    frame = pd.DataFrame({"a": ["=CMD()", "-1", "two\tcells\n", None], "b": [-0.5, 1e6, 1, None]})
    assert table_text(frame) == "a\tb\n'=CMD()\t-0.5\n-1\t1000000\ntwo cells\t1\nn/a\tn/a\n"


def test_earlier_preprocessing_is_kept_unless_another_is_asked_for():
    assert [Options().recipe(earlier) for earlier in (None, "ants")] == ["fast", "ants"]
    assert Options(preproc="fast").recipe("ants") == "fast"


def test_a_models_own_classes_in_reverse_are_refused(run, tmp_path):
    options = ["--test-model", "oasis1grading", "--classes", "AD", "CN"]
    code, _, errors = run(dataset(tmp_path / "in", ONE), *options, level="train")
    assert (code, "CN then AD" in errors) == (64, True)


def test_a_participant_missing_from_the_table_is_named(run, tmp_path):
    other = ONE.replace("01", "02")
    root = dataset(tmp_path / "in", ONE, other, participants="participant_id\tage\nsub-02\t9\n")
    for options in ([], ["--participant-label", "01"]):
        code, _, errors = run(root, "--dry-run", *options)
        assert (code, "no row for 1 scan, such as sub-01" in errors) == (0, True)


def test_files_that_look_like_t1w_scans_are_all_mentioned(run, tmp_path):
    expected = {
        "sub-a/ses-1/anat/sub-a_ses-1_T1w.nii.gz": "process",
        "sub-a/ses-1/anat/sub-a_ses-1_T1w_old.nii.gz": "skip",
        "sub-a/ses-2/anat/sub-a_ses-2_t1w.nii": "refuse",
        "sub-a/ses-3/anat/sub-a_ses-3_T1w_heudiconv77_e2.nii.gz": "refuse",
        "sub-a/ses-4/anat/sub-a_ses-4_UNIT1.nii.gz": "skip",
        "sub-a/ses-5/anat/sub-a_ses-5_T1w.mgz": "refuse",
        "sub-a/ses-6/sub-a_ses-6_T1w.nii": "skip",
        "sub-b/anat/sub-b_acq-x_acq-z_T1w.nii": "refuse",
        "sub-b/anat/sub-b_acq-y_acq-z_T1w.nii": "refuse",
        "sub-c/Anat/MPRAGE.nii": "skip",
        "Sub04/anat/Sub04_T1w.nii": "refuse",
        "t1.nii.gz": "skip",
    }
    others = [f"sub-a/ses-1/anat/sub-a_ses-1_{end}.nii" for end in ("T1map", "mod-T1w_defacemask")]
    found = plan(run, dataset(tmp_path / "in", *expected, *others))
    assert found["action"].to_dict() == expected
    assert found["reason"].notna().sum() == len(expected) - 1
    assert "acq- twice" in found.loc["sub-b/anat/sub-b_acq-y_acq-z_T1w.nii", "reason"]


@pytest.mark.parametrize(
    ("sidecar", "action"),
    [
        ('{"ContrastBolusIngredient": "GADOLINIUM"}', "skip"),
        ('{"ContrastBolusAgent": "Dotarem"}', "skip"),
        ('{"ContrastBolusIngredient": "NONE"}', "process"),
        ("{", "process"),
    ],
)
def test_contrast_in_a_sidecar_is_skipped(run, tmp_path, sidecar, action):
    root = dataset(tmp_path / "in", ONE, ONE.replace("01", "02"))
    (root / ONE.replace(".nii.gz", ".json")).write_text(sidecar)
    assert plan(run, root)["action"].tolist() == [action, "process"]


def test_fmripreps_spelling_of_skipping_validation_is_accepted(run, tmp_path):
    root = dataset(tmp_path / "in", ONE)
    (root / "dataset_description.json").unlink()
    assert list(plan(run, root, "--skip_bids_validator").index) == [ONE]


def folder_of(tmp_path, *names):
    root = dataset(tmp_path / "in", *names)
    (root / "dataset_description.json").unlink()
    return root


def test_one_image_takes_its_age_and_sex_from_options(run, tmp_path):
    root = folder_of(tmp_path, "scan.nii.gz", "other.nii")
    code, text, errors = run(root / "scan.nii.gz", "--dry-run", "--age", "82,5", "--sex", "female")
    [row] = text.splitlines()[1:]
    assert (code, row.split("\t")[:5]) == (0, ["scan.nii.gz", "82.5", "process", "n/a", "F"])
    assert "0 without an age and 0 without a sex" in errors
    assert "Of 2 scans, 2 without an age and 2 without a sex" in run(root, "--dry-run")[2]


def test_one_image_of_a_dataset_keeps_the_datasets_age(run, tmp_path):
    root = dataset(tmp_path / "in", ONE, participants="participant_id\tage\nsub-01\t71\n")
    assert plan(run, root / ONE)["age"].to_dict() == {ONE: 71}
    assert plan(run, root, "--age", 75)["age"].to_dict() == {ONE: 75}


def test_a_folder_of_images_is_matched_to_labels_by_file_name(run, tmp_path):
    expected = {"002_S_0295.nii": "process", "Müller v1.2.mgz": "process", "a_b.nii": "refuse",
                "A-B.nii.gz": "refuse", "x_FLAIR.nii": "skip", "y.img": "skip",
                "more/z.nii": "skip"}  # fmt: skip
    root = folder_of(tmp_path, *expected, "._002_S_0295.nii", "notes.txt")
    labels = tmp_path / "labels.csv"
    labels.write_text("File,Years\nC:\\scans\\002_S_0295.nii.gz,70\nMüller v1.2,81\n", "cp1252")
    found = plan(run, root, "--labels", labels, "--columns", "age=Years")
    assert found["action"].to_dict() == expected
    assert found["age"].dropna().to_dict() == {"002_S_0295.nii": 70, "Müller v1.2.mgz": 81}
    assert "A-B.nii.gz" in found.loc["a_b.nii", "reason"]
    assert list(plan(run, root, "--participant-label", "002_S_0295").index) == ["002_S_0295.nii"]


@pytest.mark.parametrize(
    ("names", "given", "options", "code", "message"),
    [
        (["a.nii", "b.nii"], "", ["--age", "70"], 64, "2 people"),
        (["a.nii"], "", ["--age", "700"], 64, "up to 120"),
        (["a.nii"], "", ["--sex", "2"], 64, "--sex"),
        (["a.nii"], "", ["--columns", "age"], 64, "age=AgeAtVisit"),
        (["a.nii"], "", ["--columns", "age=Alter"], 16, "no table has that column"),
        (["a.nii"], "b.nii", [], 16, "does not exist"),
        (["a.dcm"], "a.dcm", [], 16, "not a NIfTI or MGZ image"),
        (["a.dcm"], "", [], 16, "Expected a BIDS dataset"),
        (["p1/t1.nii"], "", [], 16, "p1/t1.nii"),
    ],
)
def test_plain_input_that_cannot_be_used(run, tmp_path, names, given, options, code, message):
    result = run(folder_of(tmp_path, *names) / given, *options)
    assert (result[0], message in result[2]) == (code, True)
    assert not (tmp_path / "out").exists()


def test_a_doubtful_age_stops_the_run_before_computing(run, tmp_path):
    root = dataset(tmp_path / "in", ONE, participants="participant_id\tage_group\n01\t60-65\n")
    code, _, errors = run(root)
    assert (code, "age_group" in errors, "--columns age=none" in errors) == (16, True, True)
    assert not (tmp_path / "out").exists()
    assert plan(run, root, "--columns", "age=none")["age"].isna().all()
