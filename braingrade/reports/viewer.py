"""A brain, its labels and its maps, packed for the slice viewer of ``viewer.js``."""

import base64
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from braingrade.imaging.geometry import WORKING_GRID
from braingrade.reports import pictures
from braingrade.reports.pictures import Array
from braingrade.reports.structures import OUTLINED

# Around the brain. JPEG works in blocks of 8 pixels, which must not straddle two slices.
BOX = np.s_[10:170, 12:208, 0:168]
TILES = 14  # coronal slices across and down the one picture that holds them all
MAP_STEP = 2  # maps are smooth, so every second voxel is enough
LEVELS = 63  # of a map's colours; code 0 is for no value


@dataclass(frozen=True)
class Layer:
    """Values from -1 to 1: for each of 256 labels, or for each voxel once divided by ``limit``."""

    values: Array
    limit: float = 1.0

    @cached_property
    def packed(self) -> dict[str, Any]:
        if self.values.ndim == 1:
            return {"byLabel": _codes(self.values / self.limit).tolist()}
        coarse = self.values[BOX][::MAP_STEP, ::MAP_STEP, ::MAP_STEP]
        return {"voxels": _deflated(_codes(coarse / self.limit))}


@dataclass(frozen=True)
class Viewer:
    anatomy: Array
    labels: Array

    def packed(
        self, layers: Mapping[str, Layer], captions: Mapping[int, str], quality: int
    ) -> dict[str, Any]:
        start = WORKING_GRID.affine[:3, 3] + [side.start for side in BOX]
        return {
            "shape": self.labels[BOX].shape,
            "start": start.tolist(),
            "tiles": TILES,
            "mapStep": MAP_STEP,
            "anatomy": pictures.uri_of(pictures.encoded(self._mosaic, quality=quality)),
            "labels": self._labels,
            "captions": captions,
            "outlined": OUTLINED,
            "palette": pictures.PALETTE.tolist(),
            "cavityColour": pictures.OUTLINE,
            "scale": pictures.colours(np.linspace(-1, 1, LEVELS)).round().astype(int).tolist(),
            "layers": {name: layer.packed for name, layer in layers.items()},
        }

    @cached_property
    def _mosaic(self) -> Array:
        # Plane by plane, since a whole volume of floats takes several times as long.
        planes = map(pictures.visible, self.anatomy[BOX].T, pictures.near_brain()[BOX].T)
        grey = np.stack([plane.astype(np.uint8) for plane in planes])
        height, _, width = grey.shape
        tiles = grey.reshape(height, TILES, TILES, width).swapaxes(0, 1)
        return tiles.reshape(TILES * height, TILES * width)

    @cached_property
    def _labels(self) -> str:
        return _deflated(self.labels[BOX].astype(np.uint8))


def _codes(values: Array) -> Array:
    codes = 1 + np.rint((values.clip(-1, 1) + 1) * (LEVELS - 1) / 2)
    return np.asarray(np.nan_to_num(codes).astype(np.uint8))


def _deflated(volume: Array) -> str:
    """With x changing fastest."""
    return base64.b64encode(zlib.compress(volume.tobytes("F"), level=4)).decode()
