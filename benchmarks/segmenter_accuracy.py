"""The figures on the segmenter's card."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from benchmarks.common import LABELS, VOLUMES, anat, participant, people, table, voxels
from braingrade.derivatives.names import MNI, ScanFiles
from braingrade.derivatives.preprocessed import read_preprocessed
from braingrade.imaging.geometry import HALF_GRID, Volume, every
from braingrade.imaging.resampling import resample
from braingrade.runtime.devices import CPU
from braingrade.segmentation import labels as names
from recipes.arguments import folders
from recipes.segmenter.sources import ixi_split, reference_labels


def dice_scores(ours: NDArray[np.uint8], theirs: NDArray[np.uint8]) -> dict[str, float]:
    sizes = np.bincount(ours.ravel(), minlength=256) + np.bincount(theirs.ravel(), minlength=256)
    dice = 2 * np.bincount(ours[ours == theirs], minlength=256) / np.where(sizes, sizes, np.nan)
    return {
        "132 structures": np.nanmean(dice[2:]),
        "hippocampus": dice[list(names.HIPPOCAMPI)].mean(),
        "lateral ventricles": dice[list(names.LATERAL_VENTRICLES)].mean(),
        "cavity": 2 * ((ours > 0) & (theirs > 0)).sum() / ((ours > 0).sum() + (theirs > 0).sum()),
    }


def summary(rows: list[dict[str, float]]) -> pd.DataFrame:
    """Means over people, with 95% intervals from the t distribution."""
    from scipy.stats import t

    frame = pd.DataFrame(rows)
    margin = t.ppf(0.975, len(frame) - 1) * frame.sem()
    return pd.DataFrame(
        {"mean": frame.mean(), "low": frame.mean() - margin, "high": frame.mean() + margin}
    ).round(3)


def against_reference(data: Path, work: Path, dataset: str, chosen: list[str]) -> pd.DataFrame:
    roots = work / dataset, data / f"{dataset}-labels"
    return summary(
        [dice_scores(*(voxels(anat(root, p, LABELS)) for root in roots)) for p in chosen]
    )


def _in_template(data: Path, work: Path, person: str) -> tuple[torch.Tensor, torch.Tensor, Volume]:
    """At 2 mm, the brain within the reference cavity and the labels; and the native labels."""
    scan = read_preprocessed(ScanFiles(work / "ixi" / person / "anat", person), CPU)
    native = reference_labels(anat(data / "ixi", person))
    placed = Volume(native.data, np.linalg.inv(scan.to_native) @ native.affine)
    labels = resample(placed, HALF_GRID, mode="nearest")
    return every(scan.image, 2) * (labels > 0), labels, placed


def syn_atlas(data: Path, work: Path, training: list[str], test: list[str]) -> pd.DataFrame:
    """The training people's majority-vote atlas, carried by SyN. It is given the true cavity."""
    import ants

    images, labels, _ = zip(*(_in_template(data, work, person) for person in training), strict=True)
    mean, atlas = torch.stack(images).mean(0), torch.stack(labels).mode(0).values

    def image_of(values: torch.Tensor) -> ants.ANTsImage:
        return ants.from_numpy(values.float().numpy(), spacing=(2, 2, 2))

    rows = []
    for person in test:
        brain, _, placed = _in_template(data, work, person)
        with tempfile.TemporaryDirectory() as folder:
            fit = ants.registration(image_of(brain), image_of(mean), "SyN", outprefix=f"{folder}/",
                                    reg_iterations=(40, 20, 5))  # fmt: skip
            carried = ants.apply_transforms(
                image_of(brain), image_of(atlas), fit["fwdtransforms"], "nearestNeighbor"
            )
        native = resample(
            Volume(torch.from_numpy(carried.numpy()).byte(), HALF_GRID.affine),
            placed.grid,
            mode="nearest",
        )
        rows.append(dice_scores(native.numpy(), placed.data.numpy()))
    return summary(rows)


def slab_correlations(data: Path, work: Path) -> pd.Series:
    """Slabs come registered, so eTIV is what takes their volumes back to native units."""
    slabs = people(data / "oasis1-slabs")
    sidecars = (
        anat(work / "oasis1-slabs", p, f"{MNI}_seg-braincolor_dseg.json") for p in slabs.index
    )
    volumes = pd.DataFrame(
        [json.loads(path.read_text())["TemplateVolumesMm3"] for path in sidecars],
        slabs.index,
        names.LABELS,
    )
    covered = volumes[list(names.HIPPOCAMPI)].sum(axis=1)
    return pd.Series({
        "template units against mm3": covered.corr(slabs["hippocampus_mm3"]),
        "native units against mm3": (covered * slabs["etiv"]).corr(slabs["hippocampus_mm3"]),
        "template units against mm3 / eTIV": covered.corr(slabs["hippocampus_mm3"] / slabs["etiv"]),
    }).round(3)  # fmt: skip


def z_scores(work: Path, test: list[str]) -> pd.DataFrame:
    z = pd.DataFrame(
        [table(anat(work / "ixi", p, VOLUMES), "index")["volume_z"] for p in test]
    ).dropna()
    print(f"volume_z is given for {len(z)} of {len(test)} people")
    return summary([{"z": row.mean(), "z squared": (row**2).mean()} for _, row in z.iterrows()])


if __name__ == "__main__":
    data, work = folders(__doc__)
    for dataset in ("ixi", "oasis1-whole", "oasis1-slabs"):
        participant(data / dataset, work / dataset, "--preprocess-only")
    training, test = ixi_split(data)
    whole = list(people(data / "oasis1-whole").index)
    print("Held-out IXI", against_reference(data, work, "ixi", test), sep="\n")
    print("Atlas carried by SyN", syn_atlas(data, work, training, test), sep="\n")
    print("FreeSurfer", against_reference(data, work, "oasis1-whole", whole).iloc[1:3], sep="\n")
    print("Slabs' hippocampi", slab_correlations(data, work), sep="\n")
    print("Norms", z_scores(work, test), sep="\n")
