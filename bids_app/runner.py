"""Carry out a training's work as the command does: through Nipype, with progress bars."""

import logging
import shutil
import uuid
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bids_app import selection
from bids_app.batch import process_all
from bids_app.discovery import Finding
from bids_app.display import progress
from bids_app.exits import Exit
from bids_app.planning import print_plan
from bids_app.resources import plan_workers
from braingrade.cohort.scan import Scan
from braingrade.participant.job import Options
from braingrade.runtime.tasks import Task

logger = logging.getLogger(__name__)


class Stopped(Exception):
    """The rest is not to be done, after a dry run or a crash. The exit code says which."""


@dataclass
class CommandRunner:
    args: Namespace
    findings: list[Finding]
    exit_code: Exit = Exit.DONE

    def process(self, scans: Sequence[Scan], out_dir: Path, options: Options) -> None:
        findings = selection.only(self.findings, set(scans))
        if self.args.dry_run:
            self.exit_code = print_plan(findings, out_dir, options)
            raise Stopped
        if (
            self.args.plugin and options.device != "cpu"
        ):  # the jobs have GPUs, but maybe not this node
            options = replace(options, device="auto")
        self.exit_code = process_all(self.args, findings, options)
        if self.exit_code == Exit.CRASH:
            raise Stopped

    def run(self, tasks: Sequence[Task], work: Path) -> None:
        from nipype_workflows.engine import WorkerPlugin, configure, run_on_cluster
        from nipype_workflows.train import init_train_wf

        args = self.args
        costs = {task.name: task.cost for task in tasks}
        workflow = init_train_wf(tasks=tasks, on_cluster=bool(args.plugin))
        # Kept after a failure, since it holds the logs of cluster jobs.
        folder = work / f"nipype-{uuid.uuid4().hex[:8]}"
        folder.mkdir(parents=True)
        with progress("Training", sum(costs.values())) as advance:

            def on_done(name: str) -> None:
                logger.debug("done: %s", name)
                advance(costs[name])

            configure(workflow, folder)
            if args.plugin:
                run_on_cluster(workflow, args.plugin, args.plugin_args, on_done)
            else:
                workflow.run(
                    plugin=WorkerPlugin(plan_workers(args, len(tasks), args.device), on_done)
                )
        shutil.rmtree(folder)
