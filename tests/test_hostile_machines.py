"""Other jobs, kills, full disks and locked-down accounts."""

import os
import resource
import signal
import subprocess
import time
from argparse import Namespace

import psutil
import pytest

from bids_app import resources
from braingrade.runtime.tasks import available_cores
from tests.helpers import ALL_MODELS, MNI, ROOT, anat, contents, executable, started

ONE = ("participant", "--participant-label", "left")


def own(root):
    return {name: value for name, value in contents(root).items() if name.startswith("sub-left")}


@pytest.mark.slow
def test_two_jobs_on_one_scan_leave_what_one_job_with_all_models_does(bids, out, tmp_path):
    shared = bids, tmp_path / "out", *ONE, "-w", tmp_path / "work", "--nprocs", 1
    jobs = [started(*shared, "--model", *models) for models in (ALL_MODELS[1:2], ALL_MODELS[2:])]
    assert [job.wait() for job in jobs] == [0, 0]
    assert own(tmp_path / "out") == own(out)
    assert list((tmp_path / "work").iterdir()) == []


def wait_for(job, folder, pattern):
    while not list(folder.glob(pattern)):
        assert job.poll() is None
        time.sleep(0.02)


@pytest.mark.slow
def test_a_full_disk_stops_the_batch(bids, tmp_path):
    def little_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    line = bids, tmp_path, *ONE, "reordered", "--nprocs", 1
    job = started(*line, preexec_fn=little_room, stderr=subprocess.PIPE)
    assert (b"The disk is full" in job.communicate()[1], job.returncode) == (True, 70)
    assert [name for name in contents(tmp_path) if name.startswith("sub-")] == []
    assert not (tmp_path / "sub-reordered").exists()


@pytest.mark.slow
def test_what_a_kill_leaves_is_open_to_colleagues_and_goes_with_the_next_run(bids, out, tmp_path):
    job = started(*(line := (bids, tmp_path, *ONE, *ALL_MODELS)), umask=0o002)
    wait_for(job, tmp_path, "sub-left/anat/.*.draft/*desc-preproc_T1w.json")
    job.kill()
    job.wait()
    folders = [path for path in tmp_path.glob("sub-left/anat/*") if path.is_dir()]
    assert [path.stat().st_mode & 0o777 for path in folders] == [0o775, 0o775]
    assert started(*line).wait() == 0
    assert own(tmp_path) == own(out)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["fast", pytest.param("ants", marks=pytest.mark.ants)])
def test_ctrl_c_with_one_worker_ends_the_batch_and_leaves_what_was_there(bids, copy, recipe):
    anat(copy, "left", f"{MNI}_desc-coverage_mask.nii.gz").unlink()  # so that there is work
    before = {name: value for name, value in contents(copy).items() if "/." not in name}
    line = bids, copy, *ONE, "reordered", "--nprocs", 1, "--preproc", recipe
    job = started(*line, stderr=subprocess.PIPE)
    wait_for(job, copy, "sub-left/anat/.*.draft")
    job.send_signal(signal.SIGINT)
    said = job.communicate()[1]
    assert (job.returncode, b"crashed" in said, b"reordered" in said) == (130, False, False)
    assert {name: value for name, value in contents(copy).items() if "/." not in name} == before


@pytest.mark.slow
def test_a_killed_worker_ends_the_command(bids, tmp_path):
    job = started(
        bids, tmp_path, "participant", "--nprocs", 2, "--mem-gb", 8, stderr=subprocess.PIPE
    )
    wait_for(job, tmp_path, "sub-*/anat/.work*")
    next(p for p in psutil.Process(job.pid).children() if "spawn_main" in str(p.cmdline())).kill()
    assert b"A worker was killed" in job.communicate(timeout=30)[1]
    assert job.returncode == 70


@pytest.mark.slow
def test_without_a_home_or_a_user_name_only_the_output_folder_is_written(bids, out, tmp_path):
    """The account is unknown to Python, as in a container, and any use of a socket is an error."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(
        "import os, pwd, sys\n"
        "def unknown(uid): raise KeyError(uid)\n"
        "pwd.getpwuid = unknown\n"
        "network = 'socket.connect', 'socket.getaddrinfo'\n"
        "sys.addaudithook(lambda event, _: event in network and os._exit(9))\n"
    )
    elsewhere = {name: tmp_path / name for name in ("HOME", "TMPDIR", "PWD")}
    for folder in elsewhere.values():
        folder.mkdir()
    modules = os.pathsep.join([str(tmp_path / "site"), str(ROOT)])
    environment = elsewhere | {"PYTHONPATH": modules, "PYTHONDONTWRITEBYTECODE": "1"}
    before = contents(bids)
    for level in ((*ONE, *ALL_MODELS), ("group",)):
        line = [executable("braingrade"), bids, tmp_path / "my out [2]", *level]
        subprocess.run(line, env=environment, cwd=elsewhere["PWD"], check=True)
    assert own(tmp_path / "my out [2]") == own(out)
    assert [list(folder.iterdir()) for folder in elsewhere.values()] == [[], [], []]
    assert contents(bids) == before


def test_cores_follow_affinity_and_slurm(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert available_cores() == 1
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "512")
    allowed = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, [min(allowed)])
        assert available_cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_memory_follows_slurm_and_the_jobs_own_cgroup(tmp_path, monkeypatch):
    def workers():
        args = Namespace(nprocs=16, omp_nthreads=None, mem_gb=None)
        return resources.plan_workers(args, 100).count

    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "job/memory.max").write_text(f"{10 * 2**30}\n")
    (tmp_path / "job/step/memory.max").write_text("max\n")
    (tmp_path / "own").write_text("0::/job/step\n")
    monkeypatch.setattr(resources, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(resources, "CGROUP_LIMITS", {tmp_path: "memory.max"})
    monkeypatch.setattr(psutil, "virtual_memory", lambda: Namespace(available=2**40))
    assert workers() == 3
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "7000")
    assert workers() == 2
    monkeypatch.setattr(psutil, "virtual_memory", lambda: Namespace(available=4 * 2**30))
    assert workers() == 1
