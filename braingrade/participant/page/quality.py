"""The quality verdict, as a scan's page shows it."""

import math
from dataclasses import dataclass
from functools import cached_property

from braingrade.derivatives.columns import QC_MEASURES
from braingrade.derivatives.names import ScanFiles
from braingrade.derivatives.records import PreprocessingRecord, QualityRecord, SegmentationRecord
from braingrade.imaging.verdict import WARNING_MARK, Limit, judge
from braingrade.segmentation.limits import ALL_LIMITS

LIMITS = {limit.measure: limit for limit in ALL_LIMITS}
ORDER = ("fail", "warn", "pass", "")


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
        reasons = filter(self._is_warning, self.record.reasons)
        return [reason.removesuffix(WARNING_MARK) for reason in reasons]

    @property
    def measures(self) -> list[Measure]:
        """Those that broke a limit come first."""
        found = (self._measure(name) for name in self.record.measures if name in QC_MEASURES)
        return sorted(found, key=lambda each: ORDER.index(each.status))

    def _is_warning(self, reason: str) -> bool:
        return self.record.passed or reason.endswith(WARNING_MARK) or reason in self._unmarked

    @cached_property
    def _unmarked(self) -> set[str]:
        """Earlier releases did not mark warnings, but their stages kept them apart."""
        stages = PreprocessingRecord.find(self.files), SegmentationRecord.find(self.files)
        values = {name: value for name, value in self.record.measures.items() if value is not None}
        verdicts = [judge(values, ALL_LIMITS), *(each.quality for each in stages if each)]
        return {warning for verdict in verdicts for warning in verdict.warnings}

    def _measure(self, name: str) -> Measure:
        value, limit = self.record.measures[name], LIMITS.get(name)
        if limit is None:
            return Measure(name, QC_MEASURES[name], value)
        warns, fails = _bounds(-math.inf, limit.warn_high), _bounds(limit.low, limit.high)
        return Measure(name, QC_MEASURES[name], value, self._status(limit, value), warns, fails)

    def _status(self, limit: Limit, value: float | None) -> str:
        """A broken limit without a reason was not applied, as in an earlier release's slabs."""
        status = judge({limit.measure: math.nan if value is None else value}, [limit]).status
        reasons = self.failures if status == "fail" else self.warnings
        start = f"{limit.topic}: {limit.finding.partition('{')[0]}"
        return status if status == "pass" or any(r.startswith(start) for r in reasons) else ""


def _bounds(low: float, high: float) -> str:
    bounds = {"below": low, "above": high}
    return ", ".join(f"{side} {at:g}" for side, at in bounds.items() if math.isfinite(at))
