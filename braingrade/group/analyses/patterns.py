"""Patterns across scans: an embedding, and the agreement of two models."""

import warnings
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_score

from braingrade.cohort.calibration import Floats
from braingrade.group.design.study import Study
from braingrade.group.result_sets import ResultSet
from braingrade.group.results import identities

MIN_SCANS, MIN_SCANS_FOR_UMAP = 3, 20
MIN_SHARE_KNOWN = 0.9


@dataclass(frozen=True)
class Embedding:
    method: str
    table: pd.DataFrame
    silhouette: float | None  # of the classes, leaving out people seen in training
    left_out: int  # scans that lack a grade which nearly all others have


def embed(result_set: ResultSet, study: Study) -> Embedding | None:
    """The structure grades in two dimensions. No label is used to place a scan."""
    grades = result_set.measures["grade"]
    grades = grades[:, np.isfinite(grades[np.isfinite(grades).any(1)]).mean(0) >= MIN_SHARE_KNOWN]
    rows = np.flatnonzero(np.isfinite(grades).all(1))
    if len(rows) < MIN_SCANS or grades.shape[1] < 2 or not np.ptp(grades[rows], axis=0).any():
        return None
    method, points = _reduce(grades[rows])
    part, names = result_set[rows], study.classes_of(result_set)[rows]
    table = identities(part.results).assign(**result_set.names, label=names)
    table[["component_1", "component_2"]] = points.round(4)
    return Embedding(method, table, _silhouette(table, part), len(grades) - len(rows))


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


def _reduce(grades: Floats) -> tuple[str, Floats]:
    if len(grades) < MIN_SCANS_FOR_UMAP or not find_spec("umap"):
        return "PCA", PCA(2, svd_solver="full").fit_transform(grades)
    with warnings.catch_warnings(action="ignore"):  # UMAP warns about its optional dependencies
        from umap import UMAP

        return "UMAP", UMAP(random_state=0, n_jobs=1).fit_transform(grades).astype(float)


def _silhouette(table: pd.DataFrame, result_set: ResultSet) -> float | None:
    person = np.array([result.person for result in result_set.results])
    people = table.groupby(["label", person])[["component_1", "component_2"]].mean()
    labels = people.index.get_level_values("label")
    return float(silhouette_score(people, labels)) if len(people) > labels.nunique() > 1 else None
