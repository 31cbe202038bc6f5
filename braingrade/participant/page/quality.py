"""The quality verdict, as a scan's page shows it."""

import math
from dataclasses import dataclass
from functools import cached_property

from braingrade.derivatives.columns import QC_MEASURES
from braingrade.derivatives.names import ScanFiles
from braingrade.derivatives.records import PreprocessingRecord, QualityRecord, SegmentationRecord
from braingrade.imaging.quality import LIMITS as IMAGE_LIMITS
from braingrade.imaging.verdict import Limit, judge
from braingrade.segmentation.volumes import LIMITS as VOLUME_LIMITS

LIMITS = {limit.measure: limit for limit in [*IMAGE_LIMITS, *VOLUME_LIMITS]}


@dataclass(frozen=True)
class Measure:
    name: str
    meaning: str
    value: float | None
    status: str = ""  # pass, warn or fail; empty if it was not judged
    warns: str = ""
    fails: str = ""


@dataclass(frozen=True)
class Quality:
    files: ScanFiles
    record: QualityRecord

    @property
    def failures(self) -> list[str]:
        return [reason for reason in self.record.reasons if not self._is_warning(reason)]

    @property
    def warnings(self) -> list[str]:
        return [reason for reason in self.record.reasons if self._is_warning(reason)]

    @property
    def measures(self) -> list[Measure]:
        """Those that broke a limit come first."""
        found = [self._measure(name) for name in QC_MEASURES if name in self.record.measures]
        return sorted(found, key=lambda each: (each.status != "fail", each.status != "warn"))

    def _is_warning(self, reason: str) -> bool:
        return self.record.passed or reason in self._known_warnings

    @cached_property
    def _known_warnings(self) -> set[str]:
        """The verdict lists all reasons together, but its stages keep their warnings apart."""
        stages = PreprocessingRecord.find(self.files), SegmentationRecord.find(self.files)
        values = {name: value for name, value in self.record.measures.items() if value is not None}
        verdicts = [judge(values, LIMITS.values()), *(each.quality for each in stages if each)]
        return {warning for verdict in verdicts for warning in verdict.warnings}

    def _measure(self, name: str) -> Measure:
        value, limit = self.record.measures[name], LIMITS.get(name)
        if limit is None:
            return Measure(name, QC_MEASURES[name], value)
        warns, fails = _bounds(-math.inf, limit.warn_high), _bounds(limit.low, limit.high)
        return Measure(name, QC_MEASURES[name], value, self._status(limit, value), warns, fails)

    def _status(self, limit: Limit, value: float | None) -> str:
        """A broken limit without a reason was not applied, as to the missing brain of a slab."""
        status = judge({limit.measure: math.nan if value is None else value}, [limit]).status
        reasons = self.failures if status == "fail" else self.warnings
        start = f"{limit.topic}: {limit.finding.partition('{')[0]}"
        return status if status == "pass" or any(r.startswith(start) for r in reasons) else ""


def _bounds(low: float, high: float) -> str:
    bounds = {"below": low, "above": high}
    return ", ".join(f"{side} {at:g}" for side, at in bounds.items() if math.isfinite(at))
