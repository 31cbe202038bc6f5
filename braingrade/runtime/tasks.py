"""Run tasks that depend on one another, here or in worker processes."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from dataclasses import dataclass
from graphlib import TopologicalSorter
from multiprocessing.queues import SimpleQueue
from typing import Any

from braingrade.runtime.gpu_check import gpu_is_offered
from braingrade.runtime.process import exit_quickly, keep_freed_memory, limit_kept_memory


@dataclass(frozen=True)
class Task:
    name: str
    call: Callable[[], Any]  # must be picklable, and safe to repeat
    after: tuple[str, ...] = ()
    cost: float = 1.0  # roughly in seconds; only for the progress bar


@dataclass(frozen=True)
class Workers:
    count: int = 1  # with one, tasks run in this process
    threads: int | None = None  # for each worker; by default torch decides
    gpus: int = 0  # the number of GPUs over which workers are spread when the device is "cuda"
    isolated: bool = False  # even one is a process of its own, which can be stopped at any time
    warm_up: Callable[[], object] = tuple  # called in each, before its first task

    @classmethod
    def sharing_cores(cls, count: int, device: str) -> "Workers":
        threads = max(available_cores() // count, 1) if count > 1 else None
        return cls(count, threads, usable_gpus(device))


def usable_gpus(device: str) -> int:
    # The driver's file is checked first, which spares most runs the import of torch.
    if device == "cpu" or not gpu_is_offered():
        return 0
    import torch

    from braingrade.runtime.devices import CPU, choose_device

    if choose_device(device) == CPU:
        return 0
    return 1 if ":" in device else torch.cuda.device_count()


def available_cores() -> int:
    """The cores that affinity, cgroup quotas and SLURM allow this process."""
    from joblib import cpu_count

    # Not every cluster confines a job to the cores that it was given.
    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(int(cpu_count()), int(granted or cpu_count()))


def run_tasks(tasks: Sequence[Task], workers: Workers) -> Iterator[tuple[Task, Any]]:
    """Yield each task with its result. A worker that dies raises ``BrokenProcessPool`` at once."""
    by_name = {task.name: task for task in tasks}
    order = TopologicalSorter({task.name: task.after for task in tasks})
    if workers.count == 1 and not workers.isolated:
        workers.warm_up()
        set_threads(workers.threads)
        for name in order.static_order():
            yield by_name[name], _run(by_name[name].call)
        return
    order.prepare()
    pool = _start_pool(workers)
    running: dict[Future[Any], Task] = {}
    try:
        while order.is_active():
            running |= {
                pool.submit(_run, by_name[name].call): by_name[name] for name in order.get_ready()
            }
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task = running.pop(future)
                yield task, future.result()
                order.done(task.name)
    finally:
        if running:  # running tasks can be repeated, and waiting for them could take hours
            for process in list(pool._processes.values()):
                process.kill()
        pool.shutdown(cancel_futures=True)


def _run(call: Callable[[], Any]) -> Any:
    limit_kept_memory()
    return call()


def _start_pool(workers: Workers) -> ProcessPoolExecutor:
    context = multiprocessing.get_context("spawn")  # a forked process cannot use CUDA
    numbers = context.SimpleQueue()
    for number in range(workers.count):
        numbers.put(number)
    pool = ProcessPoolExecutor(workers.count, context, _start_worker, (numbers, workers))
    # The pool starts a worker on each submission, but notices its death only after the next one.
    for _ in range(workers.count + 1):
        pool.submit(int)
    return pool


def _start_worker(numbers: "SimpleQueue[int]", workers: Workers) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops its workers
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    exit_quickly()
    keep_freed_memory()
    workers.warm_up()
    set_threads(workers.threads)
    if workers.gpus > 1:
        import torch

        torch.cuda.set_device(numbers.get() % workers.gpus)


def set_threads(threads: int | None) -> None:
    if threads is not None:
        import torch
        from threadpoolctl import threadpool_limits

        threadpool_limits(threads)
        torch.set_num_threads(threads)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
