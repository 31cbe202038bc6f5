"""The names of image files, and the BIDS label that stands for any name."""

import hashlib
import os
import re
from pathlib import Path
from unicodedata import normalize

_EXTENSION = re.compile(r"\.(nii|nii\.gz|mgz|mgh)$", re.IGNORECASE)
_BIDS_NAME = re.compile(r"sub-[a-zA-Z0-9+]+(_[a-z]+-[a-zA-Z0-9+]+)*_T1w\.nii(\.gz)?")


def is_image(name: str) -> bool:
    return bool(_EXTENSION.search(name)) and not name.startswith(".")


def images_in(folder: Path) -> list[Path]:
    return sorted(folder / entry.name for entry in os.scandir(folder) if is_image(entry.name))


def image_stem(text: str) -> str:
    """The name without its extension and folders, Windows' too."""
    return _EXTENSION.sub("", re.split(r"[/\\]", text)[-1])


def bids_name_problem(name: str) -> str | None:
    """Why this is not the BIDS name of a T1w image, if it is not."""
    if not _BIDS_NAME.fullmatch(name):
        return (
            f"{name} is not a BIDS name: labels hold only letters and digits, and it ends in "
            "_T1w.nii or _T1w.nii.gz, as in sub-002S0295_ses-1_T1w.nii.gz. Rename it."
        )
    keys = re.findall(r"([a-z]+)-", name)
    if repeated := [key for key in keys if keys.count(key) > 1]:
        return f"{name} is not a BIDS name: it has {repeated[0]}- twice. Rename it."
    return None


def has_entities(stem: str) -> bool:
    """Whether it is a T1w image's stem in BIDS, such as ``sub-01_ses-2_T1w``."""
    return bids_name_problem(f"{stem}.nii") is None


def label_of(name: str) -> str:
    """The letters and digits of an ID or an image's stem: ``002_S_0295`` is ``002S0295``."""
    if (short := name.removeprefix("sub-")).isascii() and short.isalnum():
        return short
    plain = normalize("NFKD", re.sub(r"(?i)^sub[-_ ]|_T1w$", "", name))
    label = re.sub(r"[^a-zA-Z0-9+]", "", plain)
    if label and not any(char.isalnum() and not char.isascii() for char in plain):
        return label
    # Names in other scripts would lose what tells them apart.
    return label + hashlib.sha256(plain.encode(errors="replace")).hexdigest()[:8]
