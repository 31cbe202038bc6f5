"""A real SLURM of one node on the loopback address. It needs root, and Debian's slurm and munge."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from tests.helpers import command, contents, executable, require, table

pytestmark = pytest.mark.system
SUBMIT = Path(__file__).parents[2] / "hpc/submit.sh"
CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort=26817
SlurmdPort=26818
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=12000
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def output(*line):
    return subprocess.run(line, capture_output=True, text=True, check=False).stdout.strip()


def wait_until(condition, seconds):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.5)


@pytest.fixture(scope="module", autouse=True)
def slurm():
    require(os.geteuid() == 0 and shutil.which("slurmctld"), "needs root and slurmctld")
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        home, host = Path(folder), socket.gethostname().partition(".")[0]
        (home / "slurm.conf").write_text(CONFIGURATION.format(host=host, home=home))
        (home / "key").write_bytes(os.urandom(128))
        patch.setenv("SLURM_CONF", str(home / "slurm.conf"))
        files = [f"--{name}-file={home}/{name}" for name in ("key", "pid", "seed")]
        daemons = [
            subprocess.Popen(["munged", "-F", "-f", f"--socket={home}/munge.socket", *files])
        ]
        try:
            wait_until((home / "munge.socket").exists, 10)
            daemons += [subprocess.Popen([name, "-D"]) for name in ("slurmctld", "slurmd")]
            wait_until(lambda: output("sinfo", "-h", "-o", "%T") == "idle", 60)
            yield
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait()


@pytest.mark.parametrize("gpu_job", ["", "--cpus-per-task=2 --mem=8G"])
def test_the_job_array_matches_a_single_run(bids, tmp_path, monkeypatch, gpu_job):
    """One of the scans is damaged. The grading job gets no GPU here, and runs on the CPU."""
    settings = {"BRAINGRADE": str(executable("braingrade")), "PER_TASK": "1", "GPU_JOB": gpu_job}
    subprocess.run([SUBMIT, bids, tmp_path / "array"], env=os.environ | settings, check=True)
    wait_until(lambda: not output("squeue", "-h"), 300)
    for level in ("participant", "group"):
        command("braingrade", bids, tmp_path / "single", level)
    array, single = (
        {name: value for name, value in contents(tmp_path / run).items() if name[:4] != "logs"}
        for run in ("array", "single")
    )
    assert array == single
    logs = [path.read_text() for path in tmp_path.glob("array/logs/slurm/participant-*.log")]
    assert (len(logs), "oasis1grading" in "".join(logs)) == (4, not gpu_job)
    graded = [path.read_text() for path in tmp_path.glob("array/logs/slurm/grade-*.log")]
    assert ["3 done" in log for log in graded] == [True] * bool(gpu_job)
    assert table(tmp_path / "array/group/qc.tsv")["status"].tolist() == ["fail", *["pass"] * 3]


def test_a_training_through_the_plugin_gives_the_local_model(data, tmp_path, monkeypatch):
    monkeypatch.delenv("LOGNAME", raising=False)
    people = table(data / "oasis1-slabs/participants.tsv").groupby("diagnosis").head(8)
    line = [data / "oasis1-slabs", tmp_path / "out", "train", "--preset", "quick", "--folds", 0,
            "--participant-label", *people["participant_id"]]  # fmt: skip
    local = command("braingrade", *line, "--model-out", tmp_path / "local")
    assert local.returncode == 0, local.stderr
    jobs = len(output("scontrol", "-o", "show", "jobs").splitlines())
    result = command("braingrade", *line, "--model-out", tmp_path / "cluster",
                     "--plugin", "SLURM", "--plugin-args=--cpus-per-task=1 --mem=4G")  # fmt: skip
    assert result.returncode == 0, result.stderr
    assert len(output("scontrol", "-o", "show", "jobs").splitlines()) > jobs + 4
    first, second = (
        (tmp_path / n / "weights.safetensors").read_bytes() for n in ("local", "cluster")
    )
    assert first == second
