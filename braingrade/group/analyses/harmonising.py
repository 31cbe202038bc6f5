"""Add to each measure a twin from which ComBat has taken the sites' effects."""

from dataclasses import replace

import numpy as np
import pandas as pd

from braingrade.cohort.calibration import Floats
from braingrade.group.analyses.changes import logarithm
from braingrade.group.design.study import Study
from braingrade.group.fitting.combat import combat
from braingrade.group.fitting.hypotheses import Design, coded
from braingrade.group.measures import COMBAT, MEASURES
from braingrade.group.result_sets import ResultSet
from braingrade.runtime.errors import CohortError

MIN_PEOPLE_AT_SITE = 3
MIN_SHARE_KNOWN = 0.9
MIN_STRUCTURES = 3  # over which ComBat pools its estimates


class _UnfitError(Exception):
    """Why a measure cannot be harmonised."""


def check_sites(study: Study, site_column: str) -> None:
    if (count := study.table["site"][study.table["usable"]].nunique()) < 2:
        raise CohortError(
            f"--harmonize needs two sites or more, but the column {site_column!r} gives {count}. "
            "See --site-column."
        )


def harmonised(
    result_set: ResultSet, study: Study, site_column: str, notes: list[str]
) -> ResultSet:
    """The effects of the predictor and of the other covariates are kept."""
    kept = study.covariates.drop(columns=site_column.lower(), errors="ignore")
    if study.predictor and study.predictor.column.lower() != site_column.lower():
        labels = study.table["label"].where(
            study.table["label"].notna(), study.table["baseline_predictor"]
        )
        kept = kept.join(labels.rename(" predictor"))
    rows = study.table.loc[result_set.sources].assign(seen=result_set.seen)
    twins, problems = {}, dict[str, list[str]]()
    for name, values in result_set.measures.items():
        if COMBAT + name in MEASURES:
            try:
                twins[COMBAT + name] = _twin(
                    values, MEASURES[name].is_volume, rows, kept.loc[rows.index]
                )
            except _UnfitError as error:
                problems.setdefault(str(error), []).append(name)
    notes += [
        f"{result_set.name}: {', '.join(names)} cannot be harmonised, since {problem}."
        for problem, names in problems.items()
    ]
    if twins and (
        lacking := int(np.isnan(np.hstack([*twins.values()])[rows["usable"]]).all(1).sum())
    ):
        notes.append(
            f"{result_set.name}: {lacking} scans have no ComBat values. They lack the predictor, a "
            f"covariate or a site of {MIN_PEOPLE_AT_SITE} people."
        )
    return replace(result_set, measures=result_set.measures | twins)


def _twin(values: Floats, is_volume: bool, rows: pd.DataFrame, kept: pd.DataFrame) -> Floats:
    """A scanner scales volumes rather than adding to them, so their logarithms are harmonised."""
    if is_volume:
        return np.exp(harmonise(logarithm(values), rows, kept))
    return harmonise(values, rows, kept)


def harmonise(values: Floats, rows: pd.DataFrame, kept: pd.DataFrame) -> Floats:
    """ComBat is estimated from each person's first scan at each site, and applied to all."""
    known = (kept.notna().all(axis=1) & rows["site"].notna()).to_numpy()
    able = known & rows["usable"].to_numpy() & ~rows["seen"].to_numpy() & np.isfinite(values).any(1)
    columns = _common_columns(values[able])
    fitted = _first_scans(rows, able & np.isfinite(values[:, columns]).all(1))
    site = pd.Index(rows["site"][fitted].unique()).get_indexer(rows["site"])
    if site.max() < 1:
        raise _UnfitError(f"under two sites have {MIN_PEOPLE_AT_SITE} people with all structures")
    known = known & (site >= 0)
    effects = _separable(coded(kept[known]), site[known], fitted[known])
    found = np.full_like(values, np.nan)
    own = np.ix_(known, columns)
    found[own] = combat(values[own], site[known], effects, np.flatnonzero(fitted[known]))
    return found


def _common_columns(values: Floats) -> np.typing.NDArray[np.intp]:
    table = pd.DataFrame(values)
    columns = np.flatnonzero((table.notna().mean() >= MIN_SHARE_KNOWN) & (table.std() > 1e-9))
    if len(columns) < MIN_STRUCTURES:
        raise _UnfitError(f"too few structures are known in {MIN_SHARE_KNOWN:.0%} of the scans")
    return columns


def _first_scans(
    rows: pd.DataFrame, able: np.typing.NDArray[np.bool_]
) -> np.typing.NDArray[np.bool_]:
    ordered = rows[able].sort_values("years_from_baseline", kind="stable")
    first = ordered.drop_duplicates(["person", "site"])
    large = first.groupby("site")["person"].transform("size") >= MIN_PEOPLE_AT_SITE
    return np.asarray(rows.index.isin(first.index[large]))


def _separable(
    effects: Floats, site: np.typing.NDArray[np.intp], fitted: np.typing.NDArray[np.bool_]
) -> Floats:
    """The effects without those that repeat each other. None may repeat the sites."""
    independent = Design(np.c_[np.ones(fitted.sum()), effects[fitted]]).kept
    effects = effects[:, [column - 1 for column in independent[1:]]]
    design = Design(np.c_[np.eye(site.max() + 1)[site], effects][fitted])
    if len(design.kept) < design.full.shape[1]:
        raise _UnfitError("the sites coincide with the predictor or a covariate")
    if len(design.kept) >= fitted.sum() - 1:
        raise _UnfitError("there are too few people for the sites and covariates")
    return effects
