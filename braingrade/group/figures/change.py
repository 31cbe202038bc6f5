"""Change over time: each person's hippocampi, and the groups' rates in a few composites."""

from typing import Any

import numpy as np
import pandas as pd

from braingrade.group.analyses import changes
from braingrade.group.analyses.rates import EVERYONE, RATE
from braingrade.group.analysis import Analysis
from braingrade.group.design.study import Study
from braingrade.group.figures.effects import adjustment, intervals
from braingrade.group.figures.figure import ONE_COLUMN_MM, Figure, canvas, class_colours
from braingrade.group.figures.values import MANY_POINTS
from braingrade.group.measures import MEASURES
from braingrade.reports.charts import GREY

MEASURE, FOLLOWED = "composite_mm3", "Hippocampus"
HEADLINES = [FOLLOWED, "Amygdala", "Ent entorhinal area", "Temporal cortex", "Brain", "Ventricles"]
UNCLASSED = "in no class"


def trajectories_figure(analysis: Analysis, study: Study) -> Figure | None:
    if analysis.changes.empty or MEASURE not in analysis.result_set.measures:
        return None
    if (table := _trajectories(analysis, study)).empty:
        return None
    colours = class_colours(study.classes or [EVERYONE]) | {UNCLASSED: GREY}
    with canvas(ONE_COLUMN_MM, 70) as page:
        [axes], lines = page.panels(1), {}
        for name in (name for name in colours if name in set(table["group"])):
            own = table[table["group"] == name]
            style = {"color": colours[name], "rasterized": len(table) > MANY_POINTS}
            [line] = axes.plot(*_broken_lines(own).T, alpha=0.6, linewidth=0.6, **style)
            lines[f"{name}, n = {own['person'].nunique()}"] = line
        axes.set(xlabel="Years from baseline", ylabel="Both hippocampi, change in %")
        _legend(page.drawing, lines)
        caption = "Each line is a person, in their class at baseline. Nothing is adjusted."
        return page.finish(
            f"{analysis.result_set.name}_trajectories", "trajectories", caption, table
        )


def rates_figure(analysis: Analysis, study: Study) -> Figure | None:
    if analysis.rates.empty:
        return None
    tested = analysis.rates.dropna(subset="p")
    is_rate = (tested["measure"] == MEASURE) & (tested["test"] == RATE)
    if (table := tested[is_rate & tested["name"].isin(HEADLINES)]).empty:
        return None
    names = [name for name in HEADLINES if name in set(table["name"])]
    colours = class_colours(study.classes or [EVERYONE])
    with canvas(ONE_COLUMN_MM, 22 + len(names) * (3 + 2 * len(colours))) as page:
        [axes], lines = page.panels(1), {}
        for number, (group, colour) in enumerate(colours.items()):
            own = table[table["contrast"] == group]
            places = own["name"].map(names.index) + 0.7 * ((number + 0.5) / len(colours) - 0.5)
            intervals(axes, places, own[["rate", "ci_low", "ci_high"]], own["q"], colour)
            [lines[group]] = axes.plot([], [], color=colour)
        axes.set_yticks(range(len(names)), [name.replace("Ent e", "E") for name in names])
        axes.set(xlabel="Change in volume, % a year", ylim=(len(names) - 0.5, -0.5))
        _legend(page.drawing, lines)
        caption = (
            f"Rates from the mixed model, {adjustment(study)}. Lines are 95% intervals. "
            "Filled points differ from no change at q < 0.05."
        )
        return page.finish(f"{analysis.result_set.name}_rates", "rates", caption, table)


def _trajectories(analysis: Analysis, study: Study) -> pd.DataFrame:
    rows = changes.followed_rows(analysis.result_set, study)
    part = MEASURES[MEASURE].names.index(FOLLOWED)
    volumes = analysis.result_set.measures[MEASURE][rows["row"], part]
    visits = changes.visit_means(volumes, rows)[0].dropna()
    table = (100 * (visits / visits.groupby("person").transform("first") - 1)).reset_index(
        name="value"
    )
    classes = table["person"].map(rows.groupby("person")["baseline_predictor"].first())
    return table.assign(group=classes.fillna(UNCLASSED) if study.classes else EVERYONE).round(4)


def _broken_lines(table: pd.DataFrame) -> Any:
    """One line with a gap after each person draws far faster than a line for each."""
    points, person = table[["years_from_baseline", "value"]].to_numpy(), table["person"].to_numpy()
    return np.insert(points, np.flatnonzero(person[1:] != person[:-1]) + 1, np.nan, axis=0)


def _legend(drawing: Any, lines: dict[str, Any]) -> None:
    drawing.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=3)
