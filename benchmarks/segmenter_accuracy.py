"""The segmenter against manual labels, other references, and rescans: figures for its card."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage, stats

from benchmarks.common import LABELS, VOLUMES, anat, output_of, participant, people, table, voxels
from braingrade.cohort.scan import Scan
from braingrade.derivatives.names import ScanFiles
from braingrade.derivatives.records import SegmentationRecord
from braingrade.segmentation import labels as names
from recipes.arguments import folders
from recipes.segmenter.sources import ixi_split, manual_scans

STRUCTURES = {
    "hippocampus": names.HIPPOCAMPI,
    "amygdala": names.AMYGDALAE,
    "entorhinal": names.ENTORHINAL,
    "temporal horn": names.TEMPORAL_HORNS,
    "lateral ventricle": names.LATERAL_VENTRICLES,
}


def dice_scores(ours: NDArray[np.uint8], theirs: NDArray[np.uint8]) -> dict[str, float]:
    sizes = np.bincount(ours.ravel(), minlength=256) + np.bincount(theirs.ravel(), minlength=256)
    dice = 2 * np.bincount(ours[ours == theirs], minlength=256) / np.where(sizes, sizes, np.nan)
    return {
        "132 structures": np.nanmean(dice[2:]),
        **{name: dice[list(pair)].mean() for name, pair in STRUCTURES.items()},
        "cavity": 2 * ((ours > 0) & (theirs > 0)).sum() / ((ours > 0).sum() + (theirs > 0).sum()),
    }


def summary(frame: pd.DataFrame) -> pd.DataFrame:
    """Means over people, with 95% intervals from the t distribution."""
    frame = frame.groupby(frame.index.str.split("_").str[0]).mean()
    margin = stats.t.ppf(0.975, len(frame) - 1) * frame.sem()
    return pd.DataFrame(
        {"mean": frame.mean(), "low": frame.mean() - margin, "high": frame.mean() + margin}
    ).round(3)


def against_reference(data: Path, work: Path, dataset: str, scans: list[Path]) -> pd.DataFrame:
    roots = work / dataset, data / f"{dataset}-labels"
    rows = {
        Scan(scan).stem: dice_scores(*(voxels(output_of(scan, root, LABELS)) for root in roots))
        for scan in scans
    }
    return pd.DataFrame(rows).T


def structure_volumes(scan: Path, out: Path) -> pd.Series:
    """Left plus right."""
    volumes = table(output_of(scan, out, VOLUMES), "index")["volume_mm3"]
    return pd.Series({name: volumes[list(pair)].sum() for name, pair in STRUCTURES.items()})


def rescan_differences(scans: list[Path], out: Path) -> pd.DataFrame:
    """The absolute difference of a person's two scans, in percent of their mean."""
    rows = {}
    for second in (scan for scan in scans if "ses-2" in scan.name):
        first = Path(str(second).replace("ses-2", "ses-1"))
        a, b = structure_volumes(first, out), structure_volumes(second, out)
        rows[Scan(second).participant] = 200 * (a - b).abs() / (a + b)
    found = pd.DataFrame(rows).T
    return pd.concat([found, found.agg(["mean"])]).round(2)


def broken_structures(scans: list[Path], out: Path) -> int:
    """How many hippocampi and amygdalae are not one piece."""
    labels = (voxels(output_of(scan, out, LABELS)) for scan in scans)
    wanted = names.HIPPOCAMPI + names.AMYGDALAE
    return sum(ndimage.label(each == label)[1] != 1 for each in labels for label in wanted)


def slab_correlations(data: Path, work: Path) -> pd.Series:
    """Slabs come registered, so eTIV is what takes their volumes back to native units."""
    slabs, out = people(data / "oasis1-slabs"), work / "oasis1-slabs"
    records = (SegmentationRecord.load(ScanFiles(out, out / p / "anat", p)) for p in slabs.index)
    volumes = pd.DataFrame(
        [each.template_volumes_mm3 for each in records], slabs.index, names.LABELS
    )
    covered = volumes[list(names.HIPPOCAMPI)].sum(axis=1)
    return pd.Series({
        "template units against mm3": covered.corr(slabs["hippocampus_mm3"]),
        "native units against mm3": (covered * slabs["etiv"]).corr(slabs["hippocampus_mm3"]),
    }).round(3)  # fmt: skip


def z_scores(work: Path, test: list[str]) -> pd.DataFrame:
    z = pd.DataFrame({p: table(anat(work / "ixi", p, VOLUMES), "index")["volume_z"] for p in test})
    z = z.T.dropna()
    print(f"volume_z is given for {len(z)} of {len(test)} people")
    return summary(pd.DataFrame({"z": z.mean(axis=1), "z squared": (z**2).mean(axis=1)}))


if __name__ == "__main__":
    data, work = folders(__doc__)
    manual, held_out = manual_scans(data, "test"), ixi_split(data)[1]
    whole = list(people(data / "oasis1-whole").index)
    chosen = {
        "miccai": sorted({Scan(scan).participant for scan in manual}),
        "ixi": held_out,
        "oasis1-whole": whole,
        "oasis1-slabs": people(data / "oasis1-slabs").index,
    }
    for dataset, labels in chosen.items():
        participant(
            data / dataset, work / dataset, "--preprocess-only", "--participant-label", *labels
        )
    scores = against_reference(data, work, "miccai", manual).drop(columns="cavity")
    print("Manual labels", scores.round(3).to_string(), "Mean over scans", sep="\n")
    print(scores.mean().round(3), "Over people", summary(scores), sep="\n")
    print("Rescans", rescan_differences(manual, work / "miccai"), sep="\n")
    heads = [anat(data / "ixi", person) for person in held_out]
    print("Held-out IXI", summary(against_reference(data, work, "ixi", heads)), sep="\n")
    print("Not in one piece:", broken_structures(heads, work / "ixi"))
    brains = [anat(data / "oasis1-whole", person) for person in whole]
    freesurfer = summary(against_reference(data, work, "oasis1-whole", brains))
    print("FreeSurfer", freesurfer.loc[["hippocampus", "amygdala", "lateral ventricle"]], sep="\n")
    print("Slabs' hippocampi", slab_correlations(data, work), sep="\n")
    print("Norms", z_scores(work, held_out), sep="\n")
