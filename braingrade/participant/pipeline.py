"""The order of a scan's stages. The Python interface and the Nipype workflow both follow it."""

from collections.abc import Callable
from pathlib import Path

from braingrade.cohort.scan import Scan
from braingrade.derivatives.dataset import start_dataset
from braingrade.participant.claim import claimed
from braingrade.participant.job import Job, Options, Outcome, Progress
from braingrade.participant.stages.conclude import conclude_scan
from braingrade.participant.stages.export import export_scan, prepare_exports
from braingrade.participant.stages.grade import grade_scan
from braingrade.participant.stages.preprocess import preprocess_scan
from braingrade.participant.stages.report import report_scan
from braingrade.participant.stages.segment import segment_scan

STAGES: dict[str, Callable[[Job, Progress], Progress]] = {
    "preprocess": preprocess_scan,
    "segment": segment_scan,
    "grade": grade_scan,
    "export": export_scan,
    "conclude": conclude_scan,
    "report": report_scan,
}


def prepare_output(job: Job) -> None:
    """What the output folder needs before any scan is claimed in it. Cheap once it is done."""
    start_dataset(job.out_dir, job.scan.dataset)
    prepare_exports(job.options, job.out_dir)


def process_scan(scan: Scan, out_dir: str | Path, options: Options | None = None) -> Outcome:
    """Write all of a scan's derivatives. A bad scan gives a failed verdict, not an exception."""
    job = Job(scan, Path(out_dir).absolute(), (options or Options()).resolve())
    prepare_output(job)
    progress = Progress()
    with claimed(job):
        for stage in STAGES.values():
            progress = stage(job, progress)
    return progress.outcome(scan)
