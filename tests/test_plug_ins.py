"""A third method is two folders, and needs no edit elsewhere."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit

from tests.helpers import MNI, ROOT, anat, table, voxels
from tests.slabs import PEOPLE

pytestmark = pytest.mark.slow

LEFT_VENTRICLE = 52
# Methods are found once, at import, so the command runs in a process of its own.
LAUNCHER = """
import sys
from pathlib import Path

import braingrade.methods

braingrade.methods.__path__.append(str(Path(__file__).with_name("methods")))
import braingrade.training.plans

braingrade.training.plans.__path__.append(str(Path(__file__).with_name("plans")))
from bids_app.main import main

if __name__ == "__main__":
    sys.exit(main())
"""


@pytest.fixture(scope="module")
def home(slabs, segmented_slabs, tmp_path_factory):
    """The toy is trained on all but the last four people, and then applied to those."""
    home = tmp_path_factory.mktemp("toy")
    shutil.copytree(ROOT / "tests/toy/method", home / "methods/toy")
    shutil.copytree(ROOT / "tests/toy/plan", home / "plans/toy")
    shutil.copytree(segmented_slabs, home / "out")
    (home / "launcher.py").write_text(LAUNCHER)
    (home / "toy.toml").write_text(
        f"[toy]\nlabel = {LEFT_VENTRICLE}\n[evaluation]\nout_of_fold_maps = false\n"
    )
    for level in (
        ["train", "--method", "toy", "--config", home / "toy.toml", "--folds", "5",
         "--model-out", home / "mytoy", "--participant-label", *PEOPLE[:-4]],
        ["participant", "--model", home / "mytoy", "--participant-label", *PEOPLE[-4:]],
        ["group"],
    ):  # fmt: skip
        line = [sys.executable, home / "launcher.py", slabs, home / "out", *level, "--nprocs", "1"]
        subprocess.run(line, check=True)
    return home


@pytest.fixture(scope="module")
def log_odds(home):
    """Everyone's, worked out from the label images."""
    images = (anat(home / "out", p, f"{MNI}_seg-braincolor_dseg.nii.gz") for p in PEOPLE)
    volumes = np.array([(voxels(path) == LEFT_VENTRICLE).sum() for path in images])
    control, patient = volumes[:-4].reshape(-1, 2).mean(0)
    return dict(zip(PEOPLE, 2 * (volumes - control) / (patient - control) - 1, strict=True))


def test_it_is_trained_and_evaluated_with_its_own_settings(home):
    auc = table(home / "mytoy/metrics.tsv", ["metric", "predictor"]).loc["auc", "value"]
    assert auc["model"] > 0.95 > auc["age alone"]
    assert f"The toy measures label {LEFT_VENTRICLE}." in (home / "mytoy/README.md").read_text()


def test_it_grades_a_scan_and_is_shown_on_its_page(home, log_odds):
    out, label = home / "out", PEOPLE[-1]
    row = table(anat(out, label, "predictions.tsv"), "model").loc["mytoy"]
    assert row["probability"] == pytest.approx(expit(log_odds[label]), abs=1e-3)
    grades = table(anat(out, label, "seg-braincolor_desc-mytoy_grades.tsv"), "index")["grade"]
    assert grades[48] == pytest.approx(log_odds[label] / 2, abs=1e-3)
    page = (out / f"sub-{label}.html").read_text()
    for text in (
        "Toy Volumetry",
        f">{row['probability']:.2f}<",
        "Grades of mytoy",
        "made-up paper",
    ):
        assert text in page


def test_the_group_level_sums_it_up(home, log_odds):
    rows = table(home / "out/group/predictions.tsv", "participant_id").query("model == 'mytoy'")
    expected = {f"sub-{label}": expit(log_odds[label]) for label in PEOPLE[-4:]}
    assert rows["probability"].to_dict() == pytest.approx(expected, abs=1e-3)
    difference = voxels(home / f"out/group/{MNI}_desc-mytoy_group-difference_statmap.nii.gz")
    by_class = np.reshape([log_odds[label] / 2 for label in PEOPLE[-4:]], (2, 2)).mean(0)
    assert np.nanmedian(difference) == pytest.approx(by_class[1] - by_class[0], abs=1e-3)
    assert "mytoy" in (home / "out/group/report.html").read_text()
