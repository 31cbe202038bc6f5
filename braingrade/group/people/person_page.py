"""The page of one person with several sessions."""

from collections.abc import Iterator, Sequence
from urllib.parse import quote

import numpy as np

from braingrade.derivatives.names import person_page
from braingrade.group.design.visits import MIN_YEARS
from braingrade.group.findings import Findings
from braingrade.group.people.ageing import Ageing, ageing
from braingrade.group.people.histories import History, histories
from braingrade.group.people.rescans import RESCANS, noise_limit
from braingrade.group.people.trends import Trend
from braingrade.group.results import ScanResult
from braingrade.reports.rendering import render
from braingrade.reports.structures import KEY_STRUCTURES
from braingrade.runtime.files import checksum_of
from braingrade.segmentation.shipped import BUNDLED_SEGMENTER

SAME_VOXEL_MM = 0.1


def person_pages(results: Sequence[ScanResult], findings: Findings) -> dict[str, bytes]:
    """By their paths within the analysis's folder."""
    up = "../../../" if findings.options.analysis else "../../"
    return {
        person_page(each.person): _page(each, up) for each in histories(results, findings.study)
    }


def _page(history: History, up: str) -> bytes:
    expected = ageing(history)
    return render(
        "person.html",
        history=history,
        ageing=expected,
        trends=list(_trends(history, expected)),
        cautions=list(_cautions(history)),
        links=[up + quote(visit.result.files.report.name) for visit in history.visits],
        up=up,
        rescans=RESCANS,
        min_months=12 * MIN_YEARS,
    )


def _trends(history: History, expected: Ageing) -> Iterator[Trend]:
    """Of the structures that two visits show whole. Only our segmenter's noise is known."""
    segmenters = {v.result.segmenter and v.result.segmenter.sha256 for v in history.compared}
    is_ours = segmenters == {checksum_of(BUNDLED_SEGMENTER)}
    for n, structure in enumerate(KEY_STRUCTURES):
        if (shown := np.isfinite(history.logs[:, n])).sum() > 1:
            yield Trend(
                structure,
                history.times[shown],
                history.logs[shown, n],
                history.slopes[n],
                expected.logs[shown, n],
                noise_limit(structure.name) if is_ours else np.nan,
            )


def _cautions(history: History) -> Iterator[str]:
    """What makes these scans differ by more than two good scans on one scanner."""
    results = [visit.result for visit in history.compared]
    images = [result.preprocessing for result in results if result.preprocessing]
    sizes = [each.source_voxel_mm for each in images]
    if sizes and max(sizes) - min(sizes) > SAME_VOXEL_MM:
        yield f"The voxels range from {min(sizes):.1f} to {max(sizes):.1f} mm."
    if len({each.skull_stripped for each in images}) > 1:
        yield "Only some of the scans came skull-stripped."
    if warned := [result.scan.stem for result in results if result.qc.status == "warn"]:
        yield f"The quality check warns of {', '.join(warned)}."
