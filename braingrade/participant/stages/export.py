"""A model's map in other templates, and its grades by other parcellations."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from braingrade import __version__
from braingrade.derivatives.freshness import is_current
from braingrade.derivatives.images import read_working_image, write_image
from braingrade.derivatives.names import ScanFiles
from braingrade.derivatives.records import ExportRecord, ModelRecord, fields_of
from braingrade.derivatives.tables import write_table
from braingrade.imaging.geometry import WORKING_GRID, Grid, Volume
from braingrade.imaging.reading import read_grid
from braingrade.imaging.resampling import carry
from braingrade.methods.inputs.coverage import MIN_STRUCTURE_COVERAGE
from braingrade.participant.exports import wanted_exports
from braingrade.participant.job import Job, Options
from braingrade.participant.progress import Progress
from braingrade.runtime.files import checksum_of, read_json, write_json
from braingrade.spaces.catalogue import Atlas, Space
from braingrade.spaces.loading import parcels_of, to_template


def prepare_exports(options: Options, out_dir: Path) -> None:
    """Align each template once, so that a bad one is refused before any scan is processed."""
    for space in options.found_spaces:
        to_template(space.template, out_dir)
    for atlas in options.found_atlases:
        parcels_of(atlas, out_dir)


def export_scan(job: Job, progress: Progress) -> Progress:
    if progress.verdict.failures:
        return progress
    for bundle in job.bundles:
        source = job.files.statmap(bundle.manifest.name)
        stored = ModelRecord.required(source)
        for export in wanted_exports(job, bundle, stored.input_hash):
            if not is_current([export.path], export.input_hash):
                described = (stored.description, stored.classes, stored.sources)
                record = ExportRecord(
                    *described, export.input_hash, __version__, checksum_of(source)
                )
                arguments = job.out_dir, export.path, read_working_image(source), record
                if isinstance(export.target, Space):
                    _write_map(export.target, *arguments)
                else:
                    _write_grades(export.target, *arguments)
        _mark_outdated(job.files, bundle.manifest.name)
    return progress


def _mark_outdated(files: ScanFiles, model: str) -> None:
    """Exports that were not asked for again stay, and say if the map has changed since."""
    for path in files.all_of_model(model):
        if files.is_export(path) and path.suffix == ".json" and (made := ExportRecord.beside(path)):
            content = read_json(path)
            content.pop("Outdated", None)
            if made.map_sha256 != checksum_of(files.statmap(model)):
                content["Outdated"] = "Made from an earlier map. Ask for it again to renew it."
            write_json(path, content)


def _write_map(
    space: Space, out_dir: Path, path: Path, values: torch.Tensor, record: ExportRecord
) -> None:
    grid = read_grid(space.template)
    placed = Grid(grid.shape, np.linalg.inv(to_template(space.template, out_dir)) @ grid.affine)
    moved = carry(Volume(values, WORKING_GRID.affine), placed)
    resolution = {"Resolution": f"That of TemplateFlow's {space.template.name}"}
    write_image(path, moved, fields_of(record, resolution), grid.affine, "template")


def _write_grades(
    atlas: Atlas, out_dir: Path, path: Path, values: torch.Tensor, record: ExportRecord
) -> None:
    parcels, graded = parcels_of(atlas, out_dir), ~values.isnan()
    count = partial(torch.bincount, minlength=len(parcels.indices) + 1)
    sizes, covered = count(parcels.positions.flatten()), count(parcels.positions[graded])
    share = (covered / sizes.clamp(min=1)).double()
    means = count(parcels.positions[graded], values[graded].double()) / covered
    table = pd.DataFrame({
        "index": parcels.indices,
        "name": parcels.names,
        "grade": means.where(share >= MIN_STRUCTURE_COVERAGE, torch.nan)[1:].numpy().round(4),
        "coverage": share[1:].numpy().round(3),
    })  # fmt: skip
    named = {"name": {"Description": "The parcel's name."}, "Atlas": atlas.image.name}
    write_table(path, table, fields_of(record, named))
