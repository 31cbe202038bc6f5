"""What one stage hands to the next, and what came of a scan."""

from dataclasses import dataclass, field
from typing import Any

from braingrade.cohort.scan import Scan
from braingrade.imaging.verdict import Verdict
from braingrade.participant.plan import Plan


@dataclass(frozen=True)
class Outcome:
    scan: Scan
    verdict: Verdict
    predictions: list[dict[str, Any]]  # the rows of its predictions table
    computed: bool
    plan: Plan | None = None  # what was done; None if the scan's files were left as they were


@dataclass(frozen=True)
class Progress:
    """The images themselves are in the draft of the derivatives."""

    plan: Plan
    verdict: Verdict = field(default_factory=Verdict)
    input_hash: str = ""  # of the last stage that has one
    # The failure is that of an input file, and says nothing of earlier results.
    unreadable: bool = False
    abandoned: bool = False  # the draft is not to replace the earlier results
    predictions: list[dict[str, Any]] = field(default_factory=list)

    def outcome(self, scan: Scan) -> Outcome:
        if self.abandoned:
            return Outcome(scan, self.verdict, self.predictions, computed=False)
        return Outcome(scan, self.verdict, self.predictions, self.plan.has_work, self.plan)
