"""Share the allowed cores and memory among workers."""

import os
from argparse import Namespace
from pathlib import Path

import psutil

from braingrade.runtime.tasks import Workers, available_cores, usable_gpus

WORKER_GB = 3.0
GPU_WORKER_GB, MAX_WORKERS_PER_GPU = 4, 8  # some read and write while others compute
OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_LIMITS = {"/sys/fs/cgroup": "memory.max", "/sys/fs/cgroup/memory": "memory.limit_in_bytes"}


def plan_workers(args: Namespace, tasks: int, device: str = "cpu") -> Workers:
    """As many workers as fit, since a scan on each core beats all cores on one scan."""
    cores = args.nprocs or available_cores()
    by_memory = int((args.mem_gb or _memory_gb()) // WORKER_GB)
    count = max(min(tasks, cores // (args.omp_nthreads or 1), by_memory), 1)
    if gpus := usable_gpus(device):
        count = min(count, _workers_per_gpu(device, gpus) * gpus)
    return Workers(count, min(args.omp_nthreads or cores // count, cores), gpus)


def _workers_per_gpu(device: str, gpus: int) -> int:
    import torch

    cards: list[str | int] = [device] if ":" in device else [*range(gpus)]
    least_free = min(torch.cuda.mem_get_info(card)[0] for card in cards)
    return int(min(max(least_free / 2**30 // GPU_WORKER_GB, 1), MAX_WORKERS_PER_GPU))


def _memory_gb() -> float:
    shares = {"SLURM_MEM_PER_NODE": 1, "SLURM_MEM_PER_CPU": available_cores()}
    granted = [int(os.environ.get(name) or 0) * count * 2**20 for name, count in shares.items()]
    sizes = [psutil.virtual_memory().available, *_cgroup_limits(), *filter(None, granted)]
    return float(min(sizes)) / 2**30


def _cgroup_limits() -> list[int]:
    """Of this process's groups, and of all above them."""
    lines = OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []
    own = [Path(line.split(":", 2)[2].lstrip("/")) for line in lines]
    groups = {above for group in own for above in (group, *group.parents)}
    files = [root / group / name for root, name in CGROUP_LIMITS.items() for group in groups]
    limits = [path.read_text().strip() for path in files if os.access(path, os.R_OK)]
    return [int(limit) for limit in limits if limit.isdigit()]
