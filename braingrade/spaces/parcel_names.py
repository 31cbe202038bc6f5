"""The names of an atlas's parcels."""

from pathlib import Path

from braingrade.cohort.table_reading import Table, value_of
from braingrade.runtime.errors import TableError

BACKGROUNDS = {"background", "unknown", "none", "unlabeled", "unlabelled", "???"}


def parcel_names(path: Path, indices: list[int]) -> dict[int, str | None]:
    """Names by label value. ``indices`` are the non-zero values in the atlas image."""
    table = Table(path, ("index",), delimiter="\t")
    if "name" not in table.columns:
        raise TableError(f"{path} has no name column. It has: {', '.join(table.columns)}.")
    rows: dict[int, list[int]] = {}
    for number, index in table.keyed(table.column_for("index") or "index"):
        if not index.isdecimal():
            raise TableError(f"{path}: the index {index!r} is not a whole number.")
        rows.setdefault(int(index), []).append(number)
    names = {index: value_of(table.row(own, str(index)), "name") for index, own in rows.items()}
    # Some of TemplateFlow's tables count from 0, where their images count from 1.
    if 0 in names and max(indices, default=0) == max(names) + 1:
        return {index + 1: name for index, name in names.items()}
    if 0 in names and (names[0] or "none").casefold() not in BACKGROUNDS:
        raise TableError(
            f"{path}: index 0 is {names[0]!r}. If that is the background, remove its row; "
            "if it is the image's value 1, add 1 to every index."
        )
    return names
