"""Register other templates to the working space, and resample atlases to the working grid."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from braingrade import __version__
from braingrade.derivatives.freshness import is_current
from braingrade.derivatives.names import TRANSFORMS, sidecar
from braingrade.imaging.geometry import WORKING_GRID, Affine, Volume
from braingrade.imaging.itk import itk_affine_bytes, read_itk_affine
from braingrade.imaging.preprocessing import preprocess
from braingrade.imaging.quality import check_image
from braingrade.imaging.reading import read_image
from braingrade.imaging.resampling import resample
from braingrade.imaging.working_space import SPACE
from braingrade.runtime.errors import SettingsError, UnusableScanError
from braingrade.runtime.files import checksum_of, hash_of, write_bytes, write_json
from braingrade.spaces.catalogue import Atlas, atlas_hash
from braingrade.spaces.parcel_names import parcel_names


@dataclass(frozen=True)
class Parcels:
    indices: list[int]
    names: list[str | None]
    positions: torch.Tensor  # on the working grid: 0 for background, i + 1 for ``indices[i]``


def to_template(template: Path, out_dir: Path) -> Affine:
    """The affine from working coordinates to a template's, cached in ``out_dir``."""
    stem = template.name.partition("_T1w")[0]
    path = out_dir / TRANSFORMS / f"{stem}_to-{SPACE}_mode-image_xfm.mat"
    input_hash = hash_of(__version__, checksum_of(template))
    if not is_current([path], input_hash):
        sidecar(path).unlink(missing_ok=True)
        write_bytes(path, itk_affine_bytes(_register(template).round(4)))
        write_json(sidecar(path), {"Template": template.name, "InputHash": input_hash})
    return read_itk_affine(path)


def parcels_of(atlas: Atlas, out_dir: Path) -> Parcels:
    return _parcels(atlas, out_dir, atlas_hash(atlas))


@lru_cache(maxsize=4)
def _parcels(atlas: Atlas, out_dir: Path, _content: str) -> Parcels:
    volume = _read(atlas.image)
    values, positions = np.unique(
        np.append(volume.data.round().clamp(min=0), 0), return_inverse=True
    )
    numbered = volume.with_data(torch.from_numpy(positions[:-1]).view(volume.grid.shape).int())
    indices = values[1:].astype(int).tolist()
    names = parcel_names(atlas.names, indices) if atlas.names else {}
    placed = resample(numbered, WORKING_GRID, to_template(atlas.template, out_dir), "nearest")
    return Parcels(indices, [names.get(index) for index in indices], placed)


def _register(template: Path) -> Affine:
    try:
        scan, evidence = preprocess(_read(template))
        failures = check_image(scan, evidence, declared_coverage=True).failures
    except UnusableScanError as error:
        failures = [str(error)]
    if failures:
        raise SettingsError(f"{template} cannot be aligned to {SPACE}: {'; '.join(failures)}.")
    return np.asarray(scan.to_native)


def _read(path: Path) -> Volume:
    try:
        return read_image(path).volume
    except UnusableScanError as error:
        raise SettingsError(
            f"{error} An interrupted download stays: delete {path}, and run templateflow get again."
        ) from error
