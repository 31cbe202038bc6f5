"""The tables of volumes. They are cheap, so each run makes them anew from its age and norms."""

import numpy as np
import pandas as pd

from braingrade import __version__
from braingrade.derivatives.label_tables import write_label_tables
from braingrade.derivatives.records import VolumesRecord, fields_of
from braingrade.derivatives.tables import write_table
from braingrade.participant.choices import norms_copy
from braingrade.participant.job import Job
from braingrade.participant.measurement import Measurement, stored_measurement
from braingrade.runtime.files import checksum_of, write_bytes
from braingrade.segmentation.composites import COMPOSITES, INTRACRANIAL, composite_volumes
from braingrade.segmentation.labels import NAMES
from braingrade.segmentation.norms import Floats, centiles, load_norms
from braingrade.segmentation.shipped import BUNDLED_NORMS


def structure_table(**columns: Floats) -> pd.DataFrame:
    return pd.DataFrame({"index": NAMES.keys(), "name": NAMES.values(), **columns})


def write_volumes(job: Job) -> None:
    measured, norms_path = stored_measurement(job.files), job.options.norms or BUNDLED_NORMS
    norms, sha256 = load_norms(norms_path), checksum_of(norms_path)
    bundled = sha256 == checksum_of(BUNDLED_NORMS)
    if not bundled:  # so that later runs need not be given them again
        write_bytes(norms_copy(job.out_dir, sha256), norms_path.read_bytes())
    z, composite_z = measured.z_scores(job.scan, norms)
    table = structure_table(**_columns(measured.volumes, measured.percent, z))
    record = VolumesRecord(
        sources=job.source_uris,
        cavity_volume_mm3=None if np.isnan(measured.cavity_mm3) else round(measured.cavity_mm3),
        norms_sha256=sha256,
        age=job.scan.age,
        sex=job.scan.sex,
        braingrade_version=__version__,
        bundled_norms=bundled,
        age_problem=job.scan.age_problem,
        supplied=list(job.scan.supplied),
        cavity_is_estimated=measured.cavity_is_estimated,
        why_no_z=measured.why_no_z(job.scan, norms),
    )
    write_label_tables(job.out_dir)
    named = {"name": {"Description": "The sum of structures."}}
    write_table(job.files.composites, _composites(measured, composite_z), fields_of(record, named))
    write_table(job.files.volumes, table, fields_of(record))


def _columns(volumes: Floats, percent: Floats, z: Floats) -> dict[str, Floats]:
    return {
        "volume_mm3": volumes.round(1),
        "volume_pct_icc": percent.round(5),
        "volume_z": z.round(2) + 0,  # adding 0 turns -0.0 into 0.0
        "volume_centile": centiles(z).round(1),
    }


def _composites(measured: Measurement, z: Floats) -> pd.DataFrame:
    volumes, percent = composite_volumes(measured.volumes), composite_volumes(measured.percent)
    left, right = (composite_volumes(measured.volumes, side) for side in ("Left", "Right"))
    is_icv = np.array(list(COMPOSITES)) == INTRACRANIAL
    left[is_icv] = right[is_icv] = np.nan  # the fluid around the brain has no side
    estimated = is_icv & measured.cavity_is_estimated
    volumes[estimated], percent[estimated] = measured.cavity_mm3, 100
    return pd.DataFrame({
        "name": COMPOSITES.keys(),
        **_columns(volumes, percent, z),
        "left_mm3": left.round(1),
        "right_mm3": right.round(1),
        "asymmetry_pct": (200 * (left - right) / (left + right).clip(min=1e-9)).round(2),
        "estimated": np.where(estimated, "true", "false"),
    })  # fmt: skip
