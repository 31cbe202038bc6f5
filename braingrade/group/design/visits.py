"""When each scan was, and which of a person's scans can show change."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from braingrade.cohort.calibration import Floats
from braingrade.cohort.phenotypes import Phenotypes
from braingrade.group.results import ScanResult

MIN_YEARS = 0.25  # over a shorter interval, the annual change is mostly noise


def years_from_baseline(
    results: Sequence[ScanResult], phenotypes: Phenotypes, notes: list[str]
) -> Floats:
    """Since each person's first scan here. NaN for a repeated scan whose time nothing gives."""
    rows_of, years = defaultdict(list), np.zeros(len(results))
    for row, result in enumerate(results):
        rows_of[result.person].append(row)
    by_age = 0
    for rows in rows_of.values():
        scans = [results[row].scan for row in rows]
        if len({(scan.participant, scan.session) for scan in scans}) > 1:
            ages = np.array([scan.age for scan in scans], float)
            clock = _best_clock([*np.array([*map(phenotypes.times, scans)], float).T, ages])
            years[rows] = np.nan if clock is None else clock - np.nanmin(clock)
            by_age += clock is ages and not np.nansum(ages % 1)
    if by_age:
        notes.append(
            f"The visits of {by_age} people are timed by ages in whole years, so their change per "
            "year is rough. Give each session an acq_time or months."
        )
    if untimed := int(np.isnan(years).sum()):
        notes.append(
            f"{untimed} scans of people with several visits have no time, so they show no change. "
            "Give each session an acq_time, months or its own age."
        )
    return years.round(6)


def followed(table: pd.DataFrame, notes: list[str]) -> "pd.Series[bool]":
    """The usable scans of people with visits far enough apart, at one site and by one recipe."""
    timed = table[table["usable"] & table["years_from_baseline"].notna()]
    timed = timed[_spans(timed) >= MIN_YEARS].sort_values("years_from_baseline", kind="stable")
    kinds = list(
        zip(timed["person"], timed["site"].fillna(""), timed["preprocessing"], strict=True)
    )
    usual: dict[str, tuple[str, ...]] = {}
    for kind, _ in Counter(kinds).most_common():
        usual.setdefault(kind[0], kind)
    alike = timed[np.array([usual[kind[0]] == kind for kind in kinds], bool)]
    if others := len(timed) - len(alike):
        notes.append(
            f"{others} scans have another site or --preproc than their person's usual one. That "
            "would pass for atrophy, so they are left out of the change per year."
        )
    return pd.Series(table.index.isin(alike.index[_spans(alike) >= MIN_YEARS]), table.index)


def _best_clock(clocks: list[Floats]) -> Floats | None:
    """The one that times most scans. Equal ages do not say that no time has passed."""
    *given, ages = clocks
    telling = [*given, ages] if len(set(ages[np.isfinite(ages)])) > 1 else given
    best = max(telling, key=lambda clock: np.isfinite(clock).sum())
    return best if np.isfinite(best).sum() > 1 else None


def _spans(table: pd.DataFrame) -> "pd.Series[float]":
    years = table.groupby("person")["years_from_baseline"]
    return years.transform("max") - years.transform("min")
