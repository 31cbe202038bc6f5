"""The files of an analysis's folder."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from braingrade import __version__
from braingrade.derivatives.images import write_image
from braingrade.derivatives.names import MNI, sidecar
from braingrade.group.analyses import maps, voxelwise
from braingrade.group.design.predictor import Hypothesis
from braingrade.group.design.study import Study
from braingrade.group.figures.figure import Figure
from braingrade.group.findings import Findings
from braingrade.group.folder import FIGURES, replacing
from braingrade.group.options import GroupOptions
from braingrade.group.tables.dictionary import dictionary
from braingrade.group.tables.text import as_csv, as_tsv
from braingrade.runtime.files import write_bytes, write_json, write_parts

MAP_MEANING = "Each person counts once; NaN where under half of them have a value."
STATISTICS = {
    "t": "t of least squares over people, in blocks of 3 mm; NaN where a map lacks the block.",
    "p": "Two-sided p, corrected for all blocks and pairs of classes by permutation of max |t|.",
}
# Files by name, each with what writes it. None for a sidecar, which is written with its file.
Files = Iterator[tuple[str, Callable[[Path], None] | None]]


def write_analysis(folder: Path, findings: Findings, pages: Mapping[str, bytes]) -> None:
    files = dict([*_tables(findings), *_maps(findings), *_figures(findings.figures)])
    files |= {name: partial(write_bytes, content=page) for name, page in pages.items()}
    with replacing(folder, files, _settings(findings)):
        for name, write in files.items():
            if write:
                write(folder / name)


def _settings(findings: Findings) -> dict[str, Any]:
    options = findings.options
    return _model(findings.study) | {
        "SiteColumn": options.labelling.site_column,
        "Harmonize": options.harmonize,
        "Voxelwise": _permutations(options) if options.voxelwise else None,
        "Notes": [*findings.confounding, *findings.notes],
    }


def _model(study: Study) -> dict[str, Any]:
    return {
        "Predictor": study.predictor and study.predictor.column,
        "Classes": list(study.classes) or None,
        "Covariates": list(study.covariates),
    }


def _permutations(options: GroupOptions) -> dict[str, int]:
    return {"Permutations": options.permutations, "Seed": options.seed}


def _tables(findings: Findings) -> Files:
    contrast = findings.study.main_contrast
    embeddings = {
        each.result_set.name: {"Method": found.method, "Silhouette": found.silhouette}
        for each in findings.analyses
        if (found := each.embedding)
    }
    metadata: dict[str, dict[str, Any]] = {
        "connectivity": {"Classes": contrast and list(contrast.classes)},
        "embedding": {"Embeddings": embeddings},
    }
    metadata |= dict.fromkeys(["statistics", "rates", "voxelwise"], _model(findings.study))
    for name, table in findings.tables.items():
        meanings = findings.wide_dictionary if name == "wide" else dictionary(name, table)
        yield from _table(name, table, meanings | metadata.get(name, {}))
    yield "wide.csv", lambda path: write_parts(path, as_csv(findings.tables["wide"]))


def _table(name: str, table: pd.DataFrame, metadata: Mapping[str, Any]) -> Files:
    yield (
        f"{name}.json",
        partial(write_json, content={**metadata, "BraingradeVersion": __version__}),
    )
    yield f"{name}.tsv", lambda path: write_parts(path, as_tsv(table))


def _figures(figures: Sequence[Figure]) -> Files:
    for figure in figures:
        name, meanings = f"{FIGURES}/{figure.name}", dictionary(figure.kind, figure.table)
        yield from _table(name, figure.table, meanings | {"Caption": figure.caption})
        yield f"{name}.svg", partial(write_bytes, content=figure.svg)
        yield f"{name}.png", partial(write_bytes, content=figure.png)


def _maps(findings: Findings) -> Files:
    for each in findings.analyses:
        start = f"{MNI}_desc-{each.result_set.name}"
        model = {"ModelSha256": each.result_set.version.sha256}
        for group, values in each.maps.items():
            meaning = {"Description": f"{maps.title(group, each.contrast)}. {MAP_MEANING}"}
            yield from _map(f"{start}_group-{group}", values, meaning | model)
        tested = model | _model(findings.study) | _permutations(findings.options)
        for test in each.voxel_tests:
            label = _label(test.hypothesis, findings.study.classes)
            for statistic, blocks in (("t", test.t), ("p", test.p)):
                meaning = {"Description": f"{test.hypothesis.name}. {STATISTICS[statistic]}"}
                name = f"{start}_contrast-{label}_stat-{statistic}"
                yield from _map(name, blocks, meaning | tested)


def _map(start: str, values: maps.Map, metadata: Mapping[str, Any]) -> Files:
    def write(path: Path) -> None:
        whole = voxelwise.on_working_grid(values) if values.shape == voxelwise.BLOCKS else values
        write_image(path, torch.from_numpy(whole), metadata)

    yield (name := f"{start}_statmap.nii.gz"), write
    yield sidecar(Path(name)).name, None


def _label(hypothesis: Hypothesis, classes: Sequence[str]) -> str:
    """Classes whose names cannot stand in a file's name go by their place."""
    if not hypothesis.classes:
        return hypothesis.name
    are_plain = all(re.fullmatch(r"[A-Za-z0-9]{1,20}", name) for name in classes)
    names = (n if are_plain else f"class{classes.index(n) + 1}" for n in hypothesis.classes[::-1])
    return "vs".join(names)
