import os
import signal
import time
from concurrent.futures import BrokenExecutor
from functools import partial

import pytest

from braingrade.runtime.files import write_bytes
from braingrade.runtime.tasks import Task, Workers, run_tasks


def die():
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("count", [1, 2])
def test_a_task_waits_for_those_before_it(tmp_path, count):
    path = tmp_path / "note"
    tasks = [
        Task("read", path.read_text, after=("write",)),
        Task("write", partial(path.write_text, "hello"), after=("wait",)),
        Task("wait", partial(time.sleep, 0.2)),
    ]
    assert {task.name: result for task, result in run_tasks(tasks, Workers(count))}[
        "read"
    ] == "hello"


def test_a_killed_worker_stops_the_run_without_waiting_for_the_others():
    with pytest.raises(BrokenExecutor):
        list(run_tasks([Task("long", partial(time.sleep, 3600)), Task("die", die)], Workers(2)))


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    path = tmp_path / "result"
    write_bytes(path, b"old")

    def full_disk(partial_path, content):
        with partial_path.open("wb") as stream:
            stream.write(content[:2])
        raise OSError("No space left on device")

    monkeypatch.setattr(type(path), "write_bytes", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_bytes(path, b"newer")
    assert [(each, each.read_bytes()) for each in tmp_path.iterdir()] == [(path, b"old")]
