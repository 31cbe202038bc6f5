"""Simulated atrophy of the left hippocampus, in real heads."""

from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import torch
from scipy import fft, ndimage, optimize

from benchmarks.common import anat, new_dataset, people
from braingrade.imaging.filters import gaussian
from braingrade.imaging.geometry import bounding_box, grid_points
from braingrade.imaging.preprocessing import Preprocessed
from braingrade.imaging.reading import read_image
from braingrade.imaging.resampling import sample
from recipes.segmenter.sources import reference_labels

PLANTED, SHRINK_MM = 48, 1.0
MARGIN_MM = 24  # around the structure; the warp has faded by then


def shrunken(scan: Preprocessed, structure: torch.Tensor, loss: float) -> Preprocessed:
    """The structure loses this share, all within coronal sections, so that a slab stays a slab.

    The warp solves Poisson's equation: all other tissue moves, but keeps its volume.
    """
    box = bounding_box(structure, MARGIN_MM)
    mask, in_plane = structure[box].double().numpy(), (0, 2)
    x, z = (2 * np.cos(np.arange(1, n + 1) * np.pi / (n + 1)) - 2 for n in mask.shape[::2])
    spectrum = fft.dstn(mask, 1, axes=in_plane) / (x[:, None, None] + z)
    potential = fft.idstn(spectrum, 1, axes=in_plane)
    still, flow = np.indices(mask.shape), np.zeros((3, *mask.shape))
    flow[::2] = np.gradient(potential, axis=in_plane)

    def lost(gain: float) -> float:
        return 1 - ndimage.map_coordinates(mask, still + gain * flow, order=1).sum() / mask.sum()

    # A structure this thin loses a sixth less than the equation says, so the gain is searched for.
    source = still + flow * optimize.brentq(lambda gain: lost(gain) - loss, 0, 3 * loss, xtol=1e-4)
    values, seen = (
        torch.from_numpy(ndimage.map_coordinates(each[box].float().numpy(), source, order=1))
        for each in (scan.image, scan.coverage)
    )
    image = scan.image.clone()
    image[box] = (values / seen).where(scan.coverage[box] & (seen > 0.1), image[box])
    return replace(scan, image=image)


def planted_dataset(data: Path, work: Path) -> Path:
    """IXI, with the atrophy in half of its people."""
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
