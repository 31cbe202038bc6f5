"""Run many scans, each in its own workflow, and sum up how they went."""

import logging
import time
import traceback
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bids_app.demographics import gaps_summary
from bids_app.discovery import Finding
from bids_app.display import progress
from bids_app.exits import Exit
from bids_app.resources import plan_workers
from braingrade.derivatives.dataset import start_dataset
from braingrade.imaging.verdict import Verdict
from braingrade.participant.job import Job, Options, Outcome
from braingrade.runtime.errors import NothingSelectedError, SettingsError
from braingrade.runtime.tasks import Task, run_tasks

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Crash:
    details: str


def options_from(args: Namespace, models: Sequence[str]) -> Options:
    """The resolved options. Anything wrong with them is refused here, before any computing."""
    if args.segmentation and not args.segmentation.is_dir():
        raise SettingsError(f"--segmentation {args.segmentation} is not a folder.")
    if args.norms:
        from braingrade.segmentation.norms import load_norms

        load_norms(args.norms)
    if args.device.startswith("cuda"):
        from braingrade.runtime.devices import choose_device

        choose_device(args.device)
    prevalence = 0.5 if args.prevalence is None else args.prevalence
    chosen = (args.preproc, prevalence, args.segmentation, args.norms, args.device)
    exports = (tuple(args.output_spaces or ()), tuple(args.atlas or ()))
    return Options(tuple(models), *chosen, *exports).resolve()


def print_plan(findings: Sequence[Finding]) -> Exit:
    import pandas as pd

    from braingrade.derivatives.tables import table_text

    rows = [
        (f.source, f.scan and f.scan.age, f.action, f.scan.age_problem if f.scan else f.reason)
        for f in findings
    ]
    table = pd.DataFrame(rows, columns=["source", "age", "action", "reason"]).astype({"age": float})
    print(table_text(table.assign(sex=[f.scan and f.scan.sex for f in findings])), end="")
    logger.info("%s", gaps_summary(findings))
    return Exit.DONE if any(finding.scan for finding in findings) else Exit.NOTHING_SELECTED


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
    start_dataset(args.out_dir, args.bids_dir)
    if options.output_spaces or options.atlases:
        from braingrade.participant.stages.export import prepare_exports

        prepare_exports(options, args.out_dir)
    tasks = [Task(job.scan.source, partial(_process, job, args.work_dir)) for job in jobs]
    with progress("Scans", len(tasks)) as advance:
        for number, (task, result) in enumerate(
            run_tasks(tasks, plan_workers(args, len(tasks))), 1
        ):
            kind, text, problem = _describe(result, args.verbose)
            counts[kind] += 1
            if problem:
                problems.append((task.name, problem))
            logger.info("[%d/%d] %s: %s", number, len(tasks), Path(task.name).name, text)
            advance(1)
    logger.info("%s", gaps_summary(findings))
    _summarise(counts, problems, time.monotonic() - start)
    return Exit.CRASH if counts["crashed"] else Exit.SOME_FAILED if problems else Exit.DONE


def _process(job: Job, work_dir: Path | None) -> Outcome | Crash:
    from nipype_workflows.participant import run_scan_wf

    try:
        return run_scan_wf(job, work_dir)
    except SettingsError as error:
        return Outcome(job.scan, Verdict(failures=[str(error)]), [], computed=False)
    except Exception:
        return Crash(traceback.format_exc())


def _describe(result: Outcome | Crash, verbose: bool) -> tuple[str, str, str | None]:
    """The heading under which to count it, a line about it, and any problem."""
    if isinstance(result, Crash):
        return (
            "crashed",
            "crashed",
            result.details if verbose else result.details.strip().split("\n")[-1].strip(),
        )
    if result.verdict.failures:
        return "failed", "failed", "; ".join(result.verdict.failures)
    answers = [
        f"{row['model']} gives no probability ({row['notes']})"
        if row["probability"] is None
        else f"{row['model']} {row['probability']:.2f}"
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
