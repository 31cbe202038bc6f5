"""The participant level."""

import logging
import os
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
from braingrade.methods.bundles import DEFAULT_MODELS
from braingrade.participant.job import Job, Options
from braingrade.participant.stages.report import write_report
from braingrade.runtime.errors import DamagedOutputError, NothingSelectedError, SettingsError
from braingrade.runtime.tasks import Task, run_tasks

logger = logging.getLogger(__name__)


def run(args: Namespace) -> Exit:
    findings = find_scans(args, phenotypes_from(args))
    check_output_folder(args.out_dir, args.bids_dir)
    options = options_from(args, args.model or DEFAULT_MODELS)
    if args.preprocess_only:
        options = options.without_models()
    if args.dry_run and args.reports_only:
        raise SettingsError("--dry-run lists a full run. --reports-only changes only the pages.")
    if args.dry_run:
        return print_plan(findings, args.out_dir, options)
    return (_write_reports if args.reports_only else process_all)(args, findings, options)


def _write_reports(args: Namespace, findings: Sequence[Finding], options: Options) -> Exit:
    jobs = [Job(finding.scan, args.out_dir, options) for finding in findings if finding.scan]
    tasks = [
        Task(job.scan.source, partial(_write_report, job))
        for job in jobs
        if os.path.lexists(job.files.qc)
    ]
    if not tasks:
        raise NothingSelectedError(f"{args.out_dir} holds no results of the selected scans.")
    failed = 0
    with progress("Reports", len(tasks)) as advance:
        for _, problem in run_tasks(tasks, plan_workers(args, len(tasks))):
            if problem:
                logger.error("%s", problem)
                failed += 1
            advance(1)
    written, without = len(tasks) - failed, len(jobs) - len(tasks)
    logger.info("%d pages written; %d scans have no results.", written, without)
    return Exit.SOME_FAILED if failed else Exit.DONE


def _write_report(job: Job) -> str | None:
    """Returns what kept the page from being written."""
    try:
        write_report(job, again=True)
    except DamagedOutputError as error:
        return str(error)
    return None
