"""Each structure against the predictor: least squares over people, whose scans are averaged."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import OLS

from braingrade.cohort.calibration import Floats
from braingrade.group.design.predictor import MIN_PEOPLE, OVERALL, Hypothesis, Predictor
from braingrade.group.design.study import Study
from braingrade.group.fitting.hypotheses import (
    Design,
    Estimates,
    by_missing,
    coded,
    false_discovery_rates,
)
from braingrade.group.measures import MEASURES
from braingrade.group.result_sets import ResultSet

MIN_SHARE_KNOWN = 0.5
COLUMNS: list[str] = [
    "controls", "patients", "mean_controls", "mean_patients", "difference", "ci_low", "ci_high",
    "effect_size", "t", "p", "q", "contrast", "people", "f", "df",
]  # fmt: skip


@dataclass(frozen=True)
class People:
    """A row for each person: the mean of their scans' covariates and predictor."""

    predictor: Predictor
    design: Design  # an intercept, the covariates, then the predictor's terms
    labels: np.typing.NDArray[Any]  # their class or number

    @classmethod
    def of(cls, predictor: Predictor, rows: pd.DataFrame, covariates: pd.DataFrame) -> "People":
        terms = predictor.terms(rows["predictor"])
        means = person_means(np.c_[np.ones(len(rows)), coded(covariates), terms], rows)
        classes = rows.groupby("person")["predictor"].first().to_numpy(object)
        return cls(predictor, Design(means), classes if predictor.classes else means[:, -1])

    @property
    def df(self) -> int:
        return len(self.labels) - len(self.design.kept)

    @cached_property
    def members(self) -> dict[str, np.typing.NDArray[np.bool_]]:
        return {name: self.labels == name for name in self.predictor.classes}

    @cached_property
    def hypotheses(self) -> list[tuple[Hypothesis, Floats | None]]:
        """Each with its weights, or None if these people cannot test it."""
        return [
            (each, self.design.reduced(each.weights) if self._suffice(each) else None)
            for each in self.predictor.hypotheses()
        ]

    def _suffice(self, hypothesis: Hypothesis) -> bool:
        sizes = (self.members[name].sum() for name in hypothesis.classes)
        return self.df > 0 and all(size >= MIN_PEOPLE for size in sizes)


def structure_statistics(result_set: ResultSet, study: Study) -> pd.DataFrame:
    rows = study.rows(result_set)
    if study.predictor is None or rows.empty:
        return pd.DataFrame()
    covariates = study.covariates.loc[rows.index]
    tables = [
        described(result_set, name, compare(values[rows["row"]], study.predictor, rows, covariates))
        for name, values in result_set.measures.items()
        if MEASURES[name].is_tested
    ]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def compare(
    values: Floats, predictor: Predictor, rows: pd.DataFrame, covariates: pd.DataFrame
) -> pd.DataFrame:
    """A row for each hypothesis and each column of ``values``, which is its index.

    ``rows`` has each scan's ``person`` and ``predictor``.
    """
    found: dict[int, list[dict[str, Any]]] = {}
    for known, columns in by_missing(common(values)):
        if not known.any():
            found |= {column: [*map(_untested, predictor.hypotheses())] for column in columns}
            continue
        people = People.of(predictor, rows[known], covariates[known])
        means = person_means(values[known][:, columns], rows[known])
        found |= {
            column: list(_tests(y, people)) for column, y in zip(columns, means.T, strict=True)
        }
    table = by_contrast(found).rename(columns={"estimate": "difference"}).reindex(columns=COLUMNS)
    # All pairs of classes share one false discovery rate.
    family = (table["contrast"] == OVERALL).to_numpy()
    return table.assign(q=rates_within(table["p"], family))


def by_contrast(found: dict[int, list[dict[str, Any]]]) -> pd.DataFrame:
    """Each structure's tests as one table, in which the structures of a contrast stay together."""
    parts = sorted(found)
    tests = [test for own in zip(*(found[part] for part in parts), strict=True) for test in own]
    return pd.DataFrame(tests, np.resize(parts, len(tests)))


def rates_within(p: "pd.Series[float]", family: np.typing.NDArray[Any]) -> Floats:
    rates = p.reset_index(drop=True).astype(float).groupby(family).transform(false_discovery_rates)
    return np.asarray(rates)


def described(result_set: ResultSet, measure: str, table: pd.DataFrame) -> pd.DataFrame:
    """With the model, the measure and the structure that each row's index stands for."""
    parts = result_set.parts(measure).iloc[table.index].reset_index(drop=True)
    return parts.drop(columns="column").join(table.reset_index(drop=True)).join(parts["column"])


def person_means(values: np.typing.NDArray[np.floating], rows: pd.DataFrame) -> Floats:
    return np.asarray(pd.DataFrame(values).groupby(rows["person"].to_numpy()).mean())


def common(values: Floats) -> Floats:
    """Set to NaN the structures that few scans have, which lie at the edge of the coverage."""
    known = np.isfinite(values)
    return np.where(known.sum(0) >= MIN_SHARE_KNOWN * known.any(1).sum(), values, np.nan)


def _tests(y: Floats, people: People) -> Iterator[dict[str, Any]]:
    fit = OLS(y, people.design.matrix, hasconst=True).fit() if people.df > 0 else None
    noise = np.sqrt(fit.scale) if fit else 0
    for hypothesis, weights in people.hypotheses:
        row = _groups(y, people, hypothesis) | {"contrast": hypothesis.name, "people": len(y)}
        if fit and weights is not None and noise > 1e-9 * np.abs(y).max():
            tested = Estimates(fit.params, fit.cov_params(), people.df).test(weights)
            step = 1 if hypothesis.classes else people.labels.std(ddof=1)
            row |= tested | {"effect_size": tested.get("estimate", np.nan) * step / noise}
        yield row


def _untested(hypothesis: Hypothesis) -> dict[str, Any]:
    counts = ["controls", "patients"] if len(hypothesis.classes) == 2 else []
    return {"contrast": hypothesis.name} | dict.fromkeys(["people", *counts], 0)


def _groups(y: Floats, people: People, hypothesis: Hypothesis) -> dict[str, Any]:
    if len(hypothesis.classes) != 2:
        return {}
    controls, patients = (y[people.members[name]] for name in hypothesis.classes)
    sizes = {"controls": len(controls), "patients": len(patients)}
    if min(sizes.values()) < MIN_PEOPLE:
        return sizes
    return sizes | {"mean_controls": controls.mean(), "mean_patients": patients.mean()}
