"""Simulated damage in a real head of 89, from file to result."""

import shutil

import nibabel as nib
import pytest

import braingrade
from benchmarks.common import LABELS
from benchmarks.quality_atrophy import atrophy_shifts, warped
from benchmarks.quality_cases import KINDS
from benchmarks.quality_damage import VENTRICLES, Head
from braingrade.segmentation.labels import HIPPOCAMPI
from tests.helpers import MNI, anat, qc, save, table, voxels

pytestmark = pytest.mark.slow

LABEL, PREPROCESSED = "OAS10019", f"{MNI}_desc-preproc_T1w.nii.gz"
NO_MODELS = braingrade.Options(models=())


@pytest.fixture(scope="module")
def head(data, tmp_path_factory):
    source, out = anat(data / "scans", LABEL), tmp_path_factory.mktemp("clean")
    braingrade.process_scan(braingrade.Scan(source), out, NO_MODELS)
    return Head.read(source, anat(out, LABEL, LABELS))


def run(values, head, folder, models=("lifespan",), **options):
    path = save(folder / "sub-a_T1w.nii", values, head.volume.affine)
    braingrade.process_scan(
        braingrade.Scan(path, 89), folder / "out", braingrade.Options(models=models, **options)
    )
    return qc(folder / "out", "a")


def damaged(head, name):
    severities = KINDS[name].severities
    return KINDS[name].make(head, *severities[len(severities) // 2])


@pytest.mark.parametrize("name", [name for name, kind in KINDS.items() if kind.fails_for])
def test_damage_fails_for_its_cause_and_keeps_the_images(head, tmp_path, name):
    found, out = run(damaged(head, name), head, tmp_path), tmp_path / "out"
    assert (found["Status"], found["QualityScore"]) == ("fail", 0)
    assert KINDS[name].fails_for in found["Reasons"][0]
    assert table(anat(out, "a", "predictions.tsv"))["probability"].isna().all()
    assert anat(out, "a", PREPROCESSED).exists()
    assert anat(out, "a", LABELS).exists() or not found["Reasons"][0].startswith("anatomy")


@pytest.mark.parametrize("name", ["motionmoderate", "gadolinium"])
def test_lesser_damage_warns(head, tmp_path, name):
    found = run(damaged(head, name), head, tmp_path, models=())
    assert (found["Status"], found["QualityScore"] < 50) == ("warn", True)
    assert found["Reasons"][0].startswith(KINDS[name].warns_of)


def test_a_mass_fails_with_labels_from_elsewhere_and_again_from_its_kept_images(head, tmp_path):
    given = save(tmp_path / "labels/sub-a_dseg.nii", head.labels, head.volume.affine).parent
    mass = KINDS["mass"].make(head, *KINDS["mass"].severities[0])
    assert run(mass, head, tmp_path, segmentation=given)["Reasons"][0].startswith("anatomy")
    kept = braingrade.Scan(anat(tmp_path / "out", "a", PREPROCESSED))
    assert kept.coverage_path
    again = braingrade.process_scan(kept, tmp_path / "again", NO_MODELS)
    assert again.verdict.failures[0].startswith("anatomy")


def test_two_blank_slices_fail_a_slab(data, tmp_path):
    source = shutil.copytree(data / "oasis1-slabs/sub-OAS10015/anat", tmp_path / "in")
    path = next(source.glob("*_T1w.nii.gz"))
    image = nib.as_closest_canonical(nib.load(path))
    values = image.get_fdata(dtype="f4")
    values[:, 68:70] = 0
    path.unlink()
    scan = braingrade.Scan(save(path, values, image.affine))
    verdict = braingrade.process_scan(scan, tmp_path / "out", NO_MODELS).verdict
    assert "zeroed" in verdict.failures[0]


def test_an_overflowed_scan_gives_the_image_of_its_true_values(head, tmp_path):
    signed = damaged(head, "overflowed").numpy()
    repaired = run(signed, head, tmp_path / "signed", models=())
    run(signed.view("u2"), head, tmp_path / "true", models=())
    images = [
        voxels(anat(tmp_path / name / "out", "a", PREPROCESSED)) for name in ("signed", "true")
    ]
    assert (images[0] == images[1]).all()
    assert (repaired["Status"], repaired["RepairedVoxels"]) == ("warn", (signed < 0).sum())


def test_simulated_severe_dementia_passes(head, tmp_path):
    shifts = atrophy_shifts(head, hippocampi=0.55, ventricles=4)
    for labels, factor in ((HIPPOCAMPI, 0.55), (VENTRICLES, 4)):
        before = head.where(labels)
        assert warped(head, before, shifts).sum() / before.sum() == pytest.approx(factor, rel=0.06)
    assert run(damaged(head, "dementia"), head, tmp_path, models=())["Status"] == "pass"
