"""An analysis's folder, whose record lists the files that are ours to replace or remove."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from braingrade import __version__
from braingrade.derivatives.names import GROUP, MNI, PEOPLE
from braingrade.runtime.errors import SettingsError
from braingrade.runtime.files import read_json, write_json

RECORD, REPORT, FIGURES = "analysis.json", "report.html", "figures"
# Without a dot, a name can neither lead out of group/ nor be that of one of its files.
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
RESERVED = re.compile(rf"{FIGURES}|{PEOPLE}|sub-.*", re.IGNORECASE)


def analysis_folder(out_dir: Path, name: str | None) -> Path:
    """Refuse a name under which we could overwrite what is not this analysis's."""
    group = out_dir / GROUP
    if name is None:
        return group
    if not NAME.fullmatch(name):
        raise SettingsError(
            f"The analysis cannot be called {name!r}. Use up to 64 letters, digits, - and _, "
            "starting with a letter or a digit."
        )
    if RESERVED.fullmatch(name):
        raise SettingsError(f"The name {name!r} is kept for braingrade's own files. Use another.")
    # Some file systems, and so perhaps a colleague's copy, would merge the two.
    for other in group.glob("*"):
        if other.name != name and other.name.lower() == name.lower():
            raise SettingsError(
                f"{other} differs from {name!r} only in case. Use that, or another."
            )
    if not _is_free(folder := group / name):
        raise SettingsError(f"{folder} exists, and is not an analysis. Use another name.")
    return folder


@contextmanager
def replacing(folder: Path, names: Collection[str], settings: Mapping[str, Any]) -> Iterator[None]:
    """While these files are written, remove the earlier run's others, which would pass for new.

    A run that is cut short leaves no report, and a record that says so.
    """
    stale = [path for path in _earlier_files(folder) if _name(path, folder) not in names]
    record = {**settings, "BraingradeVersion": __version__}
    everything = sorted({*names, *(_name(path, folder) for path in stale)})
    write_json(folder / RECORD, record | {"Finished": False, "Files": everything})
    for path in (folder / REPORT, *stale):
        path.unlink(missing_ok=True)
    yield
    write_json(folder / RECORD, record | {"Finished": True, "Files": sorted(names)})


def _is_free(folder: Path) -> bool:
    if folder.is_symlink() or not folder.is_dir():
        return not os.path.lexists(folder)
    return os.path.lexists(folder / RECORD) or not any(folder.glob("[!.]*"))


def _earlier_files(folder: Path) -> set[Path]:
    """Earlier releases kept no record, but their maps are known by name."""
    listed = read_json(folder / RECORD).get("Files", [])
    present = [*folder.glob("*.*"), *folder.glob(f"{FIGURES}/*.*"), *folder.glob(f"{PEOPLE}/*.*")]
    maps = folder.glob(f"{MNI}_desc-*_group-*_statmap.*")
    return {path for path in present if _name(path, folder) in listed} | set(maps)


def _name(path: Path, folder: Path) -> str:
    return path.relative_to(folder).as_posix()
