"""Affines as ITK and ANTs store them. The only place that knows about LPS."""

import io
from pathlib import Path

import numpy as np
import scipy.io

from braingrade.imaging.geometry import Affine

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])  # and back


def to_lps(affine: Affine) -> Affine:
    """The voxel-to-world affine of an image, for a world in LPS."""
    return RAS_TO_LPS @ affine


def itk_affine_bytes(to_moving: Affine) -> bytes:
    """A .mat file of the RAS map from fixed to moving points, which resamples the moving image."""
    lps = RAS_TO_LPS @ to_moving @ RAS_TO_LPS
    parameters = np.concatenate([lps[:3, :3].ravel(), lps[:3, 3]])
    content = {"AffineTransform_double_3_3": parameters[:, None], "fixed": np.zeros((3, 1))}
    stream = io.BytesIO()
    scipy.io.savemat(stream, content, format="4")
    return stream.getvalue()


def read_itk_affine(path: Path) -> Affine:
    """The RAS map from fixed to moving points."""
    content = scipy.io.loadmat(path)
    centre = content.pop("fixed").ravel()
    parameters = next(iter(content.values())).ravel()
    lps = np.eye(4)
    lps[:3, :3] = parameters[:9].reshape(3, 3)
    lps[:3, 3] = parameters[9:] + centre - lps[:3, :3] @ centre
    return RAS_TO_LPS @ lps @ RAS_TO_LPS
