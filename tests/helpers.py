import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
MNI = "space-MNI152NLin2009aSym"
ALL_MODELS = ("--model", "oasis1grading", "oasis1patchnet", "lifespan")


def require(available, reason):
    """Skip visibly, except in CI, where every test must run."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def executable(name):
    return Path(sys.executable).with_name(name)


def started(*arguments, **options):
    """The braingrade command, still running."""
    return subprocess.Popen([executable("braingrade"), *map(str, arguments)], **options)


def contents(root):
    """Every file's checksum and every hidden folder, by relative path."""
    return {
        path.relative_to(root).as_posix(): path.is_file()
        and hashlib.md5(path.read_bytes()).hexdigest()
        for path in root.rglob("*")
        if path.is_file() or path.name.startswith(".")
    }


def command(name, *arguments):
    """Run an installed command."""
    line = [executable(name), *arguments]
    return subprocess.run(list(map(str, line)), capture_output=True, text=True, check=False)


def dataset(root, *files, **tables):
    """A BIDS dataset with these empty files, and tables given as ``participants="..."``."""
    root.mkdir(parents=True, exist_ok=True)
    description = {"Name": "Simulated", "BIDSVersion": "1.10.0"}
    (root / "dataset_description.json").write_text(json.dumps(description))
    for name in files:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    for name, text in tables.items():
        (root / f"{name}.tsv").write_text(text, encoding="utf-8")
    return root


def anat(root, label, ending="T1w.nii.gz"):
    return root / f"sub-{label}/anat/sub-{label}_{ending}"


def save(path, values, affine):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.Nifti1Image(np.asarray(values), affine).to_filename(path)
    return path


def voxels(path):
    return np.asarray(nib.load(path).dataobj)


def table(path, index=None):
    text = {"in_training": str, "notes": str, "version": str, "outdated": str}
    return pd.read_csv(path, sep="\t", index_col=index, dtype=text, na_values="n/a")


def qc(root, label):
    return json.loads(anat(root, label, "qc.json").read_text())


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def validator_errors(root):
    report = json.loads(command("bids-validator-deno", root, "--json").stdout)
    assert report["summary"]["totalFiles"] > 5
    return [issue for issue in report["issues"]["issues"] if issue["severity"] == "error"]
