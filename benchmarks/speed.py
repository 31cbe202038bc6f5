"""Time the command beside the classic ANTs recipe, in one run. Keep the machine idle meanwhile."""

import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from benchmarks.common import BRAINGRADE, anat, new_dataset, participant, people, timed
from benchmarks.perturbations import moved
from benchmarks.stability import results
from braingrade import Options, Scan, process_scan
from braingrade.participant import pipeline
from braingrade.participant.job import Job
from braingrade.participant.progress import Progress
from braingrade.runtime.tasks import available_cores, set_threads
from recipes.arguments import arguments

SINGLE = "sub-OAS10019"
HEADS = [SINGLE, "sub-conformed", "sub-sagittal", "sub-longneck"]
BATCH = 20
IN_PYTHON = "import braingrade as b, sys; b.process_scan(b.Scan(sys.argv[1]), sys.argv[2])"


def distinct_heads(scans: Path, root: Path, count: int, voxel_mm: float = 1.0) -> Path:
    """Whole heads, each turned by another angle."""
    names, sources = [f"sub-{n:03d}" for n in range(count)], (HEADS * count)[:count]
    new_dataset(root, people(scans).loc[sources].set_axis(names))
    for number, (name, source) in enumerate(zip(names, sources, strict=True)):
        head = moved(anat(scans, source), 1 + 5 * number / count, voxel_mm=voxel_mm)
        head.to_filename(anat(root, name))
    return root


def headline(scans: Path, scratch: Path) -> None:
    batch, single = distinct_heads(scans, scratch / "batch", BATCH), anat(scans, SINGLE)
    with_ants = people(batch).index[: available_cores()]
    ants = "--preproc", "ants", "--participant-label", *with_ants

    def each(count: int, seconds: float, memory: float) -> tuple[float, float]:
        return seconds / count, memory

    rows = {
        "classic recipe": timed(sys.executable, "-m", "benchmarks.classic", single, scratch),
        f"each of {BATCH}": each(BATCH, *participant(batch, scratch / "many")),
        "cold single scan": participant(scans, scratch / "one", "--participant-label", SINGLE),
        "the same, from Python": timed(sys.executable, "-c", IN_PYTHON, single, scratch / "py"),
        "each with ants": each(len(with_ants), *participant(batch, scratch / "ants", *ants)),
        "--help": timed(BRAINGRADE, "--help", quiet=True),
        "--version": timed(BRAINGRADE, "--version", quiet=True),
    }
    figures = pd.DataFrame(rows, index=["seconds", "peak_gb"]).T
    print(figures.assign(times_faster=rows["classic recipe"][0] / figures["seconds"]).round(2))
    for person in with_ants:
        print(pd.DataFrame({out: results(scratch / out, person) for out in ("many", "ants")}))


def stages(scans: Path, scratch: Path) -> None:
    """On one core, as a worker of a batch runs, once the first scan has loaded everything."""
    set_threads(1)
    seconds: dict[str, float] = defaultdict(float)

    def clocked(name: str, stage: Callable[[Job, Progress], Progress]) -> Callable[..., Progress]:
        def run(job: Job, before: Progress) -> Progress:
            start, after = time.perf_counter(), stage(job, before)
            seconds[name] += time.perf_counter() - start
            return after

        return run

    pipeline.STAGES |= {name: clocked(name, stage) for name, stage in pipeline.STAGES.items()}
    options, columns = Options(), {}
    process_scan(Scan(anat(scans, SINGLE)), scratch / "warm", options)
    for voxel_mm in (1.0, 0.5):
        root = distinct_heads(scans, scratch / f"in{voxel_mm}", len(HEADS), voxel_mm)
        seconds.clear()
        for person in people(root).index:
            process_scan(Scan(anat(root, person), 70), scratch / f"out{voxel_mm}", options)
        columns[f"{voxel_mm} mm"] = pd.Series(seconds) / len(HEADS)
        print(voxel_mm, "mm, seconds and GB:", participant(root, scratch / f"batch{voxel_mm}"))
    table = pd.DataFrame(columns)
    table.loc["all"] = table.sum()
    print(table.round(2))


CHECKS = {check.__name__: check for check in (headline, stages)}

if __name__ == "__main__":
    args = arguments(__doc__, checks={"choices": CHECKS, "nargs": "+", "default": list(CHECKS)})
    for check in args.checks:
        with tempfile.TemporaryDirectory(dir=args.work) as scratch:
            CHECKS[check](args.data / "scans", Path(scratch))
    print(f"on {available_cores()} cores")
