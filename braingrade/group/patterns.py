"""Patterns across scans: an embedding, change over time, and the agreement of two models."""

import warnings
from collections import defaultdict
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_score

from braingrade.cohort.calibration import Floats
from braingrade.cohort.phenotypes import Phenotypes
from braingrade.cohort.progression import CLOCKS, visit_months
from braingrade.cohort.scan import Scan
from braingrade.group.design import Contrast
from braingrade.group.result_sets import ResultSet
from braingrade.group.results import identities
from braingrade.runtime.errors import BraingradeError

MIN_SCANS, MIN_SCANS_FOR_UMAP = 3, 20
MIN_SHARE_KNOWN = 0.9
MIN_YEARS = 0.25  # over a shorter interval, the annual change is mostly noise


@dataclass(frozen=True)
class Embedding:
    method: str
    table: pd.DataFrame
    silhouette: float | None  # of the two classes, leaving out people seen in training


def embed(result_set: ResultSet, contrast: Contrast | None) -> Embedding | None:
    """The structure grades in two dimensions. No label is used to place a scan."""
    grades = result_set.measures["grade"]
    grades = grades[:, np.isfinite(grades[np.isfinite(grades).any(1)]).mean(0) >= MIN_SHARE_KNOWN]
    rows = np.flatnonzero(np.isfinite(grades).all(1))
    if len(rows) < MIN_SCANS or grades.shape[1] < 2 or not np.ptp(grades[rows], axis=0).any():
        return None
    method, points = _reduce(grades[rows])
    part, labels = result_set[rows], contrast.labels if contrast else {}
    names = [
        contrast.classes[labels[scan].is_patient]
        if contrast and scan in labels and not seen
        else None
        for scan, seen in zip(part.scans, part.seen, strict=True)
    ]
    table = identities(part.results).assign(**result_set.names, label=names)
    table[["component_1", "component_2"]] = points.round(4)
    return Embedding(method, table, _silhouette(table))


def changes_per_year(result_set: ResultSet, phenotypes: Phenotypes) -> pd.DataFrame:
    """The least-squares slope of each summary, for each person with sessions far enough apart."""
    rows_of = defaultdict(list)
    for row, scan in enumerate(scans := result_set.scans):
        rows_of[scan.participant].append(row)
    summaries, found = result_set.summaries(), []
    for participant, own in rows_of.items():
        rows = _comparable(result_set, own)
        years = _years([scans[row] for row in rows], phenotypes)
        for measure, values in summaries.items():
            known = np.isfinite(years + values[rows])
            if known.any() and (span := np.ptp(years[known])) >= MIN_YEARS:
                slope = np.polyfit(years[known], values[rows][known], 1)[0]
                change = {"scans": known.sum(), "years": span, "change_per_year": slope}
                person = {"participant_id": f"sub-{participant}"}
                found.append(person | result_set.names | {"measure": measure} | change)
    return pd.DataFrame(found).round(5)


def similarities(first: ResultSet, second: ResultSet) -> pd.DataFrame:
    """For each scan that both graded, the cosine over the structures that both cover."""
    theirs = dict(zip(second.scans, second.measures["grade"], strict=True))
    other = {f"other_{name}": value for name, value in second.names.items()}
    found = []
    for scan, own in zip(first.scans, first.measures["grade"], strict=True):
        if scan in theirs and (shared := np.isfinite(own + theirs[scan])).sum() > 1:
            a, b = own[shared], theirs[scan][shared]
            cosine = a @ b / (np.linalg.norm(a) * np.linalg.norm(b) or np.nan)
            found.append(scan.identity | first.names | other | {"cosine": round(cosine, 4)})
    return pd.DataFrame(found)


def _comparable(result_set: ResultSet, rows: list[int]) -> list[int]:
    """A person's non-training scans from one network: all out-of-fold, or all the final model's."""
    if not result_set.models:
        return rows
    kinds = [result_set.models[row].row["in_training"] for row in rows]
    commonest = max(("false", "unknown"), key=kinds.count)
    return [row for row, kind in zip(rows, kinds, strict=True) if kind == commonest]


def _reduce(grades: Floats) -> tuple[str, Floats]:
    if len(grades) < MIN_SCANS_FOR_UMAP or not find_spec("umap"):
        return "PCA", PCA(2, svd_solver="full").fit_transform(grades)
    with warnings.catch_warnings(action="ignore"):  # UMAP warns about its optional dependencies
        from umap import UMAP

        return "UMAP", UMAP(random_state=0, n_jobs=1).fit_transform(grades).astype(float)


def _silhouette(table: pd.DataFrame) -> float | None:
    people = table.groupby(["label", "participant_id"])[["component_1", "component_2"]].mean()
    labels = people.index.get_level_values("label")
    return float(silhouette_score(people, labels)) if len(people) > labels.nunique() == 2 else None


def _years(scans: list[Scan], phenotypes: Phenotypes) -> Floats:
    """Each scan's time in years; NaN for one session, or if no time column covers all sessions."""
    if len({scan.session for scan in scans}) < 2:
        return np.full(len(scans), np.nan)
    try:
        visits = {scan.session or "": _clocks(scan, phenotypes) for scan in scans}
        months = visit_months(visits)
    except BraingradeError:
        return np.full(len(scans), np.nan)
    return np.array([months[scan.session or ""] for scan in scans]) / 12


def _clocks(scan: Scan, phenotypes: Phenotypes) -> dict[str, str]:
    cells = {column: phenotypes.text(scan, column) for column in CLOCKS}
    cells["age"] = None if scan.age is None else str(scan.age)  # in years, whatever its units
    return {column: text for column, text in cells.items() if text}
