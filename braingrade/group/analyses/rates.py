"""The groups' rates of change, and their differences, from a mixed model of each structure."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from braingrade.cohort.calibration import Floats
from braingrade.group.analyses import changes
from braingrade.group.analyses.statistics import by_contrast, common, described, rates_within
from braingrade.group.design.predictor import MIN_PEOPLE, OVERALL, Hypothesis, Predictor
from braingrade.group.design.study import Study
from braingrade.group.design.visits import MIN_YEARS
from braingrade.group.fitting.hypotheses import Design, Estimates, by_missing, coded
from braingrade.group.fitting.mixed_model import fit_mixed_model
from braingrade.group.measures import MEASURES
from braingrade.group.result_sets import ResultSet

EVERYONE = "everyone"
RATE, DIFFERENCE = "rate", "difference"
COLUMNS: list[str] = [
    "test", "contrast", "people", "visits", "rate", "ci_low", "ci_high", "t", "f", "df", "p", "q",
]  # fmt: skip


@dataclass(frozen=True)
class _Model:
    """The fixed effects are the baseline's covariates and predictor, and each of them by time."""

    design: Design
    years: Floats
    person: np.typing.NDArray[np.intp]
    df: int  # people less the terms of their slopes, since the rates are compared between people
    tests: list[tuple[dict[str, Any], Floats | None]]  # a row's start, and its weights

    @classmethod
    def of(
        cls, visits: pd.MultiIndex, labels: "pd.Series[Any]", covariates: pd.DataFrame,
        predictor: Predictor | None,
    ) -> "_Model":  # fmt: skip
        person, people = pd.factorize(visits.get_level_values("person"))
        years, labels = visits.get_level_values("years_from_baseline").to_numpy(), labels[people]
        terms = predictor.terms(labels) if predictor else np.zeros((len(people), 0))
        if predictor and not predictor.classes:
            terms = terms - terms.mean()
        # The covariates are centred, so a class's rate is that of a person with average ones.
        between = np.c_[coded(covariates.loc[people]), np.ones(len(people)), terms]
        design = Design(np.c_[between[person], between[person] * years[:, None]])
        df, tests = len(people) - len(Design(between).kept), []
        for kind, each in _hypotheses(predictor):
            own = labels.isin(each.classes).to_numpy() | (not each.classes)
            row = {"test": kind, "contrast": each.name}
            row |= {"people": own.sum(), "visits": own[person].sum()}
            suffice = df > 0 and all((labels == name).sum() >= MIN_PEOPLE for name in each.classes)
            tests.append((row, design.reduced(each.weights) if suffice else None))
        return cls(design, years, person, df, tests)

    def test(self, y: Floats) -> Iterator[dict[str, Any]]:
        is_needed = any(weights is not None for _, weights in self.tests)
        fit = is_needed and fit_mixed_model(y, self.design.matrix, self.years, self.person)
        for row, weights in self.tests:
            if fit and weights is not None:
                row = row | Estimates(fit[0], fit[1], self.df).test(weights)
            yield row


def group_rates(result_set: ResultSet, study: Study) -> pd.DataFrame:
    rows = changes.followed_rows(result_set, study)
    if study.predictor:
        rows = rows[rows["baseline_predictor"].notna() & ~result_set.seen[rows["row"]]]
    covariates = study.covariates.loc[rows.index].groupby(rows["person"]).first().dropna()
    rows = rows[rows["person"].isin(covariates.index)]
    if rows["person"].nunique() < MIN_PEOPLE:
        return pd.DataFrame()
    tables = []
    for name, values in changes.followed_measures(result_set).items():
        own = values[rows["row"]]
        if MEASURES[name].is_volume:
            table = compare_rates(changes.logarithm(own), study.predictor, rows, covariates)
            table[["rate", "ci_low", "ci_high"]] = 100 * np.expm1(
                table[["rate", "ci_low", "ci_high"]]
            )
        else:
            table = compare_rates(own, study.predictor, rows, covariates)
        tables.append(described(result_set, name, table))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def compare_rates(
    values: Floats, predictor: Predictor | None, rows: pd.DataFrame, covariates: pd.DataFrame
) -> pd.DataFrame:
    """A row for each test and each column of ``values``, which is its index.

    ``rows`` has each scan's person, time and ``baseline_predictor``; ``covariates`` is by person.
    """
    visits, found = changes.visit_means(common(values), rows), dict[int, list[dict[str, Any]]]()
    labels = rows.groupby("person")["baseline_predictor"].first()
    for known, columns in by_missing(visits.to_numpy()):
        own = _long_enough(visits.loc[known, columns])
        if own.empty:
            untested = [{"test": kind, "contrast": h.name} for kind, h in _hypotheses(predictor)]
            found |= dict.fromkeys(columns, untested)
            continue
        model = _Model.of(own.index, labels, covariates, predictor)
        found |= {column: list(model.test(own[column].to_numpy())) for column in columns}
    table = by_contrast(found).rename(columns={"estimate": "rate"}).reindex(columns=COLUMNS)
    family = np.where(table["contrast"] == OVERALL, OVERALL, table["test"])
    return table.assign(q=rates_within(table["p"], family))


def _hypotheses(predictor: Predictor | None) -> list[tuple[str, Hypothesis]]:
    """Their weights are of time, and of time by each of the predictor's terms."""
    if predictor is None:
        return [(RATE, Hypothesis(EVERYONE, np.ones((1, 1))))]
    rates = [
        Hypothesis(name, np.c_[1, predictor.terms_of(name)], (name,)) for name in predictor.classes
    ] or [Hypothesis(EVERYONE, np.array([[1.0, 0.0]]))]
    return [(RATE, each) for each in rates] + [(DIFFERENCE, h) for h in predictor.hypotheses()]


def _long_enough(visits: pd.DataFrame) -> pd.DataFrame:
    years = visits.index.to_frame()["years_from_baseline"].groupby(level="person")
    return visits[years.transform("max") - years.transform("min") >= MIN_YEARS]
