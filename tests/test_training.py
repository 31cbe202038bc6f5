"""Training on simulated slabs. This tests the machinery, and says nothing about accuracy."""

import dataclasses
import json
import shutil
import time
from typing import Literal

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

import braingrade
from braingrade.cohort.classes import sample_of
from braingrade.derivatives.seen import trained_on
from braingrade.imaging.geometry import WORKING_GRID
from braingrade.methods.bundles import open_bundle, seal_bundle
from braingrade.runtime.errors import CohortError, ConflictError, SettingsError
from braingrade.runtime.tasks import Workers, run_tasks
from braingrade.runtime.weights import load_tensors
from braingrade.training.checks import confounds
from braingrade.training.enrolment import enrol
from braingrade.training.folds import Fold
from braingrade.training.train import Request, plan_training
from tests.helpers import (
    MNI,
    anat,
    command,
    contents,
    save,
    started,
    table,
    validator_errors,
    voxels,
)
from tests.slabs import PEOPLE
from tests.test_patchnet import medicalnet

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trained(slabs, segmented_slabs, tmp_path_factory):
    """The command is killed in mid-training, and then run again."""
    home = tmp_path_factory.mktemp("training")
    unprocessed = shutil.ignore_patterns("sub-p00*")  # left for the command
    shutil.copytree(segmented_slabs, home / "out", ignore=unprocessed)
    arguments = [slabs, home / "out", "train", "--model-out", home / "my-model", "--preset",
                 "quick", "--folds", "3", "-w", home / "work"]  # fmt: skip
    first = started(*arguments)
    while len(done := list(home.glob("work/[0-9a-f]*/*/inner*-shared-*"))) < 2:
        assert first.poll() is None
        time.sleep(0.05)
    first.kill()
    assert not (home / "my-model/model.json").exists()
    before = {path: path.stat().st_mtime_ns for path in done}
    result = command("braingrade", *arguments)
    assert result.returncode == 0, result.stderr
    return home, before


@pytest.fixture(scope="module")
def home(trained):
    return trained[0]


@pytest.fixture
def few_steps(monkeypatch):
    """For tests of what reaches a network, not of what it learns."""
    monkeypatch.setattr("braingrade.runtime.optimisers.MIN_STEPS_PER_EPOCH", 2)


def predictions(home, name):
    rows = table(home / f"out/training/{name}/predictions.tsv")
    return rows[rows["predictor"] == "model"].set_index("participant_id")


def test_work_done_before_a_kill_is_kept(trained):
    assert {path: path.stat().st_mtime_ns for path in trained[1]} == trained[1]


def test_the_metrics_are_those_of_the_held_out_predictions(home):
    metrics = table(home / "my-model/metrics.tsv", ["metric", "predictor"]).loc["auc", "value"]
    for predictor, rows in table(home / "out/training/mymodel/predictions.tsv").groupby(
        "predictor"
    ):
        assert metrics[predictor] == pytest.approx(
            roc_auc_score(rows["label"] == "AD", rows["probability"]), abs=0.01
        )
    assert {"age alone", "structure volumes", "voxel-wise SVM"} < set(metrics.index)
    assert min(metrics["grades alone"], metrics["voxel-wise SVM"]) > 0.95
    assert metrics["age alone"] < 0.7
    assert f"| model | {metrics['model']:.2f}" in (home / "my-model/README.md").read_text()


def test_out_of_fold_derivatives_match_the_evaluation(home):
    evaluated, grades = predictions(home, "mymodel"), []
    for label in PEOPLE:
        row = table(anat(home / "out", label, "predictions.tsv"), "model").loc["mymodeloof"]
        assert row["probability"] == pytest.approx(
            evaluated.loc[f"sub-{label}", "probability"], abs=2e-4
        )
        assert (row["in_training"], row["model_sha256"]) == (
            "false",
            open_bundle(home / "my-model").sha256,
        )
        grades.append(
            table(anat(home / "out", label, "seg-braincolor_desc-mymodeloof_grades.tsv"), "name")[
                "grade"
            ]
        )
    difference = sum(grades[1::2]) / 12 - sum(grades[::2]) / 12
    # The simulation doubles the left temporal horn, and takes only a little of its hippocampus.
    assert difference["Left Inf Lat Vent"] > 1
    assert difference["Left Hippocampus"] > difference["Right Hippocampus"] + 0.2
    assert validator_errors(home / "out") == []


