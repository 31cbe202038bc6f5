"""Pictures of slices. Only what lies near the brain is drawn, so that none shows a face."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from braingrade.imaging.intensity import WHITE
from braingrade.imaging.template import template
from braingrade.reports.slices import Slice
from braingrade.segmentation.colours import COLOURS

Array = NDArray[Any]
# ColorBrewer's RdYlBu, which is safe for colour blindness. No colour of it is a grey, so ungraded
# brain cannot be taken for a grade.
SCALE = np.array([[49, 54, 149], [69, 117, 180], [145, 191, 219], [255, 255, 191], [252, 141, 89],
                  [215, 48, 39], [165, 0, 38]])  # fmt: skip
OUTLINE, UNSEEN = (255, 176, 0), (90, 40, 110)
MARGIN_MM = 5
ZOOM = 2  # so that outlines are thinner than a voxel


@dataclass(frozen=True)
class Picture:
    uri: str
    slice: Slice
    aspect: float  # width over height


def map_pictures(
    anatomy: Array, values: Array, limit: float, slices: Sequence[Slice]
) -> list[Picture]:
    """Values from ``-limit`` to ``limit`` in colour; NaN stays a dim grey."""
    pictures = []
    for where in slices:
        grey, shown = _grey(anatomy, where), where.of(values).astype(float)
        shaded = colours(shown / limit) * (0.45 + 0.55 * np.minimum(grey / 200, 1))
        pictures.append(_picture(np.where(np.isnan(shown)[..., None], 0.6 * grey, shaded), where))
    return pictures


def registration_pictures(anatomy: Array, seen: Array, slices: Sequence[Slice]) -> list[Picture]:
    """The template's brain and ventricles outlined, and the brain that the image lacks."""
    pictures = []
    for where in slices:
        expected = where.of(template().numpy()).astype(np.float32)
        missing = (expected > 0) & (where.of(seen) == 0)
        deep = ndimage.binary_erosion(expected > 0, iterations=25)
        regions = (_zoomed(expected) > 0.1).astype(int)
        regions += _zoomed(deep.astype(np.float32) * (0.9 - expected)) > 0.45
        pixels = np.where(_repeated(missing)[..., None], UNSEEN, _zoomed_grey(anatomy, where))
        pictures.append(_picture(np.where(_edges(regions)[..., None], OUTLINE, pixels), where))
    return pictures


def label_pictures(anatomy: Array, labels: Array, slices: Sequence[Slice]) -> list[Picture]:
    palette = np.array([COLOURS.get(label, (0, 0, 0)) for label in range(256)])
    pictures = []
    for where in slices:
        shown = _repeated(where.of(labels))
        tint = np.where(_edges(shown), 0.9, 0.22)[..., None] * (shown > 1)[..., None]
        pixels = (1 - tint) * _zoomed_grey(anatomy, where) + tint * palette[shown]
        pixels[_edges(shown > 0)] = OUTLINE
        pictures.append(_picture(pixels, where))
    return pictures


def colours(values: Array) -> Array:
    """RGB for values from -1 to 1."""
    stops = np.linspace(-1, 1, len(SCALE))
    return np.stack([np.interp(np.nan_to_num(values), stops, channel) for channel in SCALE.T], -1)


def data_uri(pixels: Array, kind: str = "jpeg") -> str:
    stream = io.BytesIO()
    Image.fromarray(pixels.round().astype(np.uint8)).save(stream, kind, quality=85, subsampling=0)
    return f"data:image/{kind};base64,{base64.b64encode(stream.getvalue()).decode()}"


def _picture(pixels: Array, where: Slice) -> Picture:
    return Picture(data_uri(pixels), where, round(pixels.shape[1] / pixels.shape[0], 3))


def _grey(anatomy: Array, where: Slice) -> Array:
    visible = where.of(anatomy).astype(np.float32) * _near_brain(where)
    return np.asarray((visible * (220 / WHITE)).clip(0, 255)[..., None])


@cache
def _near_brain(where: Slice) -> Array:
    brain = where.of(template().numpy()).astype(bool)
    return np.asarray(ndimage.binary_dilation(brain, iterations=MARGIN_MM))


def _zoomed(plane: Array) -> Array:
    image = Image.fromarray(plane.astype(np.float32))
    size = (ZOOM * image.width, ZOOM * image.height)
    return np.asarray(image.resize(size, Image.Resampling.BILINEAR))


def _zoomed_grey(anatomy: Array, where: Slice) -> Array:
    return _zoomed(_grey(anatomy, where)[..., 0])[..., None]


def _repeated(plane: Array) -> Array:
    return plane.repeat(ZOOM, 0).repeat(ZOOM, 1)


def _edges(regions: Array) -> Array:
    return np.asarray((regions != np.roll(regions, 1, 0)) | (regions != np.roll(regions, 1, 1)))
