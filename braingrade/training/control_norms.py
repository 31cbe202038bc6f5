"""Fit normative volumes to a lab's own controls."""

import logging
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from braingrade.cohort.classes import Labelling, canonical, column_values
from braingrade.cohort.phenotypes import Phenotypes
from braingrade.cohort.scan import Scan
from braingrade.derivatives.names import ScanFiles
from braingrade.derivatives.records import (
    PreprocessingRecord,
)
from braingrade.methods.bundles import NORMS
from braingrade.participant.choices import as_recorded
from braingrade.participant.measurement import Measurement, stored_measurement
from braingrade.runtime.errors import CohortError, SettingsError
from braingrade.segmentation.norm_fitting import (
    MIN_PEOPLE,
    MIN_PEOPLE_TO_SHIFT,
    fit_norms,
    shift_norms,
)
from braingrade.segmentation.norms import load_norms
from braingrade.segmentation.shipped import BUNDLED_NORMS
from braingrade.training.checks import check_one_recipe
from braingrade.training.enrolment import has_current_volumes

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


def check_controls(controls: Sequence[Scan], folder: Path, *, shift: bool = False) -> None:
    people = {scan.participant for scan in controls if scan.age is not None}
    if len(people) < (MIN_PEOPLE_TO_SHIFT if shift else MIN_PEOPLE):
        raise CohortError(
            f"Norms need {MIN_PEOPLE} controls with an age, or {MIN_PEOPLE_TO_SHIFT} with "
            f"--shift-norms; there are {len(people)}."
        )
    if (folder / NORMS).exists():
        raise SettingsError(f"{folder} already holds norms. Remove them, or name a new folder.")


def write_norms(
    controls: Sequence[Scan], out_dir: Path, folder: Path, *, shift: bool = False
) -> Path:
    """Write ``norms.json`` from each person's first usable scan in the derivatives.

    With ``shift`` the bundled norms are moved to these controls; else new ones are fitted.
    """
    chosen: dict[str, tuple[Scan, Measurement]] = {}
    for scan in (as_recorded(each, out_dir) for each in controls):
        files = ScanFiles.of(out_dir, scan)
        if has_current_volumes(files) and scan.age is not None:
            measured = stored_measurement(files)
            if np.isfinite(measured.cavity_mm3) and (shift or not measured.cavity_is_estimated):
                chosen.setdefault(scan.participant, (scan, measured))
    used = list(chosen.values())
    check_one_recipe([PreprocessingRecord.load(ScanFiles.of(out_dir, scan)) for scan, _ in used])
    if len(segmenters := {measured.segmenter for _, measured in used}) > 1:
        raise CohortError("The controls mix our labels with another program's. Use one kind.")
    volumes = np.array([each.volumes if shift else each.labelled_mm3 for _, each in used])
    subjects = [measured.subject(scan) for scan, measured in used]
    fit = partial(shift_norms, load_norms(BUNDLED_NORMS)) if shift else fit_norms
    fit(volumes, subjects, min(segmenters, default="")).save(folder / NORMS)
    return folder / NORMS
