"""The tables of volumes. They are cheap, so each run makes them anew from its age and norms."""

import numpy as np
import pandas as pd

from braingrade import __version__
from braingrade.derivatives.label_tables import write_label_tables
from braingrade.derivatives.names import ScanFiles
from braingrade.derivatives.records import SegmentationRecord, VolumesRecord, fields_of
from braingrade.derivatives.tables import write_table
from braingrade.participant.choices import norms_copy
from braingrade.participant.job import Job
from braingrade.runtime.files import checksum_of, write_bytes
from braingrade.segmentation.composites import COMPOSITES, INTRACRANIAL, composite_volumes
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
    norms, sha256 = load_norms(norms_path), checksum_of(norms_path)
    bundled = sha256 == checksum_of(BUNDLED_NORMS)
    if not bundled:  # so that later runs need not be given them again
        write_bytes(norms_copy(job.out_dir, sha256), norms_path.read_bytes())
    z, composite_z = np.full_like(volumes, np.nan), np.full(len(COMPOSITES), np.nan)
    if job.scan.age is not None and norms.segmenter == SegmentationRecord.load(job.files).segmenter:
        z = norms.z_scores(volumes, job.scan.age, job.scan.sex, cavity)
        composite_z = norms.composite_z_scores(volumes, job.scan.age, job.scan.sex, cavity)
    table = structure_table(
        volume_mm3=volumes.round(1), volume_pct_icc=percent.round(5), volume_z=z.round(2)
    )
    record = VolumesRecord(
        sources=job.source_uris,
        cavity_volume_mm3=None if np.isnan(cavity) else round(cavity),
        norms_sha256=sha256,
        age=job.scan.age,
        sex=job.scan.sex,
        braingrade_version=__version__,
        bundled_norms=bundled,
        age_problem=job.scan.age_problem,
        supplied=list(job.scan.supplied),
    )
    write_label_tables(job.out_dir)
    named = {"name": {"Description": "The sum of structures."}}
    composites = _composites_table(volumes, percent, composite_z)
    write_table(job.files.composites, composites, fields_of(record, named))
    write_table(job.files.volumes, table, fields_of(record))


def _composites_table(volumes: Floats, percent: Floats, z: Floats) -> pd.DataFrame:
    left, right = (composite_volumes(volumes, side) for side in ("Left", "Right"))
    icv = list(COMPOSITES).index(INTRACRANIAL)
    left[icv] = right[icv] = np.nan  # the fluid around the brain has no side
    return pd.DataFrame({
        "name": COMPOSITES.keys(),
        "volume_mm3": composite_volumes(volumes).round(1),
        "volume_pct_icc": composite_volumes(percent).round(5),
        "volume_z": z.round(2),
        "left_mm3": left.round(1),
        "right_mm3": right.round(1),
        "asymmetry_pct": (200 * (left - right) / (left + right).clip(min=1e-9)).round(2),
    })  # fmt: skip
