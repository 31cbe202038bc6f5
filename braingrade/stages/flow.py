"""One scan from file to results, without Nipype."""

from pathlib import Path

from braingrade.derivatives.dataset import start_dataset
from braingrade.scan import Scan
from braingrade.stages.claim import claimed
from braingrade.stages.conclude import conclude_scan
from braingrade.stages.export import export_scan, prepare_exports
from braingrade.stages.grade import grade_scan
from braingrade.stages.job import Job, Options, Outcome
from braingrade.stages.preprocess import preprocess_scan
from braingrade.stages.report import report_scan
from braingrade.stages.segment import segment_scan


def process_scan(scan: Scan, out_dir: str | Path, options: Options | None = None) -> Outcome:
    """Write all of a scan's derivatives. A bad scan gives a failed verdict, not an exception."""
    job = Job(scan, Path(out_dir).absolute(), (options or Options()).resolve())
    start_dataset(job.out_dir, scan.dataset)
    prepare_exports(job.options, job.out_dir)
    with claimed(job):
        progress = segment_scan(job, preprocess_scan(job))
        for bundle in job.bundles:
            progress = grade_scan(job, bundle, progress)
        outcome = conclude_scan(job, export_scan(job, progress))
        report_scan(job)
    return outcome
