"""Derivatives, bundles and norms of the first release, opened with the present code.

Nothing here depends on the present version number, segmenter or bundled models.
"""

import shutil

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import braingrade
from braingrade.segmentation.norms import Subject, load_norms
from tests.helpers import command, contents, table

pytestmark = pytest.mark.slow


def of_person(out, participant, ending, index):
    return table(next(out.glob(f"{participant}/anat/*_{ending}")), index)


def test_the_group_level_sums_up_a_released_folder_as_it_is(released, tmp_path):
    out = shutil.copytree(released.out, tmp_path / "out")
    before = {folder: contents(folder) for folder in out.glob("sub-*/anat")}
    result = command("braingrade", released.bids, out, "group")
    assert result.returncode == 0, result.stderr
    assert {folder: contents(folder) for folder in before} == before

    stored = {
        (folder.parent.name, model): row["probability"]
        for folder in before
        for model, row in table(next(folder.glob("*_predictions.tsv")), "model").iterrows()
    }
    assert {model for _, model in stored} == {"oldgradingoof", *released.bundles}
    listed = table(out / "group/predictions.tsv", ["participant_id", "model"])["probability"]
    assert listed.to_dict() == stored

    # Those seen in training enter through their out-of-fold results.
    graded = {person: model for person, model in stored if model.startswith("oldgrading")}
    diagnoses = table(released.bids / "participants.tsv", "participant_id")["diagnosis"]
    sick = (diagnoses[list(graded)] == "AD").to_numpy()
    metrics = table(out / "group/metrics.tsv", ["model", "by", "predictor", "metric"])
    auc = metrics.sort_index().loc["oldgrading", "all", "model", "auc"].squeeze()
    assert (auc["controls"], auc["patients"], auc["left_out_as_seen"]) == (11, 11, 0)
    probabilities = [stored[pair] for pair in graded.items()]
    assert auc["value"] == pytest.approx(roc_auc_score(sick, probabilities), abs=0.01)

    tables = [of_person(out, person, "grades.tsv", "name") for person in graded]
    grades = np.array([each.loc["Left Hippocampus", "grade"] for each in tables])
    statistics = table(out / "group/statistics.tsv", ["model", "measure", "name"])
    row = statistics.loc["oldgrading", "grade", "Left Hippocampus"]
    assert [row["mean_controls"], row["mean_patients"]] == pytest.approx(
        [grades[~sick].mean(), grades[sick].mean()], abs=1e-4
    )


def test_a_released_folder_is_upgraded_without_loss(released, tmp_path):
    out = shutil.copytree(released.out, tmp_path / "out")
    held_out = next(out.glob("sub-*/anat/*oldgradingoof_grades.tsv"))
    people = [held_out.parents[1].name, released.unseen[0].parents[1].name]
    before = {person: of_person(out, person, "predictions.tsv", "model") for person in people}
    theirs = {name: sum_ for name, sum_ in contents(out).items() if "desc-old" in name}
    result = command(
        "braingrade", released.bids, out, "participant", "--participant-label", *people
    )
    assert (result.returncode, "kept as outdated" in result.stderr) == (0, True)
    assert theirs.items() <= contents(out).items()
    for person, then in before.items():
        now = of_person(out, person, "predictions.tsv", "model")
        assert now.loc[then.index, ["probability", "age"]].equals(then[["probability", "age"]])
        assert set(now.loc[then.index, "outdated"]) == {"made by braingrade 0.1.0"}
        assert now.loc["oasis1grading", "version"] == braingrade.__version__
    assert command("braingrade", released.bids, out, "group").returncode == 0
    metrics = table(out / "group/metrics.tsv", ["model", "by", "predictor", "metric"])
    auc = metrics.sort_index().loc["oldgrading", "all", "model", "auc"].squeeze()
    assert (auc["controls"], auc["patients"]) == (11, 11)


def test_released_bundles_give_the_released_probabilities(released, tmp_path):
    tables, then, now = braingrade.Phenotypes(released.bids), [], []
    options = braingrade.Options(models=tuple(released.bundles.values()))
    for path in released.unseen:
        braingrade.process_scan(tables.describe(braingrade.Scan(path)), tmp_path, options)
        for out, found in ((released.out, then), (tmp_path, now)):
            rows = of_person(out, path.parents[1].name, "predictions.tsv", "model")
            found.append(rows.loc[list(released.bundles), "probability"].to_numpy())
    control, patient = then
    assert (patient - control > 0.2).all()  # so that no constant answer is near both
    np.testing.assert_allclose(now, then, atol=0.05, rtol=0)


def test_released_norms_give_the_released_z_scores(released):
    norms, cases = load_norms(released.norms), released.norm_cases
    assert [np.isfinite(case["z"]).sum() for case in cases] == [133, 133, 133, 0]  # one too young
    for case in cases:
        subject = Subject(case["age"], case["sex"], case["cavity_mm3"])
        z = norms.z_scores(np.array(case["volumes"]), subject)
        np.testing.assert_allclose(z, case["z"], atol=1e-6)
