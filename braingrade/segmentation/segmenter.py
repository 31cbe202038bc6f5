"""Label a standardised image on the working grid."""

from dataclasses import dataclass

import torch

from braingrade.imaging.components import largest_solid
from braingrade.imaging.filters import dilate, erode
from braingrade.imaging.geometry import (
    CORNERS,
    HALF_GRID,
    WORKING_GRID,
    corner_indices,
    every,
    flat_index,
)
from braingrade.imaging.template import template_brain
from braingrade.runtime.devices import Batching, reduced_precision
from braingrade.segmentation.features import Features, Voxels
from braingrade.segmentation.islands import without_islands
from braingrade.segmentation.labels import CLASS_COUNT, to_labels
from braingrade.segmentation.network import SegmentationNetwork, View

# No cavity reaches the last slices, and with them the network would need 16 more.
VIEWED = (slice(0, 176), slice(0, WORKING_GRID.shape[1]), slice(0, 176))
CAVITY_REACH = 3  # voxels of 2 mm by which the cavity may exceed the template's brain
VOXELS_AT_ONCE = {"cpu": 8192, "cuda": 2**18}  # on a CPU, few enough to stay in its cache
BLOCK = 8  # cells of 2 mm are read out block by block, since a block holds few structures
CLASSES_MULTIPLE = 16  # each new shape of matrix has a kernel compiled for it

TwoClasses = tuple[torch.Tensor, torch.Tensor, torch.Tensor]  # first, second, and the first's lead


@dataclass(frozen=True)
class Segmentation:
    """On the working grid."""

    labels: torch.Tensor
    runner_up: torch.Tensor  # each voxel's second most likely label
    lead: torch.Tensor  # the first label's share of the two, from 0.5 to 1
    template_mm3: torch.Tensor  # (133,) sums of those shares, which are steadier than counts


@torch.no_grad()
def segment(
    network: SegmentationNetwork, image: torch.Tensor, coverage: torch.Tensor, voxel_mm: float
) -> Segmentation:
    """Run the network once, and read out every voxel in or next to the cranial cavity."""
    view = View(image[VIEWED], coverage[VIEWED], WORKING_GRID.crop(VIEWED), voxel_mm)
    with reduced_precision(image.device):
        [features] = network([view])
    seen = every(coverage, 2)
    rough = _rough_classes(network, features, seen)
    cells = _by_block(_near_cavity(rough[0] > 0, seen).nonzero().int())
    places, (first, second, lead) = _read_cells(network, features, cells, rough)
    covered = coverage.flatten().index_select(0, places)
    first, second, lead = first * covered, second * covered, lead.where(covered, 1)
    volumes = lead.new_zeros(CLASS_COUNT, dtype=torch.float64)
    for classes, shares in ((first, lead), (second, 1 - lead)):
        volumes.index_add_(0, classes.int(), shares.double())
    labels, runner_up = (_fill(places, to_labels(each), 0) for each in (first, second))
    return Segmentation(
        without_islands(labels), runner_up, _fill(places, lead, 1), volumes[1:].cpu()
    )


def _rough_classes(
    network: SegmentationNetwork, features: Features, seen: torch.Tensor
) -> torch.Tensor:
    """The two most likely classes at 2 mm, ``(2, x, y, z)``, wherever the cavity can be."""
    asked = seen & dilate(every(template_brain(), 2).to(seen), CAVITY_REACH)
    cells, classes = asked.nonzero().int(), torch.arange(CLASS_COUNT, device=seen.device)
    # Even no voxels give one result, so that they can always be joined.
    parts = Batching(VOXELS_AT_ONCE[seen.device.type]).map(
        lambda part: torch.stack(
            _two_most_likely(network, features.at(cells[part], 1), classes)[:2]
        ),
        max(len(cells), 1),
    )
    rough = seen.new_zeros(2, *seen.shape, dtype=torch.uint8)
    return rough.masked_scatter_(asked, torch.cat(list(parts), 1))


def _near_cavity(cavity: torch.Tensor, seen: torch.Tensor) -> torch.Tensor:
    """The cells in or next to the one connected cavity, where labels may lie."""
    # Eroding first cuts the thin bridges by which tissue of the neck or scalp would hang on.
    core = largest_solid(erode(cavity | ~seen, 2) & cavity)
    return dilate(dilate(core, 3) & cavity, 1)


def _by_block(cells: torch.Tensor) -> torch.Tensor:
    return cells[flat_index(cells // BLOCK, HALF_GRID.shape).argsort(stable=True)]


def _read_cells(
    network: SegmentationNetwork, features: Features, cells: torch.Tensor, rough: torch.Tensor
) -> tuple[torch.Tensor, TwoClasses]:
    """The eight voxels of each cell: their places in the flattened grid, and their classes."""

    def read(part: slice) -> tuple[torch.Tensor, ...]:
        around = corner_indices(cells[part], HALF_GRID)
        classes = _candidates(torch.cat([each.flatten().index_select(0, around) for each in rough]))
        places = corner_indices(2 * cells[part], WORKING_GRID)
        return places, *_two_most_likely(network, features.at(cells[part]), classes)

    batching = Batching(VOXELS_AT_ONCE[cells.device.type] // len(CORNERS))
    parts = zip(*batching.map(read, max(len(cells), 1)), strict=True)
    places, first, second, lead = map(torch.cat, parts)
    return places, (first, second, lead)


def _candidates(nearby: torch.Tensor) -> torch.Tensor:
    """The classes that came first or second nearby. Scoring all would take most of the time."""
    counts = torch.bincount(nearby, minlength=CLASS_COUNT)
    needed = max(int(counts.count_nonzero()), 2)
    return counts.argsort(descending=True, stable=True)[: needed + -needed % CLASSES_MULTIPLE]


def _two_most_likely(
    network: SegmentationNetwork, voxels: Voxels, classes: torch.Tensor
) -> TwoClasses:
    with reduced_precision(classes.device):
        logits = network.read_out(voxels, classes).T
    # With its row in each logit's last byte, amax gives the row too. argmax is far slower.
    rows = torch.arange(len(classes), dtype=torch.int32, device=classes.device)
    logits.view(torch.int32).bitwise_and_(-256).bitwise_or_(rows[:, None])
    best = logits.amax(0)
    first = best.view(torch.int32) & 255
    next_best = logits.scatter_(0, first.long()[None], -torch.inf).amax(0)
    second, names = next_best.view(torch.int32) & 255, classes.byte()
    return (
        names.index_select(0, first),
        names.index_select(0, second),
        (best - next_best).sigmoid_(),
    )


def _fill(places: torch.Tensor, values: torch.Tensor, outside: int) -> torch.Tensor:
    filled = values.new_full(WORKING_GRID.shape, outside)
    filled.view(-1).scatter_(0, places.long(), values)
    return filled
