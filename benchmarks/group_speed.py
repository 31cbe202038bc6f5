"""Time the group level on 2,000 scans: IXI's results, again and again under new names.

In the study with visits, each head is there three times, with simulated noise in its volumes.
"""

import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import BRAINGRADE, anat, new_dataset, participant, people, timed
from benchmarks.scaling import repeated
from recipes.arguments import arguments

YEARS = (0, 1, 2)
NOISE = 0.01


def with_visits(data: Path, scratch: Path, count: int, results: Path) -> tuple[Path, Path]:
    rng, sources = np.random.default_rng(0), np.resize(people(data / "ixi").index, count // 3 + 1)
    table = people(data / "ixi").loc[sources].set_axis([f"sub-{n}" for n in range(len(sources))])
    table["diagnosis"] = rng.choice(["CN", "MCI", "AD"], len(table))
    table["site"] = rng.choice([*"abcde"], len(table))
    root, out = new_dataset(scratch / "visits", table), scratch / "visits-out"
    visits = [(*pair, year) for pair in zip(table.index, sources, strict=True) for year in YEARS]
    for person, source, year in visits[:count]:
        stem = f"{person}_ses-M{12 * year:03d}"
        folder = Path(*stem.split("_"), "anat")
        for top in (root, out):
            (top / folder).mkdir(parents=True)
        (root / folder / f"{stem}_T1w.nii.gz").symlink_to(anat(data / "ixi", source))
        for path in anat(results, source).parent.iterdir():
            _copy(path, out / folder / path.name.replace(source, stem), year, rng)
        verdict = json.loads(anat(results, source, "qc.json").read_text())
        verdict["Source"] = f"{folder}/{stem}_T1w.nii.gz"
        (out / folder / f"{stem}_qc.json").write_text(json.dumps(verdict))
    (out / "dataset_description.json").hardlink_to(results / "dataset_description.json")
    return root, out


def _copy(path: Path, copy: Path, year: int, rng: np.random.Generator) -> None:
    if path.name.endswith(("_morph.tsv", "_composites.tsv", "_predictions.tsv")):
        table = pd.read_csv(path, sep="\t", dtype={"in_training": str})
        if "age" in table:
            table["age"] = (table["age"] + year).round(2)
        else:
            table["volume_mm3"] = (table["volume_mm3"] * rng.normal(1, NOISE, len(table))).round(1)
        table.to_csv(copy, sep="\t", index=False, na_rep="n/a")
    elif not path.name.endswith("_qc.json"):
        copy.hardlink_to(path)


def cost(*line: object) -> dict[str, float]:
    before = os.times()
    seconds, gb = timed(BRAINGRADE, *line)
    after = os.times()
    user, system = (after[n] - before[n] for n in (2, 3))  # those of finished children
    return {"wall_s": seconds, "cpu_s": user + system, "of_it_system_s": system, "peak_gb": gb}


if __name__ == "__main__":
    args = arguments(
        __doc__,
        scans={"type": int, "default": 2000},
        nprocs={"type": int, "default": len(os.sched_getaffinity(0))},
        results={"type": Path, "help": "IXI's derivatives; by default, the default models are run"},
    )
    if not args.results:
        participant(args.data / "ixi", args.work / "ixi")
    studies = {
        "one visit, two classes": (repeated, ()),
        "three visits, three classes, --harmonize": (
            with_visits,
            ("--classes", "CN", "MCI", "AD", "--harmonize"),
        ),
    }
    found = {}
    for name, (build, options) in studies.items():
        with tempfile.TemporaryDirectory(dir=args.work) as scratch:
            folders = build(args.data, Path(scratch), args.scans, args.results or args.work / "ixi")
            found[name] = cost(*folders, "group", "--nprocs", args.nprocs, *options)
    print(pd.DataFrame(found).T.round(2).to_string())
