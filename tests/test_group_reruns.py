"""The group level of a folder that many runs have written to."""

import json
import shutil

import numpy as np
import pytest

import braingrade
from bids_app.main import main
from braingrade.derivatives.seen import record_trained_on
from tests.helpers import anat, table
from tests.made_up_results import SHA, Results
from tests.reruns import own_norms, predictions, set_version, z_scores

pytestmark = pytest.mark.usefixtures("quickly")
GRADING = "oasis1grading"


@pytest.fixture
def source(bids, tmp_path):
    return shutil.copytree(bids, tmp_path / "in")


def group(source, out, *options):
    assert main([str(each) for each in (source, out, "group", *options)]) == 0
    names = ("predictions", "structures", "qc")
    return {name: table(out / f"group/{name}.tsv", "participant_id") for name in names}


def again(source, out, **options):
    scan = braingrade.Scan(anat(source, "left"), 70, "F")
    braingrade.process_scan(scan, out, braingrade.Options(models=(GRADING,), **options))


def test_prevalences_and_norms_are_not_mixed(source, out, copy, tmp_path, capsys):
    again(source, copy, prevalence=0.1, norms=own_norms(tmp_path / "norms.json"))
    found = group(source, copy)
    rows = found["predictions"].dropna(subset="probability")
    assert set(rows["prevalence"]) == {0.5}
    np.testing.assert_allclose(
        rows["probability"]["sub-left"], predictions(out)["probability"], atol=2e-4
    )
    z = found["structures"]["volume_z"]
    assert z["sub-left"].isna().all()
    np.testing.assert_array_equal(z["sub-reordered"], np.tile(z_scores(out, "reordered"), 2))
    assert "z-scores from other norms" in capsys.readouterr().err


def test_versions_are_not_mixed(source, copy, monkeypatch):
    set_version(monkeypatch, "9.9.9")
    again(source, copy)
    found = group(source, copy)
    assert found["predictions"].dropna(subset="probability")["version"].nunique() == 1
    renewed = found["structures"].query("model == @GRADING").loc["sub-left"]
    assert renewed[["volume_mm3", "grade"]].isna().all(axis=None)
    assert set(renewed["model_version"]) == {"9.9.9"}
    assert len(list(copy.glob(f"group/*desc-{GRADING}v*_statmap.nii.gz"))) == 2


def test_a_dataset_whose_name_was_edited_keeps_its_results(source, copy):
    description = {"Name": "Renamed", "BIDSVersion": "1.10.0"}
    (source / "dataset_description.json").write_text(json.dumps(description))
    anat(source, "new").parent.mkdir(parents=True)
    shutil.copy(anat(source, "left"), anat(source, "new"))
    braingrade.process_scan(braingrade.Scan(anat(source, "new")), copy)
    assert sorted(group(source, copy)["qc"].index.str[4:]) == [
        "cut",
        "healthy",
        "left",
        "new",
        "reordered",
    ]


def test_results_of_other_people_do_not_get_this_datasets_labels(source, copy, capsys):
    """Another dataset of the same Name, with another sub-left and no sub-reordered."""
    shutil.copy(anat(source, "healthy"), anat(source, "left"))
    shutil.rmtree(source / "sub-reordered")
    (source / "participants.tsv").write_text("participant_id\nsub-left\nsub-healthy\nsub-cut\n")
    assert sorted(group(source, copy)["qc"].index) == ["sub-cut", "sub-healthy"]
    assert "results of another image" in capsys.readouterr().err


def excluded(found):
    return {name: set(rows.index[rows["excluded"]]) for name, rows in found.items()}


def test_an_exclusion_is_marked_in_every_table_and_lasts(source, copy):
    everywhere = dict.fromkeys(("predictions", "structures", "qc"), {"sub-left"})  # noqa: RUF024
    assert excluded(group(source, copy, "--exclude", "left")) == everywhere
    assert excluded(group(source, copy)) == everywhere
    assert "sub-left" not in (copy / "group/embedding.tsv").read_text()
    ratings = copy / "ratings.tsv"
    ratings.write_text(ratings.read_text().replace("reject", "accept"))
    assert excluded(group(source, copy))["qc"] == set()


def test_an_exclusion_keeps_the_reviewers_rows_and_columns(source, copy):
    rows = ["source\trater\trating\tcomment", "sub-cut/anat/sub-cut_T1w.nii.gz\tA\tn/a\task again"]
    left = "sub-left/anat/sub-left_T1w.nii.gz\tB\t{}\tfine"
    (copy / "ratings.tsv").write_text("\n".join([*rows, left.format("accept")]))
    group(source, copy, "--exclude", "left", "healthy")
    added = "sub-healthy/anat/sub-healthy_T1w.nii.gz\tn/a\treject\tgiven to --exclude"
    assert (copy / "ratings.tsv").read_text().splitlines() == [*rows, left.format("reject"), added]


def test_a_whole_qc_table_excludes_only_its_marked_rows(source, copy, tmp_path):
    marked = group(source, copy)["qc"]
    marked.loc[["sub-cut", "sub-healthy"], "excluded"] = True
    marked.to_csv(tmp_path / "qc.tsv", sep="\t")
    found = group(source, copy, "--exclude", tmp_path / "qc.tsv")
    assert excluded(found)["qc"] == {"sub-cut", "sub-healthy"}


def test_another_plain_image_of_someone_who_was_trained_on_tests_nothing(tmp_path):
    made, rows = Results(tmp_path / "out"), ["filename,participant_id,diagnosis"]
    for number in range(10):
        model = {"probability": 0.1 + 0.08 * number, "grades": np.linspace(0, number / 10, 133)}
        made.add(f"sub-i{number}", np.full(133, 1000.0 + number), model, dataset="")
        verdict = anat(made.out, f"i{number}", "qc.json")
        verdict.write_text(
            json.dumps(json.loads(verdict.read_text()) | {"Source": f"i{number}.nii"})
        )
        (tmp_path / f"i{number}.nii").touch()
        rows.append(
            f"i{number}.nii,p{number // 2 if number < 2 else number},{'AD' if number > 5 else 'CN'}"
        )
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    record_trained_on(made.out, "m", SHA, ["i0"])
    phenotypes = braingrade.Phenotypes(tmp_path, tmp_path / "labels.csv")
    metrics = braingrade.summarise_group(phenotypes, made.out)["metrics"].iloc[0]
    assert (metrics["controls"], metrics["patients"], metrics["left_out_as_seen"]) == (4, 4, 1)
