"""The analyses' results, as one table of each kind."""

from collections.abc import Sequence
from itertools import combinations

import pandas as pd

from braingrade.group.analyses import changes, rates, statistics
from braingrade.group.analyses.connectivity import top_pairs
from braingrade.group.analyses.patterns import similarities
from braingrade.group.analysis import Analysis

# What a table holds at the least, so that one without rows still has a heading.
_NAMED = ["model", "model_sha256", "version"]
_MEASURED = [*_NAMED, "measure", "index", "name"]
HEADINGS = {
    "statistics": [*_MEASURED, *statistics.COLUMNS, "column"],
    "metrics": [*_NAMED, "contrast", "by", "level", "predictor", "metric", "value"],
    "connectivity": [*_NAMED, "name", "other_name", "edge_difference"],
    "embedding": ["source", *_NAMED, "component_1", "component_2"],
    "changes": [changes.COLUMNS[0], *_MEASURED, *changes.COLUMNS[1:], "column"],
    "rates": [*_MEASURED, *rates.COLUMNS, "column"],
    "similarity": ["source", *_NAMED, *(f"other_{name}" for name in _NAMED), "cosine"],
}


def analysis_tables(analyses: Sequence[Analysis]) -> dict[str, pd.DataFrame]:
    graded = [each.result_set for each in analyses if "grade" in each.result_set.measures]
    parts = {
        "statistics": [each.statistics for each in analyses],
        "metrics": [scored.metrics for each in analyses for scored in each.accuracies],
        "connectivity": [
            top_pairs(each.connectivity).assign(**each.result_set.names)[HEADINGS["connectivity"]]
            for each in analyses
            if each.connectivity is not None
        ],
        "embedding": [each.embedding.table for each in analyses if each.embedding],
        "changes": [each.changes for each in analyses],
        "rates": [each.rates for each in analyses],
        "similarity": [similarities(*pair) for pair in combinations(graded, 2)],
    }
    tables = {
        name: pd.concat(filled, ignore_index=True)
        if (filled := [table for table in tables if len(table)])
        else pd.DataFrame(columns=HEADINGS[name])
        for name, tables in parts.items()
    }
    peaks = [a.result_set.names | test.summary() for a in analyses for test in a.voxel_tests]
    return tables | ({"voxelwise": pd.DataFrame(peaks)} if peaks else {})
