"""A scan's quality verdict: its measures, and the limits that they broke."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

WARNING_MARK = " (warning)"  # ends each reason that does not fail the scan


@dataclass(frozen=True)
class Limit:
    measure: str
    topic: str
    finding: str  # a format for the measured value
    meaning: str  # what the measure is, for tables and pages
    low: float = -math.inf
    high: float = math.inf
    warn_high: float = math.inf


@dataclass(frozen=True)
class Verdict:
    measures: dict[str, float | None] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def status(self) -> Literal["pass", "warn", "fail"]:
        return "fail" if self.failures else "warn" if self.warnings else "pass"

    @property
    def reasons(self) -> list[str]:
        return self.failures + [warning + WARNING_MARK for warning in self.warnings]

    def __add__(self, other: Verdict) -> Verdict:
        return Verdict(
            self.measures | other.measures,
            self.failures + other.failures,
            self.warnings + other.warnings,
        )


def topic_of(reason: str) -> str:
    return reason.partition(":")[0]


def judge(measures: Mapping[str, float], limits: Iterable[Limit]) -> Verdict:
    """Apply the limits whose measure was taken. A measure that came out as NaN fails.

    Only the measures that were judged are kept, so that none looks broken without a reason.
    """
    verdict = Verdict()
    for limit in limits:
        if (value := measures.get(limit.measure)) is None:
            continue
        value = round(float(value), 4)
        verdict.measures[limit.measure] = value if math.isfinite(value) else None
        reason = f"{limit.topic}: {limit.finding.format(value)}"
        if not limit.low <= value <= limit.high:
            verdict.failures.append(reason)
        elif value > limit.warn_high:
            verdict.warnings.append(reason)
    return verdict
