"""Which scans belong to the two classes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from braingrade.cohort.phenotypes import Phenotypes
from braingrade.cohort.progression import HORIZON_MONTHS, PROGRESSION_CLASSES, progression
from braingrade.cohort.sample import Sample
from braingrade.cohort.scan import Scan
from braingrade.runtime.errors import CohortError


@dataclass(frozen=True)
class LabelledScan:
    scan: Scan
    is_patient: bool  # whether it is of the second class
    site: str | None = None


@dataclass(frozen=True)
class Labelling:
    """Where the labels come from. The first class is graded -1, the second +1."""

    column: str = "diagnosis"
    classes: tuple[str, str] = ("CN", "AD")
    site_column: str = "site"
    horizon_months: float = HORIZON_MONTHS


def label_scans(
    scans: Sequence[Scan], phenotypes: Phenotypes, labelling: Labelling
) -> tuple[list[LabelledScan], Counter[str]]:
    """The scans of the two classes, and a count of the other values."""
    wanted = [canonical(name) for name in labelling.classes]
    if wanted[0] == wanted[1]:
        raise CohortError(f"The two classes must differ, but both are {labelling.classes[0]}.")
    values = _values(scans, phenotypes, labelling)
    labelled, others = [], Counter[str]()
    spellings: dict[str, str] = {}
    for scan, value in zip(scans, values, strict=True):
        if value is not None and canonical(value) in wanted:
            site = phenotypes.text(scan, labelling.site_column)
            site = site and spellings.setdefault(site.casefold(), site)
            labelled.append(LabelledScan(scan, canonical(value) == wanted[1], site))
        else:
            others[value or "n/a"] += 1
    for is_patient, name in enumerate(labelling.classes):
        if not any(item.is_patient == is_patient for item in labelled):
            found = describe_counts(Counter(value or "n/a" for value in values))
            raise CohortError(f"No scan has {labelling.column} {name!r}. The values are: {found}.")
    return labelled, others


def sample_of(scans: Sequence[LabelledScan], fingerprints: Sequence[str] = ()) -> Sample:
    """IDs that share an image are one person, so that a copy cannot cross a split."""
    person = np.unique([item.scan.participant for item in scans], return_inverse=True)[1]
    owners: dict[str, int] = {}
    for row, fingerprint in enumerate(fingerprints):
        person[person == person[row]] = person[owners.setdefault(fingerprint, row)]
    ages = [np.nan if item.scan.age is None else item.scan.age for item in scans]
    return Sample(person, np.array([item.is_patient for item in scans], bool), np.array(ages))


def reverses(classes: Sequence[str], own: Sequence[str]) -> bool:
    """Whether ``classes`` has one of a model's ``own`` on the other side."""
    return any(canonical(a) == canonical(b) for a, b in zip(classes, own[::-1], strict=True))


def describe_counts(counts: Counter[str]) -> str:
    shown = ", ".join(f"{value} ({count})" for value, count in counts.most_common(12))
    return shown + (", ..." if len(counts) > 12 else "")


def column_values(scans: Sequence[Scan], phenotypes: Phenotypes, column: str) -> list[str | None]:
    values = [phenotypes.text(scan, column) for scan in scans]
    if column.lower() not in phenotypes.columns:
        raise CohortError(
            f"No table has a column {column!r}. "
            f"The columns are: {', '.join(phenotypes.columns) or 'none, as there is no table'}."
        )
    return values


def _values(
    scans: Sequence[Scan], phenotypes: Phenotypes, labelling: Labelling
) -> list[str | None]:
    column = labelling.column.lower()
    values = column_values(scans, phenotypes, labelling.column)
    given = {canonical(value) for value in values if value}
    if not any(canonical(name) in PROGRESSION_CLASSES.keys() - given for name in labelling.classes):
        return values
    horizon = labelling.horizon_months
    return [
        value
        and (progression(phenotypes.visits(s.participant), s.session, column, horizon) or value)
        for s, value in zip(scans, values, strict=True)
    ]


def canonical(value: str) -> str:
    """``ad`` is ``AD``, and ``1.0`` is ``1``."""
    try:
        return repr(float(value.replace(",", ".")))
    except ValueError:
        return value.strip().casefold()
