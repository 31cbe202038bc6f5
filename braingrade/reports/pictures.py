"""Pictures of slices. Only what lies near the brain is drawn, so that none shows a face."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from braingrade.imaging.intensity import WHITE
from braingrade.imaging.template import template
from braingrade.reports.slices import Slice
from braingrade.reports.structures import OUTLINED
from braingrade.segmentation.colours import COLOURS
from braingrade.segmentation.labels import AMYGDALAE, ENTORHINAL, HIPPOCAMPI, OTHER_INTRACRANIAL

Array = NDArray[Any]
# ColorBrewer's RdYlBu, which is safe for colour blindness. No colour of it is a grey, so ungraded
# brain cannot be taken for a grade.
SCALE = np.array([[49, 54, 149], [69, 117, 180], [145, 191, 219], [255, 255, 191], [252, 141, 89],
                  [215, 48, 39], [165, 0, 38]])  # fmt: skip
OUTLINE, UNSEEN = (255, 176, 0), (90, 40, 110)
MARGIN_MM = 5
ZOOM = 2  # so that outlines are thinner than a voxel
CLOSE_UP_COLUMNS, CLOSE_UP_HEIGHT = np.s_[41:140], 50  # x from -49 to 49
USUAL_MIDDLE_ROW = 129  # of a coronal slice: z = -21
CLOSE_UP_ZOOM = 4
PALETTE = np.array([COLOURS.get(label, (0, 0, 0)) for label in range(256)])


@dataclass(frozen=True)
class Picture:
    uri: str
    slice: Slice
    aspect: float  # width over height


def map_pictures(
    anatomy: Array, values: Array, limit: float, slices: Sequence[Slice]
) -> list[Picture]:
    """Values from ``-limit`` to ``limit`` in colour; NaN stays a dim grey."""
    return [_coloured(anatomy, where.of(values).astype(float) / limit, where) for where in slices]


def structure_pictures(
    anatomy: Array, labels: Array, by_label: Array, slices: Sequence[Slice]
) -> list[Picture]:
    """Each structure in the colour of its value, from -1 to 1."""
    return [_coloured(anatomy, by_label[where.of(labels)], where) for where in slices]


def registration_pictures(anatomy: Array, seen: Array, slices: Sequence[Slice]) -> list[Picture]:
    """The template's brain and ventricles outlined, and the brain that the image lacks."""
    pictures = []
    for where in slices:
        brain, outlines = _template_plane(where)
        pixels = _zoomed_grey(anatomy, where).repeat(3, -1)
        pixels[_repeated(brain & (where.of(seen) == 0))] = UNSEEN
        pixels[outlines] = OUTLINE
        pictures.append(_picture(pixels, where))
    return pictures


def label_pictures(anatomy: Array, labels: Array, slices: Sequence[Slice]) -> list[Picture]:
    """Every structure outlined in its colour, and the intracranial cavity around them."""
    pictures = []
    for where in slices:
        shown = _repeated(where.of(labels))
        pixels = _zoomed_grey(anatomy, where).repeat(3, -1)
        border = _edges(shown) & (shown > OTHER_INTRACRANIAL)
        pixels[border] = 0.3 * pixels[border] + 0.7 * PALETTE[shown[border]]
        pixels[_edges(shown > 0)] = OUTLINE
        pictures.append(_picture(pixels, where))
    return pictures


def close_ups(anatomy: Array, labels: Array, slices: Sequence[Slice]) -> list[Picture]:
    """Both medial temporal lobes in coronal slices, with the key structures outlined."""
    return [_picture(close_up(anatomy, labels, where, CLOSE_UP_ZOOM), where) for where in slices]


