"""The order of a scan's stages. The Python interface and the Nipype workflow both follow it."""

import dataclasses
import logging
from collections.abc import Callable, Mapping
from pathlib import Path

import torch

from braingrade.cohort.scan import Scan
from braingrade.derivatives.dataset import start_dataset
from braingrade.derivatives.draft import Draft
from braingrade.derivatives.freshness import discard
from braingrade.participant.claim import claimed_for_run
from braingrade.participant.conflicts import norms_warning, refuse
from braingrade.participant.job import Job, Options
from braingrade.participant.plan import plan_scan
from braingrade.participant.progress import Outcome, Progress
from braingrade.participant.stages.conclude import conclude_scan
from braingrade.participant.stages.export import export_scan, prepare_exports
from braingrade.participant.stages.grade import grade_scan
from braingrade.participant.stages.preprocess import preprocess_scan
from braingrade.participant.stages.report import report_scan
from braingrade.participant.stages.segment import segment_scan
from braingrade.runtime.devices import is_out_of_gpu_memory

Stage = Callable[[Job, Progress], Progress]
logger = logging.getLogger(__name__)


def _commit(job: Job, progress: Progress) -> Progress:
    draft = Draft(job.live_files)
    if progress.abandoned:
        draft.abandon()
    else:
        draft.commit()
    return progress


def with_cpu_fallback(stage: Stage) -> Stage:
    """A stage for which the GPU has no room is done again on the CPU."""

    def run(job: Job, progress: Progress) -> Progress:
        try:
            return stage(job, progress)
        except RuntimeError as error:
            if not is_out_of_gpu_memory(error):
                raise
        logger.warning("%s: the GPU ran out of memory, so the CPU takes over.", job.scan.source)
        torch.cuda.empty_cache()
        options = dataclasses.replace(job.options, device="cpu")
        return stage(dataclasses.replace(job, options=options), progress)

    return run


STAGES: dict[str, Stage] = {
    "preprocess": with_cpu_fallback(preprocess_scan),
    "segment": with_cpu_fallback(segment_scan),
    "grade": with_cpu_fallback(grade_scan),
    "export": export_scan,
    "conclude": conclude_scan,
    "report": report_scan,
    "commit": _commit,
}


def prepare_output(job: Job) -> None:
    """What the output folder needs before any scan is claimed in it. Cheap once it is done."""
    start_dataset(job.out_dir, job.scan.dataset)
    prepare_exports(job.options, job.out_dir)


def begin_scan(job: Job) -> Progress:
    """Plan the run, refuse it if it would lose results, and start the draft."""
    plan = plan_scan(job, thorough=True)
    refuse(job.out_dir, job.options, [(job.scan.stem, plan.conflicts)])
    draft = Draft(job.files)
    draft.begin()
    if plan.other_image:
        discard(draft.files.existing())
    return Progress(plan)


def drafting(job: Job, progress: Progress) -> Job:
    """The job as stages get it: with its recorded choices, and writing to the draft."""
    return dataclasses.replace(progress.plan.choices.applied_to(job), in_draft=True)


def run_stages(job: Job, stages: Mapping[str, Stage] = STAGES) -> Outcome:
    with claimed_for_run(job.files):
        progress = begin_scan(job)
        job = drafting(job, progress)
        for stage in stages.values():
            progress = stage(job, progress)
    return progress.outcome(job.scan)


def process_scan(scan: Scan, out_dir: str | Path, options: Options | None = None) -> Outcome:
    """Write all of a scan's derivatives. A bad scan gives a failed verdict, not an exception."""
    job = Job(scan, Path(out_dir).absolute(), (options or Options()).resolve())
    if warning := norms_warning(job.options):
        logger.warning("%s", warning)
    prepare_output(job)
    outcome = run_stages(job)
    if outcome.plan and outcome.plan.damaged:
        logger.warning("Damaged or missing: %s.", ", ".join(outcome.plan.damaged))
    return outcome