def test_a_bundle_names_no_one_and_knows_its_own_images(home, cohort, tmp_path):
    assert not any("p07" in path.read_text() for path in (home / "my-model").glob("*.[jmt][sd]*"))
    options = braingrade.Options(models=(home / "my-model", "oasis1grading"))
    own, bundled = braingrade.process_scan(cohort[7].scan, tmp_path, options).predictions
    assert (own["model"], own["in_training"], own["predicted"]) == ("mymodel", "true", "AD")
    assert (bundled["probability"], "lacks" in bundled["notes"]) == (None, True)


@pytest.mark.parametrize(
    "settings",
    [{}, {"method": "patchnet", "patch_count": 4, "explainer_epochs": 1, "refined_cells": 1}],
)
def test_a_held_out_persons_label_does_not_reach_their_folds_model(
    segmented_slabs, cohort, tmp_path, settings, few_steps
):
    """Train without a site, with that site's labels as they are and then turned around."""
    out = shutil.copytree(segmented_slabs, tmp_path / "out")
    config = braingrade.load_config(
        preset="quick", epochs=1, hold_out="site", out_of_fold_maps=False, **settings
    )
    turned = [dataclasses.replace(s, is_patient=s.is_patient ^ (s.site == "a")) for s in cohort]
    for name, scans in (("straight", cohort), ("turned", turned)):
        braingrade.train(scans, out, tmp_path / name, config)  # the two share no cache
    straight, other = predictions(tmp_path, "straight"), predictions(tmp_path, "turned")
    assert straight["fold"].tolist() == [1] * 8 + [2] * 8 + [3] * 8
    # A model that has learned nothing answers 0.5, whatever has reached it.
    held_out = straight["probability"][:8]
    assert held_out[1::2].mean() - held_out[::2].mean() > 0.1
    assert straight["probability"][8:].tolist() != other["probability"][8:].tolist()
    first_folds = (
        table(out / f"training/{name}/predictions.tsv").query("fold == 1").drop(columns="label")
        for name in ("straight", "turned")
    )
    pd.testing.assert_frame_equal(*first_folds, check_exact=True)  # the baselines too
    assert not list(out.glob(".work*"))


@pytest.mark.parametrize("networks", ["separate", "individual"])
def test_the_papers_recipe_shortened(home, slabs, cohort, tmp_path, networks):
    shortened = "locations_per_axis=3\nwidth=2\nepochs=1\nbatch_size=4\nclassifier_epochs=2\n"
    (tmp_path / "short.toml").write_text(f"[grading]\nnetworks = '{networks}'\n{shortened}")
    result = command("braingrade", slabs, home / "out", "train", "--preset", "paper", "--folds", 0,
                     "--config", tmp_path / "short.toml", "--model-out", tmp_path / "paper",
                     "-w", home / "work")  # fmt: skip
    assert result.returncode == 0, result.stderr
    weights = load_tensors(tmp_path / "paper/weights.safetensors")
    first_layers = weights["ensembles.0.encode_0_0_weight"].flatten(1)
    assert len(weights["ensembles.0.alpha"]) == 18  # 27 locations, less the top nine
    assert len(first_layers.unique(dim=0)) == (18 if networks == "separate" else 1)
    assert (
        torch.cosine_similarity(first_layers.float(), first_layers[:1].float()).min() > 0.9
    )  # transfer
    options = braingrade.Options(models=(tmp_path / "paper",))
    row = braingrade.process_scan(cohort[0].scan, tmp_path / "out", options).predictions[0]
    assert (row["in_training"], 0 < row["probability"] < 1) == ("true", True)


def test_variants_are_compared_on_the_unets_that_are_there(home, cohort, tmp_path, monkeypatch):
    from braingrade.training.plans.grading import ensemble_fit, variants

    monkeypatch.delattr(ensemble_fit, "train_shared")
    monkeypatch.setattr(variants, "ClassifierKind", Literal["svm", "mlp"])
    config = braingrade.load_config(
        preset="quick",
        folds=3,
        compare=True,
        repeats=5,
        classifier_epochs=1,
        out_of_fold_maps=False,
    )
    braingrade.train(cohort, home / "out", tmp_path / "compared", config, work_dir=home / "work")
    rows = table(tmp_path / "compared/comparison.tsv").query("metric == 'auc'")
    readout = rows.query("kind == 'readout'").set_index("features")
    assert (len(readout), set(rows["edges"].dropna())) == (
        7,
        {"ones", "correlation", "volume-difference"},
    )
    assert readout.loc["grade", "mean"] > 0.95 > 0.7 > readout.loc["age", "mean"]
    assert readout.loc["age", "p_better"] > 0.9


