"""The page of the whole group."""

import base64
from collections.abc import Collection, Sequence
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from braingrade.derivatives.names import person_page
from braingrade.group.analyses import maps
from braingrade.group.analyses.accuracy import Accuracy
from braingrade.group.analyses.changes import followed_measures
from braingrade.group.analyses.connectivity import top_pairs
from braingrade.group.analysis import Analysis
from braingrade.group.design.study import Study
from braingrade.group.figures.effects import adjustment
from braingrade.group.findings import Findings
from braingrade.group.folder import REPORT
from braingrade.group.page import group_tables
from braingrade.group.page.group_charts import pattern_charts
from braingrade.group.people.person_page import person_pages
from braingrade.group.results import ScanResult
from braingrade.imaging.intensity import WHITE
from braingrade.imaging.template import template, template_brain
from braingrade.methods.protocol import Z_SCORES
from braingrade.methods.registry import METHODS
from braingrade.reports import pictures, slices
from braingrade.reports.accuracy_charts import accuracy_charts
from braingrade.reports.numbers import interval
from braingrade.reports.rendering import render
from braingrade.reports.wording import STATUS_WORDS


def analysis_pages(results: Sequence[ScanResult], findings: Findings) -> dict[str, bytes]:
    """By their paths in its folder. The report is last, as it shows that the run was finished."""
    people = person_pages(results, findings)
    return people | {REPORT: _report(results, findings, people)}


def _report(results: Sequence[ScanResult], findings: Findings, people: Collection[str]) -> bytes:
    study = findings.study
    pairs = findings.tables["similarity"].groupby(
        ["model", "model_sha256", "other_model", "other_model_sha256"]
    )
    return render(
        "group.html",
        findings=findings,
        study=study,
        adjustment=adjustment(study),
        sample=group_tables.sample(findings.tables["sample"]),
        figures=[(each, base64.b64encode(each.svg).decode()) for each in findings.figures],
        sections=[_section(each, study) for each in findings.analyses],
        scans=_scans(results, findings),
        followed={
            person: quote(page)
            for person in sorted(set(study.table["person"]))
            if (page := person_page(person)) in people
        },
        similarity=pairs["cosine"].agg(["count", "median", "min"]).reset_index(),
    )


def _scans(results: Sequence[ScanResult], findings: Findings) -> pd.DataFrame:
    qc, study = findings.tables["qc"], findings.study
    up = "../../" if findings.options.analysis else "../"
    table = qc.assign(
        scan=pd.Series([result.scan.stem for result in results]),
        link=pd.Series([up + quote(result.files.report.name) for result in results]),
        score=pd.Series([result.quality_score for result in results]),
        verdict=qc["status"].map(STATUS_WORDS)
        + np.where(qc["excluded"] == "true", ", excluded", ""),
    ).join(study.table[["person", "age", "site"]].assign(diagnosis=_diagnoses(study)), on="source")
    for result_set in (each.result_set for each in findings.analyses if each.result_set.models):
        own = zip(result_set.sources, result_set.models, strict=True)
        values = {source: model.row["probability"] for source, model in own}
        table[f"probability {result_set.name}"] = table["source"].map(values)
    return table


def _diagnoses(study: Study) -> "pd.Series[Any]":
    """Each scan's class or number. One in no class shows what the tables say."""
    labels = study.table["label"]
    if study.predictor and not study.classes:
        return labels
    return labels.astype(object).where(labels.notna(), study.table["stated"])


def _section(analysis: Analysis, study: Study) -> dict[str, Any]:
    result_set, difference = analysis.result_set, analysis.connectivity
    method = METHODS[result_set.stored.method] if result_set.models else None
    return {
        "analysis": analysis,
        "method": method,
        "maps_atrophy": method and method.presets["default"].input_kind == Z_SCORES,
        "accuracies": [
            (
                each,
                _metrics(each),
                accuracy_charts(each.probabilities, each.sample, each.contrast.classes[1]),
            )
            for each in analysis.accuracies
        ],
        "maps": [_map(analysis, group, method.map_limit) for group in analysis.maps]
        if method
        else [],
        "top": group_tables.top_structures(analysis.statistics),
        "summaries": group_tables.summaries(analysis.statistics),
        "rates": group_tables.headline_rates(analysis.rates),
        "unfollowed": _unfollowed(analysis, study),
        "connectivity": None if difference is None else _connectivity(difference),
        "charts": pattern_charts(analysis, study),
    }


def _unfollowed(analysis: Analysis, study: Study) -> list[str]:
    """What the model gives, but whose change is not reported since the age enters it."""
    result_set = analysis.result_set
    if not study.table["followed"].loc[result_set.sources].any():
        return []
    absent = result_set.measures.keys() - followed_measures(result_set).keys()
    words = {"probability": "probability", "mean_grade": "grades"}
    return [word for name, word in words.items() if name in absent]


def _metrics(scored: Accuracy) -> pd.DataFrame:
    """A row for each subgroup and predictor."""
    rows = []
    for (by, level, predictor), own in scored.metrics.groupby(
        ["by", "level", "predictor"], sort=False
    ):
        figures = {row["metric"]: interval(row) for row in own.to_dict("records")}
        people = own[["controls", "patients"]].iloc[0].to_dict()
        subgroup = "all" if by == "all" else f"{by} {level}"
        rows.append({"subgroup": subgroup, "predictor": predictor} | people | figures)
    return pd.DataFrame(rows)


def _map(analysis: Analysis, group: str, limit: float) -> dict[str, Any]:
    values, anatomy = analysis.maps[group], WHITE * template().numpy()
    chosen = slices.showing(~np.isnan(values), template_brain().numpy())
    if group == maps.DIFFERENCE:
        limit = _limit(values)
    return {
        "limit": limit,
        "title": maps.title(group, analysis.contrast),
        "is_difference": group == maps.DIFFERENCE,
        "pictures": pictures.map_pictures(anatomy, values, limit, chosen),
    }


def _connectivity(difference: pictures.Array) -> dict[str, Any]:
    limit = _limit(difference)
    uri = pictures.data_uri(pictures.colours(difference / limit), "png")
    return {"uri": uri, "limit": limit, "pairs": top_pairs(difference)}


def _limit(difference: pictures.Array) -> float:
    """Differences are small, so their scale ends at the largest."""
    return float(f"{np.abs(np.nan_to_num(difference)).max():.2g}") or 1.0
