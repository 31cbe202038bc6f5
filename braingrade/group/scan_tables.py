"""Every scan's rows in one table each. Failed and excluded scans are in them too."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from braingrade.derivatives.columns import PREDICTION_COLUMNS, QC_MEASURES
from braingrade.group.results import VOLUME_COLUMNS, ModelResult, ScanResult, identities
from braingrade.imaging.score import SCORE
from braingrade.segmentation.labels import LABELS, NAMES

WORST_FIRST = {"fail": 0, "warn": 1, "pass": 2}


def predictions_table(results: Sequence[ScanResult]) -> pd.DataFrame:
    rows = [
        result.scan.identity | row | _excluded(result)
        for result in results
        for row in [model.row for model in result.models] or [{"qc": result.qc.status}]
    ]
    return pd.DataFrame(rows, columns=[*results[0].scan.identity, *PREDICTION_COLUMNS, "excluded"])


def qc_table(results: Sequence[ScanResult]) -> pd.DataFrame:
    """Worst first: by verdict, then by quality score, then by the number of reasons.

    The fit to the template falls with age, so it would put atrophy first.
    """
    verdicts = [result.qc for result in results]
    table = identities(results).assign(
        status=[verdict.status for verdict in verdicts],
        reasons=["; ".join(verdict.reasons) for verdict in verdicts],
        excluded=[_excluded(result)["excluded"] for result in results],
    )
    names = list(QC_MEASURES)
    table = table.join(pd.DataFrame([v.measures for v in verdicts], columns=names, dtype=float))
    table["version"] = [verdict.braingrade_version for verdict in verdicts]
    reasons = np.array([-len(verdict.reasons) for verdict in verdicts])
    return table.iloc[np.lexsort((reasons, table[SCORE], table["status"].map(WORST_FIRST)))]


def structures_table(results: Sequence[ScanResult]) -> pd.DataFrame:
    """A row for each scan, structure and grading model."""
    heads, tails, values = [], [], []
    for result in results:
        graded: list[ModelResult | None] = [m for m in result.models if m.grades is not None]
        for model in graded or [None]:
            row = {} if model is None else model.row
            named = {name: row.get(name) for name in ("model", "model_sha256")}
            heads.append(result.scan.identity | {"qc": result.qc.status} | named)
            tails.append(
                {
                    "version": result.qc.braingrade_version,
                    "model_version": row.get("version"),
                    "outdated": row.get("outdated"),
                }
                | _excluded(result)
            )
            values.append(block := np.full((len(LABELS), len(VOLUME_COLUMNS) + 2), np.nan))
            if result.volumes is not None:
                block[:, :-2] = result.volumes
            if model is not None:
                block[:, -2:] = model.grades
    table = pd.DataFrame(heads).astype("category")
    table = table.iloc[table.index.repeat(len(LABELS))].reset_index(drop=True)
    table["index"] = np.tile(LABELS, len(heads))
    table["name"] = table["index"].map(NAMES).astype("category")
    table[[*VOLUME_COLUMNS, "grade", "coverage"]] = np.concatenate(values)
    for name, column in pd.DataFrame(tails).astype("category").items():
        table[name] = column.repeat(len(LABELS)).array
    return table


def _excluded(result: ScanResult) -> dict[str, str]:
    return {"excluded": str(result.excluded).lower()}
