"""Who carries out a training's work. The order of that work is the same for all of them."""

import contextlib
import logging
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from braingrade.cohort.classes import LabelledScan
from braingrade.cohort.scan import Scan
from braingrade.derivatives.dataset import start_dataset
from braingrade.derivatives.names import RATINGS
from braingrade.derivatives.ratings import rejected
from braingrade.participant.choices import as_recorded
from braingrade.participant.conflicts import refuse
from braingrade.participant.job import Job, Options
from braingrade.participant.plan import plan_scan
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

        plans = ((s.stem, plan_scan(Job(s, out_dir, options)).conflicts) for s in scans)
        refuse(out_dir, options, plans)
        start_dataset(out_dir, scans[0].dataset)
        tasks = [Task(scan.source, partial(process_scan, scan, out_dir, options)) for scan in scans]
        self.run(tasks, out_dir)

    def run(self, tasks: Sequence[Task], work: Path) -> None:
        for number, (task, _) in enumerate(run_tasks(tasks, self.workers), 1):
            logger.info("%d of %d done: %s", number, len(tasks), task.name)


def without_rejected(scans: Sequence[LabelledScan], out_dir: Path) -> list[LabelledScan]:
    gone = rejected(out_dir, [item.scan for item in scans])
    if gone:
        logger.warning("%d scans are left out, since %s rejects them.", len(gone), RATINGS)
    return [item for item in scans if item.scan.source not in gone]


def with_recorded_ages(scans: Sequence[LabelledScan], out_dir: Path) -> list[LabelledScan]:
    """With the ages and sexes that their results have kept from an earlier option."""
    return [replace(item, scan=as_recorded(item.scan, out_dir)) for item in scans]


@contextlib.contextmanager
def work_folder(out_dir: Path, chosen: str | Path | None, key: str) -> Iterator[Path]:
    """The user's folder, which is kept; or a hidden one, which goes once the work has succeeded."""
    if chosen is not None:
        yield Path(chosen).absolute()
        return
    hidden = out_dir / f".work-{key}"
    yield hidden
    shutil.rmtree(hidden, ignore_errors=True)
