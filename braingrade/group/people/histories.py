"""Each person's scans in order of time, and which of them can be compared."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from braingrade.cohort.calibration import Floats
from braingrade.group.analyses.changes import fit_lines, logarithm, visit_means
from braingrade.group.design.study import Study
from braingrade.group.results import VOLUME_COLUMNS, ScanResult
from braingrade.reports.structures import KEY_STRUCTURES
from braingrade.segmentation.composites import COMPOSITES
from braingrade.segmentation.labels import RIGHT_AND_LEFT

_ROWS = [list(COMPOSITES).index(RIGHT_AND_LEFT[each.labels]) for each in KEY_STRUCTURES]


@dataclass(frozen=True)
class Visit:
    """One scan of a person."""

    result: ScanResult
    years: float  # from the person's first scan; NaN if nothing times it
    left_out: str = ""  # why it is not compared with the others

    @property
    def mm3(self) -> Floats:
        """Of each key structure, left plus right."""
        return self._column("volume_mm3")

    @property
    def centiles(self) -> Floats:
        return self._column("volume_centile")

    def _column(self, name: str) -> Floats:
        if self.result.composites is None:
            return np.full(len(_ROWS), np.nan)
        return self.result.composites[_ROWS, VOLUME_COLUMNS.index(name)]


@dataclass(frozen=True)
class History:
    person: str
    visits: list[Visit]
    times: Floats  # of the compared visits
    logs: Floats  # (times, key structures): their log volumes
    slopes: Floats  # of the logs, per year; NaN if the visits are too close for a rate

    @property
    def compared(self) -> list[Visit]:
        return [visit for visit in self.visits if not visit.left_out]


def histories(results: Sequence[ScanResult], study: Study) -> list[History]:
    """Of those with several sessions. The lines are those of ``changes.tsv``."""
    scans_of = defaultdict(list)
    for result, row in zip(results, study.table.to_dict("records"), strict=True):
        scans_of[row["person"]].append((result, row))
    visits = {
        person: _visits(own)
        for person, own in scans_of.items()
        if len({(result.scan.participant, result.scan.session) for result, _ in own}) > 1
    }
    compared = [(person, v) for person, own in visits.items() for v in own if not v.left_out]
    lines = _lines(compared) if compared else {}
    none = np.empty(0), np.empty((0, len(_ROWS))), np.full(len(_ROWS), np.nan)
    return [History(person, own, *lines.get(person, none)) for person, own in visits.items()]


def _visits(scans: Sequence[tuple[ScanResult, dict[Any, Any]]]) -> list[Visit]:
    """Scans too close for a rate are still compared, unless the person has others."""
    scans = sorted(scans, key=lambda scan: np.nan_to_num(scan[1]["years_from_baseline"], nan=1e3))
    kinds = [(result.segmenter, str(row["site"]), row["preprocessing"]) for result, row in scans]
    reasons = [_unusable(result, row["years_from_baseline"]) for result, row in scans]
    followed = [kind for kind, (_, row) in zip(kinds, scans, strict=True) if row["followed"]]
    usable = [kind for kind, reason in zip(kinds, reasons, strict=True) if not reason]
    usual = [kind for kind, _ in Counter(followed or usable).most_common(1)]
    return [
        Visit(result, row["years_from_baseline"], reason or _unlike(kind, usual[0]))
        for (result, row), kind, reason in zip(scans, kinds, reasons, strict=True)
    ]


def _unusable(result: ScanResult, years: float) -> str:
    if not result.usable:
        return "it was rejected or excluded" if result.qc.passed else "it failed its quality check"
    return "no acq_time, months or age of its own says when it was" if np.isnan(years) else ""


def _unlike(kind: tuple[object, ...], usual: tuple[object, ...]) -> str:
    names = ("another segmenter or version", "another site", "another --preproc")
    differing = (name for name, own, other in zip(names, kind, usual, strict=True) if own != other)
    return next((f"it has {name}, which would pass for change" for name in differing), "")


def _lines(compared: Sequence[tuple[str, Visit]]) -> dict[str, tuple[Floats, Floats, Floats]]:
    """Fitted to everyone at once, since a table for each of a thousand people would be slow."""
    rows = pd.DataFrame(
        [(person, visit.years) for person, visit in compared],
        columns=["person", "years_from_baseline"],
    )
    means = visit_means(logarithm(np.array([visit.mm3 for _, visit in compared])), rows)
    times, logs = means.index.get_level_values(1).to_numpy(float), means.to_numpy()
    places = sorted(means.groupby("person").indices.items())
    return {
        str(person): (times[own], logs[own], slopes)
        for (person, own), slopes in zip(places, fit_lines(means).slope, strict=True)
    }
