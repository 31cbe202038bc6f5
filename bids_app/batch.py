"""Run many scans, each in its own workflow, and sum up how they went."""

import logging
import time
import traceback
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib import import_module
from pathlib import Path

from bids_app.demographics import gaps_summary
from bids_app.discovery import Finding
from bids_app.display import progress
from bids_app.exits import Exit
from bids_app.interrupts import stop_if_interrupted
from bids_app.planning import as_planned, count_results, plan_all, refuse_losses
from bids_app.resources import plan_workers
from braingrade.derivatives.dataset import start_dataset
from braingrade.imaging.verdict import Verdict
from braingrade.participant.conflicts import norms_warning
from braingrade.participant.job import Job, Options
from braingrade.participant.plan import Plan
from braingrade.participant.progress import Outcome
from braingrade.runtime.errors import NothingSelectedError, SettingsError
from braingrade.runtime.files import is_out_of_space
from braingrade.runtime.gpu_check import gpu_is_offered
from braingrade.runtime.process import fetching_memory, lasting_objects
from braingrade.runtime.tasks import Task, run_tasks

SCAN_BYTES = 700 * 2**20  # about what a scan at 1 mm needs beside the libraries
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Crash:
    details: str


def options_from(args: Namespace, models: Sequence[str]) -> Options:
    """The resolved options. Anything wrong with them is refused here, before any computing."""
    if args.segmentation and not args.segmentation.is_dir():
        raise SettingsError(f"--segmentation {args.segmentation} is not a folder.")
    chosen = (args.preproc, args.prevalence, args.segmentation, args.norms, _device(args))
    exports = (tuple(args.output_spaces or ()), tuple(args.atlas or ()))
    options = Options(tuple(models), *chosen, *exports, replace=args.replace).resolve()
    if warning := norms_warning(options):
        logger.warning("%s", warning)
    return options


def _device(args: Namespace) -> str:
    """Checked here once, unless the work goes to a cluster, where each job checks its own."""
    if args.plugin or args.device == "cpu" or (args.device == "auto" and not gpu_is_offered()):
        return str(args.device)
    from braingrade.runtime.devices import CPU, choose_device

    return "cpu" if choose_device(args.device) == CPU else str(args.device)


def process_all(args: Namespace, findings: Sequence[Finding], options: Options) -> Exit:
    """One bad scan does not stop the rest."""
    start = time.monotonic()
    problems = [(f.source, f.reason) for f in findings if f.action == "refuse"]
    counts = Counter(skipped=sum(f.action == "skip" for f in findings), failed=len(problems))
    for finding in (finding for finding in findings if finding.action == "skip"):
        logger.info("%s: skipped: %s", finding.source, finding.reason)
    jobs = [Job(finding.scan, args.out_dir, options) for finding in findings if finding.scan]
    if not jobs and not problems:
        raise NothingSelectedError(f"No T1-weighted scan in {args.bids_dir} matches the selection.")
    plans = plan_all(findings, args.out_dir, options)
    refuse_losses(plans, args.out_dir, options)
    start_dataset(args.out_dir, args.bids_dir)
    if options.output_spaces or options.atlases:
        from braingrade.participant.stages.export import prepare_exports

        prepare_exports(options, args.out_dir)
    tasks = [Task(job.scan.source, partial(_process, job, args.work_dir)) for job in jobs]
    # ANTs does not answer Ctrl-C, so it runs in a process that can be killed.
    recipes, done = {plan.choices.recipe for plan in plans.values() if plan.has_work}, []
    workers = replace(
        plan_workers(args, len(tasks), options.device),
        isolated="ants" in recipes,
        warm_up=partial(_warm_up, SCAN_BYTES if recipes else 0),
    )
    with progress("Scans", len(tasks)) as advance:
        for number, (task, result) in enumerate(run_tasks(tasks, workers), 1):
            stop_if_interrupted()
            if isinstance(result, Outcome) and result.plan:
                done.append(result.plan)
                _name_damage(task.name, result.plan)
            kind, text, problem = _describe(result, args.verbose)
            counts[kind] += 1
            if problem:
                problems.append((task.name, problem))
            logger.info("[%d/%d] %s: %s", number, len(tasks), Path(task.name).name, text)
            advance(1)
    logger.info("%s", gaps_summary(as_planned(plans)))
    logger.info("Results: %s.", count_results(done))
    _summarise(counts, problems, time.monotonic() - start)
    return Exit.CRASH if counts["crashed"] else Exit.SOME_FAILED if problems else Exit.DONE


@cache
def _warm_up(memory_bytes: int) -> None:
    with fetching_memory(memory_bytes), lasting_objects():
        import_module("nipype_workflows.participant")


def _process(job: Job, work_dir: Path | None) -> Outcome | Crash:
    from nipype_workflows.participant import run_scan_wf

    try:
        return run_scan_wf(job, work_dir)
    except SettingsError as error:
        return Outcome(job.scan, Verdict(failures=[str(error)]), [], computed=False)
    except Exception as error:
        if is_out_of_space(error):  # every other scan would fail too
            raise
        return Crash(traceback.format_exc())


def _name_damage(source: str, plan: Plan) -> None:
    if plan.damaged:
        logger.warning(
            "%s: damaged or missing: %s. What belongs to this run was made again.",
            source,
            ", ".join(plan.damaged),
        )


def _describe(result: Outcome | Crash, verbose: bool) -> tuple[str, str, str | None]:
    """The heading under which to count it, a line about it, and any problem."""
    if isinstance(result, Crash):
        return (
            "crashed",
            "crashed",
            result.details if verbose else result.details.strip().split("\n")[-1].strip(),
        )
    if result.verdict.failures:
        kept = "" if result.plan else " (any earlier results stay as they were)"
        return "failed", "failed", "; ".join(result.verdict.failures) + kept
    answers = [
        f"{row['model']} gives no probability ({row['notes']})"
        if row["probability"] is None
        else f"{row['model']} {row['probability']:.2f}{' (outdated)' if row['outdated'] else ''}"
        for row in result.predictions
    ]
    text = ", ".join([f"QC {result.verdict.status}", *answers])
    return "done" if result.computed else "already done", text, result.scan.age_problem


def _summarise(counts: Counter[str], problems: list[tuple[str, str]], seconds: float) -> None:
    for source, problem in sorted(problems):
        logger.error("%s: %s", source, problem)
    shown = [
        k
        for k in ("done", "already done", "skipped", "failed", "crashed")
        if counts[k] or k in ("done", "skipped", "failed")
    ]
    logger.info("%s in %.0f s.", ", ".join(f"{counts[kind]} {kind}" for kind in shown), seconds)
