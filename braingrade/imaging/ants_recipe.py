"""The paper's denoising, bias correction and registration, done by ANTsPy."""

import os
import tempfile
from pathlib import Path

import numpy as np
import torch

from braingrade.imaging.filters import dilate
from braingrade.imaging.geometry import WORKING_GRID, Affine, Volume
from braingrade.imaging.itk import itk_affine_bytes, read_itk_affine, to_lps
from braingrade.imaging.template import template

# ANTs is reproducible only when seeded and on one thread. Both must be set before the import.
os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = "1"
os.environ["ANTS_RANDOM_SEED"] = "1"

import ants


def correct_and_register(head: Volume, mask: torch.Tensor, start: Affine) -> tuple[Volume, Affine]:
    """The denoised, N4-corrected head, and the map from template to scan coordinates."""
    # ANTs rejects sheared affines, so it is given coordinates aligned with the voxel axes.
    upright = np.diag([*head.grid.spacing, 1.0])
    to_world = head.affine @ np.linalg.inv(upright)
    image, brain = _to_ants(head.data, upright), _to_ants(mask, upright)
    near = dilate(mask, 5)
    denoised = ants.denoise_image(image, mask=_to_ants(near, upright)).numpy()
    image = image.new_image_like(np.where(near.cpu().numpy(), denoised, image.numpy()))
    image = ants.n4_bias_field_correction(image, mask=brain * (image > 0))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "start.mat").write_bytes(itk_affine_bytes(np.linalg.inv(to_world) @ start))
        result = ants.registration(
            _to_ants(template(), WORKING_GRID.affine),
            image * brain,
            type_of_transform="Affine",
            initial_transform=str(Path(folder, "start.mat")),
            outprefix=str(Path(folder, "fit")),
        )
        to_native = to_world @ read_itk_affine(Path(result["fwdtransforms"][0]))
    return head.with_data(torch.from_numpy(image.numpy()).to(head.data).clamp(min=0)), to_native


def _to_ants(data: torch.Tensor, affine: Affine) -> ants.ANTsImage:
    lps = to_lps(affine)
    spacing = np.linalg.norm(lps[:3, :3], axis=0)
    return ants.from_numpy(
        data.float().cpu().numpy(), list(lps[:3, 3]), list(spacing), lps[:3, :3] / spacing
    )
