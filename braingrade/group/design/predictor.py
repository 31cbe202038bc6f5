"""What the structures are related to: two or more classes, or a number such as the MMSE."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from braingrade.cohort.calibration import Floats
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
from braingrade.group.design.covariates import read_column
from braingrade.group.options import GroupOptions
from braingrade.runtime.errors import CohortError

MIN_PEOPLE = 2  # in each class
MAX_CODES = 5  # a column with no more numbers than this may hold codes of classes
PROGNOSIS = ("sMCI", "pMCI")
OVERALL, SLOPE = "overall", "slope"


@dataclass(frozen=True)
class Contrast:
    classes: tuple[str, str]
    labels: dict[Scan, LabelledScan]

    @property
    def name(self) -> str:
        return _against(self.classes)


@dataclass(frozen=True)
class Hypothesis:
    name: str
    weights: Floats  # (rows, the predictor's terms)
    classes: tuple[str, ...] = ()  # those that it is about


@dataclass(frozen=True)
class Predictor:
    column: str
    values: dict[Scan, str] | dict[Scan, float]
    classes: tuple[str, ...] = ()  # none if it is continuous

    def terms(self, values: "pd.Series[float]") -> Floats:
        """Its columns of a design: the number itself, or one for each class but the first."""
        if not self.classes:
            return values.to_numpy(float)[:, None]
        return np.asarray(values.to_numpy(object)[:, None] == np.array(self.classes[1:]), float)

    def terms_of(self, name: str) -> Floats:
        return np.array([[name == other for other in self.classes[1:]]], float)

    def hypotheses(self) -> list[Hypothesis]:
        if not self.classes:
            return [Hypothesis(SLOPE, np.ones((1, 1)))]
        pairs = [
            Hypothesis(_against(pair), self.terms_of(pair[1]) - self.terms_of(pair[0]), pair)
            for pair in combinations(self.classes, 2)
        ]
        overall = Hypothesis(OVERALL, np.eye(len(self.classes) - 1), self.classes)
        return [overall, *pairs] if len(pairs) > 1 else pairs

    @property
    def main_contrast(self) -> str:
        """The last class against the first, or the slope."""
        return _against((self.classes[0], self.classes[-1])) if self.classes else SLOPE


def find_predictor(
    scans: Sequence[Scan], phenotypes: Phenotypes, options: GroupOptions, notes: list[str]
) -> tuple[Predictor | None, list[Contrast]]:
    """The predictor, and the pairs of classes that models are scored on."""
    column = options.labelling.column
    try:
        if continuous := _continuous(scans, phenotypes, options, notes):
            return continuous, []
        contrasts = _pairs(scans, phenotypes, options)
    except CohortError as error:
        if options.require_labels:
            raise
        notes.append(f"No groups are compared. {error} See --label-column and --classes.")
        contrasts = []
    prognosis = _prognosis(scans, phenotypes, options.labelling, contrasts, notes)
    if not contrasts:
        return (_of_classes(column, prognosis) if prognosis else None), prognosis
    predictor = _of_classes(column, contrasts)
    if others := [scan for scan in scans if scan not in predictor.values]:
        counts = Counter(value or "n/a" for value in column_values(others, phenotypes, column))
        where = "neither class" if len(contrasts) == 1 else "no class"
        notes.append(f"In {where} of {column}: {describe_counts(counts)}.")
    return predictor, contrasts + prognosis


def _continuous(
    scans: Sequence[Scan], phenotypes: Phenotypes, options: GroupOptions, notes: list[str]
) -> Predictor | None:
    """Only a column that was asked for: numbers in ``diagnosis`` are most likely codes."""
    column = options.labelling.column
    is_named = options.require_labels or column != Labelling.column
    if options.classes or options.labelling.classes != Labelling.classes or not is_named:
        return None
    numbers = read_column(scans, phenotypes, column.lower())
    if numbers.dtype != float or numbers.isna().all():
        return None
    if (count := numbers.nunique()) <= MAX_CODES:
        notes.append(
            f"{column} is taken as a number, though it has only {count} values. If they are "
            "codes, name them with --classes."
        )
    if unknown := int(numbers.isna().sum()):
        notes.append(f"{unknown} scans have no {column}, and are not in the statistics.")
    return Predictor(column, {scans[row]: value for row, value in numbers.dropna().items()})


def _pairs(scans: Sequence[Scan], phenotypes: Phenotypes, options: GroupOptions) -> list[Contrast]:
    classes = options.classes or options.labelling.classes
    if len(classes) < 2:
        raise CohortError(f"At least two classes are needed, but there is only {classes[0]}.")
    pairs = (replace(options.labelling, classes=pair) for pair in combinations(classes, 2))
    return [_contrast(scans, phenotypes, labelling) for labelling in pairs]


def _prognosis(
    scans: Sequence[Scan],
    phenotypes: Phenotypes,
    labelling: Labelling,
    contrasts: list[Contrast],
    notes: list[str],
) -> list[Contrast]:
    """pMCI against sMCI, if the tables allow it and it was not asked for."""
    values = {(phenotypes.text(scan, labelling.column) or "").casefold() for scan in scans}
    names = set(map(str.casefold, PROGNOSIS))
    if not values & (MCI | names) or names in [
        set(map(str.casefold, c.classes)) for c in contrasts
    ]:
        return []
    try:
        return [_contrast(scans, phenotypes, replace(labelling, classes=PROGNOSIS))]
    except CohortError as error:
        notes.append(f"Prognosis is not scored. {error}")
        return []


def _contrast(scans: Sequence[Scan], phenotypes: Phenotypes, labelling: Labelling) -> Contrast:
    labelled = label_scans(scans, phenotypes, labelling)[0]
    return Contrast(labelling.classes, {item.scan: item for item in labelled})


def _of_classes(column: str, contrasts: list[Contrast]) -> Predictor:
    classes = dict.fromkeys(name for contrast in contrasts for name in contrast.classes)
    values = {
        scan: contrast.classes[item.is_patient]
        for contrast in contrasts
        for scan, item in contrast.labels.items()
    }
    return Predictor(column, values, tuple(classes))


def _against(pair: Sequence[str]) -> str:
    return "{1} against {0}".format(*pair)
