"""Who carries out a training's work. The order of that work is the same for all of them."""

import contextlib
import logging
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from braingrade.cohort.scan import Scan
from braingrade.derivatives.dataset import start_dataset
from braingrade.participant.job import Options
from braingrade.runtime.tasks import Task, Workers, run_tasks

logger = logging.getLogger(__name__)


class Runner(Protocol):
    def process(self, scans: Sequence[Scan], out_dir: Path, options: Options) -> None:
        """Run the participant level on these scans."""

    def run(self, tasks: Sequence[Task], work: Path) -> None:
        """Run every task, each after those that it names."""


@dataclass(frozen=True)
class LocalRunner:
    """That of the Python interface: this process or a few workers, without Nipype."""

    workers: Workers

    def process(self, scans: Sequence[Scan], out_dir: Path, options: Options) -> None:
        from braingrade.participant.pipeline import process_scan

        start_dataset(out_dir, scans[0].dataset)
        tasks = [Task(scan.source, partial(process_scan, scan, out_dir, options)) for scan in scans]
        self.run(tasks, out_dir)

    def run(self, tasks: Sequence[Task], work: Path) -> None:
        for number, (task, _) in enumerate(run_tasks(tasks, self.workers), 1):
            logger.info("%d of %d done: %s", number, len(tasks), task.name)


@contextlib.contextmanager
def work_folder(out_dir: Path, chosen: str | Path | None, key: str) -> Iterator[Path]:
    """The user's folder, which is kept; or a hidden one, which goes once the work has succeeded."""
    if chosen is not None:
        yield Path(chosen).absolute()
        return
    hidden = out_dir / f".work-{key}"
    yield hidden
    shutil.rmtree(hidden, ignore_errors=True)
