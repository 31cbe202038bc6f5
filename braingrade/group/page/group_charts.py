"""The charts of the group report."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import roc_curve

from braingrade.cohort.calibration import Floats
from braingrade.group.accuracy import Accuracy
from braingrade.group.analysis import Analysis
from braingrade.methods.bundles import MODEL
from braingrade.reports.charts import BLACK, BLUE, GREY, ORANGE, Chart, Trace

DIAGONAL = Trace("dashed", [0, 1], [0, 1], "#c8ccd2")
PEOPLE_PER_BIN, MAX_BINS = 15, 10
TITLES = {
    "probability": "Probability",
    "mean_grade": "Mean grade",
    "hippocampal_grade": "Hippocampal grade",
    "hippocampal_mm3": "Both hippocampi, mm³",
}


def accuracy_charts(scored: Accuracy) -> list[Chart]:
    curves = []
    for predictor, values in scored.probabilities.items():
        sample = scored.sample[known := ~np.isnan(values)]
        if all(sample.people_per_class()):
            x, y, _ = roc_curve(
                sample.is_patient, values[known], sample_weight=sample.person_weights()
            )
            curves.append(Trace("line", x, y, BLUE if predictor == MODEL else GREY, predictor))
    x, y = calibration_curve(scored)
    reliability = [DIAGONAL, Trace("line", x, y), Trace("points", x, y)]
    share = f"Share of {scored.contrast.classes[1]}"
    return [
        Chart("ROC", "1 − specificity", "Sensitivity", [DIAGONAL, *curves]),
        Chart("Calibration at even odds", "Probability", share, reliability),
    ]


def calibration_curve(scored: Accuracy) -> tuple[Floats, Floats]:
    """The mean probability and the share of patients, in bins of equally many scans."""
    values, sample = scored.probabilities[MODEL], scored.sample
    weights = sample.balanced_weights()
    count = int(np.clip(sum(sample.people_per_class()) // PEOPLE_PER_BIN, 2, MAX_BINS))
    bins = np.array_split(np.argsort(values, kind="stable"), count)
    x, y = (
        [np.average(v[rows], weights=weights[rows]) for rows in bins]
        for v in (values, sample.is_patient)
    )
    return np.array(x), np.array(y)


def pattern_charts(analysis: Analysis) -> list[Chart]:
    result_set, charts = analysis.result_set, []
    if embedding := analysis.embedding:
        table, score = embedding.table, embedding.silhouette
        title = f"{embedding.method} of the grades"
        if score is not None:
            title += f", silhouette {score:.2f}"
        points = _by_class(analysis, table["source"], table["component_1"], table["component_2"])
        charts.append(Chart(title, "First component", "Second component", points))
    ages = np.array([scan.age for scan in result_set.scans], float)
    for name, values in result_set.summaries().items():
        if name != "probability" and np.isfinite(ages + values).any():
            points = _by_class(analysis, [scan.source for scan in result_set.scans], ages, values)
            charts.append(Chart(f"{TITLES[name]} against age", "Age", TITLES[name], points))
    for name, rows in analysis.changes.groupby("measure") if len(analysis.changes) else []:
        title = f"{TITLES[name]}: change per year (median {rows['change_per_year'].median():+.3g})"
        points = [Trace("points", rows["years"], rows["change_per_year"], BLACK)]
        charts.append(Chart(title, "Years followed", "Change per year", points))
    return charts


def _by_class(analysis: Analysis, sources: Sequence[str], x: Floats, y: Floats) -> list[Trace]:
    contrast, result_set = analysis.contrast, analysis.result_set
    if contrast is None:
        return [Trace("points", x, y, BLACK)]
    labelled = result_set.labelled(contrast.labels)[0].scans
    classes = {scan.source: int(contrast.labels[scan].is_patient) for scan in labelled}
    group = np.array([classes.get(source, 2) for source in sources])
    styles = [
        (2, GREY, "not compared"),
        (0, BLUE, contrast.classes[0]),
        (1, ORANGE, contrast.classes[1]),
    ]
    return [
        Trace(
            "points", np.asarray(x)[group == number], np.asarray(y)[group == number], colour, name
        )
        for number, colour, name in styles
        if number in group
    ]
