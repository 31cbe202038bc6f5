"""Run Nipype workflows with logging silenced, in local workers or on a cluster."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from nipype import Workflow
from nipype import config as nipype_config
from nipype.pipeline.plugins.base import PluginBase

from braingrade.runtime.tasks import Task, Workers, run_tasks

SUBMISSION_OPTIONS = {
    "SLURM": "sbatch_args",
    "SGE": "qsub_args",
    "PBS": "qsub_args",
    "LSF": "bsub_args",
}
MAX_CLUSTER_JOBS = 100
_raised: list[BaseException] = []


@contextlib.contextmanager
def remembering_errors() -> Iterator[None]:
    """Within an interface, whose errors Nipype turns into text."""
    try:
        yield
    except BaseException as error:
        _raised.append(error)
        raise


@contextlib.contextmanager
def original_errors() -> Iterator[None]:
    """Around a run in this process, so that a full disk or Ctrl-C can be told from a crash."""
    _raised.clear()
    try:
        yield
    except Exception:
        if _raised:
            raise _raised.pop() from None
        raise


def configure(workflow: Workflow, work_dir: Path) -> None:
    """Keep all that Nipype writes inside ``work_dir``."""
    _silence()
    workflow.base_dir = str(work_dir)
    workflow.config["execution"] = {
        "crashdump_dir": str(work_dir),
        "crashfile_format": "txt",
        "stop_on_first_crash": True,
        "remove_unnecessary_outputs": False,  # its globs break on brackets in a path
        "create_report": False,
        "check_version": False,
        "poll_sleep_duration": 0.05,
    }


def run_on_cluster(
    workflow: Workflow, plugin: str, job_options: str, on_done: Callable[[str], None]
) -> None:
    """Run a workflow through a Nipype cluster plugin, which submits a job for each node."""

    def on_status(node: Any, status: str) -> None:
        if status == "end":
            on_done(node.name)

    os.environ.setdefault("LOGNAME", "braingrade")  # Nipype builds job names from it
    # The plugin asks the scheduler about every running job, each time that it polls.
    workflow.config["execution"] |= {"poll_sleep_duration": 2, "job_finished_timeout": 60}
    arguments = {SUBMISSION_OPTIONS[plugin]: job_options, "status_callback": on_status}
    workflow.run(plugin=plugin, plugin_args=arguments | {"max_jobs": MAX_CLUSTER_JOBS})


class WorkerPlugin(PluginBase):
    """Replaces MultiProc, which forks (breaking CUDA) and hangs when a worker is killed."""

    def __init__(self, workers: Workers, on_done: Callable[[str], None]) -> None:
        super().__init__()
        self._workers, self._on_done = workers, on_done

    def run(self, graph: Any, config: Any, updatehash: bool = False) -> None:
        tasks = [
            Task(
                node.name, partial(_run_node, node), tuple(p.name for p in graph.predecessors(node))
            )
            for node in graph
        ]
        for task, _ in run_tasks(tasks, self._workers):
            self._on_done(task.name)


def _run_node(node: Any) -> None:
    _silence()
    before = Path.cwd()
    try:
        with original_errors():
            node.run()
    finally:
        os.chdir(before)


def _silence() -> None:
    nipype_config.set("execution", "check_version", "false")
    for name in ("nipype", "nipype.workflow", "nipype.interface", "nipype.utils"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
