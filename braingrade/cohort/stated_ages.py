"""The ages that a person's rows state, before any is chosen."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from braingrade.cohort.age_columns import AgeColumn, AgeKind, age_column, visit_number
from braingrade.cohort.ages import parse_age
from braingrade.cohort.identifiers import meant_by, session_key
from braingrade.cohort.person_tables import Entry
from braingrade.cohort.table_reading import Table, value_of
from braingrade.runtime.errors import TableError


@dataclass(frozen=True)
class StatedAge:
    entry: Entry  # with the session that the age is of, or none for the person's age
    column: str  # its name in the row
    meaning: AgeColumn

    @property
    def is_clear(self) -> bool:
        return self.meaning.kind < AgeKind.UNCLEAR

    @property
    def of_visit(self) -> bool:
        return bool(self.entry.session or self.entry.image)

    @property
    def text(self) -> str:
        return self.entry.row[self.column]

    def years(self) -> float:
        table, text = self.entry.table, value_of(self.entry.row, self.column) or ""
        try:
            return parse_age(
                text, str(table.described(self.column).get("Units") or self.meaning.units)
            )
        except TableError as error:
            raise TableError(f"{table.path}: {error}.") from error

    def as_baseline(self) -> "StatedAge":
        meaning = replace(self.meaning, kind=AgeKind.AT_BASELINE)
        return StatedAge(replace(self.entry, session=None, image=None), self.column, meaning)


def stated_ages(entry: Entry, sessions: Collection[str]) -> list[StatedAge]:
    """A row's ages, the most fitting first."""
    stated = [age for age in _interpreted(entry, sessions) if age.column in entry.row]
    return sorted(stated, key=lambda age: age.meaning.kind)


def age_columns(table: Table) -> dict[str, AgeColumn]:
    """By their names in a row. A column that the user chose is the only one, and is clear."""
    if table.lacks("age"):
        return {}
    if heading := table.chosen.get("age"):
        meaning = age_column(heading) or AgeColumn(heading, AgeKind.PLAIN)
        is_clear = meaning.kind < AgeKind.UNCLEAR
        return {"age": meaning if is_clear else replace(meaning, kind=AgeKind.PLAIN)}
    meanings = filter(None, map(age_column, table.headings))
    return {column.heading.lower(): column for column in meanings}


def _interpreted(entry: Entry, sessions: Collection[str]) -> Iterator[StatedAge]:
    columns = age_columns(entry.table)
    unclear = {name: c for name, c in columns.items() if c.kind == AgeKind.UNCLEAR}
    named = {} if entry.session or entry.image else _sessions_named(unclear, sessions)
    numbered = [name for name, column in unclear.items() if column.number is not None]
    for name, meaning in columns.items():
        age = StatedAge(entry, name, meaning)
        if name in named:
            of_session = replace(meaning, kind=AgeKind.OF_NAMED_SESSION)
            yield StatedAge(replace(entry, session=named[name]), name, of_session)
        elif name in numbered and named:
            continue  # of a visit that this person has no scan of
        elif [name] == numbered == list(columns) and not sessions:  # the only age there is
            yield replace(age, meaning=replace(meaning, kind=AgeKind.AT_VISIT))
        else:
            yield age.as_baseline() if meaning.kind == AgeKind.AT_BASELINE else age


def _sessions_named(columns: dict[str, AgeColumn], sessions: Collection[str]) -> dict[str, str]:
    """The session of each column that names one, by its label or its number."""
    by_number = {visit_number(session): session for session in sessions}
    # Were one to count from 0 and the other from 1, every age would go to the wrong visit.
    alike = (0 in by_number) == any(column.number == 0 for column in columns.values())
    named = {}
    for name, column in columns.items():
        if column.number is None:
            named[name] = meant_by(column.qualifier, sessions, session_key)
        elif alike:
            named[name] = by_number.get(column.number)
    return {name: session for name, session in named.items() if session}
