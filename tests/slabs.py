"""A labelled cohort of simulated slabs, for the tests of training."""

import numpy as np
import pytest

import braingrade
from braingrade.imaging.geometry import WORKING_GRID
from braingrade.imaging.resampling import resample
from braingrade.simulation import SimulatedPerson, simulate_head
from tests.helpers import MNI, anat, dataset, save

PEOPLE = [f"p{number:02d}" for number in range(24)]  # odd numbers have atrophy on the left
SLAB = WORKING_GRID.crop((slice(30, 150), slice(90, 130), slice(40, 104)))


@pytest.fixture(scope="session")
def slabs(tmp_path_factory):
    rows = [
        f"{p}\t{60 + n}\t{'AD' if n % 2 else 'CN'}\t{'abc'[n // 8]}\n" for n, p in enumerate(PEOPLE)
    ]
    header = "participant_id\tage\tdiagnosis\tsite\n"
    root = dataset(tmp_path_factory.mktemp("slabs") / "in", participants=header + "".join(rows))
    heads = [simulate_head(SimulatedPerson(70, "F", (left, 0.0), seed=0)) for left in (0.0, 0.8)]
    rng = np.random.default_rng(0)
    for number, label in enumerate(PEOPLE):
        head, to_native = heads[number % 2]
        jitter = np.eye(4)
        jitter[:3] += rng.normal(0, [0.01, 0.01, 0.01, 1], (3, 4))
        save(
            anat(root, label, f"{MNI}_desc-preproc_T1w.nii"),
            resample(head, SLAB, to_native @ jitter),
            SLAB.affine,
        )
        save(
            anat(root, label, f"{MNI}_desc-coverage_mask.nii"),
            np.ones(SLAB.shape, np.uint8),
            SLAB.affine,
        )
    return root


@pytest.fixture(scope="session")
def cohort(slabs):
    phenotypes = braingrade.Phenotypes(slabs)
    scans = [phenotypes.describe(braingrade.Scan(path)) for path in sorted(slabs.rglob("*T1w.nii"))]
    return braingrade.label_scans(scans, phenotypes, braingrade.Labelling())[0]


@pytest.fixture(scope="session")
def segmented_slabs(slabs, cohort):
    """Their derivatives without any model's. Copy the folder before anything writes to it."""
    for item in cohort:
        braingrade.process_scan(item.scan, slabs.parent / "out", braingrade.Options(models=()))
    return slabs.parent / "out"
