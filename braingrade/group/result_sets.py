"""The scans of one version of a model or segmenter: the unit of every analysis."""

from collections import Counter
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from braingrade.cohort.calibration import Floats
from braingrade.cohort.classes import LabelledScan, sample_of
from braingrade.cohort.sample import Sample
from braingrade.cohort.scan import Scan
from braingrade.derivatives.records import ModelRecord
from braingrade.group.measures import MEASURES
from braingrade.group.results import (
    NORMED_COLUMNS,
    VOLUME_COLUMNS,
    ModelResult,
    ScanResult,
    Version,
)
from braingrade.segmentation.labels import HIPPOCAMPI, LABELS

_HIPPOCAMPI = [LABELS.index(label) for label in HIPPOCAMPI]


@dataclass(frozen=True)
class ResultSet:
    version: Version
    name: str  # alphanumeric, and unlike that of any other version here
    results: list[ScanResult]
    models: list[ModelResult]  # one for each result; none for a segmenter
    seen: NDArray[np.bool_]  # the person was trained on, and this result is not out-of-fold
    measures: dict[str, Floats]  # (scans, parts), for those of MEASURES that any scan has
    prefix: str  # of its columns in the wide table

    def __getitem__(self, rows: Sequence[int] | NDArray[np.intp]) -> "ResultSet":
        models = [self.models[row] for row in rows] if self.models else []
        results = [self.results[row] for row in rows]
        measures = _known({name: values[list(rows)] for name, values in self.measures.items()})
        seen = self.seen[list(rows)]
        return replace(self, results=results, models=models, seen=seen, measures=measures)

    def usable(self) -> "ResultSet":
        """Without the excluded scans, which only the wide table shows."""
        return self[[row for row, result in enumerate(self.results) if result.usable]]

    @property
    def sources(self) -> list[str]:
        return [result.scan.source for result in self.results]

    @property
    def scans(self) -> list[Scan]:
        return [result.scan for result in self.results]

    @property
    def names(self) -> dict[str, str]:
        version = self.version
        return {
            "model": version.name,
            "model_sha256": version.sha256,
            "version": version.braingrade,
        }

    @property
    def stored(self) -> ModelRecord:
        """One scan's record, for what all share: the method and the classes."""
        return next(model.stored for model in self.models if model.stored)

    def parts(self, measure: str) -> pd.DataFrame:
        """The first columns of a table with a row for each of the measure's structures."""
        meant = MEASURES[measure]
        own = {
            "measure": measure,
            "index": pd.array(meant.indices, "Int64"),
            "name": meant.names,
            "column": meant.columns(self.prefix),
        }
        return pd.DataFrame(self.names | own)

    def probabilities(self) -> Floats:
        """At a prevalence of 50%, whichever was assumed for each scan."""
        return self.measures.get("probability", np.full((len(self.results), 1), np.nan))[:, 0]

    def seen_people(self, labels: Mapping[Scan, LabelledScan]) -> int:
        """How many labelled people have no scan that can test the model."""
        everyone = {result.person for result in self.results if result.scan in labels}
        return len(everyone - {result.person for result in self.labelled(labels)[0].results})

    def labelled(self, labels: Mapping[Scan, LabelledScan]) -> tuple["ResultSet", Sample]:
        """The scans of the two classes that can test the model, and who is behind them."""
        part = self[[n for n, scan in enumerate(self.scans) if scan in labels and not self.seen[n]]]
        return part, sample_of([labels[scan] for scan in part.scans])


def result_sets_of(
    results: Sequence[ScanResult], trained_on: set[tuple[str, str]]
) -> list[ResultSet]:
    """Those of the models, then those of the segmenters. Excluded scans are in them."""
    by_model: dict[Version, dict[Scan, tuple[ScanResult, ModelResult]]] = {}
    by_segmenter: dict[Version, list[ScanResult]] = {}
    used = {v for r in results if r.usable for v in (r.segmenter, *(m.version for m in r.models))}
    for result in results:
        if result.segmenter in used and result.segmenter:
            by_segmenter.setdefault(result.segmenter, []).append(result)
        for model in sorted(result.models, key=lambda model: model.out_of_fold):
            if model.stored and model.version in used:
                by_model.setdefault(model.version, {})[result.scan] = (result, model)
    person_of = {result.scan.participant: result.person for result in results}
    trained = {(sha256, person_of.get(label, label)) for sha256, label in trained_on}
    names, found = _names([*by_model, *by_segmenter]), []
    for version, pairs in sorted(by_model.items()):
        own, models = map(list, zip(*pairs.values(), strict=True))
        seen = np.array(
            [(version.sha256, r.person) in trained and not m.out_of_fold for r, m in pairs.values()]
        )
        prefix = f"{version.name if _is_commonest(version, by_model) else names[version]}_"
        found.append(
            ResultSet(version, names[version], own, models, seen, _of_models(models), prefix)
        )
    for version, own in sorted(by_segmenter.items()):
        prefix = "" if _is_commonest(version, by_segmenter) else f"{names[version]}_"
        unseen = np.zeros(len(own), bool)
        found.append(ResultSet(version, names[version], own, [], unseen, _of_volumes(own), prefix))
    return found


def _of_models(models: list[ModelResult]) -> dict[str, Floats]:
    found = {"probability": np.array([[model.even_odds_probability] for model in models])}
    if graded := [model.grades[:, 0] for model in models if model.grades is not None]:
        grades = np.array(graded)
        found = {"grade": grades} | found
        found["mean_grade"] = np.ma.masked_invalid(grades).mean(1, keepdims=True).filled(np.nan)
        found["hippocampal_grade"] = grades[:, _HIPPOCAMPI].mean(1, keepdims=True)
    return _known(found)


def _of_volumes(results: list[ScanResult]) -> dict[str, Floats]:
    """Z-scores and centiles are those of the commonest norms."""
    [(usual, _)] = Counter(result.norms_sha256 for result in results).most_common(1)
    other_norms, found = [result.norms_sha256 != usual for result in results], {}
    for kind, tables in (
        ("volume", np.array([result.volumes for result in results])),
        ("composite", np.array([result.composites for result in results])),
    ):
        for column, values in zip(VOLUME_COLUMNS, np.moveaxis(tables, -1, 0), strict=True):
            if column in NORMED_COLUMNS:
                values[other_norms] = np.nan
            found[column.replace("volume", kind)] = values
    return _known(found)


def _known(measures: dict[str, Floats]) -> dict[str, Floats]:
    return {name: values for name, values in measures.items() if np.isfinite(values).any()}


def _is_commonest(version: Version, scans: Mapping[Version, Sized]) -> bool:
    namesakes = (other for other in scans if other.name == version.name)
    return version == max(namesakes, key=lambda other: len(scans[other]))


def _names(versions: list[Version]) -> dict[Version, str]:
    names, checksums = Counter(v.name for v in versions), Counter(v.sha256 for v in versions)
    found = {}
    for version in versions:
        release = version.braingrade.replace(".", "") if checksums[version.sha256] > 1 else ""
        suffix = f"v{version.sha256[:8]}{release}" if names[version.name] > 1 else ""
        found[version] = version.name + suffix
    return found
