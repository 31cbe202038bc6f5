"""The page of the whole group."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from braingrade.group import maps
from braingrade.group.accuracy import Accuracy
from braingrade.group.analysis import Analysis
from braingrade.group.page.group_charts import accuracy_charts, pattern_charts
from braingrade.group.results import ScanResult
from braingrade.group.statistics import top_pairs
from braingrade.imaging.intensity import WHITE
from braingrade.imaging.template import template, template_brain
from braingrade.methods.registry import METHODS
from braingrade.reports import pictures, slices
from braingrade.reports.rendering import interval, render

TOP_STRUCTURES = 10


def group_page(
    results: Sequence[ScanResult],
    analyses: Sequence[Analysis],
    tables: Mapping[str, pd.DataFrame],
    covariates: list[str],
    notes: list[str],
) -> bytes:
    pairs = tables["similarity"].groupby(
        ["model", "model_sha256", "other_model", "other_model_sha256"]
    )
    similarity = pairs["cosine"].agg(["count", "median", "min"]).reset_index()
    return render(
        "group.html",
        sections=[_section(each) for each in analyses],
        scans=_scans(results, analyses, tables["qc"]),
        similarity=similarity,
        covariates=covariates,
        notes=notes,
    )


def _scans(
    results: Sequence[ScanResult], analyses: Sequence[Analysis], qc: pd.DataFrame
) -> pd.DataFrame:
    table = qc.assign(
        scan=pd.Series([result.scan.stem for result in results]),
        link=pd.Series([f"../{quote(result.files.report.name)}" for result in results]),
        age=pd.Series([result.scan.age for result in results], dtype=float),
        verdict=qc["status"] + np.where(qc["excluded"] == "true", ", excluded", ""),
    )
    for result_set in (each.result_set for each in analyses if each.result_set.models):
        own = zip(result_set.scans, result_set.models, strict=True)
        values = {scan.source: model.row["probability"] for scan, model in own}
        table[f"probability {result_set.name}"] = table["source"].map(values)
    return table


def _section(analysis: Analysis) -> dict[str, Any]:
    result_set, tested = analysis.result_set, analysis.statistics
    method = METHODS[result_set.stored.method] if result_set.models else None
    return {
        "analysis": analysis,
        "method": method,
        "accuracies": [
            (each, _metrics(each), accuracy_charts(each)) for each in analysis.accuracies
        ],
        "maps": [_map(analysis, group, method.map_limit) for group in analysis.maps]
        if method
        else [],
        "top": [
            (measure, int((rows["q"] < 0.05).sum()), len(rows), rows.nsmallest(TOP_STRUCTURES, "p"))
            for measure, rows in (
                tested.dropna(subset="p").groupby("measure") if len(tested) else []
            )
        ],
        "connectivity": None
        if analysis.connectivity is None
        else _connectivity(analysis.connectivity),
        "charts": pattern_charts(analysis),
    }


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
