"""One number that orders scans for review."""

import math

from braingrade.imaging.limits import BLUR, MOTION, NOISE
from braingrade.imaging.verdict import Verdict

SCORE = "QualityScore"
SCORE_MEANING = "From 0 for a failed scan to 100. Motion, noise, blur and warnings lower it."
# Where each measure starts to cost. Noise and smoothness rise a little with atrophy, so they
# cost nothing within the range of good scans.
FREE_UP_TO = {MOTION: 0.19, NOISE: 0.06, BLUR: 5.2}
COST_AT_LIMIT = 0.8
KEPT_PER_WARNING = 0.5


def with_score(verdict: Verdict) -> Verdict:
    """Add the score to a verdict that has measures."""
    return verdict + Verdict({SCORE: _score(verdict)}) if verdict.measures else verdict


def _score(verdict: Verdict) -> float:
    if verdict.failures:
        return 0.0
    excesses = [
        max((verdict.measures.get(limit.measure) or 0) - free, 0) / (limit.high - free)
        for limit, free in FREE_UP_TO.items()
    ]
    kept = math.prod(1 - COST_AT_LIMIT * excess**2 for excess in excesses)
    return round(1 + 99 * kept * KEPT_PER_WARNING ** len(verdict.warnings), 1)
