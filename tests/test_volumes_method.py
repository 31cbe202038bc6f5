"""The method ``volumes`` and the model lifespan, on simulated z-scores and heads."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from scipy.special import expit

from braingrade.cohort.sample import Sample
from braingrade.methods.volumes.fitting import fit_volumes
from braingrade.methods.volumes.model import VolumesModel
from braingrade.methods.volumes.settings import VolumesSettings
from braingrade.runtime.errors import SettingsError
from braingrade.segmentation.labels import LABELS
from braingrade.simulation import SimulatedPerson, simulate_head
from braingrade.training.z_scores import training_norms
from tests.helpers import MNI, anat, command, dataset, save, table, voxels
from tests.reruns import VOLUMES, own_norms, predictions

GRADES = "seg-braincolor_desc-lifespan_grades.tsv"


def cohort(count, shifts):
    """z-scores of unit variance, with patients' moved by label."""
    is_patient = np.arange(count) % 2 == 1
    z = np.random.default_rng(0).normal(size=(count, 133))
    for label, shift in shifts.items():
        z[is_patient, LABELS.index(label)] += shift
    return z, Sample(np.arange(count), is_patient, np.full(count, 70.0))


def test_the_weights_are_those_of_the_known_likelihood_ratio():
    """With unit variances, the log-odds per SD equal the shift, here 0.5 in six structures."""
    shifts = dict.fromkeys((31, 32, 47, 48), -0.5) | dict.fromkeys((49, 50), 0.5)
    model = fit_volumes(*cohort(2000, shifts), VolumesSettings(), seed=0)
    wanted = np.isin(LABELS, list(shifts)) * 0.5
    np.testing.assert_allclose(model.weights, wanted, atol=0.08)
    assert model.intercept == pytest.approx(-6 * 0.5**2 / 2, abs=0.12)


def test_a_disease_outside_the_signature_is_found():
    model = fit_volumes(*cohort(300, {36: -1.5, 37: -1.5}), VolumesSettings(), seed=0)
    assert {LABELS[k] for k in model.weights.argsort()[-2:]} == {36, 37}


def test_noise_gets_even_odds():
    z, sample = cohort(200, {})
    model = fit_volumes(z, sample, VolumesSettings(), seed=0)
    assert np.abs(expit(model.log_odds(z)) - 0.5).mean() < 0.08


def test_no_probability_without_a_structure_that_counts():
    model = VolumesModel(np.isin(LABELS, (47, 48)) * 1.0, -1.0)
    z = torch.full((133,), -1.0, dtype=torch.float64)
    z[LABELS.index(38)] = torch.nan
    assert model.assess({"z": z}, 70).log_odds == {"with_age": 1.0}
    z[LABELS.index(48)] = torch.nan
    refused = model.assess({"z": z}, 70)
    assert (refused.log_odds, "Left Hippocampus" in refused.objection) == ({}, True)


def lifespan(bids, out, *options):
    only = "--participant-label", "left", "--model", "lifespan"
    assert command("braingrade", bids, out, "participant", *only, *options).returncode == 0
    return predictions(out).loc["lifespan"]


def test_lifespan_grades_each_structure_from_its_own_z_score(bids, copy):
    row = lifespan(bids, copy)
    assert list(predictions(copy).index) == ["oasis1grading", "oasis1patchnet", "lifespan"]
    grades, volumes = (table(anat(copy, "left", name), "index") for name in (GRADES, VOLUMES))
    z = volumes["volume_z"].drop(1)
    np.testing.assert_allclose(
        volumes["volume_centile"][z.index], 100 * stats.norm.cdf(z), atol=0.3
    )
    atrophy = z.where(z.index.isin([4, 11, 49, 50, 51, 52]), -z)
    assert atrophy.notna().sum() == 132
    np.testing.assert_allclose(grades["grade"][z.index], np.tanh(atrophy / 3), atol=0.003)
    assert grades["grade"][50] > grades["grade"][49] + 0.4  # the left temporal horn is wide
    labels = voxels(anat(copy, "left", f"{MNI}_seg-braincolor_dseg.nii.gz"))
    painted = voxels(anat(copy, "left", f"{MNI}_desc-lifespan_statmap.nii.gz"))
    np.testing.assert_allclose(painted[labels == 48], grades["grade"][48], atol=1e-3)
    assert (np.isfinite(painted) == (labels > 1)).all()
    usual = json.loads(anat(copy, "left", "desc-lifespan_statmap.json").read_text())["UsualLogOdds"]
    assert row["probability"] == pytest.approx(
        expit(usual + grades["contribution"].sum()), abs=1e-3
    )


