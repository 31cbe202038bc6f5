"""A paper's first table: who is in each class."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from braingrade.group.design.study import Study

EVERYONE = "everyone"
COLUMNS = ["group", "variable", "level", "people", "mean", "sd"]


def sample_table(study: Study) -> pd.DataFrame:
    """Each person at their first scan that is compared, or else at their first usable one."""
    table = study.table
    rows = table[table["predictor"].notna() if study.predictor else table["usable"]]
    first = rows.sort_values(["years_from_baseline", "age"], kind="stable").drop_duplicates(
        "person"
    )
    facts = first[["age", "sex", "site", "icv_mm3"]].dropna(axis=1, how="all")
    facts = facts.join(study.covariates.drop(columns=facts.columns, errors="ignore"))
    if study.predictor and not study.classes:
        facts[study.predictor.column.lower()] = first["predictor"].astype(float)
    groups = [(name, facts[first["predictor"] == name]) for name in study.classes]
    found = [
        {"group": name} | row
        for name, own in [*groups, (EVERYONE, facts)]
        for row in _described(own, facts)
    ]
    return pd.DataFrame(found, columns=COLUMNS).round(4)


def _described(own: pd.DataFrame, everyone: pd.DataFrame) -> Iterator[dict[str, Any]]:
    yield {"variable": "people", "people": len(own)}
    for name, values in own.items():
        if values.dtype == float:
            spread = {"mean": values.mean(), "sd": values.std()}
            yield {"variable": name, "people": values.count()} | spread
        else:
            for level in sorted(everyone[name].dropna().unique()):
                yield {"variable": name, "level": level, "people": (values == level).sum()}
