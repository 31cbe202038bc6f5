"""The table of volumes. It is cheap, so it is made anew from the age and norms of each run."""

import numpy as np
import pandas as pd

from braingrade.bundles import BUNDLED_NORMS, checksum_of
from braingrade.derivatives.names import LABEL_NAMES, ScanFiles
from braingrade.derivatives.records import record
from braingrade.derivatives.tables import table_text, write_table
from braingrade.files import write_bytes
from braingrade.segmentation.labels import NAMES
from braingrade.segmentation.norms import load_norms
from braingrade.segmentation.volumes import Floats, cavity_volume
from braingrade.stages.job import Job


def structure_table(**columns: Floats) -> pd.DataFrame:
    return pd.DataFrame({"index": NAMES.keys(), "name": NAMES.values(), **columns})


def native_volumes(files: ScanFiles) -> tuple[Floats, Floats, float]:
    """Volumes in mm3, their percentages of the cavity, and the cavity; NaN where not shown."""
    stored = record(files.of_segmentation())
    volumes, whole = np.array(stored["TemplateVolumesMm3"]), np.array(stored["ShownWhole"])
    cavity, scale = cavity_volume(volumes, whole), stored["NativeScale"] or np.nan
    volumes[~whole] = np.nan
    return volumes * scale, 100 * volumes / cavity, cavity * scale


def write_volumes(job: Job) -> None:
    volumes, percent, cavity = native_volumes(job.files)
    norms_path = job.options.norms or BUNDLED_NORMS
    norms = load_norms(norms_path)
    z = np.full_like(volumes, np.nan)
    if (
        job.scan.age is not None
        and norms.segmenter == record(job.files.of_segmentation())["Segmenter"]
    ):
        z = norms.z_scores(volumes, job.scan.age, job.scan.sex, cavity)
    table = structure_table(
        volume_mm3=volumes.round(1), volume_pct_icc=percent.round(5), volume_z=z.round(2)
    )
    known = {"CavityVolumeMm3": None if np.isnan(cavity) else round(cavity)}
    used = {"NormsSha256": checksum_of(norms_path), "Age": job.scan.age, "Sex": job.scan.sex}
    write_bytes(job.out_dir / LABEL_NAMES, table_text(structure_table()).encode())
    write_table(job.files.volumes, table, job.sources | known | used)
