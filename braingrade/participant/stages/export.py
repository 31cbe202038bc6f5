"""A model's map in other templates, and its grades by other parcellations."""

import dataclasses
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from braingrade.derivatives.freshness import is_current
from braingrade.derivatives.images import read_working_image, write_image
from braingrade.derivatives.names import sidecar
from braingrade.derivatives.records import ExportRecord, ModelRecord, fields_of
from braingrade.derivatives.tables import write_table
from braingrade.imaging.geometry import WORKING_GRID, Grid, Volume
from braingrade.imaging.reading import read_grid
from braingrade.imaging.resampling import carry
from braingrade.methods.inputs.coverage import MIN_STRUCTURE_COVERAGE
from braingrade.methods.registry import METHODS
from braingrade.participant.job import Job, Options, Progress
from braingrade.runtime.files import checksum_of, hash_of
from braingrade.spaces.catalogue import Atlas, Space
from braingrade.spaces.loading import atlas_hash, parcels_of, to_template

Writer = Callable[[Path, torch.Tensor, ExportRecord], None]


def prepare_exports(options: Options, out_dir: Path) -> None:
    """Align each template once, so that a bad one is refused before any scan is processed."""
    for space in options.found_spaces:
        to_template(space.template, out_dir)
    for atlas in options.found_atlases:
        parcels_of(atlas, out_dir)


def export_scan(job: Job, progress: Progress) -> Progress:
    for bundle in [] if progress.verdict.failures else job.bundles:
        name = bundle.manifest.name
        stored = ModelRecord.load(job.files, name)
        wanted: dict[Path, tuple[str, Writer]] = {
            job.files.statmap(name, space.entities): (
                checksum_of(space.template),
                partial(_write_map, space, job.out_dir),
            )
            for space in job.options.found_spaces
        }
        if METHODS[bundle.manifest.method].table == "grades":
            wanted |= {
                job.files.grades(name, atlas.label): (
                    atlas_hash(atlas),
                    partial(_write_grades, atlas, job.out_dir),
                )
                for atlas in job.options.found_atlases
            }
        for path, (source, write) in wanted.items():
            input_hash = hash_of(stored.input_hash, source)
            if not is_current([path], input_hash):
                for old in (sidecar(path), path):
                    old.unlink(missing_ok=True)
                record = ExportRecord(
                    stored.description, stored.classes, stored.sources, input_hash
                )
                values = read_working_image(job.files.statmap(name))
                write(path, values, record)
                progress = dataclasses.replace(progress, computed=True)
    return progress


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
