"""Whole brains, as the bundled segmenter measures them."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from braingrade import Options, Phenotypes, Scan
from braingrade.derivatives.names import ScanFiles
from braingrade.participant.measurement import stored_measurement
from braingrade.runtime.tasks import Workers, available_cores
from braingrade.segmentation.norms import Floats, Subject
from braingrade.training.runners import LocalRunner


@dataclass(frozen=True)
class Measured:
    """One scan of each person."""

    people: list[str]
    subjects: list[Subject]
    volumes: Floats  # (people, 133); NaN for what is not shown whole

    def only(self, people: Collection[str]) -> "Measured":
        rows = [row for row, person in enumerate(self.people) if person in people]
        kept = [self.people[row] for row in rows], [self.subjects[row] for row in rows]
        return Measured(*kept, self.volumes[rows])


def measure(dataset: Path, out_dir: Path) -> Measured:
    """The first scan of everyone whose age is known."""
    phenotypes, scans = Phenotypes(dataset), {}
    for path in sorted(dataset.rglob("*_T1w.nii.gz"), reverse=True):
        if (scan := phenotypes.describe(Scan(path))).age is not None:
            scans[f"sub-{scan.participant}"] = scan
    runner = LocalRunner(Workers.sharing_cores(available_cores(), "auto"))
    runner.process(list(scans.values()), out_dir, Options(models=(), replace=True).resolve())
    people = sorted(scans)
    found = [stored_measurement(ScanFiles.of(out_dir, scans[person])) for person in people]
    subjects = [each.subject(scans[person]) for person, each in zip(people, found, strict=True)]
    return Measured(people, subjects, np.stack([each.volumes for each in found]))
