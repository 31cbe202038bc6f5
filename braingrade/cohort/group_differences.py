"""Compare two groups of people in many measures, with covariates."""

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.multitest import fdrcorrection

from braingrade.cohort.calibration import Floats
from braingrade.cohort.sample import Sample

MIN_PEOPLE = 2  # in each group
COLUMNS = ["controls", "patients", "mean_controls", "mean_patients", "difference", "ci_low",
           "ci_high", "effect_size", "t", "p"]  # fmt: skip


def in_first_class(sample: Sample) -> np.typing.NDArray[np.intp]:
    """The rows of each person's first class, so that no one is in both groups. Order is by age."""
    order = np.argsort(sample.age, kind="stable")
    people, first = np.unique(sample.person[order], return_index=True)
    first_class = sample.is_patient[order][first][np.searchsorted(people, sample.person)]
    return np.flatnonzero(sample.is_patient == first_class)


def compare_groups(values: Floats, sample: Sample, covariates: pd.DataFrame) -> pd.DataFrame:
    """A row for each column of ``values`` ``(scans, measures)``, from least squares over people.

    A person's scans are averaged, so each person counts once. ``q`` is the false discovery rate
    over the measures that could be tested.
    """
    rows = in_first_class(sample)
    rows = rows[covariates.iloc[rows].notna().all(axis=1).to_numpy()]
    known = covariates.iloc[rows]
    coded = pd.get_dummies(known, drop_first=True) if len(known.columns) else known
    design = np.column_stack([sample.is_patient[rows], np.ones(len(rows)), coded.to_numpy(float)])
    fits = [_fit(column, design, sample.person[rows]) for column in values[rows].T]
    table = pd.DataFrame(fits, columns=COLUMNS, dtype=float)
    tested = table["p"].notna()
    table["q"] = pd.Series(fdrcorrection(table["p"][tested])[1], table.index[tested], float)
    return table


def _fit(values: Floats, design: Floats, person: np.typing.NDArray[np.intp]) -> dict[str, float]:
    known = np.isfinite(values)
    means = pd.DataFrame(np.c_[values, design][known]).groupby(person[known]).mean().to_numpy()
    y, x = means[:, 0], means[:, 1:]
    controls, patients = y[x[:, 0] == 0], y[x[:, 0] == 1]
    row: dict[str, float] = {"controls": len(controls), "patients": len(patients)}
    if min(row.values()) < MIN_PEOPLE:
        return row
    row |= {"mean_controls": controls.mean(), "mean_patients": patients.mean()}
    rank = np.linalg.matrix_rank(x)
    if rank == np.linalg.matrix_rank(x[:, 1:]) or len(y) <= rank:
        return row  # the covariates tell the groups apart, or leave nothing to test with
    fit = OLS(y, x).fit()
    if np.sqrt(fit.scale) <= 1e-9 * np.abs(y).max():
        return row
    low, high = fit.conf_int()[0]
    difference = {"difference": fit.params[0], "ci_low": low, "ci_high": high}
    size = fit.params[0] / np.sqrt(fit.scale)
    return row | difference | {"effect_size": size, "t": fit.tvalues[0], "p": fit.pvalues[0]}
