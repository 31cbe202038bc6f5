"""Group membership and covariates, read from the phenotype tables."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from braingrade.cohort.classes import (
    LabelledScan,
    Labelling,
    column_values,
    describe_counts,
    label_scans,
)
from braingrade.cohort.phenotypes import Phenotypes
from braingrade.cohort.progression import MCI
from braingrade.cohort.scan import Scan
from braingrade.runtime.errors import CohortError

DEFAULT_COVARIATES = ("age", "sex")
NUMBER_LIKE = re.compile(r"[-+]?\.?\d[\d., ']*(e[-+]?\d+)?")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
PROGNOSIS = ("sMCI", "pMCI")


@dataclass(frozen=True)
class Contrast:
    classes: tuple[str, str]
    labels: dict[Scan, LabelledScan]

    @property
    def name(self) -> str:
        return "{1} against {0}".format(*self.classes)


def find_contrasts(
    scans: Sequence[Scan],
    phenotypes: Phenotypes,
    labelling: Labelling,
    required: bool,
    notes: list[str],
) -> list[Contrast]:
    """The contrast of the chosen classes, and pMCI against sMCI if the tables allow it."""
    found = []
    try:
        labelled, others = label_scans(scans, phenotypes, labelling)
        found.append(Contrast(labelling.classes, {item.scan: item for item in labelled}))
        if others:
            notes.append(f"In neither class of {labelling.column}: {describe_counts(others)}.")
    except CohortError as error:
        if required:
            raise
        notes.append(f"No groups are compared. {error} See --label-column and --classes.")
    values = {(phenotypes.text(scan, labelling.column) or "").casefold() for scan in scans}
    prognosis = {name.casefold() for name in PROGNOSIS}
    if values & (MCI | prognosis) and prognosis != {name.casefold() for name in labelling.classes}:
        derived = replace(labelling, classes=PROGNOSIS)
        try:
            labelled = label_scans(scans, phenotypes, derived)[0]
            found.append(Contrast(PROGNOSIS, {item.scan: item for item in labelled}))
        except CohortError as error:
            notes.append(f"Prognosis is not scored. {error}")
    return found


def read_covariates(
    scans: Sequence[Scan], phenotypes: Phenotypes, chosen: Sequence[str] | None, site_column: str
) -> pd.DataFrame:
    """One row per scan. The default is age and sex, each if at least half of the scans have it."""
    columns = {}
    for name in dict.fromkeys(
        n.lower() for n in (DEFAULT_COVARIATES if chosen is None else chosen)
    ):
        if name in DEFAULT_COVARIATES:
            values = pd.Series(
                [getattr(scan, name) for scan in scans], dtype=float if name == "age" else object
            )
        else:
            values = _parsed(
                name, column_values(scans, phenotypes, name), name == site_column.lower()
            )
        if chosen is not None and values.isna().all():
            raise CohortError(f"The covariate {name} is known for no scan.")
        if chosen is not None or values.notna().mean() >= 0.5:
            columns[name] = values.to_numpy()
    return pd.DataFrame(columns, index=[scan.source for scan in scans])


def _parsed(name: str, cells: list[str | None], categorical: bool) -> "pd.Series[float]":
    """Parse as numbers or categories. A typo in a mostly numeric column is an error."""
    text = pd.Series([cell and cell.casefold() for cell in cells], dtype=object)
    given = text.dropna()
    if categorical or sum(bool(NUMBER_LIKE.fullmatch(cell)) for cell in given) <= len(given) / 2:
        return text
    # "1,388" could be 1388 or 1.388, unless every cell has a decimal comma.
    doubtful = not all("," in cell for cell in given)
    numbers = pd.to_numeric(text.map(lambda cell: cell and cell.replace(",", ".")), errors="coerce")
    for row, cell in given.items():
        if not np.isfinite(numbers[row]) or (doubtful and THOUSANDS.fullmatch(cell)):
            raise CohortError(
                f"The covariate {name} is mostly numbers, but one is {cell!r}. "
                "Write it with a decimal point and no other mark, or as n/a."
            )
    return numbers.astype(float)
