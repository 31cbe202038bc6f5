"""Time what follows the scans' processing, on a cohort and on one ten times larger.

The cohorts are IXI's results under new names. Keep the machine idle meanwhile.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.common import BRAINGRADE, anat, participant, people, timed
from benchmarks.scaling import repeated
from recipes.arguments import arguments

SIZES = 40, 400
SETUP = """
import braingrade as b, pathlib, sys
bids, out, model = map(pathlib.Path, sys.argv[1:])
tables = b.Phenotypes(bids)
scans = tables.describe_all([b.Scan(p) for p in sorted(bids.glob("sub-*/anat/*.nii.gz"))])
cohort = lambda: b.label_scans(scans, tables, b.Labelling())[0]
"""
# Each feature's arguments after the two folders, and the same in Python if it is offered there.
FEATURES = {
    "nothing to do": ("participant", "for scan in scans: b.process_scan(scan, out)"),
    "pages again": ("participant --reports-only", None),
    "group": ("group", "b.summarise_group(tables, out)"),
    "group, harmonized and voxel-wise": (
        "group --harmonize --voxelwise",
        "b.summarise_group(tables, out, b.GroupOptions(harmonize=True, voxelwise=True))",
    ),
    "shifted norms": ("train --method norms --shift-norms --model-out {model}", None),
    "train volumes": (
        "train --method volumes --folds 0 --model-out {model}",
        "b.train(cohort(), out, model, b.load_config(method='volumes', folds=0))",
    ),
    "test lifespan": ("train --test-model lifespan", "b.evaluate_model('lifespan', cohort(), out)"),
}


def plain_folder(bids: Path, folder: Path) -> tuple[Path, Path]:
    """The same images without BIDS, and a workbook of their ages."""
    folder.mkdir()
    table = people(bids)[["age", "sex"]]
    names = [f"{person.removeprefix('sub-')}.nii.gz" for person in table.index]
    for person, name in zip(table.index, names, strict=True):
        (folder / name).symlink_to(anat(bids, person))
    table.set_axis(names).to_excel(folder.with_suffix(".xlsx"), index_label="file")
    return folder, folder.with_suffix(".xlsx")


def seconds(data: Path, work: Path, scratch: Path, count: int) -> dict[tuple[str, str], float]:
    bids, out = repeated(data, scratch, count, work / "ixi")
    participant(bids, out)  # its pages
    found = {}
    for number, (name, (options, code)) in enumerate(FEATURES.items()):
        given = [each.format(model=scratch / f"command{number}") for each in options.split()]
        found[name, "command"] = timed(BRAINGRADE, bids, out, *given, quiet=True)[0]
        if code:
            line = sys.executable, "-c", SETUP + code, bids, out, scratch / f"python{number}"
            found[name, "Python"] = timed(*line)[0]
    folder, ages = plain_folder(bids, scratch / "plain")
    line = BRAINGRADE, folder, scratch / "unused", "participant", "--labels", ages, "--dry-run"
    return found | {("plain images, dry run", "command"): timed(*line, quiet=True)[0]}


if __name__ == "__main__":
    args = arguments(__doc__, sizes={"type": int, "nargs": "+", "default": SIZES})
    participant(args.data / "ixi", args.work / "ixi")
    columns = {}
    for size in args.sizes:
        with tempfile.TemporaryDirectory(dir=args.work) as scratch:
            columns[size] = pd.Series(seconds(args.data, args.work, Path(scratch), size))
    print(pd.DataFrame(columns).round(1).to_string())
