"""The files from which others launch braingrade."""

import hashlib
import json
import shlex
from pathlib import Path

from bids_app.boutiques import descriptor
from bids_app.parser import parse
from braingrade import __version__
from tests.helpers import ROOT, command


def test_the_boutiques_descriptor_is_current_and_valid():
    assert json.loads((ROOT / "boutiques.json").read_text()) == descriptor(), "make boutiques.json"
    assert command("bosh", "validate", ROOT / "boutiques.json").stdout.strip() == "OK"


def test_the_command_that_boutiques_builds_means_what_was_asked(tmp_path):
    asked = {"analysis_level": "train", "participant_label": ["01", "sub-02"], "folds": 3,
             "bids_dir": str(tmp_path), "output_dir": "/my out", "model_out": "/model",
             "classes": ["sMCI", "pMCI"], "compare": True, "mem_gb": 7.5}  # fmt: skip
    (tmp_path / "asked.json").write_text(json.dumps(asked))
    built = command(
        "bosh", "exec", "simulate", ROOT / "boutiques.json", "-i", tmp_path / "asked.json"
    )
    args = parse(shlex.split(built.stdout.strip().splitlines()[-1])[1:])
    assert (args.out_dir, args.participant_label) == (Path("/my out"), ["01", "02"])
    assert (args.folds, args.classes, args.compare, args.mem_gb) == (3, ["sMCI", "pMCI"], True, 7.5)


def test_the_container_files_were_checked_as_they_are():
    lines = [line.split() for line in (ROOT / "containers/checked.sha256").read_text().splitlines()]
    assert {name for _, name in lines} == {"Dockerfile", ".dockerignore", "Singularity"}
    for checksum, name in lines:
        found = hashlib.sha256((ROOT / name).read_bytes()).hexdigest()
        assert found == checksum, f"{name} has changed: run containers/check.sh"
    assert f"Version {__version__}\n" in (ROOT / "Singularity").read_text()
