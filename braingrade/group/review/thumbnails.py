"""A small picture of each scan. It is drawn once, and again only when its images change."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from braingrade.derivatives.images import read_working_array
from braingrade.derivatives.integrity import is_intact
from braingrade.derivatives.names import GROUP, THUMBNAILS, ScanFiles
from braingrade.derivatives.records import Stamp
from braingrade.reports import pictures, slices
from braingrade.reports.pictures import Array
from braingrade.runtime.errors import DamagedOutputError
from braingrade.runtime.files import hash_of, write_bytes

LAYOUT = 1  # raise it when the picture changes
HEIGHT, QUALITY = 200, 75
SAGITTAL, CORONAL, _, AXIAL, _ = slices.USUAL


def thumbnail(files: ScanFiles) -> Path | None:
    """Where it lies, once it is drawn. None for a scan without images that can be read."""
    anatomy, labels = Stamp.beside(files.preproc), Stamp.beside(files.labels)
    if anatomy is None:
        return None
    key = hash_of(LAYOUT, anatomy.input_hash, labels and labels.input_hash)[:8]
    path = files.root / GROUP / THUMBNAILS / f"{files.stem}_{key}.jpg"
    if not _is_whole(path):
        images = [files.preproc, *([files.labels] if labels else [])]
        if not all(map(is_intact, images)):
            return None
        try:
            write_bytes(path, _drawn(*map(read_working_array, images)))
        except DamagedOutputError:
            return None
    return path


def remove_others(out_dir: Path, current: Collection[Path | None]) -> None:
    for path in set((out_dir / GROUP / THUMBNAILS).glob("sub-*.jpg")).difference(current):
        path.unlink(missing_ok=True)


def _is_whole(path: Path) -> bool:
    return path.is_file() and path.read_bytes().endswith(b"\xff\xd9")  # the end of a JPEG


def _drawn(anatomy: Array, labels: Array | None = None) -> bytes:
    """Three planes, and a close-up of the hippocampi. Only a rightly placed head has labels."""
    if labels is None:
        parts = [pictures.overview(anatomy, None, where) for where in slices.UNPLACED]
    else:
        parts = [pictures.overview(anatomy, labels, s) for s in (SAGITTAL, CORONAL, AXIAL)]
        heads = slices.medial_temporal(labels)[1:2] or [CORONAL]
        parts.append(pictures.close_up(anatomy, labels, heads[0], zoom=4))
    return pictures.encoded(np.hstack([*map(_of_common_height, parts)]), quality=QUALITY)


def _of_common_height(pixels: Array) -> Array:
    """Cut or padded equally above and below."""
    padded = np.pad(pixels, ((HEIGHT, HEIGHT), (0, 0), (0, 0)))
    return padded[(len(padded) - HEIGHT) // 2 :][:HEIGHT]
