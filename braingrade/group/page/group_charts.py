"""The charts of the group report."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from braingrade.cohort.calibration import Floats
from braingrade.group.analysis import Analysis
from braingrade.group.design.study import Study
from braingrade.group.figures.figure import class_colours
from braingrade.group.measures import MEASURES
from braingrade.group.result_sets import ResultSet
from braingrade.reports.charts import BLACK, GREY, Chart, Trace
from braingrade.reports.numbers import number

GRADES = ("mean_grade", "hippocampal_grade")


def pattern_charts(analysis: Analysis, study: Study) -> list[Chart]:
    result_set, charts = analysis.result_set, []
    if embedding := analysis.embedding:
        table, score = embedding.table, embedding.silhouette
        title = f"{embedding.method} of the grades"
        if score is not None:
            title += f", silhouette {number(score)}"
        points = _by_class(study, table["label"], table["component_1"], table["component_2"])
        charts.append(Chart(title, "First component", "Second component", points))
    ages = np.array([scan.age for scan in result_set.scans], float)
    for title, values in _summaries(result_set).items():
        if shown := int(np.isfinite(ages + values).sum()):
            count = f" ({shown} of {len(ages)} scans)" if shown < len(ages) else ""
            points = _by_class(study, study.classes_of(result_set), ages, values)
            charts.append(Chart(f"{title} against age{count}", "Age", title, points))
    return charts + _change_charts(analysis.changes)


def _summaries(result_set: ResultSet) -> dict[str, Floats]:
    measures = result_set.measures
    found = {MEASURES[name].title: measures[name][:, 0] for name in GRADES if name in measures}
    if "composite_mm3" in measures:
        part = MEASURES["composite_mm3"].names.index("Hippocampus")
        found["Both hippocampi, mm³"] = measures["composite_mm3"][:, part]
    return found


def _change_charts(changes: pd.DataFrame) -> list[Chart]:
    charts = []
    for name in (*GRADES, "probability", "hippocampal_mm3") if len(changes) else ():
        if len(rows := changes[changes["measure"] == name]):
            is_volume = name not in MEASURES
            values = rows["percent_per_year" if is_volume else "change_per_year"]
            unit = "Change in % a year" if is_volume else "Change per year"
            subject = "Both hippocampi" if is_volume else MEASURES[name].title
            title = f"{subject}: {unit.lower()} (median {number(values.median(), '+.3g')})"
            points = [Trace("points", rows["years"], values, BLACK)]
            charts.append(Chart(title, "Years followed", unit, points))
    return charts


def _by_class(study: Study, classes: ArrayLike, x: ArrayLike, y: ArrayLike) -> list[Trace]:
    x, y = np.asarray(x), np.asarray(y)
    if not study.classes:
        return [Trace("points", x, y, BLACK)]
    labels, drawn = pd.Series(np.asarray(classes, object)), np.isfinite(x + y)
    styles = [(labels.isna(), GREY, "not compared")] + [
        (labels == name, colour, name) for name, colour in class_colours(study.classes).items()
    ]
    return [
        Trace("points", x[rows], y[rows], colour, name)
        for rows, colour, name in styles
        if drawn[rows].any()
    ]
