"""The width of the finest detail that an image holds."""

import numpy as np
import torch
from numpy.typing import NDArray

from braingrade.imaging.artefacts.probes import Probes
from braingrade.imaging.geometry import Volume

LAGS = (1, 2, 4)  # in voxels
MAX_VOXEL_MM = 1.6  # with larger voxels, the lags would measure anatomy and not sharpness
WIDTHS = np.geomspace(30, 1, 200)  # the FWHMs that can be told apart, in voxels


def smoothness_mm(head: Volume, brain_points: torch.Tensor) -> float | None:
    """The FWHM of the Gaussian that explains how differences grow with distance.

    White noise adds the same to the squared difference at every lag, and so cancels.
    """
    probes = Probes.at(head, brain_points, reach=LAGS[-1])
    if not probes.enough or np.median(head.grid.spacing) > MAX_VOXEL_MM:
        return None
    squares = (probes.neighbours(*LAGS) - probes.values()).double().square().mean(-1)
    expected = 1 - np.exp(-2 * np.log(2) * np.square(np.outer(LAGS, 1 / WIDTHS)))
    widths = np.interp(_early_growth(squares.cpu().numpy()), _early_growth(expected), WIDTHS)
    # The median lets one axis have thick slices, which have their own limit.
    return float(np.median(widths * head.grid.spacing))


def _early_growth(squares: NDArray[np.float64]) -> NDArray[np.float64]:
    near, middle, far = squares
    return (middle - near) / (far - middle).clip(min=1e-30)
