"""A rough brain mask for registration. The segmenter draws the final intracranial mask."""

from functools import cache
from importlib.metadata import distribution

import numpy as np
import torch

from braingrade.imaging.components import largest_solid
from braingrade.imaging.filters import dilate
from braingrade.imaging.geometry import Affine, Grid, Volume, bounding_box
from braingrade.imaging.linknet import read_linknet
from braingrade.imaging.resampling import double, resample, shrink
from braingrade.runtime.devices import channels_last, fastest_type, quantiles
from braingrade.runtime.errors import UnusableScanError

NETWORK_SHAPE = (128, 128, 128)
# Template space with room for the scalp, the view in which the network works best.
HEAD_VIEW = Grid(
    NETWORK_SHAPE, np.array([[1.7, 0, 0, -108], [0, 2, 0, -144], [0, 0, 2, -135], [0, 0, 0, 1]])
)
MIN_BRAIN_MM3 = 200_000
MAX_STRIPPED_SURPLUS = 0.3  # bright volume outside the brain / brain volume; about 1 in a head
MAX_STRIPPED_MM3 = 2_700_000
SCALP_ROOM_MM = 30
FINE_MM = 1.35
MIN_CUT_AREA_MM2 = 1200  # more than a rounded brain shows in its outermost slices


def find_brain(head: Volume, to_native: Affine | None = None) -> Volume:
    """Brain probability on a coarse grid, in the scan's world coordinates.

    Given a rough registration, the network sees the head upright and at a standard size, so
    that the mask does not depend on pose or field of view.
    """
    coarse = shrink(head, 2)
    if to_native is None:
        # The network misses part of a brain that fills its view, as a stripped one would.
        room_mm = SCALP_ROOM_MM if _is_brain_sized(head) else 0
        margins = np.rint(room_mm / coarse.grid.spacing).astype(int)
        sides = zip(bounding_box(coarse.data > 0), margins, strict=True)
        box = tuple(slice(side.start - margin, side.stop + margin) for side, margin in sides)
        view = coarse.grid.crop(box).resize(NETWORK_SHAPE)
    else:
        view = Grid(NETWORK_SHAPE, to_native @ HEAD_VIEW.affine)
    with torch.no_grad():
        batch = _normalise(resample(coarse, view))[None, None].to(fastest_type(head.data.device))
        probability = _network(batch.device, batch.dtype)(channels_last(batch))[0, 1].float()
    solid = largest_solid(probability > 0.5)
    if int(solid.sum()) * view.voxel_mm3 < MIN_BRAIN_MM3:
        raise UnusableScanError("No brain was found in the image.")
    return Volume(torch.where(solid, probability.clamp(min=0.51), 0), view.affine)


def brain_mask(brain: Volume, grid: Grid) -> torch.Tensor:
    """The result of :func:`find_brain` as a mask on ``grid``, a little generous at its edge."""
    box = grid.box_around(brain.grid.crop(bounding_box(brain.data > 0, margin=1)))
    mask = torch.zeros(grid.shape, dtype=torch.bool, device=brain.data.device)
    part = grid.crop(box)
    if part.spacing.max() > FINE_MM:
        mask[box] = resample(brain, part) > 0.25
    else:  # every second voxel holds all the detail that the network gives
        half = Grid(tuple(size // 2 + 1 for size in part.shape), part.every(2).affine)
        mask[box] = double(resample(brain, half))[tuple(map(slice, part.shape))] > 0.25
    return mask


def is_stripped(head: Volume, brain: Volume) -> bool:
    """Whether the image is skull-stripped: almost nothing bright lies outside the brain."""
    coarse = shrink(head, 3)
    inside = brain_mask(brain, coarse.grid)
    bright = coarse.data > 0.25 * coarse.data[inside].median()
    return int((bright & ~dilate(inside, 1)).sum()) < MAX_STRIPPED_SURPLUS * int(inside.sum())


def clear_background(stripped: Volume, brain: Volume) -> Volume:
    """Zero what surrounds a stripped brain, if noise or an offset was added after stripping."""
    if _is_brain_sized(stripped):
        return stripped
    return stripped.with_data(stripped.data * brain_mask(brain, stripped.grid))


def field_of_view(head: Volume, stripped: bool) -> Volume:
    """A single voxel that spans what was imaged.

    Slices of zeros count as not imaged, since that is how cropped heads are padded. Around a
    stripped brain they are true background, unless the brain ends there in a flat cut.
    """
    box = list(bounding_box(head.data > 0))
    if stripped:
        tissue = head.data[tuple(box)] > 0
        for axis, spacing in enumerate(head.grid.spacing):
            areas = tissue.movedim(axis, 0)[[0, -1]].flatten(1).sum(1).cpu().numpy()
            rounded = areas * head.grid.voxel_mm3 / spacing < MIN_CUT_AREA_MM2 * max(spacing, 1)
            before, after = (rounded * 100 / spacing).astype(int)
            box[axis] = slice(box[axis].start - before, box[axis].stop + after)
    seen = head.grid.crop(tuple(box)).resize((1, 1, 1))
    return Volume(head.data.new_ones(seen.shape), seen.affine)


def _is_brain_sized(image: Volume) -> bool:
    """Whether the non-zero voxels take up no more volume than a loosely stripped brain."""
    return int(image.data.count_nonzero()) * image.grid.voxel_mm3 < MAX_STRIPPED_MM3


def network_path() -> str:
    """deepbet's coarse network. The fine one is far slower, and an affine needs no such detail."""
    return str(distribution("deepbet").locate_file("data/models/bbox_model.pt"))


@cache
def _network(device: torch.device, dtype: torch.dtype) -> torch.nn.Module:
    network = read_linknet(network_path())
    network.to(device, dtype, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    return network


def _normalise(data: torch.Tensor) -> torch.Tensor:
    """Normalise intensities as in deepbet's training."""
    values = data[::2, ::2, ::2].double()
    low, high = quantiles(values, 0.005, 0.995)
    spread, mean = map(float, torch.std_mean(values.clamp(low, high), correction=0))
    return (data.clamp(low, high) - mean) * (0.226 / max(spread, 1e-30)) + 0.449
