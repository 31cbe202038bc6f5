"""The participant level."""

import logging
from argparse import Namespace
from collections.abc import Sequence
from functools import partial

from bids_app.batch import options_from, process_all
from bids_app.demographics import phenotypes_from
from bids_app.discovery import Finding, find_scans
from bids_app.display import progress
from bids_app.exits import Exit
from bids_app.planning import print_plan
from bids_app.resources import plan_workers
from braingrade.derivatives.dataset import check_output_folder
from braingrade.methods.bundles import DEFAULT_MODEL
from braingrade.participant.job import Job, Options
from braingrade.participant.stages.report import write_report
from braingrade.runtime.errors import NothingSelectedError
from braingrade.runtime.tasks import Task, run_tasks

logger = logging.getLogger(__name__)


def run(args: Namespace) -> Exit:
    findings = find_scans(args, phenotypes_from(args))
    check_output_folder(args.out_dir, args.bids_dir)
    options = options_from(args, args.model or [DEFAULT_MODEL])
    if args.preprocess_only:
        options = options.without_models()
    if args.dry_run:
        return print_plan(findings, args.out_dir, options)
    return (_write_reports if args.reports_only else process_all)(args, findings, options)


def _write_reports(args: Namespace, findings: Sequence[Finding], options: Options) -> Exit:
    jobs = [Job(finding.scan, args.out_dir, options) for finding in findings if finding.scan]
    tasks = [
        Task(job.scan.source, partial(write_report, job, again=True))
        for job in jobs
        if job.files.qc.exists()
    ]
    if not tasks:
        raise NothingSelectedError(f"{args.out_dir} holds no results of the selected scans.")
    with progress("Reports", len(tasks)) as advance:
        for _ in run_tasks(tasks, plan_workers(args, len(tasks))):
            advance(1)
    logger.info("%d pages written; %d scans have no results.", len(tasks), len(jobs) - len(tasks))
    return Exit.DONE
