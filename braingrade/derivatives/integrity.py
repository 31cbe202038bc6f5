"""Whether an output that braingrade wrote is still whole."""

import json
import math
import os
import struct
import zlib
from functools import lru_cache
from pathlib import Path
from typing import Any

from isal import igzip, isal_zlib

from braingrade.runtime.errors import DamagedOutputError

ITK_AFFINE_BYTES = 193
JPEG_END = b"\xff\xd9"
STRUCTURE_TABLE_LINES = 134  # a heading and 133 labels
GZIP_DAMAGE: tuple[Any, ...] = (OSError, EOFError, zlib.error, isal_zlib.error)


def is_intact(path: Path, *, thorough: bool = False) -> bool:
    """False if it is missing, dropped by DataLad, cut short or garbled.

    An image is judged by its two ends, unless a ``thorough`` check is to decompress it.
    """
    try:
        status = path.stat()
        return _is_intact(path.resolve(), path.name, thorough, status.st_size, status.st_ctime_ns)
    except (*GZIP_DAMAGE, ValueError, struct.error):
        return False


def require_intact(path: Path) -> Path:
    if not is_intact(path):
        raise DamagedOutputError(path)
    return path


@lru_cache(maxsize=256)
def _is_intact(path: Path, name: str, thorough: bool, size: int, _changed: int) -> bool:
    if name.endswith(".nii.gz"):
        return _has_stated_size(path) and (
            not thorough or bool(igzip.decompress(path.read_bytes()))
        )
    if name.endswith(".mat"):
        return size == ITK_AFFINE_BYTES
    content = path.read_bytes()
    if name.endswith(".json"):
        return isinstance(json.loads(content), dict)
    if name.endswith(".jpg"):
        return content.endswith(JPEG_END)
    if name.endswith(".html"):
        return content.rstrip().endswith(b"</html>")
    lines = content.splitlines()
    expected = STRUCTURE_TABLE_LINES if "_seg-braincolor_" in name else max(len(lines), 2)
    columns = {line.count(b"\t") for line in lines}
    return content.endswith(b"\n") and len(lines) == expected and len(columns) == 1


def _has_stated_size(path: Path) -> bool:
    """gzip ends with the size of its content, which the NIfTI header gives too."""
    with path.open("rb") as stream:
        header = zlib.decompressobj(wbits=31).decompress(stream.read(4096), 352)
        stream.seek(-4, os.SEEK_END)
        stated = int.from_bytes(stream.read(), "little")
    *shape, bits, offset = struct.unpack_from("<42x3h24xh34xf", header)
    return bool(stated == (int(offset) + math.prod(shape) * bits // 8) % 2**32)