def test_another_fusion_retrains_nothing(home, cohort, tmp_path, monkeypatch):
    from braingrade.training.plans.grading import ensemble_fit

    monkeypatch.delattr(ensemble_fit, "train_shared")
    config = braingrade.load_config(preset="quick", folds=0, alpha_power=8.0)
    before = set(home.glob("work/*/*/inner*-graded-*"))
    braingrade.train(cohort, home / "out", tmp_path / "sharper", config, work_dir=home / "work")
    assert len(set(home.glob("work/*/*/inner*-graded-*")) - before) == 2


def test_copies_from_other_scanners_stay_with_their_person(home, cohort, tmp_path, few_steps):
    from braingrade.training.plans.grading import plan

    config = braingrade.load_config(preset="quick", folds=0, scanner_copies=1)
    request = Request(
        cohort[:16], ("CN", "AD"), home / "out", tmp_path / "m", config, braingrade.Options()
    )
    tasks, publication = plan_training(request, tmp_path)
    list(run_tasks(tasks, Workers()))
    fold = publication.final
    for copy, measures in enumerate(plan._out_of_fold(fold)):
        cached = [load_tensors(fold.study.cached(row, "coarse", copy)) for row in range(16)]
        assert torch.equal(measures.volumes, torch.stack([each["volumes"] for each in cached]))
    scans, copies = (each.volumes for each in plan._out_of_fold(fold))
    assert 0.002 < (copies - scans).abs().sum() / scans.sum() < 0.2


def test_patchnets_calibration_people_have_no_part_in_what_scores_them(
    cohort, segmented_slabs, tmp_path, few_steps
):
    """Their images are exchanged, and then each must get the score that the other had."""
    from braingrade.training.plans.patchnet.plan import fold_tasks, inner_fits

    config = braingrade.load_config(
        method="patchnet", preset="quick", patch_count=4, explainer_epochs=1, refined_cells=1
    )
    study, everyone = enrol(cohort, segmented_slabs, tmp_path, config, "cpu"), np.arange(24)
    list(run_tasks(study.preparation(), Workers()))

    def first_fit(study):
        fold = Fold.of(study, "final", everyone, everyone[:0])
        for task in fold_tasks(fold):
            if "inner0" in task.name:
                task.call()
        fit = inner_fits(fold)[0]
        return fit, load_tensors(fit.cells_path), load_tensors(fit.network_path())["scores"]

    fit, cells, scores = first_fit(study)
    keys = np.array(study.keys)
    keys[fit.left_out] = keys[np.roll(fit.left_out, 1)]
    _, other_cells, other_scores = first_fit(dataclasses.replace(study, keys=keys.tolist()))
    torch.testing.assert_close(other_cells, cells, atol=0, rtol=0)
    assert (torch.equal(other_scores, scores.roll(1)), len(scores.unique()) > 6) == (True, True)


def test_four_sessions_a_person_select_no_more_than_one(
    cohort, segmented_slabs, tmp_path, few_steps
):
    """Three more sessions show the same image, and so bring no new evidence."""
    from braingrade.training.plans.grading.plan import fold_tasks

    config = braingrade.load_config(preset="quick", epochs=1)
    study, selected = enrol(cohort, segmented_slabs, tmp_path, config, "cpu"), []
    for rows in (np.arange(24), np.repeat(np.arange(24), 4)):
        keys, scans = ([each[row] for row in rows] for each in (study.keys, study.scans))
        own = dataclasses.replace(study, scans=scans, sample=study.sample[rows], keys=keys)
        fold = Fold.of(own, "final", np.arange(len(rows)), rows[:0])
        list(run_tasks(own.preparation() + fold_tasks(fold), Workers()))
        weights = load_tensors(fold.weights)
        selected.append(int(weights["ensembles.0.deviations.fitted"][2].count_nonzero()))
    assert selected[0] > 100
    assert selected[1] == pytest.approx(selected[0], rel=0.002)  # sums round differently


def test_another_dataset_is_scored_without_the_people_seen_in_training(home, cohort, tmp_path):
    out = shutil.copytree(home / "out", tmp_path / "out")
    config = braingrade.load_config(preset="quick", folds=0, epochs=1)
    braingrade.train(cohort[4:20], out, tmp_path / "part", config, work_dir=home / "work")
    metrics = braingrade.evaluate_model(tmp_path / "part", cohort[:8] + cohort[20:], out).set_index(
        ["predictor", "metric"]
    )
    assert metrics.loc[("model", "auc"), ["value", "controls", "patients"]].tolist() == [1, 4, 4]
    replacing = braingrade.Options(replace=True)
    with pytest.raises(CohortError, match="Nothing to test"):
        braingrade.evaluate_model(tmp_path / "part", cohort[12:16], out, options=replacing)


