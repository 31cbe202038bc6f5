"""Make a scan's outputs this job's own, among other jobs and other datasets."""

import contextlib
import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from braingrade.derivatives.dataset import dataset_name
from braingrade.derivatives.records import PreprocessingRecord
from braingrade.participant.job import Job
from braingrade.runtime.errors import SettingsError
from braingrade.runtime.files import file_sha256, hash_of

ABANDONED_SECONDS = 24 * 3600
# A workflow claims a scan for all its stages, and each stage claims it too, in case it runs alone.
_held: ContextVar[Path | None] = ContextVar("held", default=None)


@contextlib.contextmanager
def claimed(job: Job) -> Iterator[bool]:
    """Wait for any other job on this scan. Yields False if locks do not work there."""
    job.files.folder.mkdir(parents=True, exist_ok=True)
    # A file, since NFS keeps the lock of a folder to one machine.
    path = job.files.folder / f".{job.scan.stem}.lock"
    if _held.get() == path:
        yield True
        return
    while True:
        with path.open("ab") as stream:
            locked = _lock(stream)
            if locked and not _still_named(stream, path):
                continue  # the job before us has removed it
            token = _held.set(path)
            try:
                _check_dataset(job)
                yield locked
            finally:
                _held.reset(token)
                path.unlink(missing_ok=True)
            return


@contextlib.contextmanager
def claimed_work_folder(job: Job, work_dir: Path | None) -> Iterator[Path]:
    """A folder that goes once the scan is done, as do those that killed jobs left for it."""
    parent = work_dir or job.files.folder
    prefix = f".work-{hash_of(job.out_dir.resolve(), job.scan.stem)}-"
    with claimed(job) as alone:
        parent.mkdir(parents=True, exist_ok=True)
        for left in parent.glob(f"{prefix}*"):
            with contextlib.suppress(FileNotFoundError):
                if alone or time.time() - left.stat().st_mtime > ABANDONED_SECONDS:
                    shutil.rmtree(left)
        with tempfile.TemporaryDirectory(prefix=prefix, dir=parent) as folder:
            yield Path(folder)


def _still_named(stream: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(stream.fileno()), path.stat())
    except OSError:  # gone, which NFS calls stale
        return False


def _lock(stream: BinaryIO) -> bool:
    try:
        fcntl.flock(stream, fcntl.LOCK_EX)
    except OSError:  # some cluster file systems have no locks
        return False
    return True


def _check_dataset(job: Job) -> None:
    """A dataset is known by its Name, since containers give one dataset many paths."""
    stored, own = PreprocessingRecord.find(job.files), dataset_name(job.scan.dataset)
    if not (stored and stored.source_dataset and own) or own == stored.source_dataset:
        return
    theirs = stored.source_dataset
    if not job.scan.path.exists() or file_sha256(job.scan.path) != stored.source_sha256:
        raise SettingsError(
            f"{job.out_dir} holds results of another {job.scan.stem}, from the dataset {theirs!r}. "
            f"Use another output folder, or remove {job.files.folder}."
        )
