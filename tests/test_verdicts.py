"""Limits, reasons and the score, as a reader of qc.json meets them."""

import math

from braingrade.imaging.limits import MOTION, NOISE
from braingrade.imaging.score import with_score
from braingrade.imaging.verdict import Verdict, judge
from braingrade.segmentation.limits import ALL_LIMITS
from tests.helpers import ROOT, qc


def score(**measures):
    return with_score(judge(measures, ALL_LIMITS)).measures["QualityScore"]


def test_a_warning_is_marked_and_a_measure_that_is_not_judged_is_left_out():
    verdict = judge(
        {"RelativeNoise": 0.15, "MotionIndex": 0.4, "MissingBrain": 0.6}, [NOISE, MOTION]
    )
    assert [reason.endswith(" (warning)") for reason in verdict.reasons] == [False, True]
    assert verdict.reasons[1] == "noise: noise is 15% of the signal (warning)"
    assert "MissingBrain" not in verdict.measures


def test_the_score_falls_from_100_to_0_for_a_failure():
    worst_that_passes = score(MotionIndex=0.33, RelativeNoise=0.2, SmoothnessMm=10, Ringing=2)
    scores = [score(MotionIndex=index) for index in (0.1, 0.22, 0.26, 0.28)]
    scores += [worst_that_passes, score(MotionIndex=0.34)]
    assert scores == sorted(set(scores), reverse=True)
    assert (scores[0], scores[-1]) == (100, 0)


def test_what_changes_with_atrophy_does_not_move_the_score():
    young = score(TemplateCorrelation=0.8, VentricleExcess=0.05, RelativeNoise=0.04)
    assert young == score(TemplateCorrelation=0.5, VentricleExcess=0.6, RelativeNoise=0.057)


def test_a_scan_without_measures_has_no_score():
    assert with_score(Verdict(failures=["unreadable: cut short"])).measures == {}


def test_a_scans_file_has_its_score_and_only_measures_that_are_explained(out):
    found = qc(out, "left")
    assert (found["Status"], 80 < found["QualityScore"] <= 100) == ("pass", True)
    others = {"Status", "Reasons", "Source", "BraingradeVersion", "NonFiniteVoxels", "QualityScore"}
    assert set(found) - {limit.measure for limit in ALL_LIMITS} == others


def test_the_docs_give_every_limit_as_it_is():
    rows = [line.split("|") for line in (ROOT / "docs/quality.md").read_text().splitlines()]
    listed = {row[2].strip(" `"): row for row in rows if len(row) == 7 and "`" in row[2]}
    assert sorted(listed) == sorted(limit.measure for limit in ALL_LIMITS)
    for limit in ALL_LIMITS:
        _, topic, _, _, warns, fails, _ = (cell.strip(" `") for cell in listed[limit.measure])
        expected = [
            ", ".join(f"{side} {at:g}" for side, at in bounds if math.isfinite(at))
            for bounds in ([(">", limit.warn_high)], [("<", limit.low), (">", limit.high)])
        ]
        assert [topic, warns, fails] == [limit.topic, *expected]
