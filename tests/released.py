"""What a user of the first release has on disk, made by that release's own code."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.helpers import ROOT, require

COMMIT = "c8fe0ce"


@dataclass(frozen=True)
class Released:
    """Shared by the whole session, so copy a folder before anything writes to it."""

    source: Path  # the release's code and bundled weights
    bids: Path  # real slabs
    out: Path  # out-of-fold results of oldgrading, and both bundles' results of the unseen scans
    bundles: dict[str, Path]  # oldgrading and oldpatchnet
    unseen: list[Path]  # a control's and a patient's scan, on which neither was trained
    norms: Path
    norm_cases: list[dict]  # the arguments of z_scores, and the release's answer as "z"


def unpack(folder):
    line = ["git", "-C", ROOT, "archive", COMMIT, "bids_app", "braingrade", "nipype_workflows"]
    require(shutil.which("git"), "git is not installed")
    archive = subprocess.run(line, capture_output=True, check=False)
    require(archive.returncode == 0, f"no released commit {COMMIT}: {archive.stderr.decode()}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def released(data, tmp_path_factory):
    home, bids = tmp_path_factory.mktemp("released"), data.absolute() / "oasis1-slabs"
    source = unpack(home / "source")
    line = [sys.executable, "-P", Path(__file__).with_name("released_script.py"), bids]
    subprocess.run(line, cwd=home, env=os.environ | {"PYTHONPATH": str(source)}, check=True)
    made = json.loads((home / "made.json").read_text())
    assert Path(made["code"]).resolve().is_relative_to(source.resolve())
    return Released(
        source=source,
        bids=bids,
        out=home / "out",
        bundles={name: home / name for name in ("oldgrading", "oldpatchnet")},
        unseen=[Path(path) for path in made["unseen"]],
        norms=home / "norms.json",
        norm_cases=made["norm_cases"],
    )
