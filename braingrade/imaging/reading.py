"""Read and validate NIfTI and MGZ files."""

import hashlib
import math
import warnings
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import nibabel as nib
import numpy as np
import torch
from nibabel.filebasedimages import ImageFileError
from nibabel.freesurfer.mghformat import MGHError, MGHHeader
from nibabel.openers import ImageOpener
from nibabel.spatialimages import HeaderDataError
from numpy.typing import NDArray

from braingrade.imaging.geometry import Affine, Grid, Volume
from braingrade.runtime.errors import UnusableScanError
from braingrade.runtime.files import file_sha256

MAX_VOXELS = 800**3  # a whole head at 0.4 mm has about 640**3
MAX_FIELD_OF_VIEW_MM = 1000
MIN_FIELD_OF_VIEW_MM = 20
MILLIMETRES_PER_UNIT = {1: 1000.0, 3: 0.001}  # NIfTI's codes for metres and microns
DAMAGE = (OSError, EOFError, ValueError, zlib.error, ImageFileError, HeaderDataError)
MGZ_DAMAGE = (MGHError, KeyError, TypeError)  # from a header that is cut short, or is none
MGZ_ORIENTED_FLAG = slice(28, 30)
MAX_FOOTER_BYTES = 2**24  # MGZ keeps its history after the values
REORIENT = "Convert it again from DICOM, or set the right orientation in the header"


@dataclass(frozen=True)
class Image:
    """A file's values with axes in RAS order, and the grid on which they were stored."""

    volume: Volume
    stored_grid: Grid
    nonfinite_voxels: int

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the voxel values, unchanged by renaming, recompressing or reordering axes."""
        return hashlib.sha256(self.volume.data.numpy().data).hexdigest()[:24]


def read_image(path: Path) -> Image:
    """Read a 3D image; values that are not finite become 0."""
    grid = read_grid(path)
    data = _read_values(path).reshape(grid.shape)
    nonfinite = 0 if data.dtype.kind in "iu" else int(data.size - np.isfinite(data).sum())
    if nonfinite:
        data = np.nan_to_num(data, nan=0.0, posinf=0.0, neginf=0.0)
    orientation = nib.io_orientation(grid.affine)
    affine = grid.affine @ nib.orientations.inv_ornt_aff(orientation, grid.shape)
    stored = np.ascontiguousarray(nib.apply_orientation(data, orientation))
    values = torch.empty(stored.shape)
    values.numpy()[...] = stored
    return Image(Volume(values, affine), grid, nonfinite)


def read_grid(path: Path) -> Grid:
    """The stored grid, in millimetres, from the header alone."""
    header = _open(path).header
    shape = tuple(int(size) for size in header.get_data_shape())
    if len(shape) < 3 or min(shape[:3]) < 2 or math.prod(shape[3:]) != 1:
        raise _refusal(path, f"has shape {shape}", "Give one 3D volume for each file")
    if math.prod(shape) > MAX_VOXELS:
        cause = f"claims {math.prod(shape):,} voxels, over the limit of {MAX_VOXELS:,}"
        raise _refusal(path, cause, "Check the header, or downsample the image")
    if header.get_data_dtype().kind not in "iuf":
        raise _refusal(path, "holds colour or complex values", "Give the magnitude image")
    if isinstance(header, MGHHeader):
        grid = Grid(shape[:3], _mgz_affine(path, header))
    else:
        grid = Grid(shape[:3], _affine_in_mm(path, header))
    extent = grid.spacing * grid.shape
    if extent.max() > MAX_FIELD_OF_VIEW_MM or extent.max() < MIN_FIELD_OF_VIEW_MM:
        cause = f"claims a field of view of {extent.max():.4g} mm"
        raise _refusal(path, cause, "Correct the header's voxel size or units")
    return grid


def source_sha256(path: Path) -> str:
    """The checksum of an input file. Raises ``UnusableScanError`` if it cannot be opened."""
    _check_link(path)
    try:
        return file_sha256(path)
    except OSError as error:
        raise _refusal(
            path, f"cannot be opened ({error.strerror})", "Check its path and permissions"
        ) from error


def _check_link(path: Path) -> None:
    if path.is_symlink() and not path.exists():
        raise _refusal(path, "is a link whose content is absent", "Fetch it with `datalad get`")


def _open(path: Path) -> nib.Nifti1Image | nib.MGHImage:
    _check_link(path)
    try:
        image = nib.load(path)
    except DAMAGE + MGZ_DAMAGE as error:
        cause = f"is empty, unreadable or not a NIfTI or MGZ image ({error})"
        raise _refusal(path, cause, "Copy or convert it again") from error
    if not isinstance(image, nib.Nifti1Image | nib.MGHImage):  # NIfTI-2 is a subclass
        raise _refusal(path, "is not a NIfTI or MGZ volume", "Convert it again")
    return image


def _read_values(path: Path) -> NDArray[np.number]:
    try:
        with ImageOpener(str(path)) as stream:
            data = np.asarray(type(_open(path)).from_stream(stream.fobj).dataobj)
            stream.read(MAX_FOOTER_BYTES)  # reaching the end makes gzip verify its checksum
    except DAMAGE as error:
        cause = f"is truncated or damaged ({str(error).splitlines()[0]})"
        raise _refusal(path, cause, "Copy or convert it again") from error
    return data


def _affine_in_mm(path: Path, header: nib.Nifti1Header) -> Affine:
    with warnings.catch_warnings(action="ignore"):
        coded = [header.get_sform(coded=True)[0], header.get_qform(coded=True)[0]]
    affines = [affine for affine in coded if affine is not None]
    if not affines:
        cause = "has qform and sform codes of 0, so left and right are unknown"
        raise _refusal(path, cause, REORIENT)
    _check_affine(path, affines[0])
    if np.linalg.det(affines[0]) * np.linalg.det(affines[-1]) < 0:
        cause = "has a qform and sform of opposite handedness, so left and right are unreliable"
        raise _refusal(path, cause, REORIENT)
    scale = MILLIMETRES_PER_UNIT.get(int(header["xyzt_units"]) % 8, 1.0)
    return np.diag([scale, scale, scale, 1.0]) @ affines[0]


def _mgz_affine(path: Path, header: MGHHeader) -> Affine:
    # The flag is read from the file, since nibabel sets it and makes up an orientation.
    with ImageOpener(str(path)) as stream:
        if not any(stream.read(MGZ_ORIENTED_FLAG.stop)[MGZ_ORIENTED_FLAG]):
            raise _refusal(path, "has no orientation, so left and right are unknown", REORIENT)
    affine = np.asarray(header.get_affine(), float)
    _check_affine(path, affine)
    return affine


def _check_affine(path: Path, affine: Affine) -> None:
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise _refusal(path, "has a degenerate affine", REORIENT)


def _refusal(path: Path, cause: str, remedy: str) -> UnusableScanError:
    return UnusableScanError(f"{path.name} {cause}. {remedy}.")
