"""Fit normative volumes to a lab's own controls."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from braingrade.cohort.classes import Labelling, canonical, column_values
from braingrade.cohort.phenotypes import Phenotypes
from braingrade.cohort.scan import Scan
from braingrade.derivatives.names import ScanFiles
from braingrade.derivatives.records import (
    PreprocessingRecord,
    SegmentationRecord,
)
from braingrade.participant.choices import as_recorded
from braingrade.participant.stages.measure import native_volumes
from braingrade.runtime.errors import CohortError, SettingsError
from braingrade.segmentation.norms import MIN_PEOPLE, fit_norms
from braingrade.training.checks import check_one_recipe
from braingrade.training.enrolment import has_current_volumes

NORMS = "norms.json"
LOOKS_LIKE_LABELS = re.compile(r"diag|^dx|group|^cdr|^status")
logger = logging.getLogger(__name__)


def controls_of(
    scans: Sequence[Scan], phenotypes: Phenotypes, column: str, control: str
) -> list[Scan]:
    """The scans of the control class; all scans, in a dataset that records no diagnosis."""
    unchosen = (column, control) == (Labelling.column, Labelling.classes[0])
    if unchosen and not any(phenotypes.text(scan, column) for scan in scans):
        if hints := [name for name in phenotypes.columns if LOOKS_LIKE_LABELS.search(name)]:
            raise CohortError(
                f"{hints[0]} may mark patients. Name the controls by --label-column and --classes."
            )
        logger.warning("There is no %s column, so everyone is taken as a control.", column)
        return list(scans)
    values = column_values(scans, phenotypes, column)
    return [
        s
        for s, value in zip(scans, values, strict=True)
        if canonical(value or "") == canonical(control)
    ]


def check_controls(controls: Sequence[Scan], folder: Path) -> None:
    people = {scan.participant for scan in controls if scan.age is not None}
    if len(people) < MIN_PEOPLE:
        raise CohortError(f"Norms need {MIN_PEOPLE} controls with an age; there are {len(people)}.")
    if (folder / NORMS).exists():
        raise SettingsError(f"{folder} already holds norms. Remove them, or name a new folder.")


def write_norms(controls: Sequence[Scan], out_dir: Path, folder: Path) -> Path:
    """Fit to each person's first usable scan in the derivatives, and write ``norms.json``."""
    chosen: dict[str, tuple[Scan, ScanFiles]] = {}
    for scan in controls:
        files = ScanFiles.of(out_dir, scan)
        scan = as_recorded(scan, out_dir)
        if (
            has_current_volumes(files)
            and scan.age is not None
            and np.isfinite(native_volumes(files)[2])
        ):
            chosen.setdefault(scan.participant, (scan, files))
    check_one_recipe([PreprocessingRecord.load(files) for _, files in chosen.values()])
    stored = [SegmentationRecord.load(files) for _, files in chosen.values()]
    if len({each.segmenter for each in stored}) > 1:
        raise CohortError("The controls mix our labels with another program's. Use one kind.")
    volumes = np.array(
        [np.multiply(each.template_volumes_mm3, each.native_scale or np.nan) for each in stored]
    )
    ages = np.array([scan.age for scan, _ in chosen.values()])
    sexes = [scan.sex for scan, _ in chosen.values()]
    fit_norms(volumes, ages, sexes, stored[0].segmenter if stored else "").save(folder / NORMS)
    return folder / NORMS