def test_preprocessing_alone_follows_the_recipe_of_the_model(home, tmp_path):
    folder = shutil.copytree(home / "my-model", tmp_path / "ants")
    seal_bundle(
        folder, dataclasses.replace(open_bundle(home / "my-model").manifest, preprocessing=["ants"])
    )
    assert braingrade.Options(models=(folder,)).without_models().recipe("fast") == "ants"
    assert braingrade.Options().without_models().recipe("ants") == "ants"


def test_another_model_is_never_overwritten(home, slabs, cohort):
    before = json.loads((home / "my-model/model.json").read_text())
    with pytest.raises(SettingsError, match="holds another model"):
        braingrade.train(cohort, home / "out", home / "my-model")
    assert json.loads((home / "my-model/model.json").read_text()) == before
    with pytest.raises(SettingsError, match="not an empty folder"):
        braingrade.train(cohort, home / "out", slabs)


def test_copies_of_an_image_are_one_person_and_confounds_are_named(cohort):
    sample = sample_of(cohort, [f"image{number % 22}" for number in range(24)])
    assert list(sample.person[[22, 23]]) == list(sample.person[[0, 1]])
    assert confounds(cohort, sample_of(cohort)) == []
    by_age = [dataclasses.replace(s, is_patient=s.scan.age >= 72) for s in cohort]
    assert [warning.split()[4] for warning in confounds(by_age, sample_of(by_age))] == [
        "age",
        "site",
    ]


@pytest.fixture(scope="module")
def patchnet(home, slabs):
    (home / "cells.toml").write_text("[patchnet]\npatch_count = 9\nexplainer_epochs = 3\n")
    out = shutil.copytree(home / "out", home / "patchnet-out")
    result = command("braingrade", slabs, out, "train", "--method", "patchnet", "--preset", "quick",
                     "--folds", 3, "--config", home / "cells.toml", "--model-out", home / "cells",
                     "-w", home / "work")  # fmt: skip
    assert result.returncode == 0, result.stderr
    return home / "cells", out


def test_patchnet_chooses_the_atrophic_side_and_detects_it(patchnet):
    bundle, out = patchnet
    auc = table(bundle / "metrics.tsv", ["metric", "predictor"]).loc["auc", "value"]
    assert min(auc["model"], auc["ResNet explainer"]) > 0.9
    cells = table(bundle / "cells.tsv", "rank")
    assert (len(cells), cells.loc[1, "x"] < 0) == (9, True)
    assert "Left" in cells.loc[1, "structures"]
    importance = voxels(bundle / "importance.nii.gz")
    assert np.nanmax(importance) == pytest.approx(cells.loc[1, "importance"], abs=1e-6)
    evaluations = json.loads((bundle / "importance.json").read_text())["Evaluations"]
    assert f"{evaluations:,} evaluations" in (bundle / "README.md").read_text()
    assert validator_errors(out) == []


def test_patchnets_map_shows_its_table_and_its_row_the_evaluation(patchnet):
    out = patchnet[1]
    evaluated = table(out / "training/cells/predictions.tsv").query("predictor == 'model'")
    row = table(anat(out, "p01", "predictions.tsv"), "model").loc["cellsoof"]
    assert row["probability"] == pytest.approx(evaluated["probability"].iloc[1], abs=2e-4)
    first = table(anat(out, "p01", "desc-cellsoof_cells.tsv")).nlargest(1, "contribution").iloc[0]
    painted = voxels(anat(out, "p01", f"{MNI}_desc-cellsoof_statmap.nii.gz"))
    assert np.nanmax(painted) == pytest.approx(first["contribution"], abs=1e-4)
    where = np.argwhere(painted == np.nanmax(painted)) + WORKING_GRID.affine[:3, 3]
    assert np.abs(where - first[["x", "y", "z"]].to_numpy(float)).max() <= 12
    assert not anat(out, "p01", "seg-braincolor_desc-cellsoof_grades.tsv").exists()


