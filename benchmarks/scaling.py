"""Time each interface on a small input and on a much larger one. Keep the machine idle."""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import BOTH_MODELS, BRAINGRADE, anat, new_dataset, participant, people, timed
from braingrade.methods.registry import METHODS
from recipes.arguments import arguments

Rows = Iterator[tuple[object, ...]]  # what was timed, its size, seconds and GB
IN_PYTHON = """
import braingrade as b, pathlib, sys
for path in sorted(pathlib.Path(sys.argv[1]).glob("sub-*/anat/*.nii.gz"))[: int(sys.argv[3])]:
    b.process_scan(b.Scan(path), sys.argv[2])
"""


def repeated(
    data: Path, scratch: Path, count: int, results: Path | None = None
) -> tuple[Path, Path]:
    """IXI's people again and again under new names, with their results if there are any."""
    sources = np.resize(people(data / "ixi").index, count)
    table = people(data / "ixi").loc[sources].set_axis([f"sub-{n:05d}" for n in range(count)])
    table["diagnosis"] = np.where(table["age"] > table["age"].median(), "AD", "CN")
    table["site"] = np.resize([*"abcde"], count)
    root, out = new_dataset(scratch / f"in{count}", table), scratch / f"out{count}"
    for person, source in zip(table.index, sources, strict=True):
        anat(root, person).symlink_to(anat(data / "ixi", source))
        if results:
            _copy_results(anat(results, source).parent, anat(out, person).parent, source, person)
    if results:
        description = {"GeneratedBy": [{"Name": "braingrade"}]}
        (out / "dataset_description.json").write_text(json.dumps(description))
    return root, out


def _copy_results(origin: Path, target: Path, source: str, person: str) -> None:
    target.mkdir(parents=True)
    for path in origin.iterdir():
        copy = target / path.name.replace(source, person)
        if path.name.endswith("_qc.json"):
            copy.write_text(path.read_text().replace(source, person))
        else:
            copy.hardlink_to(path)  # results are replaced, never written into


def batch(data: Path, work: Path, scratch: Path) -> Rows:
    for count in (4, 40):
        labels = "--participant-label", *people(data / "ixi").index[:count]
        out = scratch / str(count)
        yield "participant", count, *participant(data / "ixi", out, *BOTH_MODELS, *labels)


def start(data: Path, work: Path, scratch: Path) -> Rows:
    for count in (1, 1000, 10_000):
        root, out = repeated(data, scratch, count)
        line, one = (BRAINGRADE, root, out, "participant"), ("--participant-label", "00000")
        yield "--dry-run", count, *timed(*line, "--dry-run", quiet=True)
        yield "--dry-run of one participant", count, *timed(*line, "--dry-run", *one, quiet=True)
        yield "one participant", count, *timed(*line, *one)


def train(data: Path, work: Path, scratch: Path) -> Rows:
    for count in (20, 200):
        yield from _trainings(data, work, scratch, count, "quick", list(METHODS))


def cohort(data: Path, work: Path, scratch: Path) -> Rows:
    """The size of the Deep Grading paper's."""
    return _trainings(data, work, scratch, 340, "default", ["grading"])


def _trainings(
    data: Path, work: Path, scratch: Path, count: int, preset: str, methods: list[str]
) -> Rows:
    participant(data / "ixi", work / "ixi", *BOTH_MODELS)
    folders = repeated(data, scratch, count, work / "ixi")
    participant(*folders, "--preprocess-only")  # its pages, so that only the training is timed
    for method in methods:
        recipe = "--method", method, "--preset", preset, "--folds", 0
        line = BRAINGRADE, *folders, "train", *recipe, "--model-out", scratch / f"{method}{count}"
        yield f"train {method}", count, *timed(*line)


def python(data: Path, work: Path, scratch: Path) -> Rows:
    for count in (2, 20):
        line = sys.executable, "-c", IN_PYTHON, data / "ixi", scratch / str(count), count
        yield "process_scan in a loop", count, *timed(*line)


CHECKS = {check.__name__: check for check in (batch, start, train, cohort, python)}

if __name__ == "__main__":
    args = arguments(__doc__, checks={"choices": CHECKS, "nargs": "+", "default": list(CHECKS)})
    for check in args.checks:
        with tempfile.TemporaryDirectory(dir=args.work) as scratch:
            rows = list(CHECKS[check](args.data, args.work, Path(scratch)))
        print(
            pd.DataFrame(rows, columns=["timed", "size", "seconds", "peak_gb"]).round(2), flush=True
        )
