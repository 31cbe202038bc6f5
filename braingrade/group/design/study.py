"""All that the analyses need to know about the people behind the scans."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from braingrade.cohort.classes import site_reader
from braingrade.cohort.phenotypes import Phenotypes
from braingrade.group.design.covariates import read_covariates
from braingrade.group.design.missing_codes import describe_missing_codes
from braingrade.group.design.predictor import Contrast, Predictor, find_predictor
from braingrade.group.design.visits import followed, years_from_baseline
from braingrade.group.options import GroupOptions
from braingrade.group.result_sets import ResultSet
from braingrade.group.results import ScanResult


@dataclass(frozen=True)
class Study:
    """Both tables have a row for each scan, by its source."""

    table: pd.DataFrame
    covariates: pd.DataFrame
    predictor: Predictor | None
    contrasts: list[Contrast]  # the pairs of classes that models are scored on

    def rows(self, result_set: ResultSet, column: str = "predictor") -> pd.DataFrame:
        """The table's rows that have this column and every covariate, and can test the model.

        ``row`` is their place in the result set.
        """
        own = self.table.loc[result_set.sources].assign(row=range(len(result_set.results)))
        complete = self.covariates.loc[own.index].notna().all(axis=1)
        return own[own[column].notna() & complete & ~result_set.seen]

    def classes_of(self, result_set: ResultSet) -> NDArray[np.object_]:
        """Each scan's class; None if it has none, or cannot test the model."""
        labels = self.table["label"].loc[result_set.sources]
        known = labels.notna() & ~result_set.seen & bool(self.classes)
        return np.where(known, labels.to_numpy(object), np.array(None))

    @property
    def classes(self) -> tuple[str, ...]:
        return self.predictor.classes if self.predictor else ()

    @property
    def main_contrast(self) -> Contrast | None:
        """The last class against the first, with no one in both."""
        name = self.predictor and self.predictor.main_contrast
        found = next((each for each in self.contrasts if each.name == name), None)
        compared = set(self.table["predictor"].dropna().index)
        return found and replace(
            found, labels={s: item for s, item in found.labels.items() if s.source in compared}
        )


def design_study(
    results: Sequence[ScanResult], phenotypes: Phenotypes, options: GroupOptions, notes: list[str]
) -> Study:
    scans = [result.scan for result in results]
    predictor, contrasts = find_predictor(scans, phenotypes, options, notes)
    site_of = site_reader(phenotypes, options.labelling.site_column)
    labels = [predictor and predictor.values.get(scan) for scan in scans]
    table = pd.DataFrame({
        "person": [f"sub-{result.person}" for result in results],
        "age": pd.Series([scan.age for scan in scans], dtype=float),
        "sex": [scan.sex for scan in scans],
        "site": [site_of(scan) for scan in scans],
        "label": labels,
        "stated": [phenotypes.text(scan, options.labelling.column) for scan in scans],
        "years_from_baseline": years_from_baseline(results, phenotypes, notes),
        "usable": [result.usable for result in results],
        "preprocessing": [r.preprocessing and r.preprocessing.preprocessing for r in results],
        "icv_mm3": [result.icv_mm3 for result in results],
        "icv_estimated": [
            None if np.isnan(r.icv_mm3) else str(r.icv_is_estimated).lower() for r in results
        ],
    }).set_axis([scan.source for scan in scans])  # fmt: skip
    table = _with_roles(table, bool(predictor and predictor.classes), notes)
    covariates = read_covariates(scans, table, phenotypes, options)
    facts = {predictor.column: table["label"]} if predictor else {}
    notes += describe_missing_codes(covariates.assign(**facts)[table["usable"]])
    return Study(table, covariates, predictor, contrasts)


def _with_roles(table: pd.DataFrame, has_classes: bool, notes: list[str]) -> pd.DataFrame:
    """Someone whose class changes counts in the first, so that no one is in two groups."""
    usable = table[table["usable"]].sort_values(["years_from_baseline", "age"], kind="stable")
    labels = usable.groupby("person")["label"]
    first = labels.transform("first")
    compared = usable["label"].where(usable["label"] == first) if has_classes else usable["label"]
    if moved := usable["person"][compared.isna() & usable["label"].notna()].nunique():
        notes.append(f"{moved} people change their class. They are compared in their first one.")
    since_labelled = usable["label"].notna().groupby(usable["person"]).cummax()
    return table.assign(
        predictor=compared,
        baseline_predictor=first.where(since_labelled),
        followed=followed(table, notes),
    )
