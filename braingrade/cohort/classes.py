"""Which scans belong to the two classes."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from braingrade.cohort.phenotypes import Phenotypes
from braingrade.cohort.progression import HORIZON_MONTHS, PROGRESSION_CLASSES, progression
from braingrade.cohort.sample import Sample
from braingrade.cohort.scan import Scan
from braingrade.runtime.errors import CohortError

# A name starts with a letter, so that a value such as CDR=0 stays whole.
_NAMED_VALUE = re.compile(r"(?P<value>.*[^<>=\s])\s*=\s*(?P<name>[^\W\d].*)")


@dataclass(frozen=True)
class LabelledScan:
    scan: Scan
    is_patient: bool  # whether it is of the second class
    site: str | None = None
    person: str | None = None  # where several plain images are of one person


@dataclass(frozen=True)
class Labelling:
    """Where the labels come from. The first class is graded -1, the second +1.

    A class such as ``1=AD`` gives a name to a value of the column. ``classes`` keeps the name.
    """

    column: str = "diagnosis"
    classes: tuple[str, str] = ("CN", "AD")
    site_column: str = "site"
    horizon_months: float = HORIZON_MONTHS
    named_values: tuple[tuple[str, str], ...] = ()  # each name, and its value in the column

    def __post_init__(self) -> None:
        matches = [_NAMED_VALUE.fullmatch(text) for text in self.classes]
        names = (m["name"] if m else text for m, text in zip(matches, self.classes, strict=True))
        named = ((match["name"], match["value"]) for match in matches if match)
        object.__setattr__(self, "classes", tuple(names))
        object.__setattr__(self, "named_values", (*self.named_values, *named))

    @property
    def values(self) -> list[str]:
        """The classes as the column has them."""
        return [dict(self.named_values).get(name, name) for name in self.classes]


def label_scans(
    scans: Sequence[Scan], phenotypes: Phenotypes, labelling: Labelling
) -> tuple[list[LabelledScan], Counter[str]]:
    """The scans of the two classes, and a count of the other values."""
    wanted = [canonical(value) for value in labelling.values]
    for first, second in (labelling.classes, labelling.values):
        if canonical(first) == canonical(second):
            raise CohortError(f"The two classes must differ, but both are {first}.")
    values = _values(scans, phenotypes, labelling)
    labelled, others = [], Counter[str]()
    site_of = site_reader(phenotypes, labelling.site_column)
    for scan, value in zip(scans, values, strict=True):
        if value is not None and canonical(value) in wanted:
            is_second = canonical(value) == wanted[1]
            labelled.append(LabelledScan(scan, is_second, site_of(scan), phenotypes.person(scan)))
        else:
            others[value or "n/a"] += 1
    for is_patient, name in enumerate(labelling.values):
        if not any(item.is_patient == is_patient for item in labelled):
            found = describe_counts(Counter(value or "n/a" for value in values))
            raise CohortError(
                f"No scan has {labelling.column} {name!r}. The values are: {found}."
                + _similar_columns(phenotypes, labelling.column.lower())
            )
    return labelled, others


def site_reader(phenotypes: Phenotypes, column: str) -> Callable[[Scan], str | None]:
    """Sites that differ only in case are one, under the first spelling that is met."""
    spellings: dict[str, str] = {}

    def site_of(scan: Scan) -> str | None:
        site = phenotypes.text(scan, column)
        return site and spellings.setdefault(site.casefold(), site)

    return site_of


def sample_of(scans: Sequence[LabelledScan], fingerprints: Sequence[str] = ()) -> Sample:
    """IDs that share an image are one person, so that a copy cannot cross a split."""
    names = [item.person or item.scan.participant for item in scans]
    person = np.unique(names, return_inverse=True)[1]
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


def _similar_columns(phenotypes: Phenotypes, column: str) -> str:
    """Clinica's OASIS-1 tables have their patients in ``diagnosis_bl`` alone."""
    similar = [name for name in phenotypes.columns if column in name and name != column]
    return f" --label-column could also be {' or '.join(similar[:5])}." if similar else ""


def _values(
    scans: Sequence[Scan], phenotypes: Phenotypes, labelling: Labelling
) -> list[str | None]:
    column = labelling.column.lower()
    values = column_values(scans, phenotypes, labelling.column)
    given = {canonical(value) for value in values if value}
    if not any(canonical(name) in PROGRESSION_CLASSES.keys() - given for name in labelling.values):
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
        return value.strip().rstrip(".").casefold()
