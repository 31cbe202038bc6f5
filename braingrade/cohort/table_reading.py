"""Read a phenotype table as people really save it."""

import csv
from pathlib import Path
from unicodedata import normalize

from braingrade.runtime.errors import TableError

MISSING = {"", "n/a", "na", "nan", "#n/a", "null", "."}
Row = dict[str, str]  # lower-case column to text; missing values are left out
PREFIXES = {"participant_id": "sub-", "session_id": "ses-"}


class Conflict(str):
    """In place of a value that is given twice, differently: the message for whoever needs it."""


def read_table(path: Path, keys: tuple[str, ...]) -> tuple[list[str], dict[tuple[str, ...], Row]]:
    """The column names, and the rows by those of the ``keys`` columns that the table has.

    The first of ``keys`` is required.
    """
    header, *lines = _cells(path)
    columns = [name.lower() for name in header]
    _check_header(path, columns, keys[0])
    rows: dict[tuple[str, ...], Row] = {}
    for cells in lines:
        filled = [
            (c, v) for c, v in zip(columns, cells, strict=True) if c and v.lower() not in MISSING
        ]
        named = dict(filled)
        if keys[0] not in named:
            raise TableError(f"{path}: the row {' '.join(cells).strip()!r} has no {keys[0]}.")
        key = tuple(_label(name, named.get(name, "")) for name in keys if name in columns)
        if any(c in keys and _label(c, v) != _label(c, named[c]) for c, v in filled):
            raise TableError(f"{path}: two ID columns disagree in the row of {' '.join(key)}.")
        row = rows.setdefault(key, {})
        for column, value in filled:
            known = row.setdefault(column, value)
            if (
                column not in keys
                and known.casefold() != value.casefold()
                and not isinstance(known, Conflict)
            ):
                row[column] = Conflict(
                    f"{path}: two rows or columns disagree on the {column} of {' '.join(key)} "
                    f"({known!r} and {value!r}). Keep one of them."
                )
    return [column for column in columns if column], rows


def _cells(path: Path) -> list[list[str]]:
    """The rows that are not blank, each as wide as the first."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as stream:
            stripped = (
                [normalize("NFKC", cell).strip() for cell in row]
                for row in csv.reader(stream, delimiter="\t")
            )
            rows = [row for row in stripped if any(row)]
    except UnicodeDecodeError as error:
        raise TableError(f"{path} is not UTF-8 text. Save it as UTF-8, with tabs.") from error
    except (OSError, csv.Error) as error:
        raise TableError(f"{path} cannot be read: {error}") from error
    if not rows:
        raise TableError(f"{path} is empty. It needs a row of column names.")
    width = len(rows[0])
    for row in rows:
        if any("\t" in cell and "\n" in cell for cell in row):
            raise TableError(
                f'{path}: a stray " in the row of {row[0][:40]!r} joins rows. Remove it.'
            )
        if any(row[width:]):
            raise TableError(
                f"{path}: the row of {row[0]!r} has more cells than the first row, "
                "which must hold the column names."
            )
    return [(row + [""] * width)[:width] for row in rows]


def _check_header(path: Path, columns: list[str], required: str) -> None:
    if len(columns) == 1 and any(mark in columns[0] for mark in ",;| "):
        raise TableError(f"{path} does not separate its columns with tabs: {columns[0]!r}.")
    if required not in columns:
        raise TableError(
            f"{path} has no {required} column. It has: {', '.join(filter(None, columns))}."
        )


def _label(column: str, value: str) -> str:
    prefix = PREFIXES.get(column, "")
    return value[len(prefix) :] if value.lower().startswith(prefix) else value
