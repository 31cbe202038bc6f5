"""The table of volumes. It is cheap, so it is made anew from the age and norms of each run."""

import numpy as np
import pandas as pd

from braingrade.derivatives.names import LABEL_NAMES, ScanFiles
from braingrade.derivatives.records import SegmentationRecord, VolumesRecord, fields_of
from braingrade.derivatives.tables import table_text, write_table
from braingrade.participant.job import Job
from braingrade.runtime.files import checksum_of, write_bytes
from braingrade.segmentation.labels import NAMES
from braingrade.segmentation.norms import load_norms
from braingrade.segmentation.shipped import BUNDLED_NORMS
from braingrade.segmentation.volumes import Floats, cavity_volume


def structure_table(**columns: Floats) -> pd.DataFrame:
    return pd.DataFrame({"index": NAMES.keys(), "name": NAMES.values(), **columns})


def native_volumes(files: ScanFiles) -> tuple[Floats, Floats, float]:
    """Volumes in mm3, their percentages of the cavity, and the cavity; NaN where not shown."""
    stored = SegmentationRecord.load(files)
    volumes, whole = np.array(stored.template_volumes_mm3), np.array(stored.shown_whole)
    cavity, scale = cavity_volume(volumes, whole), stored.native_scale or np.nan
    volumes[~whole] = np.nan
    return volumes * scale, 100 * volumes / cavity, cavity * scale


def write_volumes(job: Job) -> None:
    volumes, percent, cavity = native_volumes(job.files)
    norms_path = job.options.norms or BUNDLED_NORMS
    norms = load_norms(norms_path)
    z = np.full_like(volumes, np.nan)
    if job.scan.age is not None and norms.segmenter == SegmentationRecord.load(job.files).segmenter:
        z = norms.z_scores(volumes, job.scan.age, job.scan.sex, cavity)
    table = structure_table(
        volume_mm3=volumes.round(1), volume_pct_icc=percent.round(5), volume_z=z.round(2)
    )
    record = VolumesRecord(
        sources=job.source_uris,
        cavity_volume_mm3=None if np.isnan(cavity) else round(cavity),
        norms_sha256=checksum_of(norms_path),
        age=job.scan.age,
        sex=job.scan.sex,
    )
    write_bytes(job.out_dir / LABEL_NAMES, table_text(structure_table()).encode())
    write_table(job.files.volumes, table, fields_of(record))
