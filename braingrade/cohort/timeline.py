"""The time between a person's visits, by whichever clock their rows or labels give."""

import contextlib
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from braingrade.cohort.person_tables import Entry
from braingrade.cohort.table_reading import Conflict
from braingrade.cohort.visit_times import (
    DAYS_PER_YEAR,
    YEARS_PER_UNIT,
    elapsed_unit,
    is_date_column,
    parse_date,
    years_in_label,
)

Clock = dict[str, float]  # years, by session


@dataclass
class Timeline:
    entries: Sequence[Entry]
    sessions: Collection[str]  # those with a folder
    problem: str | None = None  # why a time that was given cannot be read

    def between(self, earlier: str, later: str) -> float | None:
        clocks = (clock for clock in self._clocks if earlier in clock and later in clock)
        return next((clock[later] - clock[earlier] for clock in clocks), None)

    def since_baseline(self, session: str) -> float | None:
        """Dates count from the first visit, so they serve only if no session lacks one."""
        elapsed, dates, labels = self._elapsed, self._dates, self._labels
        if session in elapsed:
            return elapsed[session]
        if session in dates and dates.keys() >= set(self.sessions):
            first = min(dates, key=dates.__getitem__)
            return dates[session] - dates[first] + elapsed.get(first, labels.get(first, 0))
        return labels.get(session)

    def since_first_scan(self, session: str) -> float | None:
        gaps = [self.between(other, session) for other in self.sessions]
        return None if None in gaps else max(gap or 0 for gap in gaps)

    def times(self, session: str) -> list[float | None]:
        """In years, on each of the clocks, the most exact first."""
        return [clock.get(session) for clock in self._clocks]

    @cached_property
    def _clocks(self) -> list[Clock]:
        return [self._dates, self._elapsed, self._labels]

    @cached_property
    def _labels(self) -> Clock:
        labels = {*self.sessions, *(entry.session for entry in self.entries if entry.session)}
        return {label: years for label in labels if (years := years_in_label(label)) is not None}

    @cached_property
    def _elapsed(self) -> Clock:
        clock: Clock = {}
        for entry, session, column, text in self._cells():
            if session not in clock and (unit := elapsed_unit(column)):
                try:
                    clock[session] = float(text.replace(",", ".")) * YEARS_PER_UNIT[unit]
                except ValueError:
                    self.problem = f"{entry.table.path}: the {column} {text!r} is not a number."
        return {session: years for session, years in clock.items() if abs(years) < 100}

    @cached_property
    def _dates(self) -> Clock:
        clock: Clock = {}
        for entry, session, column, text in self._cells():
            if session not in clock and is_date_column(column):
                try:
                    day = parse_date(text, partial(entry.table.cells, column))
                    clock[session] = day.toordinal() / DAYS_PER_YEAR
                except ValueError as error:
                    self.problem = f"{entry.table.path}: the {column} {error}."
        # Labels are not mixed with columns, whose dates may have been shifted for privacy.
        if not clock and all(re.fullmatch(r"(19|20)\d{6}", label) for label in self.sessions):
            with contextlib.suppress(ValueError):
                return {s: parse_date(s).toordinal() / DAYS_PER_YEAR for s in self.sessions}
        return clock

    def _cells(self) -> Iterator[tuple[Entry, str, str, str]]:
        for entry in self.entries:
            for column, text in entry.row.items():
                if entry.session and not isinstance(text, Conflict):
                    yield entry, entry.session, column, text
