"""A table's header and rows, as people really save them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any
from unicodedata import normalize

from braingrade.cohort.age_columns import age_column
from braingrade.cohort.column_names import NO_COLUMN, OTHER_NAMES, is_sex_column, squeezed
from braingrade.cohort.table_files import Sheet, read_sheets
from braingrade.runtime.errors import TableError

MISSING = {"", "n/a", "na", "nan", "#n/a", "null", "#null!", "."}
MAX_TITLE_ROWS = 50
MAX_HEADING_LENGTH = 25  # longer cells are notes
Row = dict[str, str]  # lower-case column to text; missing values are left out
_UNIT = re.compile(r"[(\[].*[)\]]|years|months|days|mm3|points|-", re.IGNORECASE)
_FOOTER = re.compile(r"(total|sum|mean|average|median|sd|count)\b", re.IGNORECASE)


class Conflict(str):
    """In place of a value that is given twice, differently: the message for whoever needs it."""


class Table:
    """The rows below a header with one of the ``keys`` columns, under any of its usual names.

    ``renamed`` says which column is which, as ``--columns`` does. Rows are cleaned only when they
    are asked for, since a job needs few of them.
    """

    def __init__(
        self,
        path: Path,
        keys: Sequence[str],
        renamed: Mapping[str, str] | None = None,
        delimiter: str | None = None,
    ) -> None:
        self.path, self._renamed = path, renamed or {}
        header, *lines = self._only_table(read_sheets(path, delimiter), keys)
        self.headings = [clean(cell) for cell in header]  # as they are written
        self._columns = [(name.lower(), at) for at, name in enumerate(self.headings) if name]
        self.chosen = self._rename()
        self.columns = list(dict.fromkeys(name for name, _ in self._columns))
        self._lines = [line for line in lines if "".join(line).strip()]
        self._check_widths()
        self._units = self._take_units_row(keys)

    def column_for(self, role: str) -> str | None:
        names = [role] if role in self.columns else self._names_for(role)
        found = (c for name in names for c in self.columns if c == name or squeezed(c) == name)
        return None if self.lacks(role) else next(found, None)

    def lacks(self, role: str) -> bool:
        """Whether the user has said that no column plays this role."""
        return self._renamed.get(role) == NO_COLUMN

    def cells(self, column: str) -> list[str]:
        """The column from top to bottom, with empty text for a missing value."""
        return self._cells_at(next(at for name, at in self._columns if name == column))

    def _cells_at(self, at: int) -> list[str]:
        cells = (clean(line[at]) if at < len(line) else "" for line in self._lines)
        return ["" if cell.lower() in MISSING else cell for cell in cells]

    def keyed(self, column: str, optional: bool = False) -> Iterator[tuple[int, str]]:
        """Each row's number and ID. Notes and totals have none, but data must, unless optional."""
        places = [at for name, at in self._columns if name == column]
        if any(self._cells_at(at) != self.cells(column) for at in places[1:]):
            raise TableError(f"{self.path}: two ID columns are called {column}, and disagree.")
        for number, cell in enumerate(self.cells(column)):
            if cell:
                yield number, cell
                continue
            filled = [c for c in map(clean, self._lines[number]) if c.lower() not in MISSING]
            if len(filled) > 1 and not optional and not _FOOTER.match(filled[0]):
                raise TableError(f"{self.path}: the row {' '.join(filled)!r} has no {column}.")

    def row(self, numbers: Sequence[int], owner: str) -> Row:
        """The rows that describe ``owner``, as one."""
        row: Row = {}
        for line in (self._lines[number] for number in numbers):
            for column, at in self._columns:
                value = clean(line[at]) if at < len(line) else ""
                if value.lower() in MISSING:
                    continue
                known = row.setdefault(column, value)
                if known.casefold() != value.casefold() and not isinstance(known, Conflict):
                    row[column] = Conflict(
                        f"{self.path}: two rows or columns disagree on the {column} of {owner} "
                        f"({known!r} and {value!r}). Keep one of them."
                    )
        return row

    def described(self, column: str) -> dict[str, Any]:
        """What a JSON sidecar, or a row of units below the header, says about a column."""
        entry = self._sidecar.get(self.chosen.get(column, column).lower())
        units = {"Units": self._units[column]} if column in self._units else {}
        return units | (entry if isinstance(entry, dict) else {})

    @cached_property
    def _sidecar(self) -> dict[str, Any]:
        described: dict[str, Any] = {}
        for sidecar in filter(Path.exists, self._sidecar_paths()):
            try:
                columns = json.loads(sidecar.read_bytes())
                described = {name.lower(): entry for name, entry in columns.items()} | described
            except (OSError, ValueError, AttributeError) as error:
                raise TableError(f"its sidecar {sidecar.name} is broken") from error
        return described

    def _sidecar_paths(self) -> list[Path]:
        """Its own, then the one that BIDS lets all ``sessions.tsv`` or ``scans.tsv`` inherit."""
        *entities, kind = self.path.stem.split("_")
        inherits = entities and kind in ("sessions", "scans")
        above = self.path.parents[1 : len(entities) + 1] if inherits else ()
        return [self.path.with_suffix(".json"), *(folder / f"{kind}.json" for folder in above)]

    def _names_for(self, role: str) -> list[str]:
        return OTHER_NAMES.get(role, [squeezed(role)])

    def _only_table(self, sheets: dict[str, Sheet], keys: Sequence[str]) -> Sheet:
        names = [name for key in keys if not self.lacks(key) for name in self._names_for(key)]
        names += [squeezed(self._renamed[key]) for key in keys if key in self._renamed]
        found = {title: rows for title, s in sheets.items() if (rows := _from_header(s, names))}
        # A sheet that explains the columns has their names too, but not side by side.
        found = {title: rows for title, rows in found.items() if _facts(rows[0])} or found
        if len(found) > 1:
            raise TableError(
                f"{self.path} has tables on the sheets {' and '.join(found)}. "
                "Hide all but one, or save that one as a file of its own."
            )
        if not found:
            raise self._no_header(sheets, keys[0])
        return found.popitem()[1]

    def _no_header(self, sheets: dict[str, Sheet], key: str) -> TableError:
        tops = (row for sheet in sheets.values() for row in sheet[:MAX_TITLE_ROWS])
        widest = max((list(filter(None, map(clean, row))) for row in tops), key=len, default=[])
        if not widest:
            return TableError(f"{self.path} is empty. It needs a row of column names.")
        if len(widest) == 1 and self.path.suffix == ".tsv" and re.search("[,;| ]", widest[0]):
            return TableError(
                f"{self.path} does not separate its columns with tabs: {widest[0]!r}."
            )
        advice = f" Say which it is with --columns {key}=COLUMN." if key in OTHER_NAMES else ""
        return TableError(f"{self.path} has no {key} column. It has: {', '.join(widest)}.{advice}")

    def _rename(self) -> dict[str, str]:
        """Give the chosen columns their roles' names too. Returns their headings, by role."""
        chosen = {}
        for role, wanted in self._renamed.items():
            places = [at for name, at in self._columns if name == clean(wanted).lower()]
            if places or wanted == NO_COLUMN:
                others = [(name, at) for name, at in self._columns if name != role]
                self._columns = others + [(role, at) for at in places]
            if places:
                chosen[role] = self.headings[places[0]]
        return chosen

    def _check_widths(self) -> None:
        width = len(self.headings)
        for line in self._lines:
            if len(line) > width and "".join(line[width:]).strip() and line[0][:1] != "#":
                raise TableError(
                    f"{self.path}: the row of {line[0]!r} has more cells than there are column "
                    "names. Name every column, and quote any cell that holds the delimiter."
                )

    def _take_units_row(self, keys: Sequence[str]) -> Row:
        first = self.row([0], "") if self._lines else {}
        has_id = any(self.column_for(key) in first for key in keys)
        if has_id or not all(_UNIT.fullmatch(text) for text in first.values()):
            return {}
        del self._lines[:1]
        return {column: text.strip("()[]") for column, text in first.items() if text != "-"}


def clean(cell: str) -> str:
    return (cell if cell.isascii() else normalize("NFKC", cell).strip("\ufeff\u200b")).strip()


def value_of(row: Row, column: str) -> str | None:
    if isinstance(value := row.get(column), Conflict):
        raise TableError(value)
    return value


def _from_header(sheet: Sheet, names: list[str]) -> Sheet:
    """Without any title. A title may hold a word such as Subject, but no other column's name."""
    ranks = {}
    for number, row in enumerate(sheet[:MAX_TITLE_ROWS]):
        if any(squeezed(cell) in names for cell in row):
            ranks[number] = (_facts(row), sum(map(bool, map(clean, row))) > 1)
    return sheet[max(ranks, key=ranks.__getitem__) :] if ranks else []


def _facts(row: list[str]) -> int:
    """How many of its cells are the usual name of a fact about a person."""
    short = (cell for cell in row if len(cell) < MAX_HEADING_LENGTH)
    return sum(bool(age_column(c) or is_sex_column(c) or squeezed(c) == "diagnosis") for c in short)
