"""BrainCOLOR labels from another program, such as AssemblyNet or SLANT."""

import re
from functools import lru_cache
from pathlib import Path

import torch

from braingrade.imaging.geometry import WORKING_GRID, Affine, Volume
from braingrade.imaging.reading import read_image
from braingrade.imaging.resampling import resample
from braingrade.imaging.working_space import SPACE
from braingrade.runtime.errors import UnusableScanError
from braingrade.segmentation.labels import (
    HIPPOCAMPI,
    LABELS,
    OTHER_INTRACRANIAL,
    count_voxels,
    is_any,
)

MIN_STRUCTURES = 110
MIN_HIPPOCAMPAL_OVERLAP = 0.3
# BIDS, AssemblyNet and SLANT, in that order.
_NAMES = (
    r"(?P<stem>sub-.+?)(?:_space-(?:orig|T1w|native|{space}))?(?:_(?:seg|atlas|desc)-[^_]+)*_dseg",
    r"native_structures_(?P<stem>sub-.+?)_T1w",
    r"(?P<stem>sub-.+?)_T1w_seg",
)


def find_labels(folder: Path, stem: str, *, registered: bool) -> Path:
    """The one label image of a scan, in the scan's own space."""
    found = [
        path
        for path in _index(folder, folder.stat().st_mtime_ns).get(stem, [])
        if registered or SPACE not in path.name
    ]
    found = [path for path in found if "braincolor" in path.name.lower()] or found
    if len(found) != 1:
        names = ", ".join(path.name for path in found) or "none"
        raise UnusableScanError(f"{folder} must hold one label image for {stem}; it has {names}.")
    return found[0]


def read_labels(path: Path) -> Volume:
    """The 132 structures; any other value becomes background."""
    volume = read_image(path).volume
    labels = volume.data.round().clamp(0, 255).to(torch.uint8)
    labels *= is_any(labels, LABELS[1:])
    if (present := int((count_voxels(labels) > 0).sum())) < MIN_STRUCTURES:
        raise UnusableScanError(f"{path.name} has only {present} of BrainCOLOR's 132 structures.")
    return volume.with_data(labels)


def check_alignment(given: Volume, to_native: Affine, own: torch.Tensor) -> None:
    """Refuse labels of another space or numbering, or with the sides swapped."""
    theirs = resample(given, WORKING_GRID, to_native, "nearest").to(own.device)
    ours = is_any(own, HIPPOCAMPI)
    if int((theirs[ours] == own[ours]).sum()) < MIN_HIPPOCAMPAL_OVERLAP * int(ours.sum()):
        raise UnusableScanError("The given labels do not line up with this scan's hippocampi.")


def with_cavity(given: torch.Tensor, own: torch.Tensor) -> torch.Tensor:
    """Their structures, and label 1 for the rest of our cavity, which they do not draw."""
    return given.where(given > 0, (own > 0).to(given) * OTHER_INTRACRANIAL)


@lru_cache(maxsize=1)
def _index(folder: Path, _changed: int) -> dict[str, list[Path]]:
    patterns = [re.compile(name.format(space=SPACE) + r"\.nii(\.gz)?") for name in _NAMES]
    index: dict[str, list[Path]] = {}
    for path in sorted(folder.rglob("*sub-*.nii*")):
        if match := next(
            filter(None, (pattern.fullmatch(path.name) for pattern in patterns)), None
        ):
            index.setdefault(match["stem"], []).append(path)
    return index
