"""A table about people: which of its rows are whose."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from braingrade.cohort.column_names import FILE, PERSON, SESSION
from braingrade.cohort.identifiers import (
    meant_by,
    person_key,
    person_label,
    session_key,
    session_label,
)
from braingrade.cohort.image_names import has_entities, image_stem, is_image, label_of
from braingrade.cohort.scan import Scan
from braingrade.cohort.table_reading import Row, Table
from braingrade.cohort.visit_times import months_in_label, years_in_label


@dataclass(frozen=True)
class Entry:
    """A table's row about a person, one of their sessions, or one of their images."""

    table: Table
    row: Row
    session: str | None = None
    image: str | None = None  # its name without the extension

    def describes(self, scan: Scan) -> bool:
        if self.image:
            return self.image == image_stem(scan.path.name)
        return self.session in (None, scan.session)

    @property
    def generality(self) -> int:
        return 0 if self.image else 1 if self.session else 2


class PersonTable:
    """Rows by person. ``owner`` is the participant in whose folder the table lies, if any."""

    def __init__(
        self, table: Table, id_column: str, owner: str | None = None, plain_images: bool = False
    ) -> None:
        self.table, self.id_column, self._owner = table, id_column, owner
        self._plain, self._person_column = plain_images, table.column_for(PERSON)
        # A person or visit that was not scanned has no file.
        optional = plain_images and self._person_column not in (None, id_column)
        self.ids = dict(table.keyed(id_column, optional))  # by row number
        self._by_file = id_column == table.column_for(FILE) or all(
            has_entities(image_stem(cell)) for cell in self.ids.values()
        )
        self._session_column = table.column_for(SESSION)
        self._by_label: dict[str, list[int]] = defaultdict(list)
        for number, cell in self.ids.items():
            self._by_label[owner or self._label(cell)].append(number)

    def entries(
        self, person: str, sessions: Collection[str], is_unique: Callable[[str], bool]
    ) -> Iterator[Entry]:
        """``is_unique`` says whether another spelling of the ID can only mean this person."""
        numbers = self._numbers(person)
        if numbers and person not in self._by_label and not is_unique(person):
            return
        parts: dict[tuple[str | None, str | None], list[int]] = defaultdict(list)
        for number in numbers:
            parts[self._subject(number, sessions, alone=len(numbers) == 1)].append(number)
        for (session, image), own in parts.items():
            row = self.table.row(own, " ".join(filter(None, [person, session])))
            yield Entry(self.table, row, session, image)

    def as_visits(self, image: str) -> list[Entry]:
        """The rows of a plain image's person, each as a session. The image's own comes first."""
        own = self._numbers(image)[:1] if self._by_file else []
        others = self._by_person.get(self._people[own[0]], []) if own and self._people else []
        visits = []
        for number in dict.fromkeys([*own, *others]):
            label = session_label(self._sessions[number])
            label = label if years_in_label(label) is not None else f"row{number + 1}"
            visits.append(Entry(self.table, self.table.row([number], image), label))
        return visits

    def _numbers(self, label: str) -> list[int]:
        return self._by_label.get(label) or self._by_key.get(person_key(label), [])

    def example(self) -> str:
        """The first row's ID, for messages."""
        first = next(iter(self.ids), None)
        if first is None:
            return "no rows"
        session = self._sessions[first] if self._session_column and not self._by_file else ""
        return f"{self.ids[first]} {session}".strip()

    def _subject(
        self, number: int, sessions: Collection[str], alone: bool
    ) -> tuple[str | None, str | None]:
        """The session and the image that a row is about."""
        if self._by_file:
            stem = image_stem(self.ids[number])
            parts = f"{self.table.path.stem if self._owner else ''}_{stem}".split("_")
            session = next((part[4:] for part in parts if part.startswith("ses-")), None)
            return (session, stem) if self._owner or has_entities(stem) else (None, None)
        # Without sessions, any of a person's rows may be meant, so they must agree.
        if not (sessions and self._sessions[number]):
            return None, None
        label = session_label(self._sessions[number])
        if meant := meant_by(label, sessions, session_key):
            return meant, None
        # One row for each person may have a column such as visit that names no session.
        is_named = self._session_column in (SESSION, None)
        incidental = alone and not is_named and months_in_label(label) is None
        return (None if incidental else label), None

    def _label(self, cell: str) -> str:
        if not self._by_file:
            return person_label(cell if self._plain else cell.partition("_ses-")[0])
        stem = image_stem(cell)
        return label_of(stem.split("_")[0] if has_entities(stem) else stem)

    @cached_property
    def _sessions(self) -> list[str]:
        """From their column, else from IDs such as ``sub-01_ses-2``."""
        if self._session_column:
            return self.table.cells(self._session_column)
        return [cell.partition("_ses-")[2] for cell in self.table.cells(self.id_column)]

    @cached_property
    def _people(self) -> list[str]:
        return self.table.cells(self._person_column) if self._person_column else []

    @cached_property
    def _by_person(self) -> dict[str, list[int]]:
        index: dict[str, list[int]] = defaultdict(list)
        for number, person in enumerate(self._people):
            index[person] += [number] if person else []
        return index

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        index: dict[str, list[int]] = defaultdict(list)
        for label, numbers in self._by_label.items():
            index[person_key(label)] += numbers
        return index


def id_column_of(table: Table, plain_images: Collection[str]) -> str:
    """File names identify plain images. In BIDS they only tell a person's rows apart."""
    person, file = table.column_for(PERSON), table.column_for(FILE)
    if not (person and file):
        return person or file or ""
    names, ids = table.cells(file), table.cells(person)
    if plain_images:  # a column called source or scan need not hold file names
        if file == FILE or any(map(is_image, names)):
            return file
        by_name, by_id = (set(map(person_label, c)) & set(plain_images) for c in (names, ids))
        return file if len(by_name) > len(by_id) else person
    names = [name for name, owner in zip(names, ids, strict=True) if name or owner]
    if not names or not all(has_entities(image_stem(name)) for name in names):
        return person
    people = {image_stem(name).split("_")[0] for name in names}
    return file if len(people) < len(names) else person
