"""Tables and lists of scans to leave out, and reviewers' ratings."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from braingrade.cohort.column_names import FILE, OTHER_NAMES, PERSON, SESSION, squeezed
from braingrade.cohort.identifiers import session_label
from braingrade.cohort.image_names import is_image
from braingrade.cohort.table_files import read_sheets
from braingrade.cohort.table_reading import MAX_TITLE_ROWS, Row, Table, clean, value_of
from braingrade.runtime.errors import TableError

_YES = ("true", "yes", "y", "x", "1", "1.0", "wahr", "vrai")
_NO = ("false", "no", "n", "0", "0.0", "falsch", "faux")
# For each column that marks rows, whether a value means that the scan is left out.
MARKS = {
    "excluded": dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False),
    "exclude": dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False),
    "rating": {"reject": True, "accept": False, "rejected": True, "accepted": False},
}


@dataclass(frozen=True)
class Rating:
    rejected: bool
    comment: str = ""


@dataclass(frozen=True)
class Listing:
    """The names in a file. Each is a source, a participant, or a participant and a session."""

    names: list[str]
    marked: list[str]  # all of them, if no column marks rows
    is_from_qc: bool = False  # rows of the group's qc.tsv, without ratings


def read_ratings(path: Path) -> dict[str, Rating]:
    """By source, from the columns ``source``, ``rating`` and ``comment``. Empty without a file."""
    if not (path.exists() or path.is_symlink()):
        return {}
    table = Table(path, (FILE,))
    if "rating" not in table.columns:
        raise TableError(f"{path} has no rating column. It has: {', '.join(table.columns)}.")
    numbers: dict[str, list[int]] = {}
    for number, source in table.keyed(table.column_for(FILE) or FILE):
        numbers.setdefault(source.replace("\\", "/"), []).append(number)
    ratings = {}
    for source, own in numbers.items():
        if "rating" in (row := table.row(own, source)):
            comment = table.row(own[-1:], source).get("comment", "")
            ratings[source] = Rating(_is_marked(path, row, "rating", source), comment)
    return ratings


def read_listing(path: Path, columns: Mapping[str, str] | None = None) -> Listing:
    """A table with a header, or a name at the start of each line."""
    lines = [row for sheet in read_sheets(path).values() for row in sheet]
    keys = {*OTHER_NAMES[PERSON], *OTHER_NAMES[FILE]}
    keys |= {squeezed(name) for role, name in (columns or {}).items() if role in (PERSON, FILE)}
    lines = [cells for row in lines if (cells := list(filter(None, map(clean, row))))]
    lines = [cells for cells in lines if not cells[0].startswith("#")]
    if not any(squeezed(cell) in keys for cells in lines[:MAX_TITLE_ROWS] for cell in cells):
        names = [cells[0] for cells in lines]
        return Listing(names, names)
    table = Table(path, (PERSON, FILE), columns)
    id_column = table.column_for(PERSON) or table.column_for(FILE) or PERSON
    rows = [table.row([number], name) for number, name in table.keyed(id_column) if name[0] != "#"]
    names = [_named(table, row) for row in rows]
    marks = [column for column in MARKS if column in table.columns]
    marked = [
        name
        for name, row in zip(names, rows, strict=True)
        if any(_is_marked(path, row, column, name) for column in marks)
    ]
    return Listing(
        names, marked if marks else names, marks == ["excluded"] and "reasons" in table.columns
    )


def _is_marked(path: Path, row: Row, column: str, name: str) -> bool:
    text = value_of(row, column)
    if text is None:
        return False
    if (mark := MARKS[column].get(text.lower().rstrip("."))) is None:
        expected = "accept or reject" if column == "rating" else "true or false"
        raise TableError(f"{path}: the {column} of {name} is {text!r}, but must be {expected}.")
    return mark


def _named(table: Table, row: Row) -> str:
    """The most specific thing that a row names."""
    file, person, session = (
        row.get(table.column_for(role) or "") for role in (FILE, PERSON, SESSION)
    )
    if file and (is_image(file) or not person):
        return file
    return f"{person}_ses-{session_label(session)}" if session else person or ""
