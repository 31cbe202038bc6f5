"""The names of an atlas's parcels."""

from pathlib import Path

from braingrade.cohort.tables import Conflict, read_table
from braingrade.errors import TableError


def parcel_names(path: Path, indices: list[int]) -> dict[int, str | None]:
    """By value, for an image whose values other than 0 are ``indices``."""
    columns, rows = read_table(path, ("index",))
    if "name" not in columns:
        raise TableError(f"{path} has no name column. It has: {', '.join(columns)}.")
    for (index,), row in rows.items():
        if isinstance(row.get("name"), Conflict):
            raise TableError(row["name"])
        if not index.isdecimal():
            raise TableError(f"{path}: the index {index!r} is not a whole number.")
    names = {int(index): row.get("name") for (index,), row in rows.items()}
    # Some of TemplateFlow's tables count from 0, where their images count from 1.
    shifted = {index + 1: name for index, name in names.items()}
    return shifted if 0 in names and sorted(shifted) == indices else names