def test_patchnets_paper_recipe_shortened_starts_from_a_checkpoint(
    home, cohort, tmp_path, few_steps
):
    torch.save({"state_dict": (start := medicalnet(2, 2))}, tmp_path / "net.pth")
    config = braingrade.load_config(
        method="patchnet", preset="paper", explainer_weights=tmp_path / "net.pth", folds=0,
        inner_folds=2, explainer_epochs=1, explained_patients=1, refined_cells=1, explainer_mm=4,
        patch_count=4, dimension=8, depth=1, epochs=1,
    )  # fmt: skip
    braingrade.train(cohort[:16], home / "out", tmp_path / "paper", config, work_dir=tmp_path)
    tuned = load_tensors(next(tmp_path.glob("*/*/inner0-explainer-*")))["network.conv1.weight"]
    assert 0 < (tuned - start["module.conv1.weight"]).abs().max() < 0.01
    weights = load_tensors(tmp_path / "paper/weights.safetensors")
    assert weights["members.0.projection.weight"].shape == (8, 25**3)
    options = braingrade.Options(models=(tmp_path / "paper",))
    row = braingrade.process_scan(cohort[0].scan, tmp_path / "out", options).predictions[0]
    assert (row["in_training"], 0 < row["probability"] < 1) == ("true", True)


def two_sessions(cohort, tmp_path):
    """A later scan of everyone: the image of another person of their class, a little brighter."""
    later = []
    for item, twin in zip(cohort, cohort[2:] + cohort[:2], strict=True):
        name = f"sub-{item.scan.participant}_ses-2_{MNI}_desc"
        folder = tmp_path / f"later/sub-{item.scan.participant}/ses-2/anat"
        image = nib.load(twin.scan.path)
        path = save(folder / f"{name}-preproc_T1w.nii", 1.1 * image.get_fdata(), image.affine)
        shutil.copy(twin.scan.coverage_path, folder / f"{name}-coverage_mask.nii")
        later.append(dataclasses.replace(item, scan=braingrade.Scan(path, item.scan.age)))
    return later


@pytest.mark.usefixtures("few_steps")
def test_without_folds_the_people_are_still_recorded_and_ratings_obeyed(
    cohort, segmented_slabs, tmp_path
):
    out = shutil.copytree(segmented_slabs, tmp_path / "out")
    ratings = "".join(f"{item.scan.source}\treject\n" for item in cohort[-2:])
    (out / "ratings.tsv").write_text(f"source\trating\n{ratings}")
    config = braingrade.load_config(preset="quick", folds=0, epochs=1)
    bundle = braingrade.train(cohort, out, tmp_path / "m", config)
    assert bundle.manifest.people == [11, 11]
    later = two_sessions(cohort, tmp_path)
    with pytest.raises(CohortError, match="Nothing to test"):
        braingrade.evaluate_model(bundle.folder, later[:2], out)
    assert {person for _, person in trained_on(out, [])} == set(PEOPLE[:-2])


def test_another_model_of_the_same_name_does_not_overwrite_the_evaluation(cohort, home, tmp_path):
    before, config = contents(home / "out"), braingrade.load_config(preset="quick", folds=4)
    with pytest.raises(ConflictError, match="out-of-fold results of 24 of these scans"):
        braingrade.train(cohort, home / "out", tmp_path / "mymodel", config)
    assert contents(home / "out") == before


def test_a_corrected_age_keeps_the_out_of_fold_probability(slabs, cohort, home, tmp_path):
    out = shutil.copytree(home / "out", tmp_path / "out")
    before = table(anat(out, "p00", "predictions.tsv"), "model").loc["mymodeloof", "probability"]
    corrected = dataclasses.replace(cohort[0].scan, age=66, supplied=("age",))
    braingrade.process_scan(corrected, out, braingrade.Options(models=()))
    rows = braingrade.summarise_group(braingrade.Phenotypes(slabs), out)["predictions"]
    row = rows.set_index(["participant_id", "model"]).loc["sub-p00", "mymodeloof"]
    assert (row["probability"], row["outdated"]) == (before, "made with an age of 60")


def test_folds_of_the_same_people_but_another_name_do_not_share_a_cache(
    cohort, segmented_slabs, tmp_path
):
    study = enrol(cohort, segmented_slabs, tmp_path, braingrade.TrainingConfig(), "cpu")
    first, second = (Fold.of(study, name, np.arange(20), np.arange(20, 24)) for name in "ab")
    assert (first.seed("inner") != second.seed("inner"), first.folder != second.folder) == (
        True,
        True,
    )


def test_a_test_of_other_people_does_not_overwrite_the_earlier_one(cohort, home, tmp_path):
    folder = tmp_path / "training/mymodel/test-CN-AD"
    folder.mkdir(parents=True)
    (folder / "predictions.tsv").write_text("source\tlabel\nsub-x/anat/sub-x_T1w.nii\tAD\n")
    with pytest.raises(ConflictError, match="a test of 1 other scans"):
        braingrade.evaluate_model(home / "my-model", cohort, tmp_path)
