import gc
import os
import shutil
from pathlib import Path

import nibabel as nib
import pytest
from hypothesis import settings

from braingrade.simulation import SimulatedPerson, simulate_head
from tests.helpers import ALL_MODELS, anat, command, dataset, require, save

pytest_plugins = ["tests.released", "tests.reruns", "tests.slabs"]

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

DATA = Path(os.environ.get("BRAINGRADE_DATA", Path(__file__).parents[2] / "shared/data"))
AGES = "participant_id\tage\tsex\nleft\t70\tF\nreordered\t70\tF\nhealthy\tn/a\tM\ncut\t70\tF\n"


def pytest_unconfigure():
    gc.unfreeze()  # the command froze objects in this process, which Triton would call leaks


@pytest.fixture(scope="session")
def data():
    """The real scans. They are not part of the project; in CI they must be there."""
    require(DATA.is_dir(), f"no real data in {DATA}")
    return DATA


@pytest.fixture(scope="session")
def bids(tmp_path_factory):
    """Simulated heads: one with atrophy on the left, stored twice; one without; one damaged."""
    root = dataset(tmp_path_factory.mktemp("participant") / "my data [1]", participants=AGES)
    for label, atrophy in (("left", (1.0, 0.0)), ("healthy", (0.0, 0.0))):
        head, _ = simulate_head(SimulatedPerson(70, "F", atrophy, seed=1))
        save(anat(root, label), head.data.short(), head.affine)
    reordered = nib.load(anat(root, "left")).as_reoriented([[2, -1], [0, 1], [1, -1]])
    save(anat(root, "reordered"), reordered.dataobj, reordered.affine)
    anat(root, "cut").parent.mkdir(parents=True)
    anat(root, "cut").write_bytes(anat(root, "left").read_bytes()[:1_000_000])
    return root


@pytest.fixture(scope="session")
def finished(bids):
    return command(
        "braingrade", bids, bids.parent / "out", "participant", "--omp-nthreads", 1, *ALL_MODELS
    )


@pytest.fixture(scope="session")
def out(bids, finished):
    return bids.parent / "out"


@pytest.fixture
def copy(out, tmp_path):
    return shutil.copytree(out, tmp_path / "out")
