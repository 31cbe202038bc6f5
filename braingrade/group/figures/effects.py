"""Which structures differ, and how well a model tells two classes apart."""

from collections.abc import Sequence
from textwrap import shorten
from typing import Any

import numpy as np
import pandas as pd

from braingrade.group.analyses.accuracy import roc_table
from braingrade.group.analysis import Analysis
from braingrade.group.design.predictor import OVERALL, SLOPE
from braingrade.group.design.study import Study
from braingrade.group.figures.figure import (
    ONE_COLUMN_MM,
    TWO_COLUMNS_MM,
    Figure,
    canvas,
    class_colours,
)
from braingrade.group.measures import MEASURES
from braingrade.methods.bundles import MODEL
from braingrade.reports.charts import BLACK, GREY
from braingrade.reports.numbers import interval

TOP_STRUCTURES, MAX_PANELS = 15, 3
FALSE_DISCOVERY_RATE = 0.05


def effects_figure(analysis: Analysis, study: Study, measure: str) -> Figure | None:
    if analysis.statistics.empty or study.predictor is None:
        return None
    tested = analysis.statistics[analysis.statistics["measure"] == measure].dropna(subset="p")
    table = tested[tested["contrast"] != OVERALL]
    if table.empty:
        return None
    ranked = tested[tested["contrast"] == OVERALL] if OVERALL in set(tested["contrast"]) else table
    names = list(ranked.sort_values("p", kind="stable")["name"].unique()[:TOP_STRUCTURES])
    contrasts = list(table["contrast"].unique()[:MAX_PANELS])
    table = table[table["name"].isin(names) & table["contrast"].isin(contrasts)]
    with canvas(TWO_COLUMNS_MM, 22 + 4 * len(names)) as page:
        panels = page.panels(len(contrasts), sharex=True, sharey=True)
        for axes, contrast in zip(panels, contrasts, strict=True):
            own = table[table["contrast"] == contrast]
            scale = own["effect_size"] / own["difference"]
            shown = own[["difference", "ci_low", "ci_high"]].mul(scale, axis=0)
            intervals(axes, own["name"].map(names.index), shown, own["q"], BLACK)
            is_slope = contrast == SLOPE
            axes.set_title(f"Per SD of {study.predictor.column}" if is_slope else contrast)
        panels[0].set_yticks(range(len(names)), [shorten(n, 50, placeholder="…") for n in names])
        panels[0].invert_yaxis()
        page.drawing.supxlabel(
            f"Effect on {MEASURES[measure].stem.split('_')[0]}, in residual SDs", size=7
        )
        caption = (
            f"The {len(names)} of {tested['name'].nunique()} structures with the smallest p, "
            f"{adjustment(study)}. Lines are 95% intervals. Filled points have q < 0.05."
        )
        return page.finish(f"{analysis.result_set.name}_effects", "statistics", caption, table)


def intervals(
    axes: Any, places: "pd.Series[float]", values: pd.DataFrame, q: "pd.Series[float]", colour: str
) -> None:
    """``values`` has the estimate, and the two ends of its interval."""
    middle, low, high = values.to_numpy().T
    axes.axvline(0, color=GREY, linewidth=0.5, zorder=0)
    axes.hlines(places, low, high, colour)
    faces = np.where(q < FALSE_DISCOVERY_RATE, colour, "white").tolist()
    axes.scatter(middle, places, 12, faces, edgecolors=colour, linewidths=0.8, zorder=3)


def adjustment(study: Study) -> str:
    names = list(study.covariates)
    return f"adjusted for {', '.join(names)}" if names else "without covariates"


def roc_figure(analyses: Sequence[Analysis], contrast: str) -> Figure | None:
    scored = [
        (a.result_set, s) for a in analyses for s in a.accuracies if s.contrast.name == contrast
    ]
    if not scored:
        return None
    tables = [roc_table(each).assign(**result_set.names) for result_set, each in scored]
    with canvas(ONE_COLUMN_MM, ONE_COLUMN_MM) as page:
        [axes], colours = page.panels(1), class_colours(range(max(len(scored), 2)))
        axes.plot([0, 1], [0, 1], color="#c8ccd2", linestyle="dashed", linewidth=0.6)
        for number, ((result_set, each), table) in enumerate(zip(scored, tables, strict=True)):
            overall = each.metrics.query("by == 'all' and metric == 'auc'").set_index("predictor")
            for predictor, curve in table.groupby("predictor", sort=False):
                if predictor in overall.index and (predictor == MODEL or number == 0):
                    name, colour = (
                        (result_set.name, colours[number])
                        if predictor == MODEL
                        else (predictor, GREY)
                    )
                    label = f"{name}, AUC {interval(overall.loc[predictor].to_dict())}"
                    axes.plot(
                        curve["false_positive_rate"],
                        curve["sensitivity"],
                        color=colour,
                        label=label,
                    )
        axes.set(title=contrast, xlabel="1 − specificity", ylabel="Sensitivity", aspect="equal")
        axes.legend(loc="lower right", fontsize=6)
        caption = (
            "ROC curves, with 95% intervals of the AUC. Each person counts once. Age alone is "
            f"cross-validated in the people of {scored[0][0].name}."
        )
        return page.finish("roc", "roc", caption, pd.concat(tables))
