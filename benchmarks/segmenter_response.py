"""Do volumes follow simulated atrophy, and stay as they are when only the image changes?"""

from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import fft, ndimage

from benchmarks import perturbations
from benchmarks.common import anat, new_dataset, output_of, participant, people, voxels
from benchmarks.segmenter_accuracy import structure_volumes
from braingrade.segmentation.labels import HIPPOCAMPI
from recipes.arguments import folders
from recipes.segmenter.sources import manual_scans

LOSSES = (0.04, 0.10, 0.20)
MARGIN = 24  # voxels around the hippocampi, beyond which the warp has faded
CHANGES = {
    "blur": perturbations.blurred,
    "gamma07": lambda path: perturbations.with_gamma(path, 0.7),
    "gamma14": lambda path: perturbations.with_gamma(path, 1.4),
    "offset": perturbations.with_offset,
    "2mm": perturbations.coarsened,
}


def planted(scan: Path, manual: Path, loss: float) -> tuple[nib.Nifti1Image, float]:
    """Both hippocampi shrunk evenly, and the share that they truly lost.

    The warp solves Poisson's equation, so that all other tissue moves but keeps its volume.
    Training used no warp of this kind.
    """
    image, hippocampi = nib.load(scan), np.isin(voxels(manual), HIPPOCAMPI)
    [around] = ndimage.find_objects(hippocampi.view(np.uint8))
    box = tuple(slice(max(side.start - MARGIN, 0), side.stop + MARGIN) for side in around)
    values, mask = image.get_fdata(dtype=np.float32), hippocampi[box].astype(float)
    waves = np.meshgrid(*(np.arange(1, n + 1) * np.pi / (n + 1) for n in mask.shape), indexing="ij")
    potential = fft.idstn(fft.dstn(mask, 1) / sum(2 * np.cos(k) - 2 for k in waves), 1)
    source = np.indices(mask.shape) + loss / (1 - loss) * np.stack(np.gradient(potential))
    values[box] = ndimage.map_coordinates(values[box], source, mode="nearest") * (values[box] > 0)
    kept = ndimage.map_coordinates(mask, source, order=1).sum() / mask.sum()
    return nib.Nifti1Image(values.clip(min=0), image.affine, dtype=np.float32), 1 - kept


def share_of_loss_seen(data: Path, work: Path) -> pd.DataFrame:
    scans = {p.name.split("_")[0]: p for p in manual_scans(data, "test") if "ses-1" in p.name}
    participant(
        data / "miccai", work / "miccai", "--preprocess-only", "--participant-label", *scans
    )
    found = {}
    for loss in LOSSES:
        root = new_dataset(work / f"planted{loss}", people(data / "miccai").loc[list(scans)])
        truths = {}
        for person, scan in scans.items():
            manual = output_of(scan, data / "miccai-labels", "seg-braincolor_dseg.nii.gz")
            image, truths[person] = planted(scan, manual, loss)
            image.to_filename(anat(root, person))
        participant(root, root / "derivatives", "--preprocess-only")
        for person, scan in scans.items():
            before = structure_volumes(scan, work / "miccai")["hippocampus"]
            after = structure_volumes(anat(root, person), root / "derivatives")["hippocampus"]
            found[loss, person] = 100 * (1 - after / before) / truths[person]
    return pd.Series(found).groupby(level=0).agg(["mean", "min", "max"]).round(0)


def percent_changes(scans: Path, work: Path) -> pd.DataFrame:
    everyone, rows = people(scans), {}
    participant(scans, work / "scans", "--preprocess-only")
    for name, change in CHANGES.items():
        root = new_dataset(work / "changed" / name, everyone)
        for person in everyone.index:
            change(anat(scans, person)).to_filename(anat(root, person))
        participant(root, root / "derivatives", "--preprocess-only")
        for person in everyone.index:
            after = structure_volumes(anat(root, person), root / "derivatives")
            rows[name, person] = 100 * (
                after / structure_volumes(anat(scans, person), work / "scans") - 1
            )
    return pd.DataFrame(rows).T.round(1)


if __name__ == "__main__":
    data, work = folders(__doc__)
    changes = percent_changes(data / "scans", work)
    print(changes.to_string())
    print(changes.abs().groupby(level=0).agg(["median", "max"]).to_string())
    print("Percent of the planted loss that is measured", share_of_loss_seen(data, work), sep="\n")
