"""Time the command beside the classic ANTs recipe, in one run. Keep the machine idle meanwhile."""

import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.common import BRAINGRADE, anat, new_dataset, participant, people, timed
from benchmarks.perturbations import moved
from braingrade.tasks import available_cores
from recipes.arguments import folders

SINGLE = "sub-OAS10019"
HEADS = [SINGLE, "sub-conformed", "sub-sagittal", "sub-longneck"]
BATCH = 20
IN_PYTHON = "import braingrade as b, sys; b.process_scan(b.Scan(sys.argv[1]), sys.argv[2])"


def distinct_heads(scans: Path, root: Path) -> Path:
    names = [f"sub-{number:02d}" for number in range(BATCH)]
    new_dataset(root, people(scans).loc[HEADS * (BATCH // len(HEADS))].set_axis(names))
    for number, name in enumerate(names):
        moved(anat(scans, HEADS[number % len(HEADS)]), 1 + number / 4).to_filename(anat(root, name))
    return root


def measure(scans: Path, scratch: Path) -> pd.DataFrame:
    batch = distinct_heads(scans, scratch / "batch")
    seconds, memory = participant(batch, scratch / "many")
    rows = {
        "classic recipe": timed(
            sys.executable, "-m", "benchmarks.classic", anat(scans, SINGLE), scratch
        ),
        "cold single scan": participant(scans, scratch / "one", "--participant-label", SINGLE),
        "the same, from Python": timed(
            sys.executable, "-c", IN_PYTHON, anat(scans, SINGLE), scratch / "py"
        ),
        f"each scan in a batch of {BATCH}": (seconds / BATCH, memory),
        "--help": timed(BRAINGRADE, "--help"),
    }
    figures = pd.DataFrame(rows, index=["seconds", "peak_gb"]).T
    return figures.assign(times_faster=rows["classic recipe"][0] / figures["seconds"])


if __name__ == "__main__":
    data, work = folders(__doc__)
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        print(measure(data / "scans", Path(scratch)).round(2), f"\non {available_cores()} cores")
