"""Each person's value in a few headline measures: by the predictor, and by site."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from braingrade.group.analysis import Analysis
from braingrade.group.design.study import Study
from braingrade.group.figures.figure import TWO_COLUMNS_MM, Figure, canvas, class_colours
from braingrade.group.measures import COMBAT, MEASURES
from braingrade.group.result_sets import ResultSet
from braingrade.reports.charts import BLACK, BLUE

MAX_PANELS, MAX_UPRIGHT = 4, 6
MANY_POINTS = 500  # more are drawn as a picture, which keeps the SVG small
# A measure, its structure and the axis's title. The first that a result set has are shown.
Headline = tuple[str, str | None, str]
HEADLINES: list[Headline] = [
    ("composite_mm3", "Hippocampus", "Both hippocampi, mm³"),
    ("composite_mm3", "Ventricles", "Ventricles, mm³"),
    ("mean_grade", None, "Mean grade, {model}"),
]
BY_SITE: list[Headline] = [
    ("composite_mm3", "Hippocampus", "Both hippocampi, mm³"),
    ("grade", "Left Hippocampus", "Grade of the left hippocampus"),
]


def values_figure(analyses: Sequence[Analysis], study: Study) -> Figure | None:
    if study.predictor is None:
        return None
    found = [
        (title.format(model=each.result_set.name), table)
        for measure, name, title in HEADLINES
        for each in analyses
        if len(table := _people(each.result_set, study, measure, name, "predictor"))
    ][:MAX_PANELS]
    if not found:
        return None
    with canvas(TWO_COLUMNS_MM, 60) as page:
        for axes, (title, table) in zip(page.panels(len(found)), found, strict=True):
            if study.classes:
                _boxes(axes, table, class_colours(study.classes))
            else:
                _scatter(axes, table)
            axes.set(xlabel=study.predictor.column, ylabel=title)
        shapes = "Boxes are quartiles." if study.classes else "Lines are least squares."
        caption = f"Each point is a person, whose scans are averaged. Nothing is adjusted. {shapes}"
        return page.finish("values", "values", caption, pd.concat(table for _, table in found))


def sites_figure(result_set: ResultSet, study: Study) -> Figure | None:
    for measure, name, title in BY_SITE:
        after = _people(result_set, study, COMBAT + measure, name, "site")
        if after.empty:
            continue
        before = _people(result_set, study, measure, name, "site")
        before = before.merge(after[["person", "group"]])
        colours = dict.fromkeys(sorted(after["group"].unique()), BLUE)
        with canvas(TWO_COLUMNS_MM, 60) as page:
            panels = page.panels(2, sharey=True)
            for axes, table, when in zip(panels, (before, after), ("Before", "After"), strict=True):
                _boxes(axes, table, colours)
                axes.set(title=f"{when} ComBat", xlabel="Site")
            panels[0].set_ylabel(title)
            caption = (
                "Each point is a person, and boxes are quartiles. Sites still differ as far as "
                "their people differ in the predictor and the covariates."
            )
            return page.finish(
                f"{result_set.name}_sites", "values", caption, pd.concat([before, after])
            )
    return None


def _people(
    result_set: ResultSet, study: Study, measure: str, name: str | None, by: str
) -> pd.DataFrame:
    if measure not in result_set.measures:
        return pd.DataFrame()
    rows, part = study.rows(result_set, by), MEASURES[measure].names.index(name)
    scans = rows[["person"]].assign(
        group=rows[by], value=result_set.measures[measure][rows["row"], part]
    )
    is_number = by == "predictor" and not study.classes
    keys = ["person"] if is_number else ["person", "group"]
    people = scans.dropna().groupby(keys, as_index=False).mean()
    return people.assign(column=MEASURES[measure].columns(result_set.prefix)[part])


def _boxes(axes: Any, table: pd.DataFrame, colours: dict[str, str]) -> None:
    rng = np.random.default_rng(0)
    groups = [table["value"][table["group"] == name].to_numpy() for name in colours]
    for place, (values, colour) in enumerate(zip(groups, colours.values(), strict=True)):
        _points(axes, place + rng.uniform(-0.2, 0.2, len(values)), values, colour, len(table))
    lines = {"color": BLACK, "linewidth": 0.7}
    styles = dict.fromkeys(["boxprops", "medianprops", "whiskerprops"], lines)
    axes.boxplot(
        groups, positions=range(len(groups)), widths=0.6, showfliers=False, showcaps=False, **styles
    )
    labels = [f"{name[:14]}\nn = {len(own)}" for name, own in zip(colours, groups, strict=True)]
    if len(labels) > MAX_UPRIGHT:
        axes.set_xticks(range(len(labels)), [name[:14] for name in colours], rotation=90, size=5)
    else:
        axes.set_xticks(range(len(labels)), labels, size=6)


def _scatter(axes: Any, table: pd.DataFrame) -> None:
    x, y = table["group"].to_numpy(float), table["value"].to_numpy()
    _points(axes, x, y, BLUE, len(table))
    if np.ptp(x):
        ends = [x.min(), x.max()]
        axes.plot(ends, np.polyval(np.polyfit(x, y, 1), ends), color=BLACK)


def _points(axes: Any, x: Any, y: Any, colour: str, count: int) -> None:
    many = count > MANY_POINTS
    axes.scatter(x, y, 2 if many else 7, colour, alpha=0.6, linewidths=0, rasterized=many)
