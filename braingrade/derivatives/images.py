"""Images among the derivatives."""

import io
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import torch
from isal import igzip
from numpy.typing import NDArray

from braingrade import __version__
from braingrade.derivatives.integrity import GZIP_DAMAGE
from braingrade.derivatives.names import sidecar
from braingrade.imaging.geometry import WORKING_GRID, Affine
from braingrade.runtime.errors import DamagedOutputError
from braingrade.runtime.files import write_bytes, write_json


def write_image(
    path: Path,
    data: torch.Tensor,
    metadata: Mapping[str, Any],
    affine: Affine | None = None,
    code: str = "scanner",
    slope: float = 1.0,
) -> None:
    """Write on the working grid, or on another if its affine is given; then the sidecar.

    Readers multiply the data by ``slope``.
    """
    data = data.to(torch.uint8) if data.dtype == torch.bool else data
    image = nib.Nifti1Image(data.permute(2, 1, 0).contiguous().cpu().numpy().T, None)
    placed, code = (WORKING_GRID.affine, "mni") if affine is None else (affine, code)
    image.set_sform(placed, code)
    image.set_qform(placed, code)
    if not np.allclose(image.get_qform(), placed, atol=1e-3):  # a qform cannot hold shear
        image.header["qform_code"] = 0
    image.header.set_xyzt_units("mm")
    image.header.set_slope_inter(slope, 0)
    content = io.BytesIO()
    # ISA-L is built for speed, unlike zlib; without a date, equal images are equal files.
    with igzip.IGzipFile(fileobj=content, mode="wb", compresslevel=2, mtime=0) as stream:
        image.to_stream(stream)
    write_bytes(path, content.getvalue())
    write_json(sidecar(path), {**metadata, "BraingradeVersion": __version__})


def read_working_array(path: Path) -> NDArray[Any]:
    """An image that :func:`write_image` wrote, read-only, in its stored memory order."""
    values, slope = _stored(path)
    return values if slope == 1 else values * np.float32(slope)


def read_working_image(path: Path) -> torch.Tensor:
    values, slope = _stored(path)
    image = torch.from_numpy(values.T.copy()).permute(2, 1, 0).contiguous()
    return image if slope == 1 else image.float().mul_(slope)


@lru_cache(maxsize=3)
def _decompressed(content: bytes) -> bytes:
    """Each stage reads the scan's image, coverage and labels again."""
    return igzip.decompress(content)


def _stored(path: Path) -> tuple[NDArray[Any], float]:
    try:
        content = _decompressed(path.read_bytes())
    except GZIP_DAMAGE as error:
        raise DamagedOutputError(path) from error
    stored: Any = nib.Nifti1Image.from_stream(io.BytesIO(content)).dataobj
    values = np.ndarray(stored.shape, stored.dtype, content, stored.offset, order="F")
    return values, float(stored.slope)
