"""Whether a scan's file still holds the image from which its results were made."""

from __future__ import annotations

import hashlib
import os
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING

from braingrade.cohort.scan import Scan
from braingrade.derivatives.records import PreprocessingRecord
from braingrade.runtime.files import file_sha256, hash_of

if TYPE_CHECKING:
    from braingrade.imaging.reading import Image

TAIL_BYTES = 2**16


class Change(Enum):
    NONE = auto()
    FILE = auto()  # compressed or saved again, with the same voxels and geometry
    GEOMETRY = auto()  # the same voxels, but another header, storage order or coverage mask
    IMAGE = auto()  # other voxels, and so perhaps another person


def source_change(scan: Scan, stored: PreprocessingRecord) -> Change:
    """Raises UnusableScanError if the file cannot be read. An unchanged file is not decoded."""
    try:
        if stored.source_file_key is None and file_sha256(scan.path) == stored.source_sha256:
            return Change.NONE
        if file_key(scan) == stored.source_file_key:
            return Change.NONE
    except OSError:
        pass  # reading it will say what is wrong
    image, mask = read_source(scan)
    if image.fingerprint != stored.source_fingerprint:
        return Change.IMAGE
    return Change.FILE if content_key(image, mask) == stored.source_content_key else Change.GEOMETRY


def read_source(scan: Scan) -> tuple[Image, Image | None]:
    """The image, and its coverage mask if it has one."""
    from braingrade.imaging.reading import read_image

    return read_image(scan.path), read_image(scan.coverage_path) if scan.coverage_path else None


def content_key(image: Image, mask: Image | None) -> str:
    """A hash of voxels and geometry, whatever the file's format."""
    # Adding 0 makes -0.0 and 0.0 one number.
    return hash_of(
        [
            (
                each.fingerprint,
                each.stored_grid.shape,
                (each.stored_grid.affine.round(3) + 0).tolist(),
            )
            for each in (image, mask)
            if each
        ]
    )


def file_key(scan: Scan) -> str:
    """A quick hash of the files as they are stored."""
    return hash_of([_file_key(path) for path in (scan.path, scan.coverage_path) if path])


def _file_key(path: Path) -> str:
    if path.suffix != ".gz":
        return file_sha256(path)
    # gzip ends with a checksum of its content, so the rest need not be read.
    with path.open("rb") as stream:
        size = stream.seek(0, os.SEEK_END)
        stream.seek(max(size - TAIL_BYTES, 0))
        return f"{size} {hashlib.sha256(stream.read()).hexdigest()}"
