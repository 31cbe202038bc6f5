"""Share the allowed cores and memory among workers."""

import os
from argparse import Namespace
from pathlib import Path

import psutil

from braingrade.tasks import Workers, available_cores, usable_gpus

WORKER_GB = 3.0
GPU_WORKER_GB, MAX_WORKERS_PER_GPU = 4, 8  # some read and write while others compute
CGROUP_MEMORY = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def plan_workers(args: Namespace, tasks: int) -> Workers:
    """As many workers as fit, since a scan on each core beats all cores on one scan."""
    cores = args.nprocs or available_cores()
    by_memory = int((args.mem_gb or _memory_gb()) // WORKER_GB)
    count = max(min(tasks, cores // (args.omp_nthreads or 1), by_memory), 1)
    if gpus := usable_gpus(args.device):
        count = min(count, _workers_per_gpu(args.device, gpus) * gpus)
    return Workers(count, min(args.omp_nthreads or cores // count, cores), gpus)


def _workers_per_gpu(device: str, gpus: int) -> int:
    import torch

    cards: list[str | int] = [device] if ":" in device else [*range(gpus)]
    smallest = min(torch.cuda.get_device_properties(card).total_memory for card in cards)
    return int(min(max(smallest / 2**30 // GPU_WORKER_GB, 1), MAX_WORKERS_PER_GPU))


def _memory_gb() -> float:
    limits = [Path(name).read_text().strip() for name in CGROUP_MEMORY if Path(name).exists()]
    granted = [int(mb) * 2**20 for mb in [os.environ.get("SLURM_MEM_PER_NODE")] if mb and int(mb)]
    sizes = [psutil.virtual_memory().total, *map(int, filter(str.isdigit, limits)), *granted]
    return float(min(sizes)) / 2**30