def close_up(anatomy: Array, labels: Array, where: Slice, zoom: int) -> Array:
    """At the height of the medial temporal lobe, which rises towards the back."""
    plane = where.of(labels)
    rows = np.nonzero(np.isin(plane, HIPPOCAMPI + AMYGDALAE + ENTORHINAL))[0]
    middle = int(np.median(rows)) if len(rows) else USUAL_MIDDLE_ROW
    top = np.clip(middle - CLOSE_UP_HEIGHT // 2, 0, len(plane) - CLOSE_UP_HEIGHT)
    box = np.s_[top : top + CLOSE_UP_HEIGHT, CLOSE_UP_COLUMNS]
    return _outlined(_zoomed(_grey(anatomy, where)[box][..., 0], zoom), _repeated(plane[box], zoom))


def overview(anatomy: Array, labels: Array | None, where: Slice) -> Array:
    """A whole slice at 1 mm, with the cavity outlined if there are labels."""
    pixels = _grey(anatomy, where).repeat(3, -1)
    if labels is not None:
        pixels[_edges(where.of(labels) > 0)] = OUTLINE
    return pixels


def colours(values: Array) -> Array:
    """RGB for values from -1 to 1."""
    stops = np.linspace(-1, 1, len(SCALE))
    return np.stack([np.interp(np.nan_to_num(values), stops, channel) for channel in SCALE.T], -1)


def encoded(pixels: Array, kind: str = "jpeg", quality: int = 85) -> bytes:
    stream = io.BytesIO()
    image = Image.fromarray(pixels if pixels.dtype == np.uint8 else pixels.round().astype(np.uint8))
    image.save(stream, kind, quality=quality, subsampling=0)
    return stream.getvalue()


def data_uri(pixels: Array, kind: str = "jpeg") -> str:
    return uri_of(encoded(pixels, kind), kind)


def uri_of(content: bytes, kind: str = "jpeg") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def visible(anatomy: Array, near: Array) -> Array:
    """Grey levels, black wherever ``near`` is false. All that is drawn of a head passes here."""
    return np.asarray((anatomy * near * np.float32(220 / WHITE)).clip(0, 255))


@cache
def near_brain() -> Array:
    """SciPy's dilation gives the same, but takes as long as a third of a page."""
    near = np.asfortranarray(template().numpy() > 0)  # the order of stored images
    for _ in range(MARGIN_MM):
        before = near.copy(order="F")
        for axis in range(3):
            grown, source = near.swapaxes(0, axis), before.swapaxes(0, axis)
            grown[1:] |= source[:-1]
            grown[:-1] |= source[1:]
    return near


@lru_cache(16)
def _template_plane(where: Slice) -> tuple[Array, Array]:
    """Its brain, and the zoomed outlines of that and of its ventricles."""
    expected = where.of(template().numpy()).astype(np.float32)
    deep = ndimage.binary_erosion(expected > 0, iterations=25)
    regions = (_zoomed(expected) > 0.1).astype(int)
    regions += _zoomed(deep.astype(np.float32) * (0.9 - expected)) > 0.45
    return expected > 0, _edges(regions)


def _picture(pixels: Array, where: Slice) -> Picture:
    return Picture(data_uri(pixels), where, round(pixels.shape[1] / pixels.shape[0], 3))


def _coloured(anatomy: Array, shown: Array, where: Slice) -> Picture:
    grey = _grey(anatomy, where)
    pixels, known = (0.6 * grey).repeat(3, -1), ~np.isnan(shown)
    pixels[known] = colours(shown[known]) * (0.45 + 0.55 * np.minimum(grey[known] / 200, 1))
    return _picture(pixels, where)


def _outlined(grey: Array, labels: Array) -> Array:
    """Each outline lies just inside its structure, so that neighbours both keep theirs."""
    pixels = grey[..., None].repeat(3, -1)
    inner = ndimage.minimum_filter(labels, 3) != ndimage.maximum_filter(labels, 3)
    border = inner & np.isin(labels, OUTLINED)
    pixels[border] = PALETTE[labels[border]]
    return np.asarray(pixels)


def _grey(anatomy: Array, where: Slice) -> Array:
    return visible(where.of(anatomy), where.of(near_brain()))[..., None]


def _zoomed(plane: Array, zoom: int = ZOOM) -> Array:
    image = Image.fromarray(plane.astype(np.float32))
    size = (zoom * image.width, zoom * image.height)
    return np.asarray(image.resize(size, Image.Resampling.BILINEAR))


def _zoomed_grey(anatomy: Array, where: Slice) -> Array:
    return _zoomed(_grey(anatomy, where)[..., 0])[..., None]


def _repeated(plane: Array, zoom: int = ZOOM) -> Array:
    return plane.repeat(zoom, 0).repeat(zoom, 1)


def _edges(regions: Array) -> Array:
    return np.asarray((regions != np.roll(regions, 1, 0)) | (regions != np.roll(regions, 1, 1)))
