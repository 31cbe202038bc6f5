"""A scan's quality verdict: its measures, and the limits that they broke."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Limit:
    measure: str
    topic: str
    finding: str  # a format for the measured value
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
        return self.failures + self.warnings

    def __add__(self, other: Verdict) -> Verdict:
        return Verdict(
            self.measures | other.measures,
            self.failures + other.failures,
            self.warnings + other.warnings,
        )


def judge(measures: Mapping[str, float], limits: Iterable[Limit]) -> Verdict:
    """Apply the limits whose measure was taken. A measure that came out as NaN fails."""
    verdict = Verdict(
        {k: round(float(v), 4) if math.isfinite(v) else None for k, v in measures.items()}
    )
    for limit in limits:
        if (value := measures.get(limit.measure)) is None:
            continue
        reason = f"{limit.topic}: {limit.finding.format(value)}"
        if not limit.low <= value <= limit.high:
            verdict.failures.append(reason)
        elif value > limit.warn_high:
            verdict.warnings.append(reason)
    return verdict