def test_lifespan_follows_the_runs_norms_and_sex(bids, copy, tmp_path):
    lifespan(bids, copy)
    before = table(anat(copy, "left", GRADES), "index")["grade"][48]
    lifespan(bids, copy, "--norms", own_norms(tmp_path / "norms.json"))
    after = table(anat(copy, "left", GRADES), "index")["grade"][48]
    assert np.arctanh(after) == pytest.approx(np.arctanh(before) / 2, abs=0.01)
    only = "--participant-label", "left", "--preprocess-only"
    command("braingrade", bids, copy, "participant", *only, "--sex", "M")
    outdated = predictions(copy)["outdated"]
    assert (outdated["lifespan"], pd.isna(outdated["oasis1grading"])) == ("made for sex F", True)


def test_lifespan_uses_the_bundled_norms_in_place_of_another_segmenters(bids, out, copy, tmp_path):
    lifespan(bids, copy, "--norms", own_norms(tmp_path / "norms.json", segmenter="0" * 64))
    assert predictions(copy)["probability"].equals(predictions(out)["probability"])
    assert "bundled norms instead" in (copy / "sub-left.html").read_text()


def test_training_takes_shifted_norms_and_refuses_those_fitted_from_nothing(tmp_path):
    shifted = own_norms(tmp_path / "shifted.json")
    assert training_norms(shifted) == shifted
    with pytest.raises(SettingsError, match="--shift-norms"):
        training_norms(own_norms(tmp_path / "fitted.json", spread_trend=[]))


def test_lifespan_needs_an_age(bids, copy):
    command("braingrade", bids, copy, "participant", "--participant-label", "healthy")
    row = predictions(copy, "healthy").loc["lifespan"]
    assert (np.isnan(row["probability"]), "no age was given" in row["notes"]) == (True, True)


@pytest.mark.slow
def test_a_stripped_brain_gets_an_estimated_head_size(data, tmp_path):
    source = data / "oasis1-whole"
    command("braingrade", source, tmp_path, "participant", "--participant-label", "OAS10001")
    icv = table(anat(tmp_path, "OAS10001", "composites.tsv"), "name").loc["Intracranial volume"]
    etiv = table(source / "participants.tsv", "participant_id")["etiv"]["sub-OAS10001"]
    assert (icv["volume_mm3"], icv["estimated"]) == (pytest.approx(1000 * etiv, rel=0.06), True)
    assert predictions(tmp_path, "OAS10001").loc["lifespan", "predicted"] == "CN"


@pytest.mark.slow
def test_a_lab_trains_a_model_of_volumes_that_keeps_its_norms(tmp_path):
    rows = [f"p{k}\t{66 + k // 2}\tF\t{'AD' if k % 2 else 'CN'}\n" for k in range(20)]
    bids = dataset(
        tmp_path / "in", participants="participant_id\tage\tsex\tdiagnosis\n" + "".join(rows)
    )
    for k in range(20):
        head, _ = simulate_head(SimulatedPerson(70, "F", (k % 2, k % 2), seed=k), voxel_mm=2.0)
        save(anat(bids, f"p{k}"), head.data.short(), head.affine)
    out, model = tmp_path / "out", tmp_path / "lab"
    config = tmp_path / "config.toml"
    config.write_text("[evaluation]\nout_of_fold_maps = false\n")
    training = ["train", "--method", "volumes", "--model-out", model, "--config", config]
    done = command("braingrade", bids, out, *training)
    assert done.returncode == 0, done.stderr
    metrics = table(model / "metrics.tsv", ["predictor", "metric"])["value"]
    assert metrics["model", "auc"] > 0.9 > metrics["age alone", "auc"]
    assert "NICHART_NOTICE.md" in (model / "README.md").read_text()
    assert command("braingrade", bids, out, "train", "--test-model", "lifespan").returncode == 0
    trained = (out / "training/lab/report.html").read_text()
    assert f"with an AUC of {metrics['model', 'auc']:.2f}" in trained
    [tested] = out.glob("training/lifespan/*/report.html")
    assert "it was tested, unchanged, on 20 scans" in tested.read_text()
    found = []
    for options in ([], ["--norms", own_norms(tmp_path / "norms.json")]):
        two = "--participant-label", "p0", "p1", "--model", model
        command("braingrade", bids, out, "participant", *two, *options)
        found.append([predictions(out, p).loc["lab", "probability"] for p in ("p0", "p1")])
    assert (found[0] == found[1], found[0][0] < 0.5 < found[0][1]) == (True, True)
