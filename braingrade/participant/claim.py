"""Make a scan's outputs this job's own, among other jobs."""

import contextlib
import fcntl
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from braingrade.derivatives.draft import Draft
from braingrade.derivatives.names import ScanFiles
from braingrade.runtime.files import hash_of

ABANDONED_SECONDS = 24 * 3600
# A workflow claims a scan for all its stages, and each stage claims it too, in case it runs alone.
_held: ContextVar[Path | None] = ContextVar("held", default=None)


@contextlib.contextmanager
def claimed(files: ScanFiles) -> Iterator[bool]:
    """Wait for any other job on this scan. Yields False if locks do not work there."""
    files.folder.mkdir(parents=True, exist_ok=True)
    # A file, since NFS keeps the lock of a folder to one machine.
    path = files.folder / f".{files.stem}.lock"
    if _held.get() == path:
        yield True
        return
    while True:
        with _open_lock(path) as stream:
            locked = _lock(stream)
            if locked and not _still_named(stream, path):
                continue  # the job before us has removed it
            token = _held.set(path)
            try:
                yield locked
            finally:
                _held.reset(token)
                path.unlink(missing_ok=True)
            return


@contextlib.contextmanager
def claimed_for_run(files: ScanFiles) -> Iterator[bool]:
    """For all stages of a run. One that does not reach its end leaves no draft."""
    with claimed(files) as alone:
        try:
            yield alone
        finally:
            Draft(files).abandon()


@contextlib.contextmanager
def claimed_work_folder(files: ScanFiles, work_dir: Path | None) -> Iterator[Path]:
    """A folder that goes once the scan is done, as do those that killed jobs left for it."""
    parent = work_dir or files.folder
    prefix = f".work-{hash_of(files.root.resolve(), files.stem)}-"
    with claimed_for_run(files) as alone:
        for left in parent.glob(f"{prefix}*"):
            with contextlib.suppress(FileNotFoundError):
                if alone or time.time() - left.stat().st_mtime > ABANDONED_SECONDS:
                    shutil.rmtree(left, ignore_errors=True)
        # Not tempfile's, whose mode would keep a colleague from removing it after a kill.
        folder = parent / f"{prefix}{uuid.uuid4().hex[:8]}"
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def finish_interrupted(files: ScanFiles) -> None:
    """Complete a change that was killed while its files were being moved in."""
    if (draft := Draft(files)).accepted.exists():
        with claimed(files):
            draft.finish()


def _open_lock(path: Path) -> BinaryIO:
    try:
        return path.open("ab")
    except PermissionError:
        if not path.exists():
            raise
        return path.open("rb")  # a colleague's, which can be locked all the same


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
