"""Running the installed command, and reading what it wrote."""

import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import psutil
from numpy.typing import NDArray

from braingrade.cohort.scan import Scan

LABELS, VOLUMES = "seg-braincolor_dseg.nii.gz", "seg-braincolor_morph.tsv"
MODELS = "oasis1grading", "oasis1patchnet"
BOTH_MODELS = "--model", *MODELS
BRAINGRADE = Path(sys.executable).with_name("braingrade")


def timed(*line: object, quiet: bool = False) -> tuple[float, float]:
    """Wall seconds, and the peak memory in GB of the largest of the process and its workers."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [str(part) for part in line], stdout=subprocess.DEVNULL if quiet else None
    )
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, *(member.memory_info().rss for member in family))
        time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return time.perf_counter() - start, peak / 2**30


def participant(bids: Path, out: Path, *options: object) -> tuple[float, float]:
    return timed(BRAINGRADE, bids, out, "participant", *options)


def anat(root: Path, person: str, ending: str = "T1w.nii.gz") -> Path:
    return root / person / "anat" / f"{person}_{ending}"


def output_of(scan: Path, root: Path, ending: str) -> Path:
    """The file of a scan, with or without a session, in another dataset."""
    return root / Scan(scan).folder / f"{Scan(scan).stem}_{ending}"


def voxels(path: Path) -> NDArray[np.generic]:
    return np.asarray(nib.load(path).dataobj)


def table(path: Path, index: str) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", index_col=index)


def people(root: Path) -> pd.DataFrame:
    return table(root / "participants.tsv", "participant_id")


def grades(out: Path, person: str, model: str) -> pd.Series:
    return table(anat(out, person, f"seg-braincolor_desc-{model}_grades.tsv"), "name")["grade"]


def probability(out: Path, person: str, model: str) -> float:
    return float(table(anat(out, person, "predictions.tsv"), "model").loc[model, "probability"])


def new_dataset(root: Path, participants: pd.DataFrame) -> Path:
    root.mkdir(parents=True, exist_ok=True)
    description = {"Name": "Altered copies for a benchmark", "BIDSVersion": "1.10.0"}
    (root / "dataset_description.json").write_text(json.dumps(description))
    participants.to_csv(
        root / "participants.tsv", sep="\t", na_rep="n/a", index_label="participant_id"
    )
    for person in participants.index:
        anat(root, person).parent.mkdir(parents=True, exist_ok=True)
    return root
