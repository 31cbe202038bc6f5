"""Each person's change per year, in what does not depend on the age that the tables give."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from braingrade.cohort.calibration import Floats
from braingrade.group.analyses.statistics import described
from braingrade.group.design.study import Study
from braingrade.group.design.visits import MIN_YEARS
from braingrade.group.measures import MEASURES
from braingrade.group.result_sets import ResultSet
from braingrade.methods.protocol import WITHOUT_AGE

# Methods whose maps come from the image alone. Any other may compare a scan with norms for its
# age, by which an unchanged brain gets better every year.
IMAGE_ONLY_METHODS = ("grading", "patchnet")
ENOUGH_DF = 10
VISIT = ["person", "years_from_baseline"]
COLUMNS: list[str] = [
    "participant_id", "scans", "years", "change_per_year", "change_se", "percent_per_year",
    "percent_se", "df",
]  # fmt: skip


@dataclass(frozen=True)
class Lines:
    """Least-squares lines, as arrays ``(people, measures)``. NaN where the span is too short."""

    years: Floats
    slope: Floats
    error: Floats
    df: Floats  # (measures,)


def followed_measures(result_set: ResultSet) -> dict[str, Floats]:
    if not result_set.models:
        names = ["volume_mm3", "composite_mm3"]
    elif result_set.stored.method in IMAGE_ONLY_METHODS:
        answered = np.isfinite(result_set.probabilities())
        ageless = np.array([m.row.get("classifier") == WITHOUT_AGE for m in result_set.models])
        names = ["mean_grade", "hippocampal_grade"]
        names += ["probability"] if ageless[answered].all() else []
    else:
        names = []
    return {name: values for name, values in result_set.measures.items() if name in names}


def followed_rows(result_set: ResultSet, study: Study) -> pd.DataFrame:
    """The study's rows that can show change, in order of person and time.

    A person's results are from one network: all out-of-fold, or all of scans that it never saw.
    """
    rows = study.table.loc[result_set.sources].assign(row=range(len(result_set.results)))
    if result_set.models:
        kinds = pd.Series([model.row["in_training"] for model in result_set.models], rows.index)
        lead = kinds.map({"false": 1, "unknown": -1}).groupby(rows["person"]).transform("sum")
        rows = rows[kinds == np.where(lead >= 0, "false", "unknown")]
    return rows[rows["followed"]].sort_values(VISIT, kind="stable")


def visit_means(values: Floats, rows: pd.DataFrame) -> pd.DataFrame:
    """Scans of one visit share its noise, so they count as one."""
    return pd.DataFrame(values, pd.MultiIndex.from_frame(rows[VISIT])).groupby(VISIT).mean()


def logarithm(volumes: Floats) -> Floats:
    return np.log(np.where(volumes > 0, volumes, np.nan))


def changes_per_year(result_set: ResultSet, study: Study) -> pd.DataFrame:
    rows = followed_rows(result_set, study)
    tables = list(_tables(result_set, rows)) if len(rows) else []
    if not tables:
        return pd.DataFrame()
    table = pd.concat(tables, ignore_index=True)
    return table[["participant_id", *table.columns.drop("participant_id")]].round(5)


def fit_lines(visits: pd.DataFrame) -> Lines:
    """A line through each person's visits, for each column.

    Two visits leave no residual, so the noise of a visit is pooled over everyone's lines. If those
    leave too few, it is taken around the common slope, which counts true differences as noise.
    """
    years = visits.index.get_level_values("years_from_baseline").to_numpy()[:, None]
    times = pd.DataFrame(np.where(visits.notna(), years, np.nan), visits.index)
    span = times.groupby("person").max() - times.groupby("person").min()
    x, y = (each - each.groupby("person").transform("mean") for each in (times, visits))
    xx, xy, yy, count = (
        each.groupby("person").sum().where(span >= MIN_YEARS)
        for each in (x * x, x * y, y * y, visits.notna())
    )
    own_df = (count - 2).sum()
    has_own = own_df >= count.count().clip(upper=ENOUGH_DF)
    df = own_df.where(has_own, (count - 1).sum() - 1).where(lambda df: df > 0)
    explained = (xy**2 / xx).sum().where(has_own, xy.sum() ** 2 / xx.sum())
    noise = (yy.sum() - explained).clip(lower=0) / df
    return Lines(*(each.to_numpy(float) for each in (span, xy / xx, (noise / xx) ** 0.5, df)))


def _tables(result_set: ResultSet, rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    for name, values in followed_measures(result_set).items():
        own = _changes(values[rows["row"]], rows, MEASURES[name].is_volume)
        yield (table := described(result_set, name, own))
        if name == "composite_mm3":  # under the name that it has had since the first release
            yield table[table["name"] == "Hippocampus"].assign(measure="hippocampal_mm3", name=None)


def _changes(values: Floats, rows: pd.DataFrame, is_volume: bool) -> pd.DataFrame:
    """A row for each person and each column of ``values``, which is its index."""
    scans = pd.DataFrame(np.isfinite(values)).groupby(rows["person"].to_numpy()).sum()
    lines = fit_lines(visit_means(values, rows))
    columns = {
        "participant_id": scans.index.to_numpy()[:, None],
        "scans": scans.to_numpy(),
        "years": lines.years,
        "change_per_year": lines.slope,
        "change_se": lines.error,
        "df": lines.df,
    }
    if is_volume:
        logs = fit_lines(visit_means(logarithm(values), rows))
        columns["percent_per_year"] = 100 * np.expm1(logs.slope)
        columns["percent_se"] = 100 * np.exp(logs.slope) * logs.error
    known = np.isfinite(lines.slope)
    cells = {name: np.broadcast_to(each, known.shape)[known] for name, each in columns.items()}
    return pd.DataFrame(cells, np.nonzero(known)[1]).reindex(columns=COLUMNS)
