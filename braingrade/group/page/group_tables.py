"""The rows of the group's tables that its report shows."""

from typing import Any

import pandas as pd

from braingrade.group.design.predictor import OVERALL
from braingrade.group.figures.change import HEADLINES
from braingrade.group.figures.effects import FALSE_DISCOVERY_RATE
from braingrade.group.measures import MEASURES
from braingrade.reports.numbers import number

TOP_STRUCTURES = 10
TITLES = {name: measure.title for name, measure in MEASURES.items()}


def sample(table: pd.DataFrame) -> pd.DataFrame:
    """A column for each group, numbered so that no class's name can clash with another column."""
    rows = table.to_dict("records")
    cells = table.assign(cell=[*map(_cell, rows)], what=[*map(_what, rows)])
    groups = dict(enumerate(own for _, own in cells.groupby("group", sort=False)))
    columns = {f"group {n}": own["cell"].tolist() for n, own in groups.items()}
    shown = pd.DataFrame({"what": groups[0]["what"].tolist()} | columns)
    shown.attrs["headings"] = [own["group"].iloc[0] for own in groups.values()]
    return shown


def top_structures(statistics: pd.DataFrame) -> list[dict[str, Any]]:
    """For each measure, its contrasts with the rows of smallest p. An overall test comes first."""
    tested = statistics.dropna(subset=["p", "name"]) if len(statistics) else statistics
    return [
        {
            "measure": MEASURES[name],
            "parts": "composites" if "composite" in name else "structures",
            "contrasts": [_top(*each) for each in rows.groupby("contrast", sort=False)],
        }
        for name, rows in (tested.groupby("measure", sort=False) if len(tested) else [])
    ]


def summaries(statistics: pd.DataFrame) -> pd.DataFrame:
    if statistics.empty:
        return statistics
    rows = statistics[statistics["name"].isna()].dropna(subset="p")
    return rows.assign(name=rows["measure"].map(TITLES))


def headline_rates(rates: pd.DataFrame) -> pd.DataFrame:
    if rates.empty:
        return rates
    rows = rates.dropna(subset="p")
    parts = [rows[rows["name"] == name] for name in HEADLINES]
    whole = rows[rows["name"].isna()]
    return pd.concat([*parts, whole.assign(name=whole["measure"].map(TITLES))])


def _top(contrast: str, rows: pd.DataFrame) -> dict[str, Any]:
    return {
        "name": contrast,
        "is_overall": contrast == OVERALL,
        "found": int((rows["q"] < FALSE_DISCOVERY_RATE).sum()),
        "tested": len(rows),
        "rows": rows.nsmallest(TOP_STRUCTURES, "p"),
    }


def _what(row: dict[Any, Any]) -> str:
    if pd.notna(row["level"]):
        return f"{row['variable']} {row['level']}"
    return "People" if row["variable"] == "people" else f"{row['variable']}, mean (SD)"


def _cell(row: dict[Any, Any]) -> str:
    if pd.isna(row["mean"]):
        return (
            str(row["people"]) if row["variable"] == "people" or pd.notna(row["level"]) else "n/a"
        )
    form = ",.0f" if abs(row["mean"]) >= 1000 else ".3g"
    return f"{number(row['mean'], form)} ({number(row['sd'], form)})"
