"""Other jobs, kills, full disks and locked-down accounts."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time
from argparse import Namespace

import psutil
import pytest

import braingrade
from bids_app import resources
from braingrade.runtime.tasks import available_cores
from tests.helpers import BOTH_MODELS, ROOT, anat, command, contents, dataset, executable, started

ONE = ("participant", "--participant-label", "left")


def own(root):
    return {name: value for name, value in contents(root).items() if name.startswith("sub-left")}


@pytest.mark.slow
def test_two_jobs_on_one_scan_leave_what_one_job_with_both_models_does(bids, out, tmp_path):
    shared = bids, tmp_path / "out", *ONE, "-w", tmp_path / "work", "--nprocs", 1
    jobs = [started(*shared, "--model", model) for model in BOTH_MODELS[1:]]
    assert [job.wait() for job in jobs] == [0, 0]
    assert own(tmp_path / "out") == own(out)
    assert list((tmp_path / "work").iterdir()) == []


@pytest.mark.slow
def test_another_datasets_scan_of_the_same_name_replaces_nothing(bids, copy, tmp_path):
    other = dataset(tmp_path / "other")
    (other / "dataset_description.json").write_text('{"Name": "Another", "BIDSVersion": "1.10.0"}')
    anat(other, "left").parent.mkdir(parents=True)
    shutil.copy(anat(bids, "healthy"), anat(other, "left"))
    before, result = own(copy), command("braingrade", other, copy, "participant")
    assert (result.returncode, "from the dataset 'Simulated'" in result.stderr) == (65, True)
    assert own(copy) == before
    links = json.loads((copy / "dataset_description.json").read_text())["DatasetLinks"]
    assert links == {"Simulated": bids.as_uri(), "Another": other.as_uri()}


@pytest.mark.slow
def test_after_a_full_disk_and_a_kill_a_rerun_does_only_the_rest(bids, out, tmp_path):
    def little_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    line = bids, tmp_path, *ONE, *BOTH_MODELS
    assert started(*line, preexec_fn=little_room).wait() == 70
    assert not [name for name in contents(tmp_path) if "preproc" in name or "qc" in name]
    job, preproc = started(*line), "sub-left/anat/*desc-preproc_T1w.json"
    while not list(tmp_path.glob(preproc)):
        assert job.poll() is None
        time.sleep(0.02)
    job.kill()
    written = next(tmp_path.glob(preproc)).stat().st_mtime_ns
    assert started(*line).wait() == 0
    assert own(tmp_path) == own(out)
    assert next(tmp_path.glob(preproc)).stat().st_mtime_ns == written


@pytest.mark.slow
def test_a_killed_worker_ends_the_command(bids, tmp_path):
    job = started(
        bids, tmp_path, "participant", "--nprocs", 2, "--mem-gb", 8, stderr=subprocess.PIPE
    )
    while not list(tmp_path.glob("sub-*/anat/.work*")):
        assert job.poll() is None
        time.sleep(0.02)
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
    for level in ((*ONE, *BOTH_MODELS), ("group",)):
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
        args = Namespace(nprocs=16, omp_nthreads=None, mem_gb=None, device="cpu")
        return resources.plan_workers(args, 100).count

    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "job/memory.max").write_text(f"{10 * 2**30}\n")
    (tmp_path / "job/step/memory.max").write_text("max\n")
    (tmp_path / "own").write_text("0::/job/step\n")
    monkeypatch.setattr(resources, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(resources, "CGROUP_LIMITS", {tmp_path: "memory.max"})
    monkeypatch.setattr(psutil, "virtual_memory", lambda: Namespace(total=2**40))
    assert workers() == 3
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "7000")
    assert workers() == 2


@pytest.mark.slow
def test_a_changed_version_redoes_the_scan(bids, copy, monkeypatch):
    scan = braingrade.Scan(anat(bids, "left"), 70, "F")
    assert not braingrade.process_scan(scan, copy).computed
    monkeypatch.setattr("braingrade.participant.stages.preprocess.__version__", "99")
    rows = braingrade.process_scan(scan, copy).predictions
    assert [row["model"] for row in rows] == ["oasis1grading"]  # the other model's is outdated
