"""A scan's page, and the methods text of what was done to it."""

import dataclasses
import os

from braingrade import __version__
from braingrade.derivatives.integrity import is_intact, require_intact
from braingrade.derivatives.names import LOGS
from braingrade.derivatives.records import VolumesRecord, passed_qc
from braingrade.participant.choices import recorded_norms
from braingrade.participant.job import Job
from braingrade.participant.progress import Progress
from braingrade.runtime.files import file_sha256, hash_of, write_bytes
from braingrade.segmentation.shipped import BUNDLED_NORMS

HASH_WITHIN_BYTES = 200
LAYOUT = 2  # raise it when the page changes and no result does, so that runs write it anew


def report_scan(job: Job, progress: Progress) -> Progress:
    if not progress.abandoned:
        write_report(job)
    return progress


def write_report(job: Job, *, again: bool = False) -> None:
    """A page that shows the current results is left alone, unless it is asked for ``again``."""
    files, scan = job.files, job.scan
    norms = job.options.norms or recorded_norms(job.out_dir, VolumesRecord.find(files))
    for path in filter(os.path.lexists, (files.qc, files.volumes, files.predictions)):
        require_intact(path)
    if passed_qc(files):  # the tables may have changed since the results were made
        used = VolumesRecord.load(files)
        scan = dataclasses.replace(scan, age=used.age, sex=used.sex)
    # The sidecars of the images hold the hashes of their inputs.
    shown = [path for path in files.existing() if path.suffix in (".json", ".tsv")]
    shown = [path for path in shown if path.exists()]
    input_hash = hash_of(__version__, LAYOUT, scan.age, scan.sex, [*map(file_sha256, shown)])
    pictured = is_intact(files.thumbnail) or not os.path.lexists(files.thumbnail)
    if not again and pictured and is_intact(files.report):
        with files.report.open("rb") as page:
            if input_hash.encode() in page.read(HASH_WITHIN_BYTES):
                return
    from braingrade.participant.page.scan_page import ScanPage

    content = ScanPage(scan, files, norms if norms.exists() else BUNDLED_NORMS)
    if procedure := content.procedure:
        path = job.out_dir / LOGS / f"CITATION_{procedure.name}.md"
        write_bytes(path, procedure.markdown().encode())
    if content.pictures:
        write_bytes(files.thumbnail, content.pictures.thumbnail())
    else:
        files.thumbnail.unlink(missing_ok=True)
    write_bytes(files.report, content.html(input_hash))
