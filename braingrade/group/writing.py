"""The files of the group folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from braingrade.derivatives.images import write_image
from braingrade.derivatives.names import MNI, sidecar
from braingrade.derivatives.tables import write_table
from braingrade.group import maps
from braingrade.group.analysis import Analysis
from braingrade.group.statistics import top_pairs

MAP_MEANING = "Each person counts once; NaN where under half of them have a value."
# What an analysis table holds at the least, so that one without rows still has a heading.
_NAMED = ["model", "model_sha256", "version"]
HEADINGS = {
    "statistics": [*_NAMED, "measure", "index", "name", "difference", "effect_size", "p", "q"],
    "metrics": [*_NAMED, "contrast", "by", "level", "predictor", "metric", "value"],
    "connectivity": [*_NAMED, "name", "other_name", "edge_difference"],
    "embedding": ["source", *_NAMED, "component_1", "component_2"],
    "changes": ["participant_id", *_NAMED, "measure", "change_per_year"],
    "similarity": [
        "source",
        *_NAMED,
        "other_model",
        "other_model_sha256",
        "other_version",
        "cosine",
    ],
}


def analysis_tables(
    analyses: Sequence[Analysis], similarities: Sequence[pd.DataFrame]
) -> dict[str, pd.DataFrame]:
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
        "similarity": list(similarities),
    }
    return {
        name: pd.concat(filled, ignore_index=True)
        if (filled := [table for table in tables if len(table)])
        else pd.DataFrame(columns=HEADINGS[name])
        for name, tables in parts.items()
    }


def write_tables(
    folder: Path,
    tables: Mapping[str, pd.DataFrame],
    analyses: Sequence[Analysis],
    covariates: list[str],
) -> None:
    contrast = next((each.contrast for each in analyses), None)
    classes = {"Classes": contrast and list(contrast.classes)}
    embeddings = {
        each.result_set.name: {
            "Method": each.embedding.method,
            "Silhouette": each.embedding.silhouette,
        }
        for each in analyses
        if each.embedding
    }
    metadata: dict[str, dict[str, Any]] = {
        "statistics": classes | {"Covariates": covariates},
        "connectivity": classes,
        "embedding": {"Embeddings": embeddings},
    }
    for name, table in tables.items():
        write_table(folder / f"{name}.tsv", table, metadata.get(name))


def write_maps(folder: Path, analyses: Sequence[Analysis]) -> None:
    """Maps of an earlier run go, since they would pass for results of this one."""
    outdated = set(folder.glob(f"{MNI}_desc-*_group-*_statmap.nii.gz"))
    for each in analyses:
        for group, values in each.maps.items():
            path = folder / f"{MNI}_desc-{each.result_set.name}_group-{group}_statmap.nii.gz"
            metadata = {
                "Description": f"{maps.title(group, each.contrast)}. {MAP_MEANING}",
                "ModelSha256": each.result_set.version.sha256,
            }
            write_image(path, torch.from_numpy(values), metadata)
            outdated.discard(path)
    for path in outdated:
        sidecar(path).unlink(missing_ok=True)
        path.unlink(missing_ok=True)
