"""Files that look like T1-weighted scans, but whose name or place is not BIDS."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from braingrade.cohort.image_names import is_image

OTHER_FORMATS = (
    ".img",
    ".img.gz",
    ".mnc",
    ".mnc.gz",
    ".nrrd",
    ".mha",
    ".par",
    ".nii.bz2",
    ".nii.zip",
)
RESERVED_FOLDERS = {"derivatives", "sourcedata", "code", "stimuli", "phenotype"}
UNIFORM = "an MP2RAGE UNIT1 image, not a T1w"
_T1 = re.compile(
    r"(?<![a-z])(3d)?t1(w|[^a-z]|$)|(?-i:T1)(w|[^a-z\d])|mp-?2?rage|spgr|unit1", re.IGNORECASE
)
_OTHER_IMAGE = re.compile(
    r"(?<![a-z])(t2w|t2star\w*|flair|bold|dwi|dti|pet|[ad]?seg|probseg|aparc|\w*mask|t1map)(?![a-z])",
    re.IGNORECASE,
)


def other_kind(name: str) -> str | None:
    """The word by which a name says that it is no T1w, such as FLAIR or mask."""
    match = _OTHER_IMAGE.search(name)
    return match[0] if match else None


def is_any_image(name: str) -> bool:
    return is_image(name) or (name.lower().endswith(OTHER_FORMATS) and not name.startswith("."))


def looks_like_t1w(name: str) -> bool:
    # In sub-t1_ses-t1_task-rest_sbref, the labels say nothing about the contrast.
    described = re.sub(r"(?<![a-zA-Z])(sub|ses|space|mod|from|to)-[a-zA-Z0-9]+", "", name)
    is_other = other_kind(re.sub(r"acq-[a-zA-Z0-9]+", "", described))
    return is_any_image(name) and bool(_T1.search(described)) and not is_other


def images_under(folder: Path) -> Iterator[Path]:
    """In any format, at any depth, but not within another dataset such as our own output."""
    for parent, folders, files in os.walk(folder):
        if "dataset_description.json" in files:
            folders.clear()
            continue
        folders[:] = sorted(n for n in folders if n[0] != "." and n not in RESERVED_FOLDERS)
        yield from (Path(parent, name) for name in sorted(files) if is_any_image(name))


def outside_participants(root: Path) -> Iterator[Path]:
    """The images at the top of a dataset, and in folders such as ``Sub01``."""
    for entry in os.scandir(root):
        if not entry.is_dir():
            yield from [Path(entry)] if is_any_image(entry.name) else []
        elif not entry.name.startswith(("sub-", ".")) and entry.name not in RESERVED_FOLDERS:
            yield from images_under(Path(entry))
