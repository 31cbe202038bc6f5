"""What the statistics are adjusted for."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from braingrade.cohort.classes import column_values
from braingrade.cohort.phenotypes import Phenotypes
from braingrade.cohort.scan import Scan
from braingrade.group.options import GroupOptions
from braingrade.runtime.errors import CohortError

NUMBER_LIKE = re.compile(r"[-+]?\.?\d[\d., ']*(e[-+]?\d+)?")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
MIN_SHARE_KNOWN = 0.5
# Columns of the study's table that can be covariates, though no table of the dataset has them.
MEASURED = ("icv_mm3", "preprocessing")


def read_covariates(
    scans: Sequence[Scan], table: pd.DataFrame, phenotypes: Phenotypes, options: GroupOptions
) -> pd.DataFrame:
    """A row for each row of the study's table."""
    site = options.labelling.site_column.lower()
    known = {name: table[name] for name in ("age", "sex", *MEASURED)} | {site: table["site"]}
    if options.covariates is None:
        names = _defaults(table, site, options.labelling.column.lower())
        return pd.DataFrame({name: known[name] for name in names}, table.index)
    columns = {}
    for name in map(str.lower, options.covariates):
        values = known[name] if name in known else read_column(scans, phenotypes, name)
        if values.isna().all():
            raise CohortError(f"The covariate {name} is known for no scan.")
        columns[name] = values.set_axis(table.index)
    return pd.DataFrame(columns, table.index)


def read_column(scans: Sequence[Scan], phenotypes: Phenotypes, name: str) -> "pd.Series[float]":
    if name == "age":
        return pd.Series([scan.age for scan in scans], dtype=float)
    return _parsed(name, column_values(scans, phenotypes, name))


def _defaults(table: pd.DataFrame, site: str, predictor: str) -> list[str]:
    """Age, sex, and a site or recipe that varies; each if half of the scans have it."""
    usable = table[table["usable"]]
    names = {"age": "age", "sex": "sex", "site": site, "preprocessing": "preprocessing"}
    return [
        name
        for column, name in names.items()
        if usable[column].notna().mean() >= MIN_SHARE_KNOWN and name != predictor
        if column in ("age", "sex") or usable[column].nunique() > 1
    ]


def _parsed(name: str, cells: list[str | None]) -> "pd.Series[float]":
    """Parse as numbers or categories. A typo in a mostly numeric column is an error."""
    text = pd.Series([cell and cell.casefold() for cell in cells], dtype=object)
    given = text.dropna()
    if sum(bool(NUMBER_LIKE.fullmatch(cell)) for cell in given) <= len(given) / 2:
        return text
    # "1,388" could be 1388 or 1.388, unless every cell has a decimal comma.
    doubtful = not all("," in cell for cell in given)
    numbers = pd.to_numeric(text.map(lambda cell: cell and cell.replace(",", ".")), errors="coerce")
    for row, cell in given.items():
        if not np.isfinite(numbers[row]) or (doubtful and THOUSANDS.fullmatch(cell)):
            raise CohortError(
                f"The column {name} is mostly numbers, but one is {cell!r}. "
                "Write it with a decimal point and no other mark, or as n/a."
            )
    return numbers.astype(float)
