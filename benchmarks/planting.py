"""IXI's real heads, half of them with simulated atrophy of the left hippocampus."""

from pathlib import Path

import nibabel as nib
import numpy as np
import torch

from benchmarks.common import anat, new_dataset, people
from braingrade.imaging.filters import gaussian
from braingrade.imaging.geometry import grid_points
from braingrade.imaging.reading import read_image
from braingrade.imaging.resampling import sample
from recipes.segmenter.sources import reference_labels

PLANTED, SHRINK_MM = 48, 1.0


def planted_dataset(data: Path, work: Path) -> Path:
    cohort, rng = people(data / "ixi").sort_values("age"), np.random.default_rng(0)
    cohort["diagnosis"] = np.resize(["CN", "AD", "AD", "CN"], len(cohort))
    root = new_dataset(work / "planted", cohort)
    if not anat(root, cohort.index[-1]).exists():
        for person, diagnosis in cohort["diagnosis"].items():
            image = _plant(data, person, SHRINK_MM * (diagnosis == "AD"), rng)
            image.to_filename(anat(root, person))
    return root


def _plant(data: Path, person: str, shrink_mm: float, rng: np.random.Generator) -> nib.Nifti1Image:
    """Everyone is resampled at a random offset, so that blur does not reveal the class."""
    head = read_image(anat(data / "ixi", person)).volume
    labels = reference_labels(anat(data / "ixi", person))
    inward = torch.stack(torch.gradient(gaussian((labels.data == PLANTED).float(), 1.25)), -1)
    inward = inward @ torch.from_numpy(np.linalg.inv(head.affine[:3, :3])).float()
    points = grid_points(head.grid) - shrink_mm * inward / inward.norm(dim=-1).max()
    points += torch.from_numpy(rng.uniform(-1, 1, 3)).float()
    values = sample(head.data[None], head.grid, points.reshape(-1, 3)).view(head.grid.shape)
    return nib.Nifti1Image(values.numpy(), head.affine, dtype=np.int16)
