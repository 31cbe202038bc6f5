"""Changes to a real scan that should leave its results as they are."""

from pathlib import Path
from unittest.mock import patch

import nibabel as nib
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from braingrade.imaging.filters import gaussian
from braingrade.imaging.geometry import Volume, grid_points
from braingrade.imaging.linknet import read_linknet
from braingrade.imaging.reading import read_image
from braingrade.imaging.resampling import resample, shrink


def moved(
    path: Path, degrees: float, room: int = 8, voxel_mm: float | None = None
) -> nib.Nifti1Image:
    """The head turned about an oblique axis, with room made so that nothing leaves the image."""
    head = read_image(path).volume
    centre = head.grid.resize((1, 1, 1)).affine[:3, 3]
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_rotvec(
        np.array([2, 1, 1]) * degrees / 6**0.5, degrees=True
    ).as_matrix()
    turn[:3, 3] = centre - turn[:3, :3] @ centre
    wider = head.grid.crop(tuple(slice(-room, size + room) for size in head.grid.shape))
    if voxel_mm:
        wider = wider.resize([round(mm / voxel_mm) for mm in wider.spacing * wider.shape])
    return _image(Volume(resample(head, wider, turn), wider.affine))


def biased(path: Path) -> nib.Nifti1Image:
    """A smooth field that runs from -20% to +20% across the brain."""
    head = read_image(path).volume
    points = (
        grid_points(head.grid) - torch.from_numpy(head.grid.resize((1, 1, 1)).affine[:3, 3]).float()
    )
    return _image(
        head.with_data(head.data * (1 + 0.2 * (points @ torch.tensor([0.015, 0.012, 0.01])).sin()))
    )


def noisy(path: Path, labels: NDArray[np.generic]) -> nib.Nifti1Image:
    """Rician noise of 3% of white matter's intensity."""
    image = nib.load(path)
    values = image.get_fdata(dtype=np.float32)
    sigma = 0.03 * np.median(values[np.isin(labels, (44, 45))])
    real, imaginary = sigma * np.random.default_rng(0).standard_normal(
        (2, *values.shape), np.float32
    )
    return nib.Nifti1Image(np.hypot(values + real, imaginary), image.affine, dtype=np.int16)


def blurred(path: Path, sigma_mm: float = 1.0) -> nib.Nifti1Image:
    head = read_image(path).volume
    return _image(head.with_data(gaussian(head.data, list(sigma_mm / head.grid.spacing))))


def with_gamma(path: Path, gamma: float) -> nib.Nifti1Image:
    head = read_image(path).volume
    return _image(head.with_data(head.data.clamp(min=0) ** gamma))


def with_offset(path: Path) -> nib.Nifti1Image:
    """Zero is no longer the floor."""
    head = read_image(path).volume
    return _image(head.with_data(head.data + 0.5 * head.data[head.data > head.data.mean()].mean()))


def coarsened(path: Path, voxel_mm: float = 2.0) -> nib.Nifti1Image:
    """Each new voxel is about the mean of what it covers."""
    head = read_image(path).volume
    grid = head.grid.resize([round(mm / voxel_mm) for mm in head.grid.spacing * head.grid.shape])
    fine = grid.resize([2 * size for size in grid.shape])
    return _image(shrink(Volume(resample(head, fine), fine.affine), voxel_mm))


def stripped(path: Path) -> nib.Nifti1Image:
    """Stripped by deepbet's fine network, which braingrade does not use."""
    from deepbet import bet

    with patch.object(bet, "load_model", lambda weights, no_gpu: read_linknet(weights)):
        return bet.BrainExtraction(no_gpu=True).run(str(path))[0]


def _image(volume: Volume) -> nib.Nifti1Image:
    scale = 30_000 / float(volume.data.max())
    return nib.Nifti1Image((volume.data * scale).round().short().numpy(), volume.affine)
