"""The usable scans of one version of a model or segmenter: the unit of every analysis."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from braingrade.cohort.calibration import Floats
from braingrade.cohort.classes import LabelledScan, sample_of
from braingrade.cohort.sample import Sample
from braingrade.cohort.scan import Scan
from braingrade.derivatives.records import ModelRecord
from braingrade.group.results import ModelResult, ScanResult, Version
from braingrade.segmentation.labels import HIPPOCAMPI, LABELS

_HIPPOCAMPI = [LABELS.index(label) for label in HIPPOCAMPI]


@dataclass(frozen=True)
class ResultSet:
    version: Version
    name: str  # alphanumeric, and unlike that of any other version here
    results: list[ScanResult]
    models: list[ModelResult]  # one for each result; none for a segmenter
    seen: NDArray[np.bool_]  # the person was trained on, and this result is not out-of-fold

    def __getitem__(self, rows: Sequence[int] | NDArray[np.intp]) -> "ResultSet":
        models = [self.models[row] for row in rows] if self.models else []
        results = [self.results[row] for row in rows]
        return replace(self, results=results, models=models, seen=self.seen[list(rows)])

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

    @cached_property
    def measures(self) -> dict[str, Floats]:
        """Values ``(scans, 133)``, of the measures that any scan has."""
        if self.models:
            found = {"grade": [m.grades[:, 0] for m in self.models if m.grades is not None]}
        else:
            volumes = [result.volumes for result in self.results if result.volumes is not None]
            found = {
                "volume_mm3": [v[:, 0] for v in volumes],
                "volume_pct_icc": [v[:, 1] for v in volumes],
            }
        return {name: np.array(rows) for name, rows in found.items() if np.isfinite(rows).any()}

    def probabilities(self) -> Floats:
        """At a prevalence of 50%, whichever was assumed for each scan."""
        return np.array([model.even_odds_probability for model in self.models])

    def summaries(self) -> dict[str, Floats]:
        """A few numbers for each scan."""
        found = {"probability": self.probabilities()} if self.models else {}
        if (grades := self.measures.get("grade")) is not None:
            found["mean_grade"] = np.ma.masked_invalid(grades).mean(1).filled(np.nan)
            found["hippocampal_grade"] = grades[:, _HIPPOCAMPI].mean(1)
        if (volumes := self.measures.get("volume_mm3")) is not None:
            found["hippocampal_mm3"] = volumes[:, _HIPPOCAMPI].sum(1)
        return found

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
    """Those of the models, then those of the segmenters."""
    by_model: dict[Version, dict[Scan, tuple[ScanResult, ModelResult]]] = {}
    by_segmenter: dict[Version, list[ScanResult]] = {}
    for result in (result for result in results if result.usable and result.segmenter):
        by_segmenter.setdefault(result.segmenter, []).append(result)  # type: ignore[arg-type]
        for model in sorted(result.models, key=lambda model: model.out_of_fold):
            by_model.setdefault(model.version, {})[result.scan] = (result, model)
    person_of = {result.scan.participant: result.person for result in results}
    trained = {(sha256, person_of.get(label, label)) for sha256, label in trained_on}
    names, found = _names([*by_model, *by_segmenter]), []
    for version, pairs in sorted(by_model.items()):
        own, models = map(list, zip(*pairs.values(), strict=True))
        seen = [
            (version.sha256, r.person) in trained and not m.out_of_fold for r, m in pairs.values()
        ]
        found.append(ResultSet(version, names[version], own, models, np.array(seen)))
    for version, own in sorted(by_segmenter.items()):
        found.append(ResultSet(version, names[version], own, [], np.zeros(len(own), bool)))
    return found


def _names(versions: list[Version]) -> dict[Version, str]:
    names, checksums = Counter(v.name for v in versions), Counter(v.sha256 for v in versions)
    found = {}
    for version in versions:
        release = version.braingrade.replace(".", "") if checksums[version.sha256] > 1 else ""
        suffix = f"v{version.sha256[:8]}{release}" if names[version.name] > 1 else ""
        found[version] = version.name + suffix
    return found
