"""Time the group level on 2,000 scans: a few real heads' results, again and again under new names.

Each copy gets simulated noise in its tables, since equal numbers would be quicker to write.
"""

import json
import os
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import BRAINGRADE, anat, new_dataset, timed
from benchmarks.group_heads import oldest_heads
from recipes.arguments import arguments

# The visits of each person, the classes, and further options.
STUDIES = {
    "plain": (1, ["CN", "AD"], []),
    "followed": (3, ["CN", "MCI", "AD"], ["--harmonize"]),
}
NOISE, DECIMALS = 0.01, {"volume_mm3": 1, "volume_pct_icc": 5, "grade": 4}


def write_study(
    data: Path, work: Path, scratch: Path, scans: int, visits: int, classes: list[str]
) -> tuple[Path, Path]:
    """Five sites, and visits a year apart."""
    (heads, results), rng = oldest_heads(data, work), np.random.default_rng(0)
    sources = np.resize(heads.index, -(-scans // visits))
    table = heads.loc[sources].set_axis([f"sub-{n}" for n in range(len(sources))])
    table["diagnosis"] = rng.choice(classes, len(table))
    table["site"] = rng.choice([*"abcde"], len(table))
    root, out = new_dataset(scratch / "in", table), scratch / "out"
    for number in range(scans):
        person, year = divmod(number, visits)
        source, stem = sources[person], f"sub-{person}_ses-M{12 * year:03d}"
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
    if path.suffix == ".tsv":
        columns = {name: _varied(name, cells, year, rng) for name, *cells in _columns(path)}
        rows = [columns, *zip(*columns.values(), strict=True)]
        copy.write_text("".join("\t".join(row) + "\n" for row in rows))
    elif path.name.endswith("_morph.json"):
        record = json.loads(path.read_text())
        copy.write_text(json.dumps(record | {"Age": record["Age"] + year}))
    elif not path.name.endswith("_qc.json"):
        copy.hardlink_to(path)


@cache
def _columns(path: Path) -> list[tuple[str, ...]]:
    return list(zip(*(line.split("\t") for line in path.read_text().splitlines()), strict=True))


def _varied(name: str, cells: list[str], year: int, rng: np.random.Generator) -> list[str]:
    if name == "age":
        return [f"{float(cell) + year:g}" for cell in cells]
    if name not in DECIMALS:
        return cells
    factors = rng.normal(1, NOISE, len(cells)).tolist()
    return [
        cell if cell == "n/a" else f"{float(cell) * factor:.{DECIMALS[name]}f}"
        for cell, factor in zip(cells, factors, strict=True)
    ]


def cost(*line: object) -> dict[str, float]:
    before = os.times()
    seconds, gb = timed(BRAINGRADE, *line)
    after = os.times()
    cpu = sum(after[n] - before[n] for n in (2, 3))  # user and system time of finished children
    return {"wall_s": seconds, "cpu_s": cpu, "peak_gb": gb}


if __name__ == "__main__":
    args = arguments(
        __doc__,
        scans={"type": int, "default": 2000},
        studies={"choices": STUDIES, "nargs": "+", "default": list(STUDIES)},
    )
    found = {}
    for name in args.studies:
        visits, classes, options = STUDIES[name]
        with tempfile.TemporaryDirectory(dir=args.work) as scratch:
            folders = write_study(args.data, args.work, Path(scratch), args.scans, visits, classes)
            found[name] = cost(*folders, "group", "--classes", *classes, *options)
    print(pd.DataFrame(found).T.round(2).to_string())
